"""Read a model file, whose format is recognised by its content."""

from collections.abc import Sequence
from pathlib import Path

from rowleak.core.model import Model
from rowleak.readers.limits import Limits
from rowleak.readers.models.formats import read_model
from rowleak.readers.models.source import Source

__all__ = ["load_model"]


def load_model(
    path: Path,
    *,
    scratch: Path,
    limits: Limits,
    object_name: str | None = None,
    extra_types: Sequence[str] = (),
) -> Model:
    """Call this in a confined process: a damaged file can crash the library that reads it.

    `object_name` picks one of several models in a file. `extra_types` are dotted names that the
    operator trusts beside the allow-list.
    """
    return read_model(Source(Path(path), scratch, limits, object_name, tuple(extra_types)))
