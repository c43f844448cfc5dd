"""The network's kernel as a chain of `sample_bagged` (Lee, section 3), and how it chooses its cycles."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray

from bmc_ppl.inference._bagging import (
    MIN_CYCLES,
    BaggedChain,
    BaggedSampler,
    Chains,
    Resamples,
    Run,
    check_trace_size,
    cycles_to_decorrelate,
    find_row_counts,
    unresampled_tuning,
)
from bmc_ppl.inference._core import Arrays

from .algebra import Floats
from .chain import Chain
from .kernel import State
from .out_of_bag import out_of_bag, out_of_bag_sums
from .problem import UNSCALED, Problem, curves
from .sampler import NetworkSampler, recognise

# Long enough to tune to a resample that has been fitted, whose noise may be a tenth of a new one's.
CYCLES_WHILE_TUNING = 50
# Burn-in on a new resample is no faster with long trajectories. After it the chain has to travel along the
# posterior's ridges, so later cycles have long ones.
BURN_IN_CYCLES = 12
MAX_AUTO_CYCLES = 90
PILOT_RESAMPLES = 64
# How far the log of the squared residuals may still move when the cycles are doubled.
DRIFT = 0.07


class BaggedNetworkChain(BaggedChain):
    """A position is a row of the record of `run_cycles`."""

    def __init__(self, data: Resamples, problem: Problem) -> None:
        super().__init__(data)
        self.problem, self.state = problem, problem.start(self.rng)
        self.pilots: list[tuple[Floats, State]] = []
        self.out_of_bag = np.zeros((4, len(problem.x)))

    def warm_up(self, tune: int) -> None:
        self.chain = Chain(self.rng, tune)
        self.chain.advance(self.problem.target(self.data.unresampled()), self.state, unresampled_tuning(tune))
        state = deepcopy(self.state)
        for counts, cycles in self.data.for_tuning(tune, CYCLES_WHILE_TUNING):
            self.chain.advance(self.problem.target(counts), state, cycles)

    def run(self, counts: NDArray, draws: int, cycles: int) -> tuple[NDArray, Arrays]:
        self.pilots = []
        if len(counts) < draws:  # The data as they are.
            record = self.chain.advance(self.problem.target(counts[0]), self.state, draws)
        else:
            record = np.array([self._run_on(each, self.state, 0, cycles)[-1].copy() for each in counts])
            self.out_of_bag += out_of_bag_sums(self.problem, counts, record)
        return record, self.problem.read(record)[1]

    def pilot(self, resamples: int, first: int, last: int) -> Floats:
        """Take some resamples on from their ``first`` cycle to their ``last``.

        Returns the mean log squared residual, which no outlier dominates, as (resample, cycle).
        """
        misfits = []
        for index in range(resamples):
            if not first:
                self.pilots.append((self.data.draw(), deepcopy(self.pilots[-1][1] if index else self.state)))
            counts, state = self.pilots[index]
            (hidden, output, *_), _ = self.problem.read(self._run_on(counts, state, first, last))
            y, weights = self.problem.by_row[:2]
            residuals = (
                y - curves(self.problem.x, h, o, UNSCALED) for h, o in zip(hidden, output, strict=True)
            )
            misfits.append([np.average(np.log(r**2 + 1e-300), weights=counts * weights) for r in residuals])
        return np.array(misfits)

    def _run_on(self, counts: Floats, state: State, first: int, last: int) -> Floats:
        target, burn_in = self.problem.target(counts), max(0, min(last, BURN_IN_CYCLES) - first)
        record = self.chain.advance(target, state, burn_in)
        return np.vstack([record, self.chain.advance(target, state, last - first - burn_in, long=True)])


class BaggedNetworkSampler(BaggedSampler):
    default_tune = NetworkSampler.default_tune
    draws_to_measure = 150

    def __init__(self, plain: NetworkSampler) -> None:
        self.plain, self.problem = plain, plain.problem

    def chain(self, data: Resamples) -> BaggedChain:
        return BaggedNetworkChain(data, self.problem)

    def read(self, positions: NDArray, deterministics: bool) -> Arrays:
        return dict(zip(self.plain.names, self.problem.read(positions)[0], strict=True))

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return self.plain.monitored(posterior)

    def choose_cycles(self, unbagged: NDArray, chains: Chains, draws: int) -> tuple[int, bool]:
        """Start from the predictions' autocorrelation, and take more until twice as many fit no better.

        A resample has fewer distinct rows than the data, and a network that can nearly pass through them is
        slow to find out how. The data as they are do not show that, so it is measured on pilot resamples.
        """
        predictions = self.problem.monitored_curves(*self.problem.read(unbagged)[0][:2])
        correlation = array_stats.autocorr(predictions.swapaxes(1, 2))[..., MIN_CYCLES].mean()
        # As many cycles again are for burn-in on the new resample.
        cycles = min(BURN_IN_CYCLES, 2 * cycles_to_decorrelate(np.nan_to_num(correlation), MIN_CYCLES))
        resamples = max(2, min(PILOT_RESAMPLES // len(chains.states), draws))
        misfits = np.empty((resamples * len(chains.states), 0))
        while True:
            more = chains(BaggedNetworkChain.pilot, resamples, misfits.shape[1], 2 * cycles)
            misfits = np.hstack([misfits, np.vstack(more)])
            reach = max(1, cycles // 8)
            early, late = misfits[:, cycles - 1 - reach : cycles + reach], misfits[:, -(cycles // 2) :]
            drifts = early.mean(axis=1) - late.mean(axis=1)
            enough = abs(drifts.mean()) < max(DRIFT, 2 * drifts.std(ddof=1) / np.sqrt(len(drifts)))
            if enough or cycles == MAX_AUTO_CYCLES:
                return cycles, bool(enough)
            cycles = min(MAX_AUTO_CYCLES, cycles * 3 // 2)

    def groups(self, chains: Sequence[Any]) -> dict[str, xr.Dataset]:
        return {"out_of_bag": out_of_bag(self.problem, np.sum([chain.out_of_bag for chain in chains], 0))}

    def lag_one_correlation(self, positions: NDArray) -> float:
        """The weights stay correlated far longer than the predictions do, so they are no guide."""
        return 0.0


def recognise_bagged(model: pm.Model, run: Run) -> BaggedNetworkSampler | None:
    """The sampler for a bagged model that is one network and nothing else."""
    if (plain := recognise(model, find_row_counts(model))) is None:
        return None
    check_trace_size({plain.names[0]: plain.problem.hidden_precision.size}, run.chains * run.draws)
    return BaggedNetworkSampler(plain)
