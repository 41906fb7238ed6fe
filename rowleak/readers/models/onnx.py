"""ONNX graphs of tabular classifiers and regressors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.model import Description, Inputs, Label, Model, Predictions
from rowleak.core.models import cells, margins
from rowleak.errors import ModelError
from rowleak.readers.archives import check_unpacked_size
from rowleak.readers.models.onnx_graph import Graph
from rowleak.readers.models.source import Source, damage_reported, optional

_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
    "tensor(string)": np.object_,
}
# A map for each row is costly, so long tables go through in pieces.
_BATCH_ROWS = 50_000


def recognises(source: Source) -> bool:
    # The format's version is the first field of the message.
    return source.starts_with(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")


def read(source: Source) -> Model:
    onnx = optional("onnx", purpose="Reading an ONNX model")
    runtime = optional("onnxruntime", purpose="Reading an ONNX model")
    with damage_reported("ONNX"):
        proto = onnx.load_model_from_string(source.path.read_bytes())
        graph = Graph(proto)
        _inline(graph.external_tensors(), source)
        content = proto.SerializeToString()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # The runtime's log would quote cells.
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise ModelError(
            f"onnxruntime {runtime.__version__} cannot load this model ({type(error).__name__}). "
            "It is damaged, or needs a newer runtime or custom operators."
        ) from error
    return OnnxModel(session, graph)


def _inline(tensors: list[Any], source: Source) -> None:
    """The runtime must never open a path that the model names. MLflow stores weights that way."""
    size = 0
    for tensor in tensors:
        if source.read_beside is None:
            raise ModelError(
                "This ONNX model keeps its weights in other files. Save it as one file, with "
                "save_as_external_data=False."
            )
        place = {entry.key: entry.value for entry in tensor.external_data}
        content, start = source.read_beside(place["location"]), int(place.get("offset", 0))
        weights = content[start : start + int(place.get("length", len(content)))]
        check_unpacked_size(size := size + len(weights), source.limits)
        tensor.raw_data = weights
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


class OnnxModel(Model):
    def __init__(self, session: Any, graph: Graph) -> None:
        self._session, self._graph = session, graph
        self._feeds = session.get_inputs()
        self._widths = [_width(feed) for feed in self._feeds]
        self._texts = {
            feed.name: graph.categories(feed.name)
            for feed in self._feeds
            if feed.type == "tensor(string)"
        }
        self.inputs = self._inputs()
        self.description = Description(
            format="onnx",
            type="ONNX model",
            saved_with=graph.producer(),
            notes=self._notes(),
        )

    def _notes(self) -> tuple[str, ...]:
        if self._graph.scores == "margins":
            return (margins.NOTE,)
        outputs = self._session.get_outputs()
        single = len(outputs) == 1 and outputs[0].shape[1:] in ([], [1])
        if single and not self._graph.ends_in_sigmoid() and not self._graph.has_regressor():
            return (
                "The model's one output was taken as a regressor's value. If it is a logit, export "
                "the model with a final Sigmoid.",
            )
        return ()

    def _inputs(self) -> Inputs:
        if None in self._widths and len(self._feeds) > 1:
            raise ModelError("This ONNX model does not say how many columns each input takes.")
        if len(self._feeds) == 1 or set(self._widths) != {1}:
            count = sum(width or 0 for width in self._widths) or None
            return Inputs(count=count, all_numbers=not self._texts)
        names = tuple(feed.name for feed in self._feeds)
        return Inputs(
            names=names,
            count=len(names),
            numbers=frozenset(names) - set(self._texts),
            texts=frozenset(self._texts),
            all_numbers=not self._texts,
            categories={name: tuple(filter(None, known)) for name, known in self._texts.items()},
            names_rewritten=True,
        )

    def predict(self, features: pd.DataFrame) -> Predictions:
        frame = cells.select(features, self.inputs)
        # A graph that was traced with a fixed number of rows takes no other.
        fixed = self._feeds[0].shape[0] == 1
        size = 1 if fixed else _BATCH_ROWS
        batches = [
            cells.explained(self._run, frame.iloc[start : start + size])
            for start in range(0, len(frame), size)
        ]
        outputs = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        return self._interpret([output.reshape(len(frame), -1) for output in outputs])

    def _run(self, frame: pd.DataFrame) -> list[Any]:
        outputs = self._session.run(None, dict(self._tensors(frame)))
        return [
            np.array([[row[label] for label in self._graph.map_keys] for row in output])
            if isinstance(output, list)
            else output
            for output in outputs
        ]

    def _tensors(self, frame: pd.DataFrame) -> Iterator[tuple[str, Any]]:
        columns = (column for _, column in frame.items())
        for feed, width in zip(self._feeds, self._widths, strict=True):
            block = [self._cast(next(columns), feed) for _ in range(width or frame.shape[1])]
            yield feed.name, block[0] if len(feed.shape) == 1 else np.column_stack(block)

    def _cast(self, column: "pd.Series[Any]", feed: Any) -> Any:
        if feed.name in self._texts:
            known = self._texts[feed.name]
            # ONNX has no missing text: an imputer expects "", and an encoder the spelling it saw.
            missing = next((text for text in ("", "nan", "None") if text in known), "")
            return cells.as_categories(column, known, missing=missing).map(str).to_numpy(object)
        numbers, kind = cells.as_numbers(column), _TYPES[feed.type]
        if not issubclass(kind, np.floating):
            broken = ~np.isfinite(numbers) | (numbers != np.round(numbers))
            if broken.any():
                raise cells.refusal(column, broken, "no whole number, which the model needs,")
        return numbers.astype(kind)

    def _interpret(self, outputs: list[Any]) -> Predictions:
        labels = next((output for output in outputs if output.dtype.kind != "f"), None)
        scores = [output.astype(np.float64) for output in outputs if output.dtype.kind == "f"]
        if len(scores) > 1 and all(score.shape[1] == 1 for score in scores) and labels is None:
            raise cells.several_outputs("ONNX model")
        if labels is not None and labels.shape[1] > 1:
            raise cells.several_outputs("ONNX model")
        if labels is not None and (not scores or self._graph.scores == "votes"):
            seen = self._graph.classes(None) or tuple(np.unique(labels).tolist())
            chosen = labels == np.array(seen, dtype=object)
            return Predictions("labels", chosen.astype(np.float64), seen)
        values = np.hstack(scores) if scores[0].shape[1] == 1 else scores[0]
        if values.shape[1] == 1 and labels is None and not self._graph.ends_in_sigmoid():
            return Predictions("values", values[:, 0])
        if self._graph.scores == "margins":
            values = margins.squeeze(values[:, -1] if values.shape[1] <= 2 else values)
        elif values.shape[1] == 1:
            values = np.hstack([1 - values, values])
        elif labels is None and not np.allclose(values.sum(axis=1), 1, atol=1e-3):
            raise ModelError(
                "This ONNX model gives several numbers for each row that are not probabilities. "
                "If they are logits, export it with a final Softmax."
            )
        classes: tuple[Label, ...] = self._graph.classes(values.shape[1])
        positions = tuple(range(values.shape[1]))
        named = classes not in ((), positions)
        return Predictions("probabilities", values, classes or positions, classes_named=named)


def _width(feed: Any) -> int | None:
    if feed.type not in _TYPES or len(feed.shape) not in (1, 2):
        raise ModelError(
            f"The ONNX input {feed.name!r} is not a table: it is a {feed.type} with "
            f"{len(feed.shape)} dimensions."
        )
    width = feed.shape[1] if len(feed.shape) == 2 else 1
    return width if isinstance(width, int) else None
