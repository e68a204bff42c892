"""Runs A/A tests in rounds, until the question asked of them is answered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from aavalid.stats.arrays import Floats
from aavalid.stats.designs.base import Design
from aavalid.stats.engine.seeds import Batch, Seed
from aavalid.stats.limits import Effect, Limits
from aavalid.stats.measurements import LAST
from aavalid.stats.methods.base import Replicates, Test
from aavalid.stats.rules.base import Calls, Rule, first_calls
from aavalid.stats.verdict import Judgement, Promise, judge

_FLIPS_PER_P_VALUE = 25_000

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
    other_effect: Judgement | None = None


@dataclass(frozen=True)
class Experiment:
    """A method, a design and a decision rule, none of which knows of the others."""

    test: Test
    design: Design
    rule: Rule
    effect: Effect
    limits: Limits

    @property
    def cost(self) -> float:
        return self.test.cost(self.design) + _FLIPS_PER_P_VALUE * self.test.data.looks

    @property
    def promise(self) -> Promise:
        options = self.rule.options
        is_uniform = not self.rule.is_ceiling and self.test.data.looks == 1
        return Promise(options.alpha, options.alternative, self.rule.is_ceiling, is_uniform)

    def run(
        self,
        rounds: Sequence[int],
        seed: Seed,
        is_done: IsDone = lambda found: found.is_settled,
        other_effect: Effect | None = None,
    ) -> Simulation:
        """Each round is a number of fresh replicates. The other effect gets more only while it may be invalid."""
        own = _Tally(self, self.effect, is_done)
        other = _Tally(self, other_effect, lambda found: not found.may_be_invalid) if other_effect else None
        unfinished, first_batch, done = [own, other] if other else [own], None, 0
        for size in [self.design.exhaustive] if self.design.exhaustive else rounds:
            for batch in Batch(size, seed, done).parts(self.test.batch_size(self.design)):
                replicates = self.test.simulate(self.design, batch)
                first_batch = first_batch or replicates
                for tally in unfinished:
                    tally.add(replicates)
            done += size
            if not (unfinished := [tally for tally in unfinished if not tally.is_done(tally.judge())]):
                break
        assert first_batch is not None
        assert own.judgement is not None
        p_values, differences, calls = own.joined()
        defined = ~np.isnan(p_values)
        arrays = p_values[defined], differences[defined], calls[:, defined]
        return Simulation(own.judgement, *arrays, first_batch, other.judgement if other else None)


@dataclass
class _Tally:
    experiment: Experiment
    effect: Effect
    is_done: IsDone
    batches: list[tuple[Floats, Floats, Calls]] = field(default_factory=list)
    judgement: Judgement | None = None

    def add(self, replicates: Replicates) -> None:
        estimates = replicates.estimates(0.0, self.effect)
        decisions = self.experiment.rule.decide(estimates)
        self.batches.append((decisions.p_values, estimates.differences[LAST].copy(), decisions.calls))

    def joined(self) -> tuple[Floats, Floats, Calls]:
        p_values, differences, calls = (np.concatenate(parts, axis=-1) for parts in zip(*self.batches, strict=True))
        return p_values, differences, calls

    def judge(self) -> Judgement:
        experiment, (p_values, _, calls) = self.experiment, self.joined()
        is_exact = experiment.design.exhaustive is not None
        self.judgement = judge(p_values, first_calls(calls) < 0, experiment.promise, experiment.limits, is_exact)
        return self.judgement
