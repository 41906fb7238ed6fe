"""Linear models, whose coefficients are equations in the memberships.

Training ends where the loss's gradient cancels the penalty's:

    sum over the members of residual * row = l2 * coefficients + l1 * their signs

which is one equation for each coefficient. A residual is minus the loss's slope at the row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from rowleak.core.contents.parts import Part, Site, Totals
from rowleak.core.models.sklearn.parts.moments import (
    column_groups,
    dense,
    products,
    scaled,
    table_of,
)


@dataclass(frozen=True)
class Objective:
    """The residuals and penalties of the objective that a linear model minimised."""

    # Shape (n_rows, n_outputs): minus the loss's derivative with respect to each raw score.
    residuals: Any
    l2: Any = 0.0
    l1: Any = 0.0
    # True if the penalty is added to the mean of the losses, and not to their sum.
    against_mean: bool = False
    # True where coefficients are set to zero by some other means than an l1 penalty.
    prunes: bool = False


def _stationarity(
    objective_of: Callable[[Site], Objective], site: Site, rows: float
) -> Iterator[Totals]:
    """The equations that the objective's gradient is zero, for a fit on `rows` rows."""
    fitted, table, objective = site.fitted, table_of(site), objective_of(site)
    residuals = objective.residuals.reshape(table.shape[0], -1) * _class_weights(site)[:, None]
    coefficients = np.atleast_2d(dense(fitted.coef_))
    # Optimisers stop at a mean gradient near `tol`. The attack estimates any larger error itself.
    error = (getattr(fitted, "tol", 0) or 0) * rows / 2
    bounded = np.any(objective.l1) or getattr(fitted, "positive", False) or objective.prunes
    for residual, weights in zip(residuals.T, coefficients, strict=True):
        # A coefficient held at zero gives only an inequality.
        free = np.flatnonzero(weights) if bounded else np.arange(len(weights))
        penalty_gradient = (objective.l2 * weights + objective.l1 * np.sign(weights))[free]
        totals = penalty_gradient * (rows if objective.against_mean else 1)
        for some in column_groups(table, len(free)):
            yield Totals(scaled(table[:, free[some]], residual), totals[some], error)
    if fitted.fit_intercept:
        totals = np.zeros(len(coefficients))
        solver = getattr(fitted, "solver", "liblinear")
        if solver == "liblinear" and hasattr(fitted, "intercept_scaling"):
            # liblinear penalises the intercept too.
            intercepts = fitted.intercept_ / fitted.intercept_scaling
            penalty_gradient = objective.l2 * intercepts + objective.l1 * np.sign(intercepts)
            totals += penalty_gradient / fitted.intercept_scaling
        yield Totals(residuals, totals, error)
    if hasattr(fitted, "coefs_paths_"):
        yield from _fold_paths(site, rows)
    if hasattr(fitted, "sigma_"):
        # A Bayesian model also keeps the inverse of the rows' scatter matrix.
        used = np.flatnonzero(fitted.coef_) if objective.prunes else np.arange(table.shape[1])
        penalties = np.diag(np.broadcast_to(fitted.lambda_, table.shape[1])[used])
        scatter = (np.linalg.inv(fitted.sigma_) - penalties) / fitted.alpha_
        centred = (table - getattr(fitted, "X_offset_", 0))[:, used]
        yield from products(centred, np.eye(len(used)), scatter)


