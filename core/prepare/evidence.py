"""Put the rows in their canonical order, with the model's output and the label of each."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.attack import Evidence
from rowleak.core.model import Floats, Ints, Model, Predictions
from rowleak.core.prepare.labels import UNSEEN, align, read_classes, read_numbers
from rowleak.core.prepare.order import hash_rows, runs
from rowleak.core.prepare.predictions import ask_model

MOST_LABELS_RECORDED = 50


@dataclass(frozen=True)
class Prepared:
    """The evidence, and what the audit knows of it that the attacks must not."""

    evidence: Evidence
    # The file's row number for each row of the evidence.
    rows: Ints
    # Rows that an attack cannot tell apart share a number. The numbers ascend from 0.
    alike: Ints
    # Likewise for rows with the same features and label. None where the table lacks inputs of the
    # model, since such rows then need not be duplicates.
    copies: Ints | None
    # What the result records about the task and the labels.
    record: dict[str, Any]
    notes: list[str]


def prepare(
    source: Model | Predictions,
    features: pd.DataFrame,
    label: pd.Series,
    *,
    member_count: int,
    seed: int,
) -> Prepared:
    size = len(label)
    by_features = hash_rows((column for _, column in features.items()), size, seed)
    # Shuffled first, so that identical rows do not keep the file's order either.
    rows = np.random.default_rng(seed).permutation(size)
    rows = rows[np.argsort(by_features[rows])]
    by_features = by_features[rows]
    features = features.take(rows)

    model = source if isinstance(source, Model) else None
    predictions = ask_model(source, features) if isinstance(source, Model) else source
    labels, record, notes = _read_labels(label, predictions)

    # A label is hashed by its class, not its spelling, so this had to wait for the model's classes.
    # It moves rows only among those with the same features, and `features` stays as it is.
    alike = copies = same_features = runs(by_features)
    if same_features[-1] + 1 < size:
        outputs = [] if model else list(predictions.values.reshape(size, -1).T)
        by_label = hash_rows([pd.Series(labels)], size, seed)
        by_outputs = hash_rows(map(pd.Series, outputs), size, seed)
        rows = rows[np.lexsort((by_outputs[rows], by_label[rows], same_features))]
        copies = runs(by_features, by_label[rows])
        alike = runs(by_features, by_label[rows], by_outputs[rows])

    # Batched arithmetic can give copies of a row outputs that differ in the last digit.
    first = np.flatnonzero(np.diff(alike, prepend=-1))
    values = np.minimum.reduceat(predictions.values[rows], first)[alike]
    evidence = Evidence(
        model=model,
        features=features.reset_index(drop=True),
        labels=labels[rows],
        predictions=replace(predictions, values=values),
        member_count=member_count,
    )
    complete = model is not None or (features.shape[1] > 0 and _determine(same_features, values))
    return Prepared(evidence, rows, alike, copies if complete else None, record, notes)


def _determine(same_features: Ints, outputs: Floats) -> bool:
    """Whether rows with the same features have the same outputs."""
    repeats = np.flatnonzero(np.diff(same_features) == 0)
    return np.allclose(outputs[repeats], outputs[repeats + 1], atol=1e-6)


def _read_labels(
    label: pd.Series, predictions: Predictions
) -> tuple[Ints | Floats, dict[str, Any], list[str]]:
    if predictions.kind == "values":
        return read_numbers(label, "label"), {"task": "regression", "output": "values"}, []
    classes = read_classes(label)
    positions, notes = align(classes, predictions)
    labels = positions[classes.codes]
    unseen = int(np.sum(labels == UNSEEN))
    if unseen:
        notes.append(
            f"Rows with a label that the model has never seen: {unseen:,}. "
            "Each was given probability 0."
        )
    pairs = [(name, at) for name, at in zip(classes.names, positions, strict=True) if at != UNSEEN]
    record = {
        "task": "classification",
        "output": predictions.kind,
        "class_count": len(predictions.classes),
        "class_of_label": {
            str(name): str(predictions.classes[at]) for name, at in pairs[:MOST_LABELS_RECORDED]
        },
        "unseen_label_rows": unseen,
    }
    return labels, record, notes
