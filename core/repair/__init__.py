"""Repair: a replacement model with a proven ceiling on every attack."""

from rowleak.core.repair.repairing import Repaired, repair

__all__ = ["Repaired", "repair"]