def _fold_paths(site: Site, rows: float) -> Iterator[Totals]:
    """Equations from LogisticRegressionCV's coefficients for each fold and each value of C.

    A row is left out of exactly one fold, so the folds' equations add up to a nearly exact one.
    """
    fitted, table, targets = site.fitted, dense(table_of(site)), _targets(site)
    table = np.column_stack([table, np.ones((len(table), int(fitted.fit_intercept)))])
    paths, ratios = fitted.coefs_paths_, np.ravel(fitted.l1_ratios_)
    if isinstance(paths, dict):
        paths = np.stack(list(paths.values()), axis=-2)
    else:
        paths = paths.swapaxes(1, 2)
    paths = paths.reshape(len(paths), -1, targets.shape[1], table.shape[1])
    penalised = np.arange(table.shape[1]) < fitted.n_features_in_
    for (strength, ratio), folds in zip(
        product(fitted.Cs_, ratios), paths.swapaxes(0, 1), strict=True
    ):
        scores = table @ folds.swapaxes(1, 2)
        chances = softmax(scores, axis=2) if _is_multinomial(fitted) else expit(scores)
        residuals = (targets - chances) * _class_weights(site)[:, None]
        l1 = 1.0 if getattr(fitted, "penalty", "") == "l1" else ratio or 0.0
        penalties = ((1 - l1) * folds + l1 * np.sign(folds)).sum(axis=0) * penalised / strength
        for output, penalty_gradient in enumerate(penalties / (len(folds) - 1)):
            own = residuals[:, :, output]
            errors = np.sqrt(own.var(axis=0) @ table**2) / (len(folds) - 1) + fitted.tol * rows
            errors[(folds[:, output] == 0).any(axis=0)] = np.inf
            yield Totals(scaled(table, own.mean(axis=0)), penalty_gradient, errors)


def _class_weights(site: Site) -> Any:
    chosen = getattr(site.fitted, "class_weight", None)
    if chosen is None:
        return np.ones(len(site.labels))
    if isinstance(chosen, str):
        counts = np.bincount(site.labels)
        return counts.mean() / counts[site.labels]
    return np.array([chosen.get(label, 1.0) for label in site.fitted.classes_])[site.labels]


def _hyperparameter(fitted: Any, name: str, default: float = 0.0) -> float:
    """A setting, or the value of it that cross-validation chose."""
    value = getattr(fitted, f"{name}_", getattr(fitted, name, None))
    value = None if value is None else np.ravel(value)[0]
    return default if value is None else float(value)


def _penalties(fitted: Any, strength: float, ratio: float = 0.0) -> tuple[float, float]:
    """The (l2, l1) strengths that a total `strength` divides into."""
    kind = getattr(fitted, "penalty", "elasticnet")
    ratio = {"l1": 1.0, "l2": 0.0}.get(kind, _hyperparameter(fitted, "l1_ratio", ratio))
    return (0.0, 0.0) if kind is None else (strength * (1 - ratio), strength * ratio)


def _targets(site: Site) -> Any:
    """One-hot classes. Two classes share one column, which is for the second."""
    count = len(site.fitted.classes_)
    return np.eye(count)[site.labels][:, int(count == 2) :]


def _residuals(site: Site, loss: str = "squared_error") -> Any:
    fitted = site.fitted
    if hasattr(fitted, "classes_"):
        target = 2 * _targets(site) - 1
        answer = fitted.decision_function(site.table()).reshape(target.shape)
    else:
        target, answer = site.labels, np.ravel(fitted.predict(site.table()))
    error, margin, width = target - answer, target * answer, getattr(fitted, "epsilon", 0.0)
    slopes: dict[str, Callable[[], Any]] = {
        "squared_error": lambda: error,
        "huber": lambda: np.clip(error, -width, width),
        "epsilon_insensitive": lambda: np.sign(error) * (np.abs(error) > width),
        "squared_epsilon_insensitive": lambda: 2 * (error - np.clip(error, -width, width)),
        "log_loss": lambda: target * expit(-margin),
        "hinge": lambda: target * (margin < 1),
        "perceptron": lambda: target * (margin < 0),
        "squared_hinge": lambda: 2 * target * np.maximum(1 - margin, 0),
        "modified_huber": lambda: 2 * target * np.clip(1 - margin, 0, 2),
    }
    return slopes[loss]()


def _is_multinomial(fitted: Any) -> bool:
    """Before scikit-learn 1.8, each of many classes could be fitted against the rest instead."""
    against_rest = getattr(fitted, "multi_class", "") == "ovr" or fitted.solver == "liblinear"
    return len(fitted.classes_) > 2 and not against_rest


