"""The weights attack, on scikit-learn's networks and on ONNX graphs as PyTorch writes them."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rowleak import wording
from rowleak.core import audit
from rowleak.core.attacks.weights.combining import combine
from rowleak.core.contents.network import ACTIVATIONS, Layer, Network, Parameter
from rowleak.core.models import adapt
from rowleak.core.models.onnx.model import OnnxModel
from rowleak.core.references.subsets import draw_subsets

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(500, 8)).astype(np.float32)).add_prefix("x")
VALUES = X.x0.to_numpy() + RNG.normal(size=500)
TWO, THREE = np.digitize(VALUES, [0]), np.digitize(VALUES, [-0.7, 0.7])
MEMBER = np.arange(500) % 2 == 0
STEP = "Save the network without its optimiser."


def fitted(model, labels=TWO):
    return model.fit(X[MEMBER], labels[MEMBER])


def adam(kind=MLPClassifier, **settings):
    return kind(hidden_layer_sizes=(24,), random_state=0, **{"batch_size": 50} | settings)


def audited(model, labels=TWO, **options):
    table = X.assign(y=labels, member=MEMBER)
    return audit(model, table, label_column="y", member_column="member", **options).result


def networks(model, labels=TWO):
    return [part.network for part in model.parts(X, labels) if part.network]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(
    ("loss", "outputs"),
    [("cross_entropy", 1), ("cross_entropy", 3), ("squared", 1), ("poisson", 1)],
)
def test_gradients_are_the_slopes_of_the_loss(activation, loss, outputs):
    rng = np.random.default_rng(1)
    arrays = [Parameter(rng.normal(size=s) / 2) for s in ((3, 4), 4, 4, 4, (4, outputs), outputs)]
    layers = Layer(*arrays[:2], activation, 0.3), Layer(*arrays[2:4]), Layer(*arrays[4:])
    inputs, labels = rng.normal(size=(6, 3)), np.arange(6) % 2
    network = Network(layers, loss, labels)
    before, found = network.gradients(inputs, labels)
    for one, gradients in zip(arrays, found, strict=True):
        change = 1e-7 * rng.normal(size=one.values.shape)
        one.values[...] += change
        rise = (network.gradients(inputs, labels)[0] - before).sum()
        one.values[...] -= change
        assert rise == pytest.approx(np.sum(gradients.total() * change), rel=1e-3, abs=1e-11)


def test_the_optimisers_state_gives_more_away_and_the_next_step_removes_it():
    model = fitted(GridSearchCV(make_pipeline(StandardScaler(), adam(alpha=1)), {}, cv=2))
    whole = audited(model)
    assert whole.attacks["weights"].auc > whole.attacks["reference"].auc + 0.08
    assert all(part.accounted_for for part in whole.file_parts)
    assert "del mlp._optimizer" in dict(wording.next_steps(whole))[STEP]

    saved = copy.deepcopy(model)
    del saved.best_estimator_[-1]._optimizer
    bare = audited(saved)
    assert np.array_equal(saved.predict_proba(X), model.predict_proba(X))
    assert whole.attacks["weights"].auc > bare.attacks["weights"].auc
    assert bare.attacks["weights"].auc > bare.attacks["reference"].auc - 0.01
    assert STEP not in dict(wording.next_steps(bare))


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (adam(MLPRegressor, alpha=1), VALUES),
        (adam(solver="sgd", learning_rate_init=0.01), THREE),
        (MLPClassifier((16,), "tanh", solver="lbfgs", alpha=1, random_state=0), TWO),
    ],
    ids=["regressor", "momentum", "converged"],
)
def test_it_beats_the_answers(model, labels):
    found = audited(fitted(model, labels), labels).attacks
    assert found["weights"].auc > found["reference"].auc + 0.05


def test_an_exported_network_is_attacked_without_its_recipe():
    model = fitted(MLPClassifier((16,), "tanh", solver="lbfgs", alpha=1, random_state=0))
    result = audited(OnnxModel(to_onnx(model, X[:1].to_numpy())), time_budget_seconds=40)
    assert result.attacks["weights"].auc > result.attacks["reference"].auc + 0.1
    assert all(part.accounted_for for part in result.file_parts)


def test_sample_weights_scale_the_gradients():
    weight = 1.0 + 9 * TWO
    model = adam(alpha=5).fit(X[MEMBER], TWO[MEMBER], sample_weight=weight[MEMBER])
    table = X.assign(y=TWO, member=MEMBER, w=weight)
    options = {"label_column": "y", "member_column": "member"}
    given = audit(model, table, weight_column="w", **options).result
    assert all(check.passed for check in given.checks)
    assert given.attacks["weights"].auc > audited(model).attacks["weights"].auc + 0.03


@pytest.mark.parametrize("exported", [False, True])
def test_a_network_that_was_refitted_on_every_row_does_not_pass(exported):
    model = MLPClassifier((8,), "tanh", solver="lbfgs", alpha=3, random_state=0).fit(X, TWO)
    model = OnnxModel(to_onnx(model, X[:1].to_numpy())) if exported else model
    for verdict in audited(model, time_budget_seconds=60).verdict.by_access.values():
        assert verdict.risk == "inconclusive"
        assert "refitted on all rows" in verdict.summary


def test_too_little_time_is_a_gap():
    result = audited(fitted(adam(batch_size=2)), time_budget_seconds=3)
    assert "Raise time_budget_seconds" in result.skipped["weights"]
    assert not result.file_parts[0].accounted_for
    assert not result.verdict.by_access["file"].rules_out_high


def test_a_secret_is_guessed_better_from_the_file():
    features = X.assign(x7=(X.x7 > 0).astype(int))
    model = MLPClassifier((24,), "tanh", solver="lbfgs", alpha=0.5, random_state=0)
    model.fit(features[MEMBER], TWO[MEMBER])
    table = features.assign(y=TWO, member=MEMBER)
    options = {"label_column": "y", "member_column": "member", "secret_columns": ["x7"]}
    assert audit(model, table, **options).result.secrets["x7"]["file"].risk == "high"


def test_early_stopping_is_part_of_the_recipe():
    model = fitted(adam(early_stopping=True))
    training = networks(adapt(model))[0].training
    assert (training.steps, training.share) == (model._optimizer.t, 0.9)
    assert training.steps_undone == 5 * (model.n_iter_ - 1 - np.argmax(model.validation_scores_))


def torch_graph(activation, last, outputs, *, skip=False, notes=None):
    """Linear, BatchNorm1d, an activation and Linear, as torch.onnx.export writes them."""
    rng = np.random.default_rng(2)
    shapes = {
        "w": (8, 8),
        "b": 8,
        "gamma": 8,
        "beta": 8,
        "mean": 8,
        "v": (outputs, 8),
        "c": outputs,
    }
    arrays = {name: rng.normal(size=shape) / 2 for name, shape in shapes.items()}
    arrays |= {"var": rng.uniform(0.5, 2, 8)}
    node = helper.make_node
    nodes = [
        node("Gemm", ["x", "w", "b"], ["linear"], transB=1),
        node("BatchNormalization", ["linear", "gamma", "beta", "mean", "var"], ["z"]),
        node(activation.replace("Silu", "Sigmoid"), ["z"], ["a"]),
        node("Mul", ["z", "a"], ["h"]) if activation == "Silu" else node("Identity", ["a"], ["h"]),
        node("Add", ["h", "linear"], ["g"]) if skip else node("Identity", ["h"], ["g"]),
        node("Gemm", ["g", "v", "c"], ["logits"], transB=1),
        node(last, ["logits"], ["y"]),
    ]
    helper.set_metadata_props(nodes[0], notes or {})
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in (("x", 8), ("y", outputs))
    ]
    constants = [numpy_helper.from_array(a.astype(np.float32), name) for name, a in arrays.items()]
    graph = helper.make_graph(nodes, "main_graph", *ends, constants)
    return OnnxModel(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    )


@pytest.mark.parametrize(
    ("activation", "last", "outputs", "labels", "loss"),
    [
        ("Relu", "Sigmoid", 1, TWO, "cross_entropy"),
        ("LeakyRelu", "Softmax", 3, THREE, "cross_entropy"),
        ("Gelu", "Identity", 3, THREE, "cross_entropy"),
        ("Silu", "LogSoftmax", 2, TWO, "cross_entropy"),
        ("Elu", "Identity", 1, VALUES, "squared"),
        ("Selu", "Exp", 1, np.exp(VALUES), "poisson"),
    ],
)
def test_pytorchs_layers_are_read(activation, last, outputs, labels, loss):
    [network] = networks(torch_graph(activation, last, outputs), labels)
    assert (network.loss, network.size) == (loss, 88 + 9 * outputs)
    assert network.training == replace(network.training, steps=None, penalty_known=False)


@pytest.mark.parametrize(("key", "read"), [("pkg.torch.onnx.stack_trace", True), ("note", False)])
def test_only_the_exporters_own_notes_are_accounted_for(key, read):
    trace = " ".join(f'File "module.py", line {1001 + 7 * at}, in forward' for at in range(60))
    model = torch_graph("Relu", "Sigmoid", 1, notes={key: trace})
    parts = audited(model, attacks=["error_sort"]).file_parts
    assert all(part.accounted_for for part in parts if part.type == "ONNX metadata") == read


def test_what_is_not_one_chain_of_layers_is_not_taken_for_one():
    result = audited(torch_graph("Relu", "Sigmoid", 1, skip=True), attacks=["error_sort"])
    assert not {part.type: part for part in result.file_parts}["Gemm"].accounted_for
    after_pca = to_onnx(fitted(make_pipeline(PCA(4), adam())), X[:1].to_numpy())
    assert networks(OnnxModel(after_pca))[0].size == 4 * 24 + 24 + 24 + 1


@pytest.mark.parametrize("share", [0.5, 0.8])
def test_readings_that_say_nothing_give_the_copies_no_auc(share):
    """How many of the other copies had a row must not show whether this one did."""
    rng = np.random.default_rng(0)
    inside = draw_subsets(5000, int(share * 5000), 16, rng)
    noise = rng.normal(size=(17, 5000, 8)).astype(np.float32)
    combined = combine(noise[0], noise[1:], inside, np.full(5000, share), rng)
    assert combined.aucs[1] == pytest.approx(0.5, abs=0.012)
