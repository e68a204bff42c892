"""Writes the manual's tables of keys and options, and the JSON Schema, from the code. Run it with `make docs`.

A table stands between a line such as `<!-- keys: sources -->` or `<!-- options: run -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from aavalid.catalog.schema import catalog_schema
from aavalid.cli.app import app
from aavalid.model.settings import MetricSettings

DOCS = Path(__file__).parent
TABLE = re.compile(r"(<!-- (keys|options): ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
OWN_TABLES = ("sources", "metrics", "dbt", "growthbook", "exposures", "experiments")
SHARED_OPTIONS = ("--catalog", "--as-of", "--json")

Schema = dict[str, Any]
SCHEMA: Schema = json.loads(catalog_schema())


def current_texts() -> dict[Path, str]:
    """What each generated file should hold."""

    def filled(match: re.Match[str]) -> str:
        return f"{match[1]}{(keys_table if match[2] == 'keys' else options_table)(match[3])}\n{match[4]}"

    pages = [DOCS / "catalog.md", DOCS / "command-line.md"]
    texts = {page: TABLE.sub(filled, page.read_text(encoding="utf-8")) for page in pages}
    return texts | {DOCS / "aavalid.schema.json": catalog_schema()}


def keys_table(name: str) -> str:
    section = SCHEMA if name == "top" else _section(SCHEMA["properties"][name])
    of_source = _section(SCHEMA["properties"]["sources"])["properties"]
    keys = section["properties"]
    shared = [key for key in keys if name in ("dbt", "growthbook") and keys[key] == of_source.get(key)]
    own = section | {"properties": {key: keys[key] for key in keys if key not in shared}}
    table = _table(["Key", "Default", "Meaning"], _key_rows(own, "", []))
    return f"{table}\n\nIt also takes a source's {_listed(shared)}." if shared else table


def _key_rows(section: Schema, prefix: str, seen: list[Schema]) -> Iterator[list[str]]:
    is_top = "warehouse" in section["properties"]
    for key, field in section["properties"].items():
        if key == "sql" and "query" in section["properties"]:  # The row of `query` names it.
            continue
        has_own_table = is_top and key in OWN_TABLES
        inner = {} if has_own_table or key == "defaults" else _section(field)
        default = "required" if key in section.get("required", ()) else "" if inner else _default(field)
        choices = [choice for option in [field, *field.get("anyOf", ())] for choice in option.get("enum", ())]
        meaning = field.get("description", "")
        choices += [option["const"] for option in [field, *field.get("anyOf", ())] if "const" in option]
        if not all(f"{choice}" in re.findall(r"[\w-]+", meaning) for choice in choices):
            meaning += f" It can be {_listed(choices, 'or')}."
        if has_own_table:
            meaning += f" See [below](#{key})."
        yield [f"`{prefix}{key}`", default, meaning.strip()]
        if inner and inner not in seen and not field.get("additionalProperties"):
            seen.append(inner)
            yield from _key_rows(inner, f"{prefix}{key}.", seen)


def _section(field: Any) -> Schema:
    """The mapping of keys that a field holds, whether alone, in a list or by name. Empty if it holds none."""
    if not isinstance(field, dict):
        return {}
    if "$ref" in field:
        return _section(SCHEMA["$defs"][field["$ref"].rpartition("/")[2]])
    if "properties" in field:
        return field
    parts = [*field.get("anyOf", ()), *field.get("allOf", ()), field.get("items"), field.get("additionalProperties")]
    return next(filter(None, map(_section, parts)), {})


def _default(field: Schema) -> str:
    value = field.get("default")
    if value is None or value in ([], {}):
        return ""
    text = value if isinstance(value, str) else json.dumps(value).replace('"', "")
    return f"`{text}`"


def options_table(name: str) -> str:
    command: Any = typer.main.get_command(app).commands[name]  # type: ignore[attr-defined]
    options = [option for option in command.params if option.opts[0].startswith("--")]
    of_metric = [each for each in options if name == "check" and _is_metric_key(each.name)]
    rows = [_option_row(each) for each in options if each not in of_metric and each.opts[0] not in SHARED_OPTIONS]
    parts = [_table(["Option", "Meaning"], rows)] if rows else []
    if of_metric:
        flags = _listed([option.opts[0] for option in of_metric])
        parts.append(f"Every [metric key](catalog.md#metrics) is an option too, for all the metrics checked: {flags}.")
    return "\n\n".join(parts)


def _is_metric_key(name: str) -> bool:
    return name in MetricSettings.model_fields or name.startswith(("numerator_", "denominator_"))


def _option_row(option: Any) -> list[str]:
    spelled, _ = option.get_help_record(typer.Context(typer.main.get_command(app)))
    default = "" if option.is_flag or option.default is None else f" By default `{option.default}`."
    return [f"`{spelled}`", f"{option.help}{' Required.' if option.required else default}"]


def _listed(words: list[str], last: str = "and") -> str:
    *others, final = (f"`{word}`" for word in words)
    return f"{', '.join(others)} {last} {final}" if others else final


def _table(headings: list[str], rows: Any) -> str:
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in (headings, *rows))
    lines = [f"| {' | '.join(row)} |" for row in escaped]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


if __name__ == "__main__":
    for path, text in current_texts().items():
        path.write_text(text, encoding="utf-8")
