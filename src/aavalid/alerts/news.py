"""News is the difference between how things stand and what a channel was last told."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from aavalid.alerts.patience import has_recovered_since, is_unconfirmed
from aavalid.history.episodes import NIGHTS_TO_CONFIRM, Recovery, is_acknowledged, recovery
from aavalid.history.snapshot import Series, Snapshot
from aavalid.model.tracked import TrackedResult

Kind = Literal["broken", "failing"]


class Trouble(NamedTuple):
    metric: str
    segment: str
    split: str
    kind: Kind


class Announcement(NamedTuple):
    as_of: date
    delivered: bool


@dataclass(frozen=True)
class News:
    """A trouble that has started, or ended."""

    trouble: Trouble
    series: Series
    result: TrackedResult
    is_over: bool = False
    recovery: Recovery | None = None

    @property
    def is_worth_telling(self) -> bool:
        """A metric that simply runs again is only noted."""
        return not (self.is_over and self.trouble.kind == "failing")


def find_news(snapshot: Snapshot, told: Mapping[Trouble, Announcement]) -> list[News]:
    news: list[News] = []
    for series in snapshot.series:
        news += _episode_news(series, snapshot.as_of, told)
    failing = {_trouble(series.latest, "failing") for series in snapshot.series if series.latest.is_unchecked}
    for series in snapshot.series:
        trouble = _trouble(series.latest, "failing")
        if trouble not in failing:
            news += [News(trouble, series, series.latest, is_over=True)] if trouble in told else []
        elif not trouble.segment or trouble._replace(segment="") not in failing:  # A metric speaks for its segments.
            heard = told.get(trouble)
            last_ran = series.judged.as_of if series.judged else None
            if not heard or not heard.delivered or (last_ran and last_ran >= heard.as_of):
                news.append(News(trouble, series, series.latest))
    return news


def _episode_news(series: Series, day: date, told: Mapping[Trouble, Announcement]) -> Iterator[News]:
    if (result := series.judged) is None:
        return
    trouble = _trouble(result, "broken")
    heard = told.get(trouble)
    if result.broken_since is None:
        if heard and (since := recovery(series, heard.as_of)).valid_nights >= NIGHTS_TO_CONFIRM:
            yield News(trouble, series, result, is_over=True, recovery=since)
    elif not is_acknowledged(result, day):
        is_new = not heard or has_recovered_since(series.timeline, heard.as_of)
        if (heard and not heard.delivered) or (is_new and not is_unconfirmed(series.timeline, result)):
            yield News(trouble, series, result)


def _trouble(result: TrackedResult, kind: Kind) -> Trouble:
    return Trouble(result.catalog_metric, result.segment or "", result.split, kind)
