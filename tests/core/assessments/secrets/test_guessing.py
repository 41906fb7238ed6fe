"""The attack on a secret: its power, its honesty, and the columns and models that it takes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from rowleak.core.assessments.secrets.guessing import guess
from rowleak.core.assessments.secrets.imputer import assign_folds
from rowleak.core.assessments.secrets.values import read_values
from rowleak.core.attacks.interface import Context
from rowleak.core.models import adapt
from rowleak.core.models.model import Predictions, Wrapper
from rowleak.core.table.alternatives import Alternatives
from rowleak.core.table.prepared import prepare

ROWS = 600
MEMBER = np.arange(ROWS) < ROWS // 2
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(ROWS, 3)), columns=["a", "b", "income"]).assign(
    flag=RANDOM.random(ROWS) < 0.4, kind=RANDOM.choice(["asthma", "gout", "flu", None], ROWS)
)
AMOUNT = TABLE.a + TABLE.income + TABLE.flag + TABLE.kind.isna() + RANDOM.normal(size=ROWS)
LABEL = (AMOUNT > 0.6) * 1


def fitted(estimator, label=LABEL):
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    return adapt(make_pipeline(encoder, estimator).fit(TABLE[MEMBER], label[MEMBER]))


@pytest.fixture(scope="module")
def forest():
    return fitted(RandomForestClassifier(40, random_state=0))


def attack(model, column, table=TABLE, label=LABEL, seconds=300):
    """The guesses, in the table's order."""
    prepared = prepare(model, table, label, member=None, member_count=ROWS // 2, seed=0)
    found, back = guess(prepared.evidence, column, Context(0, seconds)), np.argsort(prepared.rows)
    by_access = {access: beliefs[back] for access, beliefs in found.by_access.items()}
    return replace(found, truth=found.truth[back], imputer=found.imputer[back], by_access=by_access)


def right(found, access):
    return found.by_access[access].argmax(axis=1) == found.truth


@pytest.mark.parametrize(
    ("column", "least"), [(None, 0.97), ("flag", 0.97), ("kind", 0.9), ("income", 0.7)]
)
def test_a_forest_gives_away_its_members_values(forest, column, least):
    found = attack(forest, column)
    assert right(found, "file")[MEMBER].mean() >= least
    assert right(found, "file")[~MEMBER].mean() < least - 0.15
    assert right(found, "file")[found.by_access["file"].max(axis=1) >= 0.9].mean() >= 0.9
    assert not found.gaps
    for beliefs in (found.imputer, *found.by_access.values()):
        assert np.allclose(beliefs.sum(axis=1), 1)


@pytest.mark.parametrize(("column", "least"), [("flag", 0.97), ("income", 0.7)])
def test_a_booster_gives_away_its_members_values(column, least, monkeypatch):
    # The work is planned for this budget, and a busy machine must not stop it.
    monkeypatch.setattr("rowleak.core.attacks.running.LEAST_SECONDS", 300)
    found = attack(fitted(LGBMClassifier(verbose=-1, n_jobs=1)), column, seconds=40)
    assert right(found, "file")[MEMBER].mean() >= least


def test_a_forests_seeds_sharpen_the_attack():
    table = TABLE.assign(kind=pd.factorize(TABLE.kind)[0])
    estimator = RandomForestRegressor(30, min_samples_leaf=4, random_state=0)
    estimator.fit(table[MEMBER], AMOUNT[MEMBER])

    def accuracy():
        return right(attack(adapt(estimator), "kind", table, AMOUNT), "file")[MEMBER].mean()

    seeded = accuracy()
    for tree in estimator.estimators_:
        tree.random_state = 0
    assert seeded > accuracy()


def test_stored_rows_give_away_a_number_that_was_never_tried():
    found = attack(fitted(KNeighborsClassifier()), "income")
    assert right(found, "file")[MEMBER].mean() > 0.9
    assert "5 ranges" in found.notes[0]


def test_a_regressor_gives_away_its_label():
    model = fitted(RandomForestRegressor(30, random_state=0), AMOUNT)
    hits = right(attack(model, None, label=AMOUNT), "file")
    assert hits[MEMBER].mean() > hits[~MEMBER].mean() + 0.2


def test_prediction_columns_give_away_the_label(forest):
    answers = Predictions("probabilities", forest.predict(TABLE).values, (0, 1))
    found = attack(answers, None, table=TABLE[[]])
    assert list(found.by_access) == ["query"]
    assert right(found, "query")[MEMBER].mean() > 0.97


def test_an_endpoint_is_asked_once_for_each_row_and_value(forest):
    asked = []

    class Endpoint(Wrapper):
        def predict(self, features):
            asked.append(len(features))
            return super().predict(features)

    endpoint = Endpoint(forest)
    endpoint.has_file = False
    assert list(attack(endpoint, "kind").by_access) == ["query"]
    assert [size for size in asked if size != ROWS] == [4 * ROWS]


@pytest.mark.parametrize(
    ("column", "labelled"), [("flag", True), ("flag", False), (None, True), ("income", True)]
)
def test_changed_cells_are_not_carried_into_the_guesses(forest, column, labelled):
    cells = np.random.default_rng(1).permutation(LABEL if column is None else TABLE[column])
    table = TABLE if column is None else TABLE.assign(**{column: cells})
    label = pd.Series(cells) if column is None else LABEL if labelled else None
    found = attack(forest, column, table, label)
    chance = np.bincount(found.truth).max() / ROWS
    for access in found.by_access:
        assert right(found, access).mean() < chance + 3 * 0.5 / ROWS**0.5


def test_a_persons_own_cell_changes_neither_the_imputer_nor_the_guess(forest):
    before = attack(forest, "flag")
    for row in (0, ROWS - 1):
        after = attack(forest, "flag", TABLE.assign(flag=TABLE.flag ^ (TABLE.index == row)))
        assert after.truth[row] != before.truth[row]
        assert np.array_equal(after.imputer[row], before.imputer[row])
        for access, beliefs in before.by_access.items():
            assert np.allclose(after.by_access[access][row], beliefs[row], atol=0.02)


def test_a_persons_rows_and_their_copies_share_a_fold():
    folds = assign_folds(np.array([0, 1, 1, 2, 3, 4]), np.array([0, 0, 1, 2, 1, 3]))
    assert len({*folds[[0, 1, 2, 4]]}) == 1
    assert len({*folds}) == 3


def test_too_small_a_budget_is_a_gap(forest):
    assert set(attack(forest, "income", seconds=0.5).gaps) == {"query", "file"}


def test_an_attack_that_fails_is_a_gap(forest):
    class Broken(Wrapper):
        def leaves(self, features, labels):
            raise RuntimeError

    gaps = attack(Broken(forest), "flag").gaps
    assert list(gaps) == ["file"]
    assert "RuntimeError" in gaps["file"]


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (pd.Series([7] * 50), 1),
        (pd.Series([True, False, None] * 20, dtype="boolean"), 3),
        (pd.Series(["x", "y", None] * 20, dtype="category"), 3),
        (pd.Series([*range(100), None]), 6),
        (pd.Series([0] * 900 + [*range(1, 101)]), 5),
        (pd.Series([str(number) for number in range(100)]), 5),
        (pd.Series(pd.date_range("2020", periods=100)), 5),
        (pd.Series([f"town {number}" for number in range(100)]), 12),
    ],
)
def test_any_column_becomes_a_few_values(cells, count):
    values, chosen = read_values(cells, most=20, are_classes=False)
    assert values.count == len({*values.reported_as[chosen]}) == count
    assert values.tried.dtype == cells.dtype
    assert values.tried.isna().any() == cells.isna().any()
    assert "town" not in " ".join(values.notes)


def test_at_most_one_candidate_is_a_member():
    chances, ratios = np.array([0.1, 0.3, 0.2]), np.array([60.0, 62.0, -1.0])
    found = expit(Alternatives(np.zeros(3, int), chances).exclusive(logit(chances) + ratios))
    weights = chances * np.exp(ratios)
    assert np.allclose(found, weights / (weights.sum() + 1 - chances.sum()))
