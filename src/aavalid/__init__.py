"""Finds the A/B test metrics whose p-values can't be trusted, says why, and proves a fix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aavalid.api import Result, Results, validate
    from aavalid.errors import AavalidError, DataError, SettingsError
    from aavalid.model.custom import Sums, takes_sums

__all__ = ["AavalidError", "DataError", "Result", "Results", "SettingsError", "Sums", "takes_sums", "validate"]

_HOMES = {
    "validate": "api",
    "Results": "api",
    "Result": "api",
    "Sums": "model.custom",
    "takes_sums": "model.custom",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, since the command line's help must not wait for NumPy and numba."""
    if name not in __all__:
        raise AttributeError(f"module 'aavalid' has no attribute {name!r}")
    return getattr(import_module(f"aavalid.{_HOMES.get(name, 'errors')}"), name)
