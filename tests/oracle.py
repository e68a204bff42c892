"""A/A tests by brute force, in NumPy and SciPy. The engine is compared with them, and shares no code with them."""

import numpy as np
from scipy import stats


def welch(control, treatment):
    return stats.ttest_ind(treatment, control, equal_var=False).pvalue


def plain_loop(values, splits, treated=0.5, enrolled=1.0, test=welch, estimate=np.mean, seed=0):
    """Each split's p-value and difference, from a NumPy mask and SciPy's test. Speed is measured against this."""
    rng = np.random.default_rng(seed)
    p_values, differences = np.empty(splits), np.empty(splits)
    for split in range(splits):
        rows = values if enrolled == 1 else values[rng.random(len(values)) < enrolled]
        mask = rng.random(len(rows)) < treated
        control, treatment = rows[~mask], rows[mask]
        p_values[split] = test(control, treatment)
        differences[split] = estimate(treatment) - estimate(control)
    return p_values, differences


def random_arms(ids, replicates, rng, split="50/50", size=None, assignment="coin", **_):
    """An array of (replicate, ID): 0 for control, 1 for treatment, 2 for another arm, and -1 if not enrolled."""
    shares = np.array(split.split("/"), float) / 100
    shares = shares * size / ids / shares.sum() if size else shares
    lots = rng.random((replicates, ids))
    if assignment == "balanced":
        lots = (lots.argsort(axis=1) + rng.random((replicates, 1))) / ids
    arms = np.searchsorted(np.cumsum(shares), lots)
    return np.where(arms == len(shares), -1, np.minimum(arms, 2))


def analysed(frames, arms, lift=0.0, members=True, **keys):
    """P-values and differences, as arrays of (look, replicate).

    Each look has a frame with a row per ID: `x`, which is NaN before the ID enters, `y` for a ratio, and covariates.
    `members` marks a segment. A lift multiplies the treated IDs' `x`, unless it is a function that gives their values.
    """
    with np.errstate(all="ignore"):
        found = [_at_look(frame, np.where(frame.x.notna(), arms, -1), lift, members, keys) for frame in frames]
    return np.swapaxes(found, 0, 1)


def calls(p_values, differences, alpha=0.05, **_):
    """-1, 0 or 1 for each replicate, at its first significant look."""
    significant = p_values < alpha
    first = significant.argmax(axis=0), np.arange(significant.shape[1])
    return np.where(significant[first], np.sign(differences[first]), 0)


def _at_look(frame, arms, lift, members, keys):
    x = np.broadcast_to(frame.x.fillna(0).to_numpy(), arms.shape)
    x = np.where(arms == 1, lift(x) if callable(lift) else x * (1 + lift), x)
    x, y = _capped(x, arms >= 0, keys), np.ones(arms.shape)
    if "y" in frame:
        percentiles = {key: value for key, value in keys.items() if isinstance(value, str)}
        y = _capped(frame.y.fillna(0).to_numpy() * y, arms >= 0, percentiles)
    x, arms = np.log1p(x) if keys.get("transform") else x, np.where(members, arms, -1)
    if "quantile" in keys:
        return _mood(x, arms, keys)
    if keys.get("test") == "mann_whitney":
        return _mann_whitney(x, arms, keys)
    predictions = _predictions(x, y, arms >= 0, frame, keys["covariates"]) if "covariates" in keys else 0
    (n_c, m_c, v_c), (n_t, m_t, v_t) = (_arm(x - predictions, y, arms == arm) for arm in (0, 1))
    difference = m_t - m_c
    freedom = (v_c + v_t) ** 2 / (v_c**2 / (n_c - 1) + v_t**2 / (n_t - 1))
    if keys.get("test") == "student":
        freedom = n_c + n_t - 2
        pooled = (v_c * n_c * (n_c - 1) + v_t * n_t * (n_t - 1)) / freedom
        v_c, v_t = pooled / n_c, pooled / n_t
    base = _arm(x, y, arms == 0)[1]
    if keys.get("effect") == "relative":
        ratio = _arm(x, y, arms == 1)[1] / base
        v_c = _arm(ratio[:, None] * x - predictions, y, arms == 0)[2]
    z = np.where((n_c > 1) & (n_t > 1), difference / np.sqrt(v_c + v_t), np.nan)
    return _p_values(z, freedom, n_c + n_t, keys), difference / (abs(base) if keys.get("effect") == "relative" else 1)


