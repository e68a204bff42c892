"""The statement that gives a row per ID: who entered, and the totals of their events."""

from collections.abc import Sequence

from aavalid.sources.data.id_checks import entered_id
from aavalid.sources.data.totals_sql import ENTRY_TIME, TotalsSql
from aavalid.sources.query.layout import Part
from aavalid.sources.query.timeline import DAY, SECOND, Timeline, day_number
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
    rounded_down,
)

_ENTRIES = "aavalid_entries AS n"
_ENTRANT = "n.aavalid_entrant"


def per_id_sql(values: ValueSql, parts: Sequence[Part]) -> str:
    """The parts, in order, under the names that `alias` gives."""
    layout = values.layout
    if not layout.has_events:
        return f"SELECT {_aliased([values.readable(part) for part in parts])} FROM {ROWS} AS r"
    needs_entries = layout.population is not None or any(part.scope.counts_from_entry for part in parts)
    return (_FromEntries if needs_entries else _FromEvents)(values, parts).select()


def _aliased(columns: list[str]) -> str:
    return ", ".join(f"{column} AS {alias(place)}" for place, column in enumerate(columns))


class _FromEvents:
    """Every ID that has an event. A row that breaks a rule is kept, so that it can mark the result as suspect."""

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
            counts = f"r.{TIME} < {_end(timeline)}"
            if timeline.period and timeline.washout:
                period_start = rounded_down(f"r.{TIME}", timeline.period.seconds * SECOND)
                counts += f" AND r.{TIME} >= {period_start} + {timeline.washout.seconds * SECOND}"
            rows += f" WHERE ({counts}) OR {self._is_broken}"
        return f"WITH {self._totals.steps(rows)} SELECT {columns} FROM {self._totals.table} AS t"

    def _column(self, part: Part) -> str:
        if part.role == "suspect":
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
        self._entrant = entered_id(self._layout)
        self._table, name = (POPULATION, "p") if self._entrant.in_population else (ROWS, "r")
        self._name, self._time = name, f"{name}.{TIME}"
        self._is_broken_entry = f"{values.present(self._entrant)} IS NULL OR {self._time} IS NULL"

    def select(self) -> str:
        columns = _aliased([self._column(part) for part in self._parts])
        event_id, entrant = self._values.raw(self._layout.id_part), self._values.raw(self._entrant)
        end, entry = _end(self._timeline), f"MIN({self._time})"
        if self._timeline.dates_only:  # or the events of each ID's first day would all seem to precede its entry
            entry = rounded_down(entry, DAY)
        events = f"""{ROWS} AS r LEFT JOIN {_ENTRIES} ON {event_id} = {_ENTRANT}
            WHERE (n.aavalid_entered = 1 AND r.{TIME} >= {ENTRY_TIME} AND r.{TIME} < {end}) OR {self._is_broken}"""
        steps = f"""
            aavalid_entries AS (
                SELECT {entrant} AS aavalid_entrant, {entry} AS aavalid_entry, 1 AS aavalid_entered {self._entries}
                FROM {self._table} AS {self._name} WHERE {self._time} < {end} OR {self._is_broken_entry}
                GROUP BY {entrant}
            ), {self._totals.steps(events)}"""
        joins = f"LEFT JOIN {self._totals.table} AS t ON {_ENTRANT} = {self._totals.id}"
        if any(part.scope.before for part in self._parts):
            earlier = f"{HISTORY} AS r JOIN {_ENTRIES} ON {event_id} = {_ENTRANT} WHERE r.{TIME} < {ENTRY_TIME}"
            steps += f", {self._before.steps(earlier)}"
            joins += f" LEFT JOIN {self._before.table} AS b ON {_ENTRANT} = {self._before.id}"
        if summary := str(self._summary).removeprefix(","):
            joins += f" CROSS JOIN (SELECT {summary} FROM {self._totals.table} AS t) AS s"
        return f"WITH {steps} SELECT {columns} FROM {_ENTRIES} {joins}"

    def _column(self, part: Part) -> str:
        if part.role == "suspect":
            return self._suspect()
        if part.role == "id":
            return self._values.readable(part, _ENTRANT)
        if part.role == "entry":
            return ENTRY_TIME
        if part.role == "open":
            return flag(f"{ENTRY_TIME} + {part.scope.settling_time} >= {_end(self._timeline)}")
        if part.in_population:
            value = self._values.comparable(part)
            least = f"MIN({value})"
            varies = differs(least, f"MAX({value})", f"COUNT({value})", "COUNT(*)")
            return f"n.{self._entries.add(least if part.role == 'value' else varies)}"
        return (self._before if part.scope.before else self._totals).total(part)

    def _suspect(self) -> str:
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


def _end(timeline: Timeline) -> int:
    return day_number(timeline.end) * DAY
