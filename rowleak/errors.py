"""Every error that rowleak raises on purpose.

A message is read by people who may not see per-row data, so it names columns and rows and never
quotes a feature's or an id's value.
"""


class RowleakError(Exception):
    """An error with a stable `code` for programs and a `message` for people."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        if code is not None:
            self.code = code


class InputError(RowleakError, ValueError):
    """The request, the table or the model cannot be used as given."""

    code = "invalid_input"


class TableError(InputError):
    code = "invalid_table"


class ModelError(InputError):
    code = "invalid_model"


class MismatchError(InputError):
    """The model and the table are each readable, but do not belong together."""

    code = "model_table_mismatch"


class LimitError(InputError):
    code = "limit_exceeded"


class MissingLibraryError(RowleakError):
    code = "missing_library"

    def __init__(self, package: str, *, purpose: str) -> None:
        super().__init__(f"{purpose} needs {package}. Install it with: pip install {package}")


class NotApplicableError(RowleakError):
    """An attack cannot run on this model. The message says why, and what would let it run."""

    code = "not_applicable"


class EndpointError(RowleakError):
    code = "endpoint_failed"


class AuthenticationError(RowleakError):
    code = "unauthorized"


class ForbiddenError(RowleakError):
    code = "forbidden"


class NotFoundError(RowleakError):
    code = "not_found"


class ConflictError(RowleakError):
    code = "conflict"


class QueueFullError(RowleakError):
    code = "queue_full"


class UnavailableError(RowleakError):
    """The database, the storage or the server itself did not answer. A retry may work."""

    code = "unavailable"


def row_name(row: int) -> str:
    """Name a row by the number that its score carries."""
    return f"data row {row} (counting from 0)"
