"""The estimates of simulated A/A tests at their last look alone."""

from dataclasses import fields, replace
from typing import Any, cast

import numpy as np

from aavalid.stats.lifts import Arm
from aavalid.stats.limits import Effect
from aavalid.stats.measurements import LAST
from aavalid.stats.methods.arms import ArmReplicates
from aavalid.stats.methods.base import Estimates, Replicates


def last_estimates(replicates: Replicates, effect: Effect) -> Estimates:
    if isinstance(replicates, ArmReplicates):  # Cutting the arms down first saves comparing them at every look.
        replicates = replace(replicates, control=_last(replicates.control), treatment=_last(replicates.treatment))
    return keep_last_look(replicates.estimates(0.0, effect))


def keep_last_look(estimates: Estimates) -> Estimates:
    return cast(Estimates, _last(estimates))


def _last(value: Any) -> Any:
    """Cuts every array of (look, replicate) in it down to its last look."""
    if isinstance(value, Arm | Estimates):
        return type(value)(*(_last(getattr(value, each.name)) for each in fields(value)))
    if callable(value):
        return lambda: _last(value())
    if isinstance(value, tuple):
        return tuple(map(_last, value))
    return value[LAST:] if np.ndim(value) == 2 else value
