"""Draw linear-Gaussian weights exactly inside ``pm.sample``."""

from dataclasses import replace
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
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from bmc_ppl.inference._core import Inputs, children, current_value, one_blas_thread, parents

from .collapsed import Collapsed, Spectrum
from .joint import Joint
from .kalman import Posterior, update_from_sums
from .linear_gaussian import condition, read_linear_gaussian
from .scales import Scales
from .summary import Basis, LikelihoodData, gram


class KalmanStep(BlockedStep):
    """Draw normal weights from their exact conditional posterior, by one Kalman update.

    The weights need a ``Normal`` or ``MvNormal`` prior. Every term that reads them must be a
    ``Normal`` whose mean is linear in them: `models.bcmac`, ``X @ w``, ``w[group]``, or the basis of
    PyMC's ``HSGP``. The prior, the basis, the rest of the mean, the noise and the row weights may all
    depend on other variables, which ``pm.sample`` gives to NUTS. Any other model is refused.

    Parameters
    ----------
    vars
        The weights. List with them any other normal variables that add a term to the mean, such as an
        intercept: they are drawn together. You may also list a factor of the first variable's prior scale
        and, under one likelihood, one of the noise's, each with a half-normal, exponential, gamma or inverse
        gamma prior. The step draws those with the weights integrated out, which mixes far better than NUTS.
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
        variables = [model.values_to_rvs[value] for value in self.vars]
        model = _whole_model(model, variables)
        normals = [rv for rv in variables if isinstance(rv.owner.op, NormalRV | MvNormalRV)] or variables[:1]
        scales = [rv for rv in variables if rv not in normals]
        self.rng = get_random_generator(rng)
        joint = Joint.read(model, normals) if len(normals) > 1 else None
        first = joint.parts[0] if joint else read_linear_gaussian(model, normals[0])
        self._problem = joint or first
        found = Scales.find(model, first, scales) if scales else Scales({}, first)
        if found is None or (joint and _read_by_others(model, joint, scales, found)):
            raise ValueError(
                "Besides normal weights, KalmanStep draws only a factor of the first one's prior scale and a "
                "factor of its one likelihood's noise, which nothing else may read. Their priors must be "
                "half-normal, exponential, gamma or inverse gamma. Leave the others to NUTS."
            )
        self._scales = found
        self._normals = [model.rvs_to_values[rv] for rv in normals]
        self._scale_values = {place: model.rvs_to_values[rv] for place, rv in found.variables.items()}
        self._spectrum: Spectrum | None = None
        # These are the scales times what `found` reads, which spares compiling them.
        self._scaled = {0: first.spread, 1: first.likelihoods[0].sigma} if scales else {}
        self._scaled = {place: self._scaled[place] for place in found.variables}
        needed = self._problem.expressions + found.problem.expressions + found.expressions
        expressions = [e for e in dict.fromkeys(needed) if e not in self._scaled.values()]
        self._varying = Inputs(model, [e for e in expressions if parents(model, [e])])
        self._fixed = [e for e in expressions if e not in self._varying.expressions]
        self._data = [v for v in graph_inputs(self._fixed) if isinstance(v, SharedVariable)]
        self._seen: list[NDArray] | None = None

    @one_blas_thread()
    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        point, weights = dict(point), None
        if self._scale_values:
            collapsed, priors = self._collapsed(point)
            position = np.zeros(2)
            for place, value in self._scale_values.items():
                position[place] = point[value.name]
            scales = collapsed.move_scales(self.rng, position, 1, priors)
            point |= {v.name: np.array(position[place], v.dtype) for place, v in self._scale_values.items()}
            if len(self._normals) == 1:
                weights = collapsed.draw_weights(self.rng, scales)[0]
        if weights is None:
            weights = self._posterior(point).draw(self.rng, 1)[0]
        ends = np.cumsum([np.size(point[value.name]) for value in self._normals])
        for value, part in zip(self._normals, np.split(weights, ends[:-1]), strict=True):
            point[value.name] = part.reshape(np.shape(point[value.name])).astype(value.dtype)
        return point, [{}]

    def _values_at(self, point: PointType) -> dict[TensorVariable, NDArray]:
        self._read_data()
        values = self._values | dict(zip(self._varying.expressions, self._varying(point), strict=True))
        unit = self._scales.problem
        for place, expression in self._scaled.items():
            scale = np.exp(float(point[self._scale_values[place].name]))
            values[expression] = scale * values[unit.likelihoods[0].sigma if place else unit.spread]
        return values

    def _collapsed(self, point: PointType) -> tuple[Collapsed, NDArray]:
        """The first variable's posterior given the others, and the priors of its scales."""
        values, (term,) = self._values_at(point), self._scales.problem.likelihoods
        mean, root = self._scales.problem.prior(values.__getitem__)
        basis, rows = self._basis(term, values, len(mean)), term.rows(values.__getitem__)
        if len(self._normals) > 1:
            others = np.concatenate([0 * mean, *(np.ravel(point[value.name]) for value in self._normals[1:])])
            together = self._basis(self._problem.likelihoods[0], values, len(others))
            rows = replace(rows, y=rows.y - together @ others)
        collapsed = Collapsed(mean, root, basis, rows, self._spectrum)
        self._spectrum = collapsed.spectrum
        return collapsed, self._scales.priors(values.__getitem__)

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
            self._bases: dict[Any, Basis] = {}
            self._grams: dict[Any, tuple[Basis, NDArray, NDArray]] = {}
            self._seen = data

    def _basis(self, term: Any, values: dict[TensorVariable, NDArray], size: int) -> Basis:
        if term not in self._bases or any(part not in self._values for part in term.basis):
            self._bases[term] = term.matrix(values.__getitem__, size)
        return self._bases[term]

    def _gram(self, term: Any, basis: Basis, rows: LikelihoodData) -> NDArray:
        """H'PH, which is only rescaled while the rows' precisions keep their proportions."""
        level, relative = rows.precisions()
        kept = self._grams.get(term)
        if kept is None or kept[0] is not basis or not np.array_equal(kept[1], relative):
            kept = self._grams[term] = basis, relative, gram(basis, relative)
        return level * kept[2]


def _whole_model(model: pm.Model, variables: list[TensorVariable]) -> pm.Model:
    """A nested model lists only its own terms, and a step cannot tell which of the models will be sampled."""
    for variable in variables:
        if outside := set(children(model.root, variable)) - set(children(model, variable)):
            raise ValueError(
                f"{min(term.name for term in outside)!r} reads {variable.name!r} from outside the nested "
                f"model {model.name!r}. Make the step in the outer model."
            )
    return model.root


def _read_by_others(model: pm.Model, joint: Joint, scales: list[TensorVariable], found: Scales) -> bool:
    """Whether the scales act on the other variables' terms by more than the noise."""
    noise = joint.parts[0].likelihoods[0].sigma if 1 in found.variables else None
    others = [e for part in joint.parts[1:] for e in part.expressions if e is not noise]
    return not parents(model, others).isdisjoint(scales)
