"""Reads the SQL that a catalog's sections give as `sql: FILE` or as `query: TEXT`."""

from typing import Any

from aavalid.catalog.faults import Key
from aavalid.catalog.variables import refuse_variables
from aavalid.catalog.yaml_file import YamlFile
from aavalid.model.suggestions import closest
from aavalid.sources.warehouse.sql_text import normalised

_UNREAD = "select 'stands in for a file that could not be read, so that the other keys are still checked'"


def with_part_queries(file: YamlFile, key: Key, keys: dict[str, Any]) -> dict[str, Any]:
    """A source's or an import's keys, with the SQL of its population and of its freshness check read."""
    keys = dict(keys)
    for part in ("population", "freshness"):
        if isinstance(keys.get(part), dict):
            keys[part] = with_query(file, (*key, part), keys[part])
    return keys


def with_query(file: YamlFile, key: Key, keys: dict[str, Any]) -> dict[str, Any]:
    """The keys with any `sql` file read into `query`."""
    keys, written = dict(keys), (*key, "sql" if "sql" in keys else "query")
    if "sql" in keys:
        if "query" in keys:
            file.refuse(written, "give either `sql` or `query`, not both")
        keys["query"] = _read_sql(file, written, str(keys.pop("sql") or ""))
    if isinstance(query := keys.get("query"), str) and query != _UNREAD:
        if not normalised(query):
            file.refuse(written, "holds no SQL; write a query")
        elif query.strip().endswith(".sql") and len(query.split()) == 1:
            file.refuse(written, f"is a file's name; write `sql: {query.strip()}`")
        refuse_variables(normalised(query), written, file.refuse)
    return keys


def _read_sql(file: YamlFile, key: Key, name: str) -> str:
    if name.lower().split()[:1] in (["select"], ["with"], ["from"]) or "\n" in name:
        file.refuse(key, "names a file; for inline SQL, write `query:`")
        return _UNREAD
    path = (file.path.parent / name).resolve()
    file.named_paths.append(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        file.refuse(key, f"{name} is not UTF-8 text; save it as UTF-8")
    except OSError as error:
        close = closest(path.name, [other.name for other in path.parent.glob("*.sql")])
        hint = f"did you mean {close}?" if close else f"the path starts at the folder of {file.path.name}"
        file.refuse(key, f"can't read {name!r}: {error.strerror}; {hint}")
    return _UNREAD
