"""Each arm's sums and sums of products of a few variables, and each replicate's CUPED fit from those sums."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from aavalid.errors import DataError
from aavalid.stats.adjustment import solve
from aavalid.stats.arrays import Floats, Positions
from aavalid.stats.sample import Sample, typical

MAX_REFIT_COLUMNS = 10_000


@dataclass(frozen=True)
class Moments:
    """The leading axes are (arm, look, replicate), and the last ones run over the variables."""

    size: Floats
    sums: Floats
    products: Floats

    @staticmethod
    def columns(variables: list[Floats]) -> list[Floats]:
        return variables + [left * right for left, right in combinations_with_replacement(variables, 2)]

    @staticmethod
    def width(variables: int) -> int:
        return variables * (variables + 3) // 2

    @classmethod
    def of(cls, sums: Floats, variables: int) -> Self:
        """From the sums of `columns`, as `arm_sums` gives them."""
        last = sums.transpose(0, 2, 3, 1)
        return cls(last[..., 0], last[..., 1 : 1 + variables], last[..., _product_places(variables)])


@cache
def _product_places(variables: int) -> Positions:
    """For each two variables, the column that holds their product."""
    places, (left, right) = np.zeros((variables, variables), np.intp), np.triu_indices(variables)
    places[left, right] = places[right, left] = 1 + variables + np.arange(len(left))
    return places


class Refit:
    """Where replicates enrol different IDs, each fits the covariates on its own, as an experiment does.

    The variables are the adjusted value, the CUPED prediction, any denominator, and then `terms`.
    The categorical covariate with the most levels is absorbed: it needs only each level's sums.
    """

    def __init__(self, sample: Sample, base: int) -> None:
        covariates, self._base = sample.covariates, base
        widest = max(range(len(covariates)), key=lambda place: covariates[place].levels)
        self._absorbed = widest if covariates[widest].levels else None
        self.levels = max(1, covariates[widest].levels)
        self._centres = [0.0 if each.levels else typical(each.values, sample.counts) for each in covariates]
        others = [each.levels for place, each in enumerate(covariates) if place != self._absorbed]
        self.variables = base + sum(levels - 1 if levels else 1 for levels in others)
        self.level_width = 0 if self._absorbed is None else self.levels * (1 + self.variables)

    def require_fitting(self) -> None:
        if Moments.width(self.variables) + self.level_width > MAX_REFIT_COLUMNS:
            raise DataError(
                "the covariates have too many levels to be fitted afresh on each replicate's IDs; "
                "group their rare levels, or check a split and size that enrol every ID"
            )

    def terms(self, sample: Sample) -> list[Floats]:
        terms = []
        for place, (covariate, centre) in enumerate(zip(sample.covariates, self._centres, strict=True)):
            if not covariate.levels:
                terms.append(covariate.values - centre)
            elif place != self._absorbed:
                terms += [(covariate.values == level).astype(float) for level in range(1, covariate.levels)]
        return terms

    def level_columns(self, sample: Sample, variables: list[Floats]) -> list[Floats]:
        if self._absorbed is None:
            return []
        codes = sample.covariates[self._absorbed].values.astype(np.intp)
        table = np.zeros((self.levels, 1 + len(variables), len(codes)))
        table[codes, :, np.arange(len(codes))] = np.stack([np.ones(len(codes)), *variables], axis=1)
        return list(table.reshape(self.level_width, len(codes)))

    def by_level(self, moments: Moments, sums: Floats) -> Floats:
        """An array of (arm, look, replicate, level, 1 + variable), from sums that end in `level_columns`."""
        if self._absorbed is None:
            return np.concatenate([moments.size[..., None], moments.sums], axis=-1)[..., None, :]
        return np.moveaxis(sums[:, -self.level_width :], 1, -1).reshape(*moments.size.shape, self.levels, -1)

    def apply(self, moments: Moments, by_level: Floats) -> Moments:
        """The moments of the first variables, with each replicate's own prediction in place of that for everyone."""
        slopes, intercepts = self._solve(moments, by_level.sum(axis=0))
        sizes, level_sums = by_level[..., 0], by_level[..., 1:]
        # The replicate's prediction exceeds the overall one by slopes . variables + the level's intercept.
        total = _inner(moments.sums, slopes) + _inner(sizes, intercepts)
        crossed = _inner(moments.products, slopes[..., None, :]) + np.einsum("...lv,...l->...v", level_sums, intercepts)
        squares = _inner(crossed, slopes) + _inner(
            _inner(level_sums, slopes[..., None, :]) + sizes * intercepts, intercepts
        )
        base, signs = slice(self._base), np.array([-1.0, 1.0, 0.0])[: self._base]
        mixed = signs[:, None] * crossed[..., None, base]
        products = moments.products[..., base, base] + mixed + mixed.swapaxes(-1, -2)
        products += np.outer(signs, signs) * squares[..., None, None]
        return Moments(moments.size, moments.sums[..., base] + signs * total[..., None], products)

    def _solve(self, moments: Moments, pooled: Floats) -> tuple[Floats, Floats]:
        sums, gross, terms = moments.sums.sum(axis=0), moments.products.sum(axis=0), slice(self._base, None)
        is_ratio = self._base == 3
        offset = np.nan_to_num((sums[..., 0] + sums[..., 1]) / (sums[..., 2] if is_ratio else moments.size.sum(axis=0)))
        target = np.zeros_like(sums)  # The regression's response, as a linear combination of the variables.
        target[..., 0] = 1
        if is_ratio:
            target[..., 2] = -offset
        means = pooled[..., 1:] / np.maximum(pooled[..., :1], 1)
        within = gross - np.einsum("...li,...lj->...ij", means, pooled[..., 1:])
        slopes, scale = np.zeros_like(sums), np.einsum("...ii->...i", gross)[..., terms]
        slopes[..., terms] = solve(
            within[..., terms, terms], _inner(within[..., terms, :], target[..., None, :]), scale
        )
        return slopes, _inner(means, (target - slopes)[..., None, :]) - (0 if is_ratio else offset[..., None])


def _inner(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i->...", left, right))
