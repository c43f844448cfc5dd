"""The ensembles of Monteith et al. (2011): candidate weightings, scored by how many rows they get right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bmc_ppl.models._combination import (
    Predictions,
    add_data,
    add_dimensions,
    dirichlet_weights,
    read_arguments,
)
from bmc_ppl.models._core import like_inputs, plain

from .likelihood import candidate_weights, class_noise
from .means import average_means

MOST_VOTES = {"grid": 3, "equal": 1}
CANDIDATES = ("members", *MOST_VOTES, "simplex")
SHAPE_RULE = "`predictions` must be (rows, members, 2 or more classes), or predicted means with `noise`"


def averaging(
    name: str,
    predictions: Any,
    y: Any = None,
    *,
    over: str = "members",
    noise: str | None = None,
    noise_trend: Any = 0.0,
    row_weights: Any = None,
    mask: Any = None,
    members: Sequence[Any] | None = None,
    dims: str | Sequence[str | None] | None = None,
) -> Any:
    """Add Bayesian averaging under uniform class noise to the current model.

    A candidate predicts the class with the largest weighted probability (the first, in a tie), and is wrong
    with probability epsilon: equations 1 to 4 of Monteith et al. (2011). As there, epsilon is the candidate's
    own error rate on ``y``. Unlike there, it is shared among the wrong classes and capped at chance, so that
    being wrong more often is never likelier.

    Parameters
    ----------
    name
        Of the weights. Named from it are the free ``{name}_choice`` or ``{name}_votes``, the observed
        ``{name}_observed``, and the data ``{name}_probabilities``, ``_y`` and ``_row_weights``.
    predictions, y, row_weights, members, dims
        As in `combination`, for (rows, members, classes) probabilities. They may be your own variables.
    over
        The equally likely candidates. ``"members"``: each alone, which is Bayesian model averaging.
        ``"grid"``: 1, 2 or 3 votes for each member. ``"equal"``: one vote each, which is bagging.
        ``"simplex"``: any weights. `inference.sample` enumerates the first three.
    noise, noise_trend
        For (rows, members) predicted means: `combination`'s noise takes the place of class noise, over
        ``"members"`` or ``"equal"``. Members are then compared on the rows that they all predict.
    mask
        (rows, members), True where a prediction counts. A candidate that predicts only some rows has its
        error rate on those stand for all rows, so that candidates stay comparable.

    Returns
    -------
    The weights, shaped (members,). Under ``"members"`` one of them is 1, and their posterior mean is each
    member's posterior probability. They are a ``pymc.dims`` variable if any argument is one.

    Examples
    --------
    >>> probabilities = [[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.3, 0.7]]]
    >>> with pm.Model() as model:
    ...     w = averaging("w", probabilities, [0, 1], members=["tree", "stump"])
    >>> model.free_RVs
    [w_choice]
    """
    trend = plain("noise_trend", noise_trend)
    if noise is None:
        _check_class_noise(predictions, over, trend)
    given = read_arguments(predictions, y, mask, row_weights, members, dims, means=noise is not None)
    if noise is None:
        weights = _average_classes(name, given, over)
    else:
        weights = average_means(name, given, over, noise, trend)
    member = given.dimension(pm.modelcontext(None), name, "member")
    return like_inputs(weights, [member], predictions, y, mask, row_weights, noise_trend)


def _check_class_noise(predictions: Any, over: str, noise_trend: Any) -> None:
    if over not in CANDIDATES:
        raise ValueError(f"`over` must be one of {list(CANDIDATES)}, not {over!r}.")
    if isinstance(noise_trend, TensorVariable) or noise_trend:
        raise ValueError("`noise_trend` needs predicted means and `noise`.")
    if not isinstance(predictions, list | tuple) and np.ndim(predictions) != 3:
        raise ValueError(f"{SHAPE_RULE}; got {np.ndim(predictions)} dimensions.")


def _average_classes(name: str, given: Predictions, over: str) -> TensorVariable:
    if given.kind != "probabilities" or given.values.shape[2] < 2:
        raise ValueError(f"{SHAPE_RULE}; got {given.values.shape}.")
    dims, count = add_dimensions(name, given), given.values.shape[1]
    if over == "members":
        candidate = pm.Categorical(f"{name}_choice", np.full(count, 1 / count))
    elif over == "simplex":
        candidate = dirichlet_weights(name, np.ones(count), count, dims[1])
    else:
        candidate = pm.DiscreteUniform(f"{name}_votes", 1, MOST_VOTES[over], dims=dims[1])
    data = add_data(name, given, dims)
    counts = pt.ones(1) if data.row_weights is None else data.row_weights
    outcome = class_noise(candidate, data.predictions, data.y, counts)
    pm.modelcontext(None).register_rv(outcome, f"{name}_observed", observed=data.y, dims=dims[:1])
    if over == "simplex":
        return candidate
    return pm.Deterministic(name, candidate_weights(candidate, count), dims=dims[1])
