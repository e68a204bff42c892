"""A proven change of settings, and the changes that a team can make."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from aavalid.model.fields import Section, as_list, one_of
from aavalid.stats.methods import CUSTOM, METHODS
from aavalid.stats.rules import RULES

RemedyKind = Literal["test", "cap", "covariates", "split", "size", "transform", "ranks"]
REMEDY_KINDS: tuple[RemedyKind, ...] = get_args(RemedyKind)
EXAMPLE_LIFT = 0.2
"""The true lift at which `hidden_lift_share` is measured."""

MOST_REMEDIES = 20
RULE_KEYS = frozenset({"inference", *(key for rule in RULES.values() for key in rule.options)})

_KIND_OF_KEY: dict[str, RemedyKind] = {
    **dict.fromkeys(("cap", "lower_cap", "cap_among"), "cap"),
    **dict.fromkeys(("split", "assignment"), "split"),
    "covariates": "covariates",
    "size": "size",
    "transform": "transform",
}

_Kind = Annotated[RemedyKind, one_of(dict.fromkeys(REMEDY_KINDS), "a kind of remedy")]


class RemedySettings(Section):
    allow: Annotated[tuple[_Kind, ...], BeforeValidator(as_list, json_schema_input_type=list[_Kind] | _Kind)] = Field(
        REMEDY_KINDS, description="The kinds of remedy that the team can apply; all by default."
    )
    max_removed: float = Field(
        0.25, ge=0, le=1, description="A cap that removes more of the total, outliers aside, changes the question."
    )
    count: int = Field(2, ge=1, le=MOST_REMEDIES, description="How many remedies to look for, and to print.")


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """A change of settings that came out valid, and did so again on fresh replicates."""

    description: str
    """An instruction in lower case, such as 'cap at p99'."""
    settings: dict[str, Any]
    """Keyword arguments for `validate`, to lay over the metric's own."""
    yaml: str
    """The same settings as keys of the catalog."""
    false_positive_rate: float
    lower_rate: float
    higher_rate: float
    ks_distance: float | None
    simulations: int
    lasts: bool | None = None
    """Whether it also holds on worse data than tonight's, such as with one more extreme ID. None if not tried."""
    leaves_broken: tuple[str, ...] = ()
    """The metric's other splits and segments that are broken with it, such as 'country=UK at 90/10'."""
    replaced_splits: dict[str, str] = field(default_factory=dict)
    """Each split that is no longer checked, with the one in its place."""
    exposure_change: float | None = None
    traffic_change: float | None = None
    """In the number of treated IDs, and of IDs in all arms: 9 means ten times as many."""
    removed_share: float | None = None
    """The share of the metric's total that a cap removes."""
    removed_negative_share: float | None = None
    """The same for its negative values alone, such as refunds."""
    hidden_lift_share: float | None = None
    """How much of a true lift of 20% a cap hides, if every ID changes alike: 0.2 means that it reads as 16%."""
    capped_share: float | None = None
    """The share of IDs that lie above the cap. A lift that is all in those reads as none."""
    ratio_change: float | None = None
    """How far a cap moves a ratio, relative to what it was."""
    detectable_lift: float | None = None
    detectable_lift_change: float | None = None
    """Relative to the metric as it is: -0.4 means that the detectable lift is 40% smaller."""
    changes_question: bool = False
    extrapolated: bool = False
    ruled_out_by: str | None = None
    """Why the team can't apply it, for one of a result's `ruled_out_remedies`."""

    @property
    def changes_only_rule(self) -> bool:
        """Whether it is another decision rule, perhaps with a later first look, which could suit every metric."""
        return "inference" in self.settings and self.settings.keys() <= {*RULE_KEYS, "first_look"}


def kinds_of(changes: Mapping[str, Any]) -> set[RemedyKind]:
    """A change to the test, the effect, the decision rule or the looks is of the kind `test`."""
    # Beside a split, a size only keeps the treated arms as large as they were.
    keys = set(changes) - {"size"} if "split" in changes else set(changes)
    uses_ranks = METHODS.get(changes.get("test", ""), CUSTOM).estimates == "ranks"
    return {"ranks" if key == "test" and uses_ranks else _KIND_OF_KEY.get(key, "test") for key in keys}


def catalog_keys(changes: Mapping[str, Any]) -> dict[str, Any]:
    """`validate` has `split` where the catalog has `splits`."""
    return dict(("splits", as_list(value)) if key == "split" else (key, value) for key, value in changes.items())


def series_label(segment: str | None, split: str) -> str:
    """How `leaves_broken` names a series."""
    return f"{segment} at {split}" if segment else split
