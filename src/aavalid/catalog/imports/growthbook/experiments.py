"""GrowthBook's experiments and exposure queries, as the catalog's `experiments` and `exposures`."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import model_validator
from sqlglot import exp

from aavalid.catalog.imports.compiled import Experiments, MetricContext, UnsupportedError, in_window
from aavalid.catalog.imports.growthbook.definitions import parsed
from aavalid.catalog.imports.growthbook.importer import GrowthBookImporter
from aavalid.catalog.imports.growthbook.models import ExposureQuery, FactMetric, Organisation, Record
from aavalid.catalog.imports.growthbook.replies import Item
from aavalid.catalog.imports.growthbook.settings import rule_keys, settings_keys, usual_settings
from aavalid.catalog.imports.growthbook.templates import rendered_sql
from aavalid.errors import SettingsError
from aavalid.model.experiments import ExperimentSettings, Exposures

# An experiment is checked as GrowthBook analyses it, so these are set even where the catalog tries out other values.
_PER_METRIC = (
    *("prior_sd", "pre_period_days", "window", "delay", "min_total", "min_lift"),
    *("cap", "lower_cap", "cap_among", "transform", "covariates", "test"),
)


class _Variation(Record):
    variation_id: str
    key: str
    name: str | None = None


class _Share(Record):
    variation_id: str
    weight: float


class _Phase(Record):
    date_started: datetime
    date_ended: datetime | None = None
    traffic_split: tuple[_Share, ...]


class _Overrides(Record):
    """The settings that one experiment changes for one metric."""

    id: str
    window_type: str | None = None
    window_hours: float | None = None
    delay_hours: float | None = None
    proper_prior_override: bool = False
    proper_prior_enabled: bool | None = None
    proper_prior_mean: float | None = None
    proper_prior_std_dev: float | None = None
    regression_adjustment_override: bool = False
    regression_adjustment_enabled: bool = False
    regression_adjustment_days: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_named_window(cls, keys: Any) -> Any:
        """An empty type takes the metric's window away."""
        return keys | {"windowType": "none"} if isinstance(keys, dict) and keys.get("windowType") == "" else keys


class _Named(Record):
    metric_id: str


class _Analysis(Record):
    assignment_query_id: str | None = None
    in_progress_conversions: str = "include"
    goals: tuple[_Named, ...] = ()
    secondary_metrics: tuple[_Named, ...] = ()
    guardrails: tuple[_Named, ...] = ()
    metric_overrides: tuple[_Overrides, ...] = ()
    segment_id: str | None = None
    query_filter: str | None = None
    activation_metric: _Named | None = None


class _Experiment(Record):
    tracking_key: str
    name: str | None = None
    hypothesis: str | None = None
    owner: str | None = None
    owner_email: str | None = None
    type: str = "standard"
    status: str
    variations: tuple[_Variation, ...]
    phases: tuple[_Phase, ...]
    settings: _Analysis


def import_experiments(importer: GrowthBookImporter, unit: str, metrics: Collection[str]) -> Experiments:
    """`metrics` are the names that a scorecard may hold. Raises SettingsError."""
    found = importer.definitions
    if found.data_source is None or found.organisation is None:
        raise SettingsError("it needs `url`, or saved replies of /experiments, /data-sources and /settings")
    queries = {query.id: query for query in found.data_source.assignment_queries}
    imported, restarts = Experiments(), dict[str, dict[str, datetime]]()
    for name, entry in _started(found.replies["experiments"], found.data_source.id).items():
        try:
            experiment = parsed(_Experiment, entry, "it")
            query = queries.get(experiment.settings.assignment_query_id or "")
            _refuse_unmodelled(experiment, query, unit)
            assert query is not None
            rendered_sql(query.sql, importer.dialect)
            analysis = parsed(Organisation, found.replies["settings"] | entry["settings"], "its settings")
            overrides, left_out = _scorecard(importer, experiment, analysis, unit, metrics)
            keys = {"exposures": query.id, "metrics": [*overrides], "overrides": overrides}
            keys |= _design_keys(experiment) | {"analysis": _analysis_keys(experiment, analysis)}
            imported.by_name[name] = parsed(ExperimentSettings, keys, "it")
        except UnsupportedError as reason:
            imported.unsupported[name] = str(reason)
            continue
        imported.unsupported |= {f"{metric} in {name}": reason for metric, reason in left_out.items()}
        of_query = restarts.setdefault(query.id, {})
        if len(experiment.phases) > 1:
            of_query[name] = experiment.phases[-1].date_started
    imported.tables += [_exposures(queries[key], starts, importer.dialect) for key, starts in restarts.items()]
    return imported


