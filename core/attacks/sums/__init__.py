"""Means, variances, counts and coefficients as equations in the rows' memberships."""

from rowleak.core.attacks.sums.attack import sums

__all__ = ["sums"]
