"""Chooses a stand-in: a common learner that behaves like a model which cannot be retrained."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn import ensemble, linear_model, neighbors, tree

from rowleak.core.models.refit import Shape
from rowleak.core.references import cost, plan
from rowleak.core.references.signals import Signals
from rowleak.core.references.tasks import Task
from rowleak.core.references.trainer import Trainer, quickest_recipe
from rowleak.core.references.training import TRAINED, RefitError, Trained, read_each, train
from rowleak.core.references.work import Work
from rowleak.core.runtime.arrays import Floats
from rowleak.core.runtime.resources import Resources
from rowleak.errors import NotApplicableError, OverBudgetError


def candidates(*, regression: bool) -> dict[str, Any]:
    """Learners that between them span how closely, and how locally, models fit their rows."""

    def make(module: Any, family: str, **settings: Any) -> Any:
        return getattr(module, family + ("Regressor" if regression else "Classifier"))(**settings)

    return {
        "linear model": linear_model.Ridge() if regression else linear_model.LogisticRegression(),
        "decision tree": make(tree, "DecisionTree"),
        "pruned decision tree": make(tree, "DecisionTree", min_samples_leaf=7, max_depth=8),
        "small decision tree": make(tree, "DecisionTree", min_samples_leaf=7, max_leaf_nodes=10),
        "boosted trees": make(ensemble, "HistGradientBoosting", early_stopping=False),
        "random forest": make(ensemble, "RandomForest"),
        "shallow boosted trees": make(
            ensemble, "HistGradientBoosting", max_depth=3, min_samples_leaf=5, early_stopping=False
        ),
        "pruned random forest": make(ensemble, "RandomForest", n_estimators=50, min_samples_leaf=4),
        "nearest neighbours": make(neighbors, "KNeighbors"),
        "weighted nearest neighbours": make(neighbors, "KNeighbors", weights="distance"),
        "extra trees": make(ensemble, "ExtraTrees"),
        "deep boosted trees": make(
            ensemble,
            "HistGradientBoosting",
            learning_rate=0.3,
            max_depth=6,
            min_samples_leaf=2,
            l2_regularization=1.0,
            early_stopping=False,
        ),
    }


def dissimilarity(candidate: Floats, target: Floats) -> float:
    """The distance between two models' own signals, each of shape (OWN, n_rows).

    It adds the Wasserstein distance between their distributions to the mean difference in the rows'
    ranks.
    """
    distance = np.abs(np.sort(candidate) - np.sort(target)).mean(axis=1)
    scale = candidate.std(axis=1) + target.std(axis=1) + 1e-9
    rank_distance = np.abs(rankdata(candidate[0]) - rankdata(target[0])).mean() / target.shape[1]
    return float((distance / scale).mean() + rank_distance)


def train_closest(
    plain: Trainer, signals: Signals, shape: Shape, budget: float, work: Work
) -> tuple[str, Trained]:
    """Try each candidate once, and train references from the one that is most like the target."""
    recipes, seconds = _recipes(plain, shape)
    names, spent = _affordable(seconds, shape, budget)
    if not names:
        raise over_budget(plain, shape, work.context)
    inside = work.subsets(shape, cost.USUAL_REFERENCES)[0]
    seed = work.seeds(1)[0]
    tasks, _ = plan.look_up([Task(recipes[n], inside, seed, seconds[n]) for n in names], work)

    def distance(_: Task, outputs: Floats) -> float:
        return dissimilarity(signals.own(outputs), signals.own_target)

    tried = read_each(tasks, distance, work, until=(work.done + TRAINED) / 2)
    closest = names[int(np.argmin([np.inf if isinstance(one, str) else one for one in tried]))]
    try:
        planned = plan.plan(recipes[closest], shape, budget - spent, work)
        trained = train(*planned, signals, shape, work)
    except RefitError as error:
        raise NotApplicableError(
            f"No stand-in learner could be trained on this table ({error}). Supply the model as "
            "saved by scikit-learn, LightGBM or XGBoost."
        ) from None
    return closest, replace(
        trained,
        estimated_seconds=trained.estimated_seconds + spent,
        choosing_seconds=_choosing_seconds(seconds, shape, trained.each),
    )


def over_budget(plain: Trainer, shape: Shape, context: Resources) -> OverBudgetError:
    """The error for a budget that buys no stand-in. Its advice allows for the costliest one."""
    seconds = _recipes(plain, shape)[1].values()
    return plan.over_budget(shape, max(seconds), context, spent=sum(seconds))


def _recipes(plain: Trainer, shape: Shape) -> tuple[dict[str, Trainer], dict[str, float]]:
    """Each candidate's recipe, and its seconds for one reference."""
    kinds = candidates(regression=plain.kind == "values")
    learners = {name: quickest_recipe(kind, plain.fit_arguments) for name, kind in kinds.items()}
    return (
        {name: replace(plain, estimator=learner) for name, learner in learners.items()},
        {name: cost.reference_seconds(learner, shape) for name, learner in learners.items()},
    )


def _affordable(seconds: dict[str, float], shape: Shape, budget: float) -> tuple[list[str], float]:
    """The cheapest candidates, as many as leave time to train references from any one of them."""
    names: list[str] = []
    spent = 0.0
    for name in sorted(seconds, key=seconds.__getitem__):
        left = budget - spent - seconds[name]
        if cost.reference_count(shape, seconds[name], left) < cost.FEWEST_REFERENCES:
            break
        names.append(name)
        spent += seconds[name]
    return names, spent


def _choosing_seconds(seconds: dict[str, float], shape: Shape, each: float) -> float:
    """The cost of the try-outs under the least budget that leaves time for the usual references.

    A larger budget admits more candidates, which take some of it in turn.
    """
    count, spent = cost.usual_count(shape, each), 0.0
    training = cost.seconds(shape, each, count, count, workers=1)
    while (more := _affordable(seconds, shape, training + spent)[1]) > spent:
        spent = more
    return spent
