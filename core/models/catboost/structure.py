"""A CatBoost model's splits and tables of categories, and a table routed through them.

CatBoost keeps no category's text, only a hash. For each column that it does not one-hot encode, and
for combinations of columns, it keeps a table of counts by hash, from which it computes target
statistics ("CTRs") to split on.
"""

import json
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rowleak.core.contents.leaves.thresholds import Thresholds
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.runtime.text import as_text

Hashes = NDArray[np.uint64]
Json = dict[str, Any]

# The multiplier with which CatBoost combines hashes, and the hash that marks an unused slot.
_FACTOR = np.uint64(0x4906BA494954CB65)
_UNUSED = 2**64 - 1


def exported(model: Any, pool: Any = None) -> Json:
    """The model's JSON export, which is the only way to get its splits and needs a file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=pool)
        content: Json = json.loads(path.read_bytes())
    return content


def hashes_of(texts: Iterable[str]) -> dict[str, int]:
    """CatBoost's hash of each text, which it lists when any model is exported with a pool."""
    pool = catboost.Pool([[text] for text in {"", *texts}], cat_features=[0])
    listed = exported(_smallest_model(), pool)["features_info"]["cat_features_hash"]
    return {entry["value"]: entry["hash"] for entry in listed}


@cache
def _smallest_model() -> Any:
    model = catboost.CatBoostRegressor(1, verbose=0, allow_writing_files=False, thread_count=1)
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])


def combined(parts: Iterable[Any]) -> Hashes:
    """The count-table keys that CatBoost makes from category hashes and then split outcomes."""
    key = np.zeros(1, dtype=np.uint64)
    for part in parts:
        # A category's hash is widened as a signed number.
        key = _FACTOR * (
            key + _FACTOR * np.asarray(part, np.uint32).view(np.int32).astype(np.uint64)
        )
    return key


@dataclass(frozen=True)
class CountTable:
    """The training rows, counted by a category or a combination of categories and splits."""

    elements: list[Json]
    keys: Hashes
    # A column for each class, or for each range of a regressor's label, or just one. In a table
    # that `ctr_leaf_count_limit` pruned, one row also counts all the keys that were dropped.
    counts: Ints


class Structure:
    """The trees, features and count tables in a model's JSON export."""

    def __init__(self, model: Any) -> None:
        content = exported(model)
        self.trees: list[Json] = content.get("oblivious_trees") or content.get("trees", [])
        self.scale, self.bias = content["scale_and_bias"]
        features = content["features_info"]
        self.numbers: list[Json] = features.get("float_features", [])
        self.categories: list[Json] = features.get("categorical_features", [])
        self._counts: Json = content.get("ctr_data", {})

    @property
    def has_weights(self) -> bool:
        """Whether the leaves have their weights, which a user can strip before saving."""
        return any(any(tree.get("leaf_weights", ())) or _weight(tree) for tree in self.trees)

    @property
    def total_weight(self) -> float:
        """The training rows' total weight, which is their number if they had none."""
        return float(sum(self.trees[0].get("leaf_weights", ())) or _weight(self.trees[0]))

    @property
    def plain_trees(self) -> int:
        """How many trees come before the first that splits on a target statistic."""
        on_statistics = (at for at, tree in enumerate(self.trees) if "OnlineCtr" in str(tree))
        return next(on_statistics, len(self.trees)) if self._counts else len(self.trees)

    @property
    def borders(self) -> Thresholds:
        """By column of the table, the edges of the bins that a split or a combination uses."""
        # The border that sets missing values apart is the least or the greatest float32.
        largest = np.finfo(np.float32).max
        return {
            feature["flat_feature_index"]: {
                float(cut)
                for cut in np.array(feature.get("borders") or [], dtype=np.float32)
                if abs(cut) < largest
            }
            for feature in self.numbers
        }

    @cached_property
    def tables(self) -> list[CountTable]:
        """The most detailed count table of each combination of features, single columns first."""
        best: dict[str, CountTable] = {}
        for name, data in self._counts.items():
            table = _count_table(json.loads(name), data)
            key = json.dumps(table.elements)
            if key not in best or table.counts.shape[1] > best[key].counts.shape[1]:
                best[key] = table
        return sorted(best.values(), key=lambda table: len(table.elements))

    def knows(self, position: int, hashes: list[int]) -> Bools | None:
        """A mask of the `hashes` that a column had at training. None without a count table."""
        alone = [self._category(position)["feature_index"]]
        for table in self.tables:
            if [one.get("cat_feature_index") for one in table.elements] == alone:
                return np.isin(combined([hashes]), table.keys)
        return None

    def splits_on(self, position: int) -> set[int]:
        """The hashes of the one-hot column's categories that any split tests."""
        return {value % 2**32 for value in self._category(position).get("values", ())}

    def _category(self, position: int) -> Json:
        return next(one for one in self.categories if one["flat_feature_index"] == position)


