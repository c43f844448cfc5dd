"""Intervals for a new observation, from draws of its mean and its noise."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize.elementwise import find_root
from scipy.special import ndtr, ndtri, stdtr, stdtrit


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"`prob` must be between 0 and 1, not {prob!r}.")


def mixture_interval(means: NDArray, scales: NDArray, nu: NDArray | float | None, prob: float) -> NDArray:
    """The (rows, 2) equal-tailed interval of an equal mixture of (draws, rows) components.

    They are Normal, or Student-t with ``nu`` degrees of freedom: one number, or one a draw.
    """
    check_prob(prob)
    tail = (1 - prob) / 2
    means, scales = (np.ascontiguousarray(values.T) for values in np.broadcast_arrays(means, scales))
    standard = ndtri(tail) if nu is None else stdtrit(nu, tail)

    def lower_end(centres: NDArray) -> NDArray:
        def excess(value: NDArray, row: NDArray) -> NDArray:
            return _cdf((value[:, None] - centres[row]) / scales[row], nu).mean(axis=1) - tail

        each = centres + scales * standard
        bracket = (each - scales).min(axis=1), (each + scales).max(axis=1)
        return find_root(
            excess, bracket, args=(np.arange(len(centres)),), tolerances={"fatol": 1e-9 * tail}
        ).x

    return np.column_stack([lower_end(means), -lower_end(-means)])


def _cdf(t: NDArray, nu: NDArray | float | None) -> NDArray:
    if nu is None:
        return ndtr(t)
    if np.all(nu == 4):
        # The network's noise has a closed form, which is far cheaper than the general one.
        sine = t / np.sqrt(4 + t * t)
        return (1 + sine) ** 2 * (2 - sine) / 4
    return stdtr(nu, t)
