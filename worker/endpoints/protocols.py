"""The serving protocols: how each writes a batch of rows, and where its reply holds the outputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rowleak.errors import EndpointError

Body = dict[str, Any]
V2_TYPES = {"b": "BOOL", "i": "INT64", "u": "INT64", "f": "FP64"}


@dataclass(frozen=True)
class Codec:
    # Takes the rows, whether this is a classifier, and whether to write the protocol's plainer
    # form of request, for a server that refuses the usual one.
    encode: Callable[[pd.DataFrame, bool, bool], Body]
    # Gives one output for each row: a value, a list, or an object of either.
    decode: Callable[[Any], list[Any]]
    probabilities_hint: str


def encode_mlflow(rows: pd.DataFrame, classifier: bool, plain: bool) -> Body:
    return {"dataframe_split": {"columns": _names(rows), "data": _lists(rows)}}


def encode_kserve_v1(rows: pd.DataFrame, classifier: bool, plain: bool) -> Body:
    """KServe makes a frame of objects of lists. Of bare rows it makes an array, of one type."""
    cells = _with_nulls(rows)
    if plain and _all_numbers(rows):
        return {"instances": _lists(cells)}
    return {"instances": [{name: [cell] for name, cell in row.items()} for row in _objects(cells)]}


def encode_tf_serving(rows: pd.DataFrame, classifier: bool, plain: bool) -> Body:
    """Objects feed a model with one input a column, and bare rows a model with one tensor."""
    if plain and _all_numbers(rows):
        return {"instances": _lists(rows.astype(float))}
    # A string tensor has no missing value.
    return {"instances": _objects(rows.fillna(dict.fromkeys(_texts(rows), "")))}


def encode_kserve_v2(rows: pd.DataFrame, classifier: bool, plain: bool) -> Body:
    inputs = [
        _v2_input(str(name), rows[name].dtype.kind, column.tolist())
        for name, column in _with_nulls(rows).items()
    ]
    body: Body = {"parameters": {"content_type": "pd"}, "inputs": inputs}
    return body | {"outputs": [{"name": "predict_proba"}]} if classifier and not plain else body


def decode_predictions(reply: Any) -> list[Any]:
    outputs = reply.get("predictions") if isinstance(reply, dict) else reply
    if not isinstance(outputs, list):
        raise EndpointError("The reply has no list of `predictions`. Check the protocol and URL.")
    return outputs


def decode_kserve_v2(reply: Any) -> list[Any]:
    try:
        outputs = {output["name"]: _v2_rows(output) for output in reply["outputs"]}
        if len(outputs) != len(reply["outputs"]):
            raise ValueError
        return [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]
    except (KeyError, TypeError, ValueError, RecursionError):
        raise EndpointError(
            "The reply has no `outputs` whose `data` fit their `shape`. Check the protocol and URL."
        ) from None


CODECS = {
    "mlflow": Codec(
        encode_mlflow,
        decode_predictions,
        'Log the model with pyfunc_predict_fn="predict_proba" and serve that version.',
    ),
    "kserve-v1": Codec(
        encode_kserve_v1,
        decode_predictions,
        "Set PREDICT_PROBA=True in the environment of KServe's scikit-learn server.",
    ),
    "kserve-v2": Codec(
        encode_kserve_v2,
        decode_kserve_v2,
        "Serve a model that has an output named predict_proba. On KServe's scikit-learn server, "
        "set PREDICT_PROBA=True in the environment.",
    ),
    "tf-serving": Codec(
        encode_tf_serving,
        decode_predictions,
        "Export the model with an output named probabilities in its default signature.",
    ),
}


def _names(rows: pd.DataFrame) -> list[str]:
    return list(map(str, rows.columns))


def _texts(rows: pd.DataFrame) -> list[Any]:
    return [name for name, column in rows.items() if column.dtype.kind not in V2_TYPES]


def _all_numbers(rows: pd.DataFrame) -> bool:
    return not _texts(rows)


def _with_nulls(rows: pd.DataFrame) -> pd.DataFrame:
    """For servers whose JSON parser is strict, and refuses a bare NaN."""
    return rows.astype(object).where(rows.notna(), None)


def _lists(rows: pd.DataFrame) -> list[tuple[Any, ...]]:
    """Each cell in its column's type. A missing one is NaN, as the model saw it in training."""
    return list(zip(*(column.tolist() for _, column in rows.items()), strict=True))


def _objects(rows: pd.DataFrame) -> list[Body]:
    names = _names(rows)
    return [dict(zip(names, row, strict=True)) for row in _lists(rows)]


def _v2_input(name: str, kind: str, data: list[Any]) -> Body:
    datatype = V2_TYPES.get(kind, "BYTES")
    tensor: Body = {"name": name, "shape": [len(data), 1], "datatype": datatype, "data": data}
    return tensor | {"parameters": {"content_type": "str"}} if datatype == "BYTES" else tensor


def _v2_rows(output: Body) -> list[Any]:
    count, *rest = output["shape"]
    width, data = math.prod(map(int, rest)), output["data"]
    if not isinstance(data, list) or width < 1:
        raise ValueError
    # The data may be flat, in row order, or nested as its shape says.
    nested = any(isinstance(row, list) for row in data[:1])
    rows = data if nested else [data[at : at + width] for at in range(0, len(data), width)]
    if len(rows) != count or any(len(row) != width for row in rows):
        raise ValueError
    return rows
