"""The regressor's distribution: ``python -m benchmarks.estimators.distribution PART``.

The part ``tables`` takes the folder that `benchmarks.tables.splits` wrote. The others simulate their data.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import make_friedman1

import bmc_ppl as bmc
from benchmarks.tables.scoring import LEVELS, pinball, read_split

SAMPLING = {"draws": 200, "chains": 1, "progressbar": False, "compute_convergence_checks": False}
NEW_ROWS = 2000
OUTCOMES = {
    "exponential noise": lambda X, rng: 3 * X[:, 0] + rng.exponential(1, len(X)) - 3,
    "lognormal noise": lambda X, rng: 3 * X[:, 0] - rng.lognormal(0, 1, len(X)),
    "noise follows an input": lambda X, rng: 3 * X[:, 0] + rng.normal(0, np.where(X[:, 1] > 0, 2, 0.4)),
    "normal noise": lambda X, rng: 2 * X[:, 0] + rng.standard_normal(len(X)),
    "costs": lambda X, rng: rng.lognormal(X[:, 0], 1),
    "counts": lambda X, rng: rng.poisson(np.exp(X[:, 0])).astype(float),
    "costs or nothing": lambda X, rng: (rng.random(len(X)) < 0.4 + 0.3 * X[:, 0]) * rng.gamma(2, 5, len(X)),
}


def fit(X, y, seed, **options):
    return bmc.BMCRegressor(sample_kwargs=SAMPLING, random_state=seed, **options).fit(X, y)


def tails(name, rows, seeds):
    """Shares outside the 90% interval, and inside it in each half of the second input."""
    found = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (rows + NEW_ROWS, 4))
        y = OUTCOMES[name](X, rng)
        fitted, new, truth = fit(X[:rows], y[:rows], seed), X[rows:], y[rows:]
        low, high = fitted.predict_interval(new).T
        inside, half = (low <= truth) & (truth <= high), new[:, 1] > 0
        zeros = [fitted.sample_observations(new[:200], seed) == 0, truth == 0]
        found.append(
            [np.mean(x) for x in (truth < low, truth > high, inside[~half], inside[half], low < 0, *zeros)]
        )
    print(f"| {name} | {rows} | " + " | ".join(f"{x:.1%}" for x in np.mean(found, axis=0)) + " |", flush=True)


def beyond(noise, seeds):
    """For y = 2x + noise, fitted on 0 to 10."""
    found, at = [], np.array([5.0, 12.0, 16.0])
    for seed in seeds:
        rng = np.random.default_rng(seed)
        x = rng.uniform(0, 10, 300)
        low, high = fit(x[:, None], rng.normal(2 * x, noise), seed).predict_interval(at[:, None]).T
        truth = rng.normal(2 * at, noise, (NEW_ROWS, len(at)))
        found.append([((low <= truth) & (truth <= high)).mean(axis=0), high - low])
    cells = [f"{cover:.0%} ({width:.1f})" for cover, width in np.mean(found, axis=0).T]
    print(f"| {noise} | " + " | ".join(cells) + " |", flush=True)


def outlier(seed):
    """One outcome of 1000 among 300 near 0."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (300 + NEW_ROWS, 4))
    y = OUTCOMES["normal noise"](X, rng)
    spoilt = np.where(np.arange(300) == 7, 1000, y[:300])
    with warnings.catch_warnings(record=True, action="always") as caught:
        fits = [
            fit(X[:300], y[:300], seed),
            fit(X[:300], spoilt, seed, noise="student"),
            fit(X[:300], spoilt, seed),
        ]
    clean, *errors = (np.sqrt(np.mean((each.predict(X[300:]) - y[300:]) ** 2)) for each in fits)
    named = sum("1000 in row 7" in str(each.message) for each in caught)
    print(f"| {seed} | {errors[0] / clean:.3f} | {errors[1] / clean:.2f} | {named} |", flush=True)


class Timed(bmc.BMCRegressor):
    def _add_distribution(self, *arguments):
        started = time.process_time()
        super()._add_distribution(*arguments)
        self.seconds_ = time.process_time() - started


def default_fit(X, y):
    """Also the CPU time that the distribution adds, as a share of the rest."""
    started = time.process_time()
    fitted = Timed(sample_kwargs={"cores": 1, "progressbar": False}, random_state=0).fit(X, y)
    return fitted, fitted.seconds_ / (time.process_time() - started - fitted.seconds_)


def tables(folder):
    default_fit(*make_friedman1(1000, random_state=0))  # Load the compiled code.
    print("| Table | Rows | Pinball loss | Below | Above | Added CPU time |")
    for path in sorted(folder.glob("number-*.parquet")):
        X, y, new, truth = read_split(path)
        fitted, added = default_fit(X, y)
        quantiles = fitted.predict_quantiles(new, LEVELS)
        below, above = np.mean(truth < quantiles[:, 0]), np.mean(truth > quantiles[:, -1])
        cells = f"{len(y)} | {pinball(truth, quantiles):.6g} | {below:.1%} | {above:.1%} | {added:.0%}"
        print(f"| {path.stem.removeprefix('number-')} | {cells} |", flush=True)


def size():
    X, y = make_friedman1(3000, noise=1, random_state=0)
    fitted = bmc.BMCRegressor(sample_kwargs={"progressbar": False}, random_state=0).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        bmc.save(fitted, path := Path(folder, "fit.nc"))
        whole = path.stat().st_size
        fitted.conditionals_ = None
        fitted.trace_ = fitted.trace_.map_over_datasets(
            lambda group: group.drop_vars([name for name in group if name.startswith("distribution")])
        )
        bmc.save(fitted, path)
        print(f"{whole / 1e6:.1f} MB, of which the distribution is {(whole - path.stat().st_size) / 1e6:.1f}")
    print(f"It adds {default_fit(X, y)[1]:.0%} to the CPU time")


def coverage():
    print("| Outcome | Rows | Below | Above | One half | The other | Negative bound | Zeros drawn | True |")
    for name in OUTCOMES:
        tails(name, 1000, range(3))
    tails("noise follows an input", 300, range(6))
    for name in ("normal noise", "exponential noise", "costs"):
        tails(name, 30, range(20))


def extremes():
    print("| Noise | Coverage (width) at x = 5 | 12 | 16 |")
    for noise in (0.3, 1.0, 3.0):
        beyond(noise, range(4))
    print('\n| Seed | Error over the clean fit\'s, "student" | Default | Warnings that name the row |')
    for seed in range(4):
        outlier(seed)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, coverage, extremes, size)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", type=Path)
    arguments = parser.parse_args()
    parts[arguments.part](*[arguments.folder] * (arguments.part == "tables"))
