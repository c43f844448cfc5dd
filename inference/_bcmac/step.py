"""Draw linear-Gaussian weights exactly inside ``pm.sample``."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor import TensorVariable

from bmc_ppl.inference._core import Inputs, current_value, one_blas_thread, parents

from .collapsed import Collapsed, Scales, Spectrum
from .kalman import Posterior, update_from_sums
from .linear_gaussian import Likelihood, LikelihoodData, condition, read_linear_gaussian
from .summary import Basis, gram


class KalmanStep(BlockedStep):
    """Draw a vector of weights from its exact conditional posterior, by one Kalman update.

    The weights need a ``Normal`` or ``MvNormal`` prior. Every term that reads them must be an observed
    ``Normal`` whose mean is linear in them: `models.bcmac`, ``X @ w``, ``w[group]``, or the basis of
    PyMC's ``HSGP``. The prior, the basis, the rest of the mean, the noise and the row weights may all
    depend on other variables, which ``pm.sample`` gives to NUTS. Any other model is refused.

    Parameters
    ----------
    vars
        The weights. After them may come half-normal variables that are the prior's scale or, under one
        likelihood, the noise's. The step then draws those with the weights integrated out, which mixes far
        better than NUTS on them.
    model
        Default: the model of the enclosing ``with`` block.
    rng
        Only for use outside ``pm.sample``, which seeds each chain itself.

    Examples
    --------
    >>> from bmc_ppl.models import bcmac
    >>> x = np.linspace(0, 6, 200)
    >>> with pm.Model() as model:
    ...     _ = bcmac("f", x, np.sin(x), scale=0.3, sigma=0.1)
    ...     trace = pm.sample(100, tune=0, step=KalmanStep(model["f_weights"]), chains=1, quiet=True)
    >>> trace.posterior["f_weights"].dims
    ('chain', 'draw', 'f_tile')
    """

    name = "kalman"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}
    _state_class = StepMethodState

    def __init__(
        self, vars: Any, *, model: pm.Model | None = None, rng: Any = None, blocked: bool = True
    ) -> None:
        model = pm.modelcontext(model)
        self.vars = get_value_vars_from_user_vars(vars, model)
        weights, *scales = (model.values_to_rvs[value] for value in self.vars)
        self.rng = get_random_generator(rng)
        self._problem = read_linear_gaussian(model, weights)
        found = Scales.find(model, self._problem, scales) if scales else Scales({}, {})
        if found is None:
            raise ValueError(
                "KalmanStep draws one vector of weights, and after it only half-normal variables that are "
                "nothing but its prior's scale or its one likelihood's. Leave the others to NUTS, and give "
                "each vector a step of its own."
            )
        self._scales = found
        self._scale_names = {place: model.rvs_to_values[rv].name for place, rv in found.variables.items()}
        self._spectrum: Spectrum | None = None
        needed = dict.fromkeys(self._problem.expressions + found.width_expressions)
        expressions = [expression for expression in needed if expression not in found.units]
        self._varying = Inputs(model, [e for e in expressions if parents(model, [e])])
        self._fixed = [e for e in expressions if e not in self._varying.expressions]
        self._data = [v for v in graph_inputs(self._fixed) if isinstance(v, SharedVariable)]
        self._seen: list[NDArray] | None = None

    @one_blas_thread()
    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        if not self._scale_names:
            return {**point, self.vars[0].name: self._posterior(point).draw(self.rng, 1)[0]}, [{}]
        values, (term,) = self._values_at(point), self._problem.likelihoods
        mean, root = self._problem.prior(values.__getitem__)
        basis, rows = self._basis(term, values, len(mean)), term.rows(values.__getitem__)
        collapsed = Collapsed(mean, root, basis, rows, self._spectrum)
        self._spectrum = collapsed.spectrum
        position = self._scales.placed([point[name] for name in self._scale_names.values()])
        widths = self._scales.placed([values[width] for width in self._scales.width_expressions])
        (weights,) = collapsed.draw_weights(self.rng, collapsed.move_scales(self.rng, position, 1, widths))
        scales = {name: np.array(position[place]) for place, name in self._scale_names.items()}
        return {**point, **scales, self.vars[0].name: weights}, [{}]

    def _values_at(self, point: PointType) -> dict[TensorVariable, NDArray]:
        self._read_data()
        varying = dict(zip(self._varying.expressions, self._varying(point), strict=True))
        return self._values | varying | self._scales.units

    def _posterior(self, point: PointType) -> Posterior:
        values = self._values_at(point)
        mean, root = self._problem.prior(values.__getitem__)
        size, terms = len(mean), self._problem.likelihoods
        rows = [term.rows(values.__getitem__) for term in terms]
        bases = [self._basis(term, values, size) for term in terms]
        if 0 < sum(len(part.y) for part in rows) < size:
            return condition(mean, root, bases, rows)
        total, moment = np.zeros((size, size)), np.zeros(size)
        for term, basis, part in zip(terms, bases, rows, strict=True):
            total += self._gram(term, basis, part)
            moment += basis.T @ (part.counts * part.slope * part.y / part.sigma**2)
        return update_from_sums(mean, root, total, moment)

    def _read_data(self) -> None:
        """Evaluate what depends on data alone, again after ``pm.set_data`` has replaced an array."""
        data = [variable.get_value(borrow=True, return_internal_type=True) for variable in self._data]
        if self._seen is None or any(new is not old for new, old in zip(data, self._seen, strict=True)):
            self._values = {expression: current_value(expression) for expression in self._fixed}
            self._bases: dict[Likelihood, Basis] = {}
            self._grams: dict[Likelihood, tuple[Basis, NDArray, NDArray]] = {}
            self._seen = data

    def _basis(self, term: Likelihood, values: dict[TensorVariable, NDArray], size: int) -> Basis:
        if term not in self._bases or any(part not in self._values for part in term.basis):
            self._bases[term] = term.matrix(values.__getitem__, size)
        return self._bases[term]

    def _gram(self, term: Likelihood, basis: Basis, rows: LikelihoodData) -> NDArray:
        """H'PH, which is only rescaled while the rows' precisions keep their proportions."""
        factor = rows.slope / rows.sigma
        level = np.abs(factor).max(initial=0.0) or 1.0
        relative = rows.counts * (factor / level) ** 2
        kept = self._grams.get(term)
        if kept is None or kept[0] is not basis or not np.array_equal(kept[1], relative):
            kept = self._grams[term] = basis, relative, gram(basis, relative)
        return level**2 * kept[2]
