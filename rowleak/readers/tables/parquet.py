"""Parquet."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rowleak.errors import TableError
from rowleak.readers.archives import check_unpacked_size
from rowleak.readers.tables.arrays import NUMBER_BYTES, batch_rows, plain_array
from rowleak.readers.tables.types import Batch, OpenTable, ReadOptions

STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def open_parquet(path: Path, options: ReadOptions) -> OpenTable:
    """A Parquet file, which is held to the limits before its rows are loaded."""
    with _readable(), pq.ParquetFile(path) as file:
        metadata, names = file.metadata, file.schema_arrow.names
        types = file.schema_arrow.types
        flat = [column.path for column in file.schema if column.path == column.name]
    options.check_size(rows=metadata.num_rows, columns=len(names))
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    check_unpacked_size(sum(group.total_byte_size for group in groups), options.limits)
    check_unpacked_size(metadata.num_rows * len(names) * NUMBER_BYTES, options.limits)

    def batches() -> Iterator[Batch]:
        size = 0
        # Text is read as codes, so that its size is known before a repeated value is spelt out.
        with (
            _readable(),
            pq.ParquetFile(path, read_dictionary=flat, pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(batch_rows(len(names)), use_threads=False):
                batch.validate(full=True)
                size += sum(map(_spelt_out_bytes, batch.columns))
                check_unpacked_size(size, options.limits)
                yield [
                    plain_array(array, name, options)
                    for array, name in zip(batch.columns, names, strict=True)
                ]

    dates = {
        at: one.to_pandas_dtype() for at, one in enumerate(types) if pa.types.is_timestamp(one)
    }
    return OpenTable(names, batches, {"format": "parquet"}, decimal_mark=".", date_types=dates)


def _spelt_out_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and array.dictionary.type in STRINGS:
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    return int(array.nbytes)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError):
        raise TableError("The Parquet file is damaged, encrypted or cut short.") from None
