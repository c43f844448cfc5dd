"""The bagging loop: tune the chains, choose the cycles, then make each draw from a new resample."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from rich.progress import Progress

from bmc_ppl.inference._core import (
    OUR_FRAMES,
    Arrays,
    ConvergenceWarning,
    add_deterministics,
    build_trace,
    call_on_chain,
    one_blas_thread,
    warn_if_unconverged,
)

from .chain import BaggedChain, concatenate
from .cycles import MAX_CYCLES, Cycles, cycles_for_a_draw, cycles_to_decorrelate, lag_one_correlation
from .influence import KeptCounts, rows_to_keep
from .row_counts import find_row_counts
from .schedule import Resamples

# Chains come back this often, which moves the progress bar and lets an interrupt through.
ROUNDS = 5


@dataclass(frozen=True)
class Run:
    """The options of `sample_bagged` that every kernel shares."""

    draws: int
    tune: int | None
    chains: int
    cores: int | None
    cycles: Cycles
    progressbar: bool
    checks: bool


class Chains:
    """Calls a method of every chain through joblib, and keeps the chains that come back."""

    def __init__(self, states: list[BaggedChain], parallel: joblib.Parallel) -> None:
        self.states, self.parallel = states, parallel

    def __call__(self, method: Callable, *arguments: Any) -> Sequence:
        calls = (joblib.delayed(call_on_chain)(state, method, arguments) for state in self.states)
        self.states[:], results = zip(*self.parallel(calls), strict=True)
        return results


class BaggedSampler(ABC):
    """A kernel bound to one bagged model. Positions are shaped (chain, draw, element)."""

    default_tune = 1000
    draws_to_measure = 400
    holds_gil = False

    @abstractmethod
    def chain(self, data: Resamples) -> BaggedChain: ...

    @abstractmethod
    def read(self, positions: NDArray, deterministics: bool) -> Arrays:
        """The free variables. Any deterministics that are asked for and left out are computed later."""

    @abstractmethod
    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The quantities whose R-hat and ESS show whether the chains have converged."""

    def choose_cycles(self, unbagged: NDArray, chains: Chains, draws: int) -> tuple[int, bool]:
        """The cycles for each resample, and whether they are thought to be enough."""
        return cycles_for_a_draw(unbagged), True

    def lag_one_correlation(self, positions: NDArray) -> float:
        """The correlation between successive draws that calls for more cycles, or zero."""
        return lag_one_correlation(positions)

    def groups(self, chains: Sequence[BaggedChain]) -> dict[str, xr.Dataset]:
        """Further groups for the trace, from the chains once they have finished."""
        return {}


def run_bagged(
    model: pm.Model, sampler: BaggedSampler, run: Run, rng: np.random.Generator
) -> tuple[xr.DataTree, KeptCounts]:
    """The trace of `sample_bagged` for a bagged model, and what `add_influence` needs of its resamples."""
    tune = sampler.default_tune if run.tune is None else run.tune
    counts = find_row_counts(model)
    assert counts is not None
    states = [sampler.chain(Resamples.of(counts, each)) for each in rng.spawn(run.chains)]
    kept, units = rows_to_keep(states[0].data, run.chains * run.draws)
    with (
        one_blas_thread(),
        joblib.Parallel(
            run.cores or (None if sampler.holds_gil else joblib.cpu_count()), prefer="threads"
        ) as parallel,
        Progress(disable=not run.progressbar) as progress,
    ):
        chains, auto = Chains(states, parallel), run.cycles == "auto"
        task = progress.add_task(f"Tuning {run.chains} chains", total=None)
        plain_draws = max(run.draws, sampler.draws_to_measure) if auto else run.draws
        unbagged = np.stack(chains(BaggedChain.settle, tune, plain_draws))
        cycles, enough = (
            sampler.choose_cycles(unbagged, chains, run.draws) if run.cycles == "auto" else (run.cycles, True)
        )
        while True:
            progress.reset(task, total=run.draws, description=f"Bagging, with {cycles} cycles a draw")
            positions, stats = _draw(
                chains, run.draws, cycles, kept, lambda done: progress.advance(task, done)
            )
            correlation = sampler.lag_one_correlation(positions) if auto else 0.0
            if not correlation or cycles == MAX_CYCLES:
                break
            cycles = cycles_to_decorrelate(correlation, cycles)

    resamples = KeptCounts(stats.pop("counts"), units)
    attrs = {"bagged": str(states[0].data.resampling), "cycles": cycles, "tuning_steps": tune}
    trace = build_trace(model, sampler.read(positions, True), stats, attrs)
    # `add_deterministics` wants every free variable. No draw's counts were kept, and this takes no memory.
    unknown = np.broadcast_to(np.nan, (run.chains, run.draws, len(states[0].data.weights)))
    trace["posterior"][counts.name] = xr.DataArray(unknown, dims=("chain", "draw", f"{counts.name}_row"))
    add_deterministics(model, trace)
    del trace["posterior"][counts.name]
    trace["unbagged"] = build_trace(model, sampler.read(unbagged, False), {})["posterior"].to_dataset()
    for name, group in sampler.groups(chains.states).items():
        trace[name] = group
    if run.checks:
        if correlation or not enough:
            warnings.warn(
                f"After {cycles} cycles a chain has still not settled on a new resample, so the bagged "
                "spread may be wrong. Reparameterise the model, or set `cycles` higher.",
                ConvergenceWarning,
                skip_file_prefixes=OUR_FRAMES,
            )
        warn_if_unconverged(sampler.monitored(trace["posterior"].to_dataset()), trace)
    return trace, resamples


def _draw(
    chains: Chains, draws: int, cycles: int, kept: NDArray, report: Callable[[int], None]
) -> tuple[NDArray, Arrays]:
    """Positions and stats, shaped (chain, draw, ...)."""
    rounds = []
    for part in np.array_split(np.arange(draws), min(ROUNDS, draws)):
        rounds.append(chains(BaggedChain.resample, len(part), cycles, kept))
        report(len(part))
    positions, stats = zip(*(concatenate(list(chain)) for chain in zip(*rounds, strict=True)), strict=True)
    return np.stack(positions), {name: np.stack([chain[name] for chain in stats]) for name in stats[0]}
