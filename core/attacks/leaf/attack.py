"""The leaf attack: solves each tree model in the file, and adds up their evidence."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from rowleak.core.attacks.interface import Context, Finding
from rowleak.core.attacks.leaf.budget import LeafBudget
from rowleak.core.attacks.leaf.solver import Solver
from rowleak.core.attacks.prior import RULED_OUT
from rowleak.core.runtime.arrays import Bools, Ints
from rowleak.core.runtime.threads import one_thread
from rowleak.core.solvers.log_odds import SURE
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.weighting import leaf_readers
from rowleak.errors import NotApplicableError


def leaf(evidence: Evidence, context: Context) -> Finding:
    """Scores each row with its log-odds of membership, given what the leaves record."""
    if evidence.model is None:
        raise NotApplicableError("Predictions have no leaves to read. Supply the model's file.")
    rows = len(evidence.labels)
    labels, classes, unseen = known_labels(evidence)
    models = list(leaf_readers(evidence, labels))
    if not models:
        kind = evidence.model.description.type
        raise NotApplicableError(f"This {kind} has no leaves with exact counts or sums to read.")

    base = logit(np.clip(evidence.member_count / max((~unseen).sum(), 1), 1e-7, 1 - 1e-7))
    if evidence.alternatives:
        base = logit(evidence.alternatives.chances)
    base = base + context.from_releases
    prior = np.where(unseen, RULED_OUT, base)
    budget = LeafBudget.of(rows=rows, seconds=context.budget_seconds, models=len(models))
    findings: list[Finding] = []

    def report(done: float) -> None:
        context.progress((len(findings) + done) / len(models))

    for index, read in enumerate(models):
        # Earlier findings must count only once.
        own = replace(context, progress=report, earlier={} if index else context.earlier)
        # A diverged model's gradients overflow. Equations that are not finite are left out.
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"), one_thread():
            ensemble = read(budget.trees)
            solver = Solver(ensemble, classes, evidence, budget, own)
            findings.append(solver.finding(prior))
    context.progress(1.0)

    scores = base + np.sum([finding.scores - base for finding in findings], axis=0)
    scores[unseen] = min(scores.min(), -SURE) - 1
    parameters = [dict(finding.parameters) for finding in findings]
    notes = dict.fromkeys(note for finding in findings for note in finding.notes)
    gaps = dict.fromkeys(gap for finding in findings for gap in finding.gaps)
    record = parameters[0] if len(models) == 1 else {"models": parameters}
    return Finding(scores, record, (*notes,), (*gaps,), scale="log_odds")


def known_labels(evidence: Evidence) -> tuple[Any, Ints, Bools]:
    """The labels as a model takes them, each row's class, and the rows whose label it never saw."""
    labels = evidence.labels
    if evidence.predictions.kind == "values":
        return labels, np.zeros(len(labels), dtype=np.intp), np.zeros(len(labels), dtype=bool)
    classes = np.maximum(labels, 0).astype(np.intp)
    return classes, classes, labels < 0
