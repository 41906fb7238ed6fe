"""Attack the learner with a planted worst-case row, and bound μ from below.

python -m benchmarks.repair.planted [TRAININGS]

The row has an extreme label and a category of its own, so it is alone in a leaf of every tree. The
attacker knows all other rows, holds the file, and reads how far the trees moved that leaf. Half of
the trainings have the row. The bound must stay under μ, and pass it when the noise is cut.
"""

import sys

import lightgbm
import numpy as np
import pandas as pd

from rowleak.core.repair import noise
from rowleak.core.repair.boosting import train
from rowleak.core.repair.budget import Budget
from rowleak.core.repair.text import write
from rowleak.core.statistics import bounds
from rowleak.core.statistics.curve import Curve
from rowleak.core.statistics.privacy import separation
from rowleak.core.thresholds import AUC

MU, OTHERS, ALPHA = 0.74, 600, 0.01
# The labels of the other rows, the planted label, and how many rows the planted person has.
CASES = {
    "row": (np.arange(OTHERS) % 4 // 3, 1, 1),
    "regression": (np.linspace(1, 4, OTHERS), 1e30, 1),
    "person": (np.arange(OTHERS) % 4 // 3, 1, 50),
}


def evidence(case: str, planted: bool, sampler: noise.Sampler) -> float:
    labels, extreme, rows = CASES[case]
    rows *= planted
    features = pd.DataFrame({"x": ["common"] * OTHERS + ["planted"] * rows})
    people = np.minimum(np.arange(OTHERS + rows), OTHERS) if case == "person" else None
    budget = Budget(MU, people, sampler, np.random.default_rng())
    label = pd.Series([*labels, *[extreme] * rows])
    model = train(features, label, budget, np.random.default_rng(), classifies=case != "regression")
    booster = lightgbm.Booster(model_str=write(model))
    # Past the first tree, which holds the starting score.
    return booster.predict(np.array([[np.nan]]), raw_score=True, start_iteration=1).item()


def quartered(sums: noise.Wholes, deviation: float) -> noise.Wholes:
    return noise.secure(sums, deviation / 4)


def measure(case: str, trainings: int, sampler: noise.Sampler) -> float:
    planted = np.arange(trainings) % 2 == 1
    curve = Curve.of(np.array([evidence(case, each, sampler) for each in planted]), planted)
    least = separation(AUC, bounds.auc(curve).lower(ALPHA))
    print(
        f"{case}, {sampler.__name__} noise, {trainings:,} trainings: AUC {curve.auc:.3f}, "
        f"μ about {separation(AUC, curve.auc):.2f} and at least {least:.2f}",
        flush=True,
    )
    return least


def main() -> None:
    trainings = int(sys.argv[1]) if sys.argv[1:] else 2000
    for case in CASES:
        if measure(case, trainings if case == "row" else trainings // 8, noise.secure) > MU:
            sys.exit(f"The attack beat μ = {MU}.")
        if measure(case, max(trainings // 20, 60), quartered) <= MU:
            sys.exit("The attack missed a quarter of the noise.")


if __name__ == "__main__":
    main()
