"""The SQL that totals each unit's events."""

from collections.abc import Sequence

from aavalid.sources.columns import holds_nan
from aavalid.sources.query.conditions import filter_column
from aavalid.sources.query.layout import DAYS, Part, Scope
from aavalid.sources.query.timeline import DAY, SECOND, day_number
from aavalid.sources.query.value_sql import TIME, SelectList, ValueSql, differs, flag, floor_divided

ENTRY_TIME, EXPERIMENT_NUMBER = "n.aavalid_entry", "n.aavalid_experiment"
_EVENT_TIME = f"r.{TIME}"
_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
_LIMB = 2**26
_SMALLEST_SCALE = 1e-250
"""The scale of a unit whose values are all zero, or nearly."""


class TotalsSql:
    """Gives a row per unit. With `splits` it gives a row per day or value of each, which holds the totals so far.

    Every total is made of sums, counts and extremes that are exact, so a unit's last row is the same either way.
    """

    def __init__(self, values: ValueSql, name: str, splits: Sequence[Part] = ()) -> None:
        self._values, self._layout, self._name = values, values.layout, name
        self._events, self._ranges, self._scaled, self._groups, self._running = (SelectList(name + s) for s in "evugr")
        self._keys = {part: self._events.add(self._key_value(part)) for part in [*self._layout.key_parts, *splits]}
        self._unit = ", ".join(self._keys[part] for part in self._layout.key_parts)
        self._order = ", ".join(dict.fromkeys(f"{self._keys[part]} NULLS FIRST" for part in splits))
        self.table = f"aavalid_{name}_totals"

    def steps(self, rows: str) -> str:
        """For a WITH clause, once every total has been asked for. `rows` is what follows FROM."""
        name, keys = f"aavalid_{self._name}", ", ".join(dict.fromkeys(self._keys.values()))
        return f"""
            {name}_events AS (SELECT {str(self._events).removeprefix(",")} FROM {rows}),
            {name}_ranges AS (SELECT * {self._ranges} FROM {name}_events),
            {name}_scaled AS (SELECT * {self._scaled} FROM {name}_ranges),
            {name}_groups AS (SELECT {keys} {self._groups} FROM {name}_scaled GROUP BY {keys}),
            {self.table} AS (SELECT * {self._running} FROM {name}_groups)"""

    def key(self, part: Part) -> str:
        return f"{self._name}.{self._keys[part]}"

    def total(self, part: Part) -> str:
        if part.role == "id" and self._order and self._layout.kind(part) in ("text", "unknown"):
            return self._so_far("FIRST_VALUE", self._keys[part])  # A collation may take two spellings for one ID.
        if part in self._keys:
            return self.key(part)
        if part.role == "entry":
            return self._extreme("MIN", _EVENT_TIME)
        if part.role in ("value", "varies"):
            return self._attribute(part)
        if part.role == "max_raw_value":
            return self._extreme("MAX", self._counted(part, self._values.raw(part)))
        if part.role == "infinite":
            return self._count(
                self._counted(part._replace(also_not_null=""), f"CASE WHEN {self._values.is_infinite(part)} THEN 1 END")
            )
        if part.role in ("events", "present"):
            return self._count(self._counted(part, self._values.present(part) if part.column else "1"))
        if part.role == "distinct":
            return self._distinct(part)
        return self._of_numbers(part)

    def any_row(self, condition: str) -> str:
        """1 if any event of this row meets the condition. It doesn't carry over to the unit's later rows."""
        return self._greatest(self._events.add(flag(condition)))

    def _extreme(self, function: str, value: str) -> str:
        return self._aggregate(function, self._events.add(value))

    def _greatest(self, value: str) -> str:
        return f"{self._name}.{self._groups.add(f'MAX({value})')}"

    def _key_value(self, part: Part) -> str:
        if part.role == "id":
            return self._values.raw(part)
        if part.role == "experiment":
            return EXPERIMENT_NUMBER
        if part.role == "event":
            return self._counted(part, self._values.finite(part))
        timeline = self._layout.timeline
        assert timeline is not None, "days and periods need times"
        return floor_divided(_EVENT_TIME, timeline.period.seconds * SECOND if part != DAYS and timeline.period else DAY)

    def _counted(self, part: Part, value: str) -> str:
        """The value, or NULL for an event that doesn't count."""
        conditions = self._conditions(part.scope)
        if part.also_not_null:
            conditions.append(f"{self._values.present(Part('value', part.also_not_null))} IS NOT NULL")
        return f"CASE WHEN {' AND '.join(conditions)} THEN {value} END" if conditions else value

    def _conditions(self, scope: Scope) -> list[str]:
        conditions = [f"r.{filter_column(sql)} = 1" for sql in scope.filters]
        first, last = scope.bounds
        if first:
            conditions.append(f"{_EVENT_TIME} - {ENTRY_TIME} >= {first}")
        if last is not None:
            conditions.append(f"{_EVENT_TIME} - {ENTRY_TIME} < {last}")
        # Another metric's longer pre-period may have brought earlier events, which must not change this one.
        if scope.before and self._layout.timeline and (start := self._layout.timeline.start):
            conditions.append(f"{_EVENT_TIME} >= {day_number(start) * DAY + first}")
        return conditions

    def _attribute(self, part: Part) -> str:
        value = self._values.comparable(part)
        least, rows = self._extreme("MIN", value), self._count("1")
        if part.role == "varies":
            return differs(least, self._extreme("MAX", value), self._count(value), rows)
        return f"CASE WHEN {rows} > 0 THEN {least} END"  # where an outer join finds no row, ClickHouse gives 0 or ''

    def _of_numbers(self, part: Part) -> str:
        value = self._events.add(self._counted(part, self._values.finite(part)))
        if part.role == "squares":
            return self._squares(value)
        if part.role == "max":
            return self._aggregate("MAX", value)
        if part.role == "any":
            return self._aggregate("MAX", flag(f"{value} <> 0"))
        if self._layout.kind(part) in ("integer", "decimal", "boolean"):
            return self._aggregate("SUM", value)
        return self._float_sum(value, self._over_unit(f"MAX(ABS({value}))"))

    def _count(self, value: str) -> str:
        return self._whole_sum("COUNT(*)" if value == "1" else f"COUNT({self._events.add(value)})")

    def _distinct(self, part: Part) -> str:
        """Each value counts on the first row that has it, which with looks is on its first day.

        Planners give each COUNT(DISTINCT) a pass of its own. Here the metrics of a column share one sort.
        """
        value = self._values.comparable(part)
        is_float = holds_nan(self._layout.type(part)) or self._layout.kind(part) == "interval"
        as_text = is_float and not self._values.dialect.partitions_by_floats
        key = self._events.add(f"CAST({value} + 0 AS VARCHAR)" if as_text else value)  # -0.0 + 0 is 0.0.
        counted = self._events.add(self._counted(part, value))
        rows = f"PARTITION BY {self._unit}, {key} ORDER BY {self._keys.get(DAYS, key)} {_SO_FAR}"
        seen = self._ranges.add(f"COUNT({counted}) OVER ({rows})")
        return self._whole_sum(f"COUNT(CASE WHEN {seen} = 1 THEN {counted} END)")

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
        return f"{self._name}.{column}"

    def _over_unit(self, aggregate: str) -> str:
        return self._ranges.add(f"{aggregate} OVER (PARTITION BY {self._unit})")

    def _float_sum(self, value: str, bound: str) -> str:
        """A sum that is the same in any order, which SUM of floats is not (after Demmel and Nguyen's pre-rounding).

        Each value is cut into three whole numbers of 26 bits, scaled by the unit's largest value. Those add exactly.
        """
        bound = f"CASE WHEN {bound} > {_SMALLEST_SCALE} THEN {bound} ELSE {_SMALLEST_SCALE} END"
        exponent = f"CEIL(LN({bound}) / LN(CAST(2 AS DOUBLE)))"
        scale = self._scaled.add(f"POWER(CAST(2 AS DOUBLE), {exponent} - 26)")
        high, middle, low = (f"ROUND({value} / {scale} * {_LIMB**power})" for power in range(3))
        limbs = (high, f"{middle} - {high} * {_LIMB}", f"{low} - {middle} * {_LIMB}")
        highs, middles, lows = (self._aggregate("SUM", limb) for limb in limbs)
        return f"((({lows} / {_LIMB} + {middles}) / {_LIMB} + {highs}) * {self._greatest(scale)})"

    def _squares(self, column: str) -> str:
        """Distances are taken from the ID's least event, so that a large mean costs no digits."""
        value = f"CAST({column} AS DOUBLE)"
        least = self._over_unit(f"MIN({value})")
        distance, span = f"({value} - {least})", f"({self._over_unit(f'MAX({value})')} - {least})"
        total = self._float_sum(distance, span)
        squares = self._float_sum(f"{distance} * {distance}", f"{span} * {span}")
        return f"{squares} - {total} / NULLIF({self._whole_sum(f'COUNT({column})')}, 0) * {total}"