def _count_table(name: Json, data: Json) -> CountTable:
    slots = np.array(data["hash_map"], dtype=object).reshape(-1, data["hash_stride"])
    slots = slots[slots[:, 0] != str(_UNUSED)]
    # A table of means holds a sum and then the count.
    counts = slots[:, -1:] if name["type"].endswith("MeanValue") else slots[:, 1:]
    keys = np.array([int(key) for key in slots[:, 0]], dtype=np.uint64)
    return CountTable(name["identifier"], keys, counts.astype(np.intp))


class Router:
    """Routes a table's rows to the leaves and count-table slots that they had in training."""

    def __init__(self, structure: Structure, table: pd.DataFrame) -> None:
        self.rows = len(table)
        self._numbers: dict[int, Any] = {}
        for feature in structure.numbers:
            column = table.iloc[:, feature["flat_feature_index"]].to_numpy(np.float32)
            missing = np.inf if feature["nan_value_treatment"] == "AsTrue" else -np.inf
            self._numbers[feature["feature_index"]] = np.where(np.isnan(column), missing, column)
        self._hashes: dict[int, Any] = {}
        for feature in structure.categories:
            texts = as_text(table.iloc[:, feature["flat_feature_index"]])
            hashes = texts.map(hashes_of(texts.unique())).to_numpy(np.uint32)
            self._hashes[feature["feature_index"]] = hashes

    def goes_right(self, split: Json) -> Bools:
        """The outcome of a split on a number or on one category."""
        if "border" in split:
            return np.asarray(
                self._numbers[split["float_feature_index"]] > np.float32(split["border"])
            )
        return np.asarray(self._hashes[split["cat_feature_index"]] == split["value"] % 2**32)

    def leaves(self, tree: Json) -> tuple[Ints, Floats]:
        """Each row's leaf, of shape (n_rows,), and each leaf's weight, of shape (n_leaves,).

        In training, a row's target statistics came from the rows before it in a random order. Its
        way at a split on such a statistic is therefore unknown, so the leaves on both sides are
        merged.
        """
        leaves = np.zeros(self.rows, dtype=np.intp)
        if "leaf_weights" not in tree:
            weights: list[float] = []
            self._descend(tree, np.ones(self.rows, dtype=bool), leaves, weights)
            return leaves, np.array(weights, dtype=np.float64)
        known = 0
        for level, split in enumerate(tree["splits"] or ()):
            if split["split_type"] != "OnlineCtr":
                leaves += self.goes_right(split).astype(np.intp) << level
                known += 1 << level
        joined = np.arange(len(tree["leaf_weights"])) & known
        return leaves, np.bincount(joined, tree["leaf_weights"], len(joined)).astype(np.float64)

    def _descend(self, node: Json, inside: Bools, leaves: Ints, weights: list[float]) -> None:
        if "split" not in node or node["split"]["split_type"] == "OnlineCtr":
            leaves[inside] = len(weights)
            weights.append(_weight(node))
            return
        right = self.goes_right(node["split"])
        self._descend(node["left"], inside & ~right, leaves, weights)
        self._descend(node["right"], inside & right, leaves, weights)

    def slots(self, table: CountTable) -> Ints:
        """Each row's place in a table of counts, or -1 if the table does not list its key."""
        keys = combined(
            self._hashes[element["cat_feature_index"]]
            if element["combination_element"] == "cat_feature_value"
            else self.goes_right(element)
            for element in table.elements
        )
        return np.asarray(pd.Index(table.keys).get_indexer(pd.Index(keys)))


def _weight(node: Json) -> float:
    if "split" in node:
        return _weight(node["left"]) + _weight(node["right"])
    return float(node.get("weight", 0))
