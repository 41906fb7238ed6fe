"""How much a reader may take from a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Each is the setting `ROWLEAK_<NAME>`, which a refusal names."""

    max_unpacked_bytes: int
    max_rows: int
    max_columns: int
