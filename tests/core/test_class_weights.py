"""Class weights need no column: the true members pass the checks, and a refit still does not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesClassifier
from sklearn.tree import DecisionTreeClassifier

from rowleak.core import audit

RNG = np.random.default_rng(0)
# With rare flags, many extra trees cannot split their root.
X = pd.DataFrame(RNG.random((800, 6)) < [0.5, 0.4, 0.3, 0.02, 0.02, 0.02], dtype=float).add_prefix(
    "x"
)
X["age"] = RNG.normal(size=800)
Y = (X.x0 + X.age + RNG.normal(size=800) > 1.5).astype(int)
MEMBER = np.arange(800) < 400


def boosted(class_weight):
    return AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=3, class_weight=class_weight),
        n_estimators=10,
        random_state=0,
    )


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        ExtraTreesClassifier(
            20, class_weight="balanced", min_samples_leaf=20, max_features=1, random_state=0
        ),
        boosted("balanced"),
        boosted({1: 5}),
    ],
)
def test_only_the_true_members_add_up(model, refit):
    model.fit(X[MEMBER | refit], Y[MEMBER | refit])
    table = X.assign(y=Y, member=MEMBER)
    result = audit(
        model, table, label_column="y", member_column="member", attacks=["error_sort"]
    ).result
    # A refit fails the check, or is recognised and gives way to a twin.
    passed = {one.name for one in result.checks if one.passed}
    assert ("trained_on_members" in passed) != refit
