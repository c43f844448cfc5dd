"""What a bagged chain sees, and when: the data as they are for half of its tuning, and then resamples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bmc_ppl.inference._core import current_value

from .row_counts import round_to_single
from .schemes import Counts, Resampling

CYCLES_WHILE_TUNING = 5


def unresampled_tuning(tune: int) -> int:
    """How many of the tuning cycles come before the first resample."""
    return tune // 2


@dataclass(frozen=True)
class Resamples:
    """One chain's source of row counts, which multiply the rows' own ``weights``."""

    resampling: Resampling
    weights: Counts
    rng: np.random.Generator

    @classmethod
    def of(cls, counts: TensorVariable, rng: np.random.Generator) -> Self:
        """For a bagged model's counts, and its current data."""
        weights = np.array(current_value(counts.owner.inputs[-1]), dtype=np.float64)
        counts.owner.op.resampling.check(weights)
        return cls(counts.owner.op.resampling, weights, rng)

    def unresampled(self) -> Counts:
        return round_to_single(np.full(len(self.weights), self.resampling.expected_count(self.weights)))

    def draw(self) -> Counts:
        return round_to_single(self.resampling.draw(self.rng, self.weights))

    def for_tuning(self, tune: int, cycles: int = CYCLES_WHILE_TUNING) -> Iterator[tuple[Counts, int]]:
        """The resamples that follow `unresampled_tuning`, each with the cycles that it is held for."""
        return (
            (self.draw(), min(cycles, tune - done)) for done in range(unresampled_tuning(tune), tune, cycles)
        )

    def mean_count(self, counts: NDArray) -> NDArray:
        """The size of each (..., rows) resample over the data's. As a stat, it marks a bagged trace."""
        return (counts * self.weights).sum(axis=-1) / self.weights.sum()
