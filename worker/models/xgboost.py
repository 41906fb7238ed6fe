"""XGBoost's JSON and UBJSON formats."""

import re

from rowleak.core.adapters import adapt
from rowleak.core.model import Model
from rowleak.worker.models.source import Source, damage_reported, described, optional


def recognises(source: Source) -> bool:
    return source.starts_with(rb'\s*\{(\s*"learner"|L\0{7}\x07learner)')


def read(source: Source) -> Model:
    xgboost = optional("xgboost", purpose="Reading an XGBoost model")
    content = source.path.read_bytes().lstrip()
    with damage_reported("XGBoost"):
        booster = xgboost.Booster({"nthread": 1, "verbosity": 0}, model_file=bytearray(content))
        return described(adapt(booster), "xgboost", _version(content[-100:]))


def _version(ending: bytes) -> dict[str, str]:
    """The file ends with its writer's version, which the loaded booster replaces with its own."""
    if found := re.search(rb'"version":\s*\[\s*(\d+),\s*(\d+),\s*(\d+)', ending):
        return {"xgboost": b".".join(found.groups()).decode()}
    if found := re.search(rb"version\[#L\0{7}\x03i(.)i(.)i(.)", ending, re.DOTALL):
        return {"xgboost": ".".join(str(ord(part)) for part in found.groups())}
    return {}
