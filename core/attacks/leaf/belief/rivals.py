"""What it says that each split beat every other that was open to it.

For each node and feature, take the threshold that comes nearest to winning under the current
beliefs. The root of its gain is about Gaussian in the memberships, and is known to lie below the
winner's. Rows that would have helped it win become less likely, and the reverse.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, log_ndtr

from rowleak.core.leaves.description import Contests
from rowleak.core.model import Floats, Ints

# Added to the variance of a rival's root gain, as a share of the winner's gain: a small node's
# gains are far from Gaussian.
ROUGHNESS = 0.02


def rival_messages(contests: Contests, groups: Ints, log_odds: Floats) -> Floats:
    """Log likelihood ratios of membership. The number of members in each of `groups` is fixed."""
    chances = expit(log_odds)
    messages = np.zeros(len(chances))
    for rows, gain in zip(contests.rows, contests.gains, strict=True):
        rows = rows[chances[rows] > 1e-3]
        if chances[rows].sum() <= 2 * contests.smallest_child:
            continue
        gains, slopes = _best_rivals(contests, rows, chances[rows])
        variances = chances[rows] * (1 - chances[rows])
        slopes = _within_groups(slopes, variances, groups[rows])
        spreads = np.sqrt(variances @ slopes**2 + ROUGHNESS * gain)
        z = (np.sqrt(gain) - np.sqrt(gains)) / spreads
        # The slope of log P(the rival loses).
        hazard = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        messages[rows] -= slopes @ (hazard / spreads)
    return messages


def _best_rivals(contests: Contests, rows: Ints, chances: Floats) -> tuple[Floats, Floats]:
    """Each feature's best expected gain, and the slope of its root in each row's membership."""
    values, size = contests.features[rows], chances.sum()
    values = values[:, np.ptp(values, axis=0) > 0]
    residuals = contests.responses[rows] - chances @ contests.responses[rows] / size
    order = np.argsort(values, axis=0, kind="stable")
    ordered = np.take_along_axis(values, order, axis=0)
    left = np.cumsum(chances[order], axis=0)[:-1]
    sums = np.cumsum((chances[:, None] * residuals)[order], axis=0)[:-1]
    allowed = ordered[1:] > ordered[:-1]
    allowed &= np.minimum(left, size - left) > contests.smallest_child - 0.7
    left = np.clip(left, 1, size - 1)
    scales = size / (left * (size - left))
    gains = allowed * scales * np.einsum("tfk,tfk->tf", sums, sums)

    features = np.flatnonzero(gains.max(axis=0) > 0)
    best = (gains.argmax(axis=0)[features], features)
    gains, scales = gains[best], scales[best]
    by_size = gains * scales * (size - 2 * left[best]) / (2 * size)
    slopes = (residuals @ sums[best].T * scales - by_size) / np.sqrt(gains)
    return gains, slopes * (values[:, features] <= ordered[best])


def _within_groups(slopes: Floats, variances: Floats, groups: Ints) -> Floats:
    """One row of a group can come in only if another goes out, so only differences count."""
    groups = np.unique(groups, return_inverse=True)[1]
    shares = variances / (np.bincount(groups, variances)[groups] + 1e-9)
    averaging = sparse.csc_array((shares, groups, np.arange(len(groups) + 1)))
    return np.asarray(slopes - (averaging @ slopes)[groups])