def _logistic(site: Site) -> Objective:
    fitted, targets = site.fitted, _targets(site)
    if targets.shape[1] == 1 or _is_multinomial(fitted):
        chances = fitted.predict_proba(site.table())[:, -targets.shape[1] :]
    else:
        chances = expit(fitted.decision_function(site.table()))
    return Objective(targets - chances, *_penalties(fitted, 1 / _hyperparameter(fitted, "C")))


def _ridge(site: Site) -> Objective:
    return Objective(_residuals(site), _hyperparameter(site.fitted, "alpha"))


def _bayesian_ridge(site: Site) -> Objective:
    l2 = site.fitted.lambda_ / site.fitted.alpha_
    return Objective(_residuals(site), l2, prunes=np.ndim(l2) > 0)


def _pursuit(site: Site) -> Objective:
    return Objective(_residuals(site), prunes=True)


def _mean_loss(site: Site) -> Objective:
    fitted = site.fitted
    residuals = _residuals(site, getattr(fitted, "loss", "squared_error"))
    return Objective(residuals, *_penalties(fitted, _hyperparameter(fitted, "alpha"), 1.0), True)


def _support_vectors(site: Site) -> Objective:
    fitted = site.fitted
    return Objective(_residuals(site, fitted.loss), *_penalties(fitted, 1 / fitted.C))


def _huber(site: Site) -> Objective:
    fitted = site.fitted
    residuals = np.clip(_residuals(site) / fitted.scale_, -fitted.epsilon, fitted.epsilon)
    return Objective(residuals, fitted.alpha)


def _quantile(site: Site) -> Objective:
    residuals = site.fitted.quantile - (_residuals(site) < 0)
    return Objective(residuals, l1=site.fitted.alpha, against_mean=True)


def _generalised(power: float | None, site: Site) -> Objective:
    """The objective of a generalised linear model with this Tweedie power, or the model's own."""
    fitted = site.fitted
    power = fitted.power if power is None else power
    link = getattr(fitted, "link", "log")
    is_log = link == "log" or (link == "auto" and power > 0)
    means = fitted.predict(site.table())
    return Objective((site.labels - means) * means ** (is_log - power), fitted.alpha, 0.0, True)


def _part(objective_of: Callable[[Site], Objective], site: Site) -> Part:
    fitted = site.fitted
    steps, most = getattr(fitted, "n_iter_", None), getattr(fitted, "max_iter", None)
    stopped_short = hasattr(fitted, "t_") or (steps is not None and np.max(steps) == most)
    # `partial_fit` makes one pass for each call, whatever the settings say.
    streamed = hasattr(fitted, "t_") and steps == 1 and most != 1
    return site.part(
        sums=partial(_stationarity, objective_of, site),
        altered=bool(stopped_short),
        # Without shuffling, the result depends on an order of rows that the audit does not keep.
        repeatable=not streamed and getattr(fitted, "shuffle", True),
        unread_numbers=int(np.count_nonzero(getattr(fitted, "coef_path_", 0))),
    )


_OBJECTIVES: dict[tuple[str, ...], Callable[[Site], Objective]] = {
    ("LogisticRegression", "LogisticRegressionCV"): _logistic,
    ("LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV"): _ridge,
    ("BayesianRidge", "ARDRegression"): _bayesian_ridge,
    ("OrthogonalMatchingPursuit", "OrthogonalMatchingPursuitCV"): _pursuit,
    ("Lasso", "LassoCV", "ElasticNet", "ElasticNetCV"): _mean_loss,
    ("LassoLars", "LassoLarsCV", "LassoLarsIC"): _mean_loss,
    ("SGDClassifier", "SGDRegressor", "Perceptron"): _mean_loss,
    ("LinearSVC", "LinearSVR"): _support_vectors,
    ("HuberRegressor",): _huber,
    ("QuantileRegressor",): _quantile,
    ("PoissonRegressor",): partial(_generalised, 1),
    ("GammaRegressor",): partial(_generalised, 2),
    ("TweedieRegressor",): partial(_generalised, None),
}
KNOWN: dict[str, Callable[[Site], Part]] = {
    name: partial(_part, objective) for names, objective in _OBJECTIVES.items() for name in names
}
