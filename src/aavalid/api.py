"""The Python interface: `aavalid.validate`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from aavalid.messages import wording
from aavalid.model.results import Result
from aavalid.project.table_check import Request, TableCheck, choose_metrics, named_metric
from aavalid.sources.frames import frame_columns

if TYPE_CHECKING:
    import pandas as pd

_FRAME_COLUMNS = (
    *("metric", "split", "verdict", "failure", "cause", "ids", "simulations"),
    *("false_positive_rate", "lower_rate", "higher_rate", "ks_distance", "reason"),
)


class ShownResult(Result):
    """A result that prints as its sentence, and shows its plots in a notebook."""

    def __str__(self) -> str:
        return wording.sentence(self)

    def _repr_html_(self) -> str:
        from aavalid.reports.notebook import result_html

        return result_html(self)


class Results(list[ShownResult]):
    """A list of results. Its `notes` say what was assumed of the frame, such as which column is the unit."""

    def __init__(self, results: Iterable[ShownResult] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(results)
        self.notes = list(dict.fromkeys(notes))

    @overload
    def __getitem__(self, index: SupportsIndex) -> ShownResult: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "ShownResult | Results":
        if isinstance(index, slice):
            return Results(super().__getitem__(index), self.notes)
        return super().__getitem__(index)

    def __add__(self, other: list[ShownResult]) -> "Results":  # type: ignore[override]
        return Results(super().__add__(other), self.notes + getattr(other, "notes", []))

    def copy(self) -> "Results":
        return self[:]

    def to_frame(self) -> "pd.DataFrame":
        """A row per metric and split."""
        import pandas as pd

        rows = [
            [
                *(getattr(result, column) for column in _FRAME_COLUMNS),
                result.sensitivity and result.sensitivity.detectable_lift,
                wording.sentence(result),
            ]
            for result in self
        ]
        return pd.DataFrame(rows, columns=[*_FRAME_COLUMNS, "detectable_lift", "summary"])

    def _repr_html_(self) -> str:
        from aavalid.reports.notebook import results_html

        return results_html(self) + "".join(f"<p>{escape(note)}</p>" for note in self.notes)


def validate(
    frame: Any,
    metrics: str | Iterable[str] | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    id: str | None = None,
    split: str | float | Sequence[str | float] | None = None,
    pre_experiment: str | Sequence[str] = (),
    rows_are_units: bool = False,
    **settings: Any,
) -> Results:
    """Runs A/A tests on a frame's metrics, and returns a result per metric, segment and split.

    Args:
        frame: A pandas or Polars DataFrame, an Arrow table, or a dict of columns.
        metrics: Column names, or a mapping from names to their own settings. By default, every numeric or
            boolean column that plays no other part.
        id: The column that experiments randomise on. Without it, each row is one unit.
        split: Control/treatment in percent of traffic, such as "90/10", or a list of them. By default "50/50".
            It wins over `splits`, so that a remedy's settings can be laid over a result's.
        pre_experiment: Columns that a remedy may adjust for.
        settings: Any metric key of the catalog, such as `cap="p99"`, `test="mann_whitney"` or `seed=1`.

    Raises:
        SettingsError: If an argument is wrong. Data that breaks a rule gives an `error` result for that metric.
    """
    if split is not None:
        settings["splits"] = split
    columns = frame_columns(frame)
    if isinstance(metrics, Mapping):
        chosen = {name: named_metric(name, settings | dict(own)) for name, own in metrics.items()}
    else:
        names = [metrics] if isinstance(metrics, str) else [] if metrics is None else [*map(str, metrics)]
        chosen = choose_metrics(names, settings)
    pre_experiment = [pre_experiment] if isinstance(pre_experiment, str) else pre_experiment
    request = Request(
        metrics=chosen, keys=settings, id=id, pre_experiment=pre_experiment, rows_are_units=rows_are_units, spell=_spell
    )
    check = TableCheck.read(columns, request, strict=False)
    for warning in check.warnings:
        warnings.warn(warning, stacklevel=2)
    return Results((ShownResult(**vars(result)) for result in check.run()), check.notes + check.warnings)


def _spell(key: str, value: str | bool) -> str:
    return f"{'metrics' if key == 'metric' else key}={value!r}"
