"""The report's first page."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from rowleak import wording
from rowleak.api.report.questions import QUESTIONS, answer
from rowleak.core.repair import repair
from rowleak.core.result import Result
from tests.api.report.test_report import Page, render
from tests.core.audits import fit, memorised, people, run_all, sort_errors


def risks(result, access):
    return [answer(result, name, access).risk for name in QUESTIONS]


@pytest.fixture(scope="module")
def table():
    return people(1500).drop(columns="p")


@pytest.fixture(scope="module")
def passing(table):
    return run_all(fit(LogisticRegression(), table), table)


def test_each_answer_has_its_people_its_bound_and_its_step(table):
    table = table.assign(c=(table.c > 0) * 1)
    model = fit(DecisionTreeClassifier(random_state=0), table)
    model.example = table[:5]
    result = run_all(model, table, secret_columns=["c"]).result
    who, outright, secrets, releases = (answer(result, name, "file") for name in QUESTIONS)
    assert who.risk == outright.risk == "high"
    assert " of 750 training rows" in who.finding
    assert "High starts at an AUC of 0.7" in who.bound
    assert who.step == "Repair the model."
    assert "the rows of at least 5 people" in outright.finding
    assert outright.step.startswith("Take out what it shows")
    assert "'c'" in secrets.finding
    assert (releases.risk, releases.finding) == (None, "No earlier release is on record.")


def test_a_pass_says_that_it_rests_on_tests_and_what_was_not_assessed(passing):
    assert risks(passing.result, "query")[1:] == ["none_found", None, None]
    assert "rests on tests, not on a proof" in passing.result.verdict.summary
    text = Page(render(passing)).text
    first_page = text[: text.index("The verdict in full")]
    for words in (*QUESTIONS.values(), "rests on tests", "assumed to know", "secret_columns"):
        assert words in first_page
    assert "makes no legal claim" in text
    assert "from a forest’s trees alone" in text  # noqa: RUF001


@pytest.mark.parametrize(("mu", "words"), [(0.74, "rests on a proof"), (5, "Nothing here clears")])
def test_only_a_ceiling_below_high_is_called_a_proof(table, mu, words):
    model = fit(LogisticRegression(), table)
    options = {"label_column": "y", "member_column": "member", "parallel_map": map}
    ruling = wording.decision(repair(model, table, **options, mu=mu).audit.result)
    assert ("rests on a proof" in ruling) == (mu < 1)
    assert words in ruling or mu > 1


def test_without_a_file_publishing_is_never_cleared():
    quiet, table = sort_errors(people(), attacks=None).result, people()
    assert risks(quiet, "file") == [None] * 4
    leaky = sort_errors(memorised(table, table.member)).result
    assert risks(leaky, "file") == ["high", None, None, None]


def test_a_search_clears_nobody_after_a_failed_check_or_with_an_unread_part(table):
    model = fit(LogisticRegression(), table)
    wrong = run_all(model, table.assign(y=np.roll(table.y, 1))).result
    assert risks(wrong, "file")[:2] == ["inconclusive"] * 2
    assert all(card.summary and "Tried" not in card.summary[:6] for card in wording.cards(wrong))
    model.extra = np.random.default_rng(1).normal(size=(200, 9))
    unread = answer(run_all(model, table).result, "disclosure", "file")
    assert (unread.risk, "not read" in unread.finding) == ("inconclusive", True)


def test_an_older_results_pass_answers_nothing(passing):
    older = passing.result.model_dump() | {"checks": None, "made_with": [], "disclosures": None}
    older["verdict"]["by_assessment"] = {}
    assert risks(Result.model_validate(older), "query") == ["inconclusive", None, None, None]


def test_groups_are_named_in_full_or_the_reason_is_given():
    long = [f"{'Hospital trust of the northern region, ' * 3}{ward}" for ward in ("east", "west")]
    table = people().assign(
        site=np.resize(long, 600),
        Phone=np.resize(["landline", "landline", "mobile"], 600),
        doctor=np.resize(["A. Roe", "B. Roe", "C. Roe"], 600),
        street=np.arange(600) // 3,
        country="NL",
    )
    table["street"] = table.street.map("road {}".format)
    groups = ["site", "Phone", "doctor", "street", "country"]
    done = sort_errors(table, group_columns=groups)
    names = {key: [one.name for one in each.groups] for key, each in done.result.by_group.items()}
    assert (names["site"], names["Phone"]) == (long, ["landline", "mobile"])
    text = Page(render(done, table={"columns": [f"column_{n}" for n in range(300)]})).text
    assert "column_299" in text
    assert "Roe" not in text
    assert "The values of 'doctor' are not named" in text
    assert "no figures by 'street'. Its 200 values do not make two groups" in text
    assert "no figures by 'country'. All the rows have the same value." in text


@pytest.mark.parametrize("extra", [None, np.random.default_rng(1).normal(size=(200, 9))])
def test_with_unknown_members_nobody_is_cleared(table, extra):
    model = fit(LogisticRegression(), table)
    model.extra = extra
    done = sort_errors(table.drop(columns="member"), model, member_column=None, member_count=750)
    assert risks(done.result, "query") == risks(done.result, "file") == [None] * 4
    assert "Not assessed" in Page(render(done)).text


def test_a_file_that_cannot_be_run_is_not_cleared_of_secrets():
    table = people(1500)
    model = KMeans(2, n_init=1, random_state=0).fit(table.loc[table.member, ["a", "b"]])
    options = {"prediction_columns": ["p"], "secret_columns": ["y"]}
    result = run_all(model, table, **options).result
    assert answer(result, "secrets", "file").risk == "inconclusive"


def test_a_leak_without_labels_does_not_lead_to_a_repair(table):
    result = run_all(
        fit(DecisionTreeClassifier(), table), table.drop(columns="y"), label_column=None
    ).result
    assert not wording.needs_repair(result)
    assert "labels" in answer(result, "disclosure", "file").step
