"""News is the difference between how things stand and what a channel was last told."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Any, NamedTuple, Self

from aavalid.model.results import RULES_VERSION


class NewsKey(NamedTuple):
    """What the history remembers a piece of news by. It names a series, or else an experiment, a topic or both."""

    kind: str
    metric: str = ""
    segment: str = ""
    split: str = ""
    experiment: str = ""
    topic: str = ""


class Announcement(NamedTuple):
    as_of: date
    delivered: bool
    rules_version: int = RULES_VERSION


Told = Mapping[NewsKey, Announcement]
"""What one channel has been told, and has not yet heard the end of."""


class Heading(Enum):
    """How a message's title counts one subject, and several. The most urgent comes first."""

    BROKEN = "broken", "broken"
    WORSE = "worse", "worse"
    EXPERIMENT = "experiment in doubt", "experiments in doubt"
    SETTINGS = "fault in the settings", "faults in the settings"
    STILL_BROKEN = "still broken", "still broken"
    NOT_CHECKED = "not checked", "not checked"
    EXPERIMENT_NOT_CHECKED = "experiment not checked", "experiments not checked"
    RECOVERED = "recovered", "recovered"
    REJUDGED = "cleared by the upgrade", "cleared by the upgrade"

    def counted(self, count: int) -> str:
        return f"{count:,} {self.value[count != 1]}"


class Story(NamedTuple):
    """An incident in words, with users' text escaped."""

    brief: str
    """One line, for a message that has no room for more."""
    detailed: str
    page: str
    """In the report."""


@dataclass(frozen=True, kw_only=True)
class News(ABC):
    key: NewsKey
    as_of: date
    heading: Heading
    subject: str
    """The metric or experiment. A title counts each once."""
    owner: str | None
    is_end: bool = False
    """It ends what the channel was told under this key."""

    @property
    def incident(self) -> Hashable:
        """Equal for subjects that are told of together."""
        return self.subject

    @property
    def rank(self) -> tuple[Any, ...]:
        """Under one heading, the lowest comes first."""
        return ()

    @abstractmethod
    def story(self, subjects: Sequence[Sequence[Self]]) -> Story:
        """Describes the incident. `subjects` has the news of each metric or experiment in it, with this one first."""


class Forget(NamedTuple):
    """An end that no one needs to hear of. The same news is then told again if it comes back."""

    key: NewsKey


def is_unheard(key: NewsKey, told: Told) -> bool:
    return key not in told or not told[key].delivered
