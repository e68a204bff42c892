"""What the registries of methods, designs and rules share. They import no NumPy, so that `--help` stays quick."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, Literal

Feature = Literal["cap", "transform", "covariates", "statistic", "standard_error", "relative", "totals"]
"""What settings may ask of a method. A `statistic` is a z or t value, and not only a p-value."""


def lazy(name: str, **fixed: Any) -> Callable[..., Any]:
    """The class at `name` under aavalid.stats, imported when it is first built."""
    return lambda *arguments: resolve_name(f"aavalid.stats.{name}")(*arguments, **fixed)
