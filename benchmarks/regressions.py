"""Whether a regression is flagged, with its cause, under every platform and rule, with and without looks.

Outliers, rare events and skew are planted in real orders. What plain Welch flags on the same values must be flagged,
and an untouched night must not be. There is one exception, which is counted apart: a rule that promises at most alpha
may keep that promise on a skewed metric, whose only fault under Welch is false positives that this team never gets.
"""

import math
import os
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import aavalid
from aavalid.analysis.diagnosis.ranking import MUCH_WEAKER
from aavalid.model.platforms import PLATFORMS
from aavalid.model.settings import MetricSettings
from benchmarks.diagnosis import groceries

EVENTS = {"id": "id", "event_time": "time", "aggregate": "sum"}
RULES = (
    {"inference": "fixed"},
    {"inference": "sequential"},
    {"inference": "group_sequential"},
    {"inference": "bayesian"},
    {"inference": "bayesian", "prior_sd": 0.3},
)


def analyses():
    """Every platform, rule and looks that go together."""
    for platform, rule, looks in product((None, *PLATFORMS), RULES, (None, "daily")):
        keys = {"platform": platform, **rule, "looks": looks}
        try:
            MetricSettings(column="x", aggregate="sum", **keys)
        except ValueError:
            continue
        yield keys


def nights():
    """Four weeks each of a metric that is sound as it is: households' spending, and a shop's orders per customer."""
    yield "groceries", groceries()[["id", "time", "sales_value"]].rename(columns={"sales_value": "x"})
    if "AAVALID_TEST_DATA" in os.environ:
        lines = pd.read_parquet(Path(os.environ["AAVALID_TEST_DATA"], "online_retail.parquet"))
        lines = lines[lines.invoiced_at.between("2011-11-01", "2011-11-29", "left") & lines.customer_id.notna()]
        orders = lines.groupby(["customer_id", "invoiced_at"]).size().reset_index()
        yield "retail", pd.DataFrame({"id": orders.customer_id, "time": orders.invoiced_at, "x": 1.0})


def with_outlier(orders, rng, reach):
    """One order that is `reach` times the standard deviation of the total."""
    totals = orders.groupby("id").x.sum()
    order = orders.iloc[[rng.integers(len(orders))]].assign(x=reach * totals.std() * math.sqrt(len(totals)))
    return pd.concat([orders, order])


def with_rare_event(orders, rng):
    """Tracking breaks for all but five customers, whose values are scaled to stay above a platform's minimum."""
    kept = rng.choice(orders.id[orders.x > 0].unique(), 5, replace=False)
    return orders.assign(x=1_000 * orders.x * orders.id.isin(kept))


def with_skew(orders, rng):
    """Each customer's orders are scaled by a long-tailed factor of their own.

    A draw in which one customer holds over half of the variance has planted an outlier, so it is drawn again.
    """
    codes, ids = pd.factorize(orders.id)
    while True:
        skewed = orders.assign(x=orders.x * rng.gamma(0.05, 200, len(ids))[codes])
        totals = skewed.groupby("id").x.sum()
        squares = (totals - totals.mean()) ** 2
        if squares.max() <= squares.sum() / 2:
            return skewed


def plantings(orders, rng):
    """Each is a name, the orders, the split, and the cause that was planted."""
    yield "untouched", orders, "50/50", None
    yield "a large order", with_outlier(orders, rng, 3), "50/50", "outliers"
    yield "a huge order", with_outlier(orders, rng, 30), "50/50", "outliers"
    yield "a rare event", with_rare_event(orders, rng), "50/50", "rare_event"
    yield "skew", with_skew(orders, rng), "90/10", "skew"


def check(orders, **keys):
    (result,) = aavalid.validate(orders, "x", **EVENTS, **keys)
    return result


def outcome(result, welch, cause):
    if cause is None:
        return "FALSE ALARM" if result.is_metric_broken else "quiet"
    if not welch.is_broken:
        return "Welch doesn't flag it"
    if result.is_metric_broken:
        return "flagged" if result.cause == cause else f"WRONG CAUSE ({result.cause})"
    is_harmless = result.analysis.promise == "at_most_alpha" and welch.failure in ("inflated", "lopsided")
    return "within the rule's promise" if is_harmless and cause == "skew" else "MISSED"


def first_remedy_outcome(orders, result, keys):
    """The first remedy of the usual short search, beside everything that a full search finds."""
    if not result.remedies:
        return "no remedy"
    first, others = result.remedies[0], check(orders, **keys, remedies={"count": 20}).remedies
    if check(orders, **keys | first.settings, seed=1, diagnose=False).is_broken:
        return "FIRST REMEDY IS BROKEN"
    rivals = [other for other in others if other.detectable_lift]
    if first.detectable_lift is not None:  # More traffic, another question or a single look is another plan.
        last_day = result.looks and result.looks.days[-1]
        rivals = [
            other
            for other in rivals
            if not (other.changes_question or other.leaves_broken or other.lasts is False)
            and max(other.traffic_change or 0, other.exposure_change or 0) <= 0
            and other.settings.get("first_look", 0) != last_day
            and MUCH_WEAKER * other.detectable_lift < first.detectable_lift
        ]
    return f"FIRST REMEDY IS WEAK ({first.description}; {rivals[0].description})" if rivals else "first remedy is sound"


def measure(orders, all_keys, rng, checks_remedies=lambda keys: True):
    """Yields each planting's name, the analysis and what came of it."""
    for name, planted, split, cause in plantings(orders, rng):
        references = {}
        for keys in ({"split": split, **keys} for keys in all_keys):
            result = check(planted, **keys)
            caps = {"cap": result.analysis.cap, "cap_among": result.analysis.cap_among}  # Statsig caps by default.
            if str(caps) not in references:
                references[str(caps)] = check(planted, split=split, diagnose=False, **caps)
            yield name, keys, outcome(result, references[str(caps)], cause)
            if result.is_metric_broken and checks_remedies(keys):
                yield name, keys, first_remedy_outcome(planted, result, keys)


def is_fault(found):
    return found.split()[0].isupper()


def _is_default_rule(keys):
    """A full search is slow, so it is run for each platform's own rule."""
    own = PLATFORMS[keys["platform"]].defaults if keys["platform"] else {}
    return keys["inference"] == own.get("inference", "fixed") and "prior_sd" not in keys


def main():
    rng, all_keys, faults = np.random.default_rng(23), list(analyses()), 0
    for data_set, orders in nights():
        counts = {}
        for name, keys, found in measure(orders, all_keys, rng, _is_default_rule):
            counts.setdefault(name, Counter())[found] += 1
            if is_fault(found):
                faults += 1
                print(f"  {name}, {keys}: {found}", flush=True)
        print(f"{data_set}, {orders.id.nunique():,} IDs, {len(all_keys)} analyses")
        for name, found in counts.items():
            print(f"  {name}: {', '.join(f'{count} {what}' for what, count in found.items())}", flush=True)
    return faults > 0


if __name__ == "__main__":
    raise SystemExit(main())
