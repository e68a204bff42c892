"""Whether an earlier :start only adds earlier rows to a query. One scan then serves a window and its pre-period."""

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

_ROW_BY_ROW = {"expressions", "from", "from_", "joins", "where", "with", "with_"}
"""The clauses with which each row of the result depends on no other row."""


def only_adds_earlier_rows(usual: str, longer: str, bounds: tuple[str, str], event_time: str, dialect: str) -> bool:
    """The queries have their dates written in. `bounds` has `x >= :start`, as each of them would write it.

    It is so if they differ only in a condition of their outer WHERE, which compares the events' time with :start.
    """
    try:
        rests = [_rest(sql, bound, event_time, dialect) for sql, bound in zip((usual, longer), bounds, strict=True)]
    except (SqlglotError, RecursionError):
        return False
    return rests[0] is not None and rests[0] == rests[1]


def _rest(sql: str, bound: str, event_time: str, dialect: str) -> str | None:
    """The query without that condition."""
    query, start = parse_one(sql, dialect), parse_one(bound, dialect).expression
    return query.sql(dialect) if _remove_bound(query, start, event_time) else None


def _remove_bound(query: exp.Expr, start: exp.Expr, event_time: str) -> bool:
    clauses = {key for key, value in query.args.items() if value}
    if isinstance(query, exp.Union) and clauses == {"this", "expression"}:  # UNION ALL matches columns by place.
        sides = query.this, query.expression
        are_alike = sides[0].named_selects == sides[1].named_selects and not query.is_star
        return are_alike and all(_remove_bound(side, start, event_time) for side in sides)
    if not isinstance(query, exp.Select) or "where" not in clauses or not clauses <= _ROW_BY_ROW:
        return False
    # An unknown function may be an aggregate, and a star with options may replace the time.
    stars = [star for column in query.expressions for star in column.find_all(exp.Star) if any(star.args.values())]
    if stars or any(column.find(exp.Window, exp.AggFunc, exp.Anonymous) for column in query.expressions):
        return False
    named = [each.unalias() for each in query.expressions if each.output_name.casefold() == event_time.casefold()]
    for test in query.args["where"].this.walk(prune=lambda node: not isinstance(node, exp.And | exp.Paren)):
        if isinstance(test, exp.GTE) and test.expression == start:
            is_bare = isinstance(test.this, exp.Column) and not test.this.table and test.this.name == event_time
            if named == [test.this] or (not named and is_bare):
                test.replace(exp.true())
                return True
    return False
