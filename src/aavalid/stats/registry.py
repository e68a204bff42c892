"""What the registries of methods, designs and rules share. They import no NumPy, so that `--help` stays quick."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, Literal

Feature = Literal["cap", "transform", "covariates", "statistic", "standard_error", "relative", "totals"]
"""What settings may ask of a method. A `statistic` is a z or t value, and not only a p-value."""


@dataclass(frozen=True, kw_only=True)
class Option:
    """A setting that one method, design or rule reads.

    It becomes a key of the catalog, an option of `check`, an argument of `validate` and a field of `analysis`.
    """

    type: Any
    default: Any
    description: str
    words: str
    """How a result's description gives a value, such as 'tuned to {:,} IDs'."""
    bounds: Mapping[Literal["gt", "ge", "lt", "le"], float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A method, design or rule in its registry."""

    title: str
    options: Mapping[str, Option] = field(default_factory=dict)
    """By key. Their values reach the entry's builder as keyword arguments."""


def lazy(name: str, **fixed: Any) -> Callable[..., Any]:
    """The class at `name` under aavalid.stats, imported when it is first built."""
    return lambda *arguments, **options: resolve_name(f"aavalid.stats.{name}")(*arguments, **fixed, **options)
