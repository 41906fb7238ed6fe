"""Learn what membership looks like from the references, whose members are known.

The target was trained on a subset of the table, and so was each reference. What tells a
reference's members from the rest therefore tells the target's.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier

from rowleak.core.attacks.reference.comparison import References
from rowleak.core.attacks.reference.encoding import Singles
from rowleak.core.model import Bools, Floats

ROWS_AT_ONCE = 20_000

# Trains on examples and their memberships, and returns a function from examples to log odds.
Learner = Callable[[Singles, Bools, int], Callable[[Singles], Any]]


def examples(references: References, most: int, rng: np.random.Generator) -> tuple[Singles, Bools]:
    """Rows as seen with each reference in turn standing as the target, shuffled."""
    quota = most // (2 * len(references.inside))
    compared, members = [], []
    for shadow, inside in enumerate(references.inside):
        sides = [rng.permutation(np.flatnonzero(side))[:quota] for side in (inside, ~inside)]
        rows = np.sort(np.concatenate(sides))
        compared.append(references.against_shadow(shadow, rows))
        members.append(inside[rows])
    order = rng.permutation(sum(map(len, members)))
    return np.concatenate(compared)[order], np.concatenate(members)[order]


def network(compared: Singles, members: Bools, seed: int) -> Callable[[Singles], Any]:
    """Smooth, so it ranks the extremes well."""
    centre, scale = compared.mean(axis=0), compared.std(axis=0) + 1e-4
    low, high = compared.min(axis=0), compared.max(axis=0)
    batch = int(np.clip(len(members) // 100, 16, 256))
    model = MLPClassifier((32, 16), alpha=0.05, batch_size=batch, random_state=seed)
    # Few passes: the same rows come back for every shadow, and more would learn them by heart.
    model.set_params(learning_rate_init=0.005, max_iter=4, shuffle=False)
    with warnings.catch_warnings(action="ignore"):
        model.fit((compared - centre) / scale, members)

    def log_odds(rows: Singles) -> Any:
        scaled = (rows.clip(low, high) - centre) / scale
        return logit(model.predict_proba(scaled.astype(np.float64))[:, 1].clip(1e-12, 1 - 1e-12))

    return log_odds


def boosting(compared: Singles, members: Bools, seed: int) -> Callable[[Singles], Any]:
    """Sharp, so it suits models with few distinct outputs."""
    model = HistGradientBoostingClassifier(
        max_iter=40,
        learning_rate=0.18,
        max_leaf_nodes=16,
        min_samples_leaf=int(np.clip(len(members) // 100, 5, 100)),
        l2_regularization=5.0,
        max_features=0.4,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    )
    decide: Callable[[Singles], Any] = model.fit(compared, members).decision_function
    return decide


# With the most examples that each is shown, which makes them take about equally long.
LEARNERS: dict[Learner, int] = {network: 50_000, boosting: 36_000}


def log_ratios(references: References, target: Singles, seed: int, learner: Learner) -> Floats:
    """For each row, the log of how much likelier the target's signals are if it is a member."""
    compared, members = examples(references, LEARNERS[learner], np.random.default_rng(seed))
    log_odds = learner(compared, members, seed)
    rows = np.arange(target.shape[1])
    batches = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
    scores = [log_odds(references.against_target(target, batch)) for batch in batches]
    return np.asarray(np.concatenate(scores) - logit(members.mean()), dtype=np.float64)
