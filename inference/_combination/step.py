"""The simplex kernel as a step of ``pm.sample``."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.step_methods.compound import BlockedStep
from pymc.util import get_random_generator
from scipy.special import softmax

from bmc_ppl.inference._core import Inputs

from .kernel import advance
from .likelihood import log_likelihood
from .random_walk import SMALLEST_WEIGHT
from .surrogate import Prior, Surrogate, fit_surrogate
from .term import SimplexTerm
from .tuning import WINDOW_DRAWS, Tuner


class SimplexStep(BlockedStep):
    """Update one combination's weights, with its sharpness, offsets or noise, given the rest of the model.

    The concentration, sharpness and row counts may depend on variables that other steps update.

    Parameters
    ----------
    vars
        The weights that `models.combination` returned. Default: the model's only combination.

    Raises
    ------
    ValueError
        If another likelihood or a potential reads the weights, or they vary. NUTS samples such a model.

    Examples
    --------
    >>> from bmc_ppl import models
    >>> with pm.Model():
    ...     concentration = pm.Gamma("concentration", 4, 4)
    ...     w = models.combination("w", np.log([[0.9, 0.2], [0.1, 0.6]]), concentration=concentration)
    ...     step = SimplexStep([w])  # pm.sample(step=step) leaves the concentration to NUTS
    """

    name = "simplex"
    default_tune_steps = 5 * WINDOW_DRAWS
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "simplex_acceptance_rate": (np.float64, []),
        "simplex_rounds": (np.int64, []),
    }

    whiten: NDArray
    last: tuple[NDArray, float] | None  # the latest position, and its log likelihood

    def __init__(self, vars: Any = None, *, model: pm.Model | None = None, rng: Any = None) -> None:
        nested = pm.modelcontext(model)
        # The models around a nested one may read its weights, or hold what its priors read.
        model = nested.root
        self.term = _only_term(model, nested.free_RVs if vars is None else vars)
        self.vars = [model.rvs_to_values[variable] for variable in self.term.variables]
        self.read_data, self.read_priors = Inputs(model, self.term.data), Inputs(model, self.term.priors)
        self.setup_chain(get_random_generator(rng), 0, 0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self.tune = tune > 0
        self.data: list[NDArray] = []
        self.tuner: Tuner | None = None
        # The surrogate is fitted from here, and never from the weights that it will propose to move.
        self.anchor: NDArray | None = None

    def step(self, point: dict[str, NDArray]) -> tuple[dict[str, NDArray], list[dict[str, Any]]]:
        prior, surrogate = self._refresh(point)
        self.tuner = self.tuner or Tuner(self.design, surrogate)
        members = len(surrogate.centre)
        position = np.concatenate([_weights(point[self.vars[0].name], members), prior.mean])
        for value, place in zip(self.vars[1:], self.places.values(), strict=True):
            position[place] = point[value.name]
        residual = position[members:] - surrogate.location
        z = self.whiten @ (residual - surrogate.coupling @ (position[:members] - surrogate.centre))
        if self.last is None or not np.allclose(position, self.last[0], rtol=1e-12, atol=0):
            self.last = position, log_likelihood(self.design, position)
        positions, (likelihood,), acceptance = advance(
            self.design, prior, surrogate, self.tuner.settings, position, z, self.last[1], 1, self.rng
        )
        self.last = position, likelihood
        stats = {"simplex_acceptance_rate": acceptance[0], "simplex_rounds": self.tuner.settings.rounds}
        if self.tune:
            self.tuner.learn(positions, acceptance)

        point = dict(point)
        if members > 1:
            log_weights = np.log(position[:members])
            point[self.vars[0].name] = (log_weights[:-1] - log_weights.mean()).astype(self.vars[0].dtype)
        for value, place in zip(self.vars[1:], self.places.values(), strict=True):
            point[value.name] = np.array(position[place], dtype=value.dtype)
        return point, [stats]

    def _refresh(self, point: dict[str, NDArray]) -> tuple[Prior, Surrogate]:
        """Lay the data out and fit the surrogate again, where another step has changed what they rest on."""
        changed = not self.data
        if changed or any(self.read_data.varies):
            data = self.read_data(point)
            changed = changed or any(
                varies and not np.array_equal(new, old)
                for varies, new, old in zip(self.read_data.varies, data, self.data, strict=True)
            )
            if changed:
                self.data = [
                    np.array(x) if varies else x
                    for x, varies in zip(data, self.read_data.varies, strict=True)
                ]
                self.design, _ = self.term.design(self.data, arrange=not any(self.read_data.varies))
                self.places = self.term.places(self.data[0])
                self.last = None
        if changed or any(self.read_priors.varies):
            self.prior = self.term.prior(self.read_priors(point), self.data[0])
            changed = changed or not self._still_fits()
        if changed:
            self.fitted_prior = self.prior
            self.surrogate = fit_surrogate(self.design, self.prior, self.anchor)
            self.whiten = np.linalg.pinv(self.surrogate.spread)
            if self.anchor is None or self.tune:
                self.anchor = np.concatenate([self.surrogate.centre, self.surrogate.location])
        return self.prior, self.surrogate

    def _still_fits(self) -> bool:
        """The kernel is exact for any concentration, so that alone refits only while tuning."""
        old, new = self.fitted_prior, self.prior
        drift = np.abs(np.log(new.concentration / old.concentration)).max()
        same = np.array_equal(old.mean, new.mean) and np.array_equal(old.scale, new.scale)
        return same and not (self.tune and drift > 0.7)


def _only_term(model: pm.Model, variables: Any) -> SimplexTerm:
    if not isinstance(variables, list | tuple):
        variables = [variables]
    found = (SimplexTerm.find(model, model.values_to_rvs.get(variable, variable)) for variable in variables)
    terms = [term for term in found if term is not None]
    if len(terms) > 1:
        raise ValueError(
            f"Give each of {[term.weights.name for term in terms]} its own `SimplexStep([weights])`."
        )
    if not terms:
        raise ValueError(
            "SimplexStep needs the weights of a `models.combination` that do not vary, and that no other "
            "likelihood or potential reads. Leave the step out, and NUTS will sample them."
        )
    return terms[0]


def _weights(transformed: NDArray, members: int) -> NDArray:
    """Undo PyMC's simplex transform."""
    if members == 1:
        return np.ones(1)
    logits = transformed.astype(float)
    return np.maximum(softmax(np.append(logits, -logits.sum())), SMALLEST_WEIGHT)
