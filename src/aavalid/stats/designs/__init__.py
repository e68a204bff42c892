"""Designs: which units are in which arm, in each replicate. `assignment:` names an entry of DESIGNS."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aavalid.stats.registry import Entry, lazy

if TYPE_CHECKING:
    from aavalid.stats.designs.base import Allocation, Design, Units


@dataclass(frozen=True, kw_only=True)
class DesignEntry(Entry):
    build: "Callable[[Units, Allocation], Design]"
    takes_strata: bool = False
    is_independent: bool = False
    """Whether a unit's arm is independent of the others', so that a segment can be simulated without the rest."""
    collapses_equal_rows: bool = True
    """Whether units with equal values can share a row. If false, each unit keeps its own row."""


DESIGNS: dict[str, DesignEntry] = {
    "coin": DesignEntry(title="a coin flip per ID", build=lazy("designs.sampled:coin"), is_independent=True),
    "balanced": DesignEntry(title="balanced arms", build=lazy("designs.matched:balanced"), takes_strata=True),
}
