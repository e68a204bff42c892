"""The JSON Schema of a catalog as it is written, derived from the models of one that is loaded."""

import json
from typing import Any

from aavalid.catalog.variables import VARIABLE
from aavalid.model.catalog import Catalog, Defaults

_TEXT = {"type": "string"}


def catalog_schema() -> str:
    """It requires no top-level key and no `source`, since included files and `defaults` may supply them."""
    schema = Catalog.model_json_schema()
    sections, keys = schema["$defs"], schema["properties"]
    del schema["required"], keys["path"], sections["Metric"]["required"]
    for section in sections.values():
        if "query" in section.get("properties", ()):
            _allow_sql_file(section)
    for key in keys.values():
        if key.get("type") in ("number", "integer"):
            number = {name: key.pop(name) for name in ("type", "minimum") if name in key}
            key["anyOf"] = [number, _TEXT | {"pattern": VARIABLE.pattern}]
    sections["Limits"]["additionalProperties"] = False
    keys["defaults"] = {
        "description": Defaults.__doc__,
        "type": "object",
        "additionalProperties": False,
        "properties": {name: {"$ref": f"#/$defs/Metric/properties/{name}"} for name in Defaults.model_fields},
    }
    keys["include"] = {
        "description": "Files of more sources and metrics, as paths or globs relative to this file.",
        "anyOf": [_TEXT, {"type": "array", "items": _TEXT}],
    }
    heading = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "aavalid catalog",
        "description": "Where the data is, and which metrics to check.",
    }
    return json.dumps(heading | schema | heading, indent=2) + "\n"


def _allow_sql_file(section: dict[str, Any]) -> None:
    section["properties"]["sql"] = _TEXT | {"description": "A file that holds the query, relative to this file."}
    section["required"].remove("query")
    section["oneOf"] = [{"required": ["sql"]}, {"required": ["query"]}]
