import numpy as np
import pytest

from aavalid import SettingsError, validate

QUICK = {"simulations": 100, "diagnose": False}
SPEND = np.random.default_rng(0).gamma(4, 5, 400)


@pytest.mark.parametrize("name", ["account", "Member", "device", "AccountName"])
def test_a_bare_name_is_an_id_if_it_has_many_levels_and_a_kind_if_it_has_few(name):
    with pytest.raises(SettingsError, match=rf"{name} repeats \(40 IDs in 400 rows\)"):
        validate({name: [f"k{row % 40}" for row in range(400)], "spend": SPEND}, **QUICK)
    (result,) = validate({name: [f"k{row % 3}" for row in range(400)], "spend": SPEND}, **QUICK)
    assert result.ids == 400


def test_device_models_may_repeat_beside_a_persons_id():
    frame = {"user_id": np.arange(400), "device": [f"model {row % 40}" for row in range(400)], "spend": SPEND}
    assert validate(frame, **QUICK)[0].ids == 400
