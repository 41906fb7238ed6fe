"""What a repair costs in accuracy, beside InterpretML's DP-EBM.

python -m benchmarks.repair.utility [--splits 3] [--draws 2] [--no-peer] [TABLE ...]

The cost is measured from the better of default LightGBM and a logistic or ridge regression, since
LightGBM overfits small tables. The peer is installed under .venvs/, and gets the same ε and δ.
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
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.data import public_table
from benchmarks.repair import timed_training
from rowleak.core.repair.guarantee import guarantee_of
from rowleak.core.repair.model import RepairedModel

PEER = Path(__file__).resolve().parents[2] / ".venvs" / "interpret"
PEER_PACKAGE = "interpret-core==0.7.8"
MUS = (0.74, 0.35)
# The tables on which trees beat a linear model by most, and so a repair has most to lose.
HARD = ("churn", "phoneme", "adult")
TUNED = ("german_credit", "telco_churn", *HARD)
# The learner's constants were chosen without these.
UNSEEN = ("breast_cancer", "fair", "anes96", "modechoice", "diabetes", "randhie", "digits")
# Many of their rows are equal, so a repair needs telling that each is a person.
ALIKE = ("fair", "randhie")
TASKS = dict.fromkeys([*TUNED, "insurance", "wine_quality", *UNSEEN], "binary")
TASKS |= dict.fromkeys(["insurance", "diabetes", "randhie"], "regression")
TASKS |= dict.fromkeys(["wine_quality", "digits"], "multiclass")
MEANS = {
    "AUC, unseen tables": [name for name in UNSEEN if TASKS[name] == "binary"],
    "R², unseen tables": [name for name in UNSEEN if TASKS[name] == "regression"],
    "AUC, tuned tables": list(TUNED),
    f"AUC, {', '.join(HARD)}": list(HARD),
}


def load(name: str) -> pd.DataFrame:
    if name == "churn":
        table = public_table("churn/churn").rename(columns={"Churn": "target"})
        return table.drop(columns=["member", "p_pruned", "p_full"], errors="ignore")
    if name in ("fair", "randhie", "anes96", "modechoice"):
        import statsmodels.api

        data = getattr(statsmodels.api.datasets, name).load_pandas()
        if name == "anes96":
            return data.data.rename(columns={"vote": "target"})
        return data.exog.assign(target=data.endog > 0 if name == "fair" else data.endog)
    if name in UNSEEN:
        return getattr(datasets, f"load_{name}")(as_frame=True).frame
    return public_table(f"tables/{name}")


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


def run_peer(train: pd.DataFrame, test: pd.DataFrame, task: str) -> list[dict]:
    """Its outputs and CPU seconds at each of `MUS`."""
    budgets = json.dumps([(each.epsilon, each.delta) for each in map(guarantee_of, MUS)])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "train.csv"), Path(folder, "test.csv")]
        for part, path in zip((train, test), paths, strict=True):
            part.to_csv(path, index=False)
        script = Path(__file__).with_name("peer.py")
        command = [peer_python(), "-P", script, *paths, task, budgets]
        return json.loads(subprocess.check_output(list(map(str, command))))


def linear_model(regresses: bool) -> Pipeline:
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    prepare = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=numbers,
    )
    return make_pipeline(prepare, Ridge() if regresses else LogisticRegression(max_iter=1000))


def measure(name: str, split: int, draws: int, with_peer: bool) -> dict[str, float]:
    task, table = TASKS[name], load(name).sample(frac=1, random_state=1000 + split)
    train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
    regresses, classes = task == "regression", np.unique(train["target"])

    features = table.drop(columns="target")
    features = features.astype(dict.fromkeys(features.select_dtypes("str"), "category"))
    shares = train["target"].value_counts(normalize=True).sort_index()
    constant = np.array([train["target"].mean() if regresses else shares] * len(test))
    row = {"constant": score(task, test["target"], constant, classes)}
    kind = lightgbm.LGBMRegressor if regresses else lightgbm.LGBMClassifier
    usual = {"LightGBM": kind(verbose=-1, n_jobs=1), "linear": linear_model(regresses)}
    for title, model in usual.items():
        model.fit(features[: len(train)], train["target"])
        outputs = (model.predict if regresses else model.predict_proba)(features[len(train) :])
        row[title] = score(task, test["target"], outputs, classes)
    for mu in MUS:
        scores = []
        for _ in range(draws):
            text, row["seconds"] = timed_training(
                train, mu, classifies=not regresses, named=name in ALIKE
            )
            ours = RepairedModel(text).predict(test)
            scores.append(score(task, test["target"], ours.values, np.array(ours.classes)))
        row[f"ours {mu}"] = np.mean(scores)
    # DP-EBM has no multiclass.
    if with_peer and task != "multiclass":
        for mu, peer in zip(MUS, run_peer(train, test, task), strict=True):
            row[f"peer {mu}"] = score(task, test["target"], np.array(peer["outputs"]), classes)
            row["peer seconds"] = peer["seconds"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("tables", nargs="*", default=list(TASKS))
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--draws", type=int, default=2, help="repairs of each split")
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    chosen = parser.parse_args()
    rows = {}
    for name in chosen.tables:
        splits = (measure(name, at, chosen.draws, chosen.peer) for at in range(chosen.splits))
        rows[name] = pd.DataFrame(splits).mean()
        print(name, rows[name].round(3).to_dict(), file=sys.stderr)
    figures = pd.DataFrame(rows).T
    print(figures.round(3).to_string())
    best = figures[["LightGBM", "linear"]].max(axis=1)
    lost = figures.filter(regex=r"(ours|peer) \d").rsub(best, axis=0)
    means = {
        title: lost.loc[names].mean() for title, names in MEANS.items() if set(names) <= set(rows)
    }
    if means:
        print("\nMean loss from the better of LightGBM and the linear model:")
        print(pd.DataFrame(means).T.round(4).to_string())


if __name__ == "__main__":
    main()
