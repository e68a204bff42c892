"""Caps, taken from both arms pooled so that they treat the arms alike."""

from dataclasses import replace

import numpy as np

from aavalid.model.caps import Cap, Percentile
from aavalid.model.settings import MetricSettings
from aavalid.stats.arrays import Counts, Floats
from aavalid.stats.sample import Sample, percentile


def capped(sample: Sample, settings: MetricSettings, lift: float = 0.0) -> Sample:
    """A ratio's denominator is capped at its own percentiles too. A number is in the numerator's units alone.

    A treatment acts before the cap does, so a lift raises the values and leaves the caps.
    """
    caps, among_nonzero = (settings.lower_cap, settings.cap), settings.cap_among == "nonzero"
    denominators = sample.denominators
    if denominators is not None:
        lower, upper = (cap if isinstance(cap, Percentile) else None for cap in caps)
        denominators = _clipped(denominators, sample.counts, (lower, upper), among_nonzero, 0.0)
    values = _clipped(sample.values, sample.counts, caps, among_nonzero, lift)
    return replace(sample, values=values, denominators=denominators)


def _clipped(values: Floats, counts: Counts, caps: tuple[Cap, Cap], among_nonzero: bool, lift: float) -> Floats:
    lifted = values * (1 + lift) if lift else values
    if caps == (None, None) or not values.any():
        return lifted
    among = values != 0 if among_nonzero else slice(None)
    lower, upper = (
        percentile(values[among], counts[among], cap.share) if isinstance(cap, Percentile) else cap for cap in caps
    )
    clipped = np.clip(lifted, lower, upper)
    # A percentile of the buyers must not move the IDs that bought nothing.
    return np.where(values == 0, 0, clipped) if among_nonzero else clipped
