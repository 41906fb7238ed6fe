"""What a repair costs in accuracy, beside InterpretML's DP-EBM, default LightGBM and a constant.

python -m benchmarks.repair.utility [--splits 3] [TABLE ...]

The peer is installed under .venvs/, and gets the same ε and δ.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.metrics import r2_score, roc_auc_score

from benchmarks.repair import timed_training
from rowleak.core.repair.guarantee import guarantee_of
from rowleak.core.repair.model import RepairedModel
from tests.data import DATA

PEER = Path(__file__).resolve().parents[2] / ".venvs" / "interpret"
PEER_PACKAGE = "interpret-core==0.7.8"
MUS = (0.74, 0.35)
TARGETS = ("german_credit", "churn", "phoneme", "telco_churn", "adult")
# The learner's constants were chosen without these.
UNSEEN = ("breast_cancer", "fair", "diabetes", "randhie", "digits")
TASKS = dict.fromkeys([*TARGETS, "breast_cancer", "fair"], "binary")
TASKS |= dict.fromkeys(["insurance", "diabetes", "randhie"], "regression")
TASKS |= dict.fromkeys(["wine_quality", "digits"], "multiclass")


def load(name: str) -> pd.DataFrame:
    if name == "churn":
        table = pd.read_csv(DATA / "churn" / "churn.csv").rename(columns={"Churn": "target"})
        return table.drop(columns=["member", "p_pruned", "p_full"])
    if name in ("fair", "randhie"):
        import statsmodels.api

        data = getattr(statsmodels.api.datasets, name).load_pandas()
        return data.exog.assign(target=data.endog > 0 if name == "fair" else data.endog)
    if name in UNSEEN:
        return getattr(datasets, f"load_{name}")(as_frame=True).frame
    return pd.read_csv(DATA / "tables" / f"{name}.csv")


def score(task: str, labels: pd.Series, outputs: np.ndarray, classes: np.ndarray) -> float:
    """AUC, R² or accuracy."""
    if task == "regression":
        return r2_score(labels, outputs)
    if task == "binary":
        return roc_auc_score(labels == classes[1], outputs[:, 1])
    return np.mean(classes[outputs.argmax(axis=1)] == labels)


def peer_python() -> Path:
    python, ready = PEER / "bin" / "python", PEER / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", PEER_PACKAGE], check=True)
        ready.touch()
    return python


def run_peer(train: pd.DataFrame, test: pd.DataFrame, task: str, mu: float) -> dict:
    promised = guarantee_of(mu)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "train.csv"), Path(folder, "test.csv")]
        for part, path in zip((train, test), paths, strict=True):
            part.to_csv(path, index=False)
        script = Path(__file__).with_name("peer.py")
        command = [peer_python(), "-P", script, *paths, task, promised.epsilon, promised.delta]
        return json.loads(subprocess.check_output(list(map(str, command))))


def measure(name: str, split: int) -> dict[str, float]:
    task, table = TASKS[name], load(name).sample(frac=1, random_state=1000 + split)
    train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
    regresses, classes = task == "regression", np.unique(train["target"])

    features = table.drop(columns="target")
    features = features.astype(dict.fromkeys(features.select_dtypes("str"), "category"))
    kind = lightgbm.LGBMRegressor if regresses else lightgbm.LGBMClassifier
    usual = kind(verbose=-1, n_jobs=1).fit(features[: len(train)], train["target"])
    outputs = (usual.predict if regresses else usual.predict_proba)(features[len(train) :])
    shares = train["target"].value_counts(normalize=True).sort_index()
    constant = np.array([train["target"].mean() if regresses else shares] * len(test))
    row = {
        "constant": score(task, test["target"], constant, classes),
        "LightGBM": score(task, test["target"], outputs, classes),
    }
    for mu in MUS:
        text, row["seconds"] = timed_training(train, mu, classifies=not regresses)
        ours = RepairedModel(text).predict(test)
        row[f"ours {mu}"] = score(task, test["target"], ours.values, np.array(ours.classes))
        # DP-EBM has no multiclass.
        if task != "multiclass":
            peer = run_peer(train, test, task, mu)
            row[f"peer {mu}"] = score(task, test["target"], np.array(peer["outputs"]), classes)
            row["peer seconds"] = peer["seconds"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=list(TASKS))
    parser.add_argument("--splits", type=int, default=3)
    chosen = parser.parse_args()
    rows = {
        name: pd.DataFrame(measure(name, split) for split in range(chosen.splits)).mean()
        for name in chosen.tables
    }
    figures = pd.DataFrame(rows).T
    print(figures.round(3).to_string())
    if set(TARGETS) <= set(rows):
        five = figures.loc[list(TARGETS)].mean()
        for mu in MUS:
            ours, peer = (five["LightGBM"] - five[f"{who} {mu}"] for who in ("ours", "peer"))
            print(
                f"Mean AUC lost at μ = {mu}: {ours:.4f}, peer {peer:.4f}, {ours / peer:.2f} times"
            )


if __name__ == "__main__":
    main()
