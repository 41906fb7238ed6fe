"""A repaired model as the attacks see it, and the private learner as a scikit-learn estimator.

The estimator is what the references (shadow models) of a repaired model are trained with.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import lightgbm
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from rowleak.core.contents.parts import Part, StoredValues
from rowleak.core.models import cells
from rowleak.core.models.inputs import by_name
from rowleak.core.models.lightgbm.softmax import TREES_AT_ONCE, class_probabilities
from rowleak.core.models.model import Description, Label, Model, Predictions
from rowleak.core.models.refit import Refit, Shape
from rowleak.core.repair.boosting import ROUNDS, train
from rowleak.core.repair.budget import FEWEST_PEOPLE, Budget, Release
from rowleak.core.repair.categories import Categories
from rowleak.core.repair.decisions import weighted
from rowleak.core.repair.grids import OPENING_TURNS
from rowleak.core.repair.losses import probabilities
from rowleak.core.repair.noise import insecure
from rowleak.core.repair.spelling import as_floats
from rowleak.core.repair.text import read_legend
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.errors import ModelError


class RepairedModel(Model):
    """A repaired model's file, run by LightGBM. Its leaves are noisy, so no attack reads them."""

    description = Description(format="lightgbm", type="repaired model")

    def __init__(self, text: str) -> None:
        self.legend = read_legend(text)
        self._booster = lightgbm.Booster(model_str=text)
        names, lists = self.legend.columns, self._booster.pandas_categorical or []
        classes = len(self.legend.classes)
        if (len(names), len(self.legend.category_columns), classes if classes > 2 else 1) != (
            self._booster.num_feature(),
            len(lists),
            self._booster.num_model_per_iteration(),
        ):
            raise ModelError("The 'rowleak:' line of this repaired model does not fit its trees.")
        self._lists: dict[str, list[Label]] = dict(
            zip(self.legend.category_columns, lists, strict=True)
        )
        header = text[: text.find("\nTree=")]
        self._is_softmax = "\nobjective=multiclass " in header and "\naverage_output" not in header
        ranges = header.partition("\nfeature_infos=")[2].partition("\n")[0].split()
        self._used = {name for name, known in zip(names, ranges, strict=True) if known != "none"}
        texts = {name for name, values in self._lists.items() if str in map(type, values)}
        # So that a table is read in the spelling of the lists, padding and "NA" included.
        categories = {name: tuple(self._lists[name]) for name in texts}
        inputs = by_name(names, self._lists, categories=categories, by_cell=True)
        # A list that holds only numbers is of neither a text column nor a numeric one.
        self.inputs = replace(inputs, texts=frozenset(texts))

    def matrix(self, features: pd.DataFrame) -> pd.DataFrame:
        """The model's input columns. Text in a numeric column is missing, as in training."""
        chosen = cells.select(features, self.inputs).set_axis(self.legend.columns, axis=1)
        return pd.DataFrame(
            {
                name: column if name in self._lists else self._numbers(column)
                for name, column in chosen.items()
            },
            index=chosen.index,
            copy=False,
        )

    def _numbers(self, column: "pd.Series[Any]") -> Floats:
        numbers = as_floats(column)
        all_text = np.isnan(numbers).all() and column.count() >= FEWEST_PEOPLE
        if all_text and column.name in self._used:
            raise cells.refusal(column, column.notna(), "text where the model takes a number")
        return numbers

    def predict(self, features: pd.DataFrame) -> Predictions:
        """LightGBM's own outputs, with categories coded by the file's lists."""
        frame = self.matrix(features)
        # The bin of an unlisted value is a code that no split has, and goes where the missing go.
        coded = {
            name: Categories(tuple(values), np.zeros(len(values))).bins(frame[name])
            for name, values in self._lists.items()
        }
        matrix = np.column_stack([coded.get(name, frame[name]) for name in self.legend.columns])
        matrix = matrix.astype(np.float64)
        # With many classes this is five times as fast, and differs only by rounding.
        if self._is_softmax and len(self.legend.classes) >= TREES_AT_ONCE:
            output = class_probabilities(self._booster, matrix)
        else:
            output = np.asarray(self._booster.predict(matrix, num_threads=1))
        if not self.legend.classes:
            return Predictions("values", output)
        return Predictions("probabilities", _by_class(output), tuple(self.legend.classes))

    def parts(self, features: pd.DataFrame, labels: Any) -> Iterator[Part]:
        """The model as one unread part, with the categories that it lists as stored values."""
        yield Part(
            self.description.type,
            received=lambda: self.matrix(features),
            values=tuple(StoredValues(values, name) for name, values in self._lists.items()),
            unread="No attack reads this kind of model.",
        )

    def unfitted_estimator(self) -> Any:
        """The repair's learner at the same μ, for training references."""
        kind = PrivateClassifier if self.legend.classes else PrivateRegressor
        weights = dict(zip(self.legend.classes, self.legend.class_weights, strict=False))
        return kind(self.legend.mu, class_weight=weights or None)


