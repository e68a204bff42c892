"""Random streams. Each block of work has its own, so results don't depend on the number of threads."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Seed = tuple[int, ...]


def generator(seed: Seed, *stream: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed[0], spawn_key=(*seed[1:], *stream))))


class Batch(NamedTuple):
    """Replicates that are drawn together."""

    size: int
    seed: Seed
    first: int = 0
    """How many replicates came before these."""

    def parts(self, most: int) -> Iterator["Batch"]:
        for done in range(0, self.size, most):
            yield Batch(min(most, self.size - done), (*self.seed, self.first + done), self.first + done)
