"""Whether ``inference.sample`` is right to use `KalmanStep`, or not: ``python -m benchmarks.bcmac.choice``.

Each model has a `bcmac` beside an intercept and a slope. Figures are the seconds of a warm ``pm.sample`` for
100 effective draws of its worst variable. The step should be chosen just where it is faster.
"""

import argparse
import time

import numpy as np
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats

from bmc_ppl import inference, models
from bmc_ppl.inference._bcmac import choose_steps

# Rows, inputs, flat tiles along each (None for the smooth default), and whether the noise needs NUTS.
SIZES = [
    (30, 1, None, False),
    (3000, 1, None, False),
    (30, 1, None, True),
    (10_000, 1, None, True),
    (1000, 2, 12, False),
]


def build(rows, inputs, tiles, other_noise):
    rng = np.random.default_rng(0)
    X, z = rng.random((rows, inputs)), rng.normal(size=rows)
    y = 1 + z / 2 + np.sin(5 * X).sum(axis=1) + rng.normal(0, 0.3, rows)
    with pm.Model() as model:
        sigma = pm.LogNormal("sigma") if other_noise else pm.HalfNormal("sigma")
        mean = pm.Normal("level") + pm.Normal("slope") * pm.Data("z", z)
        models.bcmac("f", X, y, tiles=tiles, mean=mean, sigma=sigma)
    return model


def cost(model, variables, draws):
    for length in (5, draws):
        start = time.perf_counter()
        step = inference.KalmanStep(variables, model=model) if variables else None
        options = {
            "chains": 2,
            "cores": 2,
            "random_seed": 0,
            "quiet": True,
            "compute_convergence_checks": False,
        }
        posterior = pm.sample(length, tune=length, step=step, model=model, **options).posterior
        seconds = time.perf_counter() - start
    names = ("level", "slope", "sigma", "f_scale")
    return 100 * seconds / min(array_stats.ess(posterior[name].to_numpy()) for name in names)


def compare(size, draws):
    model = build(*size)
    names = ["f_weights", "level", "slope", "f_scale", *([] if size[-1] else ["sigma"])]
    step, nutpie = (cost(model, variables, draws) for variables in ([model[n] for n in names], []))
    return {
        "weights": len(model.coords["f_tile"]),
        "step": step,
        "nutpie": nutpie,
        "times faster": nutpie / step,
        "chosen": bool(choose_steps(model)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small size")
    options = parser.parse_args()
    sizes, draws = (SIZES[:1], 50) if options.quick else (SIZES, 1000)
    table = {str(size): compare(size, draws) for size in sizes}
    print(pd.DataFrame.from_dict(table, orient="index").to_string(float_format="{:.3g}".format))
