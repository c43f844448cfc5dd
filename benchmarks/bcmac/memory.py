"""BCMACRegressor's memory on many rows of two inputs: ``python -m benchmarks.bcmac.memory``.

Each job runs in a fresh process. ``peak`` is the whole process's, with libraries and data, and ``allocated``
is the most that the job held beyond its first batch of data.
"""

import resource
import sys
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from bmc_ppl import BCMACRegressor


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def surface(X):
    return np.sin(6 * X[:, 0]) * np.cos(4 * X[:, 1])


def measure(tiles, batches, rows):
    rng = np.random.default_rng(0)

    def batch(rows):
        X = rng.random((rows, 2))
        return X, surface(X) + rng.normal(0, 0.1, rows)

    BCMACRegressor(tiles=tiles).fit(*batch(1000))
    first = batch(rows)
    tracemalloc.start()
    fit = BCMACRegressor(tiles=tiles).fit(*first)
    for _ in range(batches - 1):
        fit.partial_fit(*batch(rows))
    peak, allocated, test = peak_megabytes(), tracemalloc.get_traced_memory()[1], batch(10_000)[0]
    return {
        "job": f"{batches} x {rows:,} rows",
        "tiles": tiles or "default",
        "peak (MB)": round(peak),
        "allocated (MB)": round(allocated / 1e6),
        "RMSE from truth": np.sqrt(np.mean((fit.predict(test) - surface(test)) ** 2)),
    }


if __name__ == "__main__":
    jobs = [(tiles, *size) for size in ((1, 1_000_000), (200, 100_000)) for tiles in (7, None)]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
        table = pd.DataFrame(process.map(measure, *zip(*jobs, strict=True)))
    print(table.to_string(index=False, float_format="{:.4f}".format))
