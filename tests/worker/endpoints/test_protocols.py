import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from rowleak.errors import EndpointError, InputError, MismatchError
from rowleak.schemas.endpoints import Endpoint
from rowleak.worker.endpoints import labels_note, read_signature
from tests.worker.endpoints.mock_server import PROTOCOLS, Reply

RANDOM = np.random.default_rng(0)
FEATURES = pd.DataFrame(
    {
        "x": np.where(np.arange(60) % 7, RANDOM.normal(size=60), np.nan),
        "n": np.arange(60),
        "flag": RANDOM.random(60) < 0.5,
        "town": pd.array(["Köln", "NA", None] * 20, dtype="str"),
    },
    index=np.arange(60)[::-1],
)
LABELS = RANDOM.choice(["a", "b", "c"], 60)


def pipeline(last, labels):
    columns = make_column_transformer(
        (OneHotEncoder(), ["town", "flag"]), (SimpleImputer(), ["x", "n"])
    )
    return make_pipeline(columns, last).fit(FEATURES, labels)


CLASSIFIER = pipeline(LogisticRegression(max_iter=1000), LABELS)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_probabilities_equal_the_models_own(serve, ask, protocol):
    found = ask(serve(CLASSIFIER), FEATURES, protocol=protocol, batch_size=16)
    assert (found.kind, found.classes) == ("probabilities", ("a", "b", "c"))
    np.testing.assert_allclose(found.values, CLASSIFIER.predict_proba(FEATURES), atol=1e-12)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_labels_alone_are_one_hot(serve, ask, protocol):
    found = ask(serve(CLASSIFIER, labels_only=True), FEATURES, protocol=protocol, batch_size=16)
    assert found.kind == "labels"
    assert (found.values == (CLASSIFIER.predict(FEATURES)[:, None] == ["a", "b", "c"])).all()
    assert "the audit is of serving those" in labels_note(protocol)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_regressor_gives_values(serve, ask, protocol):
    model = pipeline(Ridge(), np.arange(60.0) ** 2)
    found = ask(serve(model), FEATURES, protocol=protocol, batch_size=16)
    assert found.kind == "values"
    np.testing.assert_allclose(found.values, model.predict(FEATURES))


@pytest.mark.parametrize("protocol", ["kserve-v1", "tf-serving"])
def test_a_server_that_takes_one_tensor_gets_bare_rows(serve, ask, protocol):
    features = FEATURES[["n", "flag"]]
    model = LogisticRegression().fit(features.to_numpy(float), LABELS)
    server = serve(model, intercept=lambda r: "n" in r.frame and Reply(status=400))
    found = ask(server, features, protocol=protocol, batch_size=16)
    np.testing.assert_allclose(found.values, model.predict_proba(features.to_numpy(float)))


def test_a_server_that_checks_the_order_of_names_never_gets_bare_rows(serve, ask):
    features = FEATURES[["n", "flag"]]
    server = serve(LogisticRegression().fit(features, LABELS))
    with pytest.raises(MismatchError, match="names or their order"):
        ask(server, features[["flag", "n"]], protocol="kserve-v1")
    assert [list(request.frame) for request in server.requests] == [["flag", "n"]]


def inputs_of(server, protocol, feature_columns):
    endpoint = Endpoint(**server.registration(protocol))
    signature = read_signature(endpoint, feature_columns, allowed_hosts=[server.host], tick=float)
    return signature.model_inputs(feature_columns)


def declared(name, datatype="FP32", shape=(-1, 1)):
    return {"name": name, "datatype": datatype, "shape": shape}


@pytest.mark.parametrize(
    ("protocol", "inputs"),
    [*((protocol, []) for protocol in PROTOCOLS), ("kserve-v2", [declared("in", shape=[-1, 4])])],
)
def test_features_and_their_order_are_never_guessed(serve, protocol, inputs):
    with pytest.raises(InputError, match="feature_columns, in the order of training"):
        inputs_of(serve(inputs=inputs), protocol, None)


def test_named_features_need_no_metadata(serve, ask):
    server = serve(CLASSIFIER)
    server.metadata = Reply(status=403)
    assert ask(server, FEATURES, protocol="kserve-v2").kind == "probabilities"
    with pytest.raises(InputError, match=r"metadata was not read.*403"):
        inputs_of(server, "kserve-v2", None)


