"""Calls a custom test, and validates its return value."""

from numbers import Real
from pkgutil import resolve_name
from typing import Any

import numpy as np

from aavalid.errors import DataError
from aavalid.model.custom import MARK
from aavalid.stats.arrays import Floats
from aavalid.stats.methods.base import Estimates

_SHOWN_CHARACTERS = 200


class CustomFunction:
    def __init__(self, name: str) -> None:
        self.name = name
        try:
            self._function = resolve_name(name)
        except (Exception, SystemExit) as error:
            raise DataError(f"the test {name} can't be imported: {type(error).__name__}: {error}") from None
        self.takes_sums = hasattr(self._function, MARK)

    def p_values(self, control: Any, treatment: Any, count: int | None = None) -> Floats:
        """One p-value, or an array of `count` of them."""
        try:
            answer = self._function(control, treatment)
        except (Exception, SystemExit) as error:
            text = str(error)[:_SHOWN_CHARACTERS]
            raise DataError(f"the test {self.name} raised {type(error).__name__}: {text}") from None
        answer = getattr(answer, "pvalue", answer)
        found = np.asarray(answer if isinstance(answer, Real | np.ndarray) else None)
        if found.dtype.kind not in "fiu" or found.shape != (() if count is None else (count,)):
            shown = f"a {type(answer).__name__}"
        elif len(outside := found[(found < 0) | (found > 1)]):
            shown = f"{outside[0]:.3g}"
        else:
            return found.astype(float)
        wanted = "a p-value, or an object with one" if count is None else "an array of p-values, or an object with one"
        raise DataError(f"the test {self.name} returned {shown}; return {wanted} as `pvalue`")

    def estimates(
        self, p_values: Floats, differences: Floats, sizes: tuple[Floats, Floats], is_lifted: bool
    ) -> Estimates:
        if not is_lifted and np.isnan(p_values).all() and not np.isnan(differences).any():
            raise DataError(f"the test {self.name} returned NaN on every replicate")
        return Estimates(
            differences, np.where(np.isnan(p_values), np.nan, np.sign(differences)), sizes, p_values=p_values
        )
