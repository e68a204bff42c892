"""The warning for a column that looks like an experiment's arms, and was not named as one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from aavalid.errors import DataError
from aavalid.model.settings import MetricSettings
from aavalid.sources.source_data import SourceData
from aavalid.sources.tables import TableData

_CLEARLY_DIFFERENT = 4
"""Standard errors between the means of control and the rest. Below that, control is as good as a random half."""


@dataclass(frozen=True)
class PooledArms:
    column: str
    option: str
    """How the user would name it as the arms."""
    by_arm: TableData | None
    """None if the control is not plain, or if the column can't be the arms."""
    metrics: Mapping[str, MetricSettings]

    def warning(self) -> str:
        distorted: list[str] = []
        for name, settings in self.metrics.items():
            # A custom test may be slow, and is not run twice unasked.
            if self.by_arm and not settings.has_custom_test:
                with suppress(DataError):  # The metric's own result has the error.
                    distorted += _hidden_by_pooling(name, settings, self.by_arm.for_metric(settings))
        harm = "If they differ, that distorts the check"
        if distorted:
            harm = f"They differ so much that this distorts the check: {', '.join(distorted)}"
        return (
            f"{self.column} looks like an experiment's arms, which were pooled. {harm}. "
            f"Give {self.option} to compare them, and to check the experiment's own p-value."
        )


def _hidden_by_pooling(name: str, settings: MetricSettings, source: SourceData) -> Iterator[str]:
    """The splits at which control alone gets another verdict than the arms together, with as many IDs."""
    from aavalid.analysis.checks import analyse  # slow to import

    data, units = source.aligned_data(settings)
    assert source.arms is not None, "the table was read with its arms"
    is_control = source.arms.codes[units] == 0
    control, others = data.values[is_control], data.values[~is_control]
    if min(len(control), len(others)) < 2:
        return
    error = np.sqrt(control.var() / len(control) + others.var() / len(others))
    if abs(control.mean() - others.mean()) <= _CLEARLY_DIFFERENT * error:
        return
    quick = settings.model_copy(update={"diagnose": False, "segments": ()})
    same_size = quick.model_copy(update={"size": settings.size or data.ids})
    alone = analyse(name, data.at(np.flatnonzero(is_control)), same_size)
    for own, pooled in zip(alone, analyse(name, data.at(np.arange(len(units))), quick), strict=True):
        if own.verdict not in (pooled.verdict, "error"):
            yield f"control alone is {own.verdict} for {name} at {own.split}"
