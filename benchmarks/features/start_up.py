"""A new process: the import, and the first fit with a warm and a cold Numba cache."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.features.timing import Job

FIT = "import bmc_ppl, sklearn.datasets as d; bmc_ppl.{}().fit(*d.load_iris(return_X_y=True))"


def jobs():
    peers = {
        "Importing the libraries that it runs on": partial(
            run, "import numba, pymc, sklearn.ensemble, arviz_stats.base"
        )
    }
    yield Job("Importing BMCClassifier", partial(run, "from bmc_ppl import BMCClassifier"), peers)
    for name in ("BMCClassifier", "BMCRegressor", "BCMACRegressor", "BNNRegressor"):
        run(code := FIT.format(name))
        yield Job(
            f"{name}: a process that fits iris",
            partial(run, code),
            {"With a cold cache": partial(cold, code)},
        )


def run(code, **variables):
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, check=True)


def cold(code):
    with tempfile.TemporaryDirectory() as folder:
        run(code, NUMBA_CACHE_DIR=folder)
