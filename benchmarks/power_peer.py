"""SACRO-ML's LiRA on one case. `benchmarks.power` runs this file in the peer's own environment.

python benchmarks/power_peer.py CSV MODULE.CLASS FOLDER
"""

import importlib
import json
import logging
import sys
import time
from pathlib import Path

import pandas as pd
from sacroml.attacks.likelihood_attack import LIRAAttack
from sacroml.attacks.target import Target

SHADOW_MODELS = 64
# The first is the one that is timed. The others find its shadow models in the folder.
MODES = ("online-carlini", "offline", "offline-carlini")


def main(csv: str, estimator: str, folder: str) -> None:
    logging.disable(logging.INFO)
    table = pd.read_csv(csv)
    member, y = table.pop("member").to_numpy(dtype=bool), table.pop("target").to_numpy()
    X = table.to_numpy(dtype=float)
    module, _, name = estimator.rpartition(".")
    model = getattr(importlib.import_module(module), name)(random_state=0).fit(X[member], y[member])

    report = {"modes": {}}
    for mode in MODES:
        # The attack rewrites its target's labels, so each mode gets a new one.
        target = Target(
            model=model, X_train=X[member], y_train=y[member], X_test=X[~member], y_test=y[~member]
        )
        attack = LIRAAttack(
            output_dir=folder, write_report=False, n_shadow_models=SHADOW_MODELS, mode=mode
        )
        kept = keep_scores(attack)
        cpu, wall = time.process_time(), time.perf_counter()
        attack.attack(target)
        report.setdefault("cpu", time.process_time() - cpu)
        report.setdefault("wall", time.perf_counter() - wall)
        report["modes"][mode] = kept
    Path(folder, "scores.json").write_text(json.dumps(report))


def keep_scores(attack: LIRAAttack) -> dict[str, list[float]]:
    """Catch the scores on their way to its metrics. Asking for them would slow the timed run."""
    kept = {}
    save = attack._save_attack_metrics

    def catch(scores, members, others, normal):
        kept["score"] = [score[1] for score in scores]
        kept["member"] = [1] * members + [0] * others
        save(scores, members, others, normal)

    attack._save_attack_metrics = catch
    return kept


if __name__ == "__main__":
    main(*sys.argv[1:])
