import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from rowleak.api.report import charts, render_for_notebook, render_report
from rowleak.api.report.page import ROWS_UNASKED, Exposed
from rowleak.api.report.remedies import Trial, advise
from rowleak.cli.display import show_result
from rowleak.core.result import Result
from tests.core.audits import fit, memorised, people, sort_errors

# The garbage collector may come upon an earlier test's connections at any moment.
NO_WARNINGS = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
HOSTILE = '</text></svg><script>alert("x")</script> $\\frac{$ 患者 {{ 7*7 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.parts = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.parts.append(data)


def changed(done, **changes):
    return Result.model_validate(dict(done.result) | changes)


def render(done, *, title="A title", exposed=ROWS_UNASKED, **changes):
    result = changed(done, **changes)
    return render_report(
        result=result, charts=done.charts, title=title, facts={"Job": title}, exposed=exposed
    )


def top_rows(done, tied=1):
    return Exposed(done.scores["error_sort"].head(10).to_dict("records"), tied)


def everywhere(done, capsys, **changes):
    """The text of the report, the notebook's card and the command's output."""
    result = changed(done, **changes)
    show_result(result)
    pages = render(done, **changes), render_for_notebook(result)
    texts = [Page(re.sub("<style>.*?</style>", "", page, flags=re.DOTALL)).text for page in pages]
    return [*texts, capsys.readouterr().out]


def leaky_audit(rows):
    table = people(rows).assign(key=[f"person-{n}" for n in range(rows)])
    table = memorised(table, table.member & (table.index % 3 == 0))
    return sort_errors(table, id_column="key", group_columns=["c"])


@pytest.fixture(scope="module")
def leaky():
    return leaky_audit(2000)


@pytest.fixture(scope="module")
def pictures(leaky):
    breakdowns = [leaky.result.by_class, *leaky.result.by_group.values()]
    return charts.draw_charts(leaky.result, leaky.charts, breakdowns)


@pytest.fixture
def drawn_once(monkeypatch, pictures):
    """For tests of the words on `leaky`'s page. Drawing takes nearly all of a render's time."""
    monkeypatch.setattr(charts, "draw_charts", lambda *arguments: pictures)


def test_it_opens_with_both_verdicts_and_a_count(leaky):
    page = Page(render(leaky, hashes={"model": "ab12" * 16}))
    opening = page.text[: page.text.index("The evidence")]
    assert "Serving the model High risk" in opening
    assert "Publishing its file High risk" in opening
    assert re.search(r"identifies \d+ of 1,000 training rows while wrongly naming \d+ of", opening)
    assert "does not prove anonymity" in opening
    assert page.tags.count("svg") == 5
    for part in ("It was not requested", "Blind baseline", "Duplicates", "ab12" * 16, "numpy"):
        assert part in page.text


@pytest.mark.usefixtures("drawn_once")
def test_it_loads_nothing_and_its_pictures_do_not_clash(leaky):
    html = render(leaky)
    page = Page(html)
    assert not {"script", "link", "img", "iframe", "image"} & set(page.tags)
    assert not re.search(r"https?:|@import|url\((?!#)", html)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#(\w+)', html)) <= set(ids)


@pytest.mark.usefixtures("drawn_once")
def test_rows_appear_only_when_they_are_given(leaky):
    assert "person-" not in render(leaky)
    html = render(leaky, exposed=top_rows(leaky))
    assert html.count("person-") == 10
    assert f">{top_rows(leaky).rows[0]['row_id']}<" in html
    assert "tie on the last score" not in html
    assert "334 of them tie on the last" in Page(render(leaky, exposed=top_rows(leaky, 334))).text
    assert "person-" not in render(leaky, exposed=top_rows(leaky), basis="twin")


@pytest.mark.usefixtures("drawn_once")
def test_a_failed_check_leads_everywhere(leaky, capsys):
    detail = "The others trained it too. Audit the model that was fitted before the refit."
    checks = [
        {"name": "sides", "passed": True, "detail": "No row is on both."},
        {"name": "control", "passed": False, "detail": detail},
    ]
    performance = {"metric": "accuracy", "members": 0.99, "non_members": 0.75, "chance": 0.5}
    for text in everywhere(leaky, capsys, checks=checks, performance=performance):
        assert text.index(detail) < text.index("High risk")
        assert "two separate sides" in text.lower()
        assert "accuracy is 99.0% on its training rows, 75.0% on the others, 50.0% for" in text
        assert "without the checks" not in text


@pytest.mark.usefixtures("drawn_once")
def test_a_twin_and_an_unchecked_result_say_so_before_the_verdict(leaky, capsys):
    older = {"checks": None, "made_with": []}
    for changes, words in ((older, "without the checks"), ({"basis": "twin"}, "a twin")):
        for text in everywhere(leaky, capsys, **changes):
            assert text.index(words) < text.index("High risk")


def test_a_twin_is_explained_once_with_its_reason(capsys):
    table = people().drop(columns="p").assign(member=True)
    model = fit(DecisionTreeClassifier(), table)
    done = sort_errors(table.drop(columns="member"), model, member_column=None)
    for text in everywhere(done, capsys):
        text = " ".join(text.split())
        assert text.count("trained a twin") == text.count("You gave no test rows") == 1
        assert text.index("audited the twin") < text.index("Serving the model")


