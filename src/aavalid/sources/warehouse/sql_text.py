"""The text of a user's SQL: its binds and its fingerprint. It is split into tokens, but never parsed or rewritten."""

import re
from collections.abc import Mapping
from datetime import date

from pydantic import SecretStr
from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from aavalid.errors import DataError, SettingsError
from aavalid.model.source import Source
from aavalid.sources.warehouse.date_text import dates_as_text, with_date_texts
from aavalid.sources.warehouse.dialects import dialect_named
from aavalid.sources.warehouse.urls import dialect_of, parse_url

# After a name or a bracket, a colon is a slice, a struct's key or a JSON path.
_BIND = re.compile(r"""(?<![\w"'`\])]):([A-Za-z_]\w*)""")
_COMPARES = re.compile(r"((?<!-)[<>]=?|\bBETWEEN(\s+:start\s+AND)?)\s*$", re.IGNORECASE)
_COMPUTES = re.compile(r"\s*(\+|-(?!-)|::)")


def binds(sql: str) -> set[str]:
    """The names written as `:name`, outside comments and strings."""
    return {match[1].lower() for match in _find_binds(sql, _tokens_for(sql)[0])} | dates_as_text(sql)


def source_binds(source: Source) -> set[str]:
    """The binds in the source's query and in its population's."""
    return binds(source.query) | (binds(source.population.query) if source.population else set())


def normalised(sql: str) -> str:
    """Equal for two queries that differ only in comments, spacing or a closing semicolon."""
    tokens, is_whole = _tokens_for(sql)
    texts = [sql[token.start : token.end + 1] for token in tokens if token.token_type != TokenType.SEMICOLON]
    if not is_whole:
        texts = sql.split()
    # A keyword such as GROUP BY is one token, with the user's spacing inside.
    return " ".join(" ".join(text.split()) if re.fullmatch(r"[\w\s]+", text) else text for text in texts)


def without_comments(sql: str, url: SecretStr | str | None = None) -> str:
    """The SQL as it was written, but for its comments, which may hold passwords.

    Warehouses differ on `#` and `//`. Where the URL is not given, only `--` and `/* */` are sure to go.
    """
    tokens, _ = _tokens_for(sql, url)
    pieces, position = [], 0
    for token in tokens:
        if token.token_type != TokenType.HINT:
            text = sql[token.start : token.end + 1]
            # A keyword such as GROUP BY is one token, even with a comment between its words.
            hides_comment = (
                text[-1:].isalpha() and text.upper().split() != token.text.upper().split() and " " in token.text
            )
            pieces += [_spacing(sql[position : token.start]), token.text if hides_comment else text]
            position = token.end + 1
    return "".join(pieces).strip()


def shown_condition(sql: str, url: SecretStr | str | None = None) -> str:
    """A `where` without its comments. Raises DataError if it isn't clear where one of them, or a string, ends."""
    if not _tokens_for(sql, url)[1]:
        raise DataError("the condition has a quote or a comment that is never closed")
    return without_comments(sql, url)


def _spacing(gap: str) -> str:
    """What lies between two tokens is spacing and comments. After a comment, the next line keeps its indent."""
    if not gap.strip():
        return gap
    after = gap[len(gap.rstrip()) :]
    return after[after.rindex("\n") :] if "\n" in after else " "


def select_all(url: SecretStr | str, table: str) -> str:
    """`table` is a name, or schema.name. Parts that need quotes get them."""
    dialect = dialect_of(parse_url(url))
    try:
        parts = [part.name for part in exp.to_table(table, dialect=dialect).parts] if set(table) & set('"`') else None
    except SqlglotError:
        parts = None
    names = parts or table.split(".")
    if not all(names):
        raise SettingsError(f"{table!r} is not a table's name; write it as table or schema.table")
    # Snowflake stores plain names in upper case, so quotes would change their meaning.
    bare = dialect == "snowflake" and parts is None
    quoted = [exp.to_identifier(name, quoted=None if bare else True).sql(dialect) for name in names]
    return f"SELECT * FROM {'.'.join(quoted)}"


def date_literal(day: date, dialect: str) -> str:
    return dialect_named(dialect).date_literal.format(day.isoformat())


def bound(sql: str, dates: Mapping[str, date], dialect: str) -> str:
    """One statement, fit to be a subquery, with dates written in. No driver then looks for `%`, `?` or `:` in it."""
    sql = with_date_texts(sql, dates)
    tokens, is_whole = _tokens(sql, dialect)
    if not is_whole:
        raise DataError("the SQL has a quote or a comment that is never closed")
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        sql = sql[: tokens.pop().start]
    if not tokens or any(token.token_type == TokenType.SEMICOLON for token in tokens):
        raise DataError("the SQL must be exactly one SELECT statement; use WITH for its steps")
    for match in reversed(_find_binds(sql, tokens)):
        name = match[1].lower()
        if name in dates:
            before, literal, after = sql[: match.start()], date_literal(dates[name], dialect), sql[match.end() :]
            if _COMPARES.search(before) and not _COMPUTES.match(after):
                literal = dialect_named(dialect).compared_date.format(literal)
            sql = before + literal + after
        elif name == "start":
            raise DataError("the SQL binds :start, so the source needs `window_days`")
    return sql + "\n"  # ends any closing comment


def _find_binds(sql: str, tokens: list[Token]) -> list[re.Match[str]]:
    matches = [_BIND.match(sql, token.start) for token in tokens if token.token_type == TokenType.COLON]
    # `list[:n]` is a slice too.
    return [m for m in matches if m and (m[1].lower() in ("start", "end") or not sql.endswith("[", 0, m.start()))]


def _tokens(sql: str, dialect: str) -> tuple[list[Token], bool]:
    """The tokens up to any error, and whether that is all of the text."""
    tokenizer = Dialect.get_or_raise(dialect).tokenizer()
    try:
        return tokenizer.tokenize(sql), True
    except TokenError:
        return list(tokenizer.tokens), False


def _tokens_for(sql: str, url: SecretStr | str | None = None) -> tuple[list[Token], bool]:
    """With no URL, two dialects are tried, which between them know every warehouse's strings and comments."""
    if url is not None:
        return _tokens(sql, dialect_of(parse_url(url)))
    tokens, is_whole = _tokens(sql, "duckdb")
    return (tokens, True) if is_whole else _tokens(sql, "bigquery")
