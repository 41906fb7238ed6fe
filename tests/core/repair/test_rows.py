"""What reaches the learner from a file, where one row can change how a whole column is typed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from rowleak.core.models import adapt
from rowleak.core.options import FrameOptions
from rowleak.core.repair.model import RepairedModel
from rowleak.core.repair.rows import TrainingRows, training_rows
from rowleak.core.repair.text import write
from rowleak.readers.limits import Limits
from rowleak.readers.tables import Hints, read_table
from rowleak.settings import load_settings
from tests.core.repair.tables import trained

pytestmark = pytest.mark.usefixtures("few_rounds")

FLAGS = np.arange(600) % 2 == 0


@pytest.fixture
def read(tmp_path):
    def read(text, model):
        path = tmp_path / "table.csv"
        path.write_text(text)
        hints, limits = Hints(inputs=model.inputs, label="y"), Limits.of(load_settings())
        return read_table([path], hints=hints, scratch=tmp_path, limits=limits).frame

    return read


def fitted_on(cells):
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier())
    return adapt(model.fit(pd.DataFrame({"x": cells}), FLAGS))


def csv_of(cells):
    return pd.DataFrame({"x": cells, "y": FLAGS}).to_csv(index=False)


def replacement(original, table):
    rows = training_rows(original, table, FrameOptions(label_column="y"), classifies=True)
    return write(trained(rows.features, rows.label))


@pytest.mark.parametrize("added", ["", ",True\n", "True,\n"])
@pytest.mark.parametrize(("known", "listed"), [(bool, "[[false, true]]"), (int, "[[0, 1]]")])
def test_one_blank_cell_does_not_change_how_the_file_spells_flags(read, added, known, listed):
    original = fitted_on(FLAGS.astype(known))
    text = replacement(original, read(csv_of(FLAGS) + added, original))
    assert f"pandas_categorical:{listed}" in text
    assert '"classes": [0, 1]' in text


@pytest.mark.parametrize("values", [(True, False), (" padded", "NA")])
def test_a_later_audit_reads_the_categories_as_they_were_listed(read, values):
    cells = np.where(FLAGS, *values)
    original = fitted_on(cells)
    repaired = RepairedModel(replacement(original, read(csv_of(cells), original)))
    expected = repaired.predict(pd.DataFrame({"x": cells})).values
    assert expected[0, 1] > 0.9 > 0.1 > expected[1, 1]
    later = read(csv_of(cells) + ",True\n", repaired)
    np.testing.assert_array_equal(repaired.predict(later).values[:-1], expected)


def test_rare_flags_are_counted_by_people():
    row = np.arange(100)
    features = pd.DataFrame(
        {"one": row < 1, "twelve": (row < 12) * 1.0, "half": row < 50, "none": 0, "age": row}
    )
    assert TrainingRows(features, pd.Series(row), None).rare_flags() == 1
    assert TrainingRows(features, pd.Series(row), row // 2).rare_flags() == 2
