"""Model files that are known and cannot be read. Each is named, with the way to audit its model."""

from pathlib import PurePosixPath

from rowleak.errors import ModelError
from rowleak.readers.archives import head
from rowleak.readers.models.source import Source

_PREDICTIONS = "put its predictions in the table and name them in prediction_columns."
_RECIPE = f"audit it with rowleak.Recipe in Python, or {_PREDICTIONS}"
_PYTORCH = (
    "a PyTorch file, which cannot be run without its code. Export the model as one ONNX file with "
    f"torch.onnx.export(..., external_data=False), {_RECIPE}"
)
# A Recipe does not work here: references are trained in processes that cannot share H2O's session.
_H2O = f"an H2O model, which needs Java to run. To audit it, {_PREDICTIONS}"
_PMML = (
    "a PMML document, which rowleak does not run. Supply the model as its own library saved it, "
    f"or as ONNX, or {_PREDICTIONS}"
)
_SAVED_MODEL = (
    "a TensorFlow SavedModel, which is a program. If it came from Keras, upload what "
    f'model.save("model.keras") writes. Otherwise {_RECIPE}'
)
_PICKLED_KERAS = 'a pickled Keras model. Upload what model.save("model.keras") writes.'
# By the name of a file in a zip archive.
_MEMBERS = {
    "data.pkl": _PYTORCH,
    "archive_format": _PYTORCH,
    "model.ini": _H2O,
    "saved_model.pb": _SAVED_MODEL,
}
# By the first bytes.
_STARTS = {
    # The number that torch.save wrote first, before it wrote zip archives.
    rb"\x80[\x02-\x05](\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19": _PYTORCH,
    rb"\x80[\x02-\x05].{0,80}keras\.(src|saving|engine)\.": _PICKLED_KERAS,
    # H2O's binary format starts with a mark and its version.
    rb"\x1c\xed.{1,4}3\.\d+\.\d+": _H2O,
    # saved_model.pb: version 1, then a long graph where an ONNX file has its producer's short name.
    rb"\x08\x01\x12[\x80-\xff]": _SAVED_MODEL,
}


def refuse(source: Source) -> None:
    """Raise ModelError if the file is one of these."""
    names = {PurePosixPath(name).name for name in source.zipped_names()}
    kinds = [kind for start, kind in _STARTS.items() if source.starts_with(start)]
    # PyTorch's archives also have a version, and other archives may have a pickle of that name.
    if "data.pkl" in names and "version" not in names:
        names.remove("data.pkl")
    kinds += [kind for name, kind in _MEMBERS.items() if name in names]
    if source.starts_with(rb"(\xef\xbb\xbf)?\s*<") and b"<PMML" in head(source.path, 4096):
        kinds.append(_PMML)
    if kinds:
        raise ModelError(f"The file is {kinds[0]}")