def test_declared_inputs_get_their_own_types(serve, ask):
    types = {"x": "FP64", "n": "FP32", "flag": "BOOL", "town": "BYTES"}
    server = serve(CLASSIFIER, inputs=[declared(*one, shape=[-1]) for one in types.items()])
    assert inputs_of(server, "kserve-v2", None).names == tuple(types)
    found = ask(server, FEATURES, protocol="kserve-v2")
    np.testing.assert_allclose(found.values, CLASSIFIER.predict_proba(FEATURES), atol=1e-6)
    sent = server.requests[0].body["inputs"]
    assert [(one["datatype"], one["shape"]) for one in sent] == [(t, [60]) for t in types.values()]


@pytest.mark.parametrize("shape", [[-1, 3], [-1, -1], [1, 3]])
def test_one_matrix_input_as_on_triton(serve, ask, shape):
    features = FEATURES[["n", "x", "flag"]][:20]
    model = make_pipeline(SimpleImputer(), LogisticRegression())
    model.fit(features.to_numpy("float32"), LABELS[:20])

    def triton(request):
        [given] = request.body["inputs"]
        fits = (given["name"], given["datatype"]) == ("input__0", "FP32")
        fits &= shape[0] in (-1, given["shape"][0])
        if not fits or "outputs" in request.body or {*map(type, given["data"])} != {float}:
            return Reply(status=400)
        outputs = model.predict_proba(np.float32(given["data"]).reshape(given["shape"]))
        return Reply({"outputs": [tensor(outputs.shape, outputs.ravel().tolist())]})

    server = serve(model, inputs=[declared("input__0", shape=shape)], intercept=triton)
    found = ask(server, features, protocol="kserve-v2", batch_size=2)
    expected = model.predict_proba(features.to_numpy("float32"))
    np.testing.assert_allclose(found.values, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("inputs", "columns", "cause"),
    [
        ([declared("in", shape=[-1, 3])], ["n", "x"], "takes 3 values a row.*names 2"),
        ([declared("in", shape=[-1, 2])], ["n", "town"], "'town' as FP32.*data row"),
        ([declared("in", "INT32", [-1, 2])], ["n", "x"], "'x' as INT32"),
        ([declared("n"), declared("x", shape=[-1, 2])], ["n", "x"], "one input for each column"),
    ],
)
def test_columns_that_do_not_fit_the_declared_inputs_are_not_sent(
    serve, ask, inputs, columns, cause
):
    server = serve(CLASSIFIER, inputs=inputs)
    with pytest.raises((MismatchError, EndpointError), match=cause):
        ask(server, FEATURES[columns], protocol="kserve-v2")
    assert not server.requests


def test_an_outage_does_not_turn_probabilities_into_labels(serve, ask):
    server = serve(CLASSIFIER, intercept=lambda _: len(server.requests) <= 5 and Reply(status=500))
    assert ask(server, FEATURES, protocol="kserve-v2").kind == "probabilities"


def test_rows_go_once_each_in_an_order_set_by_the_seed(serve, ask):
    def order(seed):
        server = serve(CLASSIFIER)
        ask(server, FEATURES, seed=seed, batch_size=25, concurrency=1)
        assert [r.frame.shape for r in server.requests] == [(25, 4), (25, 4), (10, 4)]
        return [n for request in server.requests for n in request.frame["n"]]

    assert order(1) == order(1) != order(2) != sorted(order(2)) == list(range(60))


def test_no_batch_has_a_text_column_of_missing_values_alone(serve, ask):
    server = serve(CLASSIFIER)
    found = ask(server, FEATURES[:9], protocol="kserve-v2", batch_size=1)
    assert all(request.frame["town"].notna().any() for request in server.requests)
    np.testing.assert_allclose(found.values, CLASSIFIER.predict_proba(FEATURES[:9]), atol=1e-12)


def each_row(output):
    return lambda request: Reply({"predictions": [output(x) for x in request.frame["x"]]})


