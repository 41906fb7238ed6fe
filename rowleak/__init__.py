"""Find out whether a model gives away who was in its training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rowleak.client import AuditResult, Client, Gate
    from rowleak.core.models.recipe import Recipe
    from rowleak.local import audit, repair

__all__ = ["AuditResult", "Client", "Gate", "Recipe", "audit", "repair"]

# Loaded on first use, so that the API never imports a model library.
_HOMES = {
    **dict.fromkeys(("AuditResult", "Client", "Gate"), "rowleak.client"),
    **dict.fromkeys(("audit", "repair"), "rowleak.local"),
    "Recipe": "rowleak.core.models.recipe",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rowleak' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
