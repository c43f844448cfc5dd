"""Decide whether `KalmanStep` beats nutpie on a model in which a `bcmac` sits beside other variables."""

from contextlib import suppress
from functools import cache
from itertools import combinations

import pymc as pm
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from bmc_ppl.inference._core import children, current_value, parents
from bmc_ppl.models._bcmac import TileSum

from .affine import is_op
from .joint import Joint
from .scales import Scales
from .step import KalmanStep

# The costs of one draw, in multiplications of a sparse product. `benchmarks.bcmac.choice` checks them.
GRADIENTS_A_DRAW = 60
LIKELIHOOD_A_ROW = 6
STEP_OVERHEAD, NUTS_OVERHEAD = 600_000, 600_000
STEP_A_ROW = 40
DENSE_SPEED_UP = 10


def choose_steps(model: pm.Model) -> list[KalmanStep]:
    """The steps to give ``pm.sample``, or none if nutpie is the better choice. This never raises."""
    with suppress(Exception):  # Whatever is wrong with the model, `pm.sample` has its own words for it.
        if variables := _choose_variables(model):
            return [KalmanStep(variables, model=model)]
    return []


def _choose_variables(model: pm.Model) -> list[TensorVariable]:
    sums = [node.owner for node in ancestors(model.observed_RVs) if is_op(node, TileSum)]
    tiled = sorted({node.inputs[0] for node in sums} & set(model.free_RVs), key=model.free_RVs.index)
    if not tiled or model.parent is not None:
        return []
    # The other variables' gradients would cost the same under both, and nutpie needs fewer of them.
    terms = children(model, tiled[0])
    if len(terms) != 1 or terms != model.observed_RVs or model.potentials:
        return []
    normals = [rv for rv in model.free_RVs if isinstance(rv.owner.op, NormalRV | MvNormalRV)]
    mean = Joint.read(model, tiled[:1]).parts[0].likelihoods[0].offset
    block = list(dict.fromkeys([*tiled, *(rv for rv in normals if rv in parents(model, [mean]))]))
    joint = Joint.read(model, block)
    (term,) = joint.likelihoods
    first = joint.parts[0].likelihoods[0]
    # A variable outside the step that moves the mean is pinned by the weights, and the two barely mix.
    if parents(model, [first.offset, *term.basis]):
        return []

    def steady(sigma: TensorVariable) -> bool:
        return all(sigma.broadcastable) or not parents(model, [sigma])

    read = parents(model, [joint.parts[0].spread, first.sigma])
    candidates = [rv for rv in model.free_RVs if rv in read and rv not in block]
    subsets = (subset for count in (2, 1) for subset in combinations(candidates, count))
    scales: tuple[TensorVariable, ...] = ()
    for subset in subsets:
        # A spectrum that changed with other variables would have to be found anew for each draw.
        found = Scales.find(model, joint.parts[0], subset)
        if (
            found
            and not parents(model, [found.problem.spread])
            and steady(found.problem.likelihoods[0].sigma)
        ):
            scales = subset
            break

    evaluate = cache(current_value)
    size = sum(int(evaluate(part.size)) for part in joint.parts)
    rows = evaluate(first.observed).size
    layers = sum(node.inputs[1].type.shape[1] for node in sums)
    width = layers + sum(int(evaluate(p.size)) for p in joint.parts[len(tiled) :])
    gradient = rows * (2 * width + LIKELIHOOD_A_ROW)
    cost = STEP_OVERHEAD + rows * (STEP_A_ROW + 4 * width) + size**3 / 3 / DENSE_SPEED_UP + 10 * size**2
    if not steady(first.sigma):
        cost += rows * width**2
    if len(block) + len(scales) < len(model.free_RVs):
        cost += NUTS_OVERHEAD + 6 * gradient
    return [*block, *scales] if cost < GRADIENTS_A_DRAW * gradient else []
