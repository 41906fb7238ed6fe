"""A job's scores as a file, streamed in batches."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from fastapi.responses import StreamingResponse

from rowleak.backend import Backend
from rowleak.store import scores

Format = Literal["csv", "parquet"]
MEDIA_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
# What a spreadsheet takes for the start of a formula, and the apostrophe that escapes it. Where the
# list separator is a semicolon, a cell can also start after one, or after a tab or a line break.
FORMULA_START = r"""(^|[;\t\r\n])([\s"]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]|')"""


def export(backend: Backend, job_id: str, attack: str | None, format: Format) -> StreamingResponse:
    with backend.database.read() as session:
        score_set = scores.find_set(session, job_id, attack)
    batches = scores.batches(backend.database, score_set)
    if format == "csv":
        chunks = _encode(map(_defuse, batches), pyarrow.csv.CSVWriter)
    else:
        chunks = _encode(batches, pyarrow.parquet.ParquetWriter)
    disposition = f'attachment; filename="{job_id}-{score_set.attack}.{format}"'
    return StreamingResponse(
        chunks, media_type=MEDIA_TYPES[format], headers={"Content-Disposition": disposition}
    )


def _defuse(batch: pa.RecordBatch) -> pa.RecordBatch:
    ids = pc.replace_substring_regex(batch["row_id"], FORMULA_START, r"\1'\2")
    return batch.set_column(batch.schema.get_field_index("row_id"), "row_id", ids)


def _encode(batches: Iterable[pa.RecordBatch], writer_type: Callable[..., Any]) -> Iterator[bytes]:
    sink = io.BytesIO()

    def drain() -> bytes:
        chunk = sink.getvalue()
        sink.seek(0)
        sink.truncate()
        return chunk

    with writer_type(sink, scores.SCHEMA) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield drain()
    yield drain()
