"""How much a reader may take from a file."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rowleak.settings import Settings


@dataclass(frozen=True)
class Limits:
    """Each is the setting `ROWLEAK_<NAME>`, which a refusal names."""

    max_unpacked_bytes: int
    max_rows: int
    max_columns: int

    @classmethod
    def of(cls, settings: "Settings") -> "Limits":
        """The limits that the settings give."""
        return cls(settings.max_unpacked_bytes, settings.max_rows, settings.max_columns)
