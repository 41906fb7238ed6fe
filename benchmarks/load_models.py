"""CPU time to read a small model file in a process that has already read one of its kind."""

import pickle
import statistics
import tempfile
import time
from pathlib import Path

import joblib
import skops.io
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from rowleak.readers.limits import Limits
from rowleak.readers.models import load_model

WRITERS = {
    "pickle": lambda model, path: path.write_bytes(pickle.dumps(model)),
    "joblib": joblib.dump,
    "skops": skops.io.dump,
}


def milliseconds(path):
    start = time.process_time()
    load_model(path, scratch=path.parent, limits=Limits(10**9, 10**6, 10**3))
    return 1000 * (time.process_time() - start)


def main():
    features, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for model in DecisionTreeClassifier(random_state=0), RandomForestClassifier(random_state=0):
            model.fit(features, labels)
            for name, write in WRITERS.items():
                write(model, path)
                median = statistics.median(milliseconds(path) for _ in range(7))
                print(f"{type(model).__name__:24} {name:7} {median:7.1f} ms")


if __name__ == "__main__":
    main()
