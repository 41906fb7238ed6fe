"""Retrain a model's recipe on chosen rows, to make a twin or to reproduce the model in a check."""

import pickle
import warnings
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from rowleak.core import criteria
from rowleak.core.attacks.interface import Context
from rowleak.core.models import adapt
from rowleak.core.models.fitting import fit_keywords
from rowleak.core.models.model import Model, Wrapper
from rowleak.core.references.trainer import fresh_copy
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.runtime.deadline import OutOfTimeError
from rowleak.core.runtime.threads import one_thread
from rowleak.core.table.evidence import Evidence
from rowleak.errors import InputError, NotApplicableError

MOST_COPIES = 6
SHARE_OF_MEMBERS = 0.97


class _Retrained(Wrapper):
    """A retrained estimator that receives the table through the real model's input handling."""

    def __init__(self, real: Model, fitted: Any) -> None:
        super().__init__(adapt(fitted))
        self._real = real
        self.description, self.inputs, self.has_file = real.description, real.inputs, real.has_file

    def passed_on(self, features: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self._real.matrix(features), index=features.index)


def retrained(real: Evidence, inside: Bools, context: Context) -> Model:
    """The recipe, trained on the rows `inside`. Raises NotApplicableError if it cannot be."""
    if real.model is None:
        raise NotApplicableError("Predictions hold no recipe.")
    unfitted_estimator, rows = real.model.unfitted_estimator(), np.flatnonzero(inside)
    labels = real.labels[rows]
    if real.predictions.kind != "values":
        labels = np.array(real.predictions.classes)[labels.astype(np.intp)]
    matrix = _safe_indexing(real.model.matrix(real.features), rows)
    keywords = fit_keywords(unfitted_estimator, real.fit_arguments.take(rows))

    def fit(seed: int) -> Any:
        # Warnings and errors may quote cells.
        with warnings.catch_warnings(action="ignore"), one_thread():
            return fresh_copy(unfitted_estimator, seed).fit(matrix, labels, **keywords)

    try:
        # Training in a fork can be stopped at the deadline. A model with no file is trained here,
        # since it may hold a network that cannot be pickled and sent back.
        if not real.has_file:
            return _Retrained(real.model, fit(context.seed))
        [sent] = context.parallel_map(lambda seed: cloudpickle.dumps(fit(seed)), [context.seed])
        return _Retrained(real.model, pickle.loads(sent))
    except MemoryError:
        raise
    except OutOfTimeError:
        raise NotApplicableError("Training it takes more than time_budget_seconds.") from None
    except Exception as error:
        message = f"Training the model again failed with {type(error).__name__}."
        raise NotApplicableError(message) from None


def outputs_of(model: Model, real: Evidence) -> Floats:
    """A retrained model's outputs for the rows of the evidence, with their offsets."""
    outputs, offsets = model.predict(real.features).values, real.fit_arguments.offsets
    return outputs if offsets is None else model.with_offsets(outputs, offsets)


def is_reproduced(real: Evidence, member: Bools) -> bool:
    """Whether retraining the recipe on the members reproduces the model's predictions."""
    again = _retrained_answers(real, member, seed=0)
    if again is None:
        return False
    return _distance(again, real.predictions.values, real) < criteria.RETRAINED_MAX_DIFFERENCE


def is_unlike_retrained(real: Evidence, member: Bools) -> bool:
    """Whether the model is much further from retrained copies than those are from each other.

    This tests a model whose training is random, so that no copy can reproduce it. Each copy leaves
    out a few members, which makes copies differ even where the seed changes nothing.
    """
    copies: list[Floats] = []
    to_model: list[float] = []
    between: list[float] = []
    for seed in range(MOST_COPIES):
        kept = np.random.default_rng(seed).random(len(member)) < SHARE_OF_MEMBERS
        if (again := _retrained_answers(real, member & kept, seed)) is None:
            return False
        to_model.append(_distance(again, real.predictions.values, real))
        between += [_distance(again, other, real) for other in copies]
        copies.append(again)
        if np.mean(to_model) < max([criteria.COPIES_MIN_DISTANCE, *between]):
            return False
    return bool(np.mean(to_model) > criteria.COPIES_MAX_DISTANCE_RATIO * np.mean(between))


def _retrained_answers(real: Evidence, inside: Bools, seed: int) -> Floats | None:
    """A retrained copy's answers for every row, or None if no comparable copy can be trained."""
    known = (real.labels >= 0) | (real.predictions.kind == "values")
    try:
        again = outputs_of(retrained(real, inside & known, Context(seed=seed)), real)
    except (NotApplicableError, InputError):
        return None
    return again if again.shape == real.predictions.values.shape else None


def _distance(one: Floats, other: Floats, real: Evidence) -> float:
    """The distance between two sets of answers, as a share of the spread of the real model's."""
    own = real.predictions.values
    return float(np.linalg.norm(one - other) / (np.linalg.norm(own - own.mean(axis=0)) + 1e-300))
