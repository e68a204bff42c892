"""The Python interface: `aavalid.validate`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from aavalid.analysis.table_check import CheckRequest, TableCheck, choose_metrics, named_metric, table_source
from aavalid.messages import wording
from aavalid.model.experiment_results import ExperimentResult
from aavalid.model.settings import MetricSettings
from aavalid.model.tracked import TrackedResult
from aavalid.sources.frames import frame_columns
from aavalid.sources.selection import folded

if TYPE_CHECKING:
    import pandas as pd

_FRAME_COLUMNS = (
    *("metric", "split", "verdict", "failure", "cause", "ids", "simulations"),
    *("false_positive_rate", "lower_rate", "higher_rate", "ks_distance", "reason", "detectable_lift"),
)


class Result(TrackedResult):
    """A result that prints as its sentence, and shows its plots in a notebook."""

    def __str__(self) -> str:
        return wording.sentence(self)

    def _repr_html_(self) -> str:
        from aavalid.reports.notebook import results_html

        return results_html([self])


class Results(list[Result]):
    """A list of results. Its `notes` say what was assumed of the frame, such as which column is the unit.

    With `arm`, its `experiment` has the arms, the problems and the scorecard's rates.
    """

    def __init__(
        self, results: Iterable[Result] = (), notes: Iterable[str] = (), experiment: ExperimentResult | None = None
    ) -> None:
        super().__init__(results)
        self.experiment = experiment
        self.notes = list(dict.fromkeys(notes))

    @overload
    def __getitem__(self, index: SupportsIndex) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Result | Results":
        if isinstance(index, slice):
            return Results(super().__getitem__(index), self.notes, self.experiment)
        return super().__getitem__(index)

    def __add__(self, other: list[Result]) -> "Results":  # type: ignore[override]
        return Results(super().__add__(other), self.notes + getattr(other, "notes", []))

    def copy(self) -> "Results":
        return self[:]

    def to_frame(self) -> "pd.DataFrame":
        """A row per metric and split."""
        import pandas as pd

        rows = [[*(getattr(result, column) for column in _FRAME_COLUMNS), wording.sentence(result)] for result in self]
        return pd.DataFrame(rows, columns=[*_FRAME_COLUMNS, "summary"])

    def _repr_html_(self) -> str:
        from aavalid.reports.notebook import results_html

        return results_html(self, self.experiment, self.notes)


def validate(
    frame: Any,
    metrics: str | Iterable[str] | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    id: str | None = None,
    split: str | float | Sequence[str | float] | None = None,
    where: str | None = None,
    event_time: str | None = None,
    period: str | None = None,
    washout: str | None = None,
    arm: str | None = None,
    control: str | int | bool | None = None,
    pre_experiment: str | Sequence[str] = (),
    rows_are_units: bool = False,
    **settings: Any,
) -> Results:
    """Runs A/A tests on a frame's metrics, and returns a result per metric, segment and split.

    Args:
        frame: A pandas or Polars DataFrame, an Arrow table, or a dict of columns. A row is one ID, or with
            `aggregate` or `per="event"` one event.
        metrics: Column names, or a mapping from names to their own settings. By default, every numeric or
            boolean column that plays no other part, and is not named like an ID, an arm, a time or a code.
        id: The column that experiments randomise on. By default a person's ID, such as user_id, or else each row.
        split: Control/treatment in percent of traffic, such as "90/10", or a list of them. By default "50/50".
            It wins over `splits`, so that a remedy's settings can be laid over a result's.
        where: An SQL condition, such as "country = 'UK'". Only the rows that meet it are read.
        event_time: The events' time column, for `looks`, `window`, `delay`, `pre_period_days` and `period`.
            An ID enters with its first event. Times with no zone are in UTC.
        period: A switchback's period, such as "4h". The unit is then the `id`, a city say, in each period.
        washout: How much of the start of each period to leave out, such as "15m".
        arm: The column of a real experiment's arms. Each result's `observed` then has the experiment's own
            p-value and its randomisation p-value, and the list's `experiment` has any problems.
        control: The control arm's level, where its name doesn't show it.
        pre_experiment: Columns that a remedy may adjust for.
        rows_are_units: Each row is randomised on its own, even if a column such as user_id repeats.
        settings: Any metric key of the catalog, for all the metrics, such as cap="p99" or platform="growthbook".
            `help(validate)` lists them all.

    Returns:
        A list of results, with `to_frame()`, and with `notes` on what was assumed of the frame.

    Raises:
        SettingsError: If an argument is wrong, or if no `id` is given and a likely unit repeats.
        DataError: If there is nothing to check. Data that breaks a rule gives an `error` result for that metric.

    Examples:
        validate(users, "revenue", split="90/10", platform="growthbook")
        validate(orders, "amount", id="user_id", aggregate="sum", event_time="ordered_at", looks="daily")
        validate(experiment, "converted", arm="variant")[0].observed
    """
    if split is not None:
        settings["splits"] = split
    columns = frame_columns(frame)
    if isinstance(metrics, Mapping):
        chosen = {name: named_metric(name, settings | _own(name, own, columns.names)) for name, own in metrics.items()}
    else:
        names = [metrics] if isinstance(metrics, str) else [] if metrics is None else [*map(str, metrics)]
        chosen = choose_metrics(names, settings)
    source = table_source(
        id=id,
        event_time=event_time,
        period=period,
        washout=washout,
        arm=arm,
        control=control,
        pre_experiment=pre_experiment,
    )
    request = CheckRequest(
        metrics=chosen, keys=settings, source=source, where=where, rows_are_units=rows_are_units, spell=_spell
    )
    check = TableCheck.read(columns, request, strict=False)
    experiment = check.experiment()
    results, pooled = experiment.results if experiment else check.run(), check.warnings()
    for warning in pooled:
        warnings.warn(warning, stacklevel=2)
    return Results((Result.of(result) for result in results), check.notes + pooled, experiment)


if validate.__doc__:  # `python -OO` drops docstrings.
    # Python 3.13 and later remove a docstring's indentation, and earlier versions keep it.
    validate.__doc__ = "\n".join(
        [
            f"{cleandoc(validate.__doc__)}\n\nSettings:",
            *(f"    {key}: {field.description}" for key, field in MetricSettings.model_fields.items()),
        ]
    )


def _own(name: str, keys: Mapping[str, Any], columns: list[str]) -> dict[str, Any]:
    """A count of events needs no column, so its name needn't be one."""
    counts_events = keys.get("aggregate") in ("count", "any") and folded(name) not in map(folded, columns)
    return {"column": None, **keys} if counts_events else dict(keys)


def _spell(key: str, value: str | bool) -> str:
    return f"{'metrics' if key == 'metric' else key}={value!r}"
