"""Train the private model on the members' rows, with every step paid for from one budget."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rowleak.core.repair import noise
from rowleak.core.repair.boosting import PrivateModel, train
from rowleak.core.repair.budget import Budget
from rowleak.core.repair.copies import without_copies
from rowleak.core.repair.dummies import refuse_rare_flags
from rowleak.core.repair.near_copies import refuse_near_copies
from rowleak.core.repair.rows import TrainingRows


def train_privately(
    rows: TrainingRows,
    mu: float,
    *,
    classifies: bool,
    sampler: noise.Sampler | None = None,
    generator: Callable[[], np.random.Generator] = np.random.default_rng,
    **settings: Any,
) -> tuple[PrivateModel, int]:
    """The model, and how many rows were left out as copies. That count is not private.

    `generator` makes the random generators for everything but the noise. They must be independent
    of the job's seed and of each other. Only tests replace it or `sampler`. `settings` go to
    `boosting.train`.
    """
    kept = without_copies(rows, classifies=classifies)
    refuse_near_copies(kept, classifies=classifies)
    refuse_rare_flags(kept.features[list(kept.flags)], kept.people)
    budget = Budget(mu, kept.people, sampler or noise.secure, generator())
    model = train(kept.features, kept.label, budget, generator(), classifies=classifies, **settings)
    return model, len(rows.label) - len(kept.label)
