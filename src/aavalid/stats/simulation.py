"""Runs A/A tests in rounds, until the question asked of them is answered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch, Seed
from aavalid.stats.last_look import keep_last_look, last_estimates
from aavalid.stats.limits import Effect, Limits
from aavalid.stats.measurements import LAST, Measurements
from aavalid.stats.methods.base import Estimates, Replicates, Test
from aavalid.stats.progress import progress
from aavalid.stats.rules.base import Calls, Rule, RuleOptions, first_calls
from aavalid.stats.verdict import Judgement, Promise, judge

_FLIPS_PER_P_VALUE = 25_000
_CHEAP_SUMS = 4
_TESTS_IN_CACHE = 80_000
_SMALL_BATCH = 2_560  # The first batch gives the detectable lift, and so many give it to about 1%.

IsDone = Callable[[Judgement], bool]


@dataclass(frozen=True)
class Simulation:
    """The arrays leave out replicates with no p-value."""

    judgement: Judgement
    p_values: Floats
    differences: Floats
    """At the last look."""
    calls: Calls
    first_batch: Replicates
    last_look: Judgement | None = None
    other_effect: Judgement | None = None


@dataclass(frozen=True)
class Experiment:
    """A method, a design and a decision rule, none of which knows of the others."""

    test: Test
    design: Design
    rule: Rule
    effect: Effect
    limits: Limits
    test_of: Callable[[Measurements], Test]
    """Binds the same method to other data."""

    @property
    def cost(self) -> float:
        return self.test.cost(self.design) + _FLIPS_PER_P_VALUE * self.test.data.looks

    @property
    def promise(self) -> Promise:
        return _promise(self.rule, self.test.data.looks)

    @property
    def _batch_size(self) -> int:
        """With few IDs and many looks, the tests cost more than the sums, and are quicker on arrays in cache."""
        size, looks = self.test.batch_size(self.design), self.test.data.looks
        if self.test.cost(self.design) > _CHEAP_SUMS * _FLIPS_PER_P_VALUE * looks:
            return size
        return min(size, max(_SMALL_BATCH, _TESTS_IN_CACHE // looks // _SMALL_BATCH * _SMALL_BATCH))

    @property
    def _at_last_look(self) -> "Experiment":
        """It costs far less, so the later rounds use it once the earlier looks have been judged."""
        return self if self.test.data.looks == 1 else replace(self, test=self.test_of(self.test.data.at_last_look()))

    def run(
        self,
        rounds: Sequence[int],
        seed: Seed,
        is_done: IsDone = lambda found: found.is_settled,
        other_effect: Effect | None = None,
        last_look: bool = False,
    ) -> Simulation:
        """Each round is a number of fresh replicates. The other effect gets more only while it may be invalid.

        With `last_look`, the same replicates are also judged at their last look alone, and so is the other effect.
        """
        options, is_ceiling = self.rule.options, self.rule.is_ceiling
        plain_rule = Rule(RuleOptions(options.alpha, options.alternative))
        plain = _Tally(self, plain_rule, "absolute", True, _is_clear_from_below) if is_ceiling else None
        last = _Tally(self, self.rule, self.effect, True, is_done, plain) if last_look else None
        own = _Tally(self, self.rule, self.effect, False, is_done, plain or last)
        other = _Tally(self, self.rule, other_effect, last_look, _is_clear, plain) if other_effect else None
        unfinished = [tally for tally in (plain, last, own, other) if tally]
        first_batch, done = None, 0
        for size in [self.design.exhaustive] if self.design.exhaustive else rounds:
            adding = [tally for tally in unfinished if not (done and tally.waits_for_floor)]
            source = self._at_last_look if all(tally.only_last_look for tally in adding) else self
            for batch in Batch(size, seed, done).parts(source._batch_size):
                replicates = source.test.simulate(source.design, batch)
                progress.replicates += batch.size
                first_batch = first_batch or replicates
                estimates = cache(partial(replicates.estimates, 0.0))
                for tally in adding:
                    if not tally.only_last_look:
                        tally.add(estimates(tally.effect))
                    elif tally.effect == self.effect:  # A custom test must not be called twice for one replicate.
                        tally.add(keep_last_look(estimates(tally.effect)))
                    else:
                        tally.add(last_estimates(replicates, tally.effect))
            done += size
            unfinished = [tally for tally in unfinished if not tally.is_done(tally.judgement)]
            if unfinished in ([], [plain]):  # The plain test matters only as a part of another verdict.
                break
        assert first_batch is not None
        p_values, differences, calls = own.joined()
        defined = ~np.isnan(p_values)
        arrays = p_values[defined], differences[defined], calls[:, defined]
        further = [tally.judgement if tally else None for tally in (last, other)]
        return Simulation(own.judgement, *arrays, first_batch, *further)


def _promise(rule: Rule, looks: int) -> Promise:
    is_uniform = not rule.is_ceiling and looks == 1
    return Promise(rule.options.alpha, rule.options.alternative, rule.is_ceiling, is_uniform)


def _is_clear(found: Judgement) -> bool:
    return not found.may_be_invalid


def _is_clear_from_below(found: Judgement) -> bool:
    return not found.may_be_insensitive


@dataclass(eq=False)
class _Tally:
    """The decisions of one analysis of the replicates."""

    experiment: Experiment
    rule: Rule
    effect: Effect
    only_last_look: bool
    is_done: IsDone
    floor: "_Tally | None" = None
    batches: list[tuple[Floats, Floats, Calls]] = field(default_factory=list)
    _judged: Judgement | None = None

    def add(self, estimates: Estimates) -> None:
        decisions = self.rule.decide(estimates)
        self.batches.append((decisions.p_values, estimates.differences[LAST].copy(), decisions.calls))
        self._judged = None

    @property
    def waits_for_floor(self) -> bool:
        """Whether its own looks need no more replicates, and only the one-look test that it also goes by does."""
        if not self.floor or self.only_last_look or self.experiment.test.data.looks == 1:
            return False
        return self.is_done(replace(self.judgement, floor=None))

    def joined(self) -> tuple[Floats, Floats, Calls]:
        p_values, differences, calls = (np.concatenate(parts, axis=-1) for parts in zip(*self.batches, strict=True))
        return p_values, differences, calls

    @property
    def judgement(self) -> Judgement:
        if self._judged is None:
            experiment, (p_values, _, calls) = self.experiment, self.joined()
            promise, is_exact = _promise(self.rule, len(calls)), experiment.design.exhaustive is not None
            self._judged = judge(p_values, first_calls(calls), promise, experiment.limits, is_exact)
        return replace(self._judged, floor=self.floor.judgement) if self.floor else self._judged
