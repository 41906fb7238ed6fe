"""The formats that can be read. A new one is a module with `recognises` and `read`, listed here."""

from dataclasses import replace

from rowleak.core.model import Model
from rowleak.errors import InputError, ModelError
from rowleak.readers.decompress import decompress
from rowleak.readers.models import lightgbm, mlflow, onnx, pickles, rpart, skops, xgboost
from rowleak.readers.models.source import Source
from rowleak.readers.unpack import check_zip

_READERS = (rpart, pickles, skops, lightgbm, xgboost, onnx)
_SUPPORTED = (
    "Supply a scikit-learn model (joblib, pickle or skops), a LightGBM, XGBoost or ONNX file, a "
    "zipped MLflow model folder, or an rpart tree (.rds or .RData). For any other model, put its "
    "predictions in the table and name them in prediction_columns."
)
# What people upload by mistake, by its first bytes.
_OTHER_FILES = {
    rb"PK": "a zip archive with no MLmodel file in it",
    rb"PAR1": "a Parquet table",
    rb"\x89HDF": "an HDF5 file, as Keras saves",
    rb"CBM1": "a CatBoost model",
    rb"binf": "in XGBoost's retired binary format: save it again as JSON",
    rb"version https://git-lfs": "a Git LFS pointer: fetch the real file with git lfs pull",
    rb"\s*[\[{]": "JSON, but not an XGBoost model from save_model()",
    rb"[^\0\n]*[,;\t][^\0\n]*(\n|$)": "text that looks like a table",
}


def read_model(source: Source) -> Model:
    try:
        source = _unpacked(source)
        if mlflow.recognises(source):
            return mlflow.read(source, lambda inner: _read_file(_unpacked(inner)))
        return _read_file(source)
    except InputError as error:
        # What the unpacking helpers share with tables is, here, a fault of the model.
        if type(error) is InputError:
            raise ModelError(error.message) from error
        raise


def _unpacked(source: Source) -> Source:
    plain = decompress(source.path, scratch=source.scratch, limits=source.limits)
    source = replace(source, path=plain)
    if source.starts_with(rb"PK\x03\x04"):
        check_zip(plain, limits=source.limits)
    return source


def _read_file(source: Source) -> Model:
    if source.path.stat().st_size == 0:
        raise ModelError("The model file is empty.")
    for reader in _READERS:
        if reader.recognises(source):
            model: Model = reader.read(source)
            return model
    kinds = (kind for pattern, kind in _OTHER_FILES.items() if source.starts_with(pattern))
    raise ModelError(
        f"The file is not a model that can be read: it is {next(kinds, 'of no known format')}. "
        + _SUPPORTED
    )
