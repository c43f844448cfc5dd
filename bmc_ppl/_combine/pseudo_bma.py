"""Pseudo-BMA and pseudo-BMA+ weights (Yao et al. 2018), and what the latter would be without each row.

Pseudo-BMA+ averages the softmax of the members' total scores over a Bayesian bootstrap. Here the most
influential rows get bootstrap weights of their own, and the others add one Normal vector to the totals.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from .model import Scored
from .weighting import among

REPLICATES = 4000
# Rows x members that get their own bootstrap weights.
OWN_VALUES = 2000
# The Normal part is cheap, so each replicate gets many.
NORMAL_VALUES = 500_000


def pseudo_bma_weights(rows: Scored) -> NDArray:
    return softmax(rows.counts @ _relative_scores(rows))


class Bootstrap:
    def __init__(self, rows: Scored, rng: np.random.Generator) -> None:
        self.rows, self.scores = rows, _relative_scores(rows)
        members = self.scores.shape[1]
        squares = (self.scores - np.average(self.scores, axis=0, weights=rows.counts)) ** 2
        influence = rows.removed * (squares / np.maximum(rows.counts @ squares, 1e-300)).max(axis=1)
        order = np.argsort(-influence, kind="stable")
        self.own, self.rest = np.split(order, [max(50, OWN_VALUES // members)])

        # A row's weight is that of the part that is left out, plus that of its other copies.
        shape = (REPLICATES, len(self.own))
        self.leaving = rng.standard_gamma(rows.removed[self.own], shape)
        weights = self.leaving + rng.standard_gamma((rows.counts - rows.removed)[self.own], shape)
        counts, scores = rows.counts[self.rest], self.scores[self.rest]
        self.mass = weights.sum(axis=1, keepdims=True) + counts.sum()
        self.sums = (weights @ self.scores[self.own] + counts @ scores)[None]
        if len(self.rest):
            centred = scores - np.average(scores, axis=0, weights=counts)
            root = np.linalg.qr(centred * np.sqrt(counts)[:, None], mode="r")
            repeats = max(1, NORMAL_VALUES // (REPLICATES * members))
            self.sums = self.sums + rng.standard_normal((repeats, REPLICATES, len(root))) @ root
        self.replicates = softmax(rows.counts.sum() * self.sums / self.mass, axis=-1).reshape(-1, members)
        self.weights = self.replicates.mean(axis=0)

    def left_out_weights(self) -> NDArray:
        """(rows, members). Rows of little influence move the weights along their derivative."""
        rows = self.rows
        derivative = np.diag(self.weights) - self.replicates.T @ self.replicates / len(self.replicates)
        moved = np.maximum(self.weights - rows.removed[:, None] * (self.scores @ derivative), 0)
        sums, mass = np.ascontiguousarray(self.sums[0].T), self.mass[:, 0]

        def mean_softmax(totals: NDArray) -> NDArray:
            odds = np.exp(totals - totals.max(axis=0))
            return odds @ (1 / odds.sum(axis=0)) / REPLICATES

        # Only the change is taken from these few replicates, so that their noise cancels.
        noise = mean_softmax(rows.counts.sum() * sums / mass) - self.weights
        for row, leaving, size in zip(
            self.own, self.leaving.T, rows.counts.sum() - rows.removed[self.own], strict=True
        ):
            totals = (sums - self.scores[row, :, None] * leaving) * (size / np.maximum(mass - leaving, 1e-12))
            weights = mean_softmax(totals)
            moved[row] = np.maximum(weights - noise, weights / 2)
        return among(moved / moved.sum(axis=1, keepdims=True), rows.present)


def _relative_scores(rows: Scored) -> NDArray:
    """Log densities less those of the best member in total. In a gap, a member scores as the others' pool."""
    scores = np.maximum(rows.log_density - rows.top[:, None], -1e6)
    scores = np.where(
        rows.present, scores, np.log(rows.density.sum(axis=1) / rows.present.sum(axis=1))[:, None]
    )
    return scores - scores[:, [np.argmax(rows.counts @ scores)]]
