"""Environment variables, written ${NAME} or ${NAME:-default}."""

import os
import re
from collections.abc import Callable
from typing import Any

from aavalid.catalog.faults import Key

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def expanded(value: Any, key: Key, refuse: Callable[[Key, str], None]) -> Any:
    """The value with variables filled in. As in a shell's `:-`, an empty variable counts as unset."""
    if isinstance(value, dict):
        return {name: expanded(item, (*key, name), refuse) for name, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, (*key, position), refuse) for position, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def fill(match: re.Match[str]) -> str:
        name, default = match.groups()
        if (text := os.environ.get(name) or default) is None:
            refuse(key, f"the environment variable {name} is not set; export it, or write ${{{name}:-default}}")
        return match[0] if text is None else text

    return VARIABLE.sub(fill, value)


def refuse_variables(value: Any, key: Key, refuse: Callable[[Key, str], None]) -> None:
    """Sources and metrics are copied into the history and the report, where a secret must not land."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            refuse_variables(item, (*key, name), refuse)
    elif isinstance(value, str) and key[-1] not in ("description", "reason") and (match := VARIABLE.search(value)):
        refuse(key, f"${{{match[1]}}} is not filled in here, since the report shows this text; write the value itself")
