"""Compressed files, held to the limit on unpacked size."""

import copy
import gzip
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from rowleak.errors import InputError, LimitError
from rowleak.readers.limits import Limits

GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 20
# A wrong offset makes a seek fail with OSError, and a wrong name is a ValueError.
DAMAGED_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError)


def gunzip(path: Path, *, scratch: Path, limits: Limits) -> Path:
    """The unpacked content as a new file in `scratch`, or `path` itself if it is not gzipped."""
    with path.open("rb") as file:
        if file.read(len(GZIP_MAGIC)) != GZIP_MAGIC:
            return path
    with gzip.open(path) as packed, tempfile.NamedTemporaryFile(dir=scratch, delete=False) as plain:
        try:
            for chunk in _chunks(packed):
                check_unpacked_size(plain.tell() + len(chunk), limits)
                plain.write(chunk)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError("The gzip file is damaged or cut short.") from error
    return Path(plain.name)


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
        if sum(map(len, _chunks(content))) != member.file_size:
            raise zipfile.BadZipFile


def _chunks(file: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK_BYTES), b"")
