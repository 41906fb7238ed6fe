"""A model with the scaler or the encoders that were kept apart from it.

Each step becomes one wrapper. Its columns follow from those of what it feeds: a step that makes
only some of the model's inputs replaces those, and the others pass by it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.validation import check_is_fitted

from rowleak.core.model import Inputs, Model, Wrapper
from rowleak.core.models import cells
from rowleak.core.models.sklearn.model import ScikitModel
from rowleak.core.models.sklearn.parts import parts_of
from rowleak.core.names import match_columns
from rowleak.core.parts import Part, Site, StoredValues
from rowleak.errors import ModelError

_ONE_PIPELINE = "Save it and the model as one Pipeline, with a ColumnTransformer."
# What a blank cell was to an encoder: missing, or text made from that.
_BLANKS = ("nan", "None", "", "<NA>")


def with_preprocessor(model: Model, preprocessor: Any) -> Model:
    """The model after a fitted transformer, or after a dict of encoders by column.

    The dict may also hold transformers of several columns. They follow the encoders, and those that
    were fitted on named columns come first.
    """
    if not isinstance(preprocessor, Mapping):
        return _after(preprocessor, model)
    entries = dict(_flattened(preprocessor))
    codes = {
        name: step for name, step in entries.items() if isinstance(step, LabelEncoder | Mapping)
    }
    steps = [(name, step) for name, step in entries.items() if name not in codes]
    steps.sort(key=lambda entry: (_width(entry[1]) != 1, not _names(entry[1])))
    for name, step in reversed(steps):
        is_by_column = _width(step) == 1 and not _names(step) and model.inputs.count != 1
        model = _after(step, model, column=name if is_by_column else None)
    return Coded(model, codes) if codes else model


def _flattened(entries: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for name, entry in entries.items():
        if isinstance(entry, Mapping) and any(hasattr(one, "transform") for one in entry.values()):
            yield from _flattened(entry)
        else:
            yield str(name), entry


def _names(step: Any) -> list[str]:
    return [name for name in getattr(step, "feature_names_in_", ()) if isinstance(name, str)]


def _width(step: Any) -> int | None:
    return getattr(step, "n_features_in_", None)


def _after(step: Any, model: Model, column: str | None = None) -> Model:
    name = type(step).__name__
    if isinstance(step, LabelEncoder):
        raise ModelError("A LabelEncoder does not record its column. Save {column: encoder}.")
    if not hasattr(step, "transform") or not hasattr(step, "fit"):
        raise ModelError(
            f"The preprocessor holds a {name}. Supply a fitted transformer, or a dict of encoders "
            "by column."
        )
    if type(step).__module__.startswith("sklearn."):
        try:
            check_is_fitted(step)
        except NotFittedError:
            raise ModelError(f"This {name} is not fitted. Fit it before saving it.") from None
    transformed = Transformed(model, step, column)
    estimator = getattr(model, "estimator", None) or getattr(model, "wrapper", None)
    if transformed.replaced or model.inputs.names or not isinstance(estimator, BaseEstimator):
        return transformed
    # A pipeline hands on the step's output as it is, which may be a large sparse matrix.
    joined = ScikitModel(Pipeline([("preprocessor", step), ("model", estimator)]))
    joined.description, joined.beside = model.description, model.beside
    return joined


class Coded(Wrapper):
    """A model after encoders that each give a column's categories a number."""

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
        return match_columns(self._codes, features, rewritten=self.inputs.names_rewritten)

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


