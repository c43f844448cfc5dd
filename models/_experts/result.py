"""What the builder returns: the experts as tensors, and a way to read them from a trace."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from bmc_ppl.models._combination import Varying
from bmc_ppl.models._core import data_value

from .arguments import read_inputs
from .basis import Basis
from .distribution import NOISE_FLOOR

MATCHING_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Experts:
    """A mixture of experts in a model.

    Attributes
    ----------
    weights, curves
        (rows, experts) tensors. Experts trade labels between draws, so average them with `by_expert`.
    mean
        The (rows,) tensor of the outcome's expected value.
    """

    weights: Any
    curves: Any
    mean: Any
    _name: str = field(repr=False)
    _X: Any = field(repr=False)
    _columns: list[Any] = field(repr=False)
    _basis: Basis = field(repr=False)
    _moments: tuple[float, float] = field(repr=False)
    _landmarks: NDArray = field(repr=False)  # some training rows, on which experts are told apart

    def by_expert(self, trace: xr.DataTree, X: Any = None, *, draws: int = 500) -> xr.Dataset:
        """Each expert's weight and curve at each row, relabelled so that a label is one expert in all draws.

        Parameters
        ----------
        trace
            From any sampler.
        X
            The rows' inputs. A frame's columns are found by name. Default: the model's current ones.
        draws
            At most this many are used, evenly spaced.

        Returns
        -------
        ``weight`` and ``curve`` over (sample, row, expert), and the noise ``sigma`` over (sample, expert).
        Expert 0 has the most weight on the training rows. The curves leave out ``offset``.
        """
        if self._columns and hasattr(X, "columns"):
            if missing := [column for column in self._columns if column not in X.columns]:
                raise ValueError(f"`X` lacks the columns {missing}, which the experts were built on.")
            X = X[self._columns]
        X = read_inputs(data_value(self._X) if X is None else X, infinite_gaps=True)
        if X.shape[1] != len(self._basis.centre):
            raise ValueError(f"The experts have {len(self._basis.centre)} inputs, but `X` has {X.shape[1]}.")
        if draws < 1:
            raise ValueError(f"`draws` must be at least 1, not {draws!r}.")
        values = self._read(trace["posterior"], draws)
        values["sigma"] = values["sigma"] + NOISE_FLOOR * self._moments[1]
        order = matching_order(*self._evaluate(values, self._landmarks), values["sigma"][:, None])
        values = {
            key: np.take_along_axis(value, order if value.ndim == 2 else order[:, None], axis=-1)
            for key, value in values.items()
        }
        weights, curves = self._evaluate(values, X)
        dims = ("sample", "row", "expert")
        return xr.Dataset(
            {"weight": (dims, weights), "curve": (dims, curves), "sigma": (dims[::2], values["sigma"])},
            coords={"expert": np.arange(order.shape[1])},
        )

    def _read(self, posterior: Any, draws: int) -> dict[str, NDArray]:
        keys = ["weights", "gate", "line", "sigma", *(["scale", "tiles"] if self._basis.tiling else [])]
        if missing := [name for key in keys if (name := f"{self._name}_{key}") not in posterior]:
            raise ValueError(f"The posterior lacks {missing}. Is it this model's?")
        total = posterior.sizes["chain"] * posterior.sizes["draw"]
        chosen = np.divmod(np.linspace(0, total - 1, min(draws, total)).astype(int), posterior.sizes["draw"])
        return {
            key: posterior[f"{self._name}_{key}"]
            .transpose("chain", "draw", ...)
            .to_numpy()[chosen]
            .astype(float)
            for key in keys
        }

    def _evaluate(self, values: dict[str, NDArray], X: NDArray) -> tuple[NDArray, NDArray]:
        """The weights and the curves, both (draws, rows, experts)."""
        with np.errstate(invalid="ignore", divide="ignore"):
            inputs = self._basis.standardised(np, X)
            gate_inputs = self._basis.gate_inputs(np, inputs)
            weights = Varying.row_weights(np, values["weights"], [gate_inputs], [values["gate"]])
        curves = values["line"][:, :1] + inputs @ values["line"][:, 1:]
        if (tiling := self._basis.tiling) is not None:
            basis = tiling.basis(X)
            for curve, scale, tiles in zip(curves, values["scale"], values["tiles"], strict=True):
                curve += basis @ (scale[tiling.weight_grids] * tiles)
        return weights, self._moments[0] + self._moments[1] * curves


def matching_order(weights: NDArray, curves: NDArray, noise: NDArray) -> NDArray[np.intp]:
    """For each draw, its experts in the order that best matches the other draws', the heaviest first.

    Two experts match by the Bhattacharyya coefficient of their weighted densities, summed over the rows. The
    first draw is the pattern at first, and then the mean of the matched draws.
    """
    draws = np.broadcast_arrays(weights, curves, noise**2)
    pattern = [part[0] for part in draws]
    for _ in range(MATCHING_ROUNDS):
        order = np.array([_match(pattern, *draw) for draw in zip(*draws, strict=True)])
        weight, curve, variance = (np.take_along_axis(part, order[:, None], axis=-1) for part in draws)
        centre = np.average(curve, axis=0, weights=weight)
        spread = np.average(variance + (curve - centre) ** 2, axis=0, weights=weight)
        pattern = [weight.mean(axis=0), centre, spread]
    return order[:, np.argsort(-pattern[0].sum(axis=0), kind="stable")]


def _match(pattern: list[NDArray], weight: NDArray, curve: NDArray, variance: NDArray) -> NDArray:
    their_weight, their_curve, their_variance = (part[:, :, None] for part in pattern)
    total = variance[:, None] + their_variance
    overlap = np.sqrt(
        2 * weight[:, None] * their_weight * np.sqrt(variance[:, None] * their_variance) / total
    )
    overlap *= np.exp(-((curve[:, None] - their_curve) ** 2) / (4 * total))
    return linear_sum_assignment(overlap.sum(axis=0), maximize=True)[1]
