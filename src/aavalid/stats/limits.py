"""The sizes of error that separate the verdicts. Kept free of NumPy so that `--help` stays quick."""

from dataclasses import dataclass
from typing import Literal

Alternative = Literal["two-sided", "greater", "less"]
Effect = Literal["absolute", "relative"]
Verdict = Literal["valid", "borderline", "invalid", "untestable", "error"]
Failure = Literal["inflated", "lopsided", "conservative", "non_uniform"]


@dataclass(frozen=True)
class Limits:
    """Rate bands are multiples of alpha; direction bands are multiples of alpha / 2."""

    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    valid_rate: tuple[float, float] = (0.75, 1.25)
    invalid_rate: tuple[float, float] = (0.5, 1.5)  # Bradley's liberal criterion
    valid_direction: tuple[float, float] = (0.5, 1.5)
    invalid_direction: tuple[float, float] = (0.25, 2.0)
    valid_ks: float = 0.05
    invalid_ks: float = 0.10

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
    """What a platform wants before it shows a result."""

    ids_per_arm: int = 0
    larger_total: float = 0
    """Of the metric, in the arm that has more of it. Neither arm's may then be zero."""
    conversions_per_arm: int = 0
    """For a metric of 0s and 1s."""
