"""The settings that say which units are in which arm."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer

from aavalid.model.fields import Conflicts, Names, Section, as_list, one_of
from aavalid.model.splits import Split, parse_split
from aavalid.stats.designs import DESIGNS, DesignEntry

MAX_SIZE = 10_000_000_000


def _parse_splits(value: object) -> object:
    items: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
    if len(set(map(str, items))) > 1 and all(isinstance(item, float) for item in items) and math.isclose(sum(items), 1):
        one = parse_split("/".join(map(str, items))).label
        raise ValueError(f"{list(items)} could be one split or several; write {one}, or each as control/treatment")
    return as_list([parse_split(item) for item in items])


Splits = Annotated[
    tuple[Split, ...],
    BeforeValidator(_parse_splits, json_schema_input_type=list[str | float] | str | float),
    PlainSerializer(lambda splits: [split.label for split in splits]),
]


class DesignSettings(Section):
    splits: Splits = Field(
        ("50/50",),
        validate_default=True,
        min_length=1,
        description="Percent of traffic, control first, such as 90/10, 10/10 or 34/33/33. 50:50 and 0.5 mean 50/50.",
    )
    size: int | None = Field(
        None, ge=4, le=MAX_SIZE, description="The planned number of IDs, over all arms; by default the data's."
    )
    assignment: Annotated[str, one_of(DESIGNS, "a way to assign")] = Field(
        "coin", description="With coin each ID is assigned by chance alone; balanced gives each arm its exact share."
    )
    strata: Names = Field((), description="Columns within whose levels the arms are balanced, such as a pair's name.")

    @property
    def design(self) -> DesignEntry:
        return DESIGNS[self.assignment]

    def design_conflicts(self) -> Conflicts:
        yield (
            bool(self.strata) and not self.design.takes_strata,
            f"assignment: {self.assignment} ignores strata; leave out one of the two",
        )
