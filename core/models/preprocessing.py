"""Put in front of a model the scaler or the encoders that were kept apart from it."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.validation import check_is_fitted

from rowleak.core.model import Model
from rowleak.core.models.coded import Coded
from rowleak.core.models.sklearn.model import ScikitModel
from rowleak.core.models.transformed import Transformed
from rowleak.errors import ModelError


def with_preprocessor(model: Model, preprocessor: Any) -> Model:
    """The model after a fitted transformer, or after a dict of encoders by column.

    The dict may also hold transformers of several columns. They follow the encoders, and those that
    were fitted on named columns come first.
    """
    if not isinstance(preprocessor, Mapping):
        return _after(preprocessor, model)
    entries = dict(_flattened(preprocessor))
    codes = {
        name: step for name, step in entries.items() if isinstance(step, LabelEncoder | Mapping)
    }
    steps = [(name, step) for name, step in entries.items() if name not in codes]
    steps.sort(key=lambda entry: (_width(entry[1]) != 1, not _names(entry[1])))
    for name, step in reversed(steps):
        is_by_column = _width(step) == 1 and not _names(step) and model.inputs.count != 1
        model = _after(step, model, column=name if is_by_column else None)
    return Coded(model, codes) if codes else model


def _flattened(entries: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, entry in entries.items():
        if isinstance(entry, Mapping) and any(hasattr(one, "transform") for one in entry.values()):
            yield from _flattened(entry)
        else:
            yield str(name), entry


def _names(step: Any) -> list[str]:
    return [name for name in getattr(step, "feature_names_in_", ()) if isinstance(name, str)]


def _width(step: Any) -> int | None:
    return getattr(step, "n_features_in_", None)


def _after(step: Any, model: Model, column: str | None = None) -> Model:
    name = type(step).__name__
    if isinstance(step, LabelEncoder):
        raise ModelError("A LabelEncoder does not record its column. Save {column: encoder}.")
    if not hasattr(step, "transform") or not hasattr(step, "fit"):
        raise ModelError(
            f"The preprocessor holds a {name}. Supply a fitted transformer, or a dict of encoders "
            "by column."
        )
    if type(step).__module__.startswith("sklearn."):
        try:
            check_is_fitted(step)
        except NotFittedError:
            raise ModelError(f"This {name} is not fitted. Fit it before saving it.") from None
    transformed = Transformed(model, step, column)
    estimator = getattr(model, "estimator", None) or getattr(model, "wrapper", None)
    if transformed.replaced or model.inputs.names or not isinstance(estimator, BaseEstimator):
        return transformed
    # A pipeline hands on the step's output as it is, which may be a large sparse matrix.
    joined = ScikitModel(Pipeline([("preprocessor", step), ("model", estimator)]))
    joined.description, joined.beside = model.description, model.beside
    return joined
