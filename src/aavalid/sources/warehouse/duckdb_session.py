"""How a DuckDB session is set up, over a warehouse or over a file."""

from typing import Any

# It copies the plan below a window function once for each such function, and our statements have one for each metric.
# Planning then takes 44 s for 60 metrics, and the statement runs no faster.
_SLOW_OPTIMIZER = "window_self_join"


def prepare_session(connection: Any) -> None:
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    known = f"SELECT current_setting('disabled_optimizers') FROM duckdb_optimizers() WHERE name = '{_SLOW_OPTIMIZER}'"
    for (disabled,) in connection.execute(known).fetchall():  # It came with DuckDB 1.5.
        connection.execute(f"SET disabled_optimizers = '{disabled},{_SLOW_OPTIMIZER}'")
