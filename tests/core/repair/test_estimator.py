import io
import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

from rowleak.core.contents.estimator.pickled import estimator_of, pack, unpack
from rowleak.core.contents.estimator.standalone import spelt
from rowleak.core.models import adapt
from rowleak.core.repair.model import RepairedModel
from rowleak.core.repair.spelling import coded
from rowleak.core.repair.text import write
from rowleak.errors import ModelError
from rowleak.readers.limits import Limits
from rowleak.readers.models import load_model
from rowleak.settings import Settings
from tests.core.repair.tables import TASKS, people, trained

pytestmark = pytest.mark.usefixtures("few_rounds")

SERVING = """
import json, sys
sys.modules.update(dict.fromkeys(["rowleak", "core", "pydantic", "opendp"]))
import joblib, pandas
joblib.dump(joblib.load("safe.joblib"), "again.joblib", compress=3)
model, rows = joblib.load("again.joblib"), pandas.read_csv("rows.csv")
print(json.dumps([model.predict(rows).tolist(), model.predict_proba(rows).tolist()]))
"""


@pytest.fixture(scope="module")
def rows():
    features, label = people(3000)
    # Most codes are text, so the column is one of categories.
    code = label.map({"yes": 1, "no": 2}).astype(object).where(label.index % 3 == 0, "x")
    return features.assign(code=code), label


@pytest.fixture(scope="module")
def text(rows):
    return write(trained(*rows))


@pytest.fixture(scope="module")
def model(text):
    return estimator_of(text)


@pytest.mark.parametrize("task", TASKS)
def test_it_predicts_as_the_audited_text_does(task):
    features, label = people(2000, task)
    text = write(trained(features, label, task))
    model, audited = pickle.loads(pack(text)), RepairedModel(text).predict(features)
    if task == "regression":
        assert is_regressor(model) and not hasattr(model, "predict_proba")
        assert np.array_equal(model.predict(features), audited.values)
    else:
        assert is_classifier(model) and tuple(model.classes_) == audited.classes
        assert np.array_equal(model.predict_proba(features), audited.values)
    assert model.score(features, label) > 0.6


def test_many_classes_are_audited_a_few_trees_at_a_time_with_the_same_answers():
    features, _ = people(4000)
    text = write(trained(features, pd.Series(np.arange(4000) % 40), "multiclass"))
    audited = RepairedModel(text).predict(features)
    assert len(audited.classes) >= 32
    served = pickle.loads(pack(text)).predict_proba(features)
    np.testing.assert_allclose(audited.values, served, rtol=1e-12)


def test_it_loads_and_is_saved_again_where_rowleak_cannot_be_imported(rows, text, model, tmp_path):
    (tmp_path / "safe.joblib").write_bytes(pack(text))
    rows[0].to_csv(tmp_path / "rows.csv")
    command = [sys.executable, "-I", "-W", "error", "-c", SERVING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    predicted, chances = json.loads(done.stdout)
    assert predicted == model.predict(rows[0]).tolist()
    assert np.allclose(chances, model.predict_proba(rows[0]))


def test_the_form_of_the_rows_changes_nothing(rows, model):
    features = rows[0].head(200)
    forms = [
        features.iloc[:, ::-1].assign(extra="x"),
        features.astype(object).where(features.notna(), None),
        features.astype("str"),
        features.convert_dtypes(),
        features.to_dict("records"),
        features.to_dict("list"),
        features.to_numpy(),
        features.to_numpy().tolist(),
    ]
    for form in forms:
        assert np.array_equal(model.predict_proba(form), model.predict_proba(features))
    assert model.predict_proba(features.head(0)).shape == (0, 2)


@pytest.mark.parametrize(
    ("column", "same", "other"),
    [
        ("body size", [2020, 2020.0, "2020", " 2.02e3 "], 1980),
        ("body size", [None, np.nan, pd.NA, "5+", "", [1]], 1980),
        ("code", [1, 1.0, "1", "1.0", True, "True", np.int8(1)], 2),
        ("colour", ["red", " red", "RED "], "grün"),
        ("code", [None, 3, "one", 1.5], 1),
    ],
)
def test_each_cell_is_read_on_its_own(rows, model, column, same, other):
    cells = pd.Series([*same, other], dtype=object)
    features = rows[0].iloc[[0] * len(cells)].reset_index(drop=True).assign(**{column: cells})
    chances = model.predict_proba(features)[:, 1]
    assert len(set(chances[:-1])) == 1 and chances[-1] != chances[0]


def test_cells_are_spelt_as_the_learner_spells_them():
    texts = ["01", " 1.0", "+1e3", ".5", "TRUE", "nan", "NA", "", "5+", "1_0", "1,5", "9" * 18]
    cells = [*texts, 2.0, 0.1, np.float32(0.1), np.True_, 10**18 + 1, None, pd.NaT, np.nan]
    codes, values = coded(pd.Series(cells, dtype=object))
    assert [repr([*values, None][code]) for code in codes] == [repr(spelt(one)) for one in cells]


@pytest.mark.parametrize("listed", ['["1", "2",', "[true, 2,"])
def test_an_older_files_lists_are_read_by_the_same_rule(rows, text, model, listed):
    older = listed.join(text.rsplit("[1, 2,", 1))
    assert older != text
    assert np.array_equal(estimator_of(older).predict_proba(rows[0]), model.predict_proba(rows[0]))


def test_rows_that_do_not_fit_are_refused_with_the_cause(rows, model):
    features = rows[0]
    with pytest.raises(ValueError, match=r"lack columns that the model takes: \['colour'\]"):
        model.predict(features.drop(columns="colour"))
    with pytest.raises(ValueError, match=r"more than one column .*'flag'"):
        model.predict(pd.concat([features, features["flag"]], axis=1))
    with pytest.raises(ValueError, match="takes 5 columns, but these rows have 2"):
        model.predict(np.zeros((3, 2)))
    with pytest.raises(TypeError, match="cannot be fitted again"):
        model.fit(*rows)


def test_it_works_inside_scikit_learn_and_keeps_what_its_user_sets(rows, text):
    features, model = rows[0], estimator_of(text)
    assert np.array_equal(make_pipeline(model).predict(features), model.predict(features))
    by_scikit = FixedThresholdClassifier(model, threshold=0.001).predict(features) == "yes"
    model.classes_, model.threshold_ = np.array([False, True]), 0.001
    joblib.dump(model, file := io.BytesIO())
    file.seek(0)
    assert np.array_equal(joblib.load(file).predict(features), by_scikit)


def test_rowleak_reads_the_file_without_running_it_and_no_altered_one(text, model, tmp_path):
    def read(content):
        (tmp_path / "safe.joblib").write_bytes(content)
        return load_model(tmp_path / "safe.joblib", scratch=tmp_path, limits=Limits.of(Settings()))

    assert read(pack(text)).legend == adapt(model).legend == RepairedModel(text).legend
    for altered in (pack(text).replace(b"likeliest", b"LIKELIEST"), pack(text) + b"more"):
        assert unpack(altered) is None
        with pytest.raises(ModelError, match=r"builtins\.eval"):
            read(altered)
