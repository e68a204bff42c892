"""The real experiments, as the index lists them."""

from dataclasses import dataclass
from datetime import date
from typing import Self, get_args

from aavalid.history.snapshot import Snapshot
from aavalid.messages.experiment_news import Status, status
from aavalid.messages.formats import counted, listed
from aavalid.model.experiment_results import ExperimentResult

_COUNTED_AS: dict[Status, str] = {
    "problem": "with a problem",
    "doubtful": "with a result that does not hold",
    "unchecked": "not checked",
    "sound": "sound",
}


@dataclass(frozen=True)
class ExperimentList:
    running: list[ExperimentResult]
    """Those checked on the page's date, worst first."""
    earlier: list[ExperimentResult]
    """Newest first."""

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        latest = [stored.latest for stored in snapshot.experiments]
        running = [one for one in latest if one.as_of == snapshot.as_of]
        earlier = [one for one in latest if one.as_of != snapshot.as_of]
        return cls(
            sorted(running, key=lambda one: get_args(Status).index(status(one))),
            sorted(earlier, key=lambda one: one.as_of or date.min, reverse=True),
        )

    @property
    def in_doubt(self) -> list[ExperimentResult]:
        return [one for one in self.running if status(one) in ("problem", "doubtful")]

    @property
    def headline(self) -> str:
        """What follows the index's headline. filters.js words it in the same way for a filtered view."""
        count = len(self.in_doubt)
        return f"; {counted(count, 'experiment')} {'is' if count == 1 else 'are'} in doubt" if count else ""

    @property
    def summary(self) -> str:
        statuses = [status(one) for one in self.running]
        counts = [f"{statuses.count(each)} {words}" for each, words in _COUNTED_AS.items() if each in statuses]
        return f"{counted(len(statuses), 'running experiment')}: {listed(counts)}"
