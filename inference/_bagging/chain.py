"""One bagged chain: state that can travel to a worker, advance there and come back."""

from abc import ABC, abstractmethod

import cloudpickle
import numpy as np
from numpy.typing import NDArray
from pymc.blocking import DictToArrayBijection, PointType
from pymc.step_methods.compound import CompoundStep

from bmc_ppl.inference._core import Arrays

from .schedule import Resamples, unresampled_tuning

MAX_COUNTS_HELD = 2**20


class BaggedChain(ABC):
    """A position is one vector that gives every free variable but the counts."""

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

    def resample(self, draws: int, cycles: int, kept: NDArray) -> tuple[NDArray, Arrays]:
        """Draw one position from each of ``draws`` resamples. Its stats hold the ``kept`` rows' counts."""
        batch, parts = max(1, MAX_COUNTS_HELD // len(self.data.weights)), []
        for done in range(0, draws, batch):
            counts = np.array([self.data.draw() for _ in range(min(batch, draws - done))])
            positions, stats = self.run(counts, len(counts), cycles)
            changes = (counts[:, kept] - self.data.unresampled()[kept]).astype(np.float16)
            parts.append((positions, stats | {"mean_count": self.data.mean_count(counts), "counts": changes}))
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
        self.run(self.data.unresampled()[None], unresampled_tuning(tune), 1)
        for counts, cycles in self.data.for_tuning(tune):
            self.run(counts[None], 1, cycles)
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
