"""Bagging during MCMC on the network's compiled kernel (Lee, section 3)."""

import time
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from pymc.util import get_random_generator
from rich.progress import Progress

from bmc_ppl.inference._bagging import MIN_CYCLES, Cycles, Resampling, check_cycles, cycles_to_forget
from bmc_ppl.inference._core import (
    build_trace,
    call_on_chain,
    check_run_lengths,
    one_blas_thread,
    warn_if_unconverged,
)

from .algebra import Floats, Target
from .chain import Chain
from .problem import Problem
from .sampler import NetworkSampler, recognise

TUNING_CYCLES_PER_RESAMPLE = 10
PILOT_CYCLES = 150
MAX_AUTO_CYCLES = 12
# Resampling costs time for each copy of a weighted row, so those are limited.
MAX_COPIES = 1_000_000
MAX_COPIES_A_ROW = 100
# Chains come back this often, which moves the progress bar and lets an interrupt through.
ROUNDS = 5


class BaggedNetworkChain:
    """A chain with all that it needs, so that joblib can send it anywhere."""

    def __init__(self, problem: Problem, resampling: Resampling, rng: np.random.Generator, tune: int) -> None:
        self.problem, self.resampling = problem, resampling
        self.chain, self.state = Chain(rng, tune), problem.start(rng)

    def settle(self, pilot: bool) -> float | None:
        """Tune on the data, then on resamples. A pilot gives the correlation that ``MIN_CYCLES`` leave."""
        resamples = self.chain.tune // 2 // TUNING_CYCLES_PER_RESAMPLE
        plain = self.chain.tune - resamples * TUNING_CYCLES_PER_RESAMPLE
        self.chain.advance(self.problem.target(), self.state, plain)
        self.draw(resamples, TUNING_CYCLES_PER_RESAMPLE)
        if not pilot:
            return None
        record = self.chain.advance(self._resample(), self.state, MAX_AUTO_CYCLES + PILOT_CYCLES)
        (hidden, output, *_), _ = self.problem.read(record[MAX_AUTO_CYCLES:])
        predictions = self.problem.monitored_curves(hidden, output).T
        return float(array_stats.autocorr(predictions)[:, MIN_CYCLES].mean())

    def draw(self, draws: int, cycles: int) -> list[Floats]:
        """The record of the last cycle on each of ``draws`` resamples."""
        return [self.chain.advance(self._resample(), self.state, cycles)[-1].copy() for _ in range(draws)]

    def _resample(self) -> Target:
        """A row of weight 3 is resampled as three rows, and one of weight 2.4 as three of weight 0.8."""
        weights = self.problem.by_row[1]
        copies = np.ceil(weights).astype(int)
        counts = self.resampling.draw(self.chain.rng, int(copies.sum()))
        totals = np.bincount(np.repeat(np.arange(len(copies)), copies), counts, len(copies))
        return self.problem.target(totals * weights / np.maximum(copies, 1))


def sample_bagged_network(
    model: pm.Model,
    scheme: str,
    cycles: Cycles,
    *,
    draws: int = 300,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    compute_convergence_checks: bool = True,
) -> xr.DataTree:
    """`sample_bagged` for a model that is one network, with no PyTensor compile.

    ``cycles="auto"`` goes by the predictions' mean autocorrelation on one resample. The
    weights are no guide, because nodes swap roles.
    """
    started = time.perf_counter()
    check_cycles(cycles)
    resampling = Resampling(scheme)
    tune = NetworkSampler.default_tune if tune is None else tune
    check_run_lengths(draws, tune, chains, cores)
    if (sampler := recognise(model)) is None:
        raise ValueError("The model is not one network alone. Use `sample_bagged`.")
    copies = np.ceil(sampler.problem.by_row[1])
    if (rows := copies.sum()) > (limit := max(MAX_COPIES, MAX_COPIES_A_ROW * len(copies))):
        raise ValueError(
            f"The rows' weights count as {rows:,.0f} rows to resample; the limit is {limit:,}. "
            "Weights are counts: if yours are only relative, divide them by their mean."
        )
    rngs = get_random_generator(random_seed).spawn(chains)
    states = [BaggedNetworkChain(sampler.problem, resampling, rng, tune) for rng in rngs]
    lengths = [len(part) for part in np.array_split(range(draws), min(ROUNDS, draws))]

    with (
        one_blas_thread(),  # Threads restore the limit in any order, so it is held around them all.
        joblib.Parallel(cores or joblib.cpu_count(), prefer="threads") as parallel,
        Progress(disable=not progressbar) as progress,
    ):
        task = progress.add_task(f"Bagging {chains} chains", total=1 + len(lengths))

        def on_every_chain(method: Callable, *arguments: Any) -> np.ndarray:
            calls = (joblib.delayed(call_on_chain)(state, method, arguments) for state in states)
            states[:], results = zip(*parallel(calls), strict=True)
            progress.advance(task)
            return np.array(results)

        correlations = on_every_chain(BaggedNetworkChain.settle, cycles == "auto")
        if cycles == "auto":
            # A chain first sheds the energy that a new resample gives it, and only then forgets.
            cycles = min(MAX_AUTO_CYCLES, 2 * cycles_to_forget(correlations.mean(), MIN_CYCLES))
        record = np.concatenate([on_every_chain(BaggedNetworkChain.draw, n, cycles) for n in lengths], axis=1)

    values, stats = sampler.problem.read(record)
    attrs = {
        "bagged": str(resampling),
        "cycles": cycles,
        "tuning_steps": tune,
        "sampling_time": time.perf_counter() - started,
    }
    trace = build_trace(model, dict(zip(sampler.names, values, strict=True)), stats, attrs)
    if compute_convergence_checks:
        warn_if_unconverged(sampler.monitored(trace["posterior"].to_dataset()))
    return trace
