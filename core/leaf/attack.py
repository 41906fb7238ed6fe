"""From a model's file to each row's log-odds of membership."""

from dataclasses import replace
from typing import Any

import numpy as np

from rowleak.core.attack import Context, Evidence, Finding
from rowleak.core.leaf import equations, expectation
from rowleak.core.leaf.beliefs import TreeBeliefs, propagate
from rowleak.core.leaf.extractors import extractor_for
from rowleak.core.leaf.unknowns import merge_alike
from rowleak.core.leaf.weighting import unweighted
from rowleak.errors import NotApplicableError


def leaf(evidence: Evidence, context: Context) -> Finding:
    if evidence.model is None:
        raise NotApplicableError("Predictions have no leaves. Supply the model's file.")
    internals = evidence.model.internals(evidence.features)
    extractor = extractor_for(internals.estimator)
    rows = len(evidence.labels)
    classifies = evidence.predictions.kind != "values"
    labels = np.maximum(evidence.labels, 0) if classifies else evidence.labels
    classes = labels.astype(np.intp) if classifies else np.zeros(rows, dtype=np.intp)
    ensemble = extractor(internals.estimator, internals.matrix, labels, 30_000_000 // rows)
    plain = unweighted(ensemble, evidence.member_count, rows, classes.max() + 1)
    beliefs, parts = [], []
    for tree in ensemble.trees:
        if tree.tally is not None or tree.margins is not None:
            beliefs.append(TreeBeliefs(tree, absent=plain.absent))
        if tree.sums:
            parts.append(equations.tree_equations(tree, most_entries=12_000_000 // ensemble.trees_read))
    log_odds = np.full(rows, np.log(evidence.member_count / (rows - evidence.member_count)))
    log_odds = propagate(beliefs, log_odds)
    parameters: dict[str, Any] = {}
    if sum(map(len, parts)):
        rng = np.random.default_rng(context.seed)
        system = equations.spread(parts, 3 * rows if rows < 10000 else 10000)
        del parts
        log_odds = np.clip(log_odds, -30, 30)
        unknowns, first, of_row = merge_alike(system.matrix, classes, log_odds, rng)
        system = replace(system, matrix=system.matrix[:, first])
        noise = ensemble.draw_variance * ensemble.trained_on / rows + 0.1 * plain.absent
        solution = expectation.solve(system, unknowns, plain, noise=noise, seconds=45, rng=rng, progress=context.progress)
        log_odds = log_odds + (solution.log_odds - unknowns.log_odds)[of_row]
        parameters = {"equations": len(system), "sweeps": solution.sweeps, "noise": solution.noise}
    return Finding(log_odds, parameters, ensemble.notes)
