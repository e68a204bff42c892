"""The statement that gives a row per unit: who entered, and the totals of their events.

It names the source's query once, since many warehouses would scan the source again for each mention.
"""

from collections.abc import Sequence

from aavalid.sources.query.layout import ARM, ENTRY, EXPERIMENT, PERIOD, Part, Sign, population_column
from aavalid.sources.query.timeline import DAY, SECOND, TimeFrame, day_number
from aavalid.sources.query.totals_sql import EVENT_TIME, IS_EVENT, EventRows, TotalsSql
from aavalid.sources.query.value_sql import (
    HISTORY,
    POPULATION,
    ROWS,
    TIME,
    SelectList,
    ValueSql,
    by_number,
    differs,
    flag,
    floor_divided,
    literal,
    named,
    rounded_down,
)

_ENTRIES = "aavalid_entries AS n"


def per_unit_sql(values: ValueSql, parts: Sequence[Part], keeps_entry: bool = False) -> str:
    """The parts, in order, under the names that `alias` gives. `keeps_entry` makes each entry a step of its own."""
    layout = values.layout
    if not layout.has_events:
        return f"SELECT {named([values.readable(part) for part in parts])} FROM {ROWS} AS r"
    return (_FromEvents if layout.population is None else _FromPopulation)(values, parts, keeps_entry).select()


class _FromEvents:
    """Every ID that has an event. A row that breaks a rule is kept, so that it can mark the result as broken."""

    def __init__(self, values: ValueSql, parts: Sequence[Part], keeps_entry: bool) -> None:
        self._values, self._layout, self._parts = values, values.layout, parts
        timeline = self._layout.timeline
        self._is_broken = f"{values.present(self._layout.id_part)} IS NULL"
        self._has_earlier = any(part.scope.before for part in parts)
        self._rows, self._is_usual, self._is_history = f"{ROWS} AS r", "1 = 1", "1 = 0"
        if timeline:
            self._is_broken += f" OR {EVENT_TIME} IS NULL"
            self._end = str(timeline.end_time)
            if self._has_earlier:
                self._rows, self._is_usual, self._is_history = _with_history(timeline)
        splits = sorted((part for part in parts if part.role in ("day", "event")), key=lambda part: part.role)
        self._totals = TotalsSql(values, self._events(), splits, keeps_entry)

    def select(self) -> str:
        return self._totals.select(named([self._column(part) for part in self._parts]))

    def _events(self) -> EventRows:
        timeline, id_part = self._layout.timeline, self._layout.id_part
        keys = {id_part: self._values.raw(id_part)}
        if timeline is None:
            return EventRows(self._rows, keys, "NULL")
        counts = f"{EVENT_TIME} < {self._end}"
        if timeline.period:
            length = timeline.period.seconds * SECOND
            keys[PERIOD] = floor_divided(EVENT_TIME, length)
            if timeline.washout:
                counts += f" AND {EVENT_TIME} >= {keys[PERIOD]} * {length} + {timeline.washout.seconds * SECOND}"
        rows = f"{self._rows} WHERE ({counts}) OR {self._is_broken}"
        if not any(part.scope.counts_from_entry for part in self._parts):
            return EventRows(rows, keys, EVENT_TIME)
        first = f"MIN(CASE WHEN {self._is_usual} THEN {EVENT_TIME} END) OVER (PARTITION BY {keys[id_part]})"
        rows = f"(SELECT r.*, {self._as_entry(first)} AS aavalid_entry FROM {rows}) AS r"
        return EventRows(
            f"{rows} WHERE {self._is_wanted('r.aavalid_entry')}", keys, "r.aavalid_entry", self._has_earlier
        )

    def _as_entry(self, time: str) -> str:
        """Where events have only dates, those of each ID's first day would otherwise seem to precede its entry."""
        return rounded_down(time, DAY) if self._layout.timeline and self._layout.timeline.dates_only else time

    def _is_wanted(self, entry: str, has_entered: str = "1 = 1") -> str:
        counts = f"{has_entered} AND {EVENT_TIME} >= {entry} AND {EVENT_TIME} < {self._end}"
        is_earlier = f"{self._is_history} AND {has_entered} AND {EVENT_TIME} < {entry}"
        return f"({self._is_usual} AND (({counts}) OR {self._is_broken})) OR ({is_earlier})"

    def _column(self, part: Part) -> str:
        if part.role == "sign":
            return self._sign()
        if part.role == "open":
            return flag(f"{self._totals.total(ENTRY)} + {part.scope.settling_time} >= {self._unit_end()}")
        total = self._totals.total(part)
        return self._values.readable(self._layout.entered_id(), total) if part.role == "id" else total

    def _unit_end(self) -> str:
        return self._end

    def _sign(self) -> str:
        sign = f"CASE WHEN {self._is_broken} THEN {Sign.BROKEN:d} ELSE {Sign.SOUND_EVENT:d} END"
        return self._totals.extreme("MAX", sign)


