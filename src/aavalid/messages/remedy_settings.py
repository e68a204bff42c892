"""How to apply a remedy: as keys of the catalog, a `fix` command, options of `check` or arguments of `validate`."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Self

from aavalid.model.fields import as_list
from aavalid.model.remedies import Remedy, catalog_keys
from aavalid.model.results import Result

_YAML_WORDS = ("null", "true", "false")
_REPEATED_OPTIONS = {"covariates": "covariate"}


@dataclass(frozen=True)
class CatalogReference:
    """How a printed command names its catalog."""

    path: str
    expect: str | None = None
    """The code by which `fix` refuses any other catalog that the reader has at this path."""

    @classmethod
    def local(cls, path: Path) -> Self:
        """For the terminal, whose reader is in the current folder."""
        here = Path.cwd()
        return cls(str(path.relative_to(here) if path.is_relative_to(here) else path))

    def command(self, name: str, *options: str, metric: str | None = None) -> str:
        words = [
            *options,
            "--catalog",
            self.path,
            *(["--expect", self.expect] if self.expect and name == "fix" else []),
        ]
        if metric is not None:
            words = [*words, "--", metric] if metric.startswith("-") else [metric, *words]
        return shlex.join(["aavalid", name, *words])


def local_command(name: str, catalog: Path) -> str:
    return CatalogReference.local(catalog).command(name)


def how_to_apply(result: Result, remedy: Remedy, catalog: Path | None) -> str:
    """For the terminal: the keys and the command that writes them, or with no catalog the options of `check`."""
    if catalog is None:
        return check_options(remedy.settings)
    command = remedy_command(result, remedy, CatalogReference.local(catalog))
    return f"{catalog_entry(result, remedy)}\n{command}"


def apply_to_defaults(settings: Mapping[str, Any], as_of: date | None, catalog: Path | None) -> str:
    """For the terminal: the command, or the options of `check`, that change the settings that metrics share."""
    return (
        defaults_fix_command(settings, as_of, CatalogReference.local(catalog)) if catalog else check_options(settings)
    )


def catalog_entry(result: Result, remedy: Remedy) -> str:
    """The keys to set in the metric's entry. It is not a diff, since an old value may come from `defaults`."""
    lines = [f"{yaml_value(result.catalog_metric)}:"]
    for key, value in catalog_keys(remedy.settings).items():
        old = f"  # in place of {yaml_value(result.settings[key])}" if key in result.settings else ""
        lines.append(f"  {yaml_lines({key: value})}{old}")
    return "\n".join(lines)


def remedy_command(result: Result, remedy: Remedy, catalog: CatalogReference, as_of: date | None = None) -> str:
    """It gives the keys themselves, since the remedies may be numbered otherwise once late data has arrived."""
    options = ["--split", result.key.comparison.split.label, *_fix_options(remedy.settings, as_of or result.as_of)]
    return catalog.command("fix", *options, metric=result.metric)


def defaults_fix_command(settings: Mapping[str, Any], as_of: date | None, catalog: CatalogReference) -> str:
    return catalog.command("fix", "--defaults", *_fix_options(settings, as_of))


def _fix_options(settings: Mapping[str, Any], as_of: date | None) -> Sequence[str]:
    keys = [word for key, value in catalog_keys(settings).items() for word in ("--set", f"{key}={yaml_value(value)}")]
    return [*keys, "--as-of", as_of.isoformat()] if as_of else keys


def check_options(settings: Mapping[str, Any]) -> str:
    """The options of `check` that apply these settings. They replace any options of the same names."""
    # A key is turned off by null. Leaving its option out would bring back the platform's default.
    values: dict[str, Any] = {key: as_list("null" if value is None else value) for key, value in settings.items()}
    return shlex.join(
        word
        for key, items in values.items()
        for item in items
        for word in ("--" + _REPEATED_OPTIONS.get(key, key).replace("_", "-"), str(item))
    )


def validate_arguments(remedy: Remedy) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in remedy.settings.items())


def yaml_lines(keys: Mapping[str, Any], separator: str = "\n") -> str:
    return separator.join(f"{yaml_value(key)}: {yaml_value(value)}" for key, value in keys.items())


def yaml_value(value: object) -> str:
    """On one line, and safe inside brackets too. JSON is YAML, so it serves for whatever needs quotes."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(yaml_value, value))}]"
    if isinstance(value, Mapping):
        return f"{{{yaml_lines(value, ', ')}}}"
    is_plain = isinstance(value, str) and re.fullmatch(r"[^\W\d][\w.]*|[\d.]+%?(/[\d.]+%?)+", value)
    return str(value) if is_plain and str(value).lower() not in _YAML_WORDS else json.dumps(value, ensure_ascii=False)
