"""A model after encoders that each give one column's categories a number."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.model import Model, Wrapper
from rowleak.core.models import cells
from rowleak.core.names import match_columns
from rowleak.core.parts import Part, StoredValues
from rowleak.errors import ModelError

# What a blank cell was to an encoder: missing, or text made from that.
_BLANKS = ("nan", "None", "", "<NA>")


class Coded(Wrapper):
    """`encoders` are LabelEncoders or dicts of codes, by column."""

    def __init__(self, inner: Model, encoders: Mapping[str, Any]) -> None:
        super().__init__(inner)
        known = inner.inputs
        columns = {name: name for name in encoders}
        if known.names is not None:
            columns = match_columns(known.names, encoders, rewritten=known.names_rewritten)
        self._codes = {column: _codes(encoders[name]) for column, name in columns.items()}
        # An encoder of the label, or of a column that was dropped, is published all the same.
        unused = [
            list(_codes(one)) for name, one in encoders.items() if name not in columns.values()
        ]
        self.beside = {**self.beside, **({"other encoders": unused} if unused else {})}
        categories = {name: _categories(codes) for name, codes in self._codes.items()}
        texts = {name for name in categories if any(isinstance(c, str) for c in categories[name])}
        self.inputs = replace(
            known,
            numbers=known.numbers - texts,
            texts=known.texts | texts,
            all_numbers=known.all_numbers and not texts,
            categories={**known.categories, **categories},
        )

    def _columns(self, features: pd.DataFrame) -> dict[str, str]:
        return match_columns(self._codes, features.columns, rewritten=self.inputs.names_rewritten)

    def passed_on(self, features: pd.DataFrame) -> pd.DataFrame:
        coded = features.copy(deep=False)
        for name, column in self._columns(features).items():
            codes, categories = self._codes[name], _categories(self._codes[name])
            places = cells.as_known_codes(features[column], categories)
            blank = next((codes[one] for one in codes if pd.isna(one) or one in _BLANKS), np.nan)
            numbers = np.array([*(codes[one] for one in categories), blank], dtype=np.float64)
            coded[column] = numbers[np.nan_to_num(places, nan=-1).astype(np.intp)]
        return coded

    def parts(self, features: pd.DataFrame, labels: Any) -> Iterator[Part]:
        columns = self._columns(features)
        values = tuple(
            StoredValues(_categories(self._codes[name]), column, complete=True)
            for name, column in columns.items()
        )
        unused = [list(codes) for name, codes in self._codes.items() if name not in columns]
        content = {"other encoders": unused} if unused else {}
        yield Part(
            "encoders",
            "preprocessor",
            lambda: features,
            (),
            values,
            content=content,
            predicts=False,
        )
        yield from super().parts(features, labels)


def _codes(encoder: Any) -> Mapping[Any, float]:
    if isinstance(encoder, Mapping):
        if not all(isinstance(code, int | float | np.number) for code in encoder.values()):
            raise ModelError("A dict that encodes a column must give each category a number.")
        return encoder
    if not hasattr(encoder, "classes_"):
        raise ModelError("A LabelEncoder is not fitted. Fit it before saving it.")
    return {category: code for code, category in enumerate(encoder.classes_.tolist())}


def _categories(codes: Mapping[Any, float]) -> tuple[Any, ...]:
    return tuple(category for category in codes if not pd.isna(category))
