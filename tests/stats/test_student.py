import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from aavalid.stats.student import upper_tail


def test_the_tail_is_scipys_on_both_sides_of_every_limit():
    t = np.r_[np.linspace(-12, 12, 2_401), 1e-9, 35, 1e200, np.inf, -np.inf, np.nan]
    freedom = np.array(
        [0, 1, 2.5, 24.9, 25, 26, 27, 30, 35, 50, 80, 150, 300, 424.9, 425, 1e3, 1e5, 1e9, 1e18, 1e200, np.inf, np.nan]
    )[:, None]
    np.testing.assert_allclose(upper_tail(t, freedom), stats.t.sf(t, freedom), rtol=1e-11)


@given(st.floats(-11, 11), st.floats(1, 1e12))
def test_the_tail_is_scipys_anywhere(t, freedom):
    np.testing.assert_allclose(upper_tail(np.array([t]), np.array([freedom])), stats.t.sf(t, freedom), rtol=1e-11)
