"""The catalog's `exposures` and `experiments`: where real experiments are logged, and what the log can't say."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer, model_validator

from aavalid.model.fields import Names, Section, as_list
from aavalid.model.splits import Split, parse_split

QUIET_DAYS = 7
"""An experiment with no `end` has finished once this many days have passed with no exposure."""


class Exposures(Section):
    """A table with a row per exposure."""

    query: str = Field(
        description="SQL that gives `experiment`, `arm`, `entry_time` and the ID, and may use :end; or `sql`, a file."
    )
    id: str = Field(description="The column that its experiments randomise on.")
    metrics: Names = Field((), description="The usual scorecard; by default every metric on timed events of this ID.")
    segments: Names = Field((), description="Columns of the query, within whose levels the arms' sizes are checked.")
    name: str | None = Field(None, description="With several exposure tables, what an experiment calls this one.")
    unlisted: Literal["check", "ignore"] = Field(
        "check", description="What to do with the table's experiments that are not under `experiments`."
    )


ExposureTables = Annotated[
    tuple[Exposures, ...], BeforeValidator(as_list, json_schema_input_type=Exposures | list[Exposures])
]
"""One table may be written without its list."""


def _as_arm_names(value: object) -> object:
    return {str(arm): str(arm) for arm in value} if isinstance(value, list | tuple) else value


class ExperimentSettings(Section):
    """What the exposure table can't say about one experiment."""

    split: Annotated[
        Split | None,
        BeforeValidator(lambda text: None if text is None else parse_split(text), json_schema_input_type=str | None),
        PlainSerializer(lambda split: split and split.label),
    ] = Field(None, description="The planned split, control first, such as 90/10; by default the arms are equal.")
    control: str | None = Field(None, description="The control arm, if it has no obvious name such as control.")
    arms: Annotated[
        dict[str, str], BeforeValidator(_as_arm_names, json_schema_input_type=list[str] | dict[str, str])
    ] = Field({}, description="The arms in the order of `split`: a list, or a mapping from each to the name to show.")
    metrics: Names = Field((), description="Its scorecard; by default that of `exposures`.")
    analysis: dict[str, JsonValue] = Field(
        {}, description="Metric keys that this experiment changes for all its metrics, such as `inference`."
    )
    overrides: dict[str, dict[str, JsonValue]] = Field(
        {}, description="The same for single metrics, by name. They win over `analysis`."
    )
    start: date | None = Field(None, description="Exposures before this day are left out, as after a restart.")
    end: date | None = Field(None, description="The day on which it stopped. Data counts up to the start of that day.")
    owner: str | None = Field(None, description="Who is told of its problems.")
    description: str | None = Field(None, description="Shown on the experiment's page.")
    exposures: str | None = Field(None, description="With several exposure tables, the name of the one that logs it.")
    renamed_from: Names = Field((), description="Earlier names, whose history carries over.")

    @model_validator(mode="after")
    def _refuse_nonsense(self) -> Self:
        if self.start and self.end and self.start >= self.end:
            raise ValueError(f"start, {self.start}, must be before end, {self.end}")
        if self.split and self.arms and len(self.split.shares) != len(self.arms):
            raise ValueError(f"split has {len(self.split.shares)} shares, but arms lists {len(self.arms)}")
        if len(set(self.arms.values())) < len(self.arms):
            raise ValueError("two arms have the same name")
        if self.control and self.arms and self.control not in next(iter(self.arms.items())):
            raise ValueError(f"control is {self.control!r}, so it must come first in arms")
        return self
