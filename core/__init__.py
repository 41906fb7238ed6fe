"""The attacks and their statistics, on arrays and data frames."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rowleak.core.registry import ATTACKS

if TYPE_CHECKING:
    from rowleak.core.auditing import Audit, audit

__all__ = ["ATTACKS", "Audit", "audit"]


def __getattr__(name: str) -> Any:
    """Loads the audit on first use, so that the API can import the result types alone."""
    if name not in __all__:
        raise AttributeError(f"module 'rowleak.core' has no attribute {name!r}")
    return getattr(import_module("rowleak.core.auditing"), name)