def _by_class(output: Floats) -> Floats:
    output = output.reshape(len(output), -1)
    return np.hstack([1 - output, output]) if output.shape[1] == 1 else output


class _ReferenceBudget(Budget):
    """A budget for references, which sums the derivatives of many classes in one matrix product.

    It neither clips nor rounds them, since their norm is already at most 1 and nothing is released.
    """

    def sums(self, share: float, cells: Ints, size: int, values: Floats) -> Release:
        if values.dtype != np.float32 or size > len(values):
            return super().sums(share, cells, size, values)
        weights = (cells == np.arange(size)[:, None]) * np.asarray(self._weights, np.float32)
        deviation = self._spend(share)
        return Release(self._with_noise(values @ weights.T, deviation), deviation)


@dataclass(eq=False, repr=False)
class _Reference(BaseEstimator, Refit):  # type: ignore[misc]
    """The repair's method with seeded noise, which protects nobody. It is never written out."""

    mu: float
    random_state: int | None = None
    class_weight: dict[Label, float] | None = None

    def fit(self, X: pd.DataFrame, y: Any, groups: Ints | None = None) -> Self:
        """`groups` numbers each row's person."""
        noise, representatives, shapes = np.random.default_rng(self.random_state).spawn(3)
        budget = _ReferenceBudget(self.mu, groups, insecure(noise), representatives)
        classifies = isinstance(self, ClassifierMixin)
        # A regressor's labels may be too large, or too close, for single precision.
        precision = np.float32 if classifies else np.float64
        self.model_ = train(
            X, pd.Series(y), budget, shapes, classifies=classifies, precision=precision
        )
        if weights := self.class_weight:
            self.model_ = weighted(self.model_, [weights.get(c, 1) for c in self.model_.classes])
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        if classifies:
            self.classes_ = np.array(self.model_.classes)
        return self

    def seconds(self, estimator: Any, shape: Shape) -> float:
        per_round = 3e-4 + shape.outputs * (3e-8 * shape.members + 1e-8 * shape.rows)
        return (ROUNDS + OPENING_TURNS * shape.columns) * per_round


class PrivateClassifier(ClassifierMixin, _Reference):  # type: ignore[misc]
    """A reference for a repaired classifier."""

    def predict_proba(self, X: pd.DataFrame) -> Floats:
        """A column for each of `classes_`, which leave out any that the noise hid."""
        return _by_class(probabilities(self.model_.scores(X)).T)

    def predict(self, X: pd.DataFrame) -> Any:
        """The likeliest class."""
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class PrivateRegressor(RegressorMixin, _Reference):  # type: ignore[misc]
    """A reference for a repaired regressor."""

    def predict(self, X: pd.DataFrame) -> Floats:
        """The expected label."""
        return np.asarray(self.model_.scores(X)[0])
