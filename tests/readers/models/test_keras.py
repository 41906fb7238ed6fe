import io
import json
import lzma
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.preprocessing import StandardScaler

import rowleak
from rowleak.core.models.keras.layers import forward
from rowleak.errors import LimitError, ModelError
from rowleak.readers.limits import Limits
from rowleak.readers.models import load_model

FILES = Path(__file__).parents[2] / "keras_files"
PEOPLE = pd.read_csv(FILES / "people.csv")
FEATURES, MEMBERS = PEOPLE[list("abcdef")], 150
LABELS = {"plain": "sick", "layered": "grade", "skipping": "cost"}
EVERY_KIND = ["2.h5", "2.keras", "3.h5", "3.keras"]


def content(name):
    return lzma.decompress((FILES / f"{name}.xz").read_bytes())


@pytest.fixture
def load(tmp_path):
    def loaded(data):
        (tmp_path / "model").write_bytes(data)
        return load_model(tmp_path / "model", scratch=tmp_path, limits=Limits(10**7, 1000, 100))

    return loaded


def edited(change, name="plain3.h5"):
    buffer = io.BytesIO(content(name))
    with h5py.File(buffer, "r+") as file:
        change(file)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def audited(tmp_path, data, label, **options):
    (tmp_path / "model").write_bytes(data)
    table = FEATURES.assign(label=PEOPLE[label])
    train, test = table[:MEMBERS], table[MEMBERS:]
    return rowleak.audit(tmp_path / "model", train, test, label="label", **options)


@pytest.mark.parametrize("kind", EVERY_KIND)
@pytest.mark.parametrize("name", LABELS)
def test_predictions_are_those_of_keras(load, name, kind):
    model = load(content(name + kind))
    expected = np.load(FILES / "predictions.npz")[name + kind[0]]
    found = model.predict(FEATURES).values
    if name == "layered":
        np.testing.assert_allclose(found, softmax(expected, axis=1), atol=1e-5)
    else:
        np.testing.assert_allclose(
            found[:, 1] if name == "plain" else found, expected[:, 0], atol=1e-5
        )
    assert model.description.saved_with["keras"][0] == kind[0]
    assert set(model.beside) <= {"(configuration)", "metrics"}
    assert not model.beside["(configuration)"].content


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_network_has_adams_state(load, kind):
    model = load(content(f"plain{kind}"))
    [part] = model.parts(FEATURES, PEOPLE["sick"].to_numpy())
    network = part.network
    assert (network.training.steps, network.loss) == (300, "cross_entropy")
    assert network.training.learning_rate == pytest.approx(0.01)
    assert all(one.mean_gradient.min() < 0 for one in network.parameters[:-1])
    assert all(one.mean_square.shape == one.values.shape for one in network.parameters)
    chances = model.predict(FEATURES).values[:, 1]
    np.testing.assert_allclose(1 / (1 + np.exp(-network.forward(part.received())[:, 0])), chances)


@pytest.mark.parametrize("version", "23")
def test_normalizations_statistics_are_sums_of_the_members(load, version):
    parts = load(content(f"layered{version}.keras")).parts(FEATURES, PEOPLE["grade"].to_numpy())
    sums = {part.type: list(part.sums(MEMBERS)) for part in parts if part.sums}
    assert set(sums) == {"Normalization", "BatchNormalization"}
    for totals in (*sums["Normalization"], *sums["BatchNormalization"]):
        assert (np.abs(totals.terms[:MEMBERS].sum(axis=0)) < 4 * totals.errors).all()
    for totals in sums["Normalization"]:
        assert (np.abs(totals.terms[MEMBERS:].sum(axis=0)) > 4 * totals.errors).all()


@pytest.mark.parametrize("name", ["layered", "skipping"])
def test_backpropagation_agrees_with_differences(load, name):
    nodes = [
        replace(node, weights={key: one.astype(float) for key, one in node.weights.items()})
        for node in load(content(f"{name}3.keras")).nodes
    ]
    rows = FEATURES.to_numpy()[:16]
    passed = forward(nodes, rows, np.random.default_rng(0))
    errors = {len(nodes) - 1: 2 * passed[-1][0]}
    for at, node in reversed(list(enumerate(nodes))):
        by_input, by_weight = passed[at][1](errors[at])
        for source, error in zip(node.inputs, by_input, strict=True):
            errors[source] = errors.get(source, 0) + error
        for key in node.trained:
            losses = []
            for change in (1e-6, -2e-6, 1e-6):
                node.weights[key].flat[0] += change
                losses.append((forward(nodes, rows, np.random.default_rng(0))[-1][0] ** 2).sum())
            slope = (losses[0] - losses[1]) / 2e-6
            assert by_weight[key].flat[0] == pytest.approx(slope, rel=1e-4, abs=1e-5)


def without_optimiser(file):
    del file["optimizer_weights"], file.attrs["training_config"]


def with_lowered_rate(file):
    config = json.loads(file.attrs["training_config"])
    config["optimizer_config"]["config"]["learning_rate"] = 1e-6
    file.attrs["training_config"] = json.dumps(config)


@pytest.mark.parametrize("change", [without_optimiser, with_lowered_rate])
def test_a_reference_of_unknown_length_stops_at_the_same_size(load, change):
    model = load(edited(change))
    rows, labels = model.matrix(FEATURES)[:MEMBERS], PEOPLE["sick"].to_numpy()[:MEMBERS]
    again = model.unfitted_estimator().fit(rows, labels).as_model()
    sizes = [np.linalg.norm(one.nodes[1].weights["kernel"]) for one in (model, again)]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.2)
    assert bool(again.state) == bool(model.state)


