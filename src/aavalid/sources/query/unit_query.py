"""Which columns each statement reads, so that a source's metrics take as few statements as they can."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from aavalid.model.settings import MetricSettings
from aavalid.sources.query.layout import SIGN, Layout, Part


@dataclass(frozen=True)
class UnitQuery:
    """What one statement reads, for some of a source's metrics."""

    layout: Layout
    unit_parts: list[Part]
    step_parts: list[Part]
    reads_ids: bool
    """To check that no ID repeats, or to tell which unit each step belongs to."""

    @cached_property
    def parts(self) -> list[Part]:
        """The statement's columns."""
        keys = self.layout.key_parts if self.reads_ids else []
        sign = [SIGN] if self.layout.has_events else []
        return list(dict.fromkeys([*keys, *sign, *self.unit_parts, *self.step_parts]))


def batches(layout: Layout, metrics: Iterable[MetricSettings], max_parts: int) -> list[list[MetricSettings]]:
    """The metrics in groups, each of which needs at most so many totals, unless one metric alone needs more."""
    groups: list[list[MetricSettings]] = []
    held: set[Part] = set()
    for settings in layout.readable(metrics):
        parts = set(layout.parts(settings))
        if not groups or (layout.has_events and len(held) + len(parts - held) > max_parts):
            groups.append([])
            held = set()
        groups[-1].append(settings)
        held |= parts
    return groups


def unit_queries(
    layout: Layout, metrics: Iterable[MetricSettings], max_totals: int, extra: Sequence[Part] = ()
) -> list[UnitQuery]:
    """Every statement also reads the `extra` parts.

    Quantiles of events have statements of their own, or every metric's totals would come with each event.
    """
    metrics, found = list(metrics), []
    for of_quantiles in (False, True):
        chosen = [settings for settings in metrics if settings.is_event_quantile == of_quantiles]
        for group in batches(layout, chosen, max_totals):
            parts = list(dict.fromkeys([*extra, *(part for settings in group for part in layout.parts(settings))]))
            steps = list(dict.fromkeys(part for settings in group for part in layout.step_parts(settings)))
            found.append(UnitQuery(layout, parts, steps, reads_ids=bool(steps) or not layout.has_events))
    return found
