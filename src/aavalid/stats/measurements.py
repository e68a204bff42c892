"""Each unit's value at each look, and the steps from there to what the test sees: caps, logs and adjustment."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from aavalid.stats.adjustment import Fit
from aavalid.stats.arrays import Counts, Flags, Floats, Positions, Rows
from aavalid.stats.caps import Caps
from aavalid.stats.designs.base import Units
from aavalid.stats.machine import compiled
from aavalid.stats.sample import Sample, evenly_spread

LAST = -1
EVERY_ROW = slice(None)


@dataclass(frozen=True)
class Growth:
    """An entry per row and active day, sorted by both, with the row's value so far."""

    starts: Positions
    """Where each row's entries start, and where the last one's end."""
    days: NDArray[np.int32]
    so_far: Sample


@dataclass(frozen=True)
class EventValues:
    """An entry per event, for a quantile of events."""

    rows: Positions
    values: Floats
    days: NDArray[np.int32] | None = None


@dataclass(frozen=True)
class Measurements:
    raw: Sample
    """The values at the last look, before caps, logs and adjustment."""
    caps: Caps = field(default_factory=Caps)
    takes_logs: bool = False
    strata: Counts | None = None
    growth: Growth | None = None
    look_days: tuple[int, ...] = (0,)
    """The days, counted from 0, at whose ends the team looks."""
    events: EventValues | None = None
    members: Flags | None = None
    """For a segment, which rows are tested. The others only take part in the assignment and in setting the caps."""
    given_bounds: tuple[Floats, ...] | None = None
    """The caps at each look, if they come from a larger population."""

    @property
    def looks(self) -> int:
        return len(self.look_days)

    @property
    def is_plain(self) -> bool:
        """Whether every row is tested, and there is a single look."""
        return self.growth is None and self.members is None

    @property
    def is_pooled(self) -> bool:
        """Whether a unit's tested value depends on which others are enrolled."""
        return self.caps.has_percentile or bool(self.raw.covariates)

    @cached_property
    def units(self) -> Units:
        return Units(self.raw.counts, self.strata, self.raw.strides)

    @cached_property
    def bounds(self) -> tuple[Floats, ...]:
        """The caps at each look, with everyone enrolled."""
        if not self.caps.has_percentile:
            return (self.caps.number_bounds(),) * self.looks
        return self.given_bounds or tuple(self.caps.bounds(self.known(look)) for look in range(self.looks))

    @cached_property
    def final(self) -> Sample:
        """What the test sees at the last look, with everyone enrolled."""
        return self.tested(self.known(LAST), LAST, EVERY_ROW)

    @cached_property
    def stream(self) -> int:
        """A seed that differs between metrics, but not when values are rescaled or differ in their last digits."""
        sample = self.raw
        rows, digest = evenly_spread(sample.counts), hashlib.sha256(str((sample.ids, len(sample.counts))).encode())
        digest.update(sample.counts[rows].tobytes())
        for column in (sample.values, sample.denominators):
            if column is not None:
                distances = column[rows] - column[rows].min()
                unit = np.median(distances[distances > 0]) if distances.any() else 1.0
                digest.update((1_000 * np.pi * np.arcsinh(distances / unit)).astype(np.int64).tobytes())
        return int.from_bytes(digest.digest()[:4])

    def at_last_look(self) -> "Measurements":
        bounds = self.given_bounds and self.given_bounds[LAST:]
        return replace(self, growth=None, look_days=self.look_days[LAST:], given_bounds=bounds)

    def ids_beyond_cap(self, enrolled: float) -> float:
        """How many IDs a percentile cap changes, on its rarer side, where that share of them is enrolled."""
        lower, upper = self.caps.percentiles
        tail = min(1 if lower is None else lower, 1 if upper is None else 1 - upper)
        return tail * enrolled * self._counted_ids

    @cached_property
    def _counted_ids(self) -> int:
        return int(self.caps.counted(self.raw.values, self.raw.counts).sum())

    def known(self, look: int, rows: Rows = EVERY_ROW) -> Sample:
        """The raw values at a look, including rows that are not members."""
        sample = self.raw if rows is EVERY_ROW else self.raw.at(rows)
        if self.growth is None or look in (LAST, self.looks - 1):
            return sample
        starts = self.growth.starts
        entries = _latest(starts[:-1][rows], starts[1:][rows], self.growth.days, self.look_days[look])
        so_far = self.growth.so_far.at(entries)
        return replace(so_far, counts=sample.counts * (entries >= 0), covariates=sample.covariates)

    def seen(self, look: int, rows: Rows = EVERY_ROW) -> Sample:
        """What the test sees at a look, with everyone enrolled."""
        if look in (LAST, self.looks - 1):
            return self.final if rows is EVERY_ROW else self.final.at(rows)
        return self.tested(self.known(look, rows), look, rows)

    def of_members(self, sample: Sample, rows: Rows = EVERY_ROW) -> Sample:
        return sample if self.members is None else replace(sample, counts=sample.counts * self.members[rows])

    def tested(self, known: Sample, look: int, rows: Rows, bounds: Floats | None = None) -> Sample:
        """Applies caps, logs and adjustment to `known`. `bounds`, if given, replace the look's own caps."""
        sample = self.unadjusted(self.of_members(known, rows), self.bounds[look] if bounds is None else bounds)
        return self.adjusted(sample, look)

    def adjusted(self, sample: Sample, look: int) -> Sample:
        """Subtracts the prediction of the fit on all the IDs. It is zero at a look that has no data yet."""
        if fit := self._fits[look]:
            return fit.adjusted(sample)
        return replace(sample, predictions=np.zeros(len(sample.values))) if sample.covariates else sample

    @np.errstate(divide="ignore", invalid="ignore")
    def unadjusted(self, sample: Sample, bounds: Floats) -> Sample:
        sample = self.caps.apply(sample, bounds)
        return replace(sample, values=np.log1p(sample.values)) if self.takes_logs else sample

    @cached_property
    def _fits(self) -> list[Fit | None]:
        def fit(look: int) -> Fit | None:
            sample = self.unadjusted(self.of_members(self.known(look)), self.bounds[look])
            return Fit.of(sample) if sample.has_level else None

        return [fit(look) if self.raw.covariates else None for look in range(self.looks)]


@compiled
def _latest(starts: Positions, stops: Positions, days: NDArray[np.int32], day: int) -> Positions:
    """Each row's last entry up to the day, or -1 if it has none."""
    entries = np.empty(len(starts), np.intp)
    for row in range(len(starts)):
        reached = 0
        for entry in range(starts[row], stops[row]):
            reached += days[entry] <= day
        entries[row] = starts[row] + reached - 1 if reached else -1
    return entries
