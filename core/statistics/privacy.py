"""What the attacks' figures prove about a model's differential privacy."""

import math
from collections.abc import Callable, Mapping, Sequence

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


def privacy_bound(readings: Sequence[Reading], blind_reach: Mapping[str, float]) -> PrivacyBound:
    """The least μ and ε that allow the readings' corrected lower bounds.

    What a difference between the sides could give is taken off. For fair sides that is nothing.
    """
    found = [(each.attack, *pair) for each in readings for pair in each.bounds.items()]
    found = [
        (attack, metric, bound) for attack, metric, bound in found if bound > blind_reach[metric]
    ]

    def beyond(scale: Callable[[str, float], float]) -> list[float]:
        return [scale(m, bound) - max(scale(m, blind_reach[m]), 0) for _, m, bound in found]

    attacks = [attack for attack, _, _ in found]
    mu, attack = max(zip(beyond(separation), attacks, strict=True), default=(0.0, None))
    return PrivacyBound(mu=mu, epsilon=max([0.0, *beyond(_epsilon)]), delta=DELTA, attack=attack)


def _epsilon(metric: str, value: float) -> float:
    """Under (ε, δ), TPR is at most e^ε FPR + δ, and so AUC at most e^ε / (1 + e^ε) + δ."""
    if metric == AUC:
        return float(logit(value - DELTA))
    return math.log((value - DELTA) / FPR[metric])
