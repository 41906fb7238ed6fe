"""python -m benchmarks.speed PART [--before FOLDER] [--keep FOLDER] [WORD ...]

The PART `features` times each feature through each interface, and `assessments` does so for
disclosures, secrets, versions and networks. `audits` times the default audit over HTTP, from submit
to result, and with --before takes turns with an earlier checkout. A WORD picks the cases whose
names hold it. --keep saves the cases' files for the next run.
"""

import argparse
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.service.measure import memory_mb, sampling
from benchmarks.speed import assessments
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
    "100,000 rows, LightGBM",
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


def cpu_seconds():
    """Of this process and all that it started, whether they have ended or not."""
    total, own = 0.0, psutil.Process()
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def time_assessments(name, files):
    with serving(ROOT) as service:
        for interface, audit in assessments.INTERFACES.items():
            cells, cpu, wall = [], cpu_seconds(), time.perf_counter()
            for _ in assessments.assessed(audit, service, files):
                cells.append(f"{cpu_seconds() - cpu:.1f} / {time.perf_counter() - wall:.1f}")
                cpu, wall = cpu_seconds(), time.perf_counter()
            show(name, interface, *cells)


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
    parser.add_argument("part", choices=["features", "assessments", "audits"])
    parser.add_argument("words", nargs="*")
    parser.add_argument("--before", type=Path)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_intermixed_args()
    cases = assessments.ROWS if options.part == "assessments" else CASES
    names = [name for name in cases if any(word in name for word in options.words)]
    if options.words and not names:
        parser.error(f"the cases are: {'; '.join(cases)}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        if options.part == "features":
            show("Case", "Interface", *FEATURES)
            for name in names or CASES_FOR_FEATURES:
                time_features(name, saved(name, folder))
            return
        if options.part == "assessments":
            show("Case", "Interface", *(f"{each}, CPU / wall s" for each in assessments.FEATURES))
            for name in names or cases:
                time_assessments(name, assessments.saved(name, folder))
            return
        show("Case", "Wall s", "GB", "`reference` AUC", "Best AUC", "Risk", "Failed checks")
        for name in names or CASES:
            for code in filter(None, (options.before, ROOT)):
                time_audit(name, saved(name, folder), code.resolve())


if __name__ == "__main__":
    main()
