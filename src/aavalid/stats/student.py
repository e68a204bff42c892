"""The upper tail of Student's t. SciPy's takes seven times as long, which would be much of a small metric's time."""

import numpy as np
from scipy import special

from aavalid.stats.arrays import Floats

# Within these limits, Hill's (1970) expansion agrees with SciPy to eleven digits. Outside them, SciPy is used.
_FURTHEST = 10
_LEAST_FREEDOM, _FREEDOM_PER_SQUARED_T = 25, 4


@np.errstate(all="ignore")
def upper_tail(t: Floats, freedom: Floats) -> Floats:
    t, freedom = np.broadcast_arrays(t, freedom)
    a, squares = freedom - 0.5, t * t
    b, y = 48 * a * a, a * np.log1p(squares / freedom)
    stretch = 1 + (y + 3 - (((0.4 * y + 3.3) * y + 24) * y + 85.5) / (0.8 * y * y + 100 + b)) / b
    shares: Floats = special.ndtr(-np.copysign(stretch * np.sqrt(y), t))
    enough = _LEAST_FREEDOM + _FREEDOM_PER_SQUARED_T * squares
    others = ~((freedom >= enough) & (freedom < np.inf) & (squares <= _FURTHEST**2))
    shares[others] = special.stdtr(freedom[others], -t[others])
    return shares
