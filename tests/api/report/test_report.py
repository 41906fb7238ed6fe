import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest

from rowleak.api.report import render_report
from rowleak.api.report.remedies import Exposure, advise
from rowleak.core.result import Result
from tests.core.audits import memorised, people, sort_errors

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


def render(done, *, title="A title", exposed=None, **changes):
    result = Result.model_validate(done.result | changes)
    return render_report(
        result=result, charts=done.charts, title=title, facts={"Job": title}, exposed=exposed
    )


def top_rows(done):
    return done.scores["error_sort"].to_dict("records")


def leaky_audit(rows):
    table = people(rows).assign(key=[f"person-{n}" for n in range(rows)])
    table = memorised(table, table.member & (table.index % 3 == 0))
    return sort_errors(table, id_column="key", group_columns=["c"])


@pytest.fixture(scope="module")
def leaky():
    return leaky_audit(2000)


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


def test_it_loads_nothing_and_its_pictures_do_not_clash(leaky):
    html = render(leaky)
    page = Page(html)
    assert not {"script", "link", "img", "iframe", "image"} & set(page.tags)
    assert not re.search(r"https?:|@import|url\((?!#)", html)
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#(\w+)', html)) <= set(ids)


def test_rows_appear_only_when_they_are_given(leaky):
    assert "person-" not in render(leaky)
    html = render(leaky, exposed=top_rows(leaky))
    assert html.count("person-") == 20
    assert f">{top_rows(leaky)[0]['row_id']}<" in html


def test_its_size_does_not_grow_with_the_table(leaky):
    assert len(render(leaky_audit(50_000))) < 1.15 * len(render(leaky))


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text():
    table = people().assign(key=HOSTILE)
    table[HOSTILE] = np.resize([HOSTILE, "$\\frac{$ 患者\x07"], len(table))
    table["y"] = table.y.map({0: "<b>no", 1: "<i>yes"})
    done = sort_errors(table, id_column="key", group_columns=[HOSTILE])
    page = Page(render(done, title=HOSTILE, exposed=top_rows(done), table={HOSTILE: HOSTILE}))
    assert not {"script", "i"} & set(page.tags)
    assert HOSTILE in page.parts
    assert "$\\frac{$ 患者 " in page.parts


@pytest.mark.filterwarnings("error")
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


@pytest.mark.parametrize(
    ("model_type", "family"),
    [
        ("ExtraTreeRegressor", "a decision tree"),
        ("ExtraTreesClassifier", "a random forest"),
        ("XGBoost Booster", "boosted trees (LightGBM)"),
        ("SVC", "a support vector machine"),
    ],
)
def test_remedies_are_those_measured_for_the_kind_of_model(leaky, model_type, family):
    assert f"Remedies measured on {family}" in render(leaky, model={"type": model_type})


def test_no_remedy_is_said_to_protect_a_file_that_holds_the_rows(leaky):
    text = Page(render(leaky, model={"type": "KNeighborsClassifier"})).text
    assert "Helped for serving only Ask more neighbours" in text
    outcomes = advise("LGBMClassifier").outcomes
    assert "Round the probabilities" in [trial.change for trial in outcomes["Did not help enough"]]


def test_nothing_is_recommended_where_nothing_was_measured(leaky):
    assert "we recommend none" in render(leaky, model={"type": "LinearSVC"})


def test_a_remedy_must_lower_both_figures():
    before = Exposure(auc=0.9, tpr=0.5)
    assert Exposure(auc=0.65, tpr=0.1).improves_on(before)
    assert not Exposure(auc=0.65, tpr=0.4).improves_on(before)
    assert not Exposure(auc=0.8, tpr=0.1).improves_on(before)
