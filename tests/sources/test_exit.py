"""A thread of Arrow's that frees Python's memory while the interpreter exits aborts the process."""

import numpy as np
import pyarrow as pa

from aavalid.sources.local_table import TABLE, local_table


def test_duckdb_scans_a_copy_of_the_memory_that_python_owns():
    values = np.arange(5.0)
    table = pa.table({"x": values})
    with local_table(table) as local:
        values[0] = 100
        assert table["x"][0].as_py() == 100
        assert local.run(f"SELECT SUM(c0) FROM {TABLE}").column(0).to_pylist() == [10]
