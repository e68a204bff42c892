"""Names for the array types, and the one reduction that is used everywhere."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]
Words = NDArray[np.uint64]
Positions = NDArray[np.intp]
Rows = slice | Positions


def dot(*factors: Floats | Counts) -> float:
    """The sum of the products. It avoids BLAS, whose rounding depends on its number of threads."""
    return float(np.einsum(",".join("i" * len(factors)), *factors))
