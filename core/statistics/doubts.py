"""Signs that the inputs are not what they are said to be, in which case a leak would go unseen."""

import math

import numpy as np

from rowleak.core.attack import Evidence
from rowleak.core.model import Bools, Floats, Ints
from rowleak.core.statistics.curve import Curve
from rowleak.core.statistics.figures import Figures
from rowleak.core.thresholds import CHANCE

# The chance of suspecting sides that are right.
ALPHA = 0.002
# A model is worse than a constant when it is so by this many standard errors, and by this share.
CONVINCING = 3.0
MARGIN = 0.05
# The evidence is in a random order, so its first members are a fair sample.
MOST_ROWS = 100_000

SWAPPED = (
    "The supposed non-members look more like training rows than the members do. Check that the two "
    "sides are not swapped, and that they come from the same population."
)
MISFIT = (
    "On its supposed training rows, the model does worse than one answer for all of them would. "
    "Check that the table's features and label have the order, units and scaling used in training."
)


def looks_swapped(curve: Curve, *, attacks: int) -> bool:
    """Whether one of the attacks would show a leak if members and non-members changed places."""
    estimates = Figures(Curve(curve.others, curve.members, curve.excess)).estimates
    alpha = ALPHA / attacks / len(estimates)
    return any(
        estimate.value > CHANCE[metric] and estimate.lower(alpha) > CHANCE[metric]
        for metric, estimate in estimates.items()
    )


def misfits(evidence: Evidence, member: Bools) -> bool:
    """Whether the model's answers have clearly nothing to do with its members' labels."""
    rows = np.flatnonzero(member)[:MOST_ROWS]
    labels, outputs = evidence.labels[rows], evidence.predictions.values[rows]
    if evidence.predictions.kind == "values":
        return _clearly_worse((labels - outputs) ** 2, (labels - labels.mean()) ** 2)
    classes = labels.astype(np.intp)
    shares = np.bincount(classes[classes >= 0], minlength=outputs.shape[1]) / len(rows)
    constant = np.broadcast_to(shares, outputs.shape)
    # Class weights and overconfidence also spoil the probabilities, but leave the choices sound.
    return _clearly_worse(
        _squared_errors(outputs, classes), _squared_errors(constant, classes)
    ) and not _chooses_well(outputs.argmax(axis=1), classes)


def _squared_errors(probabilities: Floats, classes: Ints) -> Floats:
    of_true_class = np.where(classes < 0, 0, probabilities[np.arange(len(classes)), classes])
    errors: Floats = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_true_class + 1
    return errors


def _clearly_worse(errors: Floats, of_constant: Floats) -> bool:
    gap = errors - of_constant
    noise = float(gap.std()) / math.sqrt(len(gap))
    return bool(gap.mean() > max(CONVINCING * noise, MARGIN * of_constant.mean()) > 0)


def _chooses_well(chosen: Ints, classes: Ints) -> bool:
    """Whether the mean recall of the classes is well above that of any constant choice."""
    recalls = [np.mean(chosen[classes == each] == each) for each in np.unique(classes)]
    return bool(np.mean(recalls) > 1 / len(recalls) + MARGIN)
