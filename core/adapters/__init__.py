"""Present a fitted estimator or booster as a `Model`."""

from typing import Any

from rowleak.core.adapters.boosters import as_booster
from rowleak.core.adapters.scikit import ScikitModel
from rowleak.core.adapters.steps import unwrap
from rowleak.core.model import Model

__all__ = ["adapt"]


def adapt(obj: Any) -> Model:
    """Raises ModelError for anything but a fitted classifier or regressor with one output."""
    if isinstance(obj, Model):
        return obj
    return as_booster(unwrap(obj)) or ScikitModel(obj)
