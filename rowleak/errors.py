"""Every error that rowleak raises on purpose.

A message is read by people who may not see per-row data, so it names columns and rows and never
quotes a feature's or an id's value.
"""

from collections.abc import Mapping, Sequence
from typing import Any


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
    """A table cannot be read, or is ambiguous."""

    code = "invalid_table"


class ModelError(InputError):
    """A model file cannot be read or run."""

    code = "invalid_model"


class CannotRunError(ModelError):
    """A model is sound, but gives no single answer for a row here. Its file can be searched."""


class MismatchError(InputError):
    """The model and the table are each readable, but do not belong together."""

    code = "model_table_mismatch"


class LimitError(InputError):
    """An input or a job is past a stated limit."""

    code = "limit_exceeded"


class MissingLibraryError(RowleakError):
    """An optional library is needed, and is not installed."""

    code = "missing_library"

    def __init__(self, package: str, *, purpose: str) -> None:
        super().__init__(f"{purpose} needs {package}. Install it with: pip install {package}")


class NotApplicableError(RowleakError):
    """An attack cannot run on this model. The message says why, and what would let it run."""

    code = "not_applicable"


class OverBudgetError(NotApplicableError):
    """An attack applies to this model, but cannot run in its share of the time budget."""

    code = "over_budget"


class NeedsExtraError(NotApplicableError):
    """Some work applies to this model, but needs an extra that is not installed."""

    code = "missing_library"

    def __init__(self, extra: str, *, purpose: str) -> None:
        super().__init__(f"{purpose} needs the {extra} extra. Install it with: pip install {extra}")


class EndpointError(RowleakError):
    """A deployed model did not give usable answers."""

    code = "endpoint_failed"


class AuthenticationError(RowleakError):
    """The key is missing, unknown or revoked."""

    code = "unauthorized"


class ForbiddenError(RowleakError):
    """The key lacks the scope."""

    code = "forbidden"


class NotFoundError(RowleakError):
    """There is no such thing in the key's project."""

    code = "not_found"


class ConflictError(RowleakError):
    """The present state does not allow it."""

    code = "conflict"


class QueueFullError(RowleakError):
    """The project has too many queued jobs."""

    code = "queue_full"


class UnavailableError(RowleakError):
    """The database, the storage or the server itself did not answer. A retry may work."""

    code = "unavailable"


class AuditFailedError(RowleakError):
    """A job ended with no result. Its code is that of the job's error."""


# The HTTP status of each kind of error, the most specific first.
STATUSES: dict[type[RowleakError], int] = {
    AuthenticationError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    LimitError: 413,
    InputError: 422,
    QueueFullError: 429,
    UnavailableError: 503,
}

# By the type of pydantic's error, whose own words are about its classes.
LIMITS = {
    "too_long": "give at most {max_length:,}",
    "too_short": "give at least {min_length:,}",
    "string_too_long": "use at most {max_length:,} characters",
    "greater_than": "give a number above {gt:,}",
    "greater_than_equal": "give a number of at least {ge:,}",
    "less_than": "give a number below {lt:,}",
    "less_than_equal": "give a number of at most {le:,}",
}


def row_name(row: int) -> str:
    """Name a row by the number that its score carries."""
    return f"data row {row} (counting from 0)"


def describe_invalid(problems: Sequence[Mapping[str, Any]]) -> str:
    """Word pydantic's validation errors for people, naming each field and quoting no value."""

    def describe(problem: Mapping[str, Any]) -> str:
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            return f"{field}: there is no such field"
        text = problem["msg"].removeprefix("Value error, ").removesuffix(".")
        if problem["type"] in LIMITS:
            text = LIMITS[problem["type"]].format(**problem["ctx"])
        return f"{field}: {text}" if field and problem["type"] != "json_invalid" else text

    return "; ".join(map(describe, problems[:10])) + "."
