"""The attacks and their statistics, on arrays and data frames."""

from rowleak.core.audit import ATTACKS, Audit, audit

__all__ = ["ATTACKS", "Audit", "audit"]
