"""CatBoost's classifiers and regressors, and the plain model that its own files load as."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import catboost
import numpy as np
import pandas as pd
from catboost import _catboost
from scipy import sparse
from sklearn.utils import _safe_indexing

from rowleak.core.contents.fit_arguments import FitArguments
from rowleak.core.contents.matching import column_of
from rowleak.core.contents.parts import Part, Partitions, Received, StoredValues
from rowleak.core.models import cells
from rowleak.core.models.catboost.history import History, has_uneven_start
from rowleak.core.models.catboost.leaves import read_catboost
from rowleak.core.models.catboost.metadata import LOG_LINKS, ROUTINE, Settings
from rowleak.core.models.catboost.structure import Structure, hashes_of
from rowleak.core.models.fitting import add_offsets
from rowleak.core.models.inputs import by_name
from rowleak.core.models.model import Description, Inputs, LeafReader, Model, Predictions
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.runtime.text import as_text
from rowleak.errors import ModelError, NotApplicableError

# What shapes the trees. Seeds are left out, and so are files, devices and machines.
_TRAINING = """
    loss_function learning_rate depth l2_leaf_reg random_strength rsm border_count grow_policy
    feature_border_type nan_mode boosting_type boost_from_average bootstrap_type subsample mvs_reg
    bagging_temperature sampling_frequency score_function min_data_in_leaf leaf_estimation_method
    leaf_estimation_iterations leaf_estimation_backtracking one_hot_max_size max_ctr_complexity
    model_size_reg model_shrink_rate model_shrink_mode langevin diffusion_temperature
    ignored_features class_weights
