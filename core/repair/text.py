"""Write a private model in LightGBM's text format, and read back what LightGBM does not keep.

Counts, weights and gains are written as 0. One line that LightGBM passes over holds the columns'
exact names, the class names and μ.
"""

import json
import math
import re
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from rowleak.core.model import Floats, Ints, Label
from rowleak.core.repair.boosting import GridTree, PrivateModel
from rowleak.core.repair.categories import Categories
from rowleak.core.repair.columns import BinnedColumn
from rowleak.core.repair.grids import Grid
from rowleak.core.repair.guarantee import LEAST_MU, MOST_MU
from rowleak.errors import ModelError

MARKER = "\nrowleak:"
# The bits of LightGBM's decision_type.
CATEGORICAL, MISSING_LEFT, MISSING_IS_NAN = 1, 2, 8


class Legend(BaseModel):
    """How to use the model. Anyone can write this line, so it is never taken as a guarantee."""

    columns: list[str]
    category_columns: list[str]
    classes: list[Label]
    mu: float = Field(ge=LEAST_MU, le=MOST_MU)


def read_legend(text: str) -> Legend:
    """The legend of a file that has `MARKER`."""
    try:
        return Legend.model_validate_json(text.rpartition(MARKER)[2].partition("\n")[0])
    except ValidationError:
        raise ModelError("The 'rowleak:' line of this repaired model is damaged.") from None


def write(model: PrivateModel) -> str:
    """The file. It is made from `model` alone, so it adds nothing to what was released."""
    outputs = len(model.start)
    objectives = {0: "regression", 2: "binary sigmoid:1"}
    # The starting scores are a round of their own, of trees with one leaf.
    rounds = [GridTree(Grid({}), model.start[:, None]), *model.trees]
    blocks: list[str] = []
    for tree in rounds:
        splits = _Splits(model, tree.grid).fields()
        for values in tree.values:
            blocks.append(_block(len(blocks), values, splits))
    header = {
        "version": "v4",
        "num_class": outputs,
        "num_tree_per_iteration": outputs,
        "label_index": 0,
        "max_feature_idx": len(model.columns) - 1,
        "objective": objectives.get(len(model.classes), f"multiclass num_class:{outputs}"),
        "feature_names": " ".join(_plain_names([column.name for column in model.columns])),
        "feature_infos": " ".join(map(_range, model.columns)),
        "tree_sizes": " ".join(str(len(block)) for block in blocks),
    }
    listed = {c.name: c.binning.values for c in model.columns if isinstance(c.binning, Categories)}
    legend = Legend(
        columns=[column.name for column in model.columns],
        category_columns=list(listed),
        classes=list(model.classes),
        mu=model.mu,
    )
    return (
        f"tree\n{_lines(header)}\n{''.join(blocks)}end of trees\n"
        f"{MARKER}{json.dumps(legend.model_dump())}\n"
        f"\npandas_categorical:{json.dumps(list(listed.values()))}\n"
    )


def _lines(fields: dict[str, object]) -> str:
    return "".join(f"{key}={value}\n" for key, value in fields.items())


def _block(number: int, values: Floats, splits: dict[str, object]) -> str:
    leaves = {
        "leaf_value": " ".join(map(str, values.tolist())),
        **dict.fromkeys(["leaf_weight", "leaf_count"], " ".join("0" * len(values))),
    }
    fields = {"num_leaves": len(values), **splits, **leaves, "is_linear": 0, "shrinkage": 1}
    return f"Tree={number}\n{_lines(fields)}\n\n"


def _plain_names(names: list[str]) -> list[str]:
    """LightGBM takes no blank, JSON punctuation or repeat in a name."""
    plain: dict[str, None] = {}
    for name in names:
        spelt = re.sub(r'[\s\x00-\x1f",:\[\]{}\\]', "_", name) or "_"
        while spelt in plain:
            spelt += "_"
        plain[spelt] = None
    return list(plain)


def _range(column: BinnedColumn) -> str:
    if column.unused:
        return "none"
    if isinstance(column.binning, Categories):
        return ":".join(map(str, range(-1, len(column.binning.values))))
    return f"[{column.binning.edges[0]}:{column.binning.edges[-1]}]"


@dataclass
class _Splits:
    """A grid as binary splits: halve one column's groups until one is left, then the next's."""

    model: PrivateModel
    grid: Grid
    # The feature, threshold, decision type, left child and right child of each split.
    nodes: list[list[float]] = field(default_factory=list)
    bitsets: list[list[int]] = field(default_factory=list)

    def fields(self) -> dict[str, object]:
        self._subtree(list(self.grid.groups.items()), 0)
        names = "split_feature", "threshold", "decision_type", "left_child", "right_child"
        lists = {name: [node[at] for node in self.nodes] for at, name in enumerate(names)}
        for name in ("split_gain", "internal_value", "internal_weight", "internal_count"):
            lists[name] = [0] * len(self.nodes)
        if self.bitsets:
            lists["cat_boundaries"] = np.cumsum([0, *map(len, self.bitsets)]).tolist()
            lists["cat_threshold"] = [word for bitset in self.bitsets for word in bitset]
        joined = {name: " ".join(map(str, values)) for name, values in lists.items()}
        return {"num_cat": len(self.bitsets), **joined}

    def _subtree(self, axes: list[tuple[int, Ints]], leaf: int) -> int:
        """Its root: a split's number, or the complement of a leaf's."""
        if not axes:
            return ~leaf
        count = int(axes[0][1].max()) + 1
        return self._halve(axes, leaf * count, range(count))

    def _halve(self, axes: list[tuple[int, Ints]], first_leaf: int, among: range) -> int:
        if len(among) == 1:
            return self._subtree(axes[1:], first_leaf + among[0])
        position, groups = axes[0]
        halves = [among[: len(among) // 2], among[len(among) // 2 :]]
        lower = groups < halves[1].start
        binning = self.model.columns[position].binning
        node: list[float]
        if isinstance(binning, Categories):
            # LightGBM sends what is missing or unlisted to the right.
            if lower[-1]:
                lower, halves = ~lower, halves[::-1]
            node = [position, len(self.bitsets), CATEGORICAL | MISSING_IS_NAN]
            bits = np.packbits(np.pad(lower, (0, -len(lower) % 32)), bitorder="little")
            self.bitsets.append(bits.view("<u4").tolist())
        else:
            edge = [*binning.edges.tolist(), math.inf][int(lower[:-1].sum()) - 1]
            node = [position, edge, MISSING_IS_NAN | MISSING_LEFT * bool(lower[-1])]
        number = len(self.nodes)
        self.nodes.append(node)
        node += [self._halve(axes, first_leaf, half) for half in halves]
        return number
