"""Accuracy on the members beside the peers, and the time that a secret of two values adds."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.power import peer_python
from benchmarks.secrets.cases import CASES, SECRETS, Case, build
from rowleak.core.assessments.secrets.values import read_values


def record(case: Case, secret: str, path: Path) -> None:
    """Writes what the peers may know and ask. A number is cut into the audit's own ranges."""
    features, labels = case.features, case.table.target.to_numpy()
    values, chosen = read_values(features[secret], most=len(features), are_classes=False)
    known = pd.get_dummies(features.drop(columns=secret)).to_numpy(dtype=float)
    X = np.column_stack([values.reported_as[chosen], known])
    asked, tables = [X], [features]
    if not values.is_cut:
        asked += [np.column_stack([np.full(len(X), at), known]) for at in range(values.count)]
        tables += [features.assign(**{secret: value}) for value in values.tried]
    if labels.dtype.kind == "f":
        answers = case.model.predict(pd.concat(tables))
    else:
        # A rare class may have no member, and the peers want a column for it too.
        answers = case.model.predict_proba(pd.concat(tables))
        answers = answers @ np.eye(labels.max() + 1)[case.model.classes_]
    np.savez(
        path,
        X=X,
        y=labels,
        member=case.table.member,
        asked=np.vstack(asked),
        answers=answers,
        is_number=values.is_cut,
    )


def run_peers(cases: dict[tuple[str, str], Case]) -> dict[str, list[float | None]]:
    """ART's accuracy and SACRO-ML's, by "TABLE, MODEL, SECRET". Neither attacks the label."""
    with tempfile.TemporaryDirectory() as folder:
        for (table, model), case in cases.items():
            for secret in set(SECRETS[table]) - {"target"}:
                record(case, secret, Path(folder, f"{table}, {model}, {secret}.npz"))
        # One environment has both peers.
        command = [peer_python(), "-P", Path(__file__).with_name("peer.py"), folder]
        subprocess.run(command, check=True, cwd=folder)
        return json.loads(Path(folder, "found.json").read_text())


def main() -> None:
    cases = {names: build(*names) for names in CASES}
    peers = run_peers(cases)
    print("| Case | Values | Imputer | ART | SACRO-ML | Query | File | Serving | Publishing |")
    print("|---" * 9 + "|")
    times = []
    # The first audit pays for the imports.
    cases["diabetes", "forest"].audit()
    for (table, model), case in cases.items():
        first, *others = SECRETS[table]
        start = time.process_time()
        case.audit()
        middle = time.process_time()
        found = case.audit(first).secrets
        times.append((f"{table}, {model}", middle - start, time.process_time() - middle))
        for secret, each in (found | (case.audit(*others).secrets if others else {})).items():
            name, query, file = f"{table}, {model}, {secret}", each["query"], each["file"]
            shares = [query.baseline, *peers.get(name, [None] * 2), query.members, file.members]
            cells = ["" if share is None else f"{share:.3f}" for share in shares]
            row = [name, str(case.table[secret].nunique()), *cells, query.risk, file.risk]
            print("|", " | ".join(row), "|", flush=True)
    print("\n| Case | CPU s | With a secret of two values | Ratio |\n" + "|---" * 4 + "|")
    for name, without, with_one in times:
        print(f"| {name} | {without:.1f} | {with_one:.1f} | {with_one / without:.1f} |")