"""
_LARGER_LEAVES = 'Train it with grow_policy="Depthwise" and a large min_data_in_leaf.'


class CatBoostModel(Model):
    """A fitted CatBoost model with one output."""

    def __init__(self, obj: Any) -> None:
        name = type(obj).__name__
        if not obj.is_fitted():
            raise cells.not_fitted(name)
        self.wrapper = obj
        self._settings = obj.get_all_params() if "params" in obj.get_metadata() else {}
        self._loss = self._settings.get("loss_function", "").partition(":")[0]
        self._classes = tuple(np.asarray(obj.classes_).tolist())
        self._check_loss(name)
        self.categorical = frozenset(obj.get_cat_feature_indices())
        self.texts = frozenset(obj.get_text_feature_indices())
        self.inputs = self._inputs(obj.feature_names_)
        self.description = Description("catboost", "CatBoost model" if name == "CatBoost" else name)

    def _check_loss(self, name: str) -> None:
        loss = self._loss
        if self.wrapper.get_embedding_feature_indices():
            raise ModelError(
                "This CatBoost model takes embeddings, which a table's cells cannot hold. Use "
                "rowleak.Recipe, or prediction_columns."
            )
        if self._classes and not loss.startswith(("MultiLogloss", "MultiCrossEntropy")):
            return
        if not loss or (loss.startswith("Python") and name != "CatBoostRegressor"):
            raise ModelError(
                "This CatBoost model does not record a known loss, so the meaning of its scores is "
                "unknown. Put its predictions in the table and name them in prediction_columns."
            )
        if loss.startswith(("Multi", "RMSEWithUncertainty")):
            raise cells.several_outputs(name)
        if loss == "CrossEntropy":
            self._classes = (0, 1)
        elif not loss.startswith("Python") and not _catboost.is_regression_objective(loss):
            raise ModelError("This CatBoost model is neither a classifier nor a regressor.")

    def _inputs(self, names: list[str]) -> Inputs:
        words = self.categorical | self.texts
        if names == [str(position) for position in range(len(names))]:
            return Inputs(count=len(names), all_numbers=not words)
        return by_name(names, [names[position] for position in words])

    def predict(self, features: pd.DataFrame) -> Predictions:
        kind = "Exponent" if self._loss in LOG_LINKS else "RawFormulaVal"
        output = self.wrapper.predict(
            self.matrix(features), "Probability" if self._classes else kind, thread_count=1
        )
        values = np.asarray(output, dtype=np.float64)
        return Predictions("probabilities" if self._classes else "values", values, self._classes)

    def with_offsets(self, outputs: Floats, offsets: Floats) -> Floats:
        is_log = self._loss in ("Poisson", "Tweedie")
        return add_offsets(outputs, offsets, "log" if is_log else "identity")

    def matrix(self, features: pd.DataFrame) -> pd.DataFrame:
        frame = cells.select(features, self.inputs)
        names = enumerate(self.wrapper.feature_names_)
        columns = {name: self._cast(at, frame.iloc[:, at]) for at, name in names}
        return pd.DataFrame(columns, frame.index)

    def _cast(self, position: int, column: "pd.Series[Any]") -> Any:
        if position in self.texts:
            return as_text(column).fillna("").to_numpy(object)
        if position not in self.categorical:
            return cells.as_numbers(column)
        codes, distinct = pd.factorize(column)
        # CatBoost refuses a blank category, so it was given a text for one.
        spellings = [*map(_spellings, distinct), cells.BLANK_TEXTS]
        # Only where the model lists every category can a text be known to be none of them.
        lists = self._lists_categories(position)
        cased = [_cases(texts[0]) if lists else set() for texts in spellings]
        known = self._known(position, set[str]().union(*spellings, *cased))
        chosen = [_choose(*pair, known) for pair in zip(spellings, cased, strict=True)]
        if lists and len(distinct) > 1 and known.isdisjoint(chosen):
            raise cells.refusal(column, codes >= 0, "a category absent from training")
        return np.array(chosen, dtype=object)[codes]

    def _known(self, position: int, texts: set[str]) -> set[str]:
        """The `texts` that the model is known to have seen in the column at `position`."""
        if self._structure is None:
            return set()
        hashes = hashes_of(texts)
        listed = self._structure.knows(position, list(hashes.values()))
        if listed is None:
            asked = self._structure.splits_on(position)
            return {text for text in texts if hashes[text] in asked}
        return {text for text, seen in zip(hashes, listed, strict=True) if seen}

    def _lists_categories(self, position: int) -> bool:
        """Whether the model keeps the hash of every training category of this column."""
        return self._structure is not None and self._structure.knows(position, [0]) is not None

    @cached_property
    def _structure(self) -> Structure | None:
        # CatBoost exports no model that has text features.
        return None if self.texts else Structure(self.wrapper)

    def unfitted_estimator(self) -> Any:
        return unfitted(
            self._settings,
            self.wrapper.tree_count_,
            classifies=bool(self._classes),
            cat_features=sorted(self.categorical),
            text_features=sorted(self.texts),
        )

    def leaves_after(self, received: Received, labels: Any) -> Iterator[LeafReader]:
        if not self._unread:
            yield lambda most_trees: self._read(received(), labels, most_trees)

    def _read(self, received: Any, labels: Any, most_trees: int) -> Any:
        assert self._structure is not None
        table = pd.DataFrame(received.toarray() if sparse.issparse(received) else received)
        classes = len(self._classes)
        return read_catboost(self._structure, self._settings, classes, table, labels, most_trees)

    @property
    def _unread(self) -> str:
        if self.texts:
            return "Its dictionaries of words, and the trees that use them, cannot be read."
        assert self._structure is not None
        return "" if self._structure.has_weights else "Its leaves have no weights."

    def parts_after(self, received: Received, labels: Any) -> Iterator[Part]:
        unread = self._unread
        metadata = dict(self.wrapper.get_metadata())
        added = {name: text for name, text in metadata.items() if name not in ROUTINE}
        # A pickle also holds the model's answer for each row of its evaluation sets.
        cached = self.wrapper._object._get_test_evals()
        if np.size(cached[0] if cached else ()):
            yield Part("list", "_test_evals", content={"_test_evals": cached}, predicts=False)
        yield Part(
            self.description.type,
            received=received,
            has_leaves=not unread,
            partitions=lambda: self._partitions(received),
            tree_values=lambda: self._categories(received()),
            content={"metadata": added} if added else {},
            unread=unread,
            lacks_arguments=None if unread else partial(self._lacks_arguments, received, labels),
        )

    def _lacks_arguments(
        self, received: Received, labels: Any, member: Bools, given: FitArguments
    ) -> bool:
        assert self._structure is not None
        table, structure = received(), self._structure
        trees, total = len(structure.trees), structure.total_weight
        if not given.given() and has_uneven_start(self.wrapper, self._settings):
            return True

        def raw_after(rounds: int) -> Floats:
            raw = self.wrapper.predict(table, "RawFormulaVal", ntree_end=rounds, thread_count=1)
            return np.reshape(raw, (len(labels), -1))

        metadata, plain = dict(self.wrapper.get_metadata()), structure.plain_trees
        history = History(metadata, self._settings, labels, trees, plain, raw_after, total)
        return history.lacks_arguments(member, given)

    def _categories(self, table: Any) -> Iterator[StoredValues]:
        """The table's categories whose hashes are in the file. Anyone can hash a guess."""
        for position in sorted(self.categorical):
            texts = as_text(pd.Series(column_of(table, position)))
            yield StoredValues(sorted(self._known(position, set(texts.unique()))), texts.copy)

    def _partitions(self, received: Received) -> Partitions:
        def assign(rows: Ints) -> Any:
            return self.wrapper.calc_leaf_indexes(_safe_indexing(received(), rows), thread_count=1)

        if len(self.wrapper.get_leaf_values()) > sum(self.wrapper.get_tree_leaf_counts()):
            # CatBoost's `get_leaf_weights` fails where a leaf has several values.
            return Partitions("leaves", _LARGER_LEAVES, assign)
        # A leaf's weight is its number of rows only if every row had a weight of one.
        weights, leaves = self.wrapper.get_leaf_weights(), self.wrapper.get_tree_leaf_counts()
        counted = weights.any() and not np.any(weights % 1)
        sizes = np.split(weights, np.cumsum(leaves)[:-1]) if counted else None
        return Partitions("leaves", _LARGER_LEAVES, assign, sizes)


