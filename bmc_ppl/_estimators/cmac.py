"""The three CMACs that the Bayesian one is compared with."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from bmc_ppl._tables import ReadsTables, check_row_order, read_features, read_target
from bmc_ppl.models._bcmac import Tiling

from .base import all_or_nothing, draw_seed

RULES = ("delta", "bagging", "bma")


class CMACRegressor(RegressorMixin, ReadsTables, BaseEstimator):
    """The baselines of Monteith et al. (2011, section IV), on flat tiles. Prefer `BCMACRegressor`.

    Every rule learns the difference from the mean of ``y``, which is what an unvisited tile predicts.

    Parameters
    ----------
    rule
        ``"delta"`` trains all layers together by equations 6 and 7, with the error's sign corrected.
        ``"bagging"`` fits each layer alone to a bootstrap sample, and averages the layers. Alone, the
        delta rule converges on each tile's mean, so that is used. ``"bma"`` weights those layers by their
        normal likelihood on all rows, each with its own best noise.
    layers, tiles
        As in `models.Tiling.from_data`.
    learning_rate, epochs
        For the delta rule. The rate falls linearly towards zero, and each epoch shuffles the rows.
    random_state
        Seeds the shuffles and the bootstrap samples.

    Attributes
    ----------
    tiling_ : models.Tiling
    coef_, intercept_
        Predictions are ``intercept_ + tiling_.basis(X) @ coef_``.
    layer_weights_
        Each layer's share, which ``coef_`` includes.

    Examples
    --------
    >>> X = np.random.default_rng(0).random((1000, 2))
    >>> fit = CMACRegressor(rule="bma", tiles=5, random_state=0).fit(X, X[:, 0] > 0.5)
    >>> round(float(fit.layer_weights_.max()), 3)
    1.0
    """

    tiling_: Tiling
    coef_: NDArray[np.float64]
    intercept_: float
    layer_weights_: NDArray[np.float64]

    def __init__(
        self,
        rule: Literal["delta", "bagging", "bma"] = "delta",
        *,
        layers: int = 5,
        tiles: int | Sequence[int] | None = None,
        learning_rate: float = 0.2,
        epochs: int = 50,
        random_state: Any = None,
    ) -> None:
        self.rule = rule
        self.layers = layers
        self.tiles = tiles
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Lay the tiles and train their weights."""
        if self.rule not in RULES:
            raise ValueError(f"`rule` must be one of {RULES}, not {self.rule!r}.")
        if not (isinstance(self.learning_rate, Real) and 0 < float(self.learning_rate) < 2):
            raise ValueError(f"`learning_rate` must be between 0 and 2, not {self.learning_rate!r}.")
        if not (isinstance(self.epochs, Integral) and self.epochs >= 1):
            raise ValueError(f"`epochs` must be a positive whole number, not {self.epochs!r}.")
        check_row_order(X, y=y)
        with all_or_nothing(self):
            inputs = read_features(self, X, reset=True)
            target, rng = read_target(y, len(inputs)), np.random.default_rng(draw_seed(self.random_state))
            categorical = np.flatnonzero(self.schema_.categorical).tolist()
            self.tiling_ = Tiling.from_data(inputs, self.layers, self.tiles, categorical)
            columns, _ = self.tiling_.activations(inputs)
            self.intercept_, self.coef_ = target.mean(), np.zeros(self.tiling_.size)
            self.layer_weights_ = np.full(self.tiling_.layers, 1 / self.tiling_.layers)
            if self.rule == "delta":
                for rate in np.linspace(self.learning_rate, 0, self.epochs, endpoint=False):
                    _delta_epoch(
                        self.coef_, columns, target - self.intercept_, rng.permutation(len(target)), rate
                    )
            else:
                self._combine_layers(columns, target - self.intercept_, rng)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The sum of the weights of each row's tiles."""
        inputs = read_features(self, X, reset=False)
        sums = [self.tiling_.basis(inputs[rows]) @ self.coef_ for rows in self.tiling_.batches(len(inputs))]
        return self.intercept_ + np.concatenate(sums)

    def _combine_layers(self, columns: NDArray, y: NDArray, rng: np.random.Generator) -> None:
        rows, size = len(y), len(self.coef_)
        means, squares = np.zeros(size), []
        for tiles in columns.T:
            drawn = rng.integers(rows, size=rows)
            counts = np.bincount(tiles[drawn], minlength=size)
            means += np.bincount(tiles[drawn], y[drawn], size) / np.maximum(counts, 1)
            squares.append(np.sum((y - means[tiles]) ** 2))
        if self.rule == "bma":
            self.layer_weights_ = softmax(-rows / 2 * np.log(np.maximum(squares, np.finfo(float).tiny)))
        self.coef_[columns] = means[columns] * self.layer_weights_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # Averaged layers over ten inputs, of which one matters, are weak: that is the paper's point.
        tags.regressor_tags.poor_score = self.rule == "bagging"
        return tags


@njit(nogil=True, cache=True)
def _delta_epoch(weights: NDArray, columns: NDArray, y: NDArray, order: NDArray, rate: float) -> None:
    for row in order:
        error = y[row]
        for tile in columns[row]:
            error -= weights[tile]
        for tile in columns[row]:
            weights[tile] += rate * error / columns.shape[1]
