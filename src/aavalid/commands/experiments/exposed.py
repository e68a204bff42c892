"""Who was exposed to each experiment, and in which arm. IDs go no further than this package."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.analysis.experiments.overlap import Assigned
from aavalid.commands.experiments.listing import Listed
from aavalid.errors import DataError
from aavalid.messages.formats import listed
from aavalid.model.enrolment import Enrolment
from aavalid.model.experiments import ExperimentSettings
from aavalid.model.grouping import grouped
from aavalid.model.metric_data import Factor
from aavalid.model.settings import MAX_SEGMENT_LEVELS
from aavalid.model.splits import MAX_ARMS
from aavalid.sources.arms import read_arms
from aavalid.sources.columns import as_array, factor, numbers, plain, taken
from aavalid.sources.enrolment import groupings_and_times
from aavalid.sources.sampling.strides import usual_stride
from aavalid.sources.warehouse.exposures import FirstExposures
from aavalid.stats.arrays import Counts

TABLE_CHANGED = "the exposure table changed while it was being read; run again once it is loaded"


def by_table(experiments: Iterable[Listed]) -> list[list[Listed]]:
    return list(grouped(experiments, lambda each: each.table).values())


@dataclass(frozen=True, repr=False)  # a repr would put IDs in logs
class Exposed:
    """An experiment's first exposures, without the IDs that were in several arms."""

    first: FirstExposures
    left_out: int
    settings: ExperimentSettings
    stride: int = 1
    """`first` has one ID in this many."""
    groups: FirstExposures | None = None
    """Where that is a sample, all the IDs in groups."""

    @classmethod
    def of(
        cls, first: FirstExposures, settings: ExperimentSettings, stride: int, groups: FirstExposures | None
    ) -> Self:
        if groups is None or stride == 1:
            return cls(_in_one_arm(first), int(first.in_several_arms.sum()), settings)
        left_out = int(_sizes(groups)[groups.in_several_arms].sum())
        return cls(_in_one_arm(first), left_out, settings, stride, _in_one_arm(groups))

    def enrolment(self, segments: Sequence[str]) -> Enrolment:
        groupings, _ = groupings_and_times(self.first.columns)
        enrolment = self._enrolment(self.first, segments)
        return replace(enrolment, groupings=groupings, times={"entry time": self.first.times})

    def everyone(self, segments: Sequence[str]) -> Enrolment:
        """The enrolment of all the IDs of a sampled experiment, in groups."""
        assert self.groups is not None
        return replace(self._enrolment(self.groups, segments), counts=_sizes(self.groups))

    def arm_names(self) -> dict[str, str]:
        """The name to show for each arm of the exposure table, with control first."""
        if not len(self.first.times):
            raise DataError("every ID is in more than one arm, so it is not the IDs that were randomised")
        arms, declared = (self.groups or self.first).arms, self.settings.arms
        found = factor(arms, "arm", MAX_ARMS).levels
        if not declared:
            levels = read_arms(arms, "arm", self.settings.control, "the experiment's `control`").levels
            return {level: level for level in levels}
        if set(found) != declared.keys():
            raise DataError(f"its `arms` are {listed(list(declared))}, but its exposures have {listed(found)}")
        return declared

    def _enrolment(self, rows: FirstExposures, segments: Sequence[str]) -> Enrolment:
        names, found = self.arm_names(), factor(rows.arms, "arm")
        if not names.keys() >= {*found.levels}:
            raise DataError(TABLE_CHANGED)
        places = np.array([list(names).index(level) for level in found.levels], np.int32)
        levels = {name: factor(rows.columns[name], name, MAX_SEGMENT_LEVELS) for name in segments}
        return Enrolment(
            Factor(places[found.codes], tuple(names.values())), self.left_out, levels, entry_times=rows.times
        )


def _in_one_arm(rows: FirstExposures) -> FirstExposures:
    kept = np.flatnonzero(~rows.in_several_arms)
    columns = {name: taken(column, kept) for name, column in rows.columns.items()}
    return FirstExposures(
        taken(rows.ids, kept), taken(rows.arms, kept), rows.times[kept], rows.in_several_arms[kept], columns
    )


def _sizes(groups: FirstExposures) -> Counts:
    return numbers(groups.ids, "").astype(np.int64)


def read_exposed(experiments: Mapping[Listed, int | None], errors: dict[str, str]) -> dict[str, Exposed]:
    """Takes each experiment's `sample_ids`, or None. Adds to `errors` the reason for each that is not returned."""
    exposed: dict[str, Exposed] = {}
    for together in by_table(experiments):
        table, reason = together[0].table, TABLE_CHANGED
        try:
            sampled = [each.span() for each in together if experiments[each]]
            groups = table.counted_exposures(sampled) if sampled else {}
            strides = dict.fromkeys(together, 1)
            for each in together:
                if (sample_ids := experiments[each]) and each.name in groups:
                    strides[each] = usual_stride(int(_sizes(groups[each.name]).sum()), sample_ids)
            firsts = table.first_exposures([each.span(stride) for each, stride in strides.items()])
            for each in (each for each in together if each.name in firsts):
                exposed[each.name] = Exposed.of(firsts[each.name], each.settings, strides[each], groups.get(each.name))
        except DataError as error:
            reason = f"its exposures could not be read: {error}"
        errors |= {each.name: reason for each in together if each.name not in exposed and each.name not in errors}
    return exposed


def numbered(exposed: dict[str, Exposed]) -> dict[str, Assigned]:
    """Numbers the IDs alike in all experiments. Another experiment's control doesn't matter, and needn't be known."""
    ids = [plain(each.first.ids) for each in exposed.values()]
    if len({column.type for column in ids}) > 1:
        ids = [column.cast(pa.large_string()) for column in ids]
    if not sum(map(len, ids)):
        return {}
    encoded = pc.dictionary_encode(pa.chunked_array([chunk for column in ids for chunk in column.chunks]))
    people = as_array(pa.chunked_array([chunk.indices for chunk in encoded.chunks]), np.int32)
    assigned = {}
    for (name, each), own in zip(exposed.items(), np.split(people, np.cumsum(list(map(len, ids)))[:-1]), strict=True):
        with suppress(DataError):
            if len(own):
                arms = factor(each.first.arms, "arm", MAX_ARMS)
                names = tuple(each.settings.arms.get(level, level) for level in arms.levels)
                assigned[name] = Assigned(Factor(arms.codes, names), own)
    return assigned
