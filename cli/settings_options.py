"""MetricSettings as command-line options, so that a key is defined once for the catalog, Python and `check`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from aavalid.model.settings import MetricSettings

_NAME_COLUMNS = ("column", "numerator", "denominator", "covariates", "segments")


def with_settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spells out a command's `**keys` as one option per setting."""
    *own, _ = inspect.signature(command).parameters.values()
    generated = [_parameter(name, field) for name, field in MetricSettings.model_fields.items()]
    parameters = [*own, *generated]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def given_keys(keys: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed, still as text: the model checks them as it does a catalog's."""
    given = {name: value for name, value in keys.items() if value is not None}
    if "limits" in given:
        pairs = [limit.partition("=") for limit in given["limits"]]
        given["limits"] = {name: value.split(",") if "," in value else value for name, _, value in pairs}
    return given


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    flag, description = "--" + name.replace("_", "-"), field.description
    kind: Any
    if field.annotation is bool:
        kind, option = bool, typer.Option(f"{flag}/--no-{flag[2:]}", help=description)
    elif name == "limits":
        description = f"{description} Such as valid_ks=0.04 or valid_rate=0.8,1.2. Repeatable."
        kind, option = list[str], typer.Option("--limit", metavar="NAME=VALUE", help=description)
    elif isinstance(field.default, tuple):
        description = f"{description} Repeatable.{_default_text(', '.join(field.default) or None)}"
        kind, option = list[str], typer.Option(flag[:-1], flag, metavar=_metavar(name, field), help=description)
    else:
        description = f"{description}{_default_text(field.default)}"
        kind, option = str, typer.Option(flag, metavar=_metavar(name, field), help=description)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _default_text(default: object) -> str:
    return "" if default is None else f"  [default: {default}]"


def _metavar(name: str, field: FieldInfo) -> str:
    kinds = [field.annotation, *get_args(field.annotation)]
    choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
    return "|".join(choices) or ("COLUMN" if name in _NAME_COLUMNS else "VALUE")
