"""Uniform class noise: a candidate's class is wrong with the probability of its own error rate."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.logprob.abstract import _logprob
from pytensor.tensor import TensorVariable
from scipy.special import xlogy

from bmc_ppl.models._combination import weighted_sum
from bmc_ppl.models._core import pointwise, precomputed

# Each class is handicapped by this much a place, so that a tie goes to the first whatever the rounding.
TIE_BREAK = 1e-10


class ClassNoise(SymbolicRandomVariable):
    """The likelihood as one node, which a sampler can recognise.

    Inputs: a generator, the candidate (a member's position, or a positive vote for each), probabilities,
    y and row weights.
    """

    _print_name = ("ClassNoise", "\\operatorname{ClassNoise}")
    default_output = 1


def class_noise(*inputs: TensorVariable) -> TensorVariable:
    """The outcome's unnamed distribution, from `ClassNoise`'s inputs after the generator."""
    outer = [pt.random.shared_rng(seed=None), *inputs]
    rng, candidate, probabilities, y, counts = inner = [variable.type() for variable in outer]
    members, classes = probabilities.shape[1], probabilities.shape[2]
    weights = candidate_weights(candidate, members)
    predicted = weighted_sum(_scores(probabilities), None, weights).argmax(axis=0)
    noise = _noise(_right(candidate, probabilities, y), probabilities, counts, candidate.ndim == 0)
    noise = noise[candidate] if candidate.ndim == 0 else noise
    p = pt.switch(pt.eq(pt.arange(classes), predicted[:, None]), 1 - noise, noise / (classes - 1))
    outputs = pm.Categorical.dist(p, rng=rng, return_next_rng=True)
    return ClassNoise(inner, list(outputs), ndim_supp=0)(*outer)


def candidate_weights(candidate: TensorVariable, members: Any) -> TensorVariable:
    votes = (pt.eq(pt.arange(members), candidate) if candidate.ndim == 0 else candidate).astype("float64")
    return votes / votes.sum()


def class_noise_log_likelihood(correct: NDArray, rows: float, classes: int) -> NDArray[np.float64]:
    """`averaging`'s log likelihood of a candidate that gets ``correct`` of the rows right (equation 3)."""
    wrong = np.maximum(rows - correct, 0)
    noise = np.minimum(wrong / (rows or 1), 1 - 1 / classes)
    return xlogy(correct, 1 - noise) + xlogy(wrong, noise / (classes - 1))


def _scores(probabilities: TensorVariable) -> TensorVariable:
    probabilities = probabilities.astype("float64")
    handicap = np.float64(TIE_BREAK) * pt.arange(probabilities.shape[2])
    return probabilities - handicap * probabilities.sum(axis=2, keepdims=True)


def _right(candidate: TensorVariable, probabilities: TensorVariable, y: TensorVariable) -> TensorVariable:
    """Whether no class beats ``y``: for these votes, (rows,), or else for every member, (members, rows)."""
    scores = _scores(probabilities)
    observed = pt.eq(pt.arange(scores.shape[2]), y.astype("int64")[:, None, None])
    margins = (scores * observed).sum(axis=2, keepdims=True) - scores
    if candidate.ndim == 0:
        return margins.min(axis=2).T >= 0
    return weighted_sum(margins, None, candidate.astype("float64")).min(axis=0) >= 0


def _row_counts(probabilities: TensorVariable, counts: TensorVariable, alone: bool) -> TensorVariable:
    """How much each row counts: (rows,), or (members, rows) for members ``alone``.

    A member's own rows stand for all the rows, and one that predicts none guesses at all of them.
    """
    predicts = probabilities.sum(axis=2).T > 0
    overall = counts.astype("float64") * predicts.any(axis=0)
    if not alone:
        return overall
    own = (overall * predicts).sum(axis=1, keepdims=True)
    return pt.switch(own > 0, overall * predicts * (overall.sum() / own), overall)


def _noise(
    right: TensorVariable, probabilities: TensorVariable, counts: TensorVariable, alone: bool
) -> TensorVariable:
    """The error rate, capped at chance."""
    counted = _row_counts(probabilities, counts, alone)
    chance = precomputed(1 - np.float64(1) / probabilities.shape[2])
    errors = (precomputed(counted) * ~right).sum(axis=-1)
    blind = pt.eq((counted * (probabilities.sum(axis=2).T > 0)).sum(axis=-1 if alone else None), 0)
    return pt.switch(
        precomputed(blind), chance, pt.minimum(errors / precomputed(counted.sum(axis=-1)), chance)
    )


@_logprob.register(ClassNoise)
def _class_noise_logp(
    op: ClassNoise,
    values: list[TensorVariable],
    rng: Any,
    candidate: TensorVariable,
    probabilities: TensorVariable,
    y: TensorVariable,
    counts: TensorVariable,
    **_: Any,
) -> TensorVariable:
    alone = candidate.ndim == 0
    noise = _noise(_right(candidate, probabilities, y), probabilities, counts, alone)
    right, counted = _right(candidate, probabilities, values[0]), _row_counts(probabilities, counts, alone)
    if_right, if_wrong = 1 - noise, noise / precomputed(probabilities.shape[2] - 1)
    rows = pt.special.xlogy(counted, pt.switch(right, if_right[..., None], if_wrong[..., None]))
    errors = (precomputed(counted) * ~right).sum(axis=-1)
    correct = pt.maximum(precomputed(counted.sum(axis=-1)) - errors, 0)
    total = pt.special.xlogy(correct, if_right) + pt.special.xlogy(errors, if_wrong)
    if alone:
        # A step may propose a position past the ends, which the prior then rejects.
        rows, total = (pt.take(precomputed(table), candidate, axis=0, mode="clip") for table in (rows, total))
    return pointwise(rows, pt.zeros(()), total)
