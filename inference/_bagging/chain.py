"""One chain of `sample_bagged`: state that can travel to a worker, advance there and come back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import cloudpickle
import numpy as np
from numpy.typing import NDArray
from pymc.blocking import DictToArrayBijection, PointType
from pymc.step_methods.compound import CompoundStep

from bmc_ppl.inference._core import Arrays

from .row_counts import sealed
from .schemes import Counts, Resampling

MAX_COUNTS_HELD = 2**20
CYCLES_WHILE_TUNING = 5


@dataclass(frozen=True)
class Resamples:
    """One chain's source of row counts."""

    resampling: Resampling
    rows: int
    rng: np.random.Generator

    def unresampled(self) -> Counts:
        return sealed(np.full(self.rows, self.resampling.expected_count(self.rows)))

    def draw(self) -> Counts:
        return sealed(self.resampling.draw(self.rng, self.rows))

    def for_tuning(self, tune: int) -> Iterator[Counts]:
        """Resamples for the second half of ``tune``, each to be held for ``CYCLES_WHILE_TUNING``."""
        return (self.draw() for _ in range(tune // 2, tune, CYCLES_WHILE_TUNING))


class BaggedChain(ABC):
    """Positions are the unconstrained values of every free variable but the counts, as one vector."""

    def __init__(self, data: Resamples) -> None:
        self.data, self.rng = data, data.rng.spawn(1)[0]

    @abstractmethod
    def warm_up(self, tune: int) -> None:
        """Settle for half of ``tune`` on the data as they are, and tune on resamples for the rest."""

    @abstractmethod
    def run(self, counts: NDArray, draws: int, cycles: int) -> tuple[NDArray, Arrays]:
        """Make each draw by ``cycles`` cycles on the next row of ``counts``. Return positions and stats."""

    def settle(self, tune: int, draws: int) -> NDArray:
        """Warm up, then draw positions without resampling."""
        self.warm_up(tune)
        return self.run(self.data.unresampled()[None], draws, 1)[0]

    def resample(self, draws: int, cycles: int) -> tuple[NDArray, Arrays]:
        """Draw one position, with its stats, from each of ``draws`` resamples."""
        batch, parts = max(1, MAX_COUNTS_HELD // self.data.rows), []
        for done in range(0, draws, batch):
            counts = np.array([self.data.draw() for _ in range(min(batch, draws - done))])
            positions, stats = self.run(counts, len(counts), cycles)
            parts.append((positions, stats | {"mean_count": counts.mean(axis=1)}))
        return concatenate(parts)


def concatenate(parts: list[tuple[NDArray, Arrays]]) -> tuple[NDArray, Arrays]:
    """Join successive stretches of a chain."""
    positions, stats = zip(*parts, strict=True)
    return np.concatenate(positions), {name: np.concatenate([s[name] for s in stats]) for name in stats[0]}


class StepChain(BaggedChain):
    """A chain of PyMC's step methods, for models with discrete variables and steps that the caller chose."""

    def __init__(self, data: Resamples, step: CompoundStep, start: PointType, counts_name: str) -> None:
        super().__init__(data)
        self.step, self.point = cloudpickle.loads(cloudpickle.dumps(step)), dict(start)
        self.names, self.counts_name = list(start), counts_name

    def warm_up(self, tune: int) -> None:
        self.step.setup_chain(self.rng, tune, 0)
        self.step.reset_tuning()
        self.run(self.data.unresampled()[None], tune // 2, 1)
        for counts in self.data.for_tuning(tune):
            self.run(counts[None], 1, CYCLES_WHILE_TUNING)
        self.step.stop_tuning()

    def run(self, counts: NDArray, draws: int, cycles: int) -> tuple[NDArray, Arrays]:
        positions, diverging = [], []
        for draw in range(draws):
            for _ in range(cycles):
                self.point[self.counts_name] = counts[draw % len(counts)]
                self.point, stats = self.step.step(self.point)
            positions.append(DictToArrayBijection.map({name: self.point[name] for name in self.names}).data)
            diverging.append(any(step_stats.get("diverging", False) for step_stats in stats))
        return np.array(positions, dtype=np.float64), {"diverging": np.array(diverging)}
