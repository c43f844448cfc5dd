"""Run a compiled sampler's chains on threads."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import joblib
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from rich.progress import Progress

from .threads import one_blas_thread

type Arrays = dict[str, NDArray]

SECONDS_BEFORE_PROGRESS_BAR = 1.0


@dataclass(frozen=True)
class Block:
    """A stretch of one chain. Arrays have draws first; a stretch of tuning has no arrays."""

    iterations: float
    posterior: Arrays = field(default_factory=dict)
    stats: Arrays = field(default_factory=dict)


class Sampler(ABC):
    """A kernel bound to one model's current data. Chains share it, so they must not change it."""

    default_tune: int = 0
    # The longest run, in iterations a draw, that is worth trying when a default run has not converged.
    most_thinning: int = 1

    @abstractmethod
    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        """Yield ``tune + draws`` iterations, in blocks short enough for an interrupt to be prompt."""

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The quantities whose R-hat and ESS show whether the chains have converged."""
        return posterior


def count_chains(chains: int | None, cores: int | None) -> int:
    """None means what it does in ``pm.sample``: one a core, from 2 to 4 unless ``cores`` is given."""
    return chains or max(2, cores or min(4, joblib.cpu_count()))


def check_run_lengths(draws: int | None, tune: int | None, chains: int | None, cores: int | None) -> None:
    for name, value in {"draws": draws, "tune": tune, "chains": chains, "cores": cores}.items():
        least = 0 if name == "tune" else 1
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise ValueError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")


@one_blas_thread()
def call_on_chain[C](chain: C, method: Callable, arguments: tuple) -> tuple[C, Any]:
    """A joblib job. The chain comes back with the result, since a worker process moves only its own copy."""
    return chain, method(chain, *arguments)


def run_chains(
    sampler: Sampler,
    rngs: Sequence[np.random.Generator],
    tune: int,
    draws: int,
    cores: int,
    progressbar: bool,
) -> tuple[Arrays, Arrays]:
    """Return the posterior and the sample stats, each array shaped (chain, draw, ...)."""
    stop = threading.Event()
    progress = Progress(disable=not progressbar)
    task = progress.add_task(f"Sampling {len(rngs)} chains", total=len(rngs) * (tune + draws))

    def run(rng: np.random.Generator) -> list[Block]:
        blocks = []
        for block in sampler.chain(rng, tune, draws):
            if stop.is_set():
                break
            progress.advance(task, block.iterations)
            blocks.append(block)
        return [block for block in blocks if block.posterior]

    with one_blas_thread(), ThreadPoolExecutor(cores) as threads:
        futures = [threads.submit(run, rng) for rng in rngs]
        try:
            if wait(futures, timeout=SECONDS_BEFORE_PROGRESS_BAR).not_done and progressbar:
                with progress:
                    wait(futures)
            chains = [future.result() for future in futures]
        finally:
            stop.set()
    posterior = _join([[block.posterior for block in chain] for chain in chains])
    return posterior, _join([[block.stats for block in chain] for chain in chains])


def thinned(arrays: Arrays, step: int) -> Arrays:
    """One draw in ``step``. A divergence among those that are dropped stays marked."""
    grouped = {name: v.reshape(len(v), v.shape[1] // step, step, *v.shape[2:]) for name, v in arrays.items()}
    return {
        name: values.any(axis=2) if name == "diverging" else np.ascontiguousarray(values[:, :, -1])
        for name, values in grouped.items()
    }


def _join(chains: list[list[Arrays]]) -> Arrays:
    return {
        name: np.stack([np.concatenate([block[name] for block in chain]) for chain in chains])
        for name in chains[0][0]
    }
