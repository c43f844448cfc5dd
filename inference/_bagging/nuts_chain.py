"""A bagged chain of compiled NUTS, and its tuning."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pymc.exceptions import SamplingError
from pymc.step_methods.step_sizes import DualAverageAdaptation

from bmc_ppl.inference._core import (
    ACCEPTANCE,
    DIVERGING,
    LP,
    STATS,
    STEPS,
    Arrays,
    Matrix,
    Metric,
    Vector,
    advance,
)

from .chain import BaggedChain
from .density import ModelDensity
from .schedule import CYCLES_WHILE_TUNING, Resamples, unresampled_tuning

SHORT_WINDOW = 10
LONG_WINDOW = 50
MAX_REFIT_WINDOWS = 40
FAIR_ACCEPTANCE = 0.7


class NutsChain(BaggedChain):
    """Learns its metric on the original data, and then tunes its step size to resamples.

    One metric cannot suit every resample: one that drops an outlier may be far away and many times
    narrower. With ``refits``, a resample that changes the gradient unusually much gets its own warm-up.
    One that is only narrower, as when a group is drawn four times, gets shorter steps from `advance`.
    """

    def __init__(
        self, data: Resamples, density: ModelDensity, start: Vector, target_accept: float, refits: bool
    ) -> None:
        super().__init__(data)
        self.density, self.target_accept, self.refits = density, target_accept, refits
        self.position, self.fallback = start.astype(np.float64), start.astype(np.float64)
        self.metric = Metric(0.25, np.ones(len(start)), np.empty((0, 0)))
        self.unusual_gap = np.inf

    def warm_up(self, tune: int) -> None:
        centre, unresampled = self.position, self.data.unresampled()
        # As in PyMC, starts are jittered by one unit. Here it is less if that leaves the support.
        for spread in (*np.logspace(0, -3, 10), 0):
            self.position = centre + spread * self.rng.uniform(-1, 1, len(centre))
            if self.density.is_finite(self.position, unresampled):
                break
        else:
            raise SamplingError("The log density is not finite at the start. `model.debug()` shows why.")
        window, left = SHORT_WINDOW, unresampled_tuning(tune)
        while left:
            length = window if left >= 3 * window else left
            # Once the metric is roughly right the step size can move less often, which saves calls.
            stride = 1 if window < LONG_WINDOW else CYCLES_WHILE_TUNING
            positions, gradients, _ = self._tune([(unresampled, stride)] * (length // stride))
            self.metric = self.metric.refitted(positions, gradients)
            self.unusual_gap = 2 * (self.metric.log_density_gap(gradients).mean() + np.sqrt(len(centre)))
            window, left = window * 3 // 2, left - length
        self.fallback = self.position.copy()
        if tune:
            self._tune(self.data.for_tuning(tune))
        self.position = self.fallback.copy()

    def run(self, counts: Matrix, draws: int, cycles: int) -> tuple[Matrix, Arrays]:
        refitted = self._unusual(counts) if self.refits and cycles > 1 else np.zeros(draws, dtype=bool)
        positions, stats = np.empty((draws, len(self.position))), np.empty((draws, len(STATS)))
        usual = counts[~refitted] if refitted.any() else counts
        usual_draws = draws - int(refitted.sum())
        positions[~refitted], _, stats[~refitted] = self._advance(
            self.position, usual, usual_draws, cycles, self.metric
        )
        for draw in np.flatnonzero(refitted):
            positions[draw], resample = self.fallback, counts[draw][None]
            metric = self._refit(positions[draw], resample)
            stats[draw] = self._advance(positions[draw], resample, 1, cycles, metric)[2]
        return positions, {
            "lp": stats[:, LP],
            "acceptance_rate": stats[:, ACCEPTANCE],
            "n_steps": stats[:, STEPS].astype(int),
            "diverging": stats[:, DIVERGING].astype(bool),
            "refitted": refitted,
        }

    def _advance(
        self, position: Vector, counts: Matrix, draws: int, cycles: int, metric: Metric
    ) -> tuple[Matrix, Matrix, Matrix]:
        if cycles > 1 and len(counts) == 1:  # `advance` adapts steps only among several resamples.
            counts = counts.repeat(2, axis=0)
        target = self.density.pointer, counts, self.density.data
        steps = metric.step_size, metric.scale, metric.mixing
        return advance(*target, position, self.fallback, draws, cycles, *steps, self.rng)

    def _tune(self, resamples: Iterable[tuple[Vector, int]]) -> list[Matrix]:
        """Adapt the step size after each (counts, transitions on them). Returns as `advance` does."""
        adaptation = DualAverageAdaptation(self.metric.step_size, self.target_accept, 0.05, 0.75, 10)
        parts = []
        for counts, stride in resamples:
            metric = replace(self.metric, step_size=adaptation.current(True))
            parts.append(self._advance(self.position, counts[None], stride, 1, metric))
            adaptation.update(parts[-1][2][:, ACCEPTANCE].mean(), True)
        self.metric = replace(self.metric, step_size=adaptation.current(False))
        return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]

    def _unusual(self, counts: Matrix) -> NDArray[np.bool_]:
        """Which resamples change the gradient at one fixed point by far more than the model expects.

        The choice must not look at the chain's position, or it would thin out the posterior's tails.
        """
        before, after = (
            self._advance(self.fallback.copy(), rows, len(rows), 0, self.metric)[1]
            for rows in (self.data.unresampled()[None], counts)
        )
        return self.metric.log_density_gap(after - before) > self.unusual_gap

    def _refit(self, position: Vector, resample: Matrix) -> Metric:
        """Move ``position`` into this resample's typical set, and return a metric that suits it."""
        metric = self.metric
        for _ in range(MAX_REFIT_WINDOWS):
            positions, gradients, stats = self._advance(position, resample, SHORT_WINDOW, 1, metric)
            acceptance = stats[:, ACCEPTANCE].mean()
            rescaled = metric.rescaled(positions, gradients)
            change = np.abs(np.log2(rescaled.scale / metric.scale)).max()
            gap = max(stats[-1, LP] - stats[0, LP], metric.log_density_gap(gradients).mean())
            if acceptance > FAIR_ACCEPTANCE and change < 2 and not gap > self.unusual_gap:
                break
            factor = 2 if acceptance > FAIR_ACCEPTANCE else 1 / 2 if rescaled is not metric else 1 / 8
            metric = replace(rescaled, step_size=min(factor * metric.step_size, self.metric.step_size))
        return metric
