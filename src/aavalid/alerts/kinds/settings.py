"""News of settings that metrics share. It is no one metric's, so it goes to the default channels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from aavalid.alerts.escaping import escaped
from aavalid.alerts.news import Forget, Heading, News, NewsKey, Story, Told, is_unheard
from aavalid.history.snapshot import Snapshot
from aavalid.messages.findings import finding_sentence
from aavalid.model.findings import Finding, findings


@dataclass(frozen=True, kw_only=True)
class SettingsNews(News):
    finding: Finding

    def story(self, subjects: Sequence[Sequence[Self]]) -> Story:
        brief = f"The settings need a change, because of {self.finding.kind}"
        sentences = [escaped(finding_sentence(item.finding)) for item in subjects[0]]
        return Story(brief, " ".join([f"{brief}.", *sentences]), "index.html#settings")


def settings_faults(snapshot: Snapshot, told: Told) -> Iterator[News | Forget]:
    """The best change can differ from night to night, so a fault is remembered by its kind alone."""
    results = [series.judged for series in snapshot.series if series.judged]
    for finding in findings(results):
        if is_unheard(key := NewsKey("settings", topic=finding.kind), told):
            yield SettingsNews(
                key=key,
                as_of=snapshot.as_of,
                heading=Heading.SETTINGS,
                subject=finding.kind,
                owner=None,
                finding=finding,
            )
    # With few looks the rate can dip under the limit by chance, so the fault is over only once no one peeks.
    peeking = NewsKey("settings", topic="peeking")
    if peeking in told and not any(result.last_look for result in results):
        yield Forget(peeking)
