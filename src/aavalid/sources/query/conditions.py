"""A `filter` or a `where`: one SQL expression over a row's own columns."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.sources.columns import NUMBER, find_column, kind_of
from aavalid.sources.query.value_sql import in_condition, quoted

if TYPE_CHECKING:
    from sqlglot import exp

# Functions that sqlglot knows, but that reach outside the row or differ from run to run.
_OUTSIDE_THE_ROW = ("ReadCSV", "ReadParquet", "NextValueFor", "ToFile", "Rand", "Randn", "Randstr", "Uuid", "Explode")
# Functions of a row's values that sqlglot doesn't know in every dialect that has them.
_HARMLESS = {
    *("date_part", "datepart", "datetime", "julianday", "strftime", "time", "unixepoch", "isodow", "dayofweek"),
    *("weekday", "hour", "minute", "tohour", "todayofweek", "todate", "isnan", "isfinite", "ifnull"),
    *("btrim", "regexp_like", "match", "list_has", "empty", "notempty"),
}
_NUMBERS = ("integer", "float", "decimal")


class UnknownColumnError(DataError):
    """A condition names a column that the rows lack."""


@dataclass(frozen=True)
class Condition:
    """A condition that was checked against the rows' columns."""

    sql: str
    """What is sent to the warehouse. In it, NaN counts as NULL."""
    columns: tuple[str, ...]
    may_fail: bool
    """False if it only compares columns with values of their own kind, which no row can turn into an error."""
    mismatch: str | None
    """What is wrong, if it compares text with a number. Some warehouses try that row by row, and some allow it."""

    @classmethod
    def of(
        cls,
        sql: str,
        schema: pa.Schema,
        dialect: str = "duckdb",
        names: Mapping[str, str] | None = None,
        is_sealed: bool = False,
    ) -> "Condition":
        """`names` gives a column another name in SQL. A sealed database can touch nothing, so any function will do."""
        from sqlglot import exp

        tree = exp.paren(parse_condition(sql, dialect), copy=False)  # A column can only be replaced within a parent.
        if not is_sealed:
            refuse_unknown_functions(tree)
        named = [(identifier, _find_named(identifier, schema.names)) for identifier in _column_names(tree)]
        kinds = {identifier.name: kind_of(schema.field(name).type) for identifier, name in named}
        tests = [{_kind(side, kinds): side for side in sides} for sides in _comparisons(tree)]
        may_fail = not all(len(test) == 1 and None not in test for test in tests)
        mismatch = next(filter(None, map(_mismatch, tests)), None)
        for identifier, name in named:
            _point_at(identifier, (names or {}).get(name, name), schema.field(name).type)
        return cls(tree.sql(dialect, comments=False), tuple(name for _, name in named), may_fail, mismatch)

    def explained(self, error: str) -> str:
        return f"{self.mismatch} ({error})" if self.mismatch else error


def filter_column(sql: str) -> str:
    """The name of the column that is 1 in the rows that meet this condition."""
    return f"aavalid_filter_{hashlib.sha256(sql.encode()).hexdigest()[:12]}"


def parse_condition(sql: str, dialect: str = "duckdb") -> "exp.Expr":
    """What is sent on is written from this tree, so nothing runs that was not checked here."""
    import sqlglot
    from sqlglot import exp

    try:
        trees = sqlglot.Dialect.get_or_raise(dialect).parse_into(exp.Condition, sql)
    except (sqlglot.errors.SqlglotError, RecursionError):
        trees = []
    if len(trees) != 1 or (tree := trees[0]) is None or isinstance(tree, exp.Star):
        raise DataError(f"{sql!r} is not one SQL condition; write what would follow WHERE, such as country = 'UK'")
    for node in tree.walk():
        names_table = isinstance(node, exp.In) and node.args.get("field") and dialect != "duckdb"
        if isinstance(node, exp.Select | exp.SetOperation | exp.Subquery | exp.Table | exp.DML) or names_table:
            raise DataError(f"{sql!r} has a subquery, but a condition may use only the row's own columns")
        if isinstance(node, exp.AggFunc | exp.Window) or type(node).__name__ in _OUTSIDE_THE_ROW:
            raise DataError(f"{sql!r} uses {node.key}, but a condition may use only the row's own columns")
    return tree


