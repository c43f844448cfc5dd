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

# Rough costs in microseconds, of which only the ratios matter. `benchmarks.bcmac.choice` checks them.
# An iteration's share of nutpie's compile; and the Python round one draw of the step, and of PyMC's NUTS.
COMPILING, STEP_OVERHEAD, NUTS_OVERHEAD = 400, 550, 2500
GRADIENTS_A_DRAW = 30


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
    rest = len(block) + len(scales) < len(model.free_RVs)
    gradient = 3 + 0.003 * size + rows * (0.002 + 0.0008 * width)
    step = STEP_OVERHEAD + rows * (0.05 + 0.003 * width) + 0.003 * size**2
    step += 0 if scales and len(block) == 1 else size**3 / 120_000
    step += 0 if steady(first.sigma) else 0.0005 * rows * width**2
    step += NUTS_OVERHEAD + 4 * gradient if rest else 0
    # Draws for one effective draw. NUTS crawls along the ridge between the weights and an intercept.
    ours, theirs = 3 if rest else 1.4, 3 + 3 * (rows / size) ** 0.5 if len(block) > 1 else 2
    return [*block, *scales] if ours * step < theirs * (COMPILING + GRADIENTS_A_DRAW * gradient) else []
