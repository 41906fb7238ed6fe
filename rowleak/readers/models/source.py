"""What every reader is given, and the errors that they share."""

import importlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from rowleak.core.model import Model
from rowleak.errors import MissingLibraryError, ModelError, RowleakError
from rowleak.readers.decompress import head
from rowleak.readers.limits import Limits

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    path: Path
    scratch: Path
    limits: Limits
    object_name: str | None
    extra_types: tuple[str, ...]
    # Reads another file of the same upload by its relative name, where the upload is a folder.
    read_beside: Callable[[str], bytes] | None = None

    def starts_with(self, pattern: bytes) -> bool:
        return re.match(pattern, head(self.path, 256), re.DOTALL) is not None


def optional(package: str, *, purpose: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError:
        raise MissingLibraryError(package, purpose=purpose) from None


@contextmanager
def damage_reported(kind: str) -> Iterator[None]:
    """Libraries fail on a bad file in many ways, and their messages may quote its content."""
    try:
        yield
    except (RowleakError, MemoryError):
        raise
    except Exception as error:
        raise ModelError(
            f"The {kind} file is damaged or cut short ({type(error).__name__}). Save the model "
            "again and upload it whole."
        ) from error


def choose(candidates: Mapping[str, T], name: str | None) -> T:
    """One of the models in a file that can hold several. There is at least one."""
    listed = ", ".join(repr(key[:80]) for key in list(candidates)[:50])
    if name is None and len(candidates) > 1:
        raise ModelError(f"The file holds several models: {listed}. Name one in model_object.")
    if name is None:
        return next(iter(candidates.values()))
    if name not in candidates:
        raise ModelError(f"model_object is {name!r}, but the file's models are: {listed}.")
    return candidates[name]


def described(model: Model, file_format: str, saved_with: Mapping[str, str]) -> Model:
    versions = {**model.description.saved_with, **saved_with}
    model.description = replace(model.description, format=file_format, saved_with=versions)
    return model
