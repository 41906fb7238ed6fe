"""What an ONNX graph's nodes say about its classes, its categories and its scores."""

from collections.abc import Iterator
from typing import Any, Literal

from rowleak.core.model import Label

_CLASS_LISTS = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
_TEXT_LISTS = ("cats_strings", "keys_strings")
_NORMALISING = {"Sigmoid", "Softmax", "Normalizer", "Div", "Exp"}
_RESHAPING = {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}


class Graph:
    def __init__(self, proto: Any) -> None:
        self._proto = proto
        self._nodes = list(proto.graph.node)
        maps = [node for node in self._nodes if node.op_type == "ZipMap"]
        self.map_keys = _listed(maps[-1], _CLASS_LISTS) if maps else ()
        self.scores = self._kind_of_scores()

    def producer(self) -> dict[str, str]:
        name = self._proto.producer_name
        return {name[:50]: self._proto.producer_version[:50]} if name else {}

    def external_tensors(self) -> list[Any]:
        return [
            message
            for message in _messages(self._proto)
            if message.DESCRIPTOR.name == "TensorProto"
            and (message.data_location or message.external_data)
        ]

    def classes(self, count: int | None) -> tuple[Label, ...]:
        """The labels of `count` score columns, or nothing where the graph does not list them."""
        lists = (labels for labels in self._class_lists() if labels)
        return next((labels for labels in lists if count in (None, len(labels))), ())

    def _class_lists(self) -> Iterator[tuple[Label, ...]]:
        from onnx.numpy_helper import to_array

        yield self.map_keys
        constants = {tensor.name: tensor for tensor in self._proto.graph.initializer}
        for node in reversed(self._nodes):
            yield _listed(node, _CLASS_LISTS)
            # Converters without a classifier node look the winning position up in a constant.
            if node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants:
                labels = to_array(constants[node.input[0]]).ravel().tolist()
                yield tuple(labels) if len(set(labels)) == len(labels) else ()

    def categories(self, name: str) -> tuple[str, ...]:
        """The texts known to the encoders that an input reaches, perhaps with its neighbours'."""
        reached, known = {name}, dict[str, None]()
        for node in self._nodes:
            if reached.intersection(node.input):
                texts = _listed(node, _TEXT_LISTS)
                known.update(dict.fromkeys(map(str, texts)))
                # An imputer's lookup only finds the empty text, and the column goes on.
                if texts in ((), ("",)):
                    reached.update(node.output)
        return tuple(known)

    def has_regressor(self) -> bool:
        return any(node.op_type.endswith("Regressor") for node in self._nodes)

    def ends_in_sigmoid(self) -> bool:
        working = [node for node in self._nodes if node.op_type not in _RESHAPING]
        return bool(working) and working[-1].op_type == "Sigmoid"

    def _kind_of_scores(self) -> Literal["probabilities", "margins", "votes"]:
        """Converters call the scores probabilities even where the source model had none."""
        for node in reversed(self._nodes):
            if node.op_type == "SVMClassifier":
                return "probabilities" if _listed(node, ("prob_a",)) else "votes"
        for node in reversed(self._nodes):
            if node.op_type in _NORMALISING or node.op_type.startswith("TreeEnsemble"):
                break
            if node.op_type == "MatMul" and any(n.op_type == "ArgMax" for n in self._nodes):
                return "margins"
            if node.op_type == "LinearClassifier":
                transforms = [item.s for item in node.attribute if item.name == "post_transform"]
                return "margins" if transforms in ([], [b"NONE"]) else "probabilities"
        return "probabilities"


def _listed(node: Any, names: tuple[str, ...]) -> tuple[Label, ...]:
    for item in node.attribute:
        if item.name in names:
            return (*(text.decode() for text in item.strings), *item.ints, *item.floats)
    return ()


def _messages(message: Any) -> Iterator[Any]:
    """A message and all those inside it: tensors also sit in attributes and in subgraphs."""
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _messages(inner)
