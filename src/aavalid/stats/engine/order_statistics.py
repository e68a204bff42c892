"""Finds given ranks in the arms of random replicates, exactly, without flipping a coin for every ID."""

import numpy as np

from aavalid.stats.arrays import Counts

CONTROL, TREATMENT, POOLED = (1, 0), (0, 1), (1, 1)
MAX_IDS = 999_999_999  # NumPy's limit on a hypergeometric draw


def locate_ranks(
    ids_before: Counts,
    sizes: Counts,
    arms: Counts,
    ranks: Counts,
    resampled: bool,
    rng: np.random.Generator,
    first_cut: tuple[int, Counts] | None = None,
) -> tuple[Counts, Counts]:
    """Each search is for a zero-based rank among `arms`. Returns its row, and each arm's IDs above that row.

    Given an arm's number of IDs in a range of sorted rows, the number in the range's lower half is hypergeometric, or
    binomial if IDs are resampled. So each search halves its range until one row is left. Searches that are in the same
    range share its draw. `first_cut` is a row and each arm's IDs below it, if those were drawn already.
    Shapes: sizes (arm, replicate), arms (search, arm), ranks (search, replicate).
    """
    searches, replicates = np.indices(ranks.shape)
    start, stop = np.zeros_like(ranks), np.full_like(ranks, len(ids_before) - 1)
    held = np.repeat(sizes[:, None], len(ranks), axis=1)
    above = np.zeros_like(held)
    while (unfinished := stop - start > 1).any():
        middle, in_lower = (start + stop) // 2, np.zeros_like(held)
        if first_cut:
            middle[:], in_lower[:], first_cut = first_cut[0], first_cut[1][:, None], None
        else:
            leader = (start[:, None] == start[None]).argmax(axis=1)
            draws = (leader == searches) & unfinished
            first, half, last = (ids_before[rows[draws]] for rows in (start, middle, stop))
            in_lower[:, draws] = _lower_half(half - first, last - half, held[:, draws], resampled, rng)
            in_lower = in_lower[:, leader, replicates]
        passed = (in_lower * arms.T[:, :, None]).sum(axis=0)
        goes_down = unfinished & (ranks < passed)
        above += goes_down * (held - in_lower)
        start, stop = np.where(goes_down, start, middle), np.where(goes_down, middle, stop)
        held, ranks = np.where(goes_down, in_lower, held - in_lower), np.where(goes_down, ranks, ranks - passed)
    return start, above


def _lower_half(lower: Counts, upper: Counts, held: Counts, resampled: bool, rng: np.random.Generator) -> Counts:
    if resampled:
        return rng.binomial(held, lower / (lower + upper))
    control = rng.hypergeometric(lower, upper, held[0])
    return np.stack([control, rng.hypergeometric(lower - control, upper - (held[0] - control), held[1])])