@pytest.mark.usefixtures("drawn_once")
def test_a_pass_without_the_checks_clears_nothing(leaky):
    verdict = changed(leaky).verdict.model_dump()
    verdict["by_access"]["query"]["risk"] = "none_found"
    assert "found nothing against serving" in render(leaky, verdict=verdict, checks=[])
    assert "does not clear the model" in render(leaky, verdict=verdict, checks=None, made_with=[])


@pytest.mark.usefixtures("drawn_once")
def test_it_says_what_the_file_holds_and_what_is_proven_of_privacy(leaky):
    read = {"name": "scale", "type": "StandardScaler", "keeps": {"sums": 1200}, "read_by": ["sums"]}
    parts = [read | {"accounted_for": True}] * 50
    parts.append({"name": "mine", "type": "Odd", "accounted_for": False})
    privacy = {"mu": 1.234, "epsilon": 4.5, "delta": 1e-5, "attack": "error_sort"}
    text = Page(render(leaky, file_parts=parts, privacy=privacy)).text
    assert "mine Odd Unknown No attack scale StandardScaler sums: 1,200 sums" in text
    assert "lists all 51" in text
    assert "μ of at least 1.23, and ε of at least 4.5 at" in text
    assert "chance alone decided" in text


def test_long_group_names_can_be_told_apart_in_the_chart():
    names = [f"Hospital trust of the northern region, {place} ward" for place in ("east", "west")]
    done = sort_errors(people().assign(site=np.resize(names, 600)), group_columns=["site"])
    assert {"1. …east ward", "2. …west ward"} <= set(Page(render(done)).parts)


def test_its_size_does_not_grow_with_the_table(leaky):
    assert len(render(leaky_audit(50_000))) < 1.15 * len(render(leaky))


@NO_WARNINGS
def test_users_text_stays_text():
    table = people().assign(key=HOSTILE)
    table[HOSTILE] = np.resize([HOSTILE, "$\\frac{$ 患者\x07"], len(table))
    table["y"] = table.y.map({0: "<b>no", 1: "<i>yes"})
    done = sort_errors(table, id_column="key", group_columns=[HOSTILE])
    page = Page(render(done, title=HOSTILE, exposed=top_rows(done), table={HOSTILE: HOSTILE}))
    assert not {"script", "i"} & set(page.tags)
    assert HOSTILE in page.parts
    assert any(re.fullmatch(r"\d\. \$\\frac\{\$ 患者 ", part) for part in page.parts)


@NO_WARNINGS
@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (people().drop(columns="member"), {"member_column": None, "member_count": 9}, "No verdict"),
        (people().assign(y=lambda t: 1e6 * t.a), {}, "task: regression"),
        (people().assign(p=0.5), {}, "Sorting the errors by hand gives 100.0%, not 50.0%"),
        (people(2).assign(y=[0, 1]), {}, "too few"),
        (people(2000).assign(member=lambda t: t.a.abs() > 0.7), {}, "comparable rows"),
    ],
)
def test_every_kind_of_job_has_a_report(table, options, words):
    done = sort_errors(table, **options)
    text = Page(render(done, exposed=top_rows(done))).text
    assert words in text
    assert not re.search(r"\b(None|nan|safe)\b", text)


def test_threads_draw_the_same_page(leaky):
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(render, [leaky] * 3))) == 1


@pytest.mark.usefixtures("drawn_once")
def test_next_steps_lead_to_repair_and_to_no_remedy_that_was_not_measured(leaky):
    text = Page(render(leaky, model={"type": "LinearSVC"})).text
    assert "Repair the model." in text
    assert "Remedies measured" not in text


@pytest.mark.usefixtures("drawn_once")
def test_the_remedies_for_a_booster_start_with_repair_and_all_lowered_a_verdict(leaky):
    advice = advise("LGBMClassifier")
    text = Page(render(leaky, model={"type": "LGBMClassifier"})).text
    table = text[text.index("Remedies measured on boosted trees") :]
    assert advice.remedies[0].change == "Repair"
    for trial in advice.family.trials:
        lowered = any(trial.lowers(advice.family.unchanged, access) for access in trial.risks)
        assert (f"{trial.change} {trial.setting} " in table) == lowered


def test_a_regressor_gets_no_remedy_that_was_measured_on_classifiers():
    advice = advise("DecisionTreeRegressor", "regression")
    assert "Classifier" in advise("DecisionTreeClassifier").family.unchanged.setting
    assert advice is None or "Regressor" in advice.family.unchanged.setting


@pytest.mark.parametrize(
    ("after", "lowered"),
    [
        (["medium", "low", "high"], True),
        (["low", "high", "high"], False),
        (["low", "inconclusive", "inconclusive"], False),
    ],
)
def test_a_remedy_must_lower_the_verdict_on_most_tables(after, lowered):
    def trial(risks):
        return Trial(change="", setting="", accuracy=1, risks={"file": risks})

    assert trial(after).lowers(trial(["high"] * 3), "file") == lowered
