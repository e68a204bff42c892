"""Our own SQL, which is written in DuckDB's dialect, in a warehouse's."""

from collections.abc import Callable

from sqlglot import exp, parse_one
from sqlglot.transforms import move_ctes_to_top_level

from aavalid.sources.warehouse.mysql import with_exact_text


def _with_standard_floats(tree: exp.Expr) -> exp.Expr:
    """sqlglot's generic dialect writes DOUBLE, which standard SQL lacks."""
    for cast in tree.find_all(exp.Cast):
        if cast.is_type("double"):
            cast.set("to", exp.DataType(this=exp.DType.USERDEFINED, kind="DOUBLE PRECISION"))
    return tree


_ADJUSTMENTS: dict[str, list[Callable[[exp.Expr], exp.Expr]]] = {
    "mysql": [with_exact_text, move_ctes_to_top_level],  # in MariaDB, a subquery's WITH can't see the outer one
    "": [_with_standard_floats],
}


def translated(select: str, dialect: str) -> str:
    tree = parse_one(select, "duckdb")
    for adjust in _ADJUSTMENTS.get(dialect, []):
        tree = adjust(tree)
    return tree.sql(dialect, copy=False)
