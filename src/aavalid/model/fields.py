"""What the models of a catalog's sections share."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from aavalid.model.suggestions import suggestion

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


def one_of(registry: Mapping[str, object], what: str) -> BeforeValidator:
    """Accepts the names that a registry holds when a value is read, so that an entry is all that a new one needs."""

    def parse(value: object) -> object:
        name = str(value).strip().lower()
        if name in registry:
            return name
        raise ValueError(f"{value!r} is not {what}; {suggestion(name, registry)}")

    choices: Any = Literal
    return BeforeValidator(parse, json_schema_input_type=choices[tuple(registry)])
