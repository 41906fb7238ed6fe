"""The result's former place, kept until its importers have moved to `rowleak.core`."""

from rowleak.core.registry import Access
from rowleak.core.result import AttackResult, Breakdown, OverallVerdict, Result
from rowleak.core.result import AttackResult as Figures
from rowleak.core.thresholds import Risk

__all__ = ["Access", "AttackResult", "Breakdown", "Figures", "OverallVerdict", "Result", "Risk"]
