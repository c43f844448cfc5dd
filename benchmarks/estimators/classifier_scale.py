"""Time and peak memory of `BMCClassifier()` as rows grow, each size in a process of its own."""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import bmc_ppl as bmc

NEW_ROWS = 10_000


def measure(rows: int) -> dict[str, float]:
    X, y = make_classification(rows + NEW_ROWS, 20, n_informative=10, n_clusters_per_class=4, random_state=0)
    started = time.perf_counter()
    fit = bmc.BMCClassifier(random_state=0).fit(X[:rows], y[:rows])
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    peer = HistGradientBoostingClassifier(max_iter=1000, early_stopping=True, random_state=0).fit(
        X[:rows], y[:rows]
    )
    return {
        "fit, s": seconds,
        "ms a row": 1000 * seconds / rows,
        "peak, GB": peak,
        "log loss": log_loss(y[rows:], fit.predict_proba(X[rows:])),
        "gradient boosting's": log_loss(y[rows:], peer.predict_proba(X[rows:])),
    }


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("rows", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    sizes = options.parse_args().rows
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as processes:
        print(pd.DataFrame(processes.map(measure, sizes), pd.Index(sizes, name="rows")).round(3).to_string())


if __name__ == "__main__":
    main()
