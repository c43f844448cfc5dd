"""Choose which inputs to tile, how finely and how smoothly, by marginal likelihood.

The search starts from a linear trend and goes in rounds. Candidate grids are scored alone on the
residuals, which is cheap. The best join the model; all variances are then fitted together, and
grids that the data no longer use are dropped. Each grid in the model proposes its neighbours.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from bmc_ppl.inference._core import one_blas_thread
from bmc_ppl.models._bcmac import Grid, Tiling, TooManyTilesError

from .evidence import maximise_evidence
from .summary import Summary, gram
from .tile_moves import canonical, flattened, neighbours, starting_grids, trend, undetected_grids

CANDIDATE_TILES, MODEL_TILES, MODEL_LAYERS = 1000, 2000, 400
UNDETECTED_TILES = 400
ROUNDS, GRIDS_PER_ROUND, SHORTLIST = 8, 8, 24
# A grid must earn this much log marginal likelihood a row, which is 0.1% of the noise.
LEAST_GAIN_PER_ROW = 1e-3
LEAST_DETERMINED = 0.7
# Residual variance, as a share of the targets', below which nothing is left to explain.
EXACT = 1e-6
# Scores are compared to this many decimals, so that rounding error never breaks a tie.
DECIMALS = 6
SIGNAL_TO_NOISE = np.logspace(-1, 9, 21)


@dataclass(frozen=True)
class _SearchData:
    X: NDArray
    y: NDArray
    weights: NDArray


@dataclass(frozen=True)
class _Model:
    tiling: Tiling
    variances: NDArray
    noise: float
    log_likelihood: float
    residuals: NDArray


class _Candidate:
    """One grid, with the eigenvectors of its H'WH, which serve for every residual and prior."""

    def __init__(self, tiling: Tiling, rows: _SearchData) -> None:
        self.rows, self.total = rows, rows.weights.sum()
        self.tiling, basis = tiling.visit(rows.X, CANDIDATE_TILES)
        self.first = self.tiling.size - self.tiling.visited
        products = gram(basis, rows.weights)[self.first :, self.first :]
        values, vectors = eigh(products, driver="evd", check_finite=False)
        kept = values > 1e-9 * values[-1]
        self.values, self.vectors = values[kept], vectors[:, kept]

    def score(self, residuals: NDArray) -> tuple[float, float, NDArray]:
        """The gain in log marginal likelihood, the best prior variance, and the weights under it."""
        basis, weighted = self.tiling.basis(self.rows.X), self.rows.weights * residuals
        noise = weighted @ residuals / self.total
        projected = (basis.T @ weighted)[self.first :] @ self.vectors
        ratios = SIGNAL_TO_NOISE / self.values[-1]
        signal = ratios[:, None] * self.values
        gains = 0.5 * (projected**2 / (noise * self.values) * signal / (1 + signal) - np.log1p(signal))
        # The model has usually fitted and paid for the broadest directions, so they may be left out.
        totals = gains.cumsum(axis=1).max(axis=1)
        best = totals.argmax()
        weights = np.zeros(self.tiling.size)
        weights[self.first :] = self.vectors @ (projected / (self.values + 1 / ratios[best]))
        return totals[best], ratios[best] * noise, weights


@one_blas_thread()
def search_tiling(
    start: Tiling, X: NDArray, y: NDArray, row_weights: NDArray
) -> tuple[Tiling, NDArray, float]:
    """Replace the grids of an unvisited tiling with those that suit zero-mean ``y``.

    Flat grids keep the tiling's number of layers. Returns the tiling, which has visited ``X``, each
    grid's prior variance and the noise variance.
    """
    rows, total = _SearchData(np.ascontiguousarray(X), y, row_weights), row_weights.sum()
    inputs, layers = sorted(set().union(*start.grids[0].inputs)), start.grids[0].layers
    model = _fit(replace(start, grids=(trend(start, X, inputs),)), rows, None, None)
    most_layers, most_tiles = model.tiling.layers + MODEL_LAYERS, model.tiling.visited + MODEL_TILES

    candidates: dict[Grid, _Candidate | None] = {}

    def score(grids: Iterable[Grid]) -> dict[Grid, float]:
        scores = {}
        for grid in dict.fromkeys(canonical(grid, start.categorical) for grid in grids):
            if grid not in candidates:
                try:
                    candidates[grid] = _Candidate(replace(start, grids=(grid,)), rows)
                except TooManyTilesError:
                    candidates[grid] = None
            if (candidate := candidates[grid]) and grid not in model.tiling.grids:
                scores[grid] = round(candidate.score(model.residuals)[0], DECIMALS)
        return scores

    def improve(scores: dict[Grid, float]) -> _Model | None:
        # The logarithm pays for having looked at many.
        least_gain = max(np.log(len(candidates) + 1), LEAST_GAIN_PER_ROW * total)
        shortlist = sorted(scores, key=lambda grid: -scores[grid])[:SHORTLIST]
        room = np.array([most_layers - model.tiling.layers, most_tiles - model.tiling.visited])
        added = _pick([c for grid in shortlist if (c := candidates[grid])], model.residuals, least_gain, room)
        if not added:
            return None
        tiling = replace(start, grids=(*model.tiling.grids, *added))
        trial = _fit(tiling, rows, np.r_[model.variances, list(added.values())], model.noise)
        return trial if trial.log_likelihood >= model.log_likelihood + least_gain else None

    for _ in range(ROUNDS):
        if row_weights @ model.residuals**2 <= EXACT * (row_weights @ y**2):
            break
        grids, scores = model.tiling.grids[1:], score(starting_grids(inputs, 1, total))
        ranked = _rank(inputs, grids, scores)
        scores |= score(chain(starting_grids(ranked, 2, total), starting_grids(ranked, 3, total)))
        scores |= score(near for grid in grids for near in neighbours(grid, ranked))
        # Flat tiles come last: they patch a smooth grid that is too coarse, and then hide its fault.
        better = improve(scores) or improve(score(flattened(grid, layers) for grid in grids))
        if better is None:
            break
        model = better
    return model.tiling, model.variances, model.noise


