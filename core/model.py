"""A trained model as the attacks see it, whatever library or file it came from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rowleak.errors import NotApplicableError

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Label = str | int | float | bool


@dataclass(frozen=True)
class Predictions:
    """A model's outputs on a table.

    `probabilities` has one column for each of `classes`. `labels` has the same shape, one-hot, for
    a model that gives nothing finer. `values` is a regressor's single vector.
    """

    kind: Literal["probabilities", "labels", "values"]
    values: Floats
    classes: tuple[Label, ...] = ()
    # False where the file records only positions 0..k-1, as native boosters do.
    classes_named: bool = True


@dataclass(frozen=True)
class Inputs:
    """What a model records about its input columns. Each part may be unknown."""

    names: tuple[str, ...] | None = None
    count: int | None = None
    # Columns known to be taken as numbers, and as text.
    numbers: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()
    # True when every input must be a number, even if the names are unknown.
    all_numbers: bool = False
    categories: Mapping[str, tuple[Label, ...]] = field(default_factory=dict)
    # True where the library rewrote the names, putting "_" for spaces or other punctuation.
    names_rewritten: bool = False


@dataclass(frozen=True)
class Description:
    """What the result records about the model."""

    format: str
    type: str
    # Library versions that the file says it was saved with.
    saved_with: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Internals:
    """A model's last step, and the table as that step receives it."""

    estimator: Any
    matrix: Any


@dataclass(frozen=True)
class RoutedTree:
    """One tree from a library with no Python object, and the table routed through it."""

    # The leaf that each row reaches, or -1 for a row that stops above the leaves.
    leaf_of_row: Ints
    # Training rows in each leaf: shape (leaves,), and by class (leaves, classes) for a classifier.
    counts: Floats
    class_counts: Floats | None = None
    # A regression leaf's mean label, and its sum of squared deviations from that mean.
    means: Floats | None = None
    deviances: Floats | None = None


class Model(ABC):
    """The methods take the feature columns alone, ordered as `inputs.names` where that is known."""

    description: Description
    inputs: Inputs

    @abstractmethod
    def predict(self, features: pd.DataFrame) -> Predictions:
        """Raises MismatchError, naming the column and the row's index label, on refused input."""

    def matrix(self, features: pd.DataFrame) -> Any:
        """The features as `blueprint()` takes them, with categories coded as at training."""
        return features

    def blueprint(self) -> Any:
        """An unfitted scikit-learn-compatible estimator that trains as this model was trained.

        It is fitted on rows of `matrix(features)`, with labels from `Predictions.classes`.
        """
        raise NotApplicableError(f"This {self.description.type} records no way to train it again.")

    def internals(self, features: pd.DataFrame) -> Internals:
        """What someone who holds the model's file can look into."""
        raise NotApplicableError(
            f"The insides of this {self.description.type} cannot be read. Supply the model as "
            "saved by scikit-learn, LightGBM, XGBoost or rpart."
        )
