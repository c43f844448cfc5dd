"""A new process: the import, and the first fit with a warm and a cold Numba cache."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.features.timing import Job

FIT = "import bmc_ppl, sklearn.datasets as d; bmc_ppl.{}().fit(*d.load_iris(return_X_y=True))"
COMBINE = "import bmc_ppl, numpy; bmc_ppl.combine(numpy.random.default_rng(0).normal(-1, 0.3, (150, 3)))"


def jobs():
    peers = {
        "Importing the libraries that it runs on": partial(
            run, "import numba, pymc, sklearn.ensemble, arviz_stats.base"
        )
    }
    yield Job("Importing BMCClassifier", partial(run, "from bmc_ppl import BMCClassifier"), peers)
    estimators = ("BMCClassifier", "BMCRegressor", "BCMACRegressor", "BNNRegressor")
    for name, code in ({"combine": COMBINE} | {name: FIT.format(name) for name in estimators}).items():
        run(code)
        yield Job(f"{name}: a new process", partial(run, code), {"With a cold cache": partial(cold, code)})


def run(code, **variables):
    subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, check=True)


def cold(code):
    with tempfile.TemporaryDirectory() as folder:
        run(code, NUMBA_CACHE_DIR=folder)
