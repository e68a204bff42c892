"""The SQL that gives a row per ID. It is written once, in DuckDB's dialect, and translated for other warehouses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from aavalid.errors import DataError
from aavalid.messages.wording import counted
from aavalid.sources.data.columns import CLICKHOUSE_TIME, find_column
from aavalid.sources.data.ids import refuse_no_rows, refuse_null_ids, refuse_repeats
from aavalid.sources.data.layout import Layout, Part

ROWS, POPULATION = "aavalid_rows", "aavalid_population"
"""The names by which the statements here refer to the user's queries."""

_LARGEST = "1.7976931348623157e308"
_LIMB = 2**26


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def alias(place: int) -> str:
    return f"aavalid_{place}"


@dataclass(frozen=True)
class Entry:
    event_time: str
    entry_time: str
    end: str
    """The window's end, as SQL."""
    instant: str = "{}"
    """Makes a time comparable, in a warehouse that has no type for times."""


class _Columns:
    """One step's select list. An expression that is asked for twice is computed once."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._names: dict[str, str] = {}

    def add(self, expression: str) -> str:
        return self._names.setdefault(expression, f"aavalid_{self._prefix}{len(self._names)}")

    def __str__(self) -> str:
        """To follow a first column."""
        return "".join(f", {expression} AS {name}" for expression, name in self._names.items())


class PerIdSql:
    def __init__(self, layout: Layout, entry: Entry | None = None, quote: Callable[[str], str] = quoted) -> None:
        self._layout, self._entry, self._quote = layout, entry, quote
        self._id = layout.id_part
        self._entered_id = Part("id")
        if entry and layout.population:
            self._entered_id = _in_population(self._id.column, layout.population)
            kinds = {layout.kind(self._id), layout.kind(self._entered_id)}
            if "text" in kinds and kinds & {"integer", "float", "decimal"}:  # some warehouses would match '007' to 7
                raise DataError("the ID is text in one query and a number in the other; cast both to the same type")
            self._event_time = self._time(Part("value", find_column(entry.event_time, layout.schema.names)), entry)
            self._entry_time = self._time(_in_population(entry.entry_time, layout.population), entry)

    def checks(self) -> str:
        """One row of counts for `judge`, where the IDs themselves won't be read."""
        ids = self._present(self._id)
        counts = f"COUNT(*) AS row_count, COUNT({ids}) AS id_count"
        if not self._layout.has_events:
            return f"SELECT {counts}, COUNT(DISTINCT {ids}) AS distinct_count FROM {ROWS} AS r"
        if self._entry is None:
            return f"SELECT {counts} FROM {ROWS} AS r"
        return f"""
            SELECT * FROM (SELECT {counts}, COUNT({self._event_time}) AS time_count FROM {ROWS} AS r) AS of_events
            CROSS JOIN (
                SELECT COUNT(*) AS entry_count, COUNT({self._present(self._entered_id)}) AS entry_id_count,
                    COUNT({self._entry_time}) AS entry_time_count,
                    COUNT(CASE WHEN {self._entry_time} < {self._end(self._entry)} THEN 1 END) AS entered_count
                FROM {POPULATION} AS p
            ) AS of_entries"""

    def judge(self, checks: pa.Table) -> None:
        rows, ids, *rest = (int(column[0].as_py()) for column in checks.columns)
        refuse_no_rows(rows)
        refuse_null_ids(rows - ids, self._id.column)
        if not self._layout.has_events:
            refuse_repeats(rows - rest[0], self._id.column)
        elif self._entry:
            event_times, entries, entry_ids, entry_times, entered = rest
            refuse_null_ids(entries - entry_ids, self._entered_id.column, "population row")
            untimed = {self._entry.event_time: rows - event_times, self._entry.entry_time: entries - entry_times}
            for name, count in untimed.items():
                if count:
                    raise DataError(f"column {name!r} has no time in {counted(count, 'row')}; fill or filter those")
            refuse_no_rows(entered, "the population before the window's end")

    def select(self, parts: Sequence[Part]) -> str:
        """The parts, in order, under the names that `alias` gives."""
        if not self._layout.has_events:
            columns = (f"{self._readable(part)} AS {alias(place)}" for place, part in enumerate(parts))
            return f"SELECT {', '.join(columns)} FROM {ROWS} AS r"
        self._entries, self._events, self._ranges, self._units, self._totals = map(_Columns, "pevut")
        columns = (f"{self._per_id(part)} AS {alias(place)}" for place, part in enumerate(parts))
        selected = ", ".join(columns)
        entries, events, ids = "", f"{ROWS} AS r", "aavalid_totals AS t"
        if self._entry:
            end, entered_id = self._end(self._entry), self._raw(self._entered_id)
            entries = f"""aavalid_entries AS (
                SELECT {entered_id} AS aavalid_entrant, MIN({self._entry_time}) AS aavalid_entry {self._entries}
                FROM {POPULATION} AS p WHERE {self._entry_time} < {end} GROUP BY {entered_id}
            ),"""
            events += f"""
                JOIN aavalid_entries AS n ON {self._raw(self._id)} = n.aavalid_entrant
                WHERE {self._event_time} >= n.aavalid_entry AND {self._event_time} < {end}"""
            ids = "aavalid_entries AS n LEFT JOIN aavalid_totals AS t ON n.aavalid_entrant = t.aavalid_id"
        return f"""
            WITH {entries}
            aavalid_events AS (SELECT {self._raw(self._id)} AS aavalid_id {self._events} FROM {events}),
            aavalid_ranges AS (SELECT * {self._ranges} FROM aavalid_events),
            aavalid_units AS (SELECT * {self._units} FROM aavalid_ranges),
            aavalid_totals AS (SELECT aavalid_id {self._totals} FROM aavalid_units GROUP BY aavalid_id)
            SELECT {selected} FROM {ids}"""

    def _per_id(self, part: Part) -> str:
        if part.role == "id":
            return self._readable(part, "n.aavalid_entrant" if self._entry else "t.aavalid_id")
        if part.role not in ("value", "varies"):
            return f"t.{self._totals.add(self._total(part))}"
        value = self._attribute(part) if part.in_population else self._events.add(self._attribute(part))
        differs = f"MIN({value}) <> MAX({value}) OR COUNT({value}) NOT IN (0, COUNT(*))"
        total = f"MIN({value})" if part.role == "value" else f"CASE WHEN {differs} THEN 1 ELSE 0 END"
        if part.in_population:
            return f"n.{self._entries.add(total)}"
        # Where an outer join finds no row, ClickHouse gives zero or '' and not NULL.
        return f"CASE WHEN t.{self._totals.add('COUNT(*)')} > 0 THEN t.{self._totals.add(total)} END"

    def _total(self, part: Part) -> str:
        if part.role == "events":
            return "COUNT(*)"
        if part.role == "witness":
            return f"MAX({self._events.add(self._raw(part))})"
        if part.role == "infinite":
            return f"COUNT({self._events.add(f'CASE WHEN {_is_infinite(self._number(part))} THEN 1 END')})"
        value = self._present(part) if part.role == "present" else self._finite(part)
        if part.beside:
            value = f"CASE WHEN {self._present(Part('value', part.beside))} IS NOT NULL THEN {value} END"
        value = self._events.add(value)
        if part.role == "squares":
            return self._squares(f"CAST({value} AS DOUBLE)")
        if part.role == "sum" and self._layout.kind(part) not in ("integer", "decimal", "boolean"):
            return self._float_sum(value, self._over_id(f"MAX(ABS({value}))"))
        totals = {"present": "COUNT({})", "sum": "SUM({})", "max": "MAX({})"}
        return totals.get(part.role, "MAX(CASE WHEN {} <> 0 THEN 1 ELSE 0 END)").format(value)

    def _over_id(self, aggregate: str) -> str:
        return self._ranges.add(f"{aggregate} OVER (PARTITION BY aavalid_id)")

    def _float_sum(self, value: str, bound: str) -> str:
        """A sum that is the same in any order, which SUM of floats is not (after Demmel and Nguyen's pre-rounding).

        Each value is cut into three whole numbers of 26 bits, on a scale set by the ID's largest. Those add exactly.
        """
        exponent = f"CEIL(LN(CASE WHEN {bound} > 1e-250 THEN {bound} ELSE 1e-250 END) / LN(CAST(2 AS DOUBLE)))"
        unit = self._units.add(f"POWER(CAST(2 AS DOUBLE), {exponent} - 26)")
        high, middle, low = (f"ROUND({value} / {unit} * {_LIMB**power})" for power in range(3))
        fraction = f"(SUM({low} - {middle} * {_LIMB}) / {_LIMB} + SUM({middle} - {high} * {_LIMB})) / {_LIMB}"
        return f"(({fraction} + SUM({high})) * MAX({unit}))"

    def _squares(self, value: str) -> str:
        """Distances are taken from the ID's least event, so that a large mean costs no digits."""
        least = self._over_id(f"MIN({value})")
        distance, span = f"({value} - {least})", f"({self._over_id(f'MAX({value})')} - {least})"
        total = self._float_sum(distance, span)
        squares = self._float_sum(f"{distance} * {distance}", f"{span} * {span}")
        return f"{squares} - {total} / NULLIF(COUNT({value}), 0) * {total}"

    def _raw(self, part: Part) -> str:
        return f"{'p' if part.in_population else 'r'}.{self._quote(part.column)}"

    def _readable(self, part: Part, value: str | None = None) -> str:
        """Of the warehouse's own types, a UUID would arrive as bytes, and a NUMERIC slowly, as text."""
        value, kind = value or self._raw(part), self._layout.kind(part)
        if not isinstance(self._layout.type(part), pa.BaseExtensionType) or (kind, part.role) == ("decimal", "id"):
            return value
        return f"CAST({value} AS {'DOUBLE' if kind == 'decimal' else 'VARCHAR'})"

    def _number(self, part: Part) -> str:
        forms = {
            "boolean": "CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END",
            "interval": "CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE)",
            "float": "CAST({0} AS DOUBLE)",
            "unknown": "CAST({0} AS DOUBLE)",
        }
        return forms.get(self._layout.kind(part), "{0}").format(self._raw(part))

    def _finite(self, part: Part) -> str:
        number = self._number(part)
        can_be_infinite = self._layout.kind(part) in ("float", "decimal", "unknown")
        return f"CASE WHEN ABS({number}) <= {_LARGEST} THEN {number} END" if can_be_infinite else number

    def _present(self, part: Part) -> str:
        """The column, with NULL for NaN."""
        if self._layout.kind(part) not in ("float", "decimal"):
            return self._raw(part)
        number = self._number(part)
        return f"CASE WHEN ABS({number}) <= {_LARGEST} OR {_is_infinite(number)} THEN {number} END"

    def _attribute(self, part: Part) -> str:
        """In a type that every warehouse can take the MIN of."""
        kind = self._layout.kind(part)
        if kind in ("text", "other"):
            return f"CAST({self._raw(part)} AS VARCHAR)"
        return self._number(part) if kind in ("boolean", "interval") else self._present(part)

    def _time(self, part: Part, entry: Entry) -> str:
        if self._layout.kind(part) not in ("time", "unknown") and self._layout.type(part) != CLICKHOUSE_TIME:
            raise DataError(f"column {part.column!r} holds {self._layout.type(part)}; cast it to a timestamp")
        return entry.instant.format(self._raw(part))

    def _end(self, entry: Entry) -> str:
        return entry.instant.format(entry.end)


def _is_infinite(number: str) -> str:
    """Warehouses disagree on how NaN compares and how infinity is spelled, but only infinity has a zero inverse."""
    return f"CASE WHEN ABS({number}) > {_LARGEST} THEN 1 / {number} END = 0"


def _in_population(wanted: str, population: pa.Schema) -> Part:
    try:
        return Part("value", find_column(wanted, population.names), in_population=True)
    except DataError as fault:
        raise DataError(f"in the population query, {fault}") from None
