"""A fact table's columns, and the row filters on them, as the warehouse's SQL."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp, tokenize
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from aavalid.catalog.imports.compiled import DefinitionError
from aavalid.catalog.imports.growthbook.models import FactTable, RowFilter
from aavalid.catalog.imports.growthbook.templates import rendered_sql
from aavalid.sources.warehouse.sql_text import without_comments

_NUMBER = re.compile(r"-?(\d+|\d*\.\d+)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_TIME_AS_TEXT = "____-__-_____:__%"

_ORDERINGS: dict[str, Callable[..., exp.Expr]] = {"<": exp.LT, "<=": exp.LTE, ">": exp.GT, ">=": exp.GTE}
_NEGATIONS = {"!=": "=", "not_in": "in", "not_null": "is_null", "not_contains": "contains", "not_between": "between"}
_STATES = {"is_null": exp.null, "is_true": exp.true, "is_false": exp.false}


@dataclass(frozen=True)
class TableColumns:
    """The API gives each column's type. A metrics.yml seldom does, and there the filter's values have to show it."""

    table: FactTable
    dialect: str

    def is_plain(self, name: str) -> bool:
        """Whether the table's own query has a column of this name."""
        return "." not in name and name not in self.table.virtual_columns

    def column(self, name: str, is_number: bool) -> exp.Expr:
        """Unquoted, as GrowthBook writes it. After a dot comes a path into JSON, or else a struct's field."""
        if name in self.table.virtual_columns:
            return exp.var(self.expanded(name))
        head, *path = name.split(".")
        if not path or self.table.type_of(head) not in (None, "json"):
            return exp.var(name) if path else exp.column(head)
        holder: exp.Expr = exp.column(head)
        if self.dialect == "postgres":  # JSON_EXTRACT_PATH_TEXT takes json, and neither jsonb nor text.
            holder = exp.cast(holder, "json")
        steps = [exp.JSONPathRoot(), *(exp.JSONPathKey(this=key) for key in path)]
        value = exp.JSONExtractScalar(this=holder, expression=exp.JSONPath(expressions=steps))
        return exp.cast(value, "double") if is_number else exp.paren(value)

    def expanded(self, sql: str, within: tuple[str, ...] = ()) -> str:
        """SQL that someone wrote over the table, with its templates filled in and its virtual columns written out."""
        sql = without_comments(sql if within else rendered_sql(sql, self.dialect, self.table.event_name))
        if not (virtual := self.table.virtual_columns):
            return sql
        try:
            tokens = tokenize(sql, self.dialect)
        except TokenError:
            raise DefinitionError("its SQL has a quote that is never closed") from None
        for position, token in reversed(list(enumerate(tokens))):
            is_field = position > 0 and tokens[position - 1].token_type == TokenType.DOT
            if token.token_type in (TokenType.VAR, TokenType.IDENTIFIER) and token.text in virtual and not is_field:
                if token.text in within:
                    raise DefinitionError(f"its virtual column {token.text} refers to itself")
                inner = self.expanded(virtual[token.text], (*within, token.text))
                sql = f"{sql[: token.start]}({inner}){sql[token.end + 1 :]}"
        return sql

    def condition(self, row_filter: RowFilter) -> str:
        operator, values = _NEGATIONS.get(row_filter.operator, row_filter.operator), row_filter.values
        if not row_filter.column or not (operator in _STATES or values) or (operator == "between" and not any(values)):
            raise DefinitionError(f"its row filter {row_filter.operator} lacks a column or a value")
        condition = self._condition(row_filter.column, operator, values)
        return (exp.not_(condition) if row_filter.operator in _NEGATIONS else condition).sql(self.dialect)

    def _condition(self, name: str, operator: str, values: tuple[str, ...]) -> exp.Expr:
        if operator in _STATES:
            return exp.Is(this=self.column(name, False), expression=_STATES[operator]())
        if operator == "contains":
            return exp.StrPosition(this=self.column(name, False), substr=exp.Literal.string(values[0])) > 0
        if operator in ("starts_with", "ends_with"):
            side = exp.Left if operator == "starts_with" else exp.Right
            return side(this=self.column(name, False), expression=exp.Literal.number(len(values[0]))).eq(values[0])
        # A range with an open end, or a filter that mixes dates and timestamps, becomes one comparison per value.
        are_alike = len({bool(_DAY.fullmatch(value)) for value in values}) == 1
        if operator == "between" and not (len(values) == 2 and all(values) and are_alike):
            bounds = [(sign, value) for sign, value in zip((">=", "<="), values, strict=False) if value]
            return exp.and_(*(self._condition(name, sign, (value,)) for sign, value in bounds))
        if operator == "in" and not are_alike and self.table.type_of(name) == "date":
            return exp.or_(*(self._condition(name, "=", (value,)) for value in values))
        column, literals = self._comparable(name, values, is_ordered=operator not in ("=", "in"))
        if operator in _ORDERINGS:
            return _ORDERINGS[operator](this=column, expression=literals[0])
        if operator == "between":
            return exp.Between(this=column, low=literals[0], high=literals[1])
        return column.eq(literals[0]) if operator == "=" else exp.In(this=column, expressions=literals)

    def _comparable(self, name: str, values: tuple[str, ...], is_ordered: bool) -> tuple[exp.Expr, list[exp.Expr]]:
        """The column and the filter's values, which are always given as text, in one type."""
        kind = self.table.type_of(name)
        are_numbers = (kind == "number" or (kind is None and is_ordered)) and all(map(_NUMBER.fullmatch, values))
        are_days, column = all(map(_DAY.fullmatch, values)), self.column(name, are_numbers)
        literals: list[exp.Expr] = [exp.Literal(this=value, is_string=not are_numbers) for value in values]
        if kind == "boolean" and "." not in name and set(values) <= {"true", "false"}:
            return column, [exp.Boolean(this=value == "true") for value in values]
        if kind == "date" and are_days:  # A date with no time matches the whole day.
            return exp.cast(column, "date"), literals
        if kind == "date":
            return exp.cast(column, "timestamp"), [exp.cast(_instant(value), "timestamp") for value in values]
        if kind is None and are_days:  # Text is compared as it is, and a time by its day.
            text = exp.cast(column, "text")
            day = exp.Substring(this=text.copy(), start=exp.Literal.number(1), length=exp.Literal.number(10))
            return exp.case().when(text.like(_TIME_AS_TEXT), day).else_(text), literals
        if kind is None and self.dialect == "bigquery" and not is_ordered:  # Other warehouses cast implicitly.
            return exp.cast(column, "text"), literals
        return column, literals


def _instant(text: str) -> exp.Expr:
    try:
        return exp.Literal.string(f"{datetime.fromisoformat(text.strip()):%Y-%m-%d %H:%M:%S}")
    except ValueError:
        raise DefinitionError(f"its row filter compares a date with {text!r}") from None
