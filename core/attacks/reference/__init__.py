"""The `reference` attack: compare each row with itself, in models trained with and without it."""

from rowleak.core.attacks.reference.attack import reference

__all__ = ["reference"]
