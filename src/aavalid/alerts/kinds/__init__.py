"""Each kind of news is a function that compares a snapshot with what a channel was told."""

from collections.abc import Callable, Iterable

from aavalid.alerts.kinds.experiments import experiment_failures, experiment_findings
from aavalid.alerts.kinds.series import episode_news, failures, worsenings
from aavalid.alerts.kinds.settings import settings_faults
from aavalid.alerts.news import Forget, News, Told
from aavalid.history.snapshot import Snapshot

KINDS: tuple[Callable[[Snapshot, Told], Iterable[News | Forget]], ...] = (
    episode_news,
    worsenings,
    failures,
    settings_faults,
    experiment_findings,
    experiment_failures,
)


def find_news(snapshot: Snapshot, told: Told) -> list[News | Forget]:
    return [item for kind in KINDS for item in kind(snapshot, told)]
