"""The default ensembles: file sizes, the time of a wide fit, and speed on many new rows beside stacking."""

import argparse
import tempfile
import time
from pathlib import Path

from sklearn.datasets import make_classification, make_friedman1, make_regression
from sklearn.ensemble import StackingClassifier, StackingRegressor

import bmc_ppl as bmc
from benchmarks.features.estimators import on_our_library

OPTIONS = {"sample_kwargs": {"cores": 1, "progressbar": False}, "random_state": 0}


def seconds(call, *arguments):
    """On the clock, and of all threads together."""
    clock, cpu = time.perf_counter(), time.process_time()
    call(*arguments)
    return f"{time.perf_counter() - clock:.1f} s, {time.process_time() - cpu:.1f} CPU s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="to predict")
    rows = parser.parse_args().rows
    many_classes = {"n_informative": 12, "n_classes": 50, "n_clusters_per_class": 1, "class_sep": 2}
    numbers = make_friedman1(3000 + rows, noise=1, random_state=0)
    two_classes = make_classification(3000 + rows, 10, n_informative=6, flip_y=0.1, random_state=0)
    cases = {
        "3,000 x 10, numbers": (bmc.BMCRegressor, StackingRegressor, 3000, *numbers),
        "3,000 x 10, 2 classes": (bmc.BMCClassifier, StackingClassifier, 3000, *two_classes),
        "1,000 x 20, 50 classes": (
            bmc.BMCClassifier,
            None,
            1000,
            *make_classification(1000, **many_classes, random_state=0),
        ),
        "100 x 3,000, numbers": (bmc.BMCRegressor, None, 100, *make_regression(100, 3000, random_state=0)),
    }
    for name, (kind, stacking, train, X, y) in cases.items():
        fit = kind(**OPTIONS)
        print(name, "\n  fit:", seconds(fit.fit, X[:train], y[:train]))
        with tempfile.TemporaryDirectory() as folder:
            bmc.save(fit, path := Path(folder, "fit.nc"))
            print(f"  file: {path.stat().st_size / 1e6:.1f} MB")
        if stacking is not None:
            # Folds only set the final weights, so two give the same speed as five.
            peer = on_our_library(stacking, X[:train], y[:train])
            peer[-1].set_params(cv=2)
            for label, each in {"ours": fit, "stacking": peer.fit(X[:train], y[:train])}.items():
                each.predict(X[:100])
                print(f"  predict, {label}:", seconds(each.predict, X[train:]), flush=True)


if __name__ == "__main__":
    main()
