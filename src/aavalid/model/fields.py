"""What the models of a catalog's sections share."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

Conflicts = Iterator[tuple[bool, str]]
"""For each combination of keys that makes no sense: whether it applies, and the reason."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


def as_list(value: object) -> object:
    """One item may be written without its list, and a repeated item counts once."""
    if isinstance(value, list | tuple):
        return [item for position, item in enumerate(value) if item not in value[:position]]
    return [] if value is None else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
