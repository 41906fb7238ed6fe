"""How LightGBM's estimators are trained again, and what that costs."""

from typing import Any

from sklearn.base import clone, is_classifier

from rowleak.core.refit import Refit, Settings, Shape, histogram_seconds, those_it_has

# In log odds. A leaf of a rare class has next to no hessian, and its full Newton step is noise.
# From 1 to 3, references are equally strong.
LARGEST_STEP = 2.0
# A reference takes fewer and longer steps: at most so many times longer, up to this learning rate,
# and no fewer than so many. On the benchmark, that makes it no weaker.
LONGEST_STRIDE, HIGHEST_RATE, FEWEST_ROUNDS = 2.5, 0.25, 40

_STOPPING = ("early_stopping", "early_stopping_round", "early_stopping_rounds", "n_iter_no_change")


class LightGBMRefit(Refit):
    """LightGBM's rules."""

    def seconds(self, estimator: Any, shape: Shape) -> float:
        return histogram_seconds(estimator.get_params(deep=False), shape)

    def standalone(self, estimator: Any) -> Settings:
        # Early stopping needs an evaluation set, which a recipe does not hold.
        wanted = dict.fromkeys(_STOPPING, 0) | {"device": "cpu", "device_type": "cpu"}
        return those_it_has(estimator, wanted) | {"verbosity": -1}

    def quickest_recipe(self, estimator: Any) -> Any:
        if estimator.boosting_type != "gbdt":
            return estimator
        rounds, rate = _fewer_rounds(estimator)
        changes = {"n_estimators": rounds, "learning_rate": rate}
        if is_classifier(estimator) and not getattr(estimator, "max_delta_step", 0):
            changes["max_delta_step"] = LARGEST_STEP / rate
        return clone(estimator).set_params(**changes)

    def for_classes(self, estimator: Any, classes: list[Any]) -> Settings:
        changes = those_it_has(estimator, {"num_class": None})
        if len(classes) == 2 and str(estimator.objective).startswith(("multi", "softmax")):
            changes["objective"] = "binary"
        return changes


REFIT = LightGBMRefit()


def _fewer_rounds(estimator: Any) -> tuple[int, float]:
    """Rounds and a learning rate with the same product as the estimator's own."""
    rounds, rate = estimator.n_estimators, estimator.learning_rate
    # Fewer rounds would average out less of the sampling's noise.
    if estimator.subsample_freq > 0 or estimator.colsample_bytree < 1:
        return rounds, rate
    stride = min(LONGEST_STRIDE, HIGHEST_RATE / rate)
    fewer = min(rounds, max(round(rounds / stride), FEWEST_ROUNDS))
    return fewer, rate * rounds / fewer
