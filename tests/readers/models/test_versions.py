"""States as older libraries saved them. `benchmarks.old_pickles` tries the real versions."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from rowleak.errors import ModelError
from tests.readers.models.estimators import X, Y

FEATURES = pd.DataFrame(X)
BOTH = rf"scikit-learn 1\.3\.2, and the worker has {sklearn.__version__}"


def old(estimator):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.3.2")
        return pickle.dumps(estimator)


def test_a_forest_whose_nodes_hold_counts(load):
    pipeline = make_pipeline(SimpleImputer(), RandomForestClassifier(3, max_depth=2)).fit(X, Y)
    expected = pipeline.predict_proba(X)
    del pipeline[0]._fill_dtype
    for tree in pipeline[1]:
        tree.tree_.value[:] *= tree.tree_.weighted_n_node_samples[:, None, None]
        del tree.monotonic_cst
    model = load(old(pipeline))
    assert_allclose(model.predict(FEATURES).values, expected)
    assert model.description.saved_with == {"scikit-learn": "1.3.2"}
    assert f"1.3.2 and run with {sklearn.__version__}" in model.description.notes[0]


def test_a_parameter_left_unset_takes_todays_default(load):
    estimator = LinearSVC().fit(X, Y)
    estimator.dual = "warn"
    assert load(old(estimator)).blueprint().fit(X, Y).estimator_.dual == "auto"


@pytest.mark.parametrize(
    ("estimator", "classes", "state"),
    [
        (AdaBoostClassifier(n_estimators=2), 2, {"algorithm": "SAMME.R"}),
        (LogisticRegression(), 3, {"multi_class": "ovr"}),
        (LogisticRegression(), 3, {"solver": "liblinear"}),
        (LogisticRegression(), 2, {"multi_class": "multinomial"}),
        (PLSRegression(), 2, {}),
    ],
)
def test_models_whose_outputs_would_change_are_refused(load, estimator, classes, state):
    vars(estimator.fit(X, np.arange(60) % classes)).update(state)
    with pytest.raises(ModelError, match=rf"has since dropped.*{BOTH}"):
        load(old(estimator))


def test_failures_name_both_versions(load):
    estimator = GaussianNB().fit(X, Y)
    with pytest.raises(ModelError, match=BOTH):
        load(old(estimator).replace(b"GaussianNB", b"BygoneType"))
    del estimator.var_
    with pytest.raises(ModelError, match=BOTH):
        load(old(estimator)).predict(FEATURES)


def test_an_xgboost_wrapper_from_before_a_parameter_existed(load):
    wrapper = xgboost.XGBClassifier(n_estimators=2).fit(X, Y)
    expected = wrapper.predict_proba(X)
    del wrapper.feature_weights
    assert_allclose(load(pickle.dumps(wrapper)).blueprint().fit(X, Y).predict_proba(X), expected)
