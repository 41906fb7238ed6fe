"""Power of the `weights` attack beside that of `reference`, and how often it claims a false leak.

python -m benchmarks.networks [--seeds N] [--first-seed N] [--null-runs N] [CASE ...]

Each case is a scaler and an MLPClassifier, trained on half of 2,000 random rows of a table. Power
is AUC / TPR at 1% FPR, averaged over the seeds. A plain ridge solve is run on the same draws.
The case `null` audits networks that were trained on other rows altogether, so that any risk found
is false.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.data import public_table
from benchmarks.null import claims_leak, null_results
from benchmarks.power import COLUMNS, cpu_seconds, power_of
from rowleak.core import audit
from rowleak.core.attacks.weights.recipe import candidates
from rowleak.core.models import adapt
from rowleak.core.models.onnx.model import OnnxModel

ROWS = 2000
SMALL = {"hidden_layer_sizes": (16,), "alpha": 1}
EXACT = {"hidden_layer_sizes": (16,), "alpha": 3, "activation": "tanh", "solver": "lbfgs"}
# The table, the network's settings, and how it is saved.
CASES: dict[str, tuple[str, dict[str, Any], str]] = {
    "churn": ("churn", {}, "whole"),
    "adult": ("adult", {}, "whole"),
    "small": ("churn", SMALL, "whole"),
    "lbfgs": ("adult", EXACT, "whole"),
    "churn-bare": ("churn", {}, "without the optimiser"),
    "adult-bare": ("adult", {}, "without the optimiser"),
    "small-bare": ("churn", SMALL, "without the optimiser"),
    "churn-onnx": ("churn", {}, "ONNX"),
    "lbfgs-onnx": ("adult", EXACT, "ONNX"),
}
# AUC and TPR at 1% FPR of one ridge solve, with the damping that did best on the true members.
TARGETS = {
    "churn": (0.720, 0.196),
    "adult": (0.786, 0.170),
    "small": (0.659, 0.103),
    "lbfgs": (0.882, 0.412),
}
NULL_MEMBERS = 300
# The plain solve's dampings, as multiples of the Gram matrix's mean eigenvalue.
DAMPINGS = (1e-3, 1e-2, 1e-1, 1.0)


def pipeline(settings: dict[str, Any], seed: int) -> Any:
    return make_pipeline(StandardScaler(), MLPClassifier(random_state=seed, **settings))


def read(table: str) -> pd.DataFrame:
    return public_table(f"cases/{table}").drop(columns="member")


def plain_ridge(model: Any, features: pd.DataFrame, labels: Any) -> list[Any]:
    """The rows' scores at each damping, from one ridge solve on their gradients' Gram matrix."""
    [part] = [one for one in adapt(model).parts(features, labels) if one.network]
    network = candidates(part.network, ROWS // 2, seconds=1)[0]
    gram, along = np.zeros((ROWS, ROWS)), np.zeros(ROWS)
    for one in network.gradients_at(np.asarray(part.received()))[1]:
        inputs, array = np.ones((ROWS, 1)) if one.inputs is None else one.inputs, one.parameter
        mean = 0 if array.mean_gradient is None else array.mean_gradient
        residual = (ROWS * (mean - array.penalty_gradient()) - one.total()) / 2
        gram += (inputs @ inputs.T) * (one.errors @ one.errors.T)
        along += np.sum(inputs @ np.atleast_2d(residual) * one.errors, axis=1)
    unit = np.eye(ROWS) * gram.trace() / ROWS
    return [np.linalg.solve(gram + damping * unit, along) for damping in DAMPINGS]


def measure(case: str, seed: int) -> list[tuple[float, float]]:
    """The power of `reference`, of `weights`, and of the plain solve at its best damping."""
    name, settings, saved = CASES[case]
    table = read(name).sample(ROWS, random_state=seed, ignore_index=True)
    features, member = table.drop(columns="target").astype(float), table.index < ROWS // 2
    model = pipeline(settings, seed).fit(features[member], table.target[member])
    if saved == "without the optimiser":
        del model[-1]._optimizer
    solved = plain_ridge(model, features, table.target.to_numpy())
    ridge = max(power_of(pd.DataFrame({"score": one, "member": member})) for one in solved)
    if saved == "ONNX":
        model = OnnxModel(to_onnx(model, features[:1].to_numpy(np.float32)))
    done = audit(model, table.assign(member=member), **COLUMNS)
    return [power_of(done.scores[attack]) for attack in ("reference", "weights")] + [ridge]


def false_claims(runs: int) -> str:
    brief = {"hidden_layer_sizes": (8,), "max_iter": 60, "learning_rate_init": 0.01}
    models = [pipeline(brief, 0), pipeline(brief | {"solver": "lbfgs"}, 0)]
    tables = [read("churn"), read("wine_quality")]
    results = list(null_results(tables, models, runs, members=NULL_MEMBERS))
    claims = sum(claims_leak(one.verdict.by_access["file"]) for one in results)
    auc = np.mean([one.attacks["weights"].auc for one in results])
    return f"{claims} false claims in {runs} audits. The mean AUC of weights is {auc:.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=list(TARGETS), help=f"of {', '.join(CASES)}, null"
    )
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--null-runs", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for case in options.cases:
        start = cpu_seconds()
        if case == "null":
            line = false_claims(options.null_runs)
        else:
            seeds = range(options.first_seed, options.first_seed + options.seeds)
            runs = np.array([measure(case, seed) for seed in seeds])
            reference, weights, ridge = runs.mean(axis=0)
            line = "reference {:.3f} / {:.3f}, weights {:.3f} / {:.3f}".format(*reference, *weights)
            line += ", plain ridge {:.3f} / {:.3f}".format(*ridge)
            line += f", least gain in AUC {np.min(runs[:, 1, 0] - runs[:, 0, 0]):.3f}"
            if case in TARGETS:
                met = ["met" if one else "missed" for one in weights >= TARGETS[case]]
                line += ", target {:.3f} / {:.3f}: {} / {}".format(*TARGETS[case], *met)
        print(f"{case}: {line} ({cpu_seconds() - start:.0f} CPU s)", flush=True)


if __name__ == "__main__":
    main()
