"""`models.bcmac` beside the plain PyMC that it replaces: ``python -m benchmarks.bcmac.builder``.

The plain model has the same priors, with the basis worked out beforehand and held in ``pm.Data``: as a
matrix, or as the columns and values of its non-zero entries. Ratios are to the faster of the two.

Compile times are of nutpie's whole model, in a new process that starts from an empty cache ("cold"), and
then for other data of the same size ("warm").
"""

import argparse
import os
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

# Rows, inputs, and flat tiles along each (None for the smooth default).
SIZES = [(200, 1, None), (5000, 1, None), (5000, 2, None), (5000, 2, 7), (50_000, 3, None)]
FORMS = ("ours", "matrix", "entries")


def build(form, rows, inputs, tiles, seed=0):
    import pymc as pm

    from bmc_ppl import models

    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    counts = rng.poisson(np.exp(np.sin(5 * X).sum(axis=1)))
    tiling = models.Tiling.from_data(X, tiles=tiles, smooth=tiles is None)
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        if form == "ours":
            f = models.bcmac("f", X, tiles=tiles, scale=scale)
        else:
            w = pm.Normal("w", 0, scale, shape=tiling.size)
            columns, values = tiling.activations(X)
            if form == "matrix":
                f = pm.Data("basis", tiling.basis(X).toarray()) @ w
            else:
                f = (w[pm.Data("columns", columns)] * pm.Data("values", values)).sum(axis=1)
        pm.Poisson("counts", pm.math.exp(f), observed=pm.Data("y", counts), shape=f.shape)
    return model


def gradient_seconds(form, size, clock):
    model = build(form, *size)
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    point = np.zeros(sum(value.size for value in model.initial_point().values()))
    function(point)
    number = max(3, 200_000 // size[0])
    return min(timeit.repeat(lambda: function(point), timer=clock, number=number, repeat=7)) / number


def compile_seconds(form, size, clock):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
        import nutpie

        times = []
        for seed in range(2):
            model, start = build(form, *size, seed), clock()
            nutpie.compile_pymc_model(model)
            times.append(clock() - start)
    return times


if __name__ == "__main__":
    import time

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small size")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--only", choices=["gradient", "compile"])
    options = parser.parse_args()
    clock, table = time.process_time if options.cpu else time.perf_counter, {}
    for size in [] if options.only == "compile" else SIZES[:1] if options.quick else SIZES:
        table[f"gradient, {size}"] = {form: gradient_seconds(form, size, clock) for form in FORMS}
    if options.only != "gradient" and not options.quick:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as process:
            times = {form: process.submit(compile_seconds, form, SIZES[2], clock).result() for form in FORMS}
        for place, state in enumerate(("cold", "warm")):
            table[f"compile, {state}"] = {form: times[form][place] for form in FORMS}
    seconds = pd.DataFrame.from_dict(table, orient="index")
    seconds["times faster"] = seconds[["matrix", "entries"]].min(axis=1) / seconds["ours"]
    print(seconds.to_string(float_format="{:.3g}".format))
