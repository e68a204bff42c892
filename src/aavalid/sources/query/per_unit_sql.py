"""The statement that gives a row per unit: who entered, and the totals of their events."""

from collections.abc import Sequence

from aavalid.sources.query.layout import EXPERIMENT, Part, population_column
from aavalid.sources.query.timeline import DAY, SECOND, day_number
from aavalid.sources.query.totals_sql import ENTRY_TIME, EXPERIMENT_NUMBER, TotalsSql
from aavalid.sources.query.value_sql import (
    HISTORY,
    POPULATION,
    ROWS,
    TIME,
    SelectList,
    ValueSql,
    alias,
    differs,
    flag,
    literal,
    rounded_down,
)

_ENTRIES = "aavalid_entries AS n"
_ENTRANT = "n.aavalid_entrant"


def per_unit_sql(values: ValueSql, parts: Sequence[Part]) -> str:
    """The parts, in order, under the names that `alias` gives."""
    layout = values.layout
    if not layout.has_events:
        return f"SELECT {_aliased([values.readable(part) for part in parts])} FROM {ROWS} AS r"
    needs_entries = layout.population is not None or any(part.scope.counts_from_entry for part in parts)
    return (_FromEntries if needs_entries else _FromEvents)(values, parts).select()


def _aliased(columns: list[str]) -> str:
    return ", ".join(f"{column} AS {alias(place)}" for place, column in enumerate(columns))


class _FromEvents:
    """Every ID that has an event. A row that breaks a rule is kept, so that it can mark the result as broken."""

    def __init__(self, values: ValueSql, parts: Sequence[Part]) -> None:
        self._values, self._layout, self._parts = values, values.layout, parts
        splits = sorted((part for part in parts if part.role in ("day", "event")), key=lambda part: part.role)
        self._totals = TotalsSql(values, "t", splits)
        self._is_broken = f"{values.present(self._layout.id_part)} IS NULL"
        if self._layout.timeline:
            self._is_broken += f" OR r.{TIME} IS NULL"

    def select(self) -> str:
        columns = _aliased([self._column(part) for part in self._parts])
        rows, timeline = f"{ROWS} AS r", self._layout.timeline
        if timeline:
            counts = f"r.{TIME} < {timeline.end_time}"
            if timeline.period and timeline.washout:
                period_start = rounded_down(f"r.{TIME}", timeline.period.seconds * SECOND)
                counts += f" AND r.{TIME} >= {period_start} + {timeline.washout.seconds * SECOND}"
            rows += f" WHERE ({counts}) OR {self._is_broken}"
        return f"WITH {self._totals.steps(rows)} SELECT {columns} FROM {self._totals.table} AS t"

    def _column(self, part: Part) -> str:
        if part.role == "broken":
            return self._totals.any_row(self._is_broken)
        total = self._totals.total(part)
        return self._values.readable(part, total) if part.role == "id" else total


