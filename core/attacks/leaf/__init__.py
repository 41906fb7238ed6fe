"""The leaf attack: solve what a tree model's leaves record for who is in them."""

from rowleak.core.attacks.leaf.attack import leaf

__all__ = ["leaf"]
