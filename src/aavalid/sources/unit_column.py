"""Which column is the randomised unit, when none is named. Taking each row for a unit would hide a repeated ID."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.errors import DataError, SettingsError
from aavalid.model.splits import MAX_ARMS
from aavalid.model.suggestions import likely_ids, role_of
from aavalid.sources.columns import kind_of, plain
from aavalid.sources.files.numbers import BOOLEANS
from aavalid.sources.selection import TableReader, column_position, folded

Spelling = Callable[[str, str | bool], str]
"""A key and its value, as the user would type them: `--id user_id` or `id="user_id"`."""

_FIRST_ROWS = 100
# Such a column may hold IDs, or kinds such as "mobile" and "desktop". Only its number of levels tells which.
_ID_OR_KIND = ("account", "member", "device", "client", "cookie", "person", "subscriber", "household", "buyer")
_MOST_KINDS = 10


def unit_candidates(columns: TableReader, names: list[str]) -> list[str]:
    """The columns that look like IDs, the likeliest unit first. A column `student` of yes and no is only a flag."""

    def labels(name: str) -> pa.ChunkedArray:
        return columns.labels(columns.names.index(name))

    named = [name for name in likely_ids(names) if not _is_flag(labels(name))]
    return named + [name for name in names if _may_be_id(name) and _has_many_levels(labels(name))]


def _may_be_id(name: str) -> bool:
    return folded(name).removesuffix("name") in _ID_OR_KIND


def _has_many_levels(column: pa.ChunkedArray) -> bool:
    return len(pc.unique(_known(column))) > _MOST_KINDS


def _is_flag(column: pa.ChunkedArray) -> bool:
    def has_only_flags(values: pa.ChunkedArray) -> bool:
        return {str(value).lower() for value in pc.unique(_known(values)).to_pylist()} <= {*BOOLEANS, "0", "1"}

    return len(column) > 0 and has_only_flags(column[:_FIRST_ROWS]) and has_only_flags(column)


def guess_unit(candidates: list[str], has_events: bool, spell: Spelling) -> str | None:
    """The first column that is named like a person's ID. Events must have exactly one such column."""
    people = [name for name in candidates if role_of(name) == "person"]
    if has_events and len(people) != 1:
        example = spell("id", candidates[0] if candidates else "COLUMN")
        raise SettingsError(f"events are split by ID; name the column that experiments randomise on, as in {example}")
    return people[0] if people else None


def refuse_repeated_units(candidates: Mapping[str, pa.ChunkedArray], columns: TableReader, spell: Spelling) -> None:
    """`candidates` are named like IDs, the likeliest unit first. Beside a person's ID, the others may repeat."""
    counts = {name: (len(ids := _known(column)), len(pc.unique(ids))) for name, column in candidates.items()}
    people = {name for name in candidates if role_of(name) == "person"}
    # A column with one value, such as the market that was exported, can't be split.
    repeated = [name for name, (rows, ids) in counts.items() if ids < rows and (ids > 1 or name in people)]
    if not repeated or (people and people.isdisjoint(repeated)):
        return
    likeliest = repeated[0]
    found = " and ".join(f"{name} repeats ({counts[name][1]:,} IDs in {counts[name][0]:,} rows)" for name in repeated)
    events = (
        f"if experiments randomise on {likeliest}, give {spell('id', likeliest)}, with {spell('aggregate', 'sum')} "
        f"for a total per ID or {spell('per', 'event')} for the mean row"
    )
    raise SettingsError(
        f"{found}, so a row may not be a randomised unit; {copies_advice(columns, likeliest) or events}. "
        f"If each row is randomised on its own, give {spell('rows_are_units', True)}"
    )


def copies_advice(columns: TableReader, id_column: str) -> str | None:
    """Where an ID repeats only in rows that are equal in every column. Adding those up would count values twice."""
    with suppress(DataError, pa.ArrowException):
        ids = plain(columns.labels(column_position(id_column, columns.names)))
        named = [plain(columns.labels(position)) for position, name in enumerate(columns.names) if name]
        flat = {str(place): column for place, column in enumerate(named) if kind_of(column.type) != "nested"}
        rows = pa.table(flat).filter(ids.is_valid())
        distinct = len(rows.group_by(rows.column_names, use_threads=False).aggregate([]))
        if len(flat) > 1 and len(rows) > distinct == len(pc.unique(ids.drop_null())):
            return (
                f"the repeats are exact copies of other rows ({len(rows) - distinct:,} of them), as a join or "
                "a second load leaves; remove them, with SELECT DISTINCT or drop_duplicates()"
            )
    return None


def few_levels(candidates: Mapping[str, pa.ChunkedArray]) -> list[str]:
    """The columns that have as many levels as an experiment may have arms."""
    return [name for name, column in candidates.items() if 1 < len(pc.unique(_known(column))) <= MAX_ARMS]


def _known(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = plain(column)
    if kind_of(column.type) == "nested":
        return pa.chunked_array([], pa.int8())
    return column.filter(pc.invert(column.is_null(nan_is_null=True)))
