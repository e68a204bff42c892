"""Who was exposed to each experiment, and in which arm. IDs go no further than this package."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aavalid.analysis.experiments.overlap import Assigned
from aavalid.commands.experiments.listing import Listed
from aavalid.errors import DataError
from aavalid.messages.formats import listed
from aavalid.model.enrolment import Enrolment
from aavalid.model.experiments import ExperimentSettings
from aavalid.model.metric_data import Factor
from aavalid.model.settings import MAX_SEGMENT_LEVELS
from aavalid.model.splits import MAX_ARMS
from aavalid.sources.arms import read_arms
from aavalid.sources.columns import as_array, factor, plain, taken
from aavalid.sources.enrolment import groupings_and_times
from aavalid.sources.warehouse.exposures import FirstExposures


def by_table(experiments: Iterable[Listed]) -> list[list[Listed]]:
    tables: dict[int, list[Listed]] = {}
    for each in experiments:
        tables.setdefault(id(each.table), []).append(each)
    return list(tables.values())


@dataclass(frozen=True, repr=False)  # a repr would put IDs in logs
class Exposed:
    """An experiment's first exposures, without the IDs that were in several arms."""

    first: FirstExposures
    left_out: int
    settings: ExperimentSettings

    @classmethod
    def of(cls, first: FirstExposures, settings: ExperimentSettings) -> "Exposed":
        kept = np.flatnonzero(~first.in_several_arms)
        columns = {name: taken(column, kept) for name, column in first.columns.items()}
        ids, arms = taken(first.ids, kept), taken(first.arms, kept)
        rest = FirstExposures(ids, arms, first.times[kept], first.in_several_arms[kept], columns)
        return cls(rest, len(first.times) - len(kept), settings)

    def arms(self) -> Factor:
        """Control first, under the names to show."""
        if not len(self.first.times):
            raise DataError("every ID is in more than one arm, so it is not the IDs that were randomised")
        found, declared = factor(self.first.arms, "arm", MAX_ARMS), self.settings.arms
        if not declared:
            return read_arms(self.first.arms, "arm", self.settings.control, "the experiment's `control`")
        if set(found.levels) != declared.keys():
            raise DataError(f"its `arms` are {listed(list(declared))}, but its exposures have {listed(found.levels)}")
        places = np.array([list(declared).index(level) for level in found.levels], np.int32)
        return Factor(places[found.codes], tuple(declared.values()))

    def enrolment(self, segments: Sequence[str]) -> Enrolment:
        first, arms = self.first, self.arms()
        levels = {name: factor(first.columns[name], name, MAX_SEGMENT_LEVELS) for name in segments}
        groupings, _ = groupings_and_times(first.columns)
        return Enrolment(arms, self.left_out, levels, groupings, {"entry time": first.times}, first.times)


def read_exposed(experiments: Sequence[Listed], errors: dict[str, str]) -> dict[str, Exposed]:
    """Adds to `errors` the reason for each that is not returned."""
    exposed: dict[str, Exposed] = {}
    for together in by_table(experiments):
        reason = "the exposure table changed while it was being read; run again once it is loaded"
        try:
            firsts = together[0].table.first_exposures({each.name: (each.start, each.end) for each in together})
            exposed |= {e.name: Exposed.of(firsts[e.name], e.settings) for e in together if e.name in firsts}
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
