"""CatBoost's binary and JSON formats."""

import json

from rowleak.core.model import Model
from rowleak.core.models import adapt
from rowleak.readers.models.source import Source, damage_reported, optional

_BINARY = rb"CBM1"


def recognises(source: Source) -> bool:
    """The JSON form has its keys in alphabetical order."""
    return source.starts_with(_BINARY + rb'|\s*\{\s*"(ctr_data|features_info)"')


def read(source: Source) -> Model:
    """The model. JSON that was saved with a pool also lists that pool's categories."""
    catboost = optional("catboost", purpose="Reading a CatBoost model")
    with damage_reported("CatBoost"):
        if source.starts_with(_BINARY):
            return adapt(catboost.CatBoost().load_model(blob=source.path.read_bytes()))
        listed = json.loads(source.path.read_bytes())["features_info"].get("cat_features_hash")
        model = adapt(catboost.CatBoost().load_model(str(source.path), format="json"))
        if listed:
            model.beside = {"cat_features_hash": [entry["value"] for entry in listed]}
        return model
