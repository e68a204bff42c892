"""The SQL that totals each unit's events."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from aavalid.sources.columns import holds_nan
from aavalid.sources.query.conditions import filter_column
from aavalid.sources.query.layout import DAYS, Part, Scope
from aavalid.sources.query.timeline import DAY, day_number
from aavalid.sources.query.value_sql import TIME, SelectList, ValueSql, differs, flag, floor_divided

EVENT_TIME = f"r.{TIME}"
IS_EVENT = "aavalid_is_event"
"""It is 0 in the row that stands for a unit's entry."""
_INPUT = re.compile(r'\b([rn])\.("(?:[^"]|"")*"|\w+)')
"""A column of the events or of the entries. Filters are columns by now, so no other text of a user's is in our SQL."""
_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_LIMB = 2**26
_SMALLEST_SCALE = 1e-250
"""The scale of a unit whose values are all zero, or nearly."""


class EventRows(NamedTuple):
    """The rows to total, which go by `r`."""

    rows: str
    """What follows FROM."""
    keys: dict[Part, str]
    """The SQL of each part that tells one unit from another."""
    entry: str
    """The time of the unit's entry, or a time whose least is that."""
    has_earlier: bool = False
    """Whether there are events from before the entry too. Only a pre-period's totals count those."""
    entries: str | None = None
    """The table `n` that `rows` is joined to, with a row per unit. It adds the units that have no event."""


