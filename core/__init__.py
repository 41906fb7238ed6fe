"""The attacks and their statistics, on arrays and data frames."""

from rowleak.core.audit import Audit, audit
from rowleak.core.registry import ATTACKS

__all__ = ["ATTACKS", "Audit", "audit"]
