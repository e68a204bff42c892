"""A derived metric's formula, as a ratio of two weighted sums. Only such a formula splits into a value per ID."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from aavalid.catalog.imports.compiled import UnsupportedError


@dataclass(frozen=True)
class Input:
    """One aggregation of one stream of events."""

    metric: str
    """A simple metric."""
    filters: tuple[str, ...]
    conversion: str | None = None
    """The conversion metric that chooses among the events."""
    recent: str | None = None
    """An SQL condition on the time: a cumulative metric's window."""


Sum = dict[Input | None, Fraction]
"""Each input's weight. The weight of None is a constant."""


@dataclass(frozen=True)
class Quotient:
    numerator: Sum
    denominator: Sum = field(default_factory=lambda: {None: Fraction(1)})

    @staticmethod
    def of(term: Input) -> "Quotient":
        return Quotient({term: Fraction(1)})

    def __add__(self, other: "Quotient") -> "Quotient":
        if self.denominator == other.denominator:
            return Quotient(_plus(self.numerator, other.numerator), self.denominator)
        numerator = _plus(_times(self.numerator, other.denominator), _times(other.numerator, self.denominator))
        return Quotient(numerator, _times(self.denominator, other.denominator))

    def __neg__(self) -> "Quotient":
        return self * Quotient({None: Fraction(-1)})

    def __mul__(self, other: "Quotient") -> "Quotient":
        for left, right in ((self, other), (other, self)):
            if left.denominator == right.numerator and None not in left.denominator:  # as in a / b * b
                return Quotient(left.numerator) / Quotient(right.denominator)
        numerator, denominator = _times(self.numerator, other.numerator), _times(self.denominator, other.denominator)
        if denominator.keys() == {None}:
            return Quotient(_times(numerator, {None: 1 / denominator[None]}))
        return Quotient(numerator, denominator)

    def __truediv__(self, other: "Quotient") -> "Quotient":
        if not other.numerator:
            raise UnsupportedError("its formula divides by zero")
        return self * Quotient(other.denominator, other.numerator)

    def sides(self) -> list[dict[Input, Fraction]]:
        """The one sum, or a ratio's two."""
        sums = [self.numerator] if self.denominator == {None: 1} else [self.numerator, self.denominator]
        if any(None in side or not side for side in sums):
            raise UnsupportedError("its formula has a constant term, which belongs to no ID")
        return [{term: weight for term, weight in side.items() if term is not None} for side in sums]


def evaluate(formula: str, inputs: Mapping[str, Quotient], dialect: str) -> Quotient:
    """`inputs` are keyed in lower case."""

    def value(node: exp.Expr) -> Quotient:
        if isinstance(node, exp.Column) and node.name.lower() in inputs:
            return inputs[node.name.lower()]
        if isinstance(node, exp.Literal) and node.is_number:
            return Quotient(_plus({None: Fraction(node.name)}, {}))
        if isinstance(node, exp.Neg):
            return -value(node.this)
        if type(node) in _OPERATORS:
            return _OPERATORS[type(node)](value(node.this), value(node.expression))
        if _changes_nothing(node):
            return value(node.this)
        raise UnsupportedError(f"its formula uses {node.sql(dialect)}, which is no sum or ratio of values per ID")

    try:
        return value(sqlglot.parse_one(formula, dialect=dialect))
    except SqlglotError:
        raise UnsupportedError(f"its formula can't be read: {formula}") from None


_OPERATORS: dict[type, Callable[..., Quotient]] = {
    exp.Add: Quotient.__add__,
    exp.Sub: lambda left, right: left + -right,
    exp.Mul: Quotient.__mul__,
    exp.Div: Quotient.__truediv__,
    exp.SafeDivide: Quotient.__truediv__,
}


def _changes_nothing(node: exp.Expr) -> bool:
    """Brackets, and the usual guards against integer division, NULL totals and division by zero."""
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.REAL_TYPES)
    if isinstance(node, exp.Nullif | exp.Coalesce):
        others = node.expressions or [node.expression]
        return all(isinstance(other, exp.Literal) and other.is_number and other.to_py() == 0 for other in others)
    return isinstance(node, exp.Paren)


def _plus(left: Sum, right: Sum) -> Sum:
    weights = {term: left.get(term, Fraction()) + right.get(term, Fraction()) for term in left | right}
    return {term: weight for term, weight in weights.items() if weight}


def _times(left: Sum, right: Sum) -> Sum:
    for constant, other in ((left, right), (right, left)):
        if constant.keys() <= {None}:
            return {term: weight * factor for factor in constant.values() for term, weight in other.items()}
    raise UnsupportedError("its formula multiplies metrics, or adds ratios, so it is no sum or ratio of values per ID")
