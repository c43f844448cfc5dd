"""Read normal weights, and the normal likelihoods that are linear in them, from a model's graph."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import vectorize_graph
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV
from scipy.sparse import csr_array, vstack

from bmc_ppl.inference._core import children, parents
from bmc_ppl.models._core import unweighted

from .affine import NotLinearGaussianError, find_gather, split, with_zeros
from .kalman import Posterior, kalman_update
from .summary import Basis, LikelihoodData

type Evaluate = Callable[[TensorVariable], NDArray]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """``observed ~ N(offset + slope * (H @ weights), sigma)``, with row weights that are a product.

    ``basis`` holds the transpose of H, or the columns and values of a sparse H. All parts broadcast to the
    observed data, and all are read as doubles, whatever their own type.
    """

    variable: TensorVariable
    observed: TensorVariable
    offset: TensorVariable
    slope: TensorVariable
    sigma: TensorVariable
    basis: tuple[TensorVariable, ...]
    factors: tuple[TensorVariable, ...]

    @property
    def expressions(self) -> list[TensorVariable]:
        return [self.observed, self.offset, self.slope, self.sigma, *self.basis, *self.factors]

    def shape(self, evaluate: Evaluate) -> tuple[int, ...]:
        observed, basis = evaluate(self.observed).shape, [evaluate(part).shape for part in self.basis]
        rows = basis[0][1:] if len(basis) == 1 else np.broadcast_shapes(*basis)[:1]
        others = (evaluate(part).shape for part in (self.offset, self.slope, self.sigma, *self.factors))
        with suppress(ValueError):
            if np.broadcast_shapes(observed, rows, *others) == observed and (
                len(basis) == 1 or rows == observed[-1:]
            ):
                return observed
        raise ValueError(
            f"The observed data of {self.variable.name!r} has the shape {observed}, which does not match "
            f"that of its inputs, {rows}, or of its other parameters."
        )

    def rows(self, evaluate: Evaluate) -> LikelihoodData:
        shape = self.shape(evaluate)
        y, offset, slope, sigma, *factors = (
            np.asarray(evaluate(expression), dtype=float)
            for expression in (self.observed, self.offset, self.slope, self.sigma, *self.factors)
        )
        y, counts = y - offset, reduce(np.multiply, factors, np.ones(()))
        if not ((counts >= 0).all() and np.isfinite(counts).all()):
            raise ValueError(f"The row weights of {self.variable.name!r} must be finite, and not negative.")
        if not counts.all():
            # As in the model, a row that does not count may be impossible.
            y, slope, sigma = (np.where(counts > 0, part, 1.0) for part in (y, slope, sigma))
        if not ((sigma > 0).all() and all(np.isfinite(part).all() for part in (y, slope, sigma))):
            raise ValueError(
                f"The noise of {self.variable.name!r} must be positive and finite, and its observed data and "
                "their mean finite."
            )
        return LikelihoodData(
            *(np.broadcast_to(part, shape).reshape(-1) for part in (y, slope, sigma, counts))
        )

    def matrix(self, evaluate: Evaluate, size: int) -> Basis:
        shape = self.shape(evaluate)
        *columns, values = np.broadcast_arrays(*map(evaluate, self.basis))
        values = np.asarray(values, dtype=float)
        if not np.isfinite(values).all():
            raise ValueError(f"The mean of {self.variable.name!r} must be finite.")
        if not columns:
            return np.broadcast_to(np.moveaxis(values, 0, -1), (*shape, size)).reshape(-1, size)
        places = columns[0].astype(np.int64).ravel()
        if not -size <= places.min(initial=0) <= places.max(initial=0) < size:
            raise IndexError(f"The basis reads beyond the {size} weights.")
        starts = np.arange(0, places.size + 1, values.shape[1], dtype=np.int32)
        basis = csr_array((values.flatten(), (places % size).astype(np.int32), starts), (len(values), size))
        return basis if len(shape) == 1 else basis[np.broadcast_to(np.arange(len(values)), shape).ravel()]


@dataclass(frozen=True, eq=False)
class LinearGaussian:
    """A vector, or one number, with a normal prior, and every term that reads it.

    ``spread`` holds standard deviations or, for a multivariate prior, the covariance.
    """

    mean: TensorVariable
    spread: TensorVariable
    size: TensorVariable
    likelihoods: tuple[Likelihood, ...]

    @property
    def expressions(self) -> list[TensorVariable]:
        return [
            self.mean,
            self.spread,
            self.size,
            *(e for term in self.likelihoods for e in term.expressions),
        ]

    def prior(self, evaluate: Evaluate) -> tuple[NDArray, NDArray]:
        """The prior's mean, and its covariance's square root as `kalman_update` takes it."""
        size, spread = int(evaluate(self.size)), np.asarray(evaluate(self.spread), dtype=float)
        mean = np.broadcast_to(evaluate(self.mean), size).astype(float)
        if np.isfinite(mean).all() and np.isfinite(spread).all():
            if spread.ndim < 2 and (spread > 0).all():
                return mean, np.broadcast_to(spread, size)
            if spread.ndim == 2:
                with suppress(np.linalg.LinAlgError):
                    return mean, np.linalg.cholesky(spread)
        raise ValueError(
            "The weights' prior needs a finite mean, and positive standard deviations or a positive definite "
            "covariance."
        )


def count_weights(weights: TensorVariable) -> TensorVariable:
    """Their number, without reading them. Raises `NotLinearGaussianError` unless their prior is normal."""
    op = weights.owner.op
    if not (isinstance(op, NormalRV | MvNormalRV) and weights.ndim <= 1):
        raise NotLinearGaussianError(
            f"{weights.name!r} must be a number or a vector with a Normal or MvNormal prior."
        )
    (mean, spread), given = op.dist_params(weights.owner), op.size_param(weights.owner)
    if isinstance(op, MvNormalRV):
        return spread.shape[-1]
    if not weights.ndim:
        return pt.constant(1)
    return given[0] if isinstance(given, TensorVariable) else (mean + spread).shape[0]


def read_linear_gaussian(
    model: pm.Model, weights: TensorVariable, zeros: Mapping | None = None
) -> LinearGaussian:
    """Raise `NotLinearGaussianError` unless the weights' conditional posterior is normal.

    ``zeros`` stand in for other variables in the offsets.
    """
    size = count_weights(weights)
    if model.rvs_to_transforms[weights] is not None:
        raise NotLinearGaussianError(f"{weights.name!r} must have no transform.")
    mean, spread = weights.owner.op.dist_params(weights.owner)
    likelihoods = []
    for term in children(model, weights):
        try:
            likelihoods.append(_read_likelihood(model, term, weights, size, zeros or {}))
        except NotLinearGaussianError as error:
            message = f"{term.name!r} is not linear-Gaussian in the weights {weights.name!r}: {error}."
            raise NotLinearGaussianError(message) from None
    return LinearGaussian(mean, spread, size, tuple(likelihoods))


def condition(mean: NDArray, root: NDArray, bases: list[Basis], rows: list[LikelihoodData]) -> Posterior:
    """The Kalman update on all likelihoods' rows at once."""
    basis = vstack([csr_array(basis) for basis in bases], "csr") if len(bases) > 1 else bases[0]
    y, slope, precision = (
        np.concatenate(parts)
        for parts in zip(*((r.y, r.slope, r.counts / r.sigma**2) for r in rows), strict=True)
    )
    # Dividing a row by its slope leaves the basis as it is. A row with no slope says nothing.
    return kalman_update(mean, root, basis, y / np.where(slope == 0, 1, slope), precision * slope**2)


