"""Time BayesBlend's hierarchical stacking.

It reads the file that ``python -m benchmarks.combination.varying --wells FILE`` wrote.
BayesBlend 0.0.8 needs an environment of its own, with Python 3.11, scipy<1.13 and CmdStan. Run this file
there: ``python benchmarks/combine/bayesblend_wells.py FILE``.
"""

import sys
import time

import numpy as np
from bayesblend import Draws, HierarchicalBayesStacking

if __name__ == "__main__":
    data = np.load(sys.argv[1])
    members = {str(j): Draws(log_lik=x[None], post_pred=x[None]) for j, x in enumerate(data["log_density"].T)}
    covariates = {str(k): list(column) for k, column in enumerate(data["covariates"].T)}
    for draws in (10, 1000):  # The first run compiles the model.
        run = {"chains": 4, "parallel_chains": 2, "iter_warmup": draws, "iter_sampling": draws}
        started = time.perf_counter()
        HierarchicalBayesStacking(
            members, continuous_covariates=covariates, seed=0, cmdstan_control=run | {"show_progress": False}
        ).fit()
    print(f"{time.perf_counter() - started:.0f} s")
