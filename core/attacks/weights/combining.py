"""Learns from the copies, whose members are known, what the readings say about membership.

Two classifiers are trained: one on every reading, and one on what answers alone show. Their
difference is what the weights add, so it can be added to the `reference` attack's scores without
counting the answers twice. Each is tried on copies that it was not trained on, which decides how
much of that difference to trust.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from rowleak.core.attacks.reference.network import train_networks
from rowleak.core.references.encoding import Singles
from rowleak.core.references.subsets import compared_with
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.statistics.curve import Curve

# For each of the two halves of the copies.
MOST_EXAMPLES = 40_000
# The prior's log-odds, and the three features that are made of the first reading.
FROM_ANSWERS = 4
CLASSIFIERS_AVERAGED = 4
TRUSTS = (0.0, 0.25, 0.5, 0.75, 1.0)
# The weights are used only where they raise the copies' AUC by this much.
LEAST_GAIN = 0.003
ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Combined:
    """Each row's log likelihood ratio, in two parts, and the copies' AUC without and with both."""

    from_answers: Floats
    from_weights: Floats
    aucs: tuple[float, float]
    trust: float


def combine(
    target: Singles, copies: Singles, inside: Bools, chances: Floats, rng: np.random.Generator
) -> Combined:
    """`copies` has shape (n_copies, n_rows, n_readings). `chances` are a row's of being in one."""
    prior, count = logit(chances), len(copies)
    halves = [_examples(copies, inside, prior, half, rng) for half in np.split(np.arange(count), 2)]
    wanted = _features(target, copies, inside, np.ones_like(inside), prior)
    ratios, tried = np.zeros((2, len(target))), []
    for (features, members), (unseen, _) in zip(halves, halves[::-1], strict=True):
        both = [_classifier(features[:, :end], members, rng) for end in (FROM_ANSWERS, None)]
        ratios += [(score(wanted) - prior) / 2 for score in both]
        tried.append([score(unseen) for score in both])
    answers, full = np.concatenate(tried[::-1], axis=1)
    members = np.concatenate([members for _, members in halves])
    aucs = [Curve.of(answers + trust * (full - answers), members).auc for trust in TRUSTS]
    best = int(np.argmax(aucs)) if max(aucs) >= aucs[0] + LEAST_GAIN else 0
    added = TRUSTS[best] * (ratios[1] - ratios[0])
    return Combined(ratios[0], added, (aucs[0], aucs[best]), TRUSTS[best])


def _examples(
    copies: Singles, inside: Bools, prior: Floats, chosen: Ints, rng: np.random.Generator
) -> tuple[Singles, Bools]:
    """Shuffled features and memberships, made by treating each chosen copy as the target."""
    features, members = [], []
    for one in chosen:
        rows = rng.permutation(len(prior))[: MOST_EXAMPLES // len(chosen)]
        if np.ptp(inside.sum(axis=0)) <= 1:
            used = compared_with(one, inside[:, rows])
        else:
            # Candidates for a row are drawn afresh for each copy, so the others show nothing of it.
            used = np.repeat((np.arange(len(copies)) != one)[:, None], len(rows), axis=1)
        features.append(
            _features(copies[one, rows], copies[:, rows], inside[:, rows], used, prior[rows])
        )
        members.append(inside[one, rows])
    order = rng.permutation(sum(map(len, members)))
    return np.concatenate(features)[order], np.concatenate(members)[order]


def _features(own: Singles, copies: Singles, inside: Bools, used: Bools, prior: Floats) -> Singles:
    """The prior, then each reading with its mean over the copies that had the row and lacked it."""
    means = [
        copies.mean(axis=0, where=(side | (used & ~side.any(axis=0)))[..., None])
        for side in (inside & used, ~inside & used)
    ]
    by_reading = np.stack([own, own - (means[0] + means[1]) / 2, means[0] - means[1]], axis=2)
    return np.column_stack([prior, by_reading.reshape(len(own), -1)]).astype(np.float32)


def _classifier(
    features: Singles, members: Bools, rng: np.random.Generator
) -> Callable[[Singles], Floats]:
    """Returns a function from features, of which it reads as many as it was given, to log-odds."""
    centre, scale = features.mean(axis=0), features.std(axis=0) + 1e-2
    low, high = features.min(axis=0), features.max(axis=0)
    networks = train_networks((features - centre) / scale, members, CLASSIFIERS_AVERAGED, rng)

    def log_odds(rows: Singles) -> Floats:
        known = (rows[:, : len(centre)].clip(low, high) - centre) / scale
        batches = np.array_split(known, len(known) // ROWS_AT_ONCE + 1)
        return np.concatenate([networks(batch) for batch in batches], dtype=np.float64)

    return log_odds
