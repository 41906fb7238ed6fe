"""Real tables, and models fitted on them, for the tests of adapters and readers."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.data import data_file


def table(name, rows=600):
    """A sample's features and labels, typed as the table reader gives them."""
    frame = pd.read_csv(data_file(f"tables/{name}.csv"))
    frame = frame.sample(rows, random_state=0).reset_index(drop=True)
    return frame.drop(columns="target"), frame["target"]


def codes(labels):
    return np.unique(labels, return_inverse=True)[1]


def with_categories(features):
    """Categories in an order that coding afresh would not give."""
    texts = features.select_dtypes(exclude="number")
    kinds = {
        name: pd.CategoricalDtype(sorted(texts[name].dropna().unique())[::-1]) for name in texts
    }
    return features.astype(kinds)


def encoded(features, final, **encoder):
    """The usual pipeline over a frame with text and missing values."""
    texts = features.select_dtypes(exclude="number").columns.tolist()
    numbers = features.select_dtypes("number").columns.tolist()
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False, **encoder), texts),
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
    )
    return make_pipeline(columns, final)
