"""Takes any object apart into the lists, tables and estimators that it holds."""

import inspect
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

# A longer text may be a dump of data, so it is read as a list of words and numbers.
LONGEST_CELL = 200
# A dict with more entries than this is taken for data, whatever they are.
MOST_SETTINGS = 100
_NO_DATA = (np.random.RandomState, np.random.Generator, np.dtype, np.ufunc, range, re.Pattern)


@dataclass(frozen=True)
class Vector:
    """A list of single values. The index may name columns, and so may the name."""

    values: "pd.Series[Any]"
    # True for words that are more likely names or prose than data.
    wording: bool = False


@dataclass(frozen=True)
class Matrix:
    """Values in rows and columns: an array, a sparse matrix or a frame."""

    values: Any


@dataclass(frozen=True)
class Estimator:
    """An object that learns or predicts, which is a part of its own."""

    fitted: Any
    name: Hashable


@dataclass(frozen=True)
class Opaque:
    """Bytes, or an object that cannot be looked into, by how many numbers it could hold."""

    size: int


Piece = Vector | Matrix | Estimator | Opaque


def flatten(content: Mapping[str, Any]) -> list[Piece]:
    """Everything in the values of `content`, at any depth, and each object only once."""
    seen: dict[int, Any] = {}
    return [piece for name, value in content.items() for piece in _pieces(value, name, seen)]


def _pieces(value: Any, name: Hashable, seen: dict[int, Any]) -> Iterator[Piece]:
    if isinstance(value, Opaque):
        yield value
    elif isinstance(value, bytes | bytearray):
        yield Opaque(len(value) // 8)
    elif isinstance(value, str) and len(value) > LONGEST_CELL:
        words = pd.Series(re.findall(r"[\w.@+-]+", value), dtype=object)
        numbers = pd.to_numeric(words, errors="coerce")
        yield from (Vector(numbers.dropna()), Vector(words[numbers.isna()], wording=True))
    elif _is_cell(value):
        # A lone whole number or word is a setting.
        yield Vector(pd.Series([value], name=name), wording=not isinstance(value, float))
    elif id(value) not in seen and not _is_code(value):
        # Holding the object keeps its id from being used again.
        seen[id(value)] = value
        for inner_name, inner in _opened(value, name):
            if isinstance(inner, Piece):
                yield inner
            else:
                yield from _pieces(inner, inner_name, seen)


def _is_cell(value: Any) -> bool:
    is_long = isinstance(value, bytes) or (isinstance(value, str) and len(value) > LONGEST_CELL)
    return pd.api.types.is_scalar(value) and not is_long


def _is_code(value: Any) -> bool:
    is_named = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    return is_named or isinstance(value, _NO_DATA)


def _opened(value: Any, name: Hashable) -> Iterator[tuple[Hashable, Any]]:
    """What is directly inside a container or an object, by name."""
    if isinstance(value, pd.DataFrame | pd.Series):
        yield name, Matrix(value) if isinstance(value, pd.DataFrame) else _listed(value)
        if not isinstance(value.index, pd.RangeIndex):
            yield value.index.name, value.index.tolist()
    elif sparse.issparse(value):
        yield name, Matrix(value)
    elif isinstance(value, np.ndarray):
        yield from _array(value, name)
    elif isinstance(value, Mapping):
        yield from _mapping(value, name)
    elif isinstance(value, set | frozenset):
        yield from _sequence(sorted(value, key=repr), name)
    elif isinstance(value, list | tuple | pd.Index | pd.Categorical):
        yield from _sequence(list(value), name)
    elif any(hasattr(type(value), method) for method in ("fit", "predict", "transform")):
        yield name, Estimator(value, name)
    else:
        yield from state_of(value).items()


def state_of(value: Any) -> dict[str, Any]:
    """What a pickle would save of an object, by attribute where it has them."""
    try:
        arguments, state, items, pairs = [*value.__reduce_ex__(4), None, None, None][1:5]
    except Exception:
        return getattr(value, "__dict__", None) or {"state": Opaque(np.iinfo(np.int32).max)}
    named = {str(key): one for key, one in state.items()} if isinstance(state, dict) else {}
    rest = (arguments, None if named else state, list(items or ()), list(pairs or ()))
    return named | {f"state {number}": one for number, one in enumerate(rest) if one is not None}


def _listed(values: "pd.Series[Any]") -> Any:
    is_flat = values.dtype != object or all(map(_is_cell, values))
    return Vector(values) if is_flat else values.tolist()


def _array(array: Any, name: Hashable) -> Iterator[tuple[Hashable, Any]]:
    if array.dtype.names:
        yield from ((field, array[field]) for field in array.dtype.names)
    elif sum(side > 1 for side in array.shape) > 1:
        yield name, Matrix(np.asarray(array).reshape(-1, array.shape[-1]))
    else:
        yield name, _listed(pd.Series(np.asarray(array).ravel(), name=name))


def _mapping(mapping: Mapping[Any, Any], name: Hashable) -> Iterator[tuple[Hashable, Any]]:
    keys, values = list(mapping), list(mapping.values())
    # Values of several types under a few words are settings or a report, and no look-up table.
    are_words = len(keys) <= MOST_SETTINGS and all(isinstance(key, str) for key in keys)
    if is_settings := are_words and len(set(map(type, values))) > 1:
        yield name, Vector(pd.Series(keys, name=name), wording=True)
    else:
        yield name, keys
    if all(isinstance(one, float | int | np.number) for one in values):
        yield name, Vector(pd.Series(values, index=pd.Index(keys, tupleize_cols=False)))
    elif all(map(_is_cell, values)) and not is_settings:
        yield name, values
    else:
        yield from mapping.items()


def _sequence(items: list[Any], name: Hashable) -> Iterator[tuple[Hashable, Any]]:
    cells = [item for item in items if _is_cell(item)]
    rest = [item for item in items if not _is_cell(item)]
    yield name, Vector(pd.Series(cells, name=name))
    if len(rest) > 1 and all(map(_is_record, rest)) and len(set(map(len, rest))) == 1:
        yield name, Matrix(pd.DataFrame(rest))
    else:
        yield from ((name, item) for item in rest)


def _is_record(item: Any) -> bool:
    if isinstance(item, dict):
        return all(map(_is_cell, item.values()))
    is_list = isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)
    return is_list and all(map(_is_cell, item))
