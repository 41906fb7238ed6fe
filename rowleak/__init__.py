"""Find out whether a model gives away who was in its training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rowleak.client import AuditResult, Client
    from rowleak.local import audit

__all__ = ["AuditResult", "Client", "audit"]

# Loaded on first use, so that the API never imports a model library.
_HOMES = {"AuditResult": "rowleak.client", "Client": "rowleak.client", "audit": "rowleak.local"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rowleak' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
