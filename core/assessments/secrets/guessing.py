"""Guesses each row's secret cell from its other cells and the model.

An imputer gives each value a prior. How well the model's answer fits each value updates it, and so
do the membership attacks, which look for a member among the row's candidates. Whatever is learnt
from true values is learnt from other folds than the row's own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from rowleak.core.assessments.secrets.candidates import Candidates, hide
from rowleak.core.assessments.secrets.imputer import IMPUTING, assign_folds, impute, shares
from rowleak.core.assessments.secrets.solving import solve
from rowleak.core.assessments.secrets.values import read_values
from rowleak.core.assessments.secrets.weighing import ramps, weigh
from rowleak.core.attacks.interface import Context
from rowleak.core.registry import Access
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.runtime.cuts import Cut, note_cut
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import contents, quietly
from rowleak.errors import NotApplicableError

# The most values tried. Trees get more, since those that a row's trees route alike are merged.
MOST_TRIED, MOST_TRIED_ON_TREES = 32, 256
# Candidates for each second of the budget, and the most cells that they may have in all.
CANDIDATES_PER_SECOND, MOST_CELLS = 5000, 40_000_000
# A coarser grid of values than this cannot support a verdict below medium.
FEWEST_TRIED = 16
# Nor can categories of which those that were not tried hold more than this share of the rows.
MOST_UNTRIED = 0.25
# The share of the budget for the membership attacks.
SOLVING = 0.7
TOO_FEW = (
    "Too few of its values could be tried. Raise time_budget_seconds, audit fewer rows, or "
    "group its values before training."
)


@dataclass(frozen=True)
class Guesses:
    """What is believed of one secret. Its values, or ranges of them, are numbered from 0."""

    # Shape (n_rows,): each row's true value, by which the guesses are measured.
    truth: Ints
    # Shape (n_rows, n_values): the probabilities of an imputer that never saw the row's person.
    imputer: Floats
    # The same for the attack. There is no "file" where the model has none.
    by_access: Mapping[Access, Floats]
    # How the values were cut into ranges or pooled. It quotes no cell.
    notes: tuple[str, ...] = ()
    # Why an attack did too little to support a verdict below medium, with the next step.
    gaps: Mapping[Access, str] = field(default_factory=dict)


def guess(evidence: Evidence, column: str | None, context: Context) -> Guesses:
    """Guesses the input `column`, or the label if that is None."""
    if column is None and not evidence.labelled:
        raise NotApplicableError("The rows have no labels. Give label_column.")
    if column is not None and evidence.model is None:
        raise NotApplicableError("Other values of an input cannot be tried without the model.")
    known, order = hide(evidence, column, context.seed)
    cells = pd.Series(evidence.labels) if column is None else evidence.features[column]
    on_trees = column is not None and _has_only_trees(evidence)
    most = _most_tried(evidence, context.budget_seconds, on_trees=on_trees)
    values, chosen = read_values(
        cells.take(order),
        most=most,
        are_classes=column is None and evidence.predictions.kind != "values",
    )
    if not values.is_complete and most < _most_tried(evidence, np.inf, on_trees=on_trees):
        note_cut(Cut("the values tried for a secret", context.budget_seconds))
    truth, reported = values.reported_as[chosen], np.eye(values.count)[values.reported_as]
    folds = assign_folds(known.alike, None if evidence.people is None else evidence.people[order])

    imputed = impute(known.cells, truth, folds, values.count, context)
    # Within a range or a pool, values are as likely as they are common.
    common = shares(chosen, folds, len(values.tried))
    prior = (imputed / (common @ reported)[folds])[:, values.reported_as] * common[folds]
    context.progress(IMPUTING)

    candidates = Candidates.of(known, values)
    # The prior is flattened first, so that its own weight can be learnt too.
    signals = [(np.log(imputed)[:, values.reported_as], 1.0), *ramps(candidates.fit())]
    beliefs = weigh(prior / imputed[:, values.reported_as], signals, chosen, folds)
    solving = replace(
        context,
        budget_seconds=SOLVING * context.budget_seconds,
        progress=lambda done: context.progress(1 - SOLVING * (1 - done)),
    )
    solved = solve(candidates, beliefs, solving, merge=on_trees and values.is_cut)

    back = np.argsort(order)
    is_coarse = not values.is_complete and len(values.tried) < FEWEST_TRIED
    reasons = [TOO_FEW] * (is_coarse or values.untried > MOST_UNTRIED)
    by_access: dict[Access, Floats] = {}
    gaps: dict[Access, str] = {}
    accesses: list[Access] = ["query", "file"] if evidence.has_file else ["query"]
    for access in accesses:
        beliefs = weigh(beliefs, solved.signals[access], chosen, folds)
        by_access[access] = (beliefs @ reported)[back]
        if reasons := reasons + solved.gaps[access]:
            gaps[access] = " ".join(dict.fromkeys(reasons))
    return Guesses(truth[back], imputed[back], by_access, values.notes, gaps)


def _has_only_trees(evidence: Evidence) -> bool:
    """Whether the file has trees, and no stored rows that tell apart what the trees do not."""
    if not evidence.has_file:
        return False
    with quietly():
        parts = contents(evidence)
    return any(part.has_leaves for part in parts) and not any(part.rows for part in parts)


def _most_tried(evidence: Evidence, seconds: float, *, on_trees: bool) -> int:
    """How many values there is time and memory to try for each row."""
    width = evidence.features.shape[1] + evidence.predictions.values[0].size + 20
    affordable = min(CANDIDATES_PER_SECOND * seconds, MOST_CELLS / width) / len(evidence.labels)
    return int(np.clip(affordable, 1, MOST_TRIED_ON_TREES if on_trees else MOST_TRIED))
