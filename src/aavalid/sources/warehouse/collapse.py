"""Has the warehouse collapse equal rows, for each metric's columns apart, in one pass."""

import pyarrow as pa
import pyarrow.compute as pc

from aavalid.sources.data.layout import IDS, Part
from aavalid.sources.data.per_id_sql import alias

_WITHOUT_GROUPING_SETS = ("sqlite", "mysql")


class Collapse:
    def __init__(self, parts: list[Part], part_sets: list[list[Part]], dialect: str) -> None:
        self._parts = parts
        self._ids = [part for part in parts if part.role == "id"]
        if dialect in _WITHOUT_GROUPING_SETS:
            part_sets = [[part for part in parts if part.role != "id"]]
        # Largest first: the first set whose columns are all grouped is then the row's own.
        self._sets = sorted(part_sets, key=len, reverse=True)

    def select(self, per_id_sql: str) -> str:
        """The parts in order, then the number of IDs, then the number of the row's set."""
        names = {part: alias(place) for place, part in enumerate(self._parts)}
        columns = [f"MIN(CAST({name} AS VARCHAR))" if part in self._ids else name for part, name in names.items()]
        sets = [[names[part] for part in parts] for parts in self._sets]
        set_number, grouping = "0", ", ".join(sets[0])
        if len(sets) > 1:
            tests = [" + ".join(f"GROUPING({name})" for name in members) for members in sets]
            set_number = f"CASE {' '.join(f'WHEN {test} = 0 THEN {number}' for number, test in enumerate(tests))} END"
            grouping = "GROUPING SETS (" + ", ".join(f"({', '.join(members)})" for members in sets) + ")"
        return f"""
            SELECT {", ".join(columns)}, COUNT(*) AS aavalid_count, {set_number} AS aavalid_set
            FROM ({per_id_sql}) AS aavalid_ids GROUP BY {grouping}"""

    def tables(self, result: pa.Table) -> tuple[dict[Part, pa.ChunkedArray], ...]:
        columns = dict(zip([*self._parts, IDS], result.columns[:-1], strict=True))
        rows = [pc.equal(result.columns[-1].cast(pa.int64()), number) for number in range(len(self._sets))]
        return tuple(
            {part: columns[part].filter(chosen) for part in [*parts, *self._ids, IDS]}
            for parts, chosen in zip(self._sets, rows, strict=True)
        )
