"""Uploaded files, each stored under its SHA-256, in a folder or an S3 bucket."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from rowleak.errors import InputError, MissingLibraryError, UnavailableError
from rowleak.settings import Settings

CHUNK_BYTES = 8 * 2**20
# Pruning touches no other name, in case the folder or the bucket is shared.
OUR_NAMES = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]{32}\.part)?")


class Blobs:
    def __init__(self, settings: Settings) -> None:
        url = settings.storage_url or str(settings.folder("files"))
        try:
            self._files, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        except ImportError as error:
            raise MissingLibraryError("s3fs", purpose="S3 storage") from error
        except ValueError as error:
            raise InputError(f"ROWLEAK_STORAGE_URL: {error}", code="invalid_setting") from error
        self._local = isinstance(self._files, LocalFileSystem)

    def put(self, source: BinaryIO) -> tuple[str, int]:
        """Store a seekable stream, and return its hash and size."""
        source.seek(0)
        sha256 = hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]
        size = source.seek(0, 2)
        source.seek(0)
        with _as_unavailable("refused the file"):
            if self._local:
                self._put_in_folder(source, sha256)
            else:
                # An object appears only once its upload is complete.
                with self._files.open(self._path(sha256), "wb", block_size=CHUNK_BYTES) as target:
                    shutil.copyfileobj(source, target, CHUNK_BYTES)
        return sha256, size

    def _put_in_folder(self, source: BinaryIO, sha256: str) -> None:
        Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = Path(self._path(f"{sha256}.{uuid.uuid4().hex}.part"))
        try:
            draft.touch(mode=0o600)
            with draft.open("wb") as target:
                shutil.copyfileobj(source, target, CHUNK_BYTES)
                target.flush()
                os.fsync(target.fileno())
            draft.replace(self._path(sha256))
        finally:
            draft.unlink(missing_ok=True)

    def exists(self, sha256: str) -> bool:
        with _as_unavailable("did not answer"):
            return bool(self._files.exists(self._path(sha256)))

    def fetch(self, sha256: str, folder: Path) -> Path:
        """A local path that holds the file: where it is, or a copy in `folder`."""
        with _as_unavailable("could not supply a file"):
            if self._local:
                return Path(self._path(sha256)).resolve(strict=True)
            self._files.get_file(self._path(sha256), str(folder / sha256))
        return folder / sha256

    def remove(self, name: str) -> None:
        with _as_unavailable("refused to delete a file"), suppress(FileNotFoundError):
            self._files.rm_file(self._path(name))

    def names(self) -> list[str]:
        """Every stored file, unfinished ones included."""
        with _as_unavailable("did not answer"):
            names = [Path(path).name for path in self._files.find(self._root, maxdepth=1)]
        return [name for name in names if OUR_NAMES.fullmatch(name)]

    def modified(self, name: str) -> datetime:
        with _as_unavailable("did not answer"):
            modified: datetime = self._files.modified(self._path(name))
        return modified

    def _path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"


@contextmanager
def _as_unavailable(what: str) -> Iterator[None]:
    try:
        yield
    # Each storage library has errors of its own, with no common base.
    except Exception as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise UnavailableError(
            f"The file storage {what} ({cause}).", code="storage_unavailable"
        ) from error
