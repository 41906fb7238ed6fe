import sys

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from rowleak.core.models import adapt
from rowleak.errors import MismatchError, MissingLibraryError, ModelError
from tests.core.models.tables import table
from tests.readers.models.test_formats import mlflow_folder, zipped


def converted(estimator, sample, **options):
    return to_onnx(estimator, sample[:1], options=options or None).SerializeToString()


def numbers(name):
    features, labels = table(name)
    features = features.select_dtypes("number")
    return features, features.to_numpy(np.float32), labels


@pytest.mark.parametrize("zipmap", [True, False, "columns"])
@pytest.mark.parametrize("name", ["wine_quality", "german_credit"])
@pytest.mark.parametrize("estimator", [RandomForestClassifier(3, random_state=0), GaussianNB()])
def test_probabilities_and_classes(load, estimator, name, zipmap):
    features, array, labels = numbers(name)
    estimator.fit(array, labels)
    model = load(converted(estimator, array, zipmap=zipmap))
    found = model.predict(features)
    assert (model.inputs.names, model.inputs.count) == (None, array.shape[1])
    assert found.classes == tuple(estimator.classes_)
    assert_allclose(found.values, estimator.predict_proba(array), atol=1e-4)


def by_column(final):
    features, labels = table("insurance")
    features = features.rename(columns={"bmi": "body mass"})
    typed = features.astype({"age": np.float32, "body mass": np.float32})
    columns = make_column_transformer(
        (OneHotEncoder(), [1, 4, 5]), (OneHotEncoder(), [3]), (StandardScaler(), [0, 2])
    )
    labels = labels / 1e4 if isinstance(final, LinearRegression) else labels > 9000
    pipeline = make_pipeline(columns, final).fit(typed, labels)
    return features, pipeline, converted(pipeline, typed)


@pytest.mark.parametrize("final", [LogisticRegression(), LinearRegression()])
def test_one_input_a_column(load, final):
    features, pipeline, content = by_column(final)
    expected = adapt(pipeline).predict(features)
    for model in load(content), load(mlflow_folder("onnx", {"data": "saved"}, content)):
        found = model.predict(features[features.columns[::-1]])
        assert (found.kind, found.classes) == (expected.kind, expected.classes)
        assert_allclose(found.values, expected.values, atol=1e-5)
        assert model.inputs.texts == {"sex", "smoker", "region"}
        assert "southwest" in model.inputs.categories["region"]


@pytest.mark.parametrize(("column", "cell"), [("region", "secret"), ("children", np.nan)])
def test_a_refused_cell_is_named(load, capfd, column, cell):
    features, _, content = by_column(LogisticRegression())
    features[column] = features[column].mask(features.index == 9, cell)
    with pytest.raises(MismatchError, match=rf"'{column}' has .*data row 9 "):
        load(content).predict(features)
    assert "secret" not in capfd.readouterr().err


@pytest.mark.parametrize("name", ["wine_quality", "phoneme"])
def test_scores_that_are_not_probabilities(load, name):
    features, array, labels = numbers(name)
    for linear in LinearSVC(), SGDClassifier(random_state=0):
        found = load(converted(linear.fit(array, labels), array)).predict(features)
        assert_allclose(found.values, adapt(linear).predict(features).values, atol=1e-3)

    kernel = SVC().fit(array, labels)
    found = load(converted(kernel, array)).predict(features)
    assert found.kind == "labels"
    assert_array_equal(np.array(found.classes)[found.values.argmax(axis=1)], kernel.predict(array))


def test_a_blank_cell_reaches_an_imputer_of_empty_text(load):
    features, labels = table("german_credit")
    blank = features[["purpose", "age"]].astype({"age": np.float32})
    blank.loc[::7, "purpose"] = ""
    text = make_pipeline(
        SimpleImputer(missing_values="", strategy="most_frequent"), OneHotEncoder()
    )
    columns = make_column_transformer((text, ["purpose"]), remainder="passthrough")
    pipeline = make_pipeline(columns, LogisticRegression(max_iter=500)).fit(blank, labels)
    for model in adapt(pipeline), load(converted(pipeline, blank)):
        found = model.predict(blank.replace("", np.nan)).values
        assert_allclose(found, pipeline.predict_proba(blank), atol=1e-5)


def network(last, outputs=1):
    weights = onnx.numpy_helper.from_array(np.ones((5, outputs), np.float32), "w")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node(last, ["z"], ["y"])],
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 5])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, outputs])],
        [weights],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


def test_a_network_with_one_output_and_one_row_at_a_time(load):
    features, array, _ = numbers("phoneme")
    found = load(network("Sigmoid").SerializeToString()).predict(features)
    chance = 1 / (1 + np.exp(-array.sum(axis=1)))
    assert_allclose(found.values, np.c_[1 - chance, chance], atol=1e-6)
    assert "logit" in load(network("Identity").SerializeToString()).description.notes[0]
    with pytest.raises(ModelError, match="final Softmax"):
        load(network("Identity", 3).SerializeToString()).predict(features)


def test_weights_beside_the_model_come_from_the_mlflow_folder_alone(load, tmp_path):
    features, _, _ = numbers("phoneme")
    expected = load(network("Sigmoid").SerializeToString()).predict(features).values
    path = tmp_path / "graph"
    onnx.save(network("Sigmoid"), path, save_as_external_data=True, location="w", size_threshold=0)
    files = {"MLmodel": "flavors: {onnx: {data: graph}}", "graph": path.read_bytes()}
    with pytest.raises(ModelError, match="damaged"):
        load(zipped(files))
    model = load(zipped(files | {"w": (tmp_path / "w").read_bytes()}))
    assert_array_equal(model.predict(features).values, expected)


def test_bad_files(load, monkeypatch):
    proto = network("Sigmoid")
    whole = proto.SerializeToString()
    with pytest.raises(ModelError, match="cut short"):
        load(whole[: len(whole) // 2])
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "weights")
    with pytest.raises(ModelError, match="weights in other files"):
        load(proto.SerializeToString())
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingLibraryError, match="pip install onnxruntime"):
        load(whole)
