"""Estimated and measured cost of the `reference` attack on a large table, on one core.

python -m benchmarks.reference_cost [ROWS]
"""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from rowleak.core.attack import Context, Evidence
from rowleak.core.attacks.reference import reference
from rowleak.core.models import adapt

FEATURES = 20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    random = np.random.default_rng(0)
    features = pd.DataFrame(random.normal(size=(rows, FEATURES))).add_prefix("x")
    labels = (features.x0 + features.x1 * features.x2 > random.normal(size=rows)).to_numpy(int)
    members = rows // 2
    with threadpool_limits(1):
        estimator = HistGradientBoostingClassifier(random_state=0)
        model = adapt(estimator.fit(features[:members], labels[:members]))
    evidence = Evidence(model, features, labels, model.predict(features), members)

    tracemalloc.start()
    start = time.process_time()
    parameters = reference(evidence, Context()).parameters
    print(
        f"{rows:,} rows, {parameters['references']} references: "
        f"{parameters['estimated_seconds']:.0f} s estimated, {time.process_time() - start:.0f} s "
        f"of CPU, at most {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB of arrays added."
    )


if __name__ == "__main__":
    main()
