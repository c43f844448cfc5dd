"""Read normal weights, and the normal likelihoods that are linear in them, from a model's graph."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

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

from .affine import NotLinearGaussianError, find_gather, split
from .kalman import Posterior, kalman_update
from .summary import Basis

type Evaluate = Callable[[TensorVariable], NDArray]


@dataclass(frozen=True, eq=False)
class LikelihoodData:
    """One likelihood's numbers: ``y ~ N(slope * (basis @ weights), sigma)``, each row ``counts`` times."""

    y: NDArray
    slope: NDArray
    sigma: NDArray
    counts: NDArray


@dataclass(frozen=True, eq=False)
class Likelihood:
    """``observed ~ N(offset + slope * (H @ weights), sigma)``, with row weights that are a product.

    ``basis`` holds the transpose of H, or the columns and values of a sparse H.
    """

    observed: TensorVariable
    offset: TensorVariable
    slope: TensorVariable
    sigma: TensorVariable
    basis: tuple[TensorVariable, ...]
    factors: tuple[TensorVariable, ...]

    @property
    def expressions(self) -> list[TensorVariable]:
        return [self.observed, self.offset, self.slope, self.sigma, *self.basis, *self.factors]

    def rows(self, evaluate: Evaluate) -> LikelihoodData:
        y = evaluate(self.observed)
        offset, slope, sigma, *factors = (
            np.broadcast_to(evaluate(expression), y.shape).ravel()
            for expression in (self.offset, self.slope, self.sigma, *self.factors)
        )
        if not ((sigma > 0).all() and np.isfinite(y).all() and np.isfinite(offset).all()):
            raise ValueError("The noise must be positive, and the observed data and their mean finite.")
        return LikelihoodData(y.ravel() - offset, slope, sigma, np.prod([np.ones(y.size), *factors], axis=0))

    def matrix(self, evaluate: Evaluate, size: int) -> Basis:
        shape = evaluate(self.observed).shape
        if len(self.basis) == 1:
            return np.broadcast_to(np.moveaxis(evaluate(self.basis[0]), 0, -1), (*shape, size)).reshape(
                -1, size
            )
        columns, values = np.broadcast_arrays(*map(evaluate, self.basis))
        if (len(columns),) != shape:
            raise ValueError(
                f"The inputs have {len(columns)} rows, but the observed data has the shape {shape}."
            )
        if not -size <= columns.min(initial=0) <= columns.max(initial=0) < size:
            raise IndexError(f"The basis reads beyond the {size} weights.")
        starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
        return csr_array((values.astype(float).ravel(), columns.ravel() % size, starts), (len(columns), size))


@dataclass(frozen=True, eq=False)
class LinearGaussian:
    """A vector with a normal prior, and every term that reads it.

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
        root = np.linalg.cholesky(spread) if spread.ndim == 2 else np.broadcast_to(spread, size)
        return np.broadcast_to(evaluate(self.mean), size).astype(float), root


def read_linear_gaussian(model: pm.Model, weights: TensorVariable) -> LinearGaussian:
    """Raise `NotLinearGaussianError` unless the weights' conditional posterior is normal."""
    op = weights.owner.op
    if not (isinstance(op, NormalRV | MvNormalRV) and weights.ndim == 1):
        raise NotLinearGaussianError(f"{weights.name!r} must be a vector with a Normal or MvNormal prior.")
    if model.rvs_to_transforms[weights] is not None:
        raise NotLinearGaussianError(f"{weights.name!r} must have no transform.")
    mean, spread = op.dist_params(weights.owner)
    given = op.size_param(weights.owner)
    if isinstance(op, MvNormalRV):
        size = spread.shape[-1]
    else:
        size = given[0] if isinstance(given, TensorVariable) else (mean + spread).shape[0]
    likelihoods = []
    for term in children(model, weights):
        try:
            likelihoods.append(_read_likelihood(model, term, weights, size))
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
    model: pm.Model, term: TensorVariable, weights: TensorVariable, size: TensorVariable
) -> Likelihood:
    if term not in model.observed_RVs:
        raise NotLinearGaussianError("it is not an observed variable")
    inner, factors = unweighted(term)
    if not isinstance(inner.owner.op, NormalRV):
        raise NotLinearGaussianError("it is not Normal")
    mu, sigma = inner.owner.op.dist_params(inner.owner)
    if weights in parents(model, [sigma, *factors]):
        raise NotLinearGaussianError("its noise depends on them")
    observed, random = model.rvs_to_values[term], set(model.basic_RVs)
    if term.ndim == 1 and (gather := find_gather(mu, weights)):
        with suppress(NotLinearGaussianError):
            offset, slope = split(mu, weights, gather[0], (pt.zeros(1), pt.ones(1)), random)
            return Likelihood(observed, offset, slope, sigma, gather[1:], tuple(factors))
    direction = pt.vector()
    offset, linear = split(mu, weights, weights, (pt.zeros([size]), direction), random)
    basis = vectorize_graph(linear, {direction: pt.eye(size)})
    return Likelihood(observed, offset, pt.constant(1.0), sigma, (basis,), tuple(factors))
