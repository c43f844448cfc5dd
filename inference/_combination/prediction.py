"""Predictions from draws of a combination, in NumPy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl.models._combination import CLASS_POOLS, NOISE_POOLS, Pool, QuantilePool, Varying

# Cells worked on at once: small enough to stay in the processor's cache.
CHUNK_CELLS = 1 << 17
# Posterior means of a non-linear pool come from this many draws.
MEAN_DRAWS = 64
# The parameters that a model may leave out. It has their prior sds among its data if it does not.
OPTIONAL = ("offsets", "noise_trend", "slope")


@dataclass(frozen=True)
class PoolDraws:
    """Draws of a pool's unknowns, with chains and draws flattened into the first axis of each array.

    Methods take the members' ``predictions``, (rows, members) or (rows, members, classes), and where weights
    vary the ``covariates`` of the rows.
    """

    pool: Pool
    shape: tuple[int, ...]
    weights: NDArray
    parameters: list[NDArray]
    varying: Varying | None
    effects: list[NDArray]

    @classmethod
    def from_trace(cls, trace: xr.DataTree, name: str, pool: str, varying: Varying | None = None) -> Self:
        """``pool`` is the builder's ``pool``, its ``noise`` for predicted means, or ``"quantiles"``."""
        posterior = trace["posterior"]
        chosen = {**CLASS_POOLS, **NOISE_POOLS, "quantiles": QuantilePool()}[pool]
        shape = posterior[name].shape[:2]

        def flat(variable: str) -> NDArray:
            values = posterior[variable].to_numpy()
            return values.reshape(-1, *values.shape[2:])

        def parameter(key: str) -> NDArray:
            variable, kind = f"{name}_{key}", chosen.parameters[key]
            if variable in posterior:
                return flat(variable)
            groups = [trace[group] for group in ("constant_data", "observed_data") if group in trace.children]
            if found := [group[variable].to_numpy() for group in groups if variable in group]:
                value = found[0].astype(float).reshape(kind.shape)
            elif key in OPTIONAL and not any(f"{variable}_prior_sd" in group for group in groups):
                value = np.full([abs(size) for size in kind.shape], float(kind.positive))
            else:
                raise ValueError(
                    f"The trace has no {variable!r}, which its pool needs. Keep it among `var_names`."
                )
            return np.broadcast_to(value, (math.prod(shape), *value.shape))

        effects = [flat(f"{term.stem(name)}_effect") for term in varying.terms] if varying else []
        return cls(chosen, shape, flat(name), [parameter(key) for key in chosen.parameters], varying, effects)

    @classmethod
    def at(cls, weights: NDArray, shape: tuple[int, ...] = (1, 1)) -> Self:
        """A plain weighted mean, whose every draw is ``weights``."""
        return cls(Pool(), shape, np.tile(weights, (math.prod(shape), 1)), [], None, [])

    def for_mean(self) -> Self:
        """As few draws as give the posterior mean prediction: one where that is exact."""
        one = None if self.varying else self.pool.as_one_draw(self.weights, *self.parameters)
        if one is None:
            return self.thinned()
        weights, *parameters = (values[None] for values in one)
        return replace(self, shape=(1, 1), weights=weights, parameters=parameters)

    def thinned(self, count: int = MEAN_DRAWS) -> Self:
        """A few draws with the mean, and nearly the covariance, of them all."""
        if len(self.weights) <= count:
            return self
        positive = [parameter.positive for parameter in self.pool.parameters.values()]
        parameters = [np.log(x) if log else x for x, log in zip(self.parameters, positive, strict=True)]
        unknowns = [self.weights, *parameters, *self.effects]
        kept = _kernel_herding(np.hstack([values.reshape(len(values), -1) for values in unknowns]), count)

        def shifted(values: NDArray) -> NDArray:
            return values[kept] + (values.mean(0) - values[kept].mean(0))

        # Scaling keeps the weights positive. It cannot bring back a member that no kept draw uses.
        weights, mean = self.weights[kept], self.weights.mean(0)
        used = weights.any(axis=0)
        for _ in range(10):
            weights[:, used] *= mean[used] / weights[:, used].mean(0)
            weights /= weights.sum(axis=1, keepdims=True)
        return replace(
            self,
            shape=(1, count),
            weights=weights,
            parameters=[
                np.exp(shifted(x)) if log else shifted(x) for x, log in zip(parameters, positive, strict=True)
            ],
            effects=[shifted(values) for values in self.effects],
        )

    def local_weights(self, covariates: Any, rows: int) -> Iterator[tuple[slice, NDArray]]:
        """Chunks of rows, each with its (draws, rows, members) weights: one row if they do not vary."""
        if not self.varying:
            yield from ((chunk, self.weights[:, None]) for chunk in _chunks(rows, len(self.weights)))
            return
        if covariates is None:
            raise ValueError(f"These weights vary: give the rows' {list(self.varying.table)} as `varying`.")
        inputs = list(self.varying.data("", covariates).values())
        if inputs and len(inputs[0]) != rows:
            raise ValueError(f"`varying` has {len(inputs[0])} rows, but there are {rows} rows to predict.")
        for chunk in _chunks(rows, self.weights.size):
            weights = self.varying.row_weights(np, self.weights, [x[chunk] for x in inputs], self.effects)
            yield chunk, np.broadcast_to(weights, (len(weights), chunk.stop - chunk.start, weights.shape[2]))

    def mean_weights(self, covariates: Any, rows: int) -> NDArray:
        """Each row's posterior mean weights, (rows, members)."""
        if not self.varying:
            return np.broadcast_to(self.weights.mean(axis=0), (rows, self.weights.shape[1]))
        chunks = self.thinned().local_weights(covariates, rows)
        return np.concatenate([weights.mean(axis=0) for _, weights in chunks])

    def predict(self, predictions: NDArray, covariates: Any = None) -> NDArray:
        """The pool's prediction under each draw: (chain, draw, rows), then any classes."""
        draws = np.empty((len(self.weights), len(predictions), *predictions.shape[2:]))
        for chunk, pooled in self.predict_in_chunks(predictions, covariates):
            draws[:, chunk] = pooled
        return draws.reshape(*self.shape, *draws.shape[1:])

    def predict_mean(self, predictions: NDArray, covariates: Any = None) -> NDArray:
        """The mean of `predict` over the draws, without holding them all."""
        chunks = self.predict_in_chunks(predictions, covariates)
        return np.ascontiguousarray(np.concatenate([pooled.mean(axis=0) for _, pooled in chunks]))

    def predict_in_chunks(self, predictions: NDArray, covariates: Any) -> Iterator[tuple[slice, NDArray]]:
        """Chunks of rows, each with its (draws, rows, ...) predictions."""
        for chunk, mean in self._weighted_means(predictions, covariates):
            yield chunk, self.pool.prediction(np, mean, *self.along_rows)

    @property
    def along_rows(self) -> list[NDArray]:
        """The parameters, with an axis to broadcast over rows."""
        return [values[:, None] for values in self.parameters]

    def _weighted_means(self, predictions: NDArray, covariates: Any) -> Iterator[tuple[slice, NDArray]]:
        rows, members, *outputs = predictions.shape
        if self.varying:
            for chunk, weights in self.local_weights(covariates, rows):
                features = self.pool.features(np, predictions[chunk])
                yield chunk, np.einsum("drm,rm...->dr...", weights, features)
            return
        for chunk in _chunks(rows, max(len(self.weights), members) * math.prod(outputs)):
            # Rows vary fastest in memory, so that sums over a few classes run as long vector operations.
            features = self.pool.features(np, np.asfortranarray(predictions[chunk]))
            mean = np.tensordot(self.weights, np.moveaxis(features, 0, -1), axes=1)
            yield chunk, np.moveaxis(mean, -1, 1)


def _chunks(rows: int, cells_per_row: int) -> Iterator[slice]:
    step = max(1, CHUNK_CELLS // cells_per_row)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def _kernel_herding(draws: NDArray, count: int) -> list[int]:
    """Greedily pick rows whose first two moments match those of all rows (kernel herding)."""
    varying = draws[:, np.ptp(draws, axis=0) > 0]
    standard = np.c_[np.ones(len(draws)), (varying - varying.mean(axis=0)) / varying.std(axis=0)]
    likeness_to_all = ((standard @ (standard.T @ standard)) * standard).sum(axis=1) / len(draws)
    cost = (standard**2).sum(axis=1) ** 2 / 2
    kept = []
    for _ in range(count):
        cost -= likeness_to_all
        kept.append(int(cost.argmin()))
        cost += (standard @ standard[kept[-1]]) ** 2
    return kept
