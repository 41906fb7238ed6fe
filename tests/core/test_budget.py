import re
import time

import pytest
from sklearn.svm import SVC

from rowleak.core.attacks.running import STOPPED
from tests.core.audits import failed, fit, people, run_all

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Endless(SVC):
    """Priced as any small SVC, though training it again never ends."""

    def fit(self, X, y):
        if type(self).trained:
            time.sleep(1000)
        return super().fit(X, y)


@pytest.fixture
def endless():
    Endless.trained = False
    model = fit(Endless(), people())
    Endless.trained = True
    return model


@pytest.mark.parametrize("cores", [1, 2])
def test_an_attack_that_overruns_is_stopped_and_the_others_are_kept(endless, cores):
    machine = {"parallel_map": None, "cores": lambda: cores}
    result = run_all(endless, people(), time_budget_seconds=4, **machine).result
    stopped = result.skipped["reference"]
    assert "with 0 of " in stopped and int(re.search(r"at least (\d+)", stopped)[1]) > 8 * 4
    assert {"error_sort", "stored_rows"} <= set(result.attacks)
    assert stopped in failed(result)["attacks"]
    assert result.verdict.by_access["query"].risk == "inconclusive"
    assert result.verdict.risk == "high"


def test_so_is_the_training_of_a_twin(endless):
    members = people().query("member").drop(columns="member")
    done = run_all(endless, members, member_column=None, time_budget_seconds=1, parallel_map=None)
    assert "more than time_budget_seconds" in done.result.notes[-1]


def test_quick_attacks_still_run_after_one_that_could_not_be_stopped(monkeypatch):
    def stuck(evidence, context):
        time.sleep(1.2)
        context.progress(0.5)

    monkeypatch.setattr("rowleak.core.attacks.reference.reference", stuck)
    result = run_all(fit(SVC(), people()), people(), time_budget_seconds=1).result
    assert result.skipped["reference"] == STOPPED
    assert "stored_rows" in result.attacks
