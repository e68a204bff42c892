"""False alarms, misses, named causes and remedies on generated metrics, and whether remedies last on real ones."""

from collections import Counter
from dataclasses import astuple
from itertools import cycle, islice

import numpy as np

import aavalid
from benchmarks import lasting
from benchmarks.generated import FAULTS, healthy

HEALTHY, BROKEN, DIAGNOSED = 1_000, 500, 300


def main():
    rng = np.random.default_rng(0)
    sound = [_verdicts(healthy(rng), seed) for seed in range(HEALTHY)]
    faults = [fault for name, fault in FAULTS.items() if name != "constant"]  # The classic recipe can't run on these.
    broken = [_verdicts(fault(rng), seed) for seed, fault in enumerate(islice(cycle(faults), BROKEN))]
    for name, found in [(f"{HEALTHY:,} healthy", sound), (f"{BROKEN} broken", broken)]:
        ours, classic = zip(*found, strict=True)
        print(f"{name}: aavalid {dict(Counter(ours))}; classic recipe {dict(Counter(classic))}")
    _diagnosis(rng)
    lasting.main()


def _verdicts(case, seed):
    frame, settings = case
    (result,) = aavalid.validate(frame, "x", **settings, seed=seed, diagnose=False)
    passes = result.classic is not None and all(passed for _, passed in astuple(result.classic))
    return result.verdict, "passes" if passes else "fails"


def _diagnosis(rng):
    named, held = Counter(), Counter()
    for seed, (cause, fault) in enumerate(islice(cycle(FAULTS.items()), DIAGNOSED)):
        frame, settings = fault(rng)
        (result,) = aavalid.validate(frame, "x", **settings, seed=seed)
        named[cause, result.cause] += 1
        if result.remedies:
            mended = settings | result.remedies[0].settings
            held[aavalid.validate(frame, "x", **mended, seed=DIAGNOSED + seed, diagnose=False)[0].verdict] += 1
        elif cause != "constant":
            held["no remedy"] += 1
    wrong = {f"{planted} as {found}": count for (planted, found), count in named.items() if planted != found}
    print(f"planted cause named: {DIAGNOSED - sum(wrong.values())} of {DIAGNOSED}; the others: {wrong}")
    print(f"first remedy on a new seed: {dict(held)}")


if __name__ == "__main__":
    main()
