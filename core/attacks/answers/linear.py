"""A linear model's answers as equations: one for each coefficient, solved as `sums` does."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from rowleak.core.attacks.answers.coefficients import Fit, links
from rowleak.core.attacks.answers.design import MOST_CATEGORIES, Design
from rowleak.core.attacks.answers.penalty import Objective, likeliest_objective
from rowleak.core.attacks.interface import Context, Finding
from rowleak.core.attacks.prior import member_share
from rowleak.core.attacks.sums.attack import LONG_TABLE, solve_parts
from rowleak.core.contents.parts import Part, Totals
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.table.columns import comparable
from rowleak.core.table.evidence import Evidence
from rowleak.errors import OverBudgetError

# The answers are first tested on this many rows, or on three for each column of the design.
SAMPLE = 2000
FEW_CATEGORIES = 100
# Limits on the design's columns, in which a fit's cost is cubic, and on its non-zero entries.
MOST_COLUMNS, MOST_CELLS = 3000, 12_000_000
# Equations for each unit of `rows * share * (1 - share)`. They give AUCs of about 0.52 and 0.55.
FAINT, STRONG = 0.005, 0.03
# Optimisers stop at a mean gradient of about this. Least squares is solved exactly.
TOLERANCE = 5e-5
# With this many columns of numbers, giving up a few equations beats guessing the penalty.
MANY_NUMBERS = 50
TOO_LARGE = (
    "The answers are linear, with enough coefficients to give rows away, but the table is too "
    "large to solve them. Train the model on a sample of the rows, and audit that."
)


def solve_linear(evidence: Evidence, rounding: Floats, context: Context) -> Finding | None:
    """Solves the answers as a linear model's. None if they are not, or coefficients are too few."""
    if (fit := linear_fit(evidence, rounding)) is None:
        return None
    part, parameters = linear_equations(fit, evidence)
    finding = solve_parts([part], evidence, context)
    kept = {name: finding.parameters[name] for name in ("equations", "sweeps", "builds_on")}
    # The part is not in the file, so its counts must not reach the inventory.
    return Finding(finding.scores, parameters | kept, finding.notes, scale="log_odds")


def linear_fit(evidence: Evidence, rounding: Floats, *, faintest: float = FAINT) -> Fit | None:
    """The linear model that gives these answers, if there is one and it is worth solving."""
    features, answers = evidence.features, evidence.predictions.values
    if features.shape[1] > MOST_COLUMNS:
        return None
    # Cells such as lists cannot be hashed, so they are converted first.
    features = features.assign(**{str(name): comparable(cells) for name, cells in features.items()})
    sample, given = _sample(features), evidence.fit_arguments
    fit = _exact_fit(
        features.iloc[sample], answers[sample], rounding[sample], given.take(sample).offsets
    )
    if fit is not None and len(sample) < len(features):
        features = features.iloc[:, np.unique(fit.design.feature[fit.in_use()])]
        worthwhile = _is_worth_solving(fit, features, evidence, faintest)
        fit = _exact_fit(features, answers, rounding, given.offsets) if worthwhile else None
    if fit is None:
        return None
    used = _used(fit)
    return None if not used.any() or _is_one_lookup(fit.design, used) else fit


def linear_equations(
    fit: Fit, evidence: Evidence, member: Bools | None = None
) -> tuple[Part, dict[str, Any]]:
    """The equations as a `Part`, and parameters that describe the inferred model."""
    used = _used(fit)
    objective, penalties = likeliest_objective(fit, used, evidence, member)
    sums = partial(_totals, fit.design, used, objective, penalties)
    return Part("answers", sums=sums), {
        "read_as": "linear",
        "link": fit.link.name,
        "loss": objective.loss,
        "penalty": objective.penalty,
        "coefficients": objective.totals.size,
    }


def _used(fit: Fit) -> Bools:
    return np.asarray(fit.in_use() & ~fit.design.is_fill)


