"""The scale on which a member models the outcome, and the way back from it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

type Function = Callable[[NDArray], NDArray]

# Each transform, its inverse and its derivative. The names are part of the file format.
NAMED: dict[str, tuple[Any, Any, Function]] = {
    "log": (np.log, np.exp, lambda y: 1 / y),
    "log1p": (np.log1p, np.expm1, lambda y: 1 / (1 + y)),
    "log2": (np.log2, np.exp2, lambda y: 1 / (y * np.log(2))),
    "log10": (np.log10, lambda z: 10.0**z, lambda y: 1 / (y * np.log(10))),
    "sqrt": (np.sqrt, lambda z: np.maximum(z, 0) ** 2, lambda y: 0.5 / np.sqrt(y)),
    "logit": (logit, expit, lambda y: 1 / (y * (1 - y))),
}
# Rounded draws must fit an int64.
LARGEST_COUNT = 2.0**62


class Scale(NamedTuple):
    """A member's transform of one observed variable.

    ``kind`` is None, a key of `NAMED`, ``"linear"`` with the slope and intercept as ``parameters``, or
    ``"custom"`` with the function and its inverse. ``lowest`` is set for a density that stands for counts:
    its draws are rounded, and those below ``lowest`` count as that. A member with a ``mass`` needs no
    Jacobian.
    """

    kind: str | None = None
    parameters: tuple[Any, ...] = ()
    lowest: float | None = None
    mass: bool = False

    @property
    def is_plain(self) -> bool:
        return self.kind is None and self.lowest is None

    @property
    def rounds(self) -> bool:
        return self.lowest is not None or self.mass

    @np.errstate(all="ignore")
    def forward(self, y: NDArray) -> NDArray:
        if self.kind == "linear":
            return self.parameters[0] * y + self.parameters[1]
        if self.kind == "custom":
            return np.asarray(self.parameters[0](y), dtype=float)
        return y if self.kind is None else NAMED[self.kind][0](y)

    @np.errstate(all="ignore")
    def inverse(self, z: NDArray) -> NDArray:
        if self.kind == "linear":
            return (z - self.parameters[1]) / self.parameters[0]
        if self.kind == "custom":
            return np.asarray(self.parameters[1](z), dtype=float)
        return z if self.kind is None else NAMED[self.kind][1](z)

    @np.errstate(all="ignore")
    def log_jacobian(self, y: NDArray) -> NDArray:
        if self.kind in NAMED:
            return np.log(NAMED[self.kind][2](y))
        if self.kind == "linear":
            return np.full(y.shape, np.log(abs(self.parameters[0])))
        # Central differences, with a step so small against y that it stays on its side of 0.
        step = 1e-6 * np.where(y == 0, np.abs(y).mean() * 1e-2, np.abs(y))
        return np.log(np.abs(self.forward(y + step) - self.forward(y - step)) / (2 * step))

    def back(self, draws: NDArray) -> NDArray:
        """Predictive draws as values of the outcome."""
        values = draws if self.kind is None else self.inverse(draws.astype(float, copy=False))
        if not self.rounds:
            return values
        return np.clip(np.rint(values), self.lowest if self.lowest == 0 else -LARGEST_COUNT, LARGEST_COUNT)


def read_scale(transforms: Any, member: Any, variable: Any, variables: int) -> Scale:
    given = (transforms or {}).get(member)
    if isinstance(given, Mapping):
        given = given.get(variable)
    elif given is not None and variables > 1:
        raise ValueError(
            f"Say which variable {member!r} transforms: `transforms={{{member!r}: {{name: ...}}}}`."
        )
    if given is None:
        return Scale()
    if isinstance(given, str) and given in (*NAMED, "linear"):
        return Scale(given)
    for name, (function, inverse, _) in NAMED.items():
        if given is function or (isinstance(given, tuple) and given == (function, inverse)):
            return Scale(name)
    if isinstance(given, tuple | list) and len(given) == 2 and all(map(callable, given)):
        return Scale("custom", tuple(given))
    raise ValueError(
        f"The transform of {member!r} must be one of {[*NAMED, 'linear']}, or a pair of a function of the "
        f"outcome and its inverse; got {given!r}."
    )


def fit_linear(y: NDArray, z: NDArray) -> Scale:
    """The shift and stretch, such as standardising, that come nearest to taking ``y`` to ``z``."""
    known = np.isfinite(y) & np.isfinite(z)
    y, z = y[known], z[known]
    slope = float(np.mean((y - y.mean()) * (z - z.mean())) / y.var()) if y.var() else 1.0
    return Scale("linear", (slope, float(z.mean() - slope * y.mean())))


def agree(first: NDArray, second: NDArray) -> bool:
    """Whether values are equal as far as float32 can tell, wherever both are known."""
    if first.shape != second.shape:
        return False
    known = ~(np.isnan(first) | np.isnan(second))
    first, second = first[known], second[known]
    if not (len(first) and np.isfinite(first).all() and np.isfinite(second).all()):
        return False
    return np.allclose(first, second, rtol=1e-6, atol=1e-6 * np.median(np.abs(first)))


def transform_between(y: NDArray, z: NDArray) -> str | None:
    """The name of a transform that takes ``y`` to ``z``."""
    if y.shape != z.shape or len(np.unique(y)) < 3 or len(np.unique(z)) < 3:
        return None
    scales = [*map(Scale, NAMED), fit_linear(y, z)]
    return next((scale.kind for scale in scales if agree(scale.forward(y), z)), None)
