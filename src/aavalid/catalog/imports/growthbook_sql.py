"""GrowthBook's SQL templates and row filters, as the warehouse's SQL."""

import re
from collections.abc import Callable

from sqlglot import exp

from aavalid.catalog.imports.compiled import UnsupportedError
from aavalid.catalog.imports.growthbook_file import FactTable, RowFilter

# A quoted date, with any type written before it. A template of `date` has quotes of its own inside.
_QUOTED_DATE = re.compile(
    r"""(?i:\b(?:timestamp|datetime|date)\s+)?'\{\{\s*(start|end)Date(?:ISO)?\s*\}\}'"""
    r"""|'\{\{\s*date\s+(start|end)Date(?:ISO)?\s+["']([yMd/_-]+)["']\s*\}\}'"""
)
_UNIX_DATE = re.compile(r"\{\{\s*(start|end)DateUnix\s*\}\}")
_TEMPLATE = re.compile(r"\{\{\s*(.*?)\s*\}\}", re.DOTALL)
_DATE_PARTS = {"yyyy": "%Y", "MM": "%m", "dd": "%d"}
_NUMBER = re.compile(r"-?(\d+|\d*\.\d+)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")

_ORDERINGS: dict[str, Callable[..., exp.Expr]] = {"<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}
_NEGATIONS = {"!=": "=", "not_in": "in", "not_null": "is_null", "not_contains": "contains", "not_between": "between"}
_STATES = {"is_null": exp.null, "is_true": exp.true, "is_false": exp.false}


def table_sql(table: FactTable, dialect: str) -> str:
    """The fact table's query, with binds for its dates."""

    def date(match: re.Match[str]) -> str:
        if match[1]:
            return f" :{match[1]}"
        pattern = re.sub(r"y+|M+|d+", lambda part: _DATE_PARTS.get(part[0]) or _unknown(match[0]), match[3])
        day = exp.cast(exp.var(f":{match[2]}"), "date")
        return exp.TimeToStr(this=day, format=exp.Literal.string(pattern)).sql(dialect)

    def seconds(match: re.Match[str]) -> str:
        return exp.TimeToUnix(this=exp.cast(exp.var(f":{match[1]}"), "timestamptz")).sql(dialect)

    known = {"eventName": table.event_name, "experimentId": "%"}  # as in GrowthBook, outside an experiment
    sql = _UNIX_DATE.sub(seconds, _QUOTED_DATE.sub(date, table.sql))
    return _TEMPLATE.sub(lambda match: known.get(match[1]) or _unknown(match[0]), sql).strip().rstrip(";")


def _unknown(template: str) -> str:
    raise UnsupportedError(f"its fact table's SQL has the template {template}, which aavalid can't fill in")


def column_of(name: str, is_number: bool) -> exp.Expr:
    """Unquoted, as GrowthBook writes it. After a dot comes a path into JSON."""
    head, *path = name.split(".")
    if not path:
        return exp.column(head)
    steps = [exp.JSONPathRoot(), *(exp.JSONPathKey(this=key) for key in path)]
    value = exp.JSONExtractScalar(this=exp.column(head), expression=exp.JSONPath(expressions=steps))
    return exp.cast(value, "double") if is_number else exp.paren(value)


def row_condition(row_filter: RowFilter, dialect: str) -> str:
    operator, values = _NEGATIONS.get(row_filter.operator, row_filter.operator), row_filter.values
    if not row_filter.column or not (operator in _STATES or values):
        raise UnsupportedError(f"its row filter {row_filter.operator} lacks a column or a value")
    condition = _condition(row_filter.column, operator, values, dialect)
    return (exp.not_(condition) if row_filter.operator in _NEGATIONS else condition).sql(dialect)


def _condition(name: str, operator: str, values: tuple[str, ...], dialect: str) -> exp.Expr:
    """The file gives every value as text, and no column's type."""
    is_ordered = operator in (*_ORDERINGS, "between")
    are_numbers = is_ordered and all(map(_NUMBER.fullmatch, values))
    column = column_of(name, are_numbers)
    literals = [exp.Literal(this=value, is_string=not are_numbers) for value in values]
    if operator in _STATES:
        return exp.Is(this=column, expression=_STATES[operator]())
    if operator == "contains":
        return exp.StrPosition(this=column, substr=literals[0]) > 0
    if operator in ("starts_with", "ends_with"):
        side = exp.Left if operator == "starts_with" else exp.Right
        return side(this=column, expression=exp.Literal.number(len(values[0]))).eq(literals[0])
    if all(map(_DAY.fullmatch, values)):  # a day stands for all of its instants
        column = exp.cast(column, "date")
    elif dialect == "bigquery" and not is_ordered:  # the others convert the text to the column's type
        column = exp.cast(column, "text")
    if operator in _ORDERINGS:
        return _ORDERINGS[operator](this=column, expression=literals[0])
    if operator == "between" and len(values) == 2 and all(values):
        return exp.Between(this=column, low=literals[0], high=literals[1])
    if operator in ("=", "in"):
        return column.eq(literals[0]) if operator == "=" else exp.In(this=column, expressions=literals)
    raise UnsupportedError(f"aavalid doesn't know its row filter {operator} with {len(values)} values")
