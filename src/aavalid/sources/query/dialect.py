"""What aavalid needs to know of one kind of warehouse. warehouse/dialects.py has an entry for each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp


@dataclass(frozen=True)
class Dialect:
    """The defaults are standard SQL. In a template, `{0}` stands for the value."""

    name: str = ""
    """sqlglot's name for its SQL. The empty name is sqlglot's generic dialect."""
    backends: tuple[str, ...] = ()
    """How its URLs begin."""
    connector: str = "connectors:Connector"
    """The module of warehouse/ and the class that read from it."""
    microseconds: str = "ROUND(EXTRACT(EPOCH FROM {0}) * 1000000)"
    """A time as microseconds since 1970, in its own SQL. Sessions are in UTC, so a time with no zone is too."""
    interval_seconds: str = "EXTRACT(EPOCH FROM {0})"
    """An interval's length, in the SQL that is then translated."""
    hash: str | None = None
    """A text as a number that is uniform from 0 to 2^31 - 1, in its own SQL. Standard SQL has no hash."""
    date_literal: str = "DATE '{0}'"
    compared_date: str = "{0}"
    """A date literal that a time is compared with, in its own SQL."""
    ignores_case: bool = False
    """Whether its usual collations take `aB` and `Ab` for the same text."""
    has_time_types: bool = True
    compares_any_types: bool = False
    """Whether it compares text with a number without an error, and so gives a filter the wrong rows."""
    partitions_by_floats: bool = True
    max_totals: int = 200
    """Metrics that need more totals take another statement, so the time of reading is linear in their number.

    A total takes up to eight columns and 500 characters on the way. PostgreSQL allows 1,664 columns in a step,
    and ClickHouse 256 kB in a statement.
    """
    adjustments: tuple[Callable[["exp.Expr"], "exp.Expr"], ...] = ()
    """Changes to our statement that sqlglot's translation doesn't make by itself."""


MANY_TOTALS = 1_000
"""For warehouses that take a statement of a megabyte. They bill each scan, so fewer statements cost less."""
DUCKDB = Dialect(
    name="duckdb",
    backends=("duckdb",),
    connector="connectors:DuckDB",
    microseconds="EPOCH_US({0})",
    hash="CAST(HASH(XOR(HASH({0}), HASH({1}))) >> 33 AS BIGINT)",  # It takes any type, so its salt comes apart.
    max_totals=MANY_TOTALS,
)
HASH = "AAVALID_HASH"
"""In our SQL, a function that the translation replaces with the warehouse's own."""
