"""Sizes the attack from the table and the time allowed, never from a clock."""

from dataclasses import dataclass

# More sweeps than fit in this time add little, so a larger budget is used only in part.
USEFUL_SOLVING_SECONDS = 30.0
# With less time than this, under 6,600 equations are solved together, where memory allows 10,000.
LEAST_SOLVING_SECONDS = 10.0
# Ten rounds of a booster show about half the advantage that a hundred do.
LEAST_TREES = 10
# The largest order of the dense Cholesky factor, which takes 4 bytes times its square.
LARGEST_SIDE = 10_000
MOST_ENTRIES = 12_000_000
# Rows times trees whose messages are kept for later sweeps, at about 40 bytes each.
MOST_KEPT = 12_000_000


@dataclass(frozen=True)
class LeafBudget:
    """How much of one tree model is read and solved."""

    trees: int
    trees_kept: int
    # Non-zero coefficients over all equations.
    entries: int
    # The most equations, or unknowns if they are fewer, that can be solved together.
    side: int
    solving_seconds: float
    # For undoing subsampling, half to search for the draws and half to solve again with them.
    drawing_seconds: float
    # Whether work that is cut to this budget is too little to support a low verdict.
    is_short: bool

    @classmethod
    def of(cls, *, rows: int, seconds: float, models: int = 1) -> "LeafBudget":
        """The budget of each of `models` tree models, which are solved one after another."""
        seconds /= models
        solving = max(min(0.5 * seconds, USEFUL_SOLVING_SECONDS), 0.1 * seconds)
        trees = max(int(0.4 * seconds / (3e-3 + 1.5e-6 * rows)), 1)
        return cls(
            trees=trees,
            trees_kept=max(MOST_KEPT // rows, 1),
            entries=int(min(max(4e5 * solving, 1e5), MOST_ENTRIES)),
            # One factorisation takes 7e-12 s times the cube of its side. Leave room for several.
            side=int(min(max((solving / 5 / 7e-12) ** (1 / 3), 500), LARGEST_SIDE)),
            solving_seconds=solving,
            drawing_seconds=min(solving, 0.2 * seconds),
            is_short=solving < LEAST_SOLVING_SECONDS or trees < LEAST_TREES,
        )
