"""Draw a linear-Gaussian model's two scales with the weights integrated out, and then the weights.

In the eigenvectors of H'WH the weights are independent, so a draw of the scales costs O(weights), whatever
the rows.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import HalfNormalRV
from scipy.linalg.lapack import dpstrf

from bmc_ppl.inference._core import children, current_value, parents

from .linear_gaussian import LikelihoodData, LinearGaussian
from .scale_kernel import slice_scales
from .summary import Basis, gram


@dataclass(frozen=True)
class Scales:
    """Half-normal variables that are the prior's scale (place 0) or the noise's (place 1), and nothing else.

    The kernel takes the problem with them set to 1, as ``units`` has it.
    """

    variables: dict[int, TensorVariable]
    units: dict[TensorVariable, NDArray]

    @classmethod
    def find(
        cls, model: pm.Model, problem: LinearGaussian, wanted: Collection[TensorVariable]
    ) -> Self | None:
        """None unless each wanted variable is one of the two."""
        if len(problem.likelihoods) != 1 or problem.spread.ndim > 1:
            return None
        variables, units, rest = {}, {}, list(problem.expressions)
        for place, spread in enumerate([problem.spread, problem.likelihoods[0].sigma]):
            if (variable := _undimmed(spread)) in wanted and _is_lone_scale(model, variable):
                variables[place], units[spread] = variable, np.ones(())
                rest.remove(spread)
        if set(variables.values()) != set(wanted) or parents(model, rest) & set(wanted):
            return None
        return cls(variables, units)

    @property
    def width_expressions(self) -> list[TensorVariable]:
        return [variable.owner.inputs[-1] for variable in self.variables.values()]

    def placed(self, values: list[NDArray]) -> NDArray:
        """A value for each variable, as one for each place, with 0 at a place that is fixed."""
        both = np.zeros(2)
        both[list(self.variables)] = values
        return both


class Spectrum:
    """The eigenvectors of H'WH, in units of the prior's ``root``.

    They come from a square root of it whose rank is judged on columns of equal length. Beside a column of
    timestamps, an ordinary column's eigenvalue would otherwise be lost in rounding.
    """

    def __init__(self, basis: Basis, precision: NDArray, root: NDArray) -> None:
        self.basis, self.precision, self.root = basis, precision, root
        products = gram(basis, precision)
        lengths = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
        factor, pivots, rank, _ = dpstrf(products / np.outer(lengths, lengths))
        square_root = np.triu(factor[:rank])[:, pivots.argsort()] * (lengths * root)
        _, singular, vectors = np.linalg.svd(square_root)
        self.directions = root[:, None] * vectors.T
        self.values = np.pad(singular**2, (0, len(root) - rank))
        self.seen = self.values > 0

    def suits(self, basis: Basis, precision: NDArray, root: NDArray) -> bool:
        same = np.array_equal(precision, self.precision) and np.array_equal(root, self.root)
        return same and basis is self.basis


class Collapsed:
    """One likelihood's posterior. ``earlier`` is a spectrum to use again if it still suits."""

    def __init__(
        self,
        mean: NDArray,
        root: NDArray,
        basis: Basis,
        rows: LikelihoodData,
        earlier: Spectrum | None = None,
    ) -> None:
        y, precision = rows.y - rows.slope * (basis @ mean), rows.counts / rows.sigma**2
        given = basis, precision * rows.slope**2, root
        self.mean = mean
        self.spectrum = spectrum = earlier if earlier and earlier.suits(*given) else Spectrum(*given)
        values, seen = spectrum.values, spectrum.seen
        projected = (basis.T @ (precision * rows.slope * y)) @ spectrum.directions
        self.fitted = np.divide(projected, values, out=np.zeros(len(values)), where=seen)
        # From the rows: a difference of sums of squares would lose the digits of noise-free targets.
        left = precision @ (y - rows.slope * (basis @ (spectrum.directions @ self.fitted))) ** 2
        unexplained = max(left, np.finfo(float).tiny ** 0.5)
        self._sums = values[seen], (values * self.fitted**2)[seen], unexplained, float(rows.counts.sum())

    def move_scales(
        self, rng: np.random.Generator, position: NDArray, draws: int, widths: NDArray
    ) -> NDArray:
        """The (draws, 2) path of the scales, from their logarithms in ``position``, which moves with them."""
        return np.exp(slice_scales(rng, position, draws, widths, *self._sums))

    def draw_weights(self, rng: np.random.Generator, scales: NDArray) -> NDArray:
        """One draw for each row of ``scales``."""
        from_data = self.spectrum.values / scales[:, 1:] ** 2
        variance = 1 / (scales[:, :1] ** -2 + from_data)
        along = variance * from_data * self.fitted + np.sqrt(variance) * rng.standard_normal(variance.shape)
        return self.mean + along @ self.spectrum.directions.T


def _undimmed(expression: TensorVariable) -> TensorVariable:
    while expression.owner is not None and isinstance(expression.owner.op, DimShuffle):
        expression = expression.owner.inputs[0]
    return expression


def _is_lone_scale(model: pm.Model, variable: TensorVariable) -> bool:
    if variable not in model.free_RVs or variable.ndim or not isinstance(variable.owner.op, HalfNormalRV):
        return False
    # Another transform could cut off part of the support.
    if model.rvs_to_transforms[variable] is not pm.distributions.transforms.log:
        return False
    location, _ = variable.owner.op.dist_params(variable.owner)
    fixed = not parents(model, [location]) and current_value(location) == 0
    return fixed and len(children(model, variable)) == 1
