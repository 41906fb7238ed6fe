"""Saving reports and scores. Both can name people, so only their owner may read the files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from rowleak.cli.terminal import printable
from rowleak.client import Client


def save_report(client: Client, job_id: str, path: Path) -> None:
    with _replacing(path) as file:
        file.write(client.report(job_id).encode())


def save_scores(client: Client, job_id: str, path: Path, *, attack: str | None = None) -> None:
    format = "parquet" if path.suffix.lower() == ".parquet" else "csv"
    with _replacing(path) as file:
        client.download_scores(job_id, file, format=format, attack=attack)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A download that breaks off leaves no short file, and spoils no earlier one."""
    if path.exists() and not path.is_file():
        # Such as /dev/stdout, which must be written to and not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / "draft"
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
        draft.replace(target)
    click.echo(f"Wrote {printable(str(path))}", err=True)