def test_references_take_sample_weights(load):
    model, labels = load(content("plain3.keras")), PEOPLE["sick"].to_numpy()
    table = model.matrix(FEATURES)
    again = model.unfitted_estimator().fit(table, labels, sample_weight=labels)
    assert again.predict_proba(table)[:, 1].min() > 0.5


def test_a_reference_fits_its_rows_as_keras_did(load):
    model, labels = load(content("plain3.keras")), PEOPLE["sick"].to_numpy()
    table = model.matrix(FEATURES)
    again = model.unfitted_estimator().fit(table[:MEMBERS], labels[:MEMBERS]).as_model()
    for trained in (model, again):
        right = trained.predict(FEATURES).values[np.arange(len(labels)), labels]
        assert right[:MEMBERS].mean() > 0.93 > 0.85 > right[MEMBERS:].mean()


def test_an_overfitted_network_is_found(tmp_path):
    found = audited(tmp_path, content("plain2.h5"), "sick")
    assert found.risk == "high"
    assert [part.read_by for part in found.summary.file_parts] == [["weights"]]


def test_a_scaler_kept_apart_is_applied_and_audited(tmp_path):
    scaler = StandardScaler(with_mean=False, with_std=False).fit(FEATURES[:MEMBERS])
    found = audited(tmp_path, content("plain3.keras"), "sick", preprocessor=scaler)
    assert found.risk == "high"
    assert "preprocessor" in {part.name for part in found.summary.file_parts}


def test_weights_outside_a_chain_keep_the_file_from_passing(tmp_path):
    found = audited(tmp_path, content("skipping3.keras"), "cost")
    assert found.verdict.by_access["file"].risk in ("inconclusive", "high")
    assert any("not in such a chain" in (part.reason or "") for part in found.summary.file_parts)


def test_rows_added_to_the_file_are_found(tmp_path):
    data = edited(lambda file: file.create_dataset("x", data=FEATURES[:MEMBERS]), "skipping3.h5")
    found = audited(tmp_path, data, "cost")
    assert found.verdict.by_access["file"].risk == "high"
    assert any(part.keeps.get("rows") == MEMBERS for part in found.summary.file_parts)


def test_a_regressor_with_several_outputs_does_not_pass(tmp_path):
    def as_regressor(file):
        file.attrs["training_config"] = json.dumps({"loss": "mse"})

    assert audited(tmp_path, edited(as_regressor, "layered3.h5"), "cost").risk == "inconclusive"


def test_deleted_state_is_not_taken_for_gone(load):
    model = load(edited(lambda file: file.pop("optimizer_weights")))
    assert "deleted" in model.beside["optimizer"].unread


def test_nothing_outside_the_file_is_read(load, tmp_path):
    other = tmp_path / "other.h5"
    other.write_bytes(content("plain3.h5"))
    layout = h5py.VirtualLayout((1,), "f4")
    layout[:] = h5py.VirtualSource(str(other), "x", (1,))
    for change in (
        lambda file: file.__setitem__("x", h5py.ExternalLink(str(other), "/")),
        lambda file: file.__setitem__("x", h5py.SoftLink("/model_weights")),
        lambda file: file.create_dataset("x", (4,), "u1", external=[(str(other), 0, 4)]),
        lambda file: file.create_virtual_dataset("x", layout),
    ):
        with pytest.raises(ModelError, match="never opened"):
            load(edited(change))


def test_sizes_are_limited_before_reading(load):
    with pytest.raises(LimitError):
        load(edited(lambda file: file.create_dataset("x", (10**6, 10**6), "f4", chunks=(9, 9))))


def test_a_custom_layer_with_a_known_name_is_refused(load):
    with zipfile.ZipFile(io.BytesIO(content("plain3.keras"))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    config = json.loads(files["config.json"])
    config["config"]["layers"][1]["module"] = "acme.layers"
    with pytest.raises(ModelError, match="class Dense"):
        load(zipped(files | {"config.json": json.dumps(config)}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (content("lambda.h5"), "class Lambda.*Recipe"),
        (content("only2.weights.h5"), "only a Keras model's weights.*model.save"),
        (content("only3.weights.h5"), "only a Keras model's weights.*model.save"),
        (content("plain3.h5")[:9000], "damaged or cut short"),
        (zipped({"net/data.pkl": "", "net/version": "3"}), "PyTorch.*ONNX"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "PyTorch.*ONNX"),
        (zipped({"net/archive_format": "pt2"}), "PyTorch.*ONNX"),
        (zipped({"model.ini": "[info]"}), "H2O.*prediction_columns"),
        (b"\x1c\xed\x0a3.46.0.12\x01\xab", "H2O"),
        (b"\x08\x01\x12\xb6\xc5\x06\n", "SavedModel"),
        (b"\x80\x04c" + b"keras.src.models.sequential\nSequential\n.", "pickled Keras"),
        (zipped({"m/saved_model.pb": ""}), "SavedModel.*model.keras"),
        (b'<?xml version="1.0"?>\n<PMML version="4.4"/>', "PMML.*ONNX"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_refusals_name_the_file_and_the_way_forward(load, data, message):
    with pytest.raises(ModelError, match=message):
        load(data)
