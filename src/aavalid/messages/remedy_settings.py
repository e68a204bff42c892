"""A remedy's settings, as the catalog, `check` and `validate` each take them."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from aavalid.model.fields import as_list
from aavalid.model.remedies import Remedy, catalog_keys
from aavalid.model.results import Result

_YAML_WORDS = ("null", "true", "false")
_REPEATED_OPTIONS = {"covariates": "covariate"}


def entry_diff(result: Result, remedy: Remedy) -> str:
    """Of the metric's entry. The old values are those that ran, whether the entry or a default gave them."""
    lines = [f"  {yaml_value(result.catalog_metric)}:"]
    for key, value in catalog_keys(remedy.settings).items():
        if key in result.settings:
            lines.append(f"-   {yaml_lines({key: result.settings[key]})}")
        lines.append(f"+   {yaml_lines({key: value})}")
    return "\n".join(lines)


def fix_command(result: Result, number: int) -> str:
    """The command that writes the result's remedy of that number, from 1, into the catalog."""
    words = ["aavalid", "fix", result.metric, "--split", result.key.comparison.split.label]
    if number > 1:
        words += ["--remedy", str(number)]
    if result.as_of:  # Another night may number them otherwise.
        words += ["--as-of", str(result.as_of)]
    return shlex.join(words)


def check_options(remedy: Remedy) -> str:
    """They take the place of any options of the same names."""
    given, dropped = [], []
    for key, value in remedy.settings.items():
        option = "--" + _REPEATED_OPTIONS.get(key, key).replace("_", "-")
        items: Any = as_list(value)
        given += [f"{option} {shlex.quote(str(item))}" for item in items]
        if not items:
            dropped.append(option)
    return " ".join(given) + (f"  # and no {' or '.join(dropped)}" if dropped else "")


def validate_arguments(remedy: Remedy) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in remedy.settings.items())


def yaml_lines(keys: Mapping[str, Any]) -> str:
    return "\n".join(f"{key}: {yaml_value(value)}" for key, value in keys.items())


def yaml_value(value: object) -> str:
    """On one line, and safe inside brackets too. JSON is YAML, so it serves for whatever needs quotes."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(yaml_value, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[^\W\d][\w.]*|[\d.]+%?(/[\d.]+%?)+", value)
    return str(value) if is_plain and str(value).lower() not in _YAML_WORDS else json.dumps(value, ensure_ascii=False)