def exposed_population(importer: GrowthBookImporter, unit: str) -> str | None:
    """SQL for a `population` of everyone who was exposed to any experiment in the window, if there is such a query."""
    source = importer.definitions.data_source
    for query in source.assignment_queries if source else ():
        if query.identifier_type == unit and query.sql:
            try:
                rows = rendered_sql(query.sql, importer.dialect)
            except UnsupportedError:
                continue
            dimensions = [_at_first_exposure(name, unit) for name in query.dimension_columns]
            return in_window([f"f.{unit}", "f.timestamp AS entry_time", *dimensions], rows, f"f.{unit}", "f.timestamp")
    return None


def _at_first_exposure(dimension: str, unit: str) -> str:
    """A segment needs one value for each ID, and GrowthBook takes the first too. Redshift wants the frame named."""
    order = f"ORDER BY f.timestamp, f.{dimension} ROWS UNBOUNDED PRECEDING"
    return f"FIRST_VALUE(f.{dimension}) OVER (PARTITION BY f.{unit} {order}) AS {dimension}"


def _started(entries: list[Item], source_id: str) -> dict[str, Item]:
    """By the key that is logged with each exposure. Of two experiments with one key, the newer is taken."""
    return {
        str(entry.get("trackingKey")): entry
        for entry in sorted(entries, key=lambda entry: str(entry.get("dateCreated")))
        if entry.get("status") != "draft" and str(entry.get("archived")).lower() != "true"
        if not isinstance(settings := entry.get("settings"), dict) or settings.get("datasourceId") == source_id
    }


def _refuse_unmodelled(experiment: _Experiment, query: ExposureQuery | None, unit: str) -> None:
    settings = experiment.settings
    reasons = {
        f"it is a {experiment.type}, and not a plain experiment": experiment.type != "standard",
        "it has no phase": not experiment.phases,
        "its exposure query is gone": query is None,
        f"it randomises on {query and query.identifier_type}, and not on {unit}": query
        and query.identifier_type != unit,
        "it counts only the IDs of a segment": settings.segment_id,
        "it counts only the exposures that meet an SQL filter": settings.query_filter,
        "it counts only the IDs that an activation metric finds": settings.activation_metric,
    }
    for reason, applies in reasons.items():
        if applies:
            raise UnsupportedError(reason)


def _design_keys(experiment: _Experiment) -> dict[str, Any]:
    """GrowthBook analyses the last phase. Its first variation is the control."""
    phase = experiment.phases[-1]
    weights = {share.variation_id: share.weight for share in phase.traffic_split if share.weight > 0}
    arms = [one for one in experiment.variations if one.variation_id in weights]
    if len(arms) < 2:
        raise UnsupportedError("its last phase sends everyone to one variation")
    total = sum(weights[arm.variation_id] for arm in arms)
    has_own_names = len({arm.name for arm in arms} - {None}) == len(arms)
    ended = phase.date_ended if experiment.status == "stopped" else None
    return {
        "split": "/".join(f"{weights[arm.variation_id] / total:.12f}" for arm in arms),
        "arms": {arm.key: arm.name if has_own_names else arm.key for arm in arms},
        "start": phase.date_started.astimezone(UTC).date(),
        "end": ended and ended.astimezone(UTC).date(),
        "owner": experiment.owner_email or experiment.owner,
        "description": ". ".join(filter(None, (experiment.name, experiment.hypothesis))) or None,
    }


def _analysis_keys(experiment: _Experiment, analysis: Organisation) -> dict[str, Any]:
    if analysis.attribution_model == "lookbackOverride":
        raise UnsupportedError("it counts all its metrics back from its last day")
    keys = {"inference": analysis.inference, "in_progress": experiment.settings.in_progress_conversions}
    return keys | rule_keys(analysis, analysis.inference)


