"""What CatBoost's metadata says of a model's training. Reading it does not need CatBoost."""

from typing import Any

Settings = dict[str, Any]

# What CatBoost itself writes there: settings, versions, and the loss at each round.
ROUTINE = {
    "catboost_version_info", "class_params", "model_guid", "multiclass_params", "output_options",
    "params", "train_finish_time", "training",
}  # fmt: skip
# The losses whose trees add up to the log of the prediction.
LOG_LINKS = ("Poisson", "Tweedie")
# With more training rows than this, CatBoost cuts its bins from a sample of them.
MOST_ROWS_BINNED = 200_000


def flat_settings(params: Settings) -> Settings:
    """The nested "params" of the metadata, under the names that `get_all_params` gives them."""
    learner, data = params["tree_learner_options"], params["data_processing_options"]
    bins, loss = data["float_features_binarization"], params["loss_function"]
    given = (name for name in loss["params"] if name != "__params_key_order")
    arguments = ";".join(f"{name}={loss['params'][name]}" for name in given)
    return {
        **params["boosting_options"],
        **learner,
        **learner["bootstrap"],
        **data,
        **bins,
        "bootstrap_type": learner["bootstrap"]["type"],
        "feature_border_type": bins["border_type"],
        "loss_function": f"{loss['type']}:{arguments}".rstrip(":"),
    }


def has_midway_borders(settings: Settings, rows: float) -> bool:
    """Whether each border lies midway between two of the `rows` training rows' values."""
    # Uniform borders divide a column's range evenly, wherever its cells lie.
    return settings.get("feature_border_type") != "Uniform" and rows <= MOST_ROWS_BINNED


def takes_one_newton_step(settings: Settings) -> bool:
    """Whether each leaf's value is one Newton step on the loss, and is not changed afterwards."""
    return settings.get("leaf_estimation_iterations") == 1 and takes_newton_steps(settings)


def takes_newton_steps(settings: Settings) -> bool:
    """Whether each leaf's value comes from Newton steps alone."""
    changed = any(map(settings.get, ("model_shrink_rate", "monotone_constraints", "langevin")))
    return settings.get("leaf_estimation_method") == "Newton" and not changed
