"""Compressed files and zip archives, held to the limit on unpacked size."""

import bz2
import copy
import gzip
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from joblib.compressor import BinaryZlibFile

from rowleak.errors import InputError, LimitError, MissingLibraryError
from rowleak.readers.limits import Limits

CHUNK_BYTES = 1 << 20
# A wrong offset makes a seek fail with OSError, and a wrong name is a ValueError.
DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)

# How to open each kind of compressed file, by the bytes that it may start with.
Compressions = Mapping[tuple[bytes, ...], Callable[[Path], Any]]


def _open_lz4(path: Path) -> Any:
    try:
        return __import__("lz4.frame").frame.open(path)
    except ImportError:
        raise MissingLibraryError("lz4", purpose="Reading an LZ4 file") from None


STANDARD: Compressions = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ",): lzma.open,
}
# joblib also writes streams with so short a mark that a table could start with it, as "x^2" does.
JOBLIB: Compressions = {
    **STANDARD,
    (b"\x5d\x00\x00",): lzma.open,
    (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"): lambda path: BinaryZlibFile(str(path)),
    (b"\x04\x22\x4d\x18",): _open_lz4,
}


def head(path: Path, size: int) -> bytes:
    """The first bytes of a file."""
    with path.open("rb") as file:
        return file.read(size)


def chunks(file: IO[bytes]) -> Iterator[bytes]:
    """The rest of a file, in pieces."""
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def decompress(path: Path, *, scratch: Path, limits: Limits, kinds: Compressions = JOBLIB) -> Path:
    """The content as a new file in `scratch`, or `path` itself if it is not compressed."""
    start = head(path, 8)
    opener = next((opener for magic, opener in kinds.items() if start.startswith(magic)), None)
    if opener is None:
        return path
    with (
        _damage_reported(),
        opener(path) as packed,
        tempfile.NamedTemporaryFile(dir=scratch, delete=False) as plain,
    ):
        for chunk in chunks(packed):
            check_unpacked_size(plain.tell() + len(chunk), limits)
            plain.write(chunk)
    return Path(plain.name)


@contextmanager
def _damage_reported() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        # With an error number it is the system's fault, such as a full disk, and not the file's.
        if getattr(error, "errno", None):
            raise
        raise InputError("The compressed file is damaged or cut short.") from error


def check_zip(path: Path, *, limits: Limits) -> None:
    """Refuse an archive that is damaged, encrypted or past the limit, before a library opens it."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            check_unpacked_size(sum(member.file_size for member in members), limits)
            for member in members:
                _check_member(archive, member)
    except InputError:
        raise
    except DAMAGED_ZIP as error:
        raise InputError("The zip archive is damaged or cut short.") from error


def check_unpacked_size(size: int, limits: Limits) -> None:
    """Refuse content that is past the limit."""
    if size > limits.max_unpacked_bytes:
        raise LimitError(
            f"The file unpacks to more than {limits.max_unpacked_bytes:,} bytes, the limit set by "
            "ROWLEAK_MAX_UNPACKED_BYTES."
        )


def _check_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> None:
    """Unpack one byte past the stated size: other libraries do not stop there as Python does."""
    if member.flag_bits & 1:
        raise InputError("The zip archive is protected by a password. Save it without one.")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # Python unpacks bzip2 and LZMA members with no bound on a single read.
        raise InputError("The zip archive must use ordinary (deflate) compression.")
    longer = copy.copy(member)
    longer.file_size += 1
    with archive.open(longer) as content:
        if sum(map(len, chunks(content))) != member.file_size:
            raise zipfile.BadZipFile
