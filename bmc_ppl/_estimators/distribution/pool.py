"""A regressor's predictive distribution: a pool of the quantiles of `conditionals`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from scipy.special import ndtr, softmax
from sklearn.utils import gen_batches

from bmc_ppl import inference, models

from .conditionals import NAMES, SCORED_LEVELS, Conditionals

NAME = "distribution"
# The scaled residuals share one shape among all rows, so they need the least data. The other three blur quiet
# rows with noisy neighbours, which the loss hardly sees, and must earn their weight.
CONCENTRATION = [6.0, 0.25, 0.25, 0.25]
# Normal scores of the levels at which a whole distribution is tabulated.
SCORES = np.linspace(-4, 4, 257)
CELLS_PER_CHUNK = 1 << 20


def _add_pool(quantiles: Any, y: Any, row_weights: Any) -> None:
    """To the current model. It has no spread, which would move a bound and the mass at it."""
    models.combination(
        NAME,
        quantiles,
        y,
        levels=SCORED_LEVELS,
        members=NAMES,
        concentration=CONCENTRATION,
        row_weights=row_weights,
        spread_scale=0,
        dims="conditional",
    )


def add_pool_of(trace: xr.DataTree) -> None:
    """The pool that ``trace`` was drawn from, whose data it holds."""
    data = {name: values.to_numpy() for name, values in trace["constant_data"].data_vars.items()}
    y = trace["observed_data"][f"{NAME}_observed"].to_numpy()
    _add_pool(data[f"{NAME}_quantiles"], y, data[f"{NAME}_row_weights"])


def sample_pool(scored: xr.DataArray, **options: Any) -> xr.DataTree:
    """From what `Conditionals.fit` returns."""
    with pm.Model(model=None):
        _add_pool(scored.to_numpy(), scored["observed"].to_numpy(), scored["row_weight"].to_numpy())
        return inference.sample(progressbar=False, compute_convergence_checks=False, **options)


def join(trace: xr.DataTree, pool: xr.DataTree) -> xr.DataTree:
    """The trace of a model of both, whose posterior is the product of theirs as they share no unknown."""
    groups = {name: group.to_dataset() for name, group in trace.children.items()}
    for name in ("posterior", "observed_data", "constant_data"):
        own = pool[name].to_dataset().drop_vars(["chain", "draw"], errors="ignore")
        own = own.isel(draw=slice(trace["posterior"].sizes["draw"]), missing_dims="ignore")
        groups[name] = groups.get(name, xr.Dataset()).merge(own, combine_attrs="override")
    stats = groups["sample_stats"]
    for name in {"lp", "logp"} & set(stats.data_vars):
        stats[name] = stats[name] + pool["sample_stats"]["lp"].to_numpy()[:, : stats.sizes["draw"]]
    joined = xr.DataTree.from_dict(groups)
    joined.attrs = trace.attrs
    return joined


@dataclass(frozen=True)
class Distribution:
    """``weights`` are (chain, draw, conditional). Methods take rows' features and combined predictions."""

    conditionals: Conditionals
    weights: NDArray[np.float64]

    def quantiles(self, features: Any, mean: NDArray, levels: NDArray) -> NDArray[np.float64]:
        """Their posterior mean, (rows, levels), with the levels in any order."""
        ordered, places = np.unique(np.append(levels, 0.5), return_inverse=True)
        return np.concatenate([pooled[:, places[:-1]] for pooled in self._pooled(features, mean, ordered)])

    def std(self, features: Any, mean: NDArray) -> NDArray[np.float64]:
        shares, chunks = softmax(-(SCORES**2) / 2), self._pooled(features, mean, ndtr(SCORES))
        return np.concatenate([np.sqrt((q - (q @ shares)[:, None]) ** 2 @ shares) for q in chunks])

    def draw(self, features: Any, mean: NDArray, rng: np.random.Generator) -> NDArray[np.float64]:
        """A new observation of each row under each draw of the weights: (chain, draw, rows)."""
        weights, drawn = self.weights.reshape(-1, len(NAMES)), []
        for each in self._each(features, mean, ndtr(SCORES), len(weights)):
            place = np.interp(rng.standard_normal((len(each), len(weights))), SCORES, np.arange(len(SCORES)))
            rows, below = np.arange(len(each))[:, None], np.minimum(place.astype(np.intp), len(SCORES) - 2)
            low, high = each[rows, :, below], each[rows, :, below + 1]
            values = low + (place - below)[..., None] * (high - low)
            # Taken about one of them, so that rounding does not move a mass.
            drawn.append(values[..., 0] + ((values - values[..., :1]) * weights).sum(axis=2))
        return np.concatenate(drawn).T.reshape(*self.weights.shape[:2], -1)

    def _pooled(self, features: Any, mean: NDArray, levels: NDArray) -> Iterator[NDArray[np.float64]]:
        weights = self.weights.mean(axis=(0, 1))
        for each in self._each(features, mean, levels):
            # Rounding must neither move a mass nor make quantiles cross.
            yield np.maximum.accumulate((weights @ each).clip(each.min(axis=1), each.max(axis=1)), axis=1)

    def _each(self, features: Any, mean: NDArray, levels: NDArray, draws: int = 0) -> Iterator[NDArray]:
        for rows in gen_batches(len(mean), 1 + CELLS_PER_CHUNK // (len(NAMES) * max(len(levels), draws))):
            yield self.conditionals.quantiles(features[rows], mean[rows], levels)
