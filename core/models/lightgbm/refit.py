"""How LightGBM's estimators are trained again, and what that costs."""

from typing import Any

from rowleak.core.refit import Refit, Settings, Shape, histogram_seconds, those_it_has

_STOPPING = ("early_stopping", "early_stopping_round", "early_stopping_rounds", "n_iter_no_change")


class LightGBMRefit(Refit):
    """LightGBM's rules."""

    def seconds(self, estimator: Any, shape: Shape) -> float:
        return histogram_seconds(estimator.get_params(deep=False), shape)

    def standalone(self, estimator: Any) -> Settings:
        # Early stopping needs an evaluation set, which a recipe does not hold.
        wanted = dict.fromkeys(_STOPPING, 0) | {"device": "cpu", "device_type": "cpu"}
        return those_it_has(estimator, wanted) | {"verbosity": -1}

    def for_classes(self, estimator: Any, classes: list[Any]) -> Settings:
        changes = those_it_has(estimator, {"num_class": None})
        if len(classes) == 2 and str(estimator.objective).startswith(("multi", "softmax")):
            changes["objective"] = "binary"
        return changes


REFIT = LightGBMRefit()