class _FromEntries(_FromEvents):
    """Every ID that entered, with its events from then on. With no population, the events stand in for one."""

    def __init__(self, values: ValueSql, parts: Sequence[Part]) -> None:
        super().__init__(values, parts)
        assert self._layout.timeline is not None, "an entry needs times"
        self._timeline = self._layout.timeline
        self._entries, self._summary = SelectList("n"), SelectList("s")
        self._before = TotalsSql(values, "b")
        self._entrant = self._layout.entered_id()
        self._table, name = (POPULATION, "p") if self._entrant.in_population else (ROWS, "r")
        self._name, self._time = name, f"{name}.{TIME}"
        self._is_broken_entry = f"{values.present(self._entrant)} IS NULL OR {self._time} IS NULL"
        self._end = "n.aavalid_end" if self._timeline.experiments else str(self._timeline.end_time)

    def select(self) -> str:
        columns = _aliased([self._column(part) for part in self._parts])
        event_id = self._values.raw(self._layout.id_part)
        events = f"""{ROWS} AS r LEFT JOIN {_ENTRIES} ON {event_id} = {_ENTRANT}
            WHERE (n.aavalid_entered = 1 AND r.{TIME} >= {ENTRY_TIME} AND r.{TIME} < {self._end})
            OR {self._is_broken}"""
        steps = f"aavalid_entries AS ({self._entries_sql()}), {self._totals.steps(events)}"
        joins = f"LEFT JOIN {self._totals.table} AS t ON {self._same_unit(self._totals)}"
        if any(part.scope.before for part in self._parts):
            earlier = f"{HISTORY} AS r JOIN {_ENTRIES} ON {event_id} = {_ENTRANT} WHERE r.{TIME} < {ENTRY_TIME}"
            steps += f", {self._before.steps(earlier)}"
            joins += f" LEFT JOIN {self._before.table} AS b ON {self._same_unit(self._before)}"
        if summary := str(self._summary).removeprefix(","):
            joins += f" CROSS JOIN (SELECT {summary} FROM {self._totals.table} AS t) AS s"
        return f"WITH {steps} SELECT {columns} FROM {_ENTRIES} {joins}"

    def _entries_sql(self) -> str:
        entrant, entry = self._values.raw(self._entrant), f"MIN({self._time})"
        if self._timeline.dates_only:  # or the events of each ID's first day would all seem to precede its entry
            entry = rounded_down(entry, DAY)
        columns = f"{entrant} AS aavalid_entrant, {entry} AS aavalid_entry, 1 AS aavalid_entered {self._entries}"
        if not (spans := self._timeline.experiments):
            return f"""
                SELECT {columns} FROM {self._table} AS {self._name}
                WHERE {self._time} < {self._end} OR {self._is_broken_entry} GROUP BY {entrant}"""
        assert self._layout.population is not None, "experiments come from an exposure table"
        name = Part("value", population_column("experiment", self._layout.population), in_population=True)
        numbers = " ".join(f"WHEN {literal(span.name)} THEN {number}" for number, span in enumerate(spans))
        start, end = (
            f"CASE p.aavalid_number {' '.join(f'WHEN {n} THEN {day_number(day) * DAY}' for n, day in days)} END"
            for days in (enumerate(span.start for span in spans), enumerate(span.end for span in spans))
        )
        # An exposure with no ID or no time is reported by the check of its own experiment, and fails no other.
        return f"""
            SELECT p.aavalid_number AS aavalid_experiment, MIN({end}) AS aavalid_end, {columns} FROM (
                SELECT p.*, CASE CAST({self._values.raw(name)} AS VARCHAR) {numbers} END AS aavalid_number
                FROM {POPULATION} AS p
            ) AS p WHERE {self._time} >= {start} AND {self._time} < {end} AND NOT ({self._is_broken_entry})
            GROUP BY p.aavalid_number, {entrant}"""

    def _same_unit(self, totals: TotalsSql) -> str:
        same = f"{_ENTRANT} = {totals.key(self._layout.id_part)}"
        return f"{same} AND {EXPERIMENT_NUMBER} = {totals.key(EXPERIMENT)}" if self._timeline.experiments else same

    def _column(self, part: Part) -> str:
        if part.role == "broken":
            return self._may_be_broken()
        if part.role == "experiment":
            return EXPERIMENT_NUMBER
        if part.role == "id":
            return self._values.readable(part, _ENTRANT)
        if part.role == "entry":
            return ENTRY_TIME
        if part.role == "open":
            return flag(f"{ENTRY_TIME} + {part.scope.settling_time} >= {self._end}")
        if part.in_population:
            value = self._values.comparable(part)
            least = f"MIN({value})"
            varies = differs(least, f"MAX({value})", f"COUNT({value})", "COUNT(*)")
            return f"n.{self._entries.add(least if part.role == 'value' else varies)}"
        return (self._before if part.scope.before else self._totals).total(part)

    def _may_be_broken(self) -> str:
        signs = [f"n.{self._entries.add(f'MAX({flag(self._is_broken_entry)})')} = 1"]
        if self._entrant.in_population:
            # The join loses an event with no ID, so those are looked for among all the totals.
            broken = self._summary.add(f"MAX({self._totals.any_row(self._is_broken)})")
            signs += [f"s.{self._summary.add('COUNT(*)')} = 0", f"s.{broken} = 1"]
            if not self._timeline.dates_only:
                is_timed = self._totals.any_row(f"r.{TIME} > {rounded_down(f'r.{TIME}', DAY)}")
                any_timed = self._summary.add(f"MAX({is_timed})")
                signs.append(f"(s.{any_timed} = 0 AND {ENTRY_TIME} > {rounded_down(ENTRY_TIME, DAY)})")
        return flag(" OR ".join(signs))
