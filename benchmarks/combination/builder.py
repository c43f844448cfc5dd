"""The builders against plain PyMC: ``python -m benchmarks.combination.builder [--all | --quick] [POOL ...]``.

Each figure is the hand-written model's time over the builder's, so above 1 the builder is faster. An
evaluation is the log density and gradient that NUTS calls, or the density alone for `averaging`. Compiling
is timed from the model's first line, after the same model has filled Numba's cache.
"""

import argparse
import gc
import time
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from pymc.blocking import DictToArrayBijection
from threadpoolctl import threadpool_limits

from benchmarks.combination import by_hand
from bmc_ppl import models

OVER = ("members", "grid")
SINGLY = [(), ("mask",), ("row_weights",), ("varying",)]
TOGETHER = [(), ("mask", "row_weights"), ("varying",)]
# By default, only these pools are tried with options.
WITH_OPTIONS = ("density", "sharpened")


def compiled(add_to_model):
    """An evaluation, and the seconds from nothing to its first result."""
    gc.collect()
    started = time.process_time()
    with pm.Model() as model:
        add_to_model()
    point = model.initial_point()
    if model.discrete_value_vars:
        function = model.compile_fn(model.logp(), inputs=model.value_vars, point_fn=False)
        inputs = list(point.values())
    else:
        function = model.logp_dlogp_function(ravel_inputs=True, initial_point=point)._pytensor_function
        inputs = [DictToArrayBijection.map(point).data]
    function.trust_input = True
    function(*inputs)
    return lambda: function(*inputs), time.process_time() - started


def rivals(name, options, rows):
    """Two functions that add the same model: by hand, and through a builder."""
    if name == "mixture":
        y = np.linspace(-1, 3, rows)
        return partial(by_hand.mixture, y, 3), partial(by_hand.mixture, y, 3, models.combination)
    if name in OVER:
        arguments = by_hand.problem("linear", rows)
        data = arguments["predictions"], arguments["y"]
        return partial(by_hand.averaging, *data, name), partial(models.averaging, "w", *data, over=name)
    arguments = by_hand.problem(name, rows, options)
    return partial(by_hand.combination, **arguments), partial(models.combination, "w", **arguments)


def evaluation_ratio(name, options, rows, rounds):
    calls = [compiled(rival)[0] for rival in rivals(name, options, rows)]
    seconds = np.empty((rounds, 2))
    for turn, side in np.ndindex(seconds.shape):
        started = time.process_time()
        for _ in range(1 + 20_000 // rows):
            calls[side]()
        seconds[turn, side] = time.process_time() - started
    return np.divide(*seconds.min(axis=0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="*", default=[*by_hand.POOLS, "mixture", *OVER])
    parser.add_argument("--all", action="store_true", help="each option alone, for every pool")
    parser.add_argument("--quick", action="store_true", help="one tiny case")
    arguments = parser.parse_args()
    sizes, rounds = ((20, 50), 2) if arguments.quick else ((100, 5000), 20)
    options, varied = (SINGLY, by_hand.POOLS) if arguments.all else (TOGETHER, WITH_OPTIONS)
    cases = [(name, used) for name in arguments.pools for used in (options if name in varied else [()])]
    lines = {}
    for name, used in cases[:1] if arguments.quick else cases:
        line = {f"{rows} rows": evaluation_ratio(name, used, rows, rounds) for rows in sizes}
        line["compiling"] = np.divide(*(compiled(rival)[1] for rival in rivals(name, used, sizes[-1])))
        lines[name, ", ".join(used)] = line
    print(pd.DataFrame(lines).T.round(2).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
