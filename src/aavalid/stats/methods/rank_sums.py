"""Ranks the enrolled units of each replicate, by running counts over the sorted rows."""

import numpy as np

from aavalid.stats.arrays import Counts, Flags, Floats, Positions, Words
from aavalid.stats.caps import Caps
from aavalid.stats.designs.assignments import Assignments
from aavalid.stats.engine.coins import bits_between
from aavalid.stats.engine.intrinsics import count_bits
from aavalid.stats.machine import compiled, inlined

_CONTROLS, _TREATED, _RANKS, _SQUARES, _TIED_CONTROLS, _TIED_TREATED, _LAST_VALUE = range(7)


def rank_sums(drawn: Assignments, rows: Positions, values: Floats, sides: Floats, caps: Caps) -> Floats:
    """Each replicate's arm sizes, its treated units' sum of centred ranks, and the sum of all their squares.

    `rows` are in ascending order of their raw `values`, and `sides` are each replicate's lower and upper cap.
    """
    lengths, firsts = drawn.flipped.per_row[rows], drawn.flipped.firsts[rows]
    differs = values[1:] != values[:-1]
    is_untied = (lengths == 1) & np.r_[True, differs] & np.r_[differs, True]
    is_untied &= (values > sides[0].max()) & (values < sides[1].min())
    # Untied units that lie side by side in the masks are one piece, and are ranked a word at a time.
    continues = is_untied[1:] & is_untied[:-1] & (np.diff(firsts) == 1)
    pieces = np.flatnonzero(np.r_[True, ~continues][: len(rows)])
    firsts = np.where(lengths > 0, firsts, np.searchsorted(drawn.flipped.counted_rows, rows))
    lengths = np.add.reduceat(lengths, pieces) if len(rows) else lengths
    sums = np.zeros((_LAST_VALUE + 1, drawn.replicates))
    _add_pieces(
        drawn.masks,
        np.ascontiguousarray(drawn.counted),
        firsts[pieces],
        lengths,
        is_untied[pieces],
        values[pieces],
        np.array(sides),
        caps.among_nonzero,
        sums,
    )
    return sums[: _SQUARES + 1]


@compiled
def _add_pieces(
    masks: Words,
    counted: Counts,
    firsts: Counts,
    lengths: Counts,
    is_untied: Flags,
    values: Floats,
    sides: Floats,
    keeps_zeros: bool,
    sums: Floats,
) -> None:
    """A piece of length 0 is a row whose counts were drawn. Its `first` is its place in `counted`."""
    for piece in range(len(firsts)):
        first, end = firsts[piece], firsts[piece] + lengths[piece]
        _end_ties(sums, values[piece], sides, keeps_zeros and values[piece] == 0)
        if not lengths[piece]:
            for replicate in range(sums.shape[1]):
                sums[_TIED_CONTROLS, replicate] += counted[0, first, replicate]
                sums[_TIED_TREATED, replicate] += counted[1, first, replicate]
            continue
        for word in range(first // 64, (end + 63) // 64):
            inside, pair, treated = bits_between(word, first, end), masks[word, -2], masks[word, -1]
            if is_untied[piece] and lengths[piece] > 1:
                _add_untied(sums, inside, pair, treated)
            else:
                for replicate in range(sums.shape[1]):
                    sums[_TIED_CONTROLS, replicate] += count_bits(pair[replicate] & ~treated[replicate] & inside)
                    sums[_TIED_TREATED, replicate] += count_bits(treated[replicate] & inside)
    _end_ties(sums, np.inf, sides, True)


@inlined
def _end_ties(sums: Floats, value: float, sides: Floats, is_uncapped: bool) -> None:
    """Gives the current group of tied units its mid-rank, in each replicate where the next capped value differs."""
    controls, treated, ranks, squares = sums[_CONTROLS], sums[_TREATED], sums[_RANKS], sums[_SQUARES]
    tied_controls, tied_treated, last = sums[_TIED_CONTROLS], sums[_TIED_TREATED], sums[_LAST_VALUE]
    for replicate in range(len(last)):
        capped = value if is_uncapped else min(max(value, sides[0, replicate]), sides[1, replicate])
        ends = 1.0 if capped != last[replicate] else 0.0
        control, treatment = ends * tied_controls[replicate], ends * tied_treated[replicate]
        below, tied = controls[replicate] + treated[replicate], control + treatment
        ranks[replicate] += (treatment * controls[replicate] - control * treated[replicate]) / 2
        squares[replicate] += below * tied * (below + tied) / 4
        controls[replicate] += control
        treated[replicate] += treatment
        tied_controls[replicate] -= control
        tied_treated[replicate] -= treatment
        last[replicate] = capped


@inlined
def _add_untied(sums: Floats, inside: np.uint64, pair: Words, treated: Words) -> None:
    for replicate in range(sums.shape[1]):
        left = treated[replicate] & inside
        controls = pair[replicate] & inside & ~left
        control, treatment, wins = count_bits(controls), count_bits(left), 0
        while left:  # Each treated unit outranks the controls on lower bits.
            lower = left - np.uint64(1)
            wins += count_bits(controls & lower & ~left)
            left &= lower
        earlier_controls, earlier_treated = sums[_CONTROLS, replicate], sums[_TREATED, replicate]
        below, added = earlier_controls + earlier_treated, control + treatment
        sums[_RANKS, replicate] += wins + (treatment * (earlier_controls - control) - control * earlier_treated) / 2
        sums[_SQUARES, replicate] += below * added * (below + added) / 4 + (added * added * added - added) / 12
        sums[_CONTROLS, replicate] += control
        sums[_TREATED, replicate] += treatment