class _FromPopulation(_FromEvents):
    """Every ID that entered, with its events from then on."""

    def __init__(self, values: ValueSql, parts: Sequence[Part], keeps_entry: bool) -> None:
        assert values.layout.timeline is not None, "an entry needs times"
        self._timeline, self._entrant = values.layout.timeline, values.layout.entered_id()
        self._entries = SelectList("n")
        self._is_broken_entry = f"{values.present(self._entrant)} IS NULL OR p.{TIME} IS NULL"
        super().__init__(values, parts, keeps_entry)

    def select(self) -> str:
        columns = named([self._column(part) for part in self._parts])
        return self._totals.select(columns, f"aavalid_entries AS ({self._entries_sql()}),")

    def _events(self) -> EventRows:
        keys = {self._layout.id_part: "n.aavalid_entrant"}
        if self._timeline.experiments:
            keys, self._end = {EXPERIMENT: "n.aavalid_experiment", **keys}, "n.aavalid_end"
        # Where an outer join finds no row, ClickHouse gives 0 or '' and not NULL.
        rows = f"""{self._rows} LEFT JOIN {_ENTRIES} ON {self._values.raw(self._layout.id_part)} = n.aavalid_entrant
            WHERE {self._is_wanted("n.aavalid_entry", "n.aavalid_entered = 1")}"""
        return EventRows(rows, keys, "n.aavalid_entry", self._has_earlier, _ENTRIES)

    def _entries_sql(self) -> str:
        entrant, time = self._values.raw(self._entrant), f"p.{TIME}"
        entry = self._as_entry(f"MIN({time})")
        columns = f"{entrant} AS aavalid_entrant, {entry} AS aavalid_entry, 1 AS aavalid_entered {self._entries}"
        if not (spans := self._timeline.experiments):
            return f"""
                SELECT {columns} FROM {POPULATION} AS p
                WHERE {time} < {self._end} OR {self._is_broken_entry} GROUP BY {entrant}"""
        numbers = " ".join(f"WHEN {literal(span.name)} THEN {number}" for number, span in enumerate(spans))
        start = by_number("p.aavalid_number", [day_number(span.start) * DAY for span in spans])
        end = by_number("p.aavalid_number", [day_number(span.end) * DAY for span in spans])
        # An exposure with no ID or no time is reported by the check of its own experiment, and fails no other.
        counts = f"{time} >= {start} AND {time} < {end} AND NOT ({self._is_broken_entry})"
        if any(span.stride > 1 for span in spans):
            counts += f" AND {self._values.is_drawn(entrant, by_number('p.aavalid_number', [s.stride for s in spans]))}"
        having = f"HAVING MIN({self._exposed('arm')}) = MAX({self._exposed('arm')})" if ARM in self._parts else ""
        return f"""
            SELECT p.aavalid_number AS aavalid_experiment, MIN({end}) AS aavalid_end, {columns} FROM (
                SELECT p.*, CASE {self._exposed("experiment")} {numbers} END AS aavalid_number FROM {POPULATION} AS p
            ) AS p WHERE {counts} GROUP BY p.aavalid_number, {entrant} {having}"""

    def _exposed(self, column: str) -> str:
        """A column of the exposure table, as text."""
        assert self._layout.population is not None, "experiments come from an exposure table"
        part = Part("value", population_column(column, self._layout.population), in_population=True)
        return f"CAST({self._values.raw(part)} AS VARCHAR)"

    def _column(self, part: Part) -> str:
        if part == ARM:
            arm = self._exposed("arm")
            return self._totals.extreme("MIN", f"n.{self._entries.add(f'MIN({arm})')}")
        if part.role == "id" and self._timeline.salt:
            return self._values.pseudonym(self._totals.total(part), self._timeline.salt)
        if not part.in_population:
            return super()._column(part)
        value = self._values.comparable(part)
        least = f"MIN({value})"
        varies = differs(least, f"MAX({value})", f"COUNT({value})", "COUNT(*)")
        return self._totals.extreme("MIN", f"n.{self._entries.add(least if part.role == 'value' else varies)}")

    def _unit_end(self) -> str:
        return self._totals.extreme("MIN", self._end) if self._timeline.experiments else self._end

    def _sign(self) -> str:
        is_broken_entry = f"n.{self._entries.add(f'MAX({flag(self._is_broken_entry)})')} = 1"
        is_timed = "1 = 1" if self._timeline.dates_only else _is_timed(EVENT_TIME)
        of_entry = f"""CASE WHEN {is_broken_entry} THEN {Sign.BROKEN:d}
            WHEN {_is_timed("n.aavalid_entry")} THEN {Sign.TIMED_ENTRY:d} ELSE {Sign.NO_EVENT:d} END"""
        sign = f"""CASE WHEN {IS_EVENT} = 0 THEN {of_entry} WHEN {self._is_broken} THEN {Sign.BROKEN:d}
            WHEN {EVENT_TIME} < n.aavalid_entry THEN {Sign.NO_EVENT:d}
            WHEN {is_timed} THEN {Sign.SOUND_EVENT:d} ELSE {Sign.MIDNIGHT_EVENT:d} END"""
        return self._totals.extreme("MAX", sign)


def _with_history(timeline: TimeFrame) -> tuple[str, str, str]:
    """Rows that reach back over the pre-period, and the conditions for those of the usual query and of the longer."""
    if timeline.rows_since:
        since = day_number(timeline.rows_since) * DAY
        return f"{HISTORY} AS r", f"({EVENT_TIME} >= {since} OR {EVENT_TIME} IS NULL)", "1 = 1"
    both = (
        f"SELECT r.*, 1 AS aavalid_usual FROM {ROWS} AS r UNION ALL SELECT r.*, 0 AS aavalid_usual FROM {HISTORY} AS r"
    )
    return f"({both}) AS r", "r.aavalid_usual = 1", "r.aavalid_usual = 0"


def _is_timed(time: str) -> str:
    return f"{time} > {rounded_down(time, DAY)}"
