"""The files that `aavalid init` writes."""

import io
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from sqlalchemy import URL

from aavalid.catalog.database_file import database_file
from aavalid.catalog.variables import VARIABLE
from aavalid.commands.init.connection_options import PUBLIC_NAMES, ConnectionOption
from aavalid.commands.init.proposal import PROPOSED_WINDOW_DAYS, Proposal, ProposedMetric
from aavalid.errors import SettingsError
from aavalid.model.platforms import PLATFORMS

CATALOG_NAME = "aavalid.yaml"
SCHEMA_NAME = "aavalid.schema.json"
URL_VARIABLE = "WAREHOUSE_URL"
KEEP_DRAWS_DAYS = 90

_NO_WRAPPING = 10_000
_COMMENTS = {
    "id": "must be what your experiments randomise on",
    "entity": "must be what your experiments randomise on",
    "experiments": "also check each running experiment's results",
    "sample_ids": "a large table, so only a sample and its extreme IDs are read",
    "grain": "IDs repeat, so each metric aggregates its ID's rows",
    "event_time": "an ID enters with its first event",
    "window_days": "the length of a usual experiment",
}


def is_safe_variable(text: str) -> bool:
    """Whether it is one variable, with no default that may hold a password or a parameter."""
    variable = VARIABLE.fullmatch(text)
    return variable is not None and not re.search("[=@]", variable[2] or "")


def written_url(url: URL, folder: Path) -> str:
    """The catalog's `warehouse`: a variable for a URL that may hold a secret, and a file's path from `folder`."""
    if url.password is not None or set(url.query) - PUBLIC_NAMES or re.search("[=@]", url.database or ""):
        return f"${{{URL_VARIABLE}}}"
    if (file := database_file(url, Path.cwd())) and not Path(url.database or "").is_absolute():
        url = url.set(database=os.path.relpath(file, folder.resolve()))
    return url.render_as_string()


def table_sections(proposals: list[Proposal]) -> tuple[dict[str, Any], dict[str, str]]:
    """The catalog's `sources` and `metrics`, and the SQL files that they name."""
    sources = dict(zip(_distinct([_slug(proposal.table) for proposal in proposals]), proposals, strict=True))
    proposed = [(name, metric) for name, source in sources.items() for metric in source.metrics]
    uses = Counter(metric.column for _, metric in proposed)
    names = [
        _slug(metric.column if metric.column and uses[metric.column] == 1 else f"{source}_{metric.column or 'count'}")
        for source, metric in proposed
    ]
    metrics = CommentedMap()
    for name, (source, metric) in zip(_distinct(names), proposed, strict=True):
        metrics[name] = _metric_keys(source, metric)
        if metric.has_nulls:
            metrics.yaml_add_eol_comment("has NULLs: add `nulls: zero` or `nulls: drop`", name, column=0)
    sections = {"sources": {name: _source_keys(name, source) for name, source in sources.items()}, "metrics": metrics}
    return sections, {f"sql/{name}.sql": source.sql for name, source in sources.items()}


def import_section(keys: Mapping[str, Any], unit: str) -> CommentedMap:
    """The catalog's `dbt` or `growthbook`."""
    section = _explained({**keys, "window_days": PROPOSED_WINDOW_DAYS})
    if "population" not in keys:
        hint = (
            "Without a population, the IDs are those with a row in a metric's table. To count from exposure:\n"
            f"population: {{sql: exposures.sql}}  # gives the columns {unit} and entry_time"
        )
        section.yaml_set_comment_before_after_key("window_days", before=hint, indent=2)
    return section


def catalog_text(
    warehouse: str,
    platform: str | None,
    sections: Mapping[str, Any],
    options: Sequence[ConnectionOption] = (),
    storage: Mapping[str, str] | None = None,
) -> str:
    """`sections` say where the metrics come from. `storage` has `history` and `report_dir`, if they are in a bucket."""
    defaults = CommentedMap({"platform": platform} if platform else {}, splits="50/50")
    defaults.yaml_add_eol_comment("control/treatment; list each one that you run, as in [50/50, 90/10]", "splits")
    if platform is None and "growthbook" not in sections:
        hint = (
            "Name your platform: a metric that is valid as a plain difference can be broken as a platform tests it.\n"
            f"platform: growthbook  # one of {', '.join(PLATFORMS)}"
        )
        defaults.yaml_set_comment_before_after_key("splits", before=hint, indent=2)
    catalog = CommentedMap(
        warehouse=warehouse, **storage or {}, keep_draws_days=KEEP_DRAWS_DAYS, defaults=defaults, **sections
    )
    if options:
        catalog.insert(1, "warehouse_options", {option.name: option.written for option in options})
    if storage:
        hint = "report_url: https://reports.example.com/aavalid  # where readers open the report; alerts link to it"
        catalog.yaml_set_comment_before_after_key("keep_draws_days", before=hint)
    catalog.yaml_set_start_comment(f"yaml-language-server: $schema={SCHEMA_NAME}")
    catalog.yaml_add_eol_comment("older nights keep their verdicts, and lose only their draws", "keep_draws_days")
    for name in ("defaults", *sections):
        catalog.yaml_set_comment_before_after_key(name, before="\n")
    writer, text = YAML(), io.StringIO()
    writer.width = _NO_WRAPPING
    writer.dump(catalog, text)
    return text.getvalue()


def write_files(needed: Mapping[Path, str], optional: Mapping[Path, str]) -> dict[Path, bool]:
    """Each file, and whether it was written. An optional file that exists is kept."""
    refuse_existing(list(needed))
    texts = {**optional, **needed}
    is_new = {path: not os.path.lexists(path) for path in texts}
    try:
        for path in filter(is_new.__getitem__, texts):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(texts[path])
    except OSError as error:
        raise SettingsError(f"can't write {error.filename or path}: {error.strerror}") from None
    return is_new


def refuse_existing(paths: list[Path]) -> None:
    if existing := [str(path) for path in paths if os.path.lexists(path)]:
        raise SettingsError(f"{', '.join(existing)} already exists, so nothing was written; move it away first")


def _source_keys(name: str, source: Proposal) -> CommentedMap:
    keys: dict[str, Any] = {"sql": f"sql/{name}.sql", "id": source.id}
    if source.has_events:
        keys["grain"] = "event"
    if source.sample_ids:
        keys["sample_ids"] = source.sample_ids
    if source.event_time:
        return _explained(keys | {"event_time": source.event_time, "window_days": PROPOSED_WINDOW_DAYS})
    return _explained(keys)


def _explained(keys: Mapping[str, Any]) -> CommentedMap:
    section = CommentedMap(keys)
    for key in section.keys() & _COMMENTS.keys():
        section.yaml_add_eol_comment(_COMMENTS[key], key, column=0)
    return section


def _metric_keys(source: str, metric: ProposedMetric) -> CommentedMap:
    keys = {"source": source, "column": metric.column, "aggregate": metric.aggregate}
    line = CommentedMap({key: value for key, value in keys.items() if value})
    line.fa.set_flow_style()
    return line


def _slug(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_").lower() or "unnamed"


def _distinct(names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in count(2))
        taken.append(next(each for each in chain([name], numbered) if each not in taken))
    return taken
