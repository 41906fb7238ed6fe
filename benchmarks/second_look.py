"""What a second look adds on long tables: `python -m benchmarks.second_look [WORD ...]`.

Each case is one default audit. A WORD picks the cases whose names hold it.
"""

import sys
import time
from unittest.mock import patch

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier

from benchmarks.speed.cases import LABEL, numbers
from rowleak.core import audit
from rowleak.core.assessments import membership


def booster(**settings):
    return LGBMClassifier(verbose=-1, **settings)


def forest(**settings):
    return RandomForestClassifier(n_jobs=-1, random_state=0, max_samples=0.2, **settings)


CASES = {
    "100,000 rows, 300 trees of 4 leaves": (100_000, booster(n_estimators=300, num_leaves=4)),
    "100,000 rows, 100 trees of 8 leaves": (100_000, booster(num_leaves=8)),
    "100,000 rows, forest of depth 6": (100_000, forest(max_depth=6)),
    "a million rows, default LightGBM": (1_000_000, booster()),
    "a million rows, 100 trees of 127 leaves": (1_000_000, booster(num_leaves=127)),
}


def looks_at(rows, model):
    """The audit's result, and each look at membership with the seconds that had passed."""
    table = numbers(rows).assign(member=np.arange(rows) < rows * 4 // 5)
    train = table[table.member]
    model.fit(train.drop(columns=[LABEL, "member"]), train[LABEL])
    looks, assess, started = [], membership.assess, time.perf_counter()

    def watched(case):
        looks.append((assess(case), time.perf_counter() - started))
        return looks[-1][0]

    with patch.object(membership, "assess", watched):
        return audit(model, table, label_column=LABEL, member_column="member").result, looks


def described(outcome, seconds):
    attacks = outcome.fields["attacks"]
    best = attacks[outcome.fields["strongest_attack"]]
    leaf = attacks["leaf"].parameters if "leaf" in attacks else {}
    work = " / ".join(str(leaf.get(name, "")) for name in ("trees_read", "equations", "sweeps"))
    power = f"{best.auc:.3f} / {best.tpr_at_1pct_fpr:.3f}"
    return work, power, outcome.verdicts["file"].risk, f"{seconds:.0f}"


def main():
    print("| Case | Look | Trees / equations / sweeps | Power | Risk | Wall s so far | Cut |")
    for name, case in CASES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            result, looks = looks_at(*case)
            cut = ", ".join(result.parameters.get("cut_to_fit", {}).get("membership", ()))
            stretch = result.parameters.get("second_look", {}).get("shares_times")
            for which, look in zip(("First", f"Second, at {stretch} times"), looks, strict=False):
                print("|", " | ".join([name, which, *described(*look), cut]), "|", flush=True)


if __name__ == "__main__":
    main()
