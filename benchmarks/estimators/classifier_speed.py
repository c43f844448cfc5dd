"""`BMCClassifier()` beside `StackingClassifier` on its members, and the 3^10 grid beside chunked NumPy."""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.ensemble import StackingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import bmc_ppl as bmc
from bmc_ppl._members.library import default_classifiers
from bmc_ppl._tables.encoding import Encoder
from bmc_ppl._tables.table import read_features
from bmc_ppl.inference._averaging.votes import correct_by_votes, find_contests
from bmc_ppl.models._averaging import TIE_BREAK

TABLES = {
    "wine": partial(load_wine, return_X_y=True),
    "breast cancer": partial(load_breast_cancer, return_X_y=True),
    "digits": partial(load_digits, return_X_y=True),
    "synthetic": partial(make_classification, 8000, 20, n_informative=10, flip_y=0.1, random_state=0),
}


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def against_stacking(X: NDArray, y: NDArray, jobs: int) -> dict[str, float]:
    """Stacking is handed the encoded table, so only our time includes encoding."""
    X, X_new, y, y_new = train_test_split(X, y, stratify=y, random_state=0)
    read_features(reader := BaseEstimator(), X, reset=True)
    members = [
        (member.name, member.estimator) for member in default_classifiers(reader.schema_, np.bincount(y))
    ]
    encode = Encoder.fit("scaled", X, reader.schema_)
    ours = bmc.BMCClassifier(n_jobs=jobs, sample_kwargs={"cores": jobs, "progressbar": False}, random_state=0)
    theirs = StackingClassifier(members, n_jobs=jobs)
    our_fit, their_fit = timed(partial(ours.fit, X, y))[1], timed(partial(theirs.fit, encode(X), y))[1]
    our_p, our_time = timed(partial(ours.predict_proba, X_new))
    their_p, their_time = timed(partial(theirs.predict_proba, encode(X_new)))
    return {
        "rows": len(y),
        "our fit, s": our_fit,
        "fit, times faster": their_fit / our_fit,
        "predict, times faster": their_time / our_time,
        "our log loss": log_loss(y_new, our_p),
        "its log loss": log_loss(y_new, their_p),
    }


def numpy_grid(probabilities: NDArray, y: NDArray) -> NDArray:
    rows, members, classes = probabilities.shape
    grid = np.array(list(itertools.product([1.0, 2.0, 3.0], repeat=members)))
    scores = (probabilities - TIE_BREAK * np.arange(classes)).transpose(1, 0, 2).reshape(members, -1)
    chunks = np.array_split(grid, max(1, len(grid) * rows * classes // 250_000))
    return np.concatenate(
        [((votes @ scores).reshape(-1, rows, classes).argmax(2) == y).sum(1) for votes in chunks]
    )


def against_numpy(X: NDArray, y: NDArray) -> dict[str, float]:
    probabilities = bmc.BMCClassifier("trees", method="equal", random_state=0).fit(X, y).scored_.to_numpy()
    ours, our_time = timed(
        lambda: correct_by_votes(find_contests(probabilities, y, np.ones(len(y)), 1, 3), 1, 3)
    )
    theirs, their_time = timed(partial(numpy_grid, probabilities, y))
    np.testing.assert_array_equal(ours, theirs)
    return {"rows": len(y), "ours, ms": 1000 * our_time, "times faster": their_time / our_time}


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--jobs", type=int, default=2, help="cores for both")
    options.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    arguments = options.parse_args()
    tables = {name: TABLES[name]() for name in arguments.tables}
    for title, compare in {
        "Against StackingClassifier": partial(against_stacking, jobs=arguments.jobs),
        "The grid, against chunked NumPy with the same counts": against_numpy,
    }.items():
        compare(*load_wine(return_X_y=True))  # Compile, and start the workers.
        results = pd.DataFrame({name: compare(*table) for name, table in tables.items()}).T
        print(f"\n{title}\n{results.round(3).to_string()}")


if __name__ == "__main__":
    main()
