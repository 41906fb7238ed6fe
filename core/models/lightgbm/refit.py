"""How LightGBM's estimators are trained again, and what that costs."""

from typing import Any

from sklearn.base import clone, is_classifier

from rowleak.core.models.refit import BoosterRefit, Settings, setting, those_it_has

# The cap on a leaf's value, in log odds. A leaf of a rare class has a Hessian near zero, so its
# full Newton step is noise. Any cap from 1 to 3 gives equally strong references.
LARGEST_STEP = 2.0
# Training tries every bin of every column. With so many columns to choose from, fewer bins of each
# fit the members as closely as the default number do.
WIDE, FEW_BINS, DEFAULT_BINS = 1000, 63, 255

_STOPPING = ("early_stopping", "early_stopping_round", "early_stopping_rounds", "n_iter_no_change")


class LightGBMRefit(BoosterRefit):
    """The rules for retraining a LightGBM estimator."""

    binary_objective = "binary"

    def standalone(self, estimator: Any) -> Settings:
        # Early stopping needs an evaluation set, which a recipe does not hold.
        wanted = dict.fromkeys(_STOPPING, 0) | {"device": "cpu", "device_type": "cpu"}
        return those_it_has(estimator, wanted) | {"verbosity": -1}

    def quickest_recipe(self, estimator: Any) -> Any:
        # Fewer rounds at a higher rate would be quicker, but lose 0.007 of AUC on 80/20 splits.
        plain = estimator.boosting_type == "gbdt" and not getattr(estimator, "max_delta_step", 0)
        if not (plain and is_classifier(estimator)):
            return estimator
        return clone(estimator).set_params(max_delta_step=LARGEST_STEP / estimator.learning_rate)

    def for_width(self, estimator: Any, columns: int) -> Settings:
        bins = setting(estimator.get_params(deep=False), "max_bin", DEFAULT_BINS)
        return {"max_bin": FEW_BINS} if columns >= WIDE and bins == DEFAULT_BINS else {}


REFIT = LightGBMRefit()
