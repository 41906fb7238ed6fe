"""Train a fresh copy of an estimator on some rows, and answer for all rows as the target does."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from rowleak.core.contents.fit_arguments import PLAIN_FIT, FitArguments
from rowleak.core.models import adapt
from rowleak.core.models.fitting import fit_keywords, last_step
from rowleak.core.models.model import Label
from rowleak.core.models.refit import refit_of
from rowleak.core.runtime.arrays import Bools, Floats, Ints

ROWS_AT_ONCE = 50_000

_THREADS = {"n_jobs", "nthread", "nthreads", "num_thread", "num_threads", "thread_count"}


@dataclass(frozen=True)
class Trainer:
    """An unfitted estimator, the table as it takes it, and the form of the target's answers."""

    estimator: Any
    matrix: Any
    labels: Ints | Floats
    kind: str
    classes: tuple[Label, ...]
    # Each row's person, for an estimator whose `fit` takes `groups`.
    people: Ints | None = None
    fit_arguments: FitArguments = PLAIN_FIT

    def outputs(self, inside: Bools, seed: int) -> Floats:
        """Trains on the rows `inside`, and predicts all rows, shaped as `Predictions.values`.

        A class that the subset lacks has probability 0.
        """
        with parallel_config(backend="sequential"), config_context(skip_parameter_validation=True):
            estimator = fresh_copy(self.estimator, seed)
            rows = np.flatnonzero(inside)
            if self.kind == "values":
                self._fit(estimator, rows, self.labels[rows])
                outputs = self._answers(estimator.predict).reshape(len(inside))
            else:
                outputs = self._classify(estimator, rows)
            if (offsets := self.fit_arguments.offsets) is not None and np.ptp(self.labels[rows]):
                outputs = adapt(last_step(estimator)).with_offsets(outputs, offsets)
        if not np.isfinite(outputs).all():
            raise FloatingPointError
        return np.asarray(outputs, dtype=np.float64)

    def _fit(self, estimator: Any, rows: Ints, labels: Any) -> None:
        more: dict[str, Any] = fit_keywords(estimator, self.fit_arguments.take(rows))
        if self.people is not None and has_fit_parameter(estimator, "groups"):
            more["groups"] = self.people[rows]
        estimator.fit(_safe_indexing(self.matrix, rows), labels, **more)

    def _classify(self, estimator: Any, rows: Ints) -> Any:
        present, codes = np.unique(self.labels[rows].astype(np.intp), return_inverse=True)
        outputs = np.zeros((len(self.labels), len(self.classes)))
        if len(present) == 1:
            outputs[:, present] = 1.0
            return outputs
        names = np.array(self.classes)[present]
        if len(present) < len(self.classes):
            names = _renumber_classes(estimator, names.tolist())
        self._fit(estimator, rows, names[codes])
        if self.kind == "labels":
            outputs[:, present] = self._answers(estimator.predict).reshape(-1, 1) == names
        else:
            column_of = dict(zip(names.tolist(), present, strict=True))
            columns = [column_of[name] for name in estimator.classes_]
            outputs[:, columns] = self._answers(estimator.predict_proba)
        return outputs

    def _answers(self, method: Any) -> Any:
        # Indexing copies, so a step made with copy=False cannot write to the shared matrix.
        rows = np.arange(len(self.labels))
        batches = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
        return np.concatenate([method(_safe_indexing(self.matrix, batch)) for batch in batches])


def quickest_recipe(estimator: Any, arguments: FitArguments = PLAIN_FIT) -> Any:
    """The estimator, or one that trains faster and makes as good a reference."""
    # The faster ones take no weights.
    if arguments.weights is not None:
        return estimator
    return refit_of(estimator).quickest_recipe(estimator)


def fresh_copy(estimator: Any, seed: int) -> Any:
    """An unfitted copy with new seeds at every level, that trains on one thread and any subset."""
    rng = np.random.default_rng(seed)
    unfitted = clone(estimator)
    for part in nested(unfitted):
        settings = part.get_params(deep=False)
        one_thread = dict.fromkeys(_THREADS & settings.keys(), 1)
        changes = _new_seeds(settings, rng) | one_thread | refit_of(part).standalone(part)
        if changes:
            part.set_params(**changes)
    return unfitted


def nested(estimator: Any) -> list[Any]:
    """The estimator and those nested in it, except the content of a frozen step."""
    parts = (estimator, *estimator.get_params(deep=True).values())
    frozen = {id(part.estimator) for part in parts if type(part).__name__ == "FrozenEstimator"}
    estimators = (p for p in parts if hasattr(p, "get_params") and not isinstance(p, type))
    return [part for part in estimators if id(part) not in frozen]


def _new_seeds(settings: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for name, value in sorted(settings.items()):
        if name == "random_state" or name.split("_")[-1] == "seed":
            changes[name] = int(rng.integers(2**31 - 1))
        elif name == "cv" and hasattr(value, "random_state") and getattr(value, "shuffle", True):
            changes[name] = copy.copy(value)
            changes[name].random_state = int(rng.integers(2**31 - 1))
    return changes


def _renumber_classes(estimator: Any, names: list[Label]) -> Ints:
    """Renumbers a subset's classes 0, 1, 2..., since some libraries allow no gaps.

    Updates the estimator's settings to match, and returns the new numbers.
    """
    for part in nested(estimator):
        settings = part.get_params(deep=False)
        if isinstance(weights := settings.get("class_weight"), dict):
            part.set_params(class_weight={n: weights.get(name, 1) for n, name in enumerate(names)})
        part.set_params(**refit_of(part).for_classes(part, names))
    return np.arange(len(names))
