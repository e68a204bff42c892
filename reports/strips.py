"""A strip is a row of ticks, one for each recent night's verdict. All cover the same nights, so they line up."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from aavalid.history.snapshot import Timeline
from aavalid.reports.charts import runs

_SHOWN_NIGHTS = 30


@dataclass(frozen=True)
class Strip:
    description: str
    paths: dict[str, str]
    """By state. A night is one unit wide; the style sheet gives each state its height and cuts runs into ticks."""


@dataclass(frozen=True)
class Strips:
    nights: NDArray[np.datetime64]

    @classmethod
    def of(cls, timelines: Iterable[Timeline]) -> Self:
        recent = [timeline.as_of[-_SHOWN_NIGHTS:] for timeline in timelines]
        return cls(np.unique(np.concatenate([np.empty(0, "datetime64[D]"), *recent]))[-_SHOWN_NIGHTS:])

    @property
    def first(self) -> date:
        return cast(date, self.nights[0].item())

    def strip(self, timeline: Timeline) -> Strip:
        shown = timeline.as_of >= self.nights[0]
        states = np.full(len(self.nights), "unchecked", dtype=object)
        verdicts = np.where(timeline.suspect[shown], "suspect", timeline.verdict[shown])
        states[np.searchsorted(self.nights, timeline.as_of[shown])] = verdicts
        paths: dict[str, str] = defaultdict(str)
        for run in runs(states):
            paths[states[run.start]] += f"M{run.start} 0H{run.stop}"
        return Strip(", ".join(f"{count} {state}" for state, count in Counter(states).items()), dict(paths))
