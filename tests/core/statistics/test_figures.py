from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr, ndtri
from sklearn.metrics import roc_auc_score, roc_curve

from rowleak.core.statistics.curve import Curve
from rowleak.core.statistics.figures import Figures
from rowleak.core.thresholds import AUC, TPR, TPR_STRICT


def figures(scores, member, copies=None):
    curve = Curve.of(np.array(scores, float), np.array(member, bool), copies)
    return Figures(curve, (AUC, TPR, TPR_STRICT)).full()


def samples(most):
    rows = st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=2, max_size=most)
    return rows.filter(lambda each: len({member for _, member in each}) == 2)


@given(samples(6))
def test_fair_accuracy_is_the_mean_over_all_tie_orders(rows):
    count = sum(member for _, member in rows)
    hits = [
        (place < count) == member
        for order in permutations(rows)
        for place, (_, member) in enumerate(sorted(order, key=lambda row: -row[0]))
    ]
    assert figures(*zip(*rows, strict=True))["accuracy"] == pytest.approx(np.mean(hits))


@given(samples(40), st.randoms())
def test_row_order_changes_no_figure(rows, random):
    shuffled = random.sample(rows, len(rows))
    assert figures(*zip(*rows, strict=True)) == figures(*zip(*shuffled, strict=True))


@given(
    st.integers(0, 10**6),
    st.integers(1, 1500),
    st.integers(1, 1500),
    st.integers(-1, 3),
    st.floats(-3, 6),
)
def test_figures_agree_with_scikit_learn_and_lie_in_their_intervals(
    seed, members, others, digits, gap
):
    member = np.arange(members + others) < members
    scores = (np.random.default_rng(seed).normal(size=len(member)) + gap * member).round(digits)
    found = figures(scores, member)
    assert found[AUC] == pytest.approx(roc_auc_score(member, scores))
    fpr, tpr, _ = roc_curve(member, scores, drop_intermediate=False)
    for metric, rate in ((TPR, 0.01), (TPR_STRICT, 0.001)):
        if others * rate >= 1:
            assert found[metric] == pytest.approx(tpr[fpr <= rate].max())
        else:
            assert found[metric] is None
            assert "non-members" in found["unresolved"][metric]
    for metric, (lower, upper) in found["intervals"].items():
        assert lower <= found[metric] <= upper


def test_chance_accuracy_follows_the_share_of_members():
    found = figures(np.zeros(1000), np.arange(1000) < 900)
    assert found["accuracy"] == pytest.approx(0.82) == found["chance_accuracy"]


def test_a_few_rows_prove_nothing_even_when_tied_or_apart():
    member = np.arange(10) < 5
    assert figures(member, member)["intervals"][AUC][0] < 0.5
    lower, upper = figures(np.zeros(10), member)["intervals"][AUC]
    assert lower < 0.3 < 0.7 < upper


def test_a_perfect_attack_on_few_non_members_still_has_a_useful_bound():
    member = np.arange(400) < 200
    assert 0.3 < figures(member, member)["intervals"][TPR][0] < 0.6


@pytest.mark.parametrize(
    ("members", "others", "gap", "copies"),
    [(500, 500, 0, 1), (500, 500, 1, 1), (2000, 110, 0, 1), (30, 1000, 2, 1), (150, 150, 0, 8)],
)
def test_intervals_cover_the_truth(members, others, gap, copies):
    random, runs = np.random.default_rng(0), 300
    truth = {AUC: ndtr(gap / np.sqrt(2)), TPR: ndtr(ndtri(0.01) + gap)}
    person = np.repeat(np.arange(members + others), copies)
    member, covered = person < members, dict.fromkeys(truth, 0)
    for _ in range(runs):
        scores = random.normal(size=members + others)[person] + gap * member
        for metric, (lower, upper) in Figures(Curve.of(scores, member, person)).intervals.items():
            covered[metric] += (lower <= truth[metric] <= upper) / runs
    assert min(covered.values()) > 0.925
    assert covered[AUC] < 0.995
