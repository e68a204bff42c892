"""A `filter` or a `where`: one SQL expression over a row's own columns."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.sources.columns import find_column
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
    # `point_at` replaces a column within its parent, so a flag that is the whole condition needs one.
    return exp.paren(tree, copy=False) if isinstance(tree, exp.Column) else tree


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


def column_names(tree: "exp.Expr") -> list["exp.Expr"]:
    """The identifier of each column. In `a.b`, the column is `a` and `b` is its field."""
    from sqlglot import exp

    return [column.parts[0] for column in tree.find_all(exp.Column)]


def point_at(identifier: "exp.Expr", name: str, type_: pa.DataType) -> None:
    """Makes one of `column_names` read the column of this name and type, in which NaN counts as NULL."""
    from sqlglot import exp, parse_one

    column = identifier.parent
    if isinstance(column, exp.Column) and len(column.parts) == 1:
        column.replace(parse_one(in_condition(quoted(name), type_), "duckdb"))
    else:
        identifier.replace(exp.to_identifier(name, quoted=True))


def condition_columns(sql: str) -> list[str]:
    return list(dict.fromkeys(identifier.name for identifier in column_names(parse_condition(sql))))


def find_named(identifier: "exp.Expr", names: Sequence[str]) -> str:
    try:
        return find_column(identifier.name, names)
    except DataError as error:
        hint = " (text takes single quotes in SQL)" if identifier.args.get("quoted") else ""
        raise DataError(f"{error}{hint}") from None