def refuse_unknown_functions(tree: "exp.Expr") -> None:
    """In a warehouse, a function that we don't know could write, or read a file."""
    from sqlglot import exp

    for call in tree.find_all(exp.Anonymous, exp.Func):
        is_qualified = isinstance(call.parent, exp.Dot) and call.arg_key == "expression"
        if is_qualified or (isinstance(call, exp.Anonymous) and call.name.lower() not in _HARMLESS):
            name = call.name if isinstance(call, exp.Anonymous) else call.key
            raise DataError(
                f"a condition may call only standard functions, and {name}() is not known to be one; "
                "compute it as a column of the source's query"
            )


def _column_names(tree: "exp.Expr") -> list["exp.Expr"]:
    """The identifier of each column. In `a.b`, the column is `a` and `b` is its field."""
    from sqlglot import exp

    return [column.parts[0] for column in tree.find_all(exp.Column)]


def _point_at(identifier: "exp.Expr", name: str, type_: pa.DataType) -> None:
    """Makes one of `_column_names` read the column of this name and type, in which NaN counts as NULL."""
    from sqlglot import exp, parse_one

    column = identifier.parent
    if isinstance(column, exp.Column) and len(column.parts) == 1:
        column.replace(parse_one(in_condition(quoted(name), type_), "duckdb"))
    else:
        identifier.replace(exp.to_identifier(name, quoted=True))


def condition_columns(sql: str) -> list[str]:
    return list(dict.fromkeys(identifier.name for identifier in _column_names(parse_condition(sql))))


def _find_named(identifier: "exp.Expr", names: Sequence[str]) -> str:
    try:
        return find_column(identifier.name, names)
    except DataError as error:
        hint = " (text takes single quotes in SQL)" if identifier.args.get("quoted") else ""
        raise UnknownColumnError(f"{error}{hint}") from None


def _comparisons(node: "exp.Expr") -> Iterator[list["exp.Expr"]]:
    """The values that each of a condition's tests compares. Any other test stands for itself."""
    from sqlglot import exp

    for test in node.walk(prune=lambda each: not isinstance(each, exp.And | exp.Or | exp.Not | exp.Paren)):
        if isinstance(test, exp.Predicate):
            yield [side for side in test.iter_expressions() if not isinstance(side, exp.Null)]
        elif not isinstance(test, exp.And | exp.Or | exp.Not | exp.Paren):
            yield [test, exp.true()]


def _mismatch(sides: Mapping[str | None, "exp.Expr"]) -> str | None:
    """`sides` has the values that one test compares, by their kind."""
    from sqlglot import exp

    text, number = sides.get("text"), sides.get("number")
    if isinstance(text, exp.Column) and number:
        return f"{text.name} is text, but is compared with a number; quote the number, or cast the text"
    if isinstance(text, exp.Column) and "boolean" in sides:
        return f"{text.name} is text, but is used as a boolean; compare it with quoted text, or cast it"
    is_pattern = text and isinstance(text.parent, exp.Like | exp.ILike | exp.Glob)
    if text and isinstance(number, exp.Column) and not is_pattern and not re.match(NUMBER, text.name):
        return f"{number.name} is a number, but is compared with text"
    return None


def _kind(value: "exp.Expr", kinds: Mapping[str, str]) -> str | None:
    """That of a column or a literal. Anything computed has none."""
    from sqlglot import exp

    if isinstance(value, exp.Column) and len(value.parts) == 1 and kinds[value.name] != "unknown":
        return "number" if kinds[value.name] in _NUMBERS else kinds[value.name]
    if isinstance(value, exp.Cast) and value.this.is_string and value.is_type(*exp.DataType.TEMPORAL_TYPES):
        return "time"
    if isinstance(value, exp.Boolean):
        return "boolean"
    return "text" if value.is_string else "number" if value.is_number else None
