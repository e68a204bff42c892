"""The sizes of error that separate the verdicts. Kept free of NumPy so that `--help` stays quick."""

from dataclasses import dataclass, field
from typing import Any, Literal

Alternative = Literal["two-sided", "greater", "less"]
Effect = Literal["absolute", "relative"]
Verdict = Literal["valid", "borderline", "invalid", "untestable", "error"]
Failure = Literal["inflated", "lopsided", "conservative", "non_uniform"]


def _limit(default: object, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class Limits:
    """Rate bands are multiples of alpha; direction bands are multiples of alpha / 2."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    valid_rate: tuple[float, float] = _limit(
        (0.75, 1.25), "A valid metric's false-positive rate lies between these multiples of alpha."
    )
    invalid_rate: tuple[float, float] = _limit(
        (0.5, 1.5), "A rate outside these multiples of alpha is invalid. The default is Bradley's liberal criterion."
    )
    valid_direction: tuple[float, float] = _limit(
        (0.5, 1.5), "A valid metric's false wins, and its false losses, lie between these multiples of alpha / 2."
    )
    invalid_direction: tuple[float, float] = _limit(
        (0.25, 2.0), "False wins or false losses outside these multiples of alpha / 2 are invalid."
    )
    valid_ks: float = _limit(0.05, "A valid metric's p-values are within this Kolmogorov-Smirnov distance of uniform.")
    invalid_ks: float = _limit(0.10, "P-values that are further than this from uniform are invalid.")

    def __post_init__(self) -> None:
        for name, inner, outer in [
            ("rate", self.valid_rate, self.invalid_rate),
            ("direction", self.valid_direction, self.invalid_direction),
        ]:
            if not 0 <= outer[0] <= inner[0] < 1 < inner[1] <= outer[1]:
                raise ValueError(f"valid_{name} {list(inner)} must hold 1 and lie inside invalid_{name} {list(outer)}")
        if not 0 < self.valid_ks <= self.invalid_ks <= 1:
            raise ValueError(f"valid_ks {self.valid_ks} must be above 0 and at most invalid_ks {self.invalid_ks}")


@dataclass(frozen=True)
class MinimumData:
    """The data that a platform requires before it shows a result."""

    ids_per_arm: int = 0
    larger_total: float = 0
    """The metric's total, or a quantile's count of values, in the arm that has more. Neither may then be zero."""
    conversions_per_arm: int = 0
    """It applies only to a metric that says whether an ID converted."""
