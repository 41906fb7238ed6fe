"""A zipped MLflow model folder. Only MLmodel and the model's own files are read, never its code."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import yaml

from rowleak.core.model import Inputs, Internals, Model, Predictions
from rowleak.core.models import cells
from rowleak.errors import ModelError
from rowleak.readers.models.source import Source, choose, damage_reported, described

# For each flavour: the key that names its file, the key of its version, and its library.
_FLAVOURS = {
    "sklearn": ("pickled_model", "sklearn_version", "scikit-learn"),
    "lightgbm": ("data", "lgb_version", "lightgbm"),
    "xgboost": ("data", "xgb_version", "xgboost"),
    "onnx": ("data", "onnx_version", "onnx"),
}


def _manifests(archive: zipfile.ZipFile) -> dict[str, PurePosixPath]:
    """Each model's MLmodel file, by its folder. MLflow keeps a spare copy under metadata/."""
    paths = {path for path in map(PurePosixPath, archive.namelist()) if path.name == "MLmodel"}
    spares = {path.parent / "metadata" / "MLmodel" for path in paths}
    return {str(path.parent): path for path in sorted(paths - spares)}


def recognises(source: Source) -> bool:
    if not source.starts_with(rb"PK\x03\x04"):
        return False
    with zipfile.ZipFile(source.path) as archive:
        return bool(_manifests(archive))


def read(source: Source, read_file: Callable[[Source], Model]) -> Model:
    with damage_reported("MLflow"), zipfile.ZipFile(source.path) as archive:
        members = {PurePosixPath(name): name for name in archive.namelist()}
        path = choose(_manifests(archive), source.object_name)
        manifest = yaml.safe_load(archive.read(members[path]))
        name = _flavour(manifest["flavors"])
        file_key, version_key, library = _FLAVOURS[name]
        flavour = manifest["flavors"][name]
        member = members.get(path.parent / flavour[file_key])
        if member is None:
            raise ModelError("The MLflow folder lacks the model file that its MLmodel names.")
        with (
            archive.open(member) as packed,
            tempfile.NamedTemporaryFile(dir=source.scratch, delete=False) as plain,
        ):
            shutil.copyfileobj(packed, plain)
        columns = json.loads((manifest.get("signature") or {}).get("inputs") or "[]")
        beside = cache(lambda name: archive.read(members[path.parent / name]))
        inner = replace(source, path=Path(plain.name), object_name=None, read_beside=beside)
        model = read_file(inner)
        versions = {library: str(flavour[version_key])} if version_key in flavour else {}
        return described(_with_names(model, columns), "mlflow", versions)


def _flavour(flavours: dict[str, Any]) -> str:
    for name in _FLAVOURS:
        if name in flavours:
            return name
    raise ModelError(
        f"This MLflow model's flavours are {', '.join(sorted(flavours))}. Only "
        f"{', '.join(_FLAVOURS)} are read, because the others run code from the folder. Serve the "
        "model and register it as an endpoint, or use prediction_columns."
    )


def _with_names(model: Model, columns: list[dict[str, Any]]) -> Model:
    named = all(isinstance(column.get("name"), str) for column in columns)
    tensors = any(column.get("type") == "tensor" for column in columns)
    if model.inputs.names is None and len(columns) == model.inputs.count and named and not tensors:
        return _Signed(model, {column["name"]: column["type"] for column in columns})
    return model


class _Signed(Model):
    """A model that knows its columns by position, with the names from its signature."""

    def __init__(self, model: Model, types: dict[str, str]) -> None:
        self._model = model
        self.description = model.description
        numeric = ("double", "float", "integer", "long")
        self.inputs = Inputs(
            names=tuple(types),
            count=len(types),
            numbers=frozenset(name for name, kind in types.items() if kind in numeric),
            texts=frozenset(name for name, kind in types.items() if kind == "string"),
            all_numbers=model.inputs.all_numbers,
        )

    def predict(self, features: pd.DataFrame) -> Predictions:
        return self._model.predict(cells.select(features, self.inputs))

    def matrix(self, features: pd.DataFrame) -> Any:
        return self._model.matrix(cells.select(features, self.inputs))

    def blueprint(self) -> Any:
        return self._model.blueprint()

    def internals(self, features: pd.DataFrame) -> Internals:
        return self._model.internals(cells.select(features, self.inputs))