def _read_likelihood(
    model: pm.Model, term: TensorVariable, weights: TensorVariable, size: TensorVariable, zeros: Mapping
) -> Likelihood:
    if term not in model.basic_RVs:
        raise NotLinearGaussianError("it is a potential")
    inner, factors = unweighted(term)
    if not isinstance(inner.owner.op, NormalRV):
        raise NotLinearGaussianError("it is not Normal")
    mu, sigma = inner.owner.op.dist_params(inner.owner)
    if weights in parents(model, [sigma, *factors]):
        raise NotLinearGaussianError("its noise depends on them")
    # A free variable, such as the gaps of masked data, is as good as observed while the weights are drawn.
    observed, random = model.rvs_to_values[term] if term in model.observed_RVs else term, set(model.basic_RVs)
    if weights.ndim and (gather := find_gather(mu, weights)):
        with suppress(NotLinearGaussianError):
            offset, slope = split(
                mu, weights, gather[0], (pt.zeros(1, "float64"), pt.ones(1, "float64")), random, zeros
            )
            return Likelihood(
                term, observed, with_zeros(offset, zeros), slope, sigma, gather[1:], tuple(factors)
            )
    direction = pt.tensor(dtype="float64", shape=weights.type.shape)
    origin = pt.specify_shape(pt.zeros([size][: weights.ndim], "float64"), weights.type.shape)
    offset, linear = split(mu, weights, weights, (origin, direction), random, zeros)
    directions = pt.eye(size, dtype="float64") if weights.ndim else pt.ones(1, "float64")
    basis = vectorize_graph(linear, {direction: pt.specify_shape(directions, (None, *weights.type.shape))})
    return Likelihood(
        term, observed, with_zeros(offset, zeros), pt.constant(1.0), sigma, (basis,), tuple(factors)
    )
