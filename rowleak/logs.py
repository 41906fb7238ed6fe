"""One JSON object a line, on standard error, with nothing of a table in it."""

import logging
import sys
import threading
import traceback
from collections.abc import Iterator

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter

from rowleak.errors import RowleakError

# Our own messages hold no cell, and the queue's libraries and the HTTP server see none.
QUOTED_LOGGERS = ("rowleak", "celery", "kombu", "uvicorn")


def configure_logging(level: int = logging.INFO) -> None:
    """Send this process's logs, warnings and uncaught exceptions through one filter."""
    handler = logging.StreamHandler()
    handler.addFilter(_redact)
    handler.setFormatter(
        JsonFormatter(
            ["level", "name", "message"],
            rename_fields={"name": "logger"},
            reserved_attrs=[*RESERVED_ATTRS, "color_message", "data"],
            timestamp="time",
        )
    )
    # Libraries log URLs at INFO, and a webhook's URL can hold a token.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("rowleak").setLevel(level)
    logging.captureWarnings(True)
    sys.excepthook = lambda kind, error, trace: log_crash(error)
    threading.excepthook = lambda crash: log_crash(crash.exc_value)


def log_crash(error: BaseException | None) -> None:
    """In place of Python's traceback, which ends in the exception's text."""
    logging.getLogger(__name__).error("stopped by an unexpected error", exc_info=error)


def describe_exception(error: BaseException) -> dict[str, object]:
    """Its type and where it was raised. Its text too, if of a kind that quotes no cell."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "exception": type(error).__name__,
        **({"error": str(error)} if isinstance(error, RowleakError | ImportError) else {}),
        "stack": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames[-12:]],
    }


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception, and then each that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _redact(record: logging.LogRecord) -> bool:
    """Replace any text that may quote a cell by the place that it came from."""
    if record.name == "py.warnings":
        # "file:line: Category: text"
        record.msg, record.args = ": ".join(record.getMessage().split(": ")[:2]), ()
    elif record.name.partition(".")[0] not in QUOTED_LOGGERS:
        record.msg, record.args = f"logged at {record.pathname}:{record.lineno}", ()
    if record.exc_info and record.exc_info[1]:
        vars(record).update(describe_exception(record.exc_info[1]))
    vars(record).update(level=record.levelname.lower(), exc_info=None, exc_text=None)
    return True
