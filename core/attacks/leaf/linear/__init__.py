"""Expectation propagation, for linear equations in the rows' memberships."""

from rowleak.core.attacks.leaf.linear.equations import Equations, stack
from rowleak.core.attacks.leaf.linear.expectation import Solution
from rowleak.core.attacks.leaf.linear.rows import solve

__all__ = ["Equations", "Solution", "solve", "stack"]