class Transformed(Wrapper):
    """A model after a transformer of all of its columns or some of them."""

    def __init__(self, inner: Model, step: Any, column: str | None) -> None:
        super().__init__(inner)
        # This casts the columns as a pipeline that began with the step would.
        end = DummyRegressor().fit([[0]], [0])
        self._front = ScikitModel(Pipeline([("preprocessor", step), ("end", end)]))
        self._step = self._front.estimator[0]
        self._column = column
        self._made = self._output_names(self._step)
        # The columns that the step takes, if others pass by it.
        self.replaced = self._replaced()
        self.inputs = self._inputs()

    def _output_names(self, step: Any) -> list[str] | None:
        try:
            given = [self._column] if self._column else None
            return [str(name) for name in step.get_feature_names_out(given)]
        except (AttributeError, ValueError):
            return None

    def _replaced(self) -> tuple[str, ...]:
        wanted = self.inner.inputs
        if self._made is None or wanted.count in (None, len(self._made)):
            return ()
        taken = (self._column,) if self._column else self._front.inputs.names
        if wanted.names is None:
            fits = taken is not None and set(taken) == set(self._made)
        else:
            fits = taken is not None and bool(self._among_inputs(self._made))
        if not fits or taken is None:
            raise ModelError(
                f"The {type(self._step).__name__} makes {len(self._made):,} of the model's "
                f"{wanted.count:,} inputs, and the files do not record which. {_ONE_PIPELINE}"
            )
        return taken

    def _among_inputs(self, names: list[str]) -> dict[str, str]:
        wanted = self.inner.inputs
        return match_columns(wanted.names or (), names, rewritten=wanted.names_rewritten)

    def _inputs(self) -> Inputs:
        own, wanted = self._front.inputs, self.inner.inputs
        if not self.replaced:
            keeps_names = own.names is None and own.count == wanted.count and not own.texts
            return replace(wanted, all_numbers=own.all_numbers) if keeps_names else own
        made = set(self._among_inputs(self._made or []))
        names = wanted.names and (
            *self.replaced,
            *(name for name in wanted.names if name not in made and name not in self.replaced),
        )
        return Inputs(
            names,
            len(names) if names else wanted.count,
            numbers=(wanted.numbers - made) | own.numbers,
            texts=(wanted.texts - made) | own.texts,
            all_numbers=wanted.all_numbers and own.all_numbers,
            categories={**wanted.categories, **own.categories},
            names_rewritten=wanted.names_rewritten,
        )

    def _received(self, features: pd.DataFrame) -> Any:
        if self.replaced:
            return self._front.matrix(cells.select(features, Inputs(self.replaced)))
        return self._front.matrix(cells.select(features, self.inputs))

    def _joined(self, features: pd.DataFrame, step: Any, output: Any) -> pd.DataFrame:
        """The step's output as the model's input. A step that was fitted again may make less."""
        output = output.toarray() if sparse.issparse(output) else output
        made = pd.DataFrame(output).set_axis(features.index).infer_objects()
        if self._made is not None:
            made = made.set_axis(self._output_names(step) or self._made, axis=1)
            made = made.reindex(columns=self._made, fill_value=0)
        wanted = self.inner.inputs
        if not self.replaced:
            is_named = len(self._among_inputs(list(map(str, made)))) == made.shape[1]
            fits = wanted.names and not is_named and made.shape[1] == wanted.count
            return made.set_axis(list(wanted.names or ()), axis=1) if fits else made
        own = match_columns(made, features)
        return features.assign(**{own.get(name, name): made[name] for name in made})

    def passed_on(self, features: pd.DataFrame) -> pd.DataFrame:
        output = cells.explained(lambda rows: self._step.transform(self._received(rows)), features)
        return self._joined(features, self._step, output)

    def matrix(self, features: pd.DataFrame) -> pd.DataFrame:
        return features

    def blueprint(self) -> Any:
        step = _Refitted(
            self._front.blueprint()[0],
            # Plain functions, since scikit-learn would copy a method's whole object.
            lambda rows: self._received(rows),
            lambda rows, step, output: self.inner.matrix(self._joined(rows, step, output)),
        )
        return Pipeline([("preprocessor", step), ("model", self.inner.blueprint())])

    def parts(self, features: pd.DataFrame, labels: Any) -> Iterator[Part]:
        site = Site(
            self._step, "preprocessor", lambda: self._received(features), labels, predicts=False
        )
        yield from parts_of(site)
        yield from super().parts(features, labels)


class _Refitted(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A transformer that is fitted anew for each reference, between two conversions."""

    def __init__(self, step: Any, before: Callable[..., Any], after: Callable[..., Any]) -> None:
        self.step = step
        self.before = before
        self.after = after

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> Any:
        self.step_ = clone(self.step)
        return self.after(X, self.step_, self.step_.fit_transform(self.before(X), y))

    def transform(self, X: pd.DataFrame) -> Any:
        return self.after(X, self.step_, self.step_.transform(self.before(X)))
