"""The decorator for a custom test that takes sums, and the sums that it receives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from aavalid.stats.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., Any])
MARK = "_aavalid_takes_sums"


@dataclass(frozen=True)
class Sums:
    """One arm, as arrays with an entry per A/A test and look. For a mean, each ID's denominator is 1."""

    count: "Floats"
    sum: "Floats"
    sum_squares: "Floats"
    denominator_sum: "Floats"
    denominator_sum_squares: "Floats"
    sum_products: "Floats"


def takes_sums(function: Function) -> Function:
    """Marks a custom test as taking control's and treatment's `Sums`, and returning an array of p-values."""
    setattr(function, MARK, True)
    return function