def _sample(features: pd.DataFrame) -> Ints:
    """The rows to test first. They hold few values of the widest text column, for a small fit."""
    head = features.iloc[: 25 * SAMPLE]
    texts = [column for _, column in head.items() if column.dtype.kind not in "biuf"]
    coded = [pd.factorize(column, use_na_sentinel=False)[0] for column in texts]
    wide = [codes for codes in coded if FEW_CATEGORIES < codes.max() < MOST_CATEGORIES]
    order = np.argsort(max(wide, key=np.max) if wide else np.zeros(len(head)), kind="stable")
    flags = sum(min(int(codes.max()), FEW_CATEGORIES) for codes in coded)
    return np.sort(order[: max(SAMPLE, 3 * flags + 3 * features.shape[1])])


def _exact_fit(
    features: pd.DataFrame, answers: Floats, rounding: Floats, offsets: Floats | None
) -> Fit | None:
    """The first design and link that reproduce the answers to within rounding, or None."""
    widths = {0}
    for codes in (False, True):
        design = Design.of(features, codes=codes)
        width = len(design.feature) if design else 0
        if design is None or width in widths or width > min(MOST_COLUMNS, len(features)):
            continue
        widths.add(width)
        for link in links(answers, rounding, offsets):
            if (fit := Fit(design, link)).is_exact():
                return fit
    return None


def _is_worth_solving(
    fit: Fit, features: pd.DataFrame, evidence: Evidence, faintest: float
) -> bool:
    """Whether a fit on a sample has enough coefficients to be solved on the whole table."""
    texts = [column for _, column in features.items() if column.dtype.kind not in "biuf"]
    # The sample lacks the rarer categories.
    columns = max(fit.in_use().sum(), sum(column.nunique() for column in texts))
    share, equations = member_share(evidence), columns * fit.link.scores.shape[1]
    density = equations / (len(features) * share * (1 - share))
    if density >= STRONG and features.size > MOST_CELLS:
        raise OverBudgetError(TOO_LARGE)
    is_cheap = len(features) <= LONG_TABLE and features.size <= MOST_CELLS
    return bool(density >= (faintest if is_cheap else STRONG))


def _is_one_lookup(design: Design, used: Bools) -> bool:
    """Whether the answers depend only on one category or flag. They are then a tree's as well."""
    first = design.matrix[:, [int(used.argmax())]].toarray()
    return len(np.unique(design.feature[used])) == 1 and len(np.unique(first)) == 2


def _totals(
    design: Design, used: Bools, objective: Objective, penalties: Floats, members: float
) -> Iterator[Totals]:
    """Yields the conditions for the objective's gradient to be zero, as sums over members."""
    matrix, is_flag = design.matrix[:, used], design.category[used] >= 0
    slack = TOLERANCE * members * (objective.loss != "squared_error")
    units = np.where(is_flag, 1, design.standard_deviations()[used])
    for output, residuals in enumerate(objective.residuals.T):
        terms = sparse.csc_array(sparse.diags_array(residuals) @ matrix)
        totals, errors = objective.totals[:, output], objective.errors[:, output]
        errors = np.hypot(errors, slack * units)
        # The intercept is not penalised.
        yield Totals(residuals[:, None], np.zeros(1), slack)
        numbers = terms[:, ~is_flag].toarray()
        if numbers.shape[1] < MANY_NUMBERS:
            yield Totals(numbers, totals[~is_flag], errors[~is_flag])
        else:
            # These combinations of the equations are zero under every penalty, at any strength.
            directions = penalties[~is_flag, output] / units[~is_flag, None]
            mixing = linalg.null_space((directions / np.linalg.norm(directions, axis=0)).T)
            yield Totals(numbers / units[~is_flag] @ mixing, np.zeros(mixing.shape[1]), slack)
        yield Totals(terms[:, is_flag], totals[is_flag], errors[is_flag])
