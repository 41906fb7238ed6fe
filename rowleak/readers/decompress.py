"""The stream compressions that joblib and R write, held to the limit on unpacked size."""

import bz2
import gzip
import lzma
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from joblib.compressor import BinaryZlibFile

from rowleak.errors import InputError, MissingLibraryError
from rowleak.readers.limits import Limits
from rowleak.readers.unpack import CHUNK_BYTES, check_unpacked_size


def _open_lz4(path: Path) -> Any:
    try:
        return __import__("lz4.frame").frame.open(path)
    except ImportError:
        raise MissingLibraryError("lz4", purpose="Reading an LZ4 file") from None


_OPENERS: dict[tuple[bytes, ...], Callable[[Path], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ", b"\x5d\x00\x00"): lzma.open,
    (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"): lambda path: BinaryZlibFile(str(path)),
    (b"\x04\x22\x4d\x18",): _open_lz4,
}


def head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _opener(path: Path) -> Callable[[Path], Any] | None:
    start = head(path, 8)
    return next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError("The compressed file is damaged or cut short.") from error


def plain_head(path: Path, size: int) -> bytes:
    """The first bytes of the content, compressed or not."""
    opener = _opener(path)
    if opener is None:
        return head(path, size)
    with _damage_reported(), opener(path) as packed:
        return bytes(packed.read(size))


def decompress(path: Path, *, scratch: Path, limits: Limits) -> Path:
    """The content as a new file in `scratch`, or `path` itself if it is not compressed."""
    opener = _opener(path)
    if opener is None:
        return path
    with (
        _damage_reported(),
        opener(path) as packed,
        tempfile.NamedTemporaryFile(dir=scratch, delete=False) as plain,
    ):
        while chunk := packed.read(CHUNK_BYTES):
            check_unpacked_size(plain.tell() + len(chunk), limits)
            plain.write(chunk)
    return Path(plain.name)
