"""SQL that Python's operators build, so that a rule written for arrays can be sent to the warehouse."""

from collections.abc import Callable
from dataclasses import dataclass


def double(value: float) -> str:
    """A literal that no warehouse takes for a decimal."""
    text = repr(float(value))
    return f"CAST({text if 'e' in text else f'{text}e0'} AS DOUBLE)"


def _operator(sign: str) -> "Callable[[Sql, object], Sql]":
    return lambda left, right: Sql(f"({left} {sign} {_text(right)})")


@dataclass(frozen=True, eq=False)
class Sql:
    text: str

    __add__, __sub__, __mul__, __truediv__ = _operator("+"), _operator("-"), _operator("*"), _operator("/")
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("="), _operator("<>")  # type: ignore[assignment]
    __and__ = __rand__ = _operator("AND")
    __or__ = _operator("OR")

    def __str__(self) -> str:
        return self.text


def where(condition: Sql, value: Sql | float, otherwise: Sql | float) -> Sql:
    return Sql(f"CASE WHEN {condition} THEN {_text(value)} ELSE {_text(otherwise)} END")


def _text(value: object) -> str:
    return "1 = 1" if value is True else double(value) if isinstance(value, int | float) else str(value)
