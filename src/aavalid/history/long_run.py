"""Averages a series' rates over past windows that don't overlap, since few nights contain a rare outlier."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from aavalid.history.upgrades import oldest_comparable_rules
from aavalid.model.rates import BROKEN_VERDICTS
from aavalid.model.results import Result
from aavalid.model.tracked import FEWEST_WINDOWS, LongRun

_RATES = ("false_positive_rate", "lower_rate", "higher_rate")
_DAYS_PER_SERIES = 2**32  # More than any date or window, so that a series and a date fit in one sortable number.

_RowNumbers = NDArray[np.int64]


def long_runs(
    nights: pa.Table, results: Mapping[int, Result], load: Callable[[set[int]], Mapping[int, Result]]
) -> dict[int, LongRun]:
    """For `results`, which are by their row of `nights`. `load` gives stored results by their ID.

    A source with no `window_days` has no long run, since its windows may all overlap.
    """
    has_window = pc.and_(nights["judged"], pc.is_valid(nights["window_days"])).to_numpy()
    rows = np.array([row for row in results if has_window[row]], dtype=np.int64)
    if not len(rows):
        return {}
    rates = np.column_stack([nights[name].to_numpy() for name in _RATES])
    is_broken = pc.is_in(nights["verdict"], pa.array(BROKEN_VERDICTS)).to_numpy()
    is_conservative = is_broken & pc.fill_null(pc.equal(nights["failure"], "conservative"), False).to_numpy()
    counts = np.column_stack([np.ones(len(nights)), is_broken, is_conservative, ~np.isnan(rates[:, 0])])
    values = np.column_stack([counts, np.nan_to_num(rates)])

    alphas = np.array([results[row].alpha for row in rows.tolist()])
    oldest_rules = np.array([oldest_comparable_rules(results[row]) for row in rows.tolist()])
    rules = nights["rules_version"].to_numpy()
    totals = np.zeros((len(rows), values.shape[1]))
    worst, worst_error = np.full(len(rows), -1), np.full(len(rows), -1.0)
    for places, windows in _steps_back(_window_before(nights, has_window), rows):
        is_comparable = rules[windows] >= oldest_rules[places]
        counted, window = places[is_comparable], windows[is_comparable]
        totals[counted] += values[window]
        errors = np.where(is_broken[window], np.nan_to_num(np.abs(rates[window, 0] - alphas[counted])), -1)
        is_worse = errors > worst_error[counted]
        worst[counted[is_worse]], worst_error[counted[is_worse]] = window[is_worse], errors[is_worse]

    found = {row: _long_run(results[row], total) for row, total in zip(rows.tolist(), totals.tolist(), strict=True)}
    worst_ids = nights["result_id"].to_numpy()[worst].tolist()
    hidden = {
        row: worst_id
        for row, worst_id in zip(found, worst_ids, strict=True)
        if found[row].is_broken and not results[row].is_metric_broken
    }
    stored = load(set(hidden.values()))
    for row, worst_id in hidden.items():
        if remedies := stored[worst_id].without_peeking().remedies:
            found[row] = replace(found[row], remedy=remedies[0], remedy_as_of=stored[worst_id].as_of)
    return found


def _window_before(nights: pa.Table, has_window: NDArray[np.bool_]) -> _RowNumbers:
    """For each row, the newest one of its series and definition whose window ends by the time its own starts, or -1."""
    rows = np.flatnonzero(has_window)
    usable = nights.select(["series_and_definition", "as_of", "window_days"]).take(rows)
    _, series = np.unique(usable["series_and_definition"].to_numpy(), return_inverse=True)
    ends = series * _DAYS_PER_SERIES + usable["as_of"].to_numpy().astype(np.int64)
    order = np.argsort(ends)
    places = np.searchsorted(ends[order], ends - usable["window_days"].to_numpy(), side="right") - 1
    earlier = order[places]
    before = np.full(len(nights), -1)
    before[rows] = np.where((places >= 0) & (series[earlier] == series), rows[earlier], -1)
    return before


def _steps_back(window_before: _RowNumbers, rows: _RowNumbers) -> Iterator[tuple[_RowNumbers, _RowNumbers]]:
    """Walks back from all the rows at once. Each step gives the places in `rows` that go on, and their windows."""
    places, windows = np.arange(len(rows)), rows
    while len(places):
        yield places, windows
        windows = window_before[windows]
        places, windows = places[windows >= 0], windows[windows >= 0]


def _long_run(result: Result, totals: list[float]) -> LongRun:
    windows, broken, conservative, tested = map(int, totals[:4])
    rate, lower, higher = (total / tested if tested else None for total in totals[4:])
    limits = [(rate, result.alpha * result.limits.valid_rate[1])]
    if result.analysis.is_two_sided:
        limits += [(each, result.alpha / 2 * result.limits.valid_direction[1]) for each in (lower, higher)]
    is_too_high = any(mean is not None and mean > limit for mean, limit in limits)
    return LongRun(
        windows=windows,
        broken_windows=broken,
        conservative_windows=conservative,
        false_positive_rate=rate,
        lower_rate=lower,
        higher_rate=higher,
        # Windows that only lose power give no false positives, so at least half must be broken for that to count.
        is_broken=windows >= FEWEST_WINDOWS and broken > 0 and (is_too_high or 2 * broken >= windows),
    )
