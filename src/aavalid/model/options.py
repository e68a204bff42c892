"""The options that methods, designs and rules declare in their registries, as settings and as fields of a result."""

from collections.abc import Mapping
from dataclasses import make_dataclass
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from aavalid.model.fields import Section
from aavalid.stats.designs import DESIGNS
from aavalid.stats.methods import METHODS
from aavalid.stats.registry import Entry, Option
from aavalid.stats.rules import RULES

REGISTRIES: dict[str, Mapping[str, Entry]] = {"test": METHODS, "assignment": DESIGNS, "inference": RULES}
"""By the key that chooses an entry."""

OPTIONS: dict[str, Option] = {
    key: option
    for registry in REGISTRIES.values()
    for entry in registry.values()
    for key, option in entry.options.items()
}


def owners_of(key: str) -> list[str]:
    """The settings under which an option is read, such as 'inference: sequential'."""
    return [
        f"{chooser}: {name}"
        for chooser, registry in REGISTRIES.items()
        for name, entry in registry.items()
        if key in entry.options
    ]


if TYPE_CHECKING:

    class OptionSettings(Section): ...

    class OptionValues: ...

else:
    _fields: dict[str, Any] = {
        key: (option.type, Field(option.default, description=option.description, **option.bounds))
        for key, option in OPTIONS.items()
    }
    OptionSettings = create_model("OptionSettings", __base__=Section, **_fields)
    # In a result, the option of an entry that did not run is None.
    _values = [(key, option.type | None, None) for key, option in OPTIONS.items()]
    OptionValues = make_dataclass("OptionValues", _values, frozen=True, kw_only=True)
