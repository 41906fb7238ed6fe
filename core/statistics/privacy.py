"""What the attacks' figures prove about a model's differential privacy."""

import math
from collections.abc import Sequence

from scipy.special import logit, ndtri

from rowleak.core.result import PrivacyBound
from rowleak.core.statistics.verdict import Reading
from rowleak.core.thresholds import AUC, FPR

# The value that is customary in the literature.
DELTA = 1e-5


def separation(metric: str, value: float) -> float:
    """The distance between two unit normal curves that gives this figure: μ, or d-prime."""
    if metric == AUC:
        return math.sqrt(2) * float(ndtri(value))
    return float(ndtri(value) - ndtri(FPR[metric]))


def privacy_bound(readings: Sequence[Reading]) -> PrivacyBound:
    """The least μ and ε under which the readings' corrected lower bounds are possible."""
    bounds = [(each.attack, *pair) for each in readings for pair in each.bounds.items()]
    mu, attack = max(
        ((separation(metric, value), attack) for attack, metric, value in bounds),
        default=(0.0, None),
    )
    epsilon = max([0.0, *(_epsilon(metric, value) for _, metric, value in bounds)])
    return PrivacyBound(mu=mu, epsilon=epsilon, delta=DELTA, attack=attack)


def _epsilon(metric: str, value: float) -> float:
    """Under (ε, δ), TPR is at most e^ε FPR + δ, and so AUC at most e^ε / (1 + e^ε) + δ."""
    if metric == AUC:
        return float(logit(value - DELTA))
    return math.log((value - DELTA) / FPR[metric])