@pytest.mark.parametrize(
    "output",
    [
        lambda p: p,
        lambda p: [p],
        lambda p: {"yes": p, "no": 1 - p},
        lambda p: {"0": 1 - p, "1": p},
        lambda p: {"label": "no", "proba_yes": p, "proba_no": 1 - p},
        lambda p: {"classes": ["no", "yes"], "logits": [5, 6], "probabilities": [1 - p, p]},
    ],
)
def test_probabilities_are_found_in_each_shape(serve, ask, output):
    found = ask(serve(intercept=each_row(output)), classes=["no", "yes"])
    assert found.values.tolist() == [[0.75, 0.25], [0.5, 0.5], [0.25, 0.75]]


def test_a_batch_of_zeros_and_ones_does_not_make_probabilities_labels(serve, ask):
    server = serve(intercept=each_row(lambda p: p))
    found = ask(server, pd.DataFrame({"x": [0, 1, 0.5]}), classes=[0, 1], batch_size=1)
    assert (found.kind, found.values[:, 1].tolist()) == ("probabilities", [0, 1, 0.5])


@pytest.mark.parametrize(
    ("output", "classes", "cause"),
    [
        (lambda p: [p, 1 - p], [0, 1, 2], "3 classes, but gave 2 values"),
        (lambda p: [p, 1 - p] if p < 0.7 else p, [0, 1], "gave 1 values for data row 2 "),
        (lambda p: [p, np.nan if p == 0.5 else 1 - p], [0, 1], "data row 1 .*finite"),
        (lambda p: [p, "Secret"], [0, 1], "not a finite number"),
        (lambda p: [True, False], [0, 1], "not a finite number"),
        (lambda p: [p, p], [0, 1], "data row 0 .*not probabilities"),
        (lambda p: 2 * p, [0, 1], "data row 2 .*not probabilities"),
        (lambda p: "Secret", [0, 1], "data row 0 .*neither one of the registered"),
        (lambda p: 0, ["no", "yes"], "neither one of the registered"),
        (lambda p: {"Secret": 1, "probability": p}, [0, 1], "several outputs"),
        (lambda p: {"0": p, "1": 1 - p}, [1, 0], "positions or the registered"),
        (lambda p: None if p == 0.5 else p, None, "data row 1 .*finite"),
        (lambda p: [p, 1 - p], None, "without `classes`.*several values"),
        (lambda p: "Secret", None, "without `classes`.*text"),
        (lambda p: round(p), None, "without `classes`.*labels"),
    ],
)
def test_wrong_outputs_fail_by_their_cause(serve, ask, output, classes, cause):
    with pytest.raises(EndpointError, match=cause) as failure:
        ask(serve(intercept=each_row(output)), classes=classes)
    assert "Secret" not in failure.value.message


def tensor(shape, data, name="output-0"):
    return {"name": name, "shape": shape, "data": data}


@pytest.mark.parametrize(
    ("protocol", "body", "cause"),
    [
        ("mlflow", {"predictions": [0, 1]}, "2 predictions for a batch of 3"),
        ("mlflow", {"predictions": [0, 1, 0, 1]}, "4 predictions for a batch of 3"),
        ("mlflow", {"predictions": "011"}, "no list of `predictions`"),
        ("mlflow", b"<html>", "not valid JSON"),
        ("mlflow", b"[" * 100_000, "not valid JSON"),
        ("kserve-v2", {"predictions": [0, 1, 0]}, "no `outputs`"),
        ("kserve-v2", {"outputs": [tensor([3, 2], [0.5] * 5)]}, "fit their `shape`"),
        ("kserve-v2", {"outputs": [tensor([2, 3], [0.5] * 6)]}, "2 predictions for a batch of 3"),
        ("kserve-v2", {"outputs": [tensor([3], [0] * 3), tensor([1], [0], "b")]}, "`shape`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_misshapen_replies_fail(serve, ask, protocol, body, cause):
    with pytest.raises(EndpointError, match=cause):
        ask(serve(intercept=lambda _: Reply(body)), protocol=protocol, classes=[0, 1])


def test_a_change_of_shape_between_batches_fails(serve, ask):
    server = serve(intercept=each_row(lambda p: [p, 1 - p] if p < 0.7 else 1))
    with pytest.raises(EndpointError, match="some batches but not others"):
        ask(server, classes=[0, 1], batch_size=1)


@pytest.mark.parametrize("fields", [{"classes": [1, 1.0]}, {"credential_header": "Host"}])
def test_registration_refuses(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))):
        Endpoint(url="http://127.0.0.1/", protocol="mlflow", **fields)
