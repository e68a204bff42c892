"""Turns pydantic's errors into messages that name the key and suggest a fix."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from aavalid.errors import SettingsError
from aavalid.model.catalog import LOADED_KEYS
from aavalid.model.options import REGISTRIES
from aavalid.model.settings import MetricSettings
from aavalid.model.suggestions import closest, suggestion

Key = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

# Other keys depend on these. A section that is checked again without one would show errors that the user never made.
_DEPENDED_ON = {
    *("column", "numerator", "denominator", "aggregate", "per", "platform", "looks", "strata"),
    *("period", "cap", "lower_cap", *REGISTRIES),
    *("source", "query", "sql", "id", "grain", "event_time", "population", "window_days", "url", "token", "file"),
}

# By the first word of pydantic's error type, where its own message is in Python's terms.
_WANTED = {
    "int": "should be a valid integer",
    "float": "should be a valid number",
    "bool": "should be true or false",
    "tuple": "should be a list",
    "date": "should be a date written as YYYY-MM-DD",
}


@dataclasses.dataclass(frozen=True)
class Fault:
    key: Key
    problem: str
    is_new_key: bool = False
    """The key is unknown, and is not like any known one."""

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.key))}: {self.problem}" if self.key else self.problem


def metric_settings(**keys: Any) -> MetricSettings:
    """Settings from `validate`'s arguments or `check`'s options."""
    settings, faults = validated(MetricSettings, keys)
    if settings is None or faults:
        raise SettingsError("\n".join(map(str, faults)))
    return settings


def validated(model: type[Model], keys: Mapping[str, Any], hidden: bool = False) -> tuple[Model | None, list[Fault]]:
    """A section and its faults. Where the faulty keys can be left out, the rest is checked and returned without them.

    With `hidden`, no fault repeats a value.
    """
    try:
        return model.model_validate(keys), []
    except ValidationError as error:
        errors = error.errors()
    meant = {_meant(model, error) for error in errors if error["type"] != "missing"}
    faults = [
        Fault(error["loc"], _problem(model, error, hidden), _is_unknown(error) and _meant(model, error) == error["loc"])
        for error in errors
        if not (error["type"] == "missing" and error["loc"] in meant)
    ]
    rest = {key: value for key, value in keys.items() if all(error["loc"][:1] != (key,) for error in errors)}
    if len(rest) == len(keys) or any(key and key[0] in _DEPENDED_ON for key in meant):
        return None, faults
    section, further = validated(model, rest, hidden)
    return section, faults + [fault for fault in further if not fault.key]


def change_faults(error: ValidationError) -> list[Fault]:
    """Why a metric can't take some keys, from the error that `changed` raises."""
    return [Fault(each["loc"], _problem(MetricSettings, each, hidden=False)) for each in error.errors()]


def explained(error: ValidationError) -> str:
    return "; ".join(map(str, change_faults(error)))


def unknown_key(name: str, known: Iterable[str]) -> str:
    return f"unknown key; {suggestion(name, known)}"


def _is_unknown(error: ErrorDetails) -> bool:
    return error["type"] in ("extra_forbidden", "unexpected_keyword_argument")


def _meant(model: type, error: ErrorDetails) -> Key:
    """The key that an error is about, with its spelling corrected."""
    key = error["loc"]
    close = closest(str(key[-1]), _keys_under(model, key[:-1])) if _is_unknown(error) else None
    return (*key[:-1], close) if close else key


def _keys_under(model: type, key: Key) -> list[str]:
    for name in key:  # a list's position or a mapping's own name is no field, and leads to the same section
        model = next(_sections_in(_fields(model).get(str(name))), model)
    names = [name for name in _fields(model) if name not in LOADED_KEYS]
    return [*names, "sql"] if "query" in names else names


def _fields(model: type) -> dict[str, Any]:
    if issubclass(model, BaseModel):
        return {
            field.alias or name: field.annotation for name, field in model.model_fields.items() if not field.exclude
        }
    return get_type_hints(model)


def _sections_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type) and (issubclass(annotation, BaseModel) or dataclasses.is_dataclass(annotation)):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _problem(model: type, error: ErrorDetails, hidden: bool) -> str:
    key, value, kind = error["loc"], error["input"], error["type"]
    if _is_unknown(error):
        return unknown_key(str(key[-1]), _keys_under(model, key[:-1]))
    if kind == "missing":
        return (
            "is missing; give the SQL as `sql: FILE` or `query: TEXT`" if key[-1] == "query" else "is missing; add it"
        )
    if kind == "value_error":
        return str(error["ctx"]["error"])
    if value is None:
        return "has no value; give one, or leave the key out"
    if kind in ("model_type", "dataclass_type"):
        return f"should hold keys, out of {', '.join(_keys_under(model, key))}"
    wanted = _WANTED.get(kind.partition("_")[0]) or error["msg"].removeprefix("Input ")
    return wanted if hidden or isinstance(value, dict) else f"{wanted}, not {value!r}"
