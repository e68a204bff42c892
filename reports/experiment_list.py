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
    """Those whose newest check is not stale, worst first. A run of some metrics checks no experiment."""
    earlier: list[ExperimentResult]
    """Newest first."""
    in_doubt: dict[str, ExperimentResult]
    """By name, a running experiment's last check that gave results, if it found a fault. An error keeps it."""

    @classmethod
    def of(cls, snapshot: Snapshot, stale_after_days: int) -> Self:
        running, earlier, in_doubt = [], [], {}
        for stored in snapshot.experiments:
            if (snapshot.as_of - (stored.latest.as_of or date.min)).days > stale_after_days:
                earlier.append(stored.latest)
                continue
            running.append(stored.latest)
            if stored.checked and status(stored.checked) in ("problem", "doubtful"):
                in_doubt[stored.latest.name] = stored.checked
        return cls(
            sorted(running, key=lambda one: (one.name not in in_doubt, get_args(Status).index(status(one)))),
            sorted(earlier, key=lambda one: one.as_of or date.min, reverse=True),
            in_doubt,
        )

    @property
    def headline(self) -> str:
        """What follows the index's headline. filters.js words it in the same way for a filtered view."""
        counts = {"in doubt": len(self.in_doubt), "not checked": sum(one.error is not None for one in self.running)}
        return "".join(
            f"; {counted(count, 'experiment')} {'is' if count == 1 else 'are'} {words}"
            for words, count in counts.items()
            if count
        )

    @property
    def summary(self) -> str:
        statuses = [status(one) for one in self.running]
        counts = [f"{statuses.count(each)} {words}" for each, words in _COUNTED_AS.items() if each in statuses]
        return f"{counted(len(statuses), 'running experiment')}: {listed(counts)}"
