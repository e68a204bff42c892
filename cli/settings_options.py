"""MetricSettings as command-line options, so that a key is defined once for the catalog, Python and `check`."""

import inspect
import shlex
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic import BaseModel, BeforeValidator
from pydantic.fields import FieldInfo

from aavalid.errors import SettingsError
from aavalid.model.definition import RatioSide
from aavalid.model.settings import MetricSettings

_SIDES = ("numerator", "denominator")
_SIDE_KEYS = {f"{side}_{key}": (side, key) for side in _SIDES for key in RatioSide.model_fields if key != "column"}
_SINGULARS = {
    "covariates": "covariate",
    "segments": "segment",
    "splits": "split",
    "strata": "stratum",
    "limits": "limit",
}
_METAVARS = {
    **dict.fromkeys(("column", *_SIDES, "covariates", "segments", "strata"), "COLUMN"),
    **dict.fromkeys(("window", "delay"), "DURATION"),
    "filter": "SQL",
}
_EXAMPLES = {"limits": "valid_ks=0.04 or valid_rate=0.8,1.2", "remedies": "allow=cap,test or max_removed=0.1"}


def with_settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spells out a command's `**keys` as one option per setting."""
    *parameters, _ = inspect.signature(command).parameters.values()
    fields = MetricSettings.model_fields
    for name in fields:
        parameters.append(_parameter(name, fields[name], fields[name].description))
        for option, (side, key) in _SIDE_KEYS.items():
            if side == name:
                parameters.append(_parameter(option, fields[key], f"As --{key}, for the {side} alone."))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def given_keys(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, still as text: the model checks them as it does a catalog's."""
    given = {name: value for name, value in options.items() if value is not None}
    # Leaving an option out would bring back the platform's default, so `--cap null` says that there is none.
    given |= {name: None for name, value in given.items() if value == "null" and name not in _METAVARS}
    for option, (side, key) in _SIDE_KEYS.items():
        if option in given:
            written = given.get(side)
            given[side] = (written if isinstance(written, dict) else {"column": written}) | {key: given.pop(option)}
    for name in given:
        if given[name] and _is_section(MetricSettings.model_fields[name]):
            given[name] = dict(_pair(name, text) for text in given[name])
    return given


def spelled(key: str, value: str | bool) -> str:
    """A key and its value, as they are typed."""
    flag = "--" + _SINGULARS.get(key, key).replace("_", "-")
    if value is True:
        return flag
    # shlex would break SQL's single quotes into pieces, which no one could read.
    is_safe_in_double_quotes = "'" in str(value) and not set(str(value)) & set('"$`\\!')
    return f'{flag} "{value}"' if is_safe_in_double_quotes else f"{flag} {shlex.quote(str(value))}"


def _pair(name: str, text: str) -> tuple[str, str | list[str]]:
    key, equals, value = text.partition("=")
    if not equals:
        raise SettingsError(f"write {name} as NAME=VALUE, such as {_EXAMPLES[name]}, and not as {text!r}")
    return key, value.split(",") if "," in value else value


def _is_section(field: FieldInfo) -> bool:
    return is_dataclass(field.default) or isinstance(field.default, BaseModel)


def _parameter(name: str, field: FieldInfo, description: str | None) -> inspect.Parameter:
    flags = ["--" + word.replace("_", "-") for word in (_SINGULARS.get(name), name) if word]
    metavar = "|".join(_choices(field.rebuild_annotation())) or _METAVARS.get(name.rpartition("_")[2], "VALUE")
    kind: Any
    if field.annotation is bool:
        kind, option = bool, typer.Option(f"{flags[0]}/--no-{flags[0][2:]}", help=description)
    elif _is_section(field):
        description = f"{description} Such as {_EXAMPLES[name]}. Repeatable."
        kind, option = list[str], typer.Option(*flags, metavar="NAME=VALUE", help=description)
    elif isinstance(field.default, tuple):
        description = f"{description} Repeatable.{_default_text(', '.join(field.default) or None)}"
        kind, option = list[str], typer.Option(*flags, metavar=metavar, help=description)
    else:
        kind, option = str, typer.Option(*flags, metavar=metavar, help=f"{description}{_default_text(field.default)}")
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _default_text(default: object) -> str:
    return "" if default is None else f"  [default: {default}]"


def _choices(kind: Any) -> list[str]:
    """The words that a key accepts, whether its type lists them or the parser of a registry's names does."""
    if isinstance(kind, BeforeValidator):
        return _choices(kind.json_schema_input_type)
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in _choices(part)]
