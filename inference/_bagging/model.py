"""A copy of any model, with its likelihood weighted by row counts."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.model.fgraph import ModelObservedRV, fgraph_from_model, model_free_rv, model_from_fgraph
from pytensor.graph import FunctionGraph

from bmc_ppl.models._core import unweighted, weighted

from .row_counts import RowCountsRV, find_row_counts
from .rows import own_weights, row_axes
from .schemes import Resampling

NAME = "row_counts"


def bagged(
    model: pm.Model | None = None,
    *,
    scheme: str = "bootstrap",
    size: int | None = None,
    groups: ArrayLike | None = None,
    block: int | None = None,
    dim: str | int | None = None,
    fixed: Sequence[str] = (),
) -> pm.Model:
    """Copy a model, and multiply each row's log likelihood by a new variable, ``row_counts``.

    Sample the copy with `sample_bagged`, or with a `BootstrapStep` inside ``pm.sample``. Any sampler
    that tries to infer the counts raises. The original model and its data are untouched.

    A builder's ``row_weights`` are numbers of rows: a row of weight 3 is resampled as three rows are.

    Parameters
    ----------
    model
        Default: the model of the enclosing ``with`` block.
    scheme
        ``"bootstrap"`` draws with replacement. ``"bayesian"`` draws Dirichlet weights.
    size
        The rows in a resample, or the groups if ``groups`` is given. Default: as many as the data has.
    groups
        One label a row. The rows of a group are resampled together.
    block
        For rows in time order: resample runs of this length, which wrap round the end.
    dim
        The name or the axis of the rows. Needed when the likelihood has several axes, or when several
        observed variables do not share one named dimension.
    fixed
        Names of observed variables and potentials to leave as they are.

    Raises
    ------
    ValueError
        If the rows or their weights are ambiguous, a likelihood has no per-row terms, or a potential is not
        in ``fixed``.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Normal("mu"), observed=[0.3, -1.2, 0.8])
    >>> bagged(model, scheme="bayesian").free_RVs
    [mu, row_counts]
    """
    model = pm.modelcontext(model)
    if find_row_counts(model) is not None:
        raise ValueError("The model is already bagged. Give the resampling options in one place.")
    if NAME in model.named_vars:
        raise ValueError(f"Bagging adds a variable named {NAME!r}: rename the model's own.")
    labels = None if groups is None else np.array(groups, dtype=object)
    resampling = Resampling(scheme, size, labels, block)
    axes, rows = row_axes(model, dim, [fixed] if isinstance(fixed, str) else fixed)
    factors, weights = own_weights(model, axes, rows)
    resampling.check(weights)

    graph = _graph_without_initial_values(model)
    nodes = [n for n in graph.toposort() if isinstance(n.op, ModelObservedRV) and n.op.name in axes]
    first, axis = nodes[0], axes[nodes[0].op.name]
    own = [unweighted(first.inputs[0])[1][place] for place in factors[first.op.name]]
    vectors = [factor if factor.ndim == 1 else factor.ravel() for factor in own]
    _, draw = RowCountsRV(resampling)(
        reduce(mul, vectors) if vectors else pt.ones(first.inputs[1].shape[axis], dtype="float64"),
        rng=pt.random.shared_rng(seed=None),
        return_next_rng=True,
    )
    counts = model_free_rv(draw, draw.type(NAME), None, NAME, *first.op.dims[axis : axis + 1])
    graph.add_output(counts, import_missing=True)
    for node in nodes:
        distribution = node.inputs[0]
        distribution.name = None
        later_axes = distribution.ndim - distribution.owner.op.ndim_supp - axes[node.op.name] - 1
        graph.change_node_input(node, 0, weighted(distribution, pt.shape_padright(counts, later_axes)))

    copy = model_from_fgraph(graph, mutate_fgraph=True)
    order = {name: index for index, name in enumerate([*model.named_vars, NAME])}
    for variables in (copy.free_RVs, copy.observed_RVs, copy.deterministics):
        variables.sort(key=lambda variable: order[variable.name])
    copy.check_bounds = model.check_bounds
    for rv, initial_value in model.rvs_to_initial_values.items():
        copy.set_initval(copy[rv.name], initial_value)
    return copy


def _graph_without_initial_values(model: pm.Model) -> FunctionGraph:
    # PyMC refuses to copy a model that has any, so it is shown a view without them.
    view = object.__new__(type(model))
    view.__dict__.update(model.__dict__, rvs_to_initial_values={})
    return fgraph_from_model(view)[0]
