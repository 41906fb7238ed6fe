"""Models that another version of scikit-learn saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd
import sklearn

from rowleak.core.model import Internals, Model, Predictions
from rowleak.core.models.cells import UnplacedRefusalError
from rowleak.errors import ModelError, NotApplicableError, RowleakError


def differs(version: str | None) -> bool:
    return version not in (None, sklearn.__version__)


def advice(version: str | None) -> str:
    return (
        f"The model was saved with scikit-learn {version}, and the worker has "
        f"{sklearn.__version__}. Train it with that version, run a worker with {version}, or "
        "export the model to ONNX."
    )


class OtherVersion(Model):
    """Names both versions when the model turns out not to work under this one."""

    def __init__(self, model: Model, version: str) -> None:
        self._model, self._version = model, version
        self.inputs = model.inputs
        note = (
            f"The model was saved with scikit-learn {version} and run with {sklearn.__version__}. "
            "scikit-learn does not promise the same predictions across versions."
        )
        self.description = replace(model.description, notes=(*model.description.notes, note))

    @contextmanager
    def _blamed(self, kind: type[RowleakError]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            placed = isinstance(error, RowleakError) and not isinstance(error, UnplacedRefusalError)
            if placed or isinstance(error, MemoryError):
                raise
            raise kind(f"The model fails when it is run. {advice(self._version)}") from None

    def predict(self, features: pd.DataFrame) -> Predictions:
        with self._blamed(ModelError):
            return self._model.predict(features)

    def matrix(self, features: pd.DataFrame) -> Any:
        return self._model.matrix(features)

    def blueprint(self) -> Any:
        with self._blamed(NotApplicableError):
            return self._model.blueprint()

    def internals(self, features: pd.DataFrame) -> Internals:
        with self._blamed(NotApplicableError):
            return self._model.internals(features)