def add_undetected_grids(tiling: Tiling, X: NDArray) -> Tiling:
    """Add grids that the search had no evidence for, but that few rows cannot rule out.

    Their weights carry the uncertainty about the tiling into the intervals.
    """
    inputs = np.flatnonzero(np.fmin.reduce(X) < np.fmax.reduce(X)).tolist()
    bare, limit = Tiling(tiling.low, tiling.span, tiling.categorical, ()), tiling.visited + UNDETECTED_TILES
    for grid in undetected_grids(tiling.grids[1:], inputs):
        grid = canonical(grid, tiling.categorical) if len(grid.inputs) == 1 else grid
        if grid not in tiling.grids:
            with suppress(TooManyTilesError):
                tiling = replace(bare, grids=(*tiling.grids, grid)).visit(X, limit)[0]
    return tiling


def _fit(start: Tiling, rows: _SearchData, variances: NDArray | None, noise: float | None) -> _Model:
    """Fit all variances together, and drop the grids that then do nothing, but never the trend."""
    tiling, basis = start.visit(rows.X)
    summary = Summary.of(basis, rows.y, rows.weights)
    tolerance = max(0.01, LEAST_GAIN_PER_ROW * summary.rows)
    evidence = maximise_evidence(summary, tiling.weight_grids, variances, noise, tolerance=tolerance)
    kept = np.r_[True, evidence.determined[1:] >= LEAST_DETERMINED]
    if not kept.all():
        tiling = replace(start, grids=tuple(compress(start.grids, kept))).visit(rows.X)[0]
    residuals = rows.y - basis @ evidence.mean
    return _Model(tiling, evidence.variances[kept], evidence.noise, evidence.log_likelihood, residuals)


def _pick(
    shortlist: list[_Candidate], residuals: NDArray, least_gain: float, room: NDArray
) -> dict[Grid, float]:
    """Matching pursuit: grids, with their prior variances, that each explain what the earlier ones left."""
    added: dict[Grid, float] = {}
    gains = dict.fromkeys(shortlist, np.inf)
    current: dict[_Candidate, tuple[float, NDArray]] = {}
    while gains and len(added) < GRIDS_PER_ROUND:
        best = max(gains, key=lambda candidate: round(gains[candidate], DECIMALS))
        size = np.array([best.tiling.layers, best.tiling.visited])
        if gains[best] < least_gain or (size > room).any():
            del gains[best]
        elif best not in current:
            gains[best], variance, weights = best.score(residuals)
            current[best] = variance, weights
        else:
            added[best.tiling.grids[0]], weights = current[best]
            residuals = residuals - best.tiling.basis(best.rows.X) @ weights
            # A far weaker grid may only be patching what the joint fit will mend.
            least_gain = max(least_gain, gains.pop(best) / 20)
            room = room - size
            current.clear()
    return added


def _rank(inputs: list[int], grids: tuple[Grid, ...], scores: dict[Grid, float]) -> list[int]:
    """Inputs in the model's grids first, then by their best score alone."""
    merit = dict.fromkeys(inputs, -np.inf)
    for grid, score in (scores | dict.fromkeys(grids, np.inf)).items():
        for i in grid.inputs[0]:
            merit[i] = max(merit[i], score)
    return sorted(inputs, key=lambda i: -merit[i])
