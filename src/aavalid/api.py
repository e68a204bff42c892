"""The Python interface: `aavalid.validate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from aavalid.analysis.checks import analyse, failed
from aavalid.catalog.faults import metric_settings
from aavalid.errors import DataError, SettingsError
from aavalid.messages import wording
from aavalid.model.results import Result
from aavalid.model.settings import MetricSettings
from aavalid.sources.data.tables import from_table, metric_columns
from aavalid.sources.frames import as_table
from aavalid.stats.machine import thread_count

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

        return results_html(self)


def validate(
    frame: Any,
    metrics: str | Iterable[str] | Mapping[str, Mapping[str, Any]] | None = None,
    *,
    id: str | None = None,
    split: str | float | Sequence[str | float] | None = None,
    pre_experiment: str | Sequence[str] = (),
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
    table = as_table(frame)
    pre_experiment = [pre_experiment] if isinstance(pre_experiment, str) else pre_experiment
    if isinstance(metrics, Mapping):
        chosen = {name: _named(name, settings | dict(own)) for name, own in metrics.items()}
    else:
        names = [metrics] if isinstance(metrics, str) else [] if metrics is None else [*map(str, metrics)]
        chosen = choose_metrics(table.schema, names, id, pre_experiment, settings)
    return Results(ShownResult(**vars(result)) for result in validate_table(table, chosen, id, pre_experiment))


def choose_metrics(
    schema: pa.Schema, names: Sequence[str], id_column: str | None, pre_experiment: Sequence[str], keys: dict[str, Any]
) -> dict[str, MetricSettings]:
    """The named columns; or the one metric that the keys spell out; or else every column that could be a metric."""
    if any(keys.get(key) for key in ("column", "numerator", "denominator")) or (
        not names and keys.get("aggregate") == "count"
    ):
        if len(names) > 1:
            raise SettingsError(
                "column, numerator and denominator describe one metric, so give at most one name for it"
            )
        only = metric_settings(**keys)
        name = only.column or (f"{only.numerator}/{only.denominator}" if only.numerator else "count")
        return {names[0] if names else name: only}
    if not names:
        shared = metric_settings(**keys | {"column": "\0"})
        taken = {name.strip().casefold() for name in (*shared.covariates, *shared.segments, *pre_experiment)}
        names = [name for name in metric_columns(schema, id_column) if name.strip().casefold() not in taken]
    if not names:
        raise DataError(f"no column is numeric or boolean, out of: {', '.join(schema.names)}")
    return {name: _named(name, keys) for name in names}


def validate_table(
    table: pa.Table,
    metrics: Mapping[str, MetricSettings],
    id_column: str | None,
    pre_experiment: Sequence[str] = (),
    advance: Callable[[], None] = lambda: None,
) -> list[Result]:
    """`advance` is called once per finished metric."""
    try:
        source = from_table(table, id_column, metrics.values(), pre_experiment)
    except DataError as error:
        return [result for name, settings in metrics.items() for result in failed(name, settings, str(error))]

    def check(name: str) -> list[Result]:
        try:
            return analyse(name, source.metric_data(metrics[name]), metrics[name])
        except DataError as error:
            return failed(name, metrics[name], str(error))
        finally:
            advance()

    if len(metrics) == 1:
        return check(*metrics)
    with ThreadPoolExecutor(thread_count()) as pool:
        return [result for results in pool.map(check, metrics) for result in results]


def _named(name: str, keys: dict[str, Any]) -> MetricSettings:
    """A metric's column is its name, unless its keys say otherwise."""
    return metric_settings(**keys if {"column", "numerator", "denominator"} & keys.keys() else keys | {"column": name})
