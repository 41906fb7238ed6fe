"""Present a fitted estimator or booster as a `Model`."""

from typing import Any

from rowleak.core.model import Model
from rowleak.core.models.boosters import as_booster
from rowleak.core.models.sklearn.model import ScikitModel
from rowleak.core.models.sklearn.steps import unwrap

__all__ = ["adapt"]


def adapt(obj: Any) -> Model:
    """Raises ModelError for anything but a fitted classifier or regressor with one output."""
    if isinstance(obj, Model):
        return obj
    return as_booster(unwrap(obj)) or ScikitModel(obj)
