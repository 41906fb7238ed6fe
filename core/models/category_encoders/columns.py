"""Which columns an encoder takes as categories, and which it passes on."""

from typing import Any

import pandas as pd

from rowleak.core.models.sklearn.columns import InputKinds, Sources


def follow(step: Any, sources: Sources, columns: InputKinds) -> Sources:
    """Record the encoded columns' categories. Returns the sources of the encoder's output."""
    source_of = dict(zip(step.feature_names_in_, sources, strict=False))
    for name, categories in categories_of(step).items():
        if (source := source_of.get(name)) is not None:
            columns.categories[source] = categories
    return [None if name in step.cols else source_of.get(name) for name in step.feature_names_out_]


def categories_of(encoder: Any) -> dict[Any, list[Any]]:
    """The categories that each column had at training, pooled ones too. Some encoders list none."""
    encoder = getattr(encoder, "encoder_list", [encoder])[0]
    listed = getattr(getattr(encoder, "ordinal_encoder", None) or encoder, "mapping", None) or {}
    if isinstance(listed, list):
        listed = {entry["col"]: entry["mapping"] for entry in listed if "mapping" in entry}
    pooled = getattr(encoder, "min_group_lumping_", {})
    found = {
        name: [*(one.index if isinstance(one, pd.DataFrame) else one.keys()), *pooled.get(name, ())]
        for name, one in listed.items()
    }
    return {name: [one for one in dict.fromkeys(found[name]) if not pd.isna(one)] for name in found}
