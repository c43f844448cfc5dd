"""The ensembles of Monteith et al. (2011): candidate weightings, scored by how many rows they get right."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile.builders import OpFromGraph
from pytensor.tensor import TensorVariable
from scipy.special import xlogy

from bmc_ppl.models._combination import dirichlet_weights, read_predictions
from bmc_ppl.models._core import labelled_dimension, weighted

from .means import average_means

MOST_VOTES = {"grid": 3, "equal": 1}
CANDIDATES = ("members", *MOST_VOTES, "simplex")
# Each class is handicapped by this much a place, so that a tie goes to the first whatever the rounding.
TIE_BREAK = 1e-10


class ClassNoise(OpFromGraph):
    """The likelihood as one node, which a sampler can recognise.

    Inputs: the candidate (a member's position, or a vote for each), probabilities, y and row weights.
    Outputs: the weights, each row's class probabilities under noise, and how much each row counts.
    """


def averaging(
    name: str,
    predictions: Any,
    y: Any = None,
    *,
    over: str = "members",
    noise: str | None = None,
    noise_trend: float = 0.0,
    row_weights: Any = None,
    mask: Any = None,
    members: Sequence[Any] | None = None,
    dims: str | None = None,
) -> TensorVariable:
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
        As in `combination`, for (rows, members, classes) probabilities.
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
    member's posterior probability.

    Examples
    --------
    >>> probabilities = [[[0.9, 0.1], [0.4, 0.6]], [[0.2, 0.8], [0.3, 0.7]]]
    >>> with pm.Model() as model:
    ...     w = averaging("w", probabilities, [0, 1], members=["tree", "stump"])
    >>> model.free_RVs
    [w_choice]
    """
    if noise is not None:
        given = read_predictions(
            predictions, y, means=True, members=members, mask=mask, row_weights=row_weights
        )
        return average_means(name, given, over, noise, noise_trend, dims)
    if over not in CANDIDATES:
        raise ValueError(f"`over` must be one of {list(CANDIDATES)}, not {over!r}.")
    if np.ndim(predictions) != 3 or np.shape(predictions)[2] < 2:
        raise ValueError(
            f"`predictions` must be (rows, members, 2 or more classes); got {np.shape(predictions)}."
        )
    model = pm.modelcontext(None)
    given = read_predictions(predictions, y, members=members, mask=mask, row_weights=row_weights)
    rows, count, classes = given.values.shape
    member = labelled_dimension(model, dims or model.name_for(f"{name}_member"), given.members, count)
    outcome = labelled_dimension(model, model.name_for(f"{name}_class"), given.classes, classes)
    row = model.name_for(f"{name}_row")
    model.add_coord(row, length=rows)

    if over == "members":
        candidate = pm.Categorical(f"{name}_choice", np.full(count, 1 / count))
    elif over == "simplex":
        candidate = dirichlet_weights(name, np.ones(count), count, member)
    else:
        candidate = pm.DiscreteUniform(f"{name}_votes", 1, MOST_VOTES[over], dims=member)
    probabilities = pm.Data(f"{name}_probabilities", given.values, dims=(row, member, outcome))
    observed = pm.Data(f"{name}_y", given.y, dims=row)
    counts = pt.ones(1) if given.row_weights is None else pm.Data(f"{name}_row_weights", given.row_weights)
    inputs = [candidate, probabilities, observed, counts]
    inner = [variable.type() for variable in inputs]
    weights, noisy, factor = ClassNoise(inner, _class_noise(count, *inner), inline=True)(*inputs)
    likelihood = weighted(pm.Categorical.dist(noisy), factor)
    model.register_rv(likelihood, f"{name}_observed", observed=observed, dims=(row,))
    return candidate if over == "simplex" else pm.Deterministic(name, weights, dims=member)


def class_noise_log_likelihood(correct: NDArray, rows: float, classes: int) -> NDArray[np.float64]:
    """`averaging`'s log likelihood of a candidate that gets ``correct`` of the rows right (equation 3)."""
    wrong = np.maximum(rows - correct, 0)
    noise = np.minimum(wrong / (rows or 1), 1 - 1 / classes)
    return xlogy(correct, 1 - noise) + xlogy(wrong, noise / (classes - 1))


def _class_noise(
    members: int,
    candidate: TensorVariable,
    probabilities: TensorVariable,
    y: TensorVariable,
    counts: TensorVariable,
) -> list[TensorVariable]:
    votes = pt.eq(pt.arange(members), candidate) if candidate.ndim == 0 else candidate
    votes = votes.astype("float64")
    weights = votes / votes.sum()
    classes = probabilities.shape[2]
    pooled = (probabilities * weights[:, None]).sum(axis=1)
    mass = pooled.sum(axis=1)
    predicted = pt.argmax(pooled - TIE_BREAK * pt.arange(classes) * mass[:, None], axis=1)

    scored = counts * (mass > 0)
    total = (counts * (probabilities.sum(axis=(1, 2)) > 0)).sum()
    chance, blind = 1 - 1 / classes, pt.eq(scored.sum(), 0)
    # A candidate that predicts no row guesses at all of them.
    scored = pt.switch(blind, counts * (probabilities.sum(axis=(1, 2)) > 0), scored)
    share = scored / pt.maximum(scored.sum(), 1e-300)
    noise = pt.switch(blind, chance, pt.minimum((share * pt.neq(predicted, y)).sum(), chance))
    noisy = pt.switch(pt.eq(pt.arange(classes), predicted[:, None]), 1 - noise, noise / (classes - 1))
    return [weights, noisy, share * total]
