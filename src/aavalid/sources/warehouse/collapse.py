"""Has the warehouse collapse equal rows, for each metric's columns apart, in one pass."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.model.settings import MetricSettings
from aavalid.sources.query.dialect import Dialect
from aavalid.sources.query.layout import BROKEN, IDS, Layout, Part
from aavalid.sources.query.unit_query import UnitQuery
from aavalid.sources.query.value_sql import alias
from aavalid.sources.values.unit_table import UnitTable


class Collapse:
    """`ids` are not grouped: one ID stands for each collapsed row."""

    def __init__(self, layout: Layout, metrics: Iterable[MetricSettings], ids: list[Part], dialect: Dialect) -> None:
        part_sets = list({frozenset(parts): parts for parts in map(layout.parts, metrics)}.values())
        parts = list(dict.fromkeys(part for members in part_sets for part in members))
        self.query, self._ids = UnitQuery(layout, [*ids, *parts], [], reads_ids=False), ids
        # Largest first: the first set whose columns are all grouped is then the row's own.
        self._sets = sorted(part_sets, key=len, reverse=True) if dialect.has_grouping_sets else [parts]

    def select(self, per_unit_sql: str) -> str:
        """The query's parts in order, then the number of IDs, then the number of the row's set."""
        names = {part: alias(place) for place, part in enumerate(self.query.parts)}
        forms = {"id": "MIN(CAST({0} AS VARCHAR)) AS {0}_least", BROKEN.role: "MAX({0}) AS {0}_any"}
        columns = [forms.get(part.role, "{}").format(name) for part, name in names.items()]
        # A switchback's period stays grouped, so that it is the period of the ID beside it.
        sets = [[names[part] for part in [*parts, *self._ids[1:]]] for parts in self._sets]
        set_number, grouping = "0", ", ".join(sets[0])
        if len(sets) > 1:
            tests = [" + ".join(f"GROUPING({name})" for name in members) for members in sets]
            set_number = f"CASE {' '.join(f'WHEN {test} = 0 THEN {number}' for number, test in enumerate(tests))} END"
            grouping = "GROUPING SETS (" + ", ".join(f"({', '.join(members)})" for members in sets) + ")"
        return f"""
            SELECT {", ".join(columns)}, COUNT(*) AS aavalid_count, {set_number} AS aavalid_set
            FROM ({per_unit_sql}) AS aavalid_ids GROUP BY {grouping}"""

    def tables(self, result: pa.Table) -> list[UnitTable]:
        columns = dict(zip([*self.query.parts, IDS], result.columns[:-1], strict=True))
        rows = [pc.equal(result.columns[-1].cast(pa.int64()), number) for number in range(len(self._sets))]
        return [
            UnitTable({part: columns[part].filter(chosen) for part in [*parts, *self._ids, IDS]})
            for parts, chosen in zip(self._sets, rows, strict=True)
        ]
