"""The command that is running, for a page to show. The page may be passed around, so it holds no folder or comment."""

import shlex
from pathlib import Path
from typing import Any

import typer

_ABOUT_OUTPUT = ("report", "as_json")


def typed_command(context: typer.Context, **spelled: Any) -> str | None:
    """None if the input came from a pipe, which no command can read again.

    `spelled` takes the place of those parameters' parsed values.
    """
    from aavalid.sources.warehouse.sql_text import without_comments  # It is slow to import, and --help loads this file.

    words = ["aavalid", context.info_name or ""]
    for parameter in context.command.params:
        value: Any = (context.params | spelled).get(parameter.name or "")
        if parameter.name in _ABOUT_OUTPUT or value in (None, (), [], parameter.default):
            continue
        if parameter.param_type_name == "argument":
            if (name := Path(value).name) == "-":
                return None
            words.append(f"./{name}" if name.startswith("-") else name)
        elif isinstance(value, bool):
            words.append((parameter.opts if value else parameter.secondary_opts)[0])
        else:
            is_sql = parameter.metavar == "SQL"
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [parameter.opts[0], without_comments(item) if is_sql else str(item).replace("\t", "tab")]
    return shlex.join(words)
