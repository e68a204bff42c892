"""What a driver's error means, by its class and its codes, and how much of its text is safe to show."""

import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy import URL

from aavalid.errors import DataError
from aavalid.sources.warehouse.urls import without_secrets

TRANSIENT_STATES = ("08", "57P", "53300", "40001", "40P01", "55P03")
"""SQLSTATEs: a lost connection, a shutdown or restart, too many connections, a conflict, a deadlock, a held lock."""
TRANSIENT_STATUSES = (429, 502, 503, 504)

# By name, since each driver is optional, and some bring their own copy of an HTTP library.
_NETWORK_CLASSES = {
    *("ConnectionError", "TimeoutError", "gaierror", "MaxRetryError"),
    *("ChunkedEncodingError", "IncompleteRead", "ProtocolError"),
    *("ServiceUnavailable", "ServiceUnavailableError", "TooManyRequests", "BadGateway", "GatewayTimeout"),
    *("TrinoConnectionError", "Http502Error", "Http503Error", "Http504Error"),
}
# Phrases that are a warehouse's own, and so can be shown where the rest of its words may quote a value.
_SAFE_PHRASES = (
    "division by zero|divide by zero|invalid input syntax|could not convert|could not parse|can't be cast|cannot cast"
    "|out of range|overflow|underflow|out of memory|no space left|permission denied|read-only|readonly"
    "|more than one row|malformed|is not recognized|invalid input|no such function|csv error|statement timeout"
    "|operator does not exist|cannot compare|no function matches|is ambiguous|memory limit|quota exceeded"
    "|connection reset|closed the connection|terminating connection|lost connection|no connection to the server"
    "|conflict with recovery|database is locked|service unavailable"
)


class TransientError(DataError):
    """A temporary error, after which a retry may succeed."""


class WithheldError(DataError):
    """An error whose own words are not shown, since they may quote a value."""


def class_names(error: BaseException) -> set[str]:
    """Every driver has its own classes under the DB-API's names, such as OperationalError."""
    return {base.__name__ for base in type(error).__mro__}


def sqlstate(error: BaseException) -> str:
    return str(getattr(error, "sqlstate", None) or "")


def is_network_error(error: BaseException) -> bool:
    """Whether it is a failure of the network or an overloaded service, or a driver's wrapping of one."""
    cause = error.__cause__ or error.__context__
    is_own = class_names(error) & _NETWORK_CLASSES or getattr(error, "status", None) in TRANSIENT_STATUSES
    return bool(is_own or (cause and is_network_error(cause)))


def is_about_a_value(error: BaseException) -> bool:
    """Even while planning, a warehouse may sniff a file or call a function, and quote what it met."""
    return bool(class_names(error) & {"DataError", "InvalidInputException"}) or sqlstate(error).startswith(("22", "P0"))


def safe_error(error: BaseException, url: URL, options: Mapping[str, Any], may_quote_data: bool) -> DataError:
    """An error with no link to the driver's own, so that nothing reaches a traceback either."""
    text, state = str(error), sqlstate(error)
    if may_quote_data:
        # Values turn up unquoted too, so nothing is kept but the safe phrases.
        phrases = dict.fromkeys(re.findall(_SAFE_PHRASES, text.lower()))
        known = ", ".join([*phrases, type(error).__name__, *([f"SQLSTATE {state}"] if state else [])])
        return WithheldError(
            f"the query failed ({known}); the warehouse's own words may quote IDs, so run it there to see them"
        )
    # What follows these marks is an excerpt of our statement around the user's.
    text = re.split(r"\n\s*LINE \d+:|\n\s*Query was:", without_secrets(text, url, options))[0]
    return DataError(f"the warehouse answered: {' '.join(text.split())[:600]}")
