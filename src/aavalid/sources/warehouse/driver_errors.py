"""What a driver's error means, and how much of its text is safe to show."""

import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy import URL

from aavalid.errors import DataError
from aavalid.sources.warehouse.urls import without_secrets

# SQLSTATEs: a lost connection, a shutdown or restart, too many connections, a conflict, a deadlock, a held lock.
_TRANSIENT_STATES = ("08", "57P", "53300", "40001", "40P01", "55P03")
_TRANSIENT_CLASSES = {
    *("ConnectionError", "TimeoutError", "ChunkedEncodingError", "IncompleteRead", "ProtocolError"),
    *("ServiceUnavailable", "ServiceUnavailableError", "TooManyRequests", "BadGateway", "GatewayTimeout"),
    *("TrinoConnectionError", "Http502Error", "Http503Error", "Http504Error"),
}
_TRANSIENT = (
    "connection refused|connection reset|connection timed out|timeout expired|closed the connection|connection lost"
    "|terminating connection|connection aborted|no connection to the server|could not receive data|eof detected"
    "|is starting up|is shutting down|in recovery mode|not yet accepting connections|too many clients"
    "|too many connections|connection slots are reserved|temporary failure|could not set lock|database is locked"
    "|max retries exceeded|temporarily unavailable|service unavailable|could not connect to snowflake"
    "|lost connection to mysql|server has gone away"
)
_PERMANENT = (
    "division by zero|divide by zero|invalid input syntax|could not convert|could not parse|can't be cast|cannot cast"
    "|out of range|overflow|underflow|out of memory|no space left|permission denied|read-only|readonly"
    "|more than one row|malformed|is not recognized|invalid input|no such function|csv error|statement timeout"
    "|operator does not exist|cannot compare|no function matches|is ambiguous|memory limit|quota exceeded"
)


class TransientError(DataError):
    """An error that a retry may not meet."""


class WithheldError(DataError):
    """An error whose own words are not shown, since they may quote a value."""


def explain(error: Exception, url: URL, options: Mapping[str, Any], may_quote_data: bool) -> DataError:
    """An error with no link to the driver's own, so that nothing reaches a traceback either."""
    error = getattr(error, "orig", None) or error  # SQLAlchemy wraps the driver's
    if isinstance(error, DataError):
        return type(error)(str(error))
    text, state = str(error), str(getattr(error, "sqlstate", None) or "")
    classes = {base.__name__ for base in type(error).__mro__}
    # Even while planning, a warehouse may sniff a file or call a function, and quote what it met.
    if may_quote_data or classes & {"DataError", "InvalidInputException"} or state.startswith(("22", "P0")):
        # Values turn up unquoted too, so nothing is kept but phrases known to be the warehouse's own.
        phrases = dict.fromkeys(re.findall(f"{_PERMANENT}|{_TRANSIENT}", text.lower()))
        known = ", ".join([*phrases, type(error).__name__, *([f"SQLSTATE {state}"] if state else [])])
        message = f"the query failed ({known}); the warehouse's own words may quote IDs, so run it there to see them"
        permanent: type[DataError] = WithheldError
    else:
        # What follows these marks is an excerpt of our statement around the user's.
        text = re.split(r"\n\s*LINE \d+:|\n\s*Query was:", without_secrets(text, url, options))[0]
        message = f"the warehouse answered: {' '.join(text.split())[:600]}"
        permanent = DataError
    return TransientError(message) if _is_transient(text, state, classes) else permanent(message)


def _is_transient(text: str, state: str, classes: set[str]) -> bool:
    if state.startswith(_TRANSIENT_STATES) or classes & _TRANSIENT_CLASSES:
        return True
    if "Unique file handle conflict" in text:  # DuckDB 1.4 opened a file while another thread was closing it.
        return True
    is_the_querys = state.startswith(("22", "42", "P0")) or classes & {"ProgrammingError", "DataError"}
    return not is_the_querys and re.search(_TRANSIENT, text.lower()) is not None
