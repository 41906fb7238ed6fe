"""The walk-through's commands run in order, print what the page shows, and do what it says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.servers import find_program
from tests.harness.service import Service

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/walkthrough.md"
INTERPRETERS = {"bash": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
PASSES = ("low", "none_found")


def blocks(page):
    return re.findall(r"```(bash|python|text)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def without_figures(output):
    """Figures vary with the libraries' versions, and a repair's noise decides its kind of pass."""
    output = re.sub(r"\b(Low risk|No leak found|low|none_found)\b", "PASS", output)
    return " ".join(re.sub(r"\d+([.,]\d+)*|─+", "#", output).split())


def assert_is_excerpt(excerpt, output):
    """The excerpt's pieces, which `...` parts, are in the output in that order."""
    rest = without_figures(output)
    for piece in filter(None, map(without_figures, excerpt.split("..."))):
        assert piece in rest, f"The page shows:\n{excerpt}\nThe command printed:\n{output}"
        rest = rest.split(piece, 1)[1]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A server on the page's home, which spares each command the start of its own."""
    find_program("jq")
    with Service(tmp_path_factory.mktemp("walkthrough"), cores=1) as running:
        yield running


@pytest.fixture(scope="module")
def shown(service):
    """Runs the page. Each block of output that it shows, with what the command really printed."""
    env = service.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    pairs, output = [], ""
    for language, code in blocks(PAGE):
        if language == "text":
            pairs.append((code, output))
            continue
        command = [*INTERPRETERS[language], code]
        ran = subprocess.run(command, cwd=service.folder, env=env, capture_output=True, text=True)
        assert ran.returncode == 0, f"{code}\n{ran.stderr}"
        output = ran.stdout
    return pairs


@pytest.fixture(scope="module")
def jobs(service, shown):
    found = reversed(list(service.client.jobs()))
    return dict(zip(["first", "cleaned", "repair", "scheduled"], found, strict=True))


def risks(job):
    return {access: verdict.risk for access, verdict in job.result.verdict.by_access.items()}


def test_the_page_shows_what_the_commands_print(shown):
    assert shown
    for excerpt, output in shown:
        assert_is_excerpt(excerpt, output)


def test_the_readme_quotes_the_audit_of_the_cleaned_file(shown):
    (excerpt,) = [code for language, code in blocks(ROOT / "README.md") if language == "text"]
    assert_is_excerpt(excerpt, next(output for _, output in shown if "Exit code" in output))


def test_the_first_audit_names_both_attributes(service, jobs):
    found = {(one.kind, one.part, one.people) for one in jobs["first"].result.disclosures}
    assert {("rows", "input_example_", 5), ("identifiers", "training_ids_", 2000)} <= found
    assert risks(jobs["first"]) == {"query": "high", "file": "high"}
    assert all(check.passed for check in jobs["first"].result.checks)
    assert "input_example_" in (service.folder / "report.html").read_text("utf-8")


def test_the_cleaned_file_shows_nobody_but_still_stops_the_release(jobs, shown):
    assert not {one.kind for one in jobs["cleaned"].result.disclosures} & {"rows", "identifiers"}
    assert risks(jobs["cleaned"]) == {"query": "high", "file": "high"}
    assert any(output.endswith("Exit code 3\n") for _, output in shown)


def test_the_repair_passes_and_loses_no_accuracy(jobs):
    result = jobs["repair"].result
    assert result.verdict.risk in PASSES
    before, after = result.repair.before.performance, result.repair.after.performance
    assert after.non_members > before.non_members


def test_the_decision_is_about_the_repaired_model(service, jobs):
    (decision,) = service.client.decisions()
    assert (decision.decision, decision.against_verdict) == ("publish", False)
    assert decision.model_id == jobs["repair"].result.repair.model_id


def test_the_schedule_knows_the_guarantee_and_raises_no_alert(service, jobs):
    (schedule,) = service.client.schedules()
    assert jobs["scheduled"].schedule_id == schedule.id
    assert jobs["scheduled"].result.verdict.risk in PASSES
    assert jobs["scheduled"].result.covered_by_guarantee
    assert list(service.client.alerts()) == []