class TotalsSql:
    """Gives a row per unit. With `splits` it gives a row per day or value of each, which holds the totals so far.

    Every total is made of sums, counts and extremes that are exact, so a unit's last row is the same either way.
    The totals at a unit's entry make a row of their own only if no event follows, or with `keeps_entry`.
    """

    def __init__(self, values: ValueSql, events: EventRows, splits: Sequence[Part], keeps_entry: bool) -> None:
        self._values, self._layout, self._source = values, values.layout, events
        self._inputs, self._ranges, self._events, self._groups, self._running = map(SelectList, "ivegr")
        self._unit = ", ".join(self._inputs.add(sql) for sql in events.keys.values())
        self._keys = {part: self._inputs.add(sql) for part, sql in events.keys.items()}
        self._keys |= {part: self._column(self._split_value(part)) for part in splits}
        order, self._where = [self._keys[part] for part in splits], ""
        self._is_step = None
        if splits and (events.has_earlier or events.entries):
            self._is_step = self._column(flag(" AND ".join(self._conditions(Scope()))))
            is_active = self._running.add(f"MAX({self._is_step}) OVER (PARTITION BY {self._unit})")
            order = [self._is_step, *order]
            self._where = "" if keeps_entry else f" WHERE t.{self._is_step} = t.{is_active}"
        self._order = ", ".join(dict.fromkeys(f"{key} NULLS FIRST" for key in order))

    def select(self, columns: str, steps: str = "") -> str:
        """The statement, once every total has been asked for. `steps` begin its WITH clause.

        Windows sort their whole rows, so each metric's columns are computed after them, from the few that are read.
        """
        keys = ", ".join(dict.fromkeys(filter(None, [*self._keys.values(), self._is_step])))
        inputs = f"SELECT 1 AS {IS_EVENT} {self._inputs} FROM {self._source.rows}"
        if self._source.entries:
            of_entries = _INPUT.sub(lambda found: "NULL" if found[1] == "r" else found[0], str(self._inputs))
            inputs += f" UNION ALL SELECT 0 AS {IS_EVENT} {of_entries} FROM {self._source.entries}"
        return f"""WITH {steps}
            aavalid_inputs AS ({inputs}),
            aavalid_ranges AS (SELECT * {self._ranges} FROM aavalid_inputs),
            aavalid_events AS (SELECT * {self._events} FROM aavalid_ranges),
            aavalid_groups AS (SELECT {keys} {self._groups} FROM aavalid_events GROUP BY {keys}),
            aavalid_totals AS (SELECT * {self._running} FROM aavalid_groups)
            SELECT {columns} FROM aavalid_totals AS t{self._where}"""

    def total(self, part: Part) -> str:
        if part.role == "id" and self._order and self._layout.kind(part) in ("text", "unknown"):
            return self._so_far("FIRST_VALUE", self._keys[part])  # A collation may take two spellings for one ID.
        if part in self._keys:
            return f"t.{self._keys[part]}"
        if part.role == "entry":
            return self.extreme("MIN", self._source.entry)
        if part.role in ("value", "varies"):
            return self._attribute(part)
        if part.role == "max_raw_value":
            return self.extreme("MAX", self._counted(part, self._values.raw(part)))
        if part.role == "infinite":
            return self._count(
                self._counted(part._replace(also_not_null=""), f"CASE WHEN {self._values.is_infinite(part)} THEN 1 END")
            )
        if part.role in ("events", "present"):
            return self._count(self._counted(part, self._values.present(part) if part.column else "1"))
        if part.role == "distinct":
            return self._distinct(part)
        return self._of_numbers(part)

    def extreme(self, function: str, value: str) -> str:
        """The MIN or MAX over a unit's events and its entry, in which the events' columns are NULL."""
        return self._aggregate(function, self._column(value))

    def _from_inputs(self, value: str) -> str:
        return _INPUT.sub(lambda found: self._inputs.add(found[0]), value)

    def _column(self, value: str) -> str:
        return self._events.add(self._from_inputs(value))

    def _split_value(self, part: Part) -> str:
        return self._counted(part, floor_divided(EVENT_TIME, DAY) if part == DAYS else self._values.finite(part))

    def _counted(self, part: Part, value: str) -> str:
        """The value, or NULL for an event that doesn't count."""
        conditions = self._conditions(part.scope)
        if part.also_not_null:
            conditions.append(f"{self._values.present(Part('value', part.also_not_null))} IS NOT NULL")
        return f"CASE WHEN {' AND '.join(conditions)} THEN {value} END" if conditions else value

    def _conditions(self, scope: Scope) -> list[str]:
        conditions = [f"r.{filter_column(sql)} = 1" for sql in scope.filters]
        first, last = scope.bounds
        if first or self._source.has_earlier or self._source.entries:
            conditions.append(f"{EVENT_TIME} - {self._source.entry} >= {first}")
        if last is not None:
            conditions.append(f"{EVENT_TIME} - {self._source.entry} < {last}")
        # Another metric's longer pre-period may have brought earlier events, which must not change this one.
        if scope.before and self._layout.timeline and (start := self._layout.timeline.start):
            conditions.append(f"{EVENT_TIME} >= {day_number(start) * DAY + first}")
        return conditions

    def _attribute(self, part: Part) -> str:
        value = self._counted(part, self._values.comparable(part))
        least = self.extreme("MIN", value)
        if part.role == "value":
            return least
        return differs(least, self.extreme("MAX", value), self._count(value), self._count(self._counted(part, "1")))

    def _of_numbers(self, part: Part) -> str:
        number = self._counted(part, self._values.finite(part))
        if part.role == "squares":
            return self._squares(number)
        value = self._column(number)
        if part.role == "max":
            return self._aggregate("MAX", value)
        if part.role == "any":
            return self._aggregate("MAX", flag(f"{value} <> 0"))
        if self._layout.kind(part) in ("integer", "decimal", "boolean"):
            return self._aggregate("SUM", value)
        return self._float_sum(value, self._over_unit(f"MAX(ABS({number}))"))

    def _count(self, value: str) -> str:
        return self._whole_sum(f"COUNT({self._column(value)})")

    def _distinct(self, part: Part) -> str:
        """Each value counts on the first row that has it, which with looks is on its first day.

        Planners give each COUNT(DISTINCT) a pass of its own. Here the metrics of a column share one sort.
        """
        value = self._values.comparable(part)
        is_float = holds_nan(self._layout.type(part)) or self._layout.kind(part) == "interval"
        as_text = is_float and not self._values.dialect.partitions_by_floats
        key = f"CAST({value} + 0 AS VARCHAR)" if as_text else value  # -0.0 + 0 is 0.0.
        counted = self._counted(part, value)
        rows = f"PARTITION BY {self._unit}, {key} ORDER BY {EVENT_TIME if DAYS in self._keys else key} {_SO_FAR}"
        seen = self._ranges.add(self._from_inputs(f"COUNT({counted}) OVER ({rows})"))
        return self._whole_sum(f"COUNT(CASE WHEN {seen} = 1 THEN {self._column(counted)} END)")

    def _whole_sum(self, count: str) -> str:
        """A running sum of counts would otherwise be a decimal, which is twice as wide."""
        total = self._so_far("SUM", self._groups.add(count))
        return f"CAST({total} AS BIGINT)" if self._order else total

    def _aggregate(self, function: str, value: str) -> str:
        return self._so_far(function, self._groups.add(f"{function}({value})"))

    def _so_far(self, function: str, column: str) -> str:
        if self._order:
            rows = f"PARTITION BY {self._unit} ORDER BY {self._order} {_SO_FAR}"
            column = self._running.add(f"{function}({column}) OVER ({rows})")
        return f"t.{column}"

    def _over_unit(self, aggregate: str) -> str:
        return self._ranges.add(f"{self._from_inputs(aggregate)} OVER (PARTITION BY {self._unit})")

    def _float_sum(self, value: str, bound: str) -> str:
        """A sum that is the same in any order, which SUM of floats is not (after Demmel and Nguyen's pre-rounding).

        Each value is cut into three whole numbers of 26 bits, scaled by the unit's largest value. Those add exactly.
        """
        bound = f"CASE WHEN {bound} > {_SMALLEST_SCALE} THEN {bound} ELSE {_SMALLEST_SCALE} END"
        exponent = f"CEIL(LN({bound}) / LN(CAST(2 AS DOUBLE)))"
        scale = self._events.add(f"POWER(CAST(2 AS DOUBLE), {exponent} - 26)")
        high, middle, low = (f"ROUND({value} / {scale} * {_LIMB**power})" for power in range(3))
        limbs = (high, f"{middle} - {high} * {_LIMB}", f"{low} - {middle} * {_LIMB}")
        highs, middles, lows = (self._aggregate("SUM", limb) for limb in limbs)
        return f"((({lows} / {_LIMB} + {middles}) / {_LIMB} + {highs}) * t.{self._groups.add(f'MAX({scale})')})"

    def _squares(self, number: str) -> str:
        """Distances are taken from the ID's least event, so that a large mean costs no digits."""
        value = f"CAST({number} AS DOUBLE)"
        least, column = self._over_unit(f"MIN({value})"), self._column(value)
        distance, span = f"({column} - {least})", f"({self._over_unit(f'MAX({value})')} - {least})"
        total = self._float_sum(distance, span)
        squares = self._float_sum(f"{distance} * {distance}", f"{span} * {span}")
        return f"{squares} - {total} / NULLIF({self._whole_sum(f'COUNT({column})')}, 0) * {total}"
