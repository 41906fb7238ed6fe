"""Disclosures, secrets, versions and networks, each as one audit through each interface."""

import json
from copy import copy
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rowleak
from benchmarks.speed.cases import LABEL, Files
from benchmarks.speed.interfaces import command, finished, upload

ROWS = {"1,500 patients": 1500, "40,000 patients": 40_000}
# The first is a plain audit, for comparison.
FEATURES = ("audit", "disclosures", "secrets", "versions", "network")
SECRET = "diagnosis"


def patients(rows):
    """A made-up table of numbers, flags and text, in which the secret has four values."""
    rng = np.random.default_rng(rows)
    table = pd.DataFrame(rng.normal(size=(rows, 8)).round(3)).add_prefix("test_")
    table = table.assign(
        age=rng.integers(18, 95, rows),
        cost=rng.lognormal(7, 1, rows).round(2),
        smoker=rng.integers(0, 2, rows),
        ward=rng.choice([f"ward {number}" for number in range(12)], rows),
        diagnosis=rng.choice(
            ["none", "asthma", "diabetes", "cancer"], rows, p=[0.5, 0.2, 0.2, 0.1]
        ),
    )
    risk = table.test_0 * table.test_1 + table.age / 30 + table.smoker + (table[SECRET] != "none")
    return table.assign(target=(risk + rng.logistic(size=rows) > 3).astype(int))


def fitted(learner, train):
    texts = (OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number"))
    model = make_pipeline(make_column_transformer(texts, remainder=StandardScaler()), learner)
    return model.fit(train.drop(columns=LABEL), train[LABEL])


def saved(name, folder):
    """The files for each feature. Those of `versions` are of the release after `audit`."""
    folder = folder / name
    first = Files(folder / "audit.joblib", folder / "train.csv", folder / "test.csv", {})
    files = {each: replace(first, model=folder / f"{each}.joblib") for each in FEATURES}
    files["secrets"] = replace(first, options={"secret_columns": [SECRET]})
    files["versions"] = replace(files["versions"], train=folder / "later.csv")
    if not files["network"].model.exists():
        folder.mkdir(parents=True, exist_ok=True)
        table = patients(ROWS[name]).rename(index=lambda row: f"P{row:07}")
        train, test = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
        # Five people have asked to be forgotten.
        later = train[5:]
        for rows, path in ((train, first.train), (test, first.test)):
            rows.to_csv(path, index_label="id")
        later.to_csv(files["versions"].train, index_label="id")
        booster = fitted(LGBMClassifier(n_estimators=40, verbose=-1), train)
        careless = copy(booster)
        careless.training_table = train.reset_index(names="id")
        models = {
            "audit": booster,
            "disclosures": careless,
            "versions": fitted(LGBMClassifier(n_estimators=40, verbose=-1), later),
            "network": fitted(MLPClassifier((32,), max_iter=30, random_state=0), train),
        }
        for feature, model in models.items():
            joblib.dump(model, files[feature].model)
    return files


# Each audits these files after an earlier audit, if one is given, and saves who is exposed. It
# returns the result, and what a later audit would give as `earlier`.


def over_http(service, files, earlier):
    releases = {"earlier_job_ids": [earlier]} if earlier else {}
    job = finished(service, upload(service, files) | files.options | releases)
    service.http.get(f"/v1/jobs/{job['id']}/exposed.csv").raise_for_status()
    return job["result"], job["id"]


def by_command(service, files, earlier):
    arguments = [files.model, "--train", files.train, "--test", files.test, "--label", LABEL]
    arguments += ["--id", "id", "--exposed", "exposed.csv", "--json"]
    arguments += ["--secret", SECRET] * bool(files.options) + ["--earlier", earlier] * bool(earlier)
    job = json.loads(command(service, "audit", *arguments))
    return job["result"], job["id"]


def in_python(service, files, earlier):
    """With no history, so the earlier release is attacked again."""
    options = {"label": LABEL, "id_column": "id", "earlier": [earlier] if earlier else []}
    result = rowleak.audit(files.model, files.train, files.test, **options, **files.options)
    result.save_exposed(service.folder / "exposed.csv")
    return result.summary.model_dump(), (files.model, files.train)


def assessed(audit, service, files):
    """Yields each feature's name once it has run, and has been seen to do its work."""
    _, release = audit(service, files["audit"], None)
    yield "audit"
    for feature in FEATURES[1:]:
        result, _ = audit(service, files[feature], release if feature == "versions" else None)
        done = {
            "disclosures": any(each["risk"] for each in result["disclosures"]),
            "secrets": result.get("secrets"),
            "versions": (result.get("versions_together") or {}).get("job_ids"),
            "network": "weights" in result["attacks"],
        }
        assert done[feature], f"The audit for {feature} did not assess that."
        yield feature


INTERFACES = {"HTTP": over_http, "Command line": by_command, "Python": in_python}
