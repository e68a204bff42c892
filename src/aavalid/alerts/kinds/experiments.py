"""News of real experiments: a problem, a significant result that doesn't hold, or a check that failed."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from aavalid.alerts.escaping import escaped, escaped_name, escaped_names
from aavalid.alerts.news import Forget, Heading, News, NewsKey, Story, Told, is_unheard
from aavalid.history.snapshot import Snapshot
from aavalid.messages.experiment_news import finding_sentences
from aavalid.messages.page_names import experiment_page_path
from aavalid.model.experiment_results import ExperimentResult, renamed_finding

_RECENT_DAYS = 7  # A new channel doesn't hear of experiments that finished long ago.


@dataclass(frozen=True, kw_only=True)
class ExperimentNews(News):
    sentence: str

    @property
    def incident(self) -> Hashable:
        """One failed query stops every experiment."""
        return self.sentence if self.heading is Heading.EXPERIMENT_NOT_CHECKED else self.subject

    def story(self, subjects: Sequence[Sequence[Self]]) -> Story:
        if len(subjects) == 1:
            brief = f"{self.heading.value[0].capitalize()}: {escaped_name(self.subject)}"
        else:
            brief = f"{self.heading.counted(len(subjects))}: {escaped_names([own[0].subject for own in subjects])}"
        sentences = [escaped(item.sentence) for item in subjects[0]]
        return Story(brief, " ".join([f"{brief}.", *sentences]), experiment_page_path(self.subject))


def experiment_findings(snapshot: Snapshot, told: Told) -> Iterator[News]:
    """Each is told once ever, even if it goes and comes back, or is renamed."""
    renamed = {old: new for old, new in snapshot.renamed.items() if old not in snapshot.listings}

    def key_of(name: str, finding: str) -> NewsKey:
        return NewsKey("experiment", experiment=name, topic=renamed_finding(finding, renamed))

    heard = {
        key_of(key.experiment, key.topic) for key, own in told.items() if key.kind == "experiment" and own.delivered
    }
    for stored in snapshot.experiments:
        if experiment := stored.checked:
            for finding, sentence in finding_sentences(experiment).items():
                if (key := key_of(experiment.name, finding)) not in heard:
                    yield from _if_unheard(snapshot, told, key, Heading.EXPERIMENT, experiment, sentence)


def experiment_failures(snapshot: Snapshot, told: Told) -> Iterator[News | Forget]:
    newest = max((stored.latest.as_of for stored in snapshot.experiments if stored.latest.as_of), default=None)
    for stored in snapshot.experiments:
        experiment, key = stored.latest, NewsKey("experiment_failing", experiment=stored.latest.name)
        if experiment.is_unchecked and experiment.as_of == newest:
            yield from _if_unheard(snapshot, told, key, Heading.EXPERIMENT_NOT_CHECKED, experiment, _why(experiment))
        elif key in told:
            yield Forget(key)


def _if_unheard(
    snapshot: Snapshot, told: Told, key: NewsKey, heading: Heading, experiment: ExperimentResult, sentence: str
) -> Iterator[News]:
    as_of = experiment.as_of or snapshot.as_of
    if is_unheard(key, told) and (key in told or (snapshot.as_of - as_of).days <= _RECENT_DAYS):
        yield ExperimentNews(
            key=key, as_of=as_of, heading=heading, subject=experiment.name, owner=experiment.owner, sentence=sentence
        )


def _why(experiment: ExperimentResult) -> str:
    if experiment.error:
        return f"The reason: {experiment.error}"
    first, *_ = failed = [result for result in experiment.results if result.verdict == "error"]
    more = len({result.catalog_metric for result in failed}) - 1
    return f"{first.metric}{f' and {more:,} more' if more else ''} could not be checked: {first.reason}"
