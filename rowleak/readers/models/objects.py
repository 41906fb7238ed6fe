"""From the Python object in a pickle or a skops file to a Model."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.preprocessing import LabelEncoder

from rowleak.core.model import Model
from rowleak.core.models import adapt
from rowleak.errors import ModelError
from rowleak.readers.models import allowlist, upgrades, versions
from rowleak.readers.models.source import Source, choose, damage_reported, described


@contextmanager
def loading(kind: str, version: str | None) -> Iterator[None]:
    try:
        with damage_reported(kind), warnings.catch_warnings(action="ignore"):
            yield
    except ModelError as error:
        if not versions.differs(version):
            raise
        message = f"{error.message} {versions.advice(version)}"
        raise ModelError(message, code=error.code) from error


def model_from(loaded: Any, source: Source, version: str | None) -> Model:
    for obj in allowlist.contents(loaded):
        allowlist.check_settings(obj)
        upgrades.upgrade_wrapper(obj)
        if version and versions.differs(version):
            upgrades.upgrade(obj, version)
    model = adapt(_pick(loaded, source.object_name))
    if version is None:
        return model
    model = described(model, model.description.format, {"scikit-learn": version})
    return versions.OtherVersion(model, version) if versions.differs(version) else model


def _pick(loaded: Any, name: str | None) -> Any:
    """People often save a dict or a tuple, with the model beside its columns or its scores."""
    if type(loaded) in (list, tuple):
        loaded = dict(enumerate(loaded))
    elif not isinstance(loaded, dict):
        loaded = {"object": loaded} if isinstance(loaded, allowlist.Ignored) else loaded
    if not isinstance(loaded, dict):
        return loaded
    items = {str(key): item for key, item in loaded.items()}
    models = {key: item for key, item in items.items() if hasattr(item, "predict")}
    if not models:
        raise ModelError("The file holds data, but no model.")
    loose = [
        key
        for key, item in items.items()
        if key not in models and hasattr(item, "transform") and not isinstance(item, LabelEncoder)
    ]
    if loose and name is None:
        raise ModelError(
            f"The file holds a transformer, {loose[0]!r}, apart from the model, and the model's "
            "outputs would be wrong without it. Save both as one Pipeline. If the table is already "
            f"transformed, name the model in model_object: {', '.join(map(repr, models))}."
        )
    return choose(models, name)
