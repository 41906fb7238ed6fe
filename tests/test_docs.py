"""The manual's examples run, and its links and settings are real.

Blocks marked `bash` or `python` are run. Those marked `sh` install or deploy, and CI covers them.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from sklearn.ensemble import RandomForestClassifier

from rowleak.settings import Settings
from tests.harness import fabricate
from tests.harness.servers import find_program
from tests.harness.service import Service

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WITH_EXAMPLES = ["README.md", *(f"docs/{n}.md" for n in ("cli", "python", "schedules", "security"))]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    table = fabricate.people(1000)
    joblib.dump(fabricate.fit(RandomForestClassifier(10), table), folder / "model.joblib")
    table = table.rename(columns={"y": "churned"})
    table.to_csv(folder / "table.csv", index=False)
    for name, side in (("train.csv", 1), ("test.csv", 0)):
        table[table["member"] == side].drop(columns="member").to_csv(folder / name, index=False)
    with Service(folder, cores=1) as running:
        yield running


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run(service, page):
    find_program("curl"), find_program("jq")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = service.env | {"PATH": path, "URL": service.url, "KEY": service.key}
    interpreters = {"bash": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
    examples = re.findall(r"```(bash|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    for language, code in examples:
        command = [*interpreters[language], code]
        ran = subprocess.run(command, cwd=service.folder, env=env, capture_output=True, text=True)
        assert ran.returncode == 0 and ran.stdout, f"{code}\n{ran.stderr}"


def test_the_demo_shows_what_error_sorting_misses(service):
    demo = service.cli("demo")
    named = dict(re.findall(r"(\w+) +(\d+), wrongly naming", demo.stdout))
    assert int(named["leaf"]) > 10 * int(named["error_sort"]), demo.stdout + demo.stderr
    assert demo.stdout.index("wrongly naming") < demo.stdout.index("Proven ceiling")
    assert "<svg" in (service.folder / "rowleak-report.html").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text, makefile = page.read_text(), (ROOT / "Makefile").read_text()
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    targets = re.findall(r"(?:^|`)make ([\w-]+)(?:`| +#|$)", text, re.MULTILINE)
    assert [target for target in targets if f"\n{target}:" not in makefile] == []


def test_every_setting_is_documented_and_no_other():
    documented = set(re.findall(r"`ROWLEAK_([A-Z_]+)`", (ROOT / "docs/settings.md").read_text()))
    assert documented == {name.upper() for name in Settings.model_fields}
