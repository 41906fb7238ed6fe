"""Train references on subsets of the table, learn from them what gives a member away, and score."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.attack import Context, Evidence, Finding
from rowleak.core.model import Floats
from rowleak.core.reference import cost, neighbours, scoring, stand_in
from rowleak.core.reference.encoding import Singles, encode
from rowleak.core.reference.refit import Recipe
from rowleak.core.reference.signals import Signals
from rowleak.core.reference.training import RefitError, Trained, Work, require_budget, train
from rowleak.errors import NotApplicableError

FEWEST_ROWS = 20


def reference(evidence: Evidence, context: Context) -> Finding:
    """Scores are log likelihood ratios: add the log odds of membership to get a posterior."""
    if evidence.predictions.kind == "values" or (known := evidence.labels >= 0).all():
        return _attack(evidence, context)
    # A row with a label that the model never saw cannot have trained it.
    rest = replace(
        evidence,
        features=evidence.features[known],
        labels=evidence.labels[known],
        predictions=replace(evidence.predictions, values=evidence.predictions.values[known]),
        member_count=min(evidence.member_count, int(known.sum())),
    )
    finding = _attack(rest, context)
    scores = np.full(len(known), min(finding.scores.min() - 1, -30.0))
    scores[known] = finding.scores
    return replace(finding, scores=scores)


def _attack(evidence: Evidence, context: Context) -> Finding:
    matrix = _encoded(evidence)
    predictions = evidence.predictions
    labels = evidence.labels.astype(np.float64 if predictions.kind == "values" else np.intp)
    shape = cost.Shape.of(matrix, evidence.member_count, len(predictions.classes))
    budget = context.budget_seconds
    recipe, no_recipe = _own_recipe(evidence)
    cheapest = cost.reference_seconds(recipe.estimator if recipe else None, shape)
    require_budget(shape, cheapest, budget)

    work = Work(context, np.random.default_rng(context.seed))
    seeds = work.seeds(neighbours.tree_count(len(labels)))
    leaves = work.map(
        lambda seed: neighbours.grow_leaves(matrix, labels, seed),
        seeds,
        until=0.05,
        batch=len(seeds) // 4,
    )
    signals = Signals(labels, predictions.values, list(leaves))

    trained, learner = None, None
    if recipe is not None:
        try:
            trained = train(recipe, signals, shape, budget, work, until=0.85)
        except RefitError as error:
            no_recipe = f"Training the model again on subsets of the table failed with {error}."
    if trained is None:
        blank = Recipe(
            None, matrix, labels, predictions.kind, tuple(range(len(predictions.classes)))
        )
        learner, trained = stand_in.train_closest(blank, signals, shape, budget, work)

    seed, references = work.seeds(1)[0], trained.references
    opinions = work.map(
        lambda learn: scoring.log_ratios(learn, references, signals.target, seed),
        scoring.LEARNERS,
        until=1.0,
    )
    scores = _equal_for_copies(np.mean(list(opinions), axis=0), evidence)
    return Finding(
        scores, _parameters(trained, learner, shape), _notes(trained, learner, no_recipe)
    )


def _encoded(evidence: Evidence) -> Singles:
    if len(evidence.labels) < FEWEST_ROWS or evidence.member_count < 2:
        raise NotApplicableError(
            f"Reference models need a table of at least {FEWEST_ROWS} rows with labels that the "
            "model knows, 2 of them members."
        )
    if evidence.features.empty or not (matrix := encode(evidence.features)).size:
        raise NotApplicableError(
            "The table has no feature that varies, so no reference model can be trained. Supply "
            "the columns that the model was trained on, and name them in feature_columns."
        )
    return matrix


def _own_recipe(evidence: Evidence) -> tuple[Recipe | None, str]:
    """How the model was trained, or else why that is unknown."""
    if evidence.model is None:
        return None, "The table holds predictions, with no model to train again."
    try:
        estimator = evidence.model.blueprint()
    except NotApplicableError as error:
        return None, error.message
    matrix, predictions = evidence.model.matrix(evidence.features), evidence.predictions
    return Recipe(estimator, matrix, evidence.labels, predictions.kind, predictions.classes), ""


def _equal_for_copies(scores: Floats, evidence: Evidence) -> Floats:
    """Identical rows differ only in which references drew them, which is noise."""
    cells = pd.util.hash_pandas_object(evidence.features, index=False).to_numpy()
    rows = pd.DataFrame(evidence.predictions.values).assign(cells=cells, label=evidence.labels)
    copies = pd.factorize(pd.util.hash_pandas_object(rows, index=False))[0]
    return (np.bincount(copies, scores) / np.bincount(copies))[copies]


def _parameters(trained: Trained, learner: str | None, shape: cost.Shape) -> dict[str, Any]:
    inside = trained.references.inside
    return {
        "references": len(inside),
        "references_wanted": trained.wanted,
        "references_failed": len(trained.failures),
        "rows_per_reference": int(inside[0].sum()),
        "stand_in": learner,
        "estimated_seconds": round(trained.estimated_seconds + cost.fixed_seconds(shape), 1),
    }


def _notes(trained: Trained, learner: str | None, no_recipe: str) -> tuple[str, ...]:
    notes = []
    if learner is not None:
        notes.append(
            f"{no_recipe} The references are a stand-in: {learner}, the closest in behaviour of "
            "the learners tried. Someone who knows how the model was trained may find more."
        )
    tried = len(trained.references.inside) + len(trained.failures)
    if tried < trained.wanted:
        notes.append(
            f"The time budget allowed {tried} reference models instead of {trained.wanted}. More "
            "time may find more."
        )
    if trained.failures:
        kinds = ", ".join(sorted(set(trained.failures)))
        notes.append(
            f"{len(trained.failures)} of {tried} reference models failed with {kinds} and were "
            "left out."
        )
    return tuple(notes)
