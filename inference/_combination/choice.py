"""Choose between nutpie and `SimplexStep`, for a model that holds more than a combination."""

import math

import numpy as np
import pymc as pm
from pymc.model.core import ValueGradFunction
from pymc.sampling.mcmc import assign_step_methods
from pymc.step_methods.compound import BlockedStep
from pytensor.compile import SharedVariable
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorType

from bmc_ppl.inference._core import current_value, parents

from .step import SimplexStep
from .term import SimplexTerm

# Work is counted in multiply-adds of a pool's gradient. A row's logarithm costs about this many.
ROW_WORK = 10
# Under this much, the Python that PyMC's steps run for each draw costs more than nutpie's gradients.
LEAST_WORK = 100_000
# What the rest of the model is charged for a number in its data, and for an unknown. PyMC's NUTS then
# samples it, and needs more and dearer steps than nutpie does.
DATUM_WORK, UNKNOWN_WORK = 5, 2000


def choose_steps(model: pm.Model) -> list[BlockedStep]:
    """Steps for ``pm.sample`` that beat nutpie on this model. Empty if nutpie is likely to be faster.

    They do where combinations of data, with fixed weights, are most of the model's work. A draw then passes
    over their rows about once, where nutpie does so for each of its gradients. The NUTS among the steps
    leaves those likelihoods out, as they are constant for it, and so does the ``lp`` that it reports.
    """
    if model.parent is not None:
        return []
    found = (SimplexTerm.find(model, variable) for variable in model.free_RVs)
    works = [(term, work) for term in found if term is not None and (work := _work(model, term))]
    terms, work = [term for term, _ in works], sum(work for _, work in works)
    if work < LEAST_WORK:
        return []
    pools = {term.observed for term in terms}
    rest = [*(variable for variable in model.basic_RVs if variable not in pools), *model.potentials]
    stepped = {model.rvs_to_values[variable] for term in terms for variable in term.variables}
    others = [value for value in model.value_vars if value not in stepped]
    point = model.initial_point(0)
    unknowns = sum(point[value.name].size for value in others)
    if work < DATUM_WORK * _count_data(model, rest) + UNKNOWN_WORK * unknowns:
        return []

    steps: list[BlockedStep] = [SimplexStep([term.weights], model=model) for term in terms]
    if set(assign_step_methods(model, steps)[1]) != {pm.NUTS}:
        return steps
    fixed = {value: point[value.name] for value in model.value_vars if value in stepped}
    density = ValueGradFunction(
        [model.logp(rest)], others, fixed, model=model, initial_point=point, ravel_inputs=True
    )
    density.set_extra_values(point)
    return [*steps, pm.NUTS(others, model=model, logp_dlogp_func=density, initial_point=point)]


def _work(model: pm.Model, term: SimplexTerm) -> int:
    """0 if the step would have to fit its surrogate again for each draw, or cannot read the data."""
    if parents(model, [*term.data, *term.priors[1:]]):
        return 0
    try:
        data = [current_value(expression) for expression in term.data]
        priors = [current_value(expression) for expression in term.priors[1:]]
        concentration = (
            np.ones(data[0].shape[1]) if parents(model, term.priors) else current_value(term.priors[0])
        )
        term.prior([concentration, *priors], data[0])
        design, _ = term.design(data, arrange=False)
    except ValueError:
        return 0
    return len(design.rows) * (math.prod(design.features.shape[1:3]) + ROW_WORK)


def _count_data(model: pm.Model, terms: list) -> int:
    observations = [model.rvs_to_values[term] for term in terms if term in model.observed_RVs]
    return sum(
        math.prod(current_value(leaf).shape)
        for leaf in ancestors([*terms, *observations])
        if isinstance(leaf, Constant | SharedVariable) and isinstance(leaf.type, TensorType)
    )
