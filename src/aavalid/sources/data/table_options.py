"""How a frame's or a file's rows become units: what a source's keys say in a catalog."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ValidationError, model_validator

from aavalid.errors import SettingsError
from aavalid.model.durations import Length, Offset
from aavalid.model.fields import Names, Section
from aavalid.model.source import switchback_conflicts


class TableOptions(Section):
    id: str | None = None
    """With none, each row is a unit."""
    event_time: str | None = None
    period: Length = None
    washout: Offset = None
    arm: str | None = None
    control: Annotated[str | None, BeforeValidator(lambda level: None if level is None else str(level))] = None
    where: str | None = None
    pre_experiment: Names = ()

    @model_validator(mode="after")
    def _refuse_nonsense(self) -> Self:
        reasons = [
            f"{key} {reason}" for key, reason in switchback_conflicts(self.period, self.washout, self.event_time)
        ]
        if self.control is not None and self.arm is None:
            reasons.append("control names a level of the arm column, so it needs arm")
        if self.arm is not None and self.arm in (self.id, self.event_time, *self.pre_experiment):
            reasons.append(f"{self.arm} is the arm, so it can play no other part")
        if reasons:
            raise ValueError("; ".join(reasons))
        return self


def table_options(**keys: Any) -> TableOptions:
    try:
        return TableOptions(**keys)
    except ValidationError as error:
        lines = (": ".join([*map(str, e["loc"]), e["msg"].removeprefix("Value error, ")]) for e in error.errors())
        raise SettingsError("\n".join(lines)) from None
