"""The files that `aavalid init` writes."""

import json
import os
import re
from collections import Counter
from importlib.resources import files
from pathlib import Path

from sqlalchemy import URL

from aavalid.catalog.database_file import database_file
from aavalid.catalog.schema import catalog_schema
from aavalid.errors import SettingsError
from aavalid.project.proposal import WINDOW_DAYS, Proposal, ProposedMetric

CATALOG_NAME = "aavalid.yaml"
SCHEMA_NAME = "aavalid.schema.json"
URL_VARIABLE = "WAREHOUSE_URL"

# Any other parameter may be a secret, whatever its name.
_PUBLIC_PARAMETERS = {"host", "port", "sslmode", "warehouse", "role", "catalog", "schema", "http_path", "location"}


def written_url(url: URL, folder: Path) -> str:
    """The catalog's `warehouse`: a variable for a URL that may hold a secret, and a file's path from `folder`."""
    if url.password is not None or set(url.query) - _PUBLIC_PARAMETERS or re.search("[=@]", url.database or ""):
        return f"${{{URL_VARIABLE}}}"
    if (file := database_file(url, Path.cwd())) and not Path(url.database or "").is_absolute():
        url = url.set(database=os.path.relpath(file, folder.resolve()))
    return url.render_as_string()


def write_project(folder: Path, warehouse: str, proposals: list[Proposal]) -> dict[Path, bool]:
    """Each file, and whether it was written. An existing prefect.yaml or schema is kept."""
    sources = dict(zip(_distinct([_slug(proposal.table) for proposal in proposals]), proposals, strict=True))
    needed = {folder / "sql" / f"{name}.sql": proposal.sql for name, proposal in sources.items()}
    needed[folder / CATALOG_NAME] = _catalog_text(warehouse, sources)
    refuse_existing(list(needed))
    texts = {
        folder / "prefect.yaml": files(__package__).joinpath("prefect.yaml").read_text(encoding="utf-8"),
        folder / SCHEMA_NAME: catalog_schema(),
    } | needed
    is_new = {path: not os.path.lexists(path) for path in texts}
    try:
        (folder / "sql").mkdir(parents=True, exist_ok=True)
        for path in filter(is_new.__getitem__, texts):
            with path.open("x", encoding="utf-8") as file:
                file.write(texts[path])
    except OSError as error:
        raise SettingsError(f"can't write {error.filename or folder}: {error.strerror}") from None
    return is_new


def refuse_existing(paths: list[Path]) -> None:
    if existing := [str(path) for path in paths if os.path.lexists(path)]:
        raise SettingsError(f"{', '.join(existing)} already exists, so nothing was written; run init in another folder")


def _catalog_text(warehouse: str, sources: dict[str, Proposal]) -> str:
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_NAME}",
        f"warehouse: {_scalar(warehouse)}",
        "",
        "defaults:",
        "  splits: [50/50]  # control/treatment; list each one that you run, such as 90/10",
        "",
        "sources:",
    ]
    for name, source in sources.items():
        lines += [f"  {name}:", f"    sql: sql/{name}.sql"]
        lines += [f"    id: {_scalar(source.id)}  # must be what your experiments randomise on"]
        lines += ["    grain: event  # IDs repeat, so each metric aggregates its ID's rows"] * source.has_events
        lines += [f"    window_days: {WINDOW_DAYS}  # the length of a usual experiment"] * source.has_window
    metrics = [(name, metric) for name, source in sources.items() for metric in source.metrics]
    uses = Counter(metric.column for _, metric in metrics)
    names = [
        _slug(metric.column if metric.column and uses[metric.column] == 1 else f"{source}_{metric.column or 'count'}")
        for source, metric in metrics
    ]
    lines += ["", "metrics:"]
    lines += [_metric_line(name, *metric) for name, metric in zip(_distinct(names), metrics, strict=True)]
    return "\n".join(lines) + "\n"


def _metric_line(name: str, source: str, metric: ProposedMetric) -> str:
    nulls = "drop" if metric.has_nulls else None
    keys = {"source": source, "column": metric.column, "aggregate": metric.aggregate, "nulls": nulls}
    written = ", ".join(f"{key}: {_scalar(value)}" for key, value in keys.items() if value)
    return f"  {name}: {{{written}}}" + "  # has NULLs: say zero if they mean none" * metric.has_nulls


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w./]*(://[\w./@:-]*\w)?|\$\{\w+\}", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _slug(text: str) -> str:
    return re.sub(r"\W+", "_", text).strip("_").lower() or "unnamed"


def _distinct(names: list[str]) -> list[str]:
    taken: list[str] = []
    for name in names:
        taken.append(name if name not in taken else f"{name}_{len(taken) + 1}")
    return taken