def unfitted(recorded: Settings, trees: int, *, classifies: bool, **columns: list[int]) -> Any:
    """An estimator with the recorded settings. `columns` lists its categories and texts."""
    if not recorded or recorded.get("loss_function", "").startswith("Python"):
        raise NotApplicableError("This CatBoost model does not record how it was trained.")
    wanted = _TRAINING.split() + ["max_leaves"] * (recorded["grow_policy"] == "Lossguide")
    settings = {name: recorded[name] for name in wanted if name in recorded}
    if isinstance(constraints := recorded.get("monotone_constraints"), dict):
        settings["monotone_constraints"] = ",".join(f"{k}:{v}" for k, v in constraints.items())
    kind = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    return kind(
        iterations=trees,
        random_seed=0,
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
        **{
            name: _UncopiedList(value) if isinstance(value, list) else value
            for name, value in (settings | columns).items()
            if value not in ([], "")
        },
    )


class _UncopiedList(list[Any]):
    """A list that `deepcopy` returns unchanged.

    CatBoost deep-copies its parameters, and scikit-learn's `clone` refuses an estimator whose
    parameters are not the very objects that it was given.
    """

    def __deepcopy__(self, memo: object) -> "_UncopiedList":
        return self


def _spellings(cell: Any) -> tuple[str, ...]:
    """The texts that a cell may have been at training, the likeliest first."""
    text = str(cell)
    if text.lower() in ("true", "false"):
        return text, text.capitalize(), str(int(text.lower() == "true"))
    with suppress(ValueError):
        if (number := float(text)).is_integer() and text in (str(number), str(int(number))):
            whole = str(int(number))
            return text if isinstance(cell, str) else whole, whole, str(number)
    return (text,)


def _cases(text: str) -> set[str]:
    """The stripped text in each common letter case."""
    text = text.strip()
    return {text, text.lower(), text.upper(), text.capitalize(), text.title()}


def _choose(spellings: tuple[str, ...], cases: set[str], known: set[str]) -> str:
    """The first known spelling, or else the only known letter case, or else the first spelling."""
    recased = [*cases & known]
    fallback = recased[0] if len(recased) == 1 else spellings[0]
    return next((text for text in spellings if text in known), fallback)