def _scorecard(
    importer: GrowthBookImporter, experiment: _Experiment, analysis: Organisation, unit: str, metrics: Collection[str]
) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Each metric's keys in this experiment, and why each of the others can't be checked in it."""
    overrides = {one.id: one for one in experiment.settings.metric_overrides}
    usual = usual_settings().model_dump(mode="json", include=set(_PER_METRIC))
    keys, left_out = {}, {}
    for metric_id in _metric_ids(experiment.settings, importer.definitions.replies.get("metricGroups", [])):
        name = importer.definitions.metric_names.get(metric_id, metric_id)
        try:
            if name not in metrics:
                raise UnsupportedError("it is not among the metrics that are imported and can be checked")
            metric = _overridden(importer.metric(name), overrides.get(metric_id), analysis)
            own = settings_keys(metric, analysis, MetricContext(unit, has_population=True))
            keys[name] = {key: own.get(key, value) for key, value in usual.items()}
        except UnsupportedError as reason:
            left_out[name] = str(reason)
    if not keys:
        raise UnsupportedError("none of its metrics can be checked")
    return keys, left_out


def _metric_ids(settings: _Analysis, groups: list[Item]) -> Iterator[str]:
    members = {group.get("id"): group.get("metrics") or [] for group in groups}
    for named in (*settings.goals, *settings.secondary_metrics, *settings.guardrails):
        yield from members.get(named.metric_id, [named.metric_id])


def _overridden(metric: FactMetric, own: _Overrides | None, analysis: Organisation) -> FactMetric:
    if own is None:
        return metric

    def updated(settings: Record, **changes: Any) -> Record:
        return settings.model_copy(update={key: value for key, value in changes.items() if value is not None})

    usual = metric.window_settings
    kind = own.window_type or usual.type
    if "lookback" in (kind, usual.type) and (kind != usual.type or own.window_hours is not None):
        raise UnsupportedError("the experiment changes its lookback window")
    window = updated(usual, type=kind)
    if own.window_hours is not None:
        window = updated(window, window_value=own.window_hours, window_unit="hours")
    if own.delay_hours is not None:
        window = updated(window, delay_value=own.delay_hours, delay_unit="hours")
    changes = {"window_settings": window}
    if own.proper_prior_override:
        changes["prior_settings"] = updated(
            metric.prior_settings if metric.prior_settings.override else analysis.metric_defaults.prior_settings,
            override=True,
            proper=own.proper_prior_enabled,
            mean=own.proper_prior_mean,
            stddev=own.proper_prior_std_dev,
        )
    if own.regression_adjustment_override:
        adjustment = metric.regression_adjustment_settings
        days = own.regression_adjustment_days
        if days is None and not adjustment.override:
            days = analysis.regression_adjustment_days
        changes["regression_adjustment_settings"] = updated(
            adjustment, override=True, enabled=own.regression_adjustment_enabled, days=days
        )
    return metric.model_copy(update=changes)


def _exposures(query: ExposureQuery, restarts: dict[str, datetime], dialect: str) -> Exposures:
    """A later phase starts within a day, and may assign anew, so exposures from earlier that day are left out."""

    def text(column: str) -> exp.Expr:
        return exp.cast(exp.column(column, "f"), "text")

    unit = query.identifier_type
    columns = [f"{text('experiment_id').sql(dialect)} AS experiment", f"{text('variation_id').sql(dialect)} AS arm"]
    columns += ["f.timestamp AS entry_time", *(f"f.{name}" for name in (unit, *query.dimension_columns))]
    sql = in_window(columns, rendered_sql(query.sql, dialect), f"f.{unit}", "f.timestamp")
    for name, start in restarts.items():
        instant = exp.cast(exp.Literal.string(f"{start.astimezone(UTC):%Y-%m-%d %H:%M:%S}"), "timestamp")
        is_earlier = exp.and_(
            text("experiment_id").eq(name), exp.cast(exp.column("timestamp", "f"), "timestamp") < instant
        )
        sql += f"\n  AND {exp.not_(is_earlier).sql(dialect)}"
    return Exposures(query=sql, id=unit, segments=query.dimension_columns, name=query.id, unlisted="ignore")
