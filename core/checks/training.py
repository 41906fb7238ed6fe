"""The `trained_on_members` check: did exactly these rows, in this form, train this model?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rowleak.core import criteria
from rowleak.core.checks import conclude
from rowleak.core.checks.answers import misfits
from rowleak.core.checks.balance import imbalance
from rowleak.core.checks.calibration import miscalibration
from rowleak.core.checks.lacking_weights import LACKS_WEIGHTS
from rowleak.core.checks.records import check_records
from rowleak.core.checks.served import check_served
from rowleak.core.models.cells import unknown_cells
from rowleak.core.models.model import REPAIRED
from rowleak.core.result import Check
from rowleak.core.runtime.arrays import Bools
from rowleak.core.table.evidence import Evidence

SWAPPED = (
    "The supposed non-members look more like training rows than the members do. Check that the two "
    "sides are not swapped, and that they come from the same population."
)
MISFIT = (
    "On its supposed training rows, the model does no better than one answer for all of them. "
    "Check that the label column is the one that it predicts, and that the features and the label "
    "have the order, units and scaling used in training. Give any step that was applied outside "
    "the model as preprocessor, and any sample weights, exposure or offset in weight_column, "
    "exposure_column or offset_column."
)


@dataclass(frozen=True)
class Training:
    """The check, and whether the model's file positively confirms who trained it."""

    check: Check
    verified: bool
    # A failed `attacks` check, if the model had weights or offsets that the attacks were not given.
    weakened: Check | None = None


def check_training(
    evidence: Evidence, member: Bools, *, swapped: bool = False, has_recipe: bool = False
) -> Training:
    """The `trained_on_members` check, which reports the most specific fault found.

    `swapped` means that an attack did clearly worse than chance. `has_recipe` means that the
    references were trained with the model's own recipe, so that `control` sees wrong inputs.
    """
    if not evidence.labelled:
        detail = "Without labels, nothing shows that the members trained it. Give label_column."
        return Training(Check(name="trained_on_members", passed=False, detail=detail), False)
    leaves = imbalance(evidence, member)
    other_parts = (check_records if evidence.has_file else check_served)(evidence, member)
    verified = leaves.verified or other_parts.verified

    # A repaired model leaves out the rare categories and classes of its own training rows.
    lists_all = evidence.model is None or evidence.model.description.type != REPAIRED

    def faults() -> Iterator[str | None]:
        yield SWAPPED if swapped and not verified else None
        yield from _unknown_categories(evidence, member) if lists_all else ()
        yield leaves.fault
        yield other_parts.fault
        if not verified:
            # A doubt from a file names the part at fault, so it comes first. A doubt from
            # predictions is the vaguest of these signs, so it comes last.
            yield other_parts.doubt if evidence.has_file else None
            yield _unknown_labels(evidence, member) if lists_all else None
            yield MISFIT if misfits(evidence, member) else None
            yield other_parts.doubt
            if not (evidence.has_file or has_recipe or other_parts.nearly_balanced):
                yield miscalibration(evidence, member)

    if verified:
        source = "file records" if evidence.has_file else "answers show"
        reason = f"What the {source} of its training rows adds up with exactly these members."
    else:
        reason = (
            "The model fits its supposed training rows, and nothing contradicts them. Nothing "
            "confirms them either, so the verdict takes the sides as they were given."
        )
    check = conclude("trained_on_members", faults(), otherwise=reason)
    lacking = check.passed and (leaves.lacks_weights or other_parts.lacks_weights)
    weakened = Check(name="attacks", passed=False, detail=LACKS_WEIGHTS) if lacking else None
    return Training(check, verified and check.passed, weakened)


def _unknown_categories(evidence: Evidence, member: Bools) -> Iterator[str]:
    if evidence.model is None:
        return
    for name, rows in unknown_cells(evidence.features, evidence.model.inputs).items():
        unknown = rows[member].mean()
        if unknown > criteria.UNKNOWN_MAX_SHARE:
            yield (
                f"In {unknown:.0%} of the supposed training rows, column {name!r} has a value that "
                "the model never saw. Spell its values as they were spelt in training, and check "
                "that these rows trained it."
            )


def _unknown_labels(evidence: Evidence, member: Bools) -> str | None:
    unknown = 0 if evidence.predictions.kind == "values" else np.mean(evidence.labels[member] < 0)
    if unknown <= criteria.UNKNOWN_MAX_SHARE:
        return None
    return (
        f"{unknown:.0%} of the supposed training rows have a label that the model never saw. "
        "Check the label column, and that these rows trained it."
    )
