"""Models and tables to time, each split 80/20 and saved as a user would hand them over."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.data import public_table

LABEL = "target"


def numbers(rows, columns=20, classes=2, seed=0):
    features, labels = make_classification(
        rows, columns, n_informative=10, n_classes=classes, flip_y=0.1, random_state=seed
    )
    return pd.DataFrame(features.round(4)).add_prefix("x").assign(target=labels)


def texts(rows):
    """Forty words a row, by Zipf's law, of which the commonest lean to the label."""
    table, rng = numbers(rows), np.random.default_rng(0)
    words = rng.zipf(1.2, (rows, 40)) % 50_000 + table.target.to_numpy()[:, None] * (
        rng.random((rows, 40)) < 0.1
    )
    return table.assign(note=[" ".join(f"w{word}" for word in row) for row in words])


def public(name):
    table = public_table(name).drop(columns="member", errors="ignore")
    coded = {name: pd.factorize(table[name], sort=True)[0] for name in table.select_dtypes("str")}
    return table.assign(**coded).sample(frac=1, random_state=0)


def booster():
    return LGBMClassifier(verbose=-1)


def forest(**settings):
    return RandomForestClassifier(n_jobs=-1, random_state=0, **settings)


def linear():
    return make_pipeline(StandardScaler(), LogisticRegression())


def text_pipeline():
    words = make_column_transformer((TfidfVectorizer(), "note"), remainder=StandardScaler())
    return make_pipeline(words, LogisticRegression())


# A forest of fully grown trees on a million rows is itself a file of 2 GB.
long_forest = partial(forest, max_depth=12, max_samples=0.2)

# The table, the model, and any options of the audit.
CASES = {
    "1,000 rows": (partial(numbers, 1000), booster, {}),
    "20,000 rows": (partial(numbers, 20_000), booster, {}),
    "adult, LightGBM": (partial(public, "tables/adult"), booster, {}),
    "adult, forest": (partial(public, "tables/adult"), forest, {}),
    "2,000 columns, LightGBM": (partial(numbers, 3000, 2000), booster, {}),
    "2,000 columns, linear": (partial(numbers, 3000, 2000), linear, {}),
    "150 classes": (partial(numbers, 6000, classes=150), partial(forest, max_depth=10), {}),
    "text": (partial(texts, 10_000), text_pipeline, {}),
    "text, 5 s budget": (partial(texts, 10_000), text_pipeline, {"time_budget_seconds": 5}),
    "linear SVC, 5 s budget": (
        partial(public, "cases/churn"),
        partial(SVC, kernel="linear"),
        {"time_budget_seconds": 5},
    ),
    "100,000 rows, LightGBM": (partial(numbers, 100_000), booster, {}),
    "a million rows, LightGBM": (partial(numbers, 1_000_000), booster, {}),
    "100,000 rows, forest": (partial(numbers, 100_000), long_forest, {}),
    "a million rows, forest": (partial(numbers, 1_000_000), long_forest, {}),
}


@dataclass(frozen=True)
class Files:
    model: Path
    train: Path
    test: Path
    options: dict


def saved(name, folder):
    """The case's files, which are made only if the folder does not hold them yet."""
    make_table, make_model, options = CASES[name]
    folder = folder / name
    files = Files(folder / "model.joblib", folder / "train.csv", folder / "test.csv", options)
    if not files.model.exists():
        folder.mkdir(parents=True, exist_ok=True)
        table = make_table()
        train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
        for rows, path in ((train, files.train), (test, files.test)):
            rows.to_csv(path, index_label="id")
        joblib.dump(make_model().fit(train.drop(columns=LABEL), train[LABEL]), files.model)
    return files
