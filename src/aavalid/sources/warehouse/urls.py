"""A warehouse's URL, and the secrets in it."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from pydantic import SecretStr
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError
from sqlglot import Dialect

from aavalid.errors import DataError
from aavalid.sources.warehouse.dialects import BY_BACKEND

NOT_FILES = (":memory:", "md:", "motherduck:")
"""How the names of DuckDB databases that are not files begin."""

_ALIASES = {"postgres": "postgresql", "clickhouse": "clickhousedb"}
_REDSHIFT_HOST = re.compile(r"\.redshift(-serverless)?\.amazonaws\.com(\.cn)?$")
_SHORTEST_SECRET = 8  # Hiding values such as 'on' or 30 would garble a message.
_SECRET_KEY = re.compile(r"pass|pwd|token|secret|key|credential|auth(?!enticator)|odbc_connect", re.IGNORECASE)


def parse_url(secret: SecretStr | str) -> URL:
    text = secret if isinstance(secret, str) else secret.get_secret_value()
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        url = None  # raised below, as this error quotes the URL
    # After a stray @, the rest of a password would be taken for the host, and be shown in errors.
    if url is None or "@" in (url.host or "") or (url.password and _has_stray_at(text)):
        raise DataError(
            "the warehouse URL can't be read; write it as dialect://user:password@host:port/database, "
            "with any other @ as %40"
        )
    if url.get_backend_name() == "mssql":
        raise DataError("SQL Server is not supported, as it has no LIMIT; export the rows to Parquet, and use DuckDB")
    if _REDSHIFT_HOST.search(url.host or ""):  # Its URL is often written as PostgreSQL's.
        return url.set(drivername="redshift")
    return url.set(drivername=_ALIASES.get(url.drivername, url.drivername))


def _has_stray_at(text: str) -> bool:
    """Whether an @ follows the one that ends the password. An option's value may hold one, as an email does."""
    rest = text.partition("://")[2].partition(":")[2].partition("@")[2]
    address, _, options = rest.partition("?")
    if "/" in address:
        options = re.sub(r"(^|&)\w+=[^&@]*@[^&@/:?]*(?=&|$)", "", options)
    return "@" in address + options


def dialect_of(url: URL) -> str:
    """sqlglot's name for the warehouse's SQL. The empty name is its generic dialect."""
    backend = url.get_backend_name()
    name = BY_BACKEND[backend].name if backend in BY_BACKEND else backend
    return name if Dialect.get(name) else ""


def without_secrets(text: str, url: URL, options: Any = None) -> str:
    secrets = [value for key, values in url.normalized_query.items() if _SECRET_KEY.search(key) for value in values]
    secrets += [url.password or "", *_secret_options(options)]
    forms = {
        form for s in secrets if s for form in (s, repr(s)[1:-1], quote(s, safe=""), quote(s, safe=" +"), quote_plus(s))
    }
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    # A comma in a password that has no quotes makes its tail an option's name, which the driver then refuses by name.
    for name in options or ():
        text = re.sub(rf"""(["']){re.escape(name)}\1(?!:)""", r"\1***\1", text)
    return text


def _secret_options(value: Any, key: str = "") -> Iterator[str]:
    """A driver may take a secret under any name, such as a header's, so all but short values count."""
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secret_options(item, f"{key}.{name}")
    elif not isinstance(value, bool | None) and (_SECRET_KEY.search(key) or len(str(value)) >= _SHORTEST_SECRET):
        yield str(value)