def _capped(values, enrolled, keys):
    is_exempt = (values == 0) & (keys.get("cap_among") == "nonzero")
    bounds = [keys.get("lower_cap", -np.inf), keys.get("cap", np.inf)]
    for side, bound in enumerate(bounds):
        if isinstance(bound, str):
            bounds[side] = _quantile(values, enrolled & ~is_exempt, float(bound[1:]) / 100)[:, None]
    return np.where(is_exempt, 0, np.clip(values, *bounds))


def _quantile(values, chosen, share, interpolates=True):
    """NumPy's, of each row's chosen values. `nanquantile` does the same one row at a time, which is slow."""
    ordered, position = np.sort(np.where(chosen, values, np.nan)), share * (chosen.sum(axis=1) - 1)
    below, above = (ordered[np.arange(len(ordered)), rounded(position).astype(int)] for rounded in (np.floor, np.ceil))
    return below + (above - below) * (position % 1) * interpolates


def _arm(x, y, chosen):
    """The size, the ratio of the sums, and that ratio's variance by the delta method."""
    size, exposure = chosen.sum(axis=1), (y * chosen).sum(axis=1)
    level = (x * chosen).sum(axis=1) / exposure
    return size, level, ((x - level[:, None] * y) ** 2 * chosen).sum(axis=1) * size / (size - 1) / exposure**2


def _predictions(x, y, enrolled, frame, names):
    """Least squares on each replicate's enrolled IDs."""
    columns = [np.ones(len(frame))]
    for name in names:
        column = frame[name].to_numpy()
        columns += [column] if column.dtype == float else [column == level for level in np.unique(column)[1:]]
    design, deviations = np.stack(columns, axis=1), x - _arm(x, y, enrolled)[1][:, None] * y
    gram = np.einsum("ri,ijk->rjk", enrolled, design[:, :, None] * design[:, None], optimize=True)
    return np.einsum("rjk,rk->rj", np.linalg.pinv(gram), np.nan_to_num(deviations * enrolled) @ design) @ design.T


def _mood(x, arms, keys):
    pair = (arms == 0) | (arms == 1)
    above = x > _quantile(x, pair, keys["quantile"], interpolates=False)[:, None]
    (n_c, control, _), (n_t, treatment, _), (_, pooled, _) = (
        _arm(above, 1, each) for each in (arms == 0, arms == 1, pair)
    )
    z = (treatment - control) / np.sqrt(pooled * (1 - pooled) * (1 / n_c + 1 / n_t))
    difference = _quantile(x, arms == 1, keys["quantile"]) - _quantile(x, arms == 0, keys["quantile"])
    return _p_values(z, np.inf, n_c + n_t, keys), difference


def _mann_whitney(x, arms, keys):
    pair = (arms == 0) | (arms == 1)
    n_c, n_t, size = (arms == 0).sum(axis=1), (arms == 1).sum(axis=1), pair.sum(axis=1)
    ranks = (stats.rankdata(np.where(pair, x, np.inf), axis=1) - (size[:, None] + 1) / 2) * pair
    excess, error = (ranks * (arms == 1)).sum(axis=1), np.sqrt(n_c * n_t * (ranks**2).sum(axis=1) / size / (size - 1))
    return _p_values(excess / error, np.inf, size, keys, continuity=0.5 / error), excess / (n_c * n_t)


def _p_values(z, freedom, ids, keys, continuity=0):
    alternative, inference = keys.get("alternative", "two-sided"), keys.get("inference", "fixed")
    z = {"two-sided": abs(z), "greater": z, "less": -z}[alternative] - continuity
    if inference == "sequential":  # Two-sided, as GrowthBook has it
        alpha = keys.get("alpha", 0.05)
        r = ids * (np.log(1 - 2 * np.log(alpha)) - 2 * np.log(alpha)) / keys.get("tuning", 5_000)
        return np.minimum(1, np.sqrt(1 + r) * np.exp(-(np.maximum(z, 0) ** 2) * r / (2 * (1 + r))))
    tail = stats.norm.sf(z) if inference == "bayesian" else stats.t.sf(z, freedom)
    return np.minimum(1, tail * (2 if alternative == "two-sided" else 1))
