"""Small summaries of a simulation, which are stored with its result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClassicTest:
    p_value: float | None
    passed: bool


@dataclass(frozen=True)
class Classic:
    """The usual three significance tests on 200 splits. They are shown, and never decide."""

    zero: ClassicTest
    normality: ClassicTest
    uniformity: ClassicTest


@dataclass(frozen=True)
class Histograms:
    """All that the three plots need."""

    p_value_counts: tuple[int, ...]
    """100 equal bins from 0 to 1."""
    difference_counts: tuple[int, ...]
    """Equal bins over `difference_range`."""
    difference_range: tuple[float, float]
    difference_mean: float
    difference_sd: float


@dataclass(frozen=True)
class Sensitivity:
    detectable_lift: float | None
    """The relative lift found with 80% power, by injection; None if no lift up to +1,000% is."""
    formula_lift: float | None
    """The same by the normal formula."""
    coverage: float | None
    """How often the 1 - alpha interval holds the injected effect."""


@dataclass(frozen=True, kw_only=True)
class LookRates:
    """An entry per look."""

    days: tuple[int, ...]
    """The day of the experiment, counted from 1."""
    false_positive_rates: tuple[float, ...]
    """The share of A/A tests that were significant at that look or an earlier one."""
    lower_rates: tuple[float, ...]
    higher_rates: tuple[float, ...]
    rates_from_day: tuple[float, ...]
    """The false-positive rate of a team whose first look is that one."""
    safe_from_day: int | None
    """The earliest day such that starting to look then, or on any later day, is valid."""
