"""The reference attack: trains references on subsets of the table, then an attack model on them."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rowleak.core.attacks.interface import Context, Finding
from rowleak.core.attacks.prior import RULED_OUT
from rowleak.core.attacks.reference import scoring
from rowleak.core.attacks.reference.likeness import hedge, likeness
from rowleak.core.contents.fit_arguments import FitArguments
from rowleak.core.models.fitting import fit_keywords
from rowleak.core.models.refit import Shape, refit_of
from rowleak.core.references import cost, neighbours, plan, stand_in
from rowleak.core.references.comparison import References
from rowleak.core.references.control import control
from rowleak.core.references.cost import FEWEST_REFERENCES
from rowleak.core.references.encoding import encode
from rowleak.core.references.signals import Signals
from rowleak.core.references.tasks import Supply, Task
from rowleak.core.references.trainer import Trainer, nested, quickest_recipe
from rowleak.core.references.training import TRAINED, RefitError, Trained, read_each, train
from rowleak.core.references.work import Work
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.runtime.deadline import OutOfTimeError
from rowleak.core.runtime.threads import one_thread
from rowleak.core.table.evidence import Evidence
from rowleak.errors import NeedsExtraError, NotApplicableError, OverBudgetError

FEWEST_ROWS = 20
ROWS_AT_ONCE = 20_000


def reference(evidence: Evidence, context: Context) -> Finding:
    """Scores each row with its log likelihood ratio of membership."""
    if evidence.predictions.kind == "values" or (known := evidence.labels >= 0).all():
        return _attack(evidence, context)
    # A row with a label that the model never saw cannot have trained it.
    rest = evidence.take(known, members=min(evidence.member_count, int(known.sum())))
    finding = _attack(rest, context)
    scores = np.full(len(known), min(finding.scores.min() - 1, RULED_OUT))
    scores[known] = finding.scores
    assert finding.control is not None
    rows = np.flatnonzero(known)[finding.control.rows]
    fit = np.full(len(known), finding.control.fit_outside.min())
    fit[known] = finding.control.fit_outside
    whole = replace(finding.control, rows=rows, fit_outside=fit)
    return replace(finding, scores=scores, control=whole)


def _attack(evidence: Evidence, context: Context) -> Finding:
    plain = _plain_recipe(evidence)
    own, why_not, has_recipe = _own_recipe(evidence)
    shape = Shape.of(plain.matrix, evidence.member_count, len(plain.classes))
    budget = context.budget_seconds
    if cost.reference_count(shape, cost.reference_seconds(None, shape), budget) < FEWEST_REFERENCES:
        raise _over_budget(own, plain, shape, context)

    work = Work(context, np.random.default_rng(context.seed), evidence.people, context.store)
    signals = Signals(plain.labels, evidence.predictions.values, _leaves(plain, shape, work))
    trained, learner = None, None
    tasks, supply = plan.plan(own, shape, budget, work) if own else ([], Supply())
    if tasks:
        started, done_before = time.monotonic(), work.done
        try:
            trained = train(tasks, supply, signals, shape, work)
        except OutOfTimeError:
            done = round(len(tasks) * (work.done - done_before) / (TRAINED - done_before))
            raise plan.too_slow(shape, tasks, done, time.monotonic() - started, context) from None
        except RefitError as error:
            why_not = (
                f"Training the model again on subsets of the table failed with {error}. Check that "
                "the table is in the form used in training."
            )
    elif own:
        why_not = _over_budget(own, plain, shape, context).message
    if trained is None:
        try:
            learner, trained = stand_in.train_closest(plain, signals, shape, budget, work)
        except OverBudgetError:
            raise _over_budget(own, plain, shape, context) from None

    scores = _scores(trained.references, signals, work)
    trust = likeness(trained.references, signals.target)
    parameters = {
        "references": len(trained.references.inside),
        "references_wanted": trained.wanted,
        "references_failed": len(trained.failures),
        "references_reused": trained.reused,
        "rows_per_reference": int(trained.references.inside[0].sum()),
        "stand_in": learner,
        "likeness": round(trust, 3),
        "estimated_seconds": round(trained.estimated_seconds + cost.fixed_seconds(shape), 1),
    }
    notes = () if learner is None else (f"{why_not} The references are a stand-in: {learner}.",)
    weights = FitArguments(evidence.fit_arguments.weights)
    if own and learner is None and weights.given() and not fit_keywords(own.estimator, weights):
        notes = ("The model's fit takes no sample weights, so the references had none.",)
    gaps = [why_not] if has_recipe and learner is not None else []
    # More references of a stand-in would not make up for the model's own.
    advice = "" if gaps else plan.advice(shape, trained.each, context, trained.choosing_seconds)
    fit, references = signals.own_target[0], trained.references
    return Finding(
        hedge(scores, fit, trust),
        parameters,
        notes,
        gaps=(*gaps, *_too_few(trained, advice)),
        control=control(trained.fits, references, fit, likeness=trust, own_recipe=learner is None),
        scale="log_ratio",
    )


def _scores(references: References, signals: Signals, work: Work) -> Floats:
    with one_thread():
        log_ratios = scoring.learn_log_ratios(references, signals.target, work.rng)
        rows = np.arange(signals.target.shape[1])
        batches = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
        # A fork costs more than one batch does.
        if len(batches) > 1:
            return np.concatenate(list(work.map(log_ratios, batches, until=1.0)))
        scores = log_ratios(rows)
    work.context.progress(1.0)
    return scores


def _leaves(plain: Trainer, shape: Shape, work: Work) -> list[neighbours.Codes]:
    grower, seconds = neighbours.LeafGrower.of(plain), cost.neighbour_tree_seconds(shape)
    tasks = []
    for seed in work.seeds(neighbours.tree_count(shape.rows)):
        inside, order = np.zeros(shape.rows, bool), np.random.default_rng(seed).permutation
        inside[order(shape.rows)[: neighbours.training_rows(shape.rows)]] = True
        tasks.append(Task(grower, inside, seed, seconds))
    tasks, _ = plan.look_up(tasks, work)
    leaves = []
    for codes in read_each(tasks, lambda _, outputs: outputs.astype(np.int32), work, until=0.05):
        if isinstance(codes, str):
            raise RefitError(codes)
        leaves.append(codes)
    return leaves


def _plain_recipe(evidence: Evidence) -> Trainer:
    """The table in a form that any learner takes, with no learner chosen."""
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
    kind, classes = evidence.predictions.kind, tuple(range(len(evidence.predictions.classes)))
    labels: Ints | Floats = np.asarray(evidence.labels, float if kind == "values" else int)
    # The stand-ins take no offset, so they learn its effect as a feature's.
    if (offsets := evidence.fit_arguments.offsets) is not None:
        matrix = np.column_stack([matrix, offsets.astype(matrix.dtype)])
    weights = FitArguments(evidence.fit_arguments.weights)
    return Trainer(None, matrix, labels, kind, classes, fit_arguments=weights)


def _own_recipe(evidence: Evidence) -> tuple[Trainer | None, str, bool]:
    """The model's own training recipe, or None and the reason. Then whether it records one."""
    if evidence.model is None:
        return None, "The table holds predictions, with no model to train again.", False
    try:
        estimator = quickest_recipe(evidence.model.unfitted_estimator(), evidence.fit_arguments)
    except NotApplicableError as error:
        return None, error.message, isinstance(error, NeedsExtraError)
    matrix = refit_of(estimator).quickest_form(estimator, evidence.model.matrix(evidence.features))
    for part in nested(estimator):
        if quicker := refit_of(part).for_width(part, evidence.features.shape[1]):
            part.set_params(**quicker)
    predictions = evidence.predictions
    return (
        Trainer(
            estimator,
            matrix,
            evidence.labels,
            predictions.kind,
            predictions.classes,
            evidence.people,
            evidence.fit_arguments,
        ),
        "",
        True,
    )


def _over_budget(
    own: Trainer | None, plain: Trainer, shape: Shape, context: Context
) -> OverBudgetError:
    """Its advice is for the model's own recipe if there is one, since a pass needs that."""
    if own is None:
        return stand_in.over_budget(plain, shape, context)
    return plan.over_budget(shape, cost.reference_seconds(own.estimator, shape), context)


def _too_few(trained: Trained, advice: str) -> Iterator[str]:
    """Yields a gap if fewer references were trained than usual. More than that add little."""
    used, usual = len(trained.references.inside), min(trained.wanted, cost.USUAL_REFERENCES)
    if used >= usual:
        return
    if trained.failures:
        yield (
            f"{len(trained.failures)} of {used + len(trained.failures)} reference models failed "
            f"with {', '.join(sorted(set(trained.failures)))}. Give more rows."
        )
    elif advice:
        yield f"The time budget allowed {used} reference models instead of {usual}. {advice}"
