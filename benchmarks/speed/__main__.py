"""python -m benchmarks.speed features|audits [--before FOLDER] [--keep FOLDER] [WORD ...]

`features` times each feature through each interface. `audits` times the default audit over HTTP,
from submit to result, and with --before takes turns with an earlier checkout. A WORD picks the
cases whose names hold it. --keep saves the cases' files for the next run.
"""

import argparse
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.service.measure import memory_mb, sampling
from benchmarks.speed.cases import CASES, saved
from benchmarks.speed.interfaces import INTERFACES, finished, upload
from tests.harness.service import Service

FEATURES = ("audit", "twin", "repair", "report", "export", "history")
CASES_FOR_FEATURES = (
    "1,000 rows",
    "20,000 rows",
    "text",
    "150 classes",
    "2,000 columns, linear",
    "a million rows, LightGBM",
)
ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def serving(code):
    with tempfile.TemporaryDirectory(prefix="rowleak-") as folder:
        service = Service(Path(folder))
        service.env |= {"PYTHONPATH": str(code), "PYTHONSAFEPATH": "1"}
        with service:
            yield service


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def time_features(name, files):
    with serving(ROOT) as service:
        for interface, features in INTERFACES.items():
            seconds, last = {}, time.perf_counter()
            for feature in features(service, files):
                seconds[feature], last = f"{time.perf_counter() - last:.2f}", time.perf_counter()
            show(name, interface, *(seconds.get(feature, "") for feature in FEATURES))


def time_audit(name, files, code):
    with serving(code) as service:
        request, [server] = upload(service, files), service.parts.values()
        with sampling(lambda: memory_mb(server.family()), every=0.5) as memory:
            started = time.perf_counter()
            result = finished(service, request | files.options)["result"]
            seconds = time.perf_counter() - started
    found = {attack: f"{figures['auc']:.3f}" for attack, figures in result["attacks"].items()}
    failed = [check["name"] for check in result.get("checks") or () if not check["passed"]]
    figures = f"{seconds:.1f}", f"{max(memory, default=0) / 1000:.2f}", found.get("reference", "")
    verdict = result["verdict"]["risk"], ", ".join(failed)
    show(name + " (before)" * (code != ROOT), *figures, max(found.values()), *verdict)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=["features", "audits"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--before", type=Path)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_intermixed_args()
    names = [name for name in CASES if any(word in name for word in options.words)]
    if options.words and not names:
        parser.error(f"the cases are: {'; '.join(CASES)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        if options.part == "features":
            show("Case", "Interface", *FEATURES)
            for name in names or CASES_FOR_FEATURES:
                time_features(name, saved(name, folder))
            return
        show("Case", "Wall s", "GB", "`reference` AUC", "Best AUC", "Risk", "Failed checks")
        for name in names or CASES:
            for code in filter(None, (options.before, ROOT)):
                time_audit(name, saved(name, folder), code.resolve())


if __name__ == "__main__":
    main()
