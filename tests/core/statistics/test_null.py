from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.null import claims_leak, coverage, null_results
from rowleak.core import ATTACKS
from tests.core.audits import people


def test_models_that_saw_none_of_the_rows_are_not_said_to_leak():
    table = people(3000)[["a", "b", "c", "y"]].rename(columns={"y": "target"})
    models = [
        DecisionTreeClassifier(random_state=0),
        HistGradientBoostingClassifier(max_iter=3),
        KNeighborsClassifier(),
    ]
    results = list(null_results([table], models, runs=12, members=150))
    # At a true rate of 5%, more than 2 of 12 happens once in 50 tries.
    assert sum(claims_leak(result["verdict"]) for result in results) <= 2
    covered = coverage(results)
    assert set(covered.pop("attack")) == set(ATTACKS)
    assert covered.mean().min() >= 0.85
