"""How LightGBM's estimators are trained again, and what that costs."""

from typing import Any

from sklearn.base import clone, is_classifier

from rowleak.core.refit import Refit, Settings, Shape, fewer_rounds, histogram_seconds, those_it_has

# In log odds. A leaf of a rare class has next to no hessian, and its full Newton step is noise.
# From 1 to 3, references are equally strong.
LARGEST_STEP = 2.0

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
        settings = estimator.get_params(deep=False)
        if type(estimator).__module__ != "lightgbm.sklearn" or settings["boosting_type"] != "gbdt":
            return estimator
        rounds, rate = settings["n_estimators"], settings["learning_rate"]
        fewer = fewer_rounds(rounds, rate)
        changes = {"n_estimators": fewer, "learning_rate": rate * rounds / fewer}
        if is_classifier(estimator) and not settings.get("max_delta_step"):
            changes["max_delta_step"] = LARGEST_STEP / changes["learning_rate"]
        return clone(estimator).set_params(**changes)

    def for_classes(self, estimator: Any, classes: list[Any]) -> Settings:
        changes = those_it_has(estimator, {"num_class": None})
        if len(classes) == 2 and str(estimator.objective).startswith(("multi", "softmax")):
            changes["objective"] = "binary"
        return changes


REFIT = LightGBMRefit()
