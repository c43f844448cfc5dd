"""Turn a bagged chain's unconstrained positions into the model's own variables."""

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.blocking import DictToArrayBijection, PointType, RaveledVars

from bmc_ppl.inference._core import Arrays

MAX_VALUES = 2**31


def check_trace_size(sizes: dict[str, int], draws: int) -> None:
    if (values := draws * sum(sizes.values())) > MAX_VALUES:
        raise ValueError(
            f"The trace would hold {values:,} numbers, and the limit is {MAX_VALUES:,}. Take fewer draws, or "
            f"drop large Deterministics: the largest variable is {max(sizes, key=sizes.__getitem__)!r}."
        )


class Recorder:
    """Evaluates the free variables that ``start`` names, then the deterministics.

    Refuses at once if ``draws`` of them would hold more than ``MAX_VALUES`` numbers.
    """

    def __init__(self, model: pm.Model, start: PointType, draws: int) -> None:
        free = [rv for rv in model.free_RVs if model.rvs_to_values[rv].name in start]
        self.free = [rv.name for rv in free]
        self.every = self.free + [variable.name for variable in model.deterministics]
        self._function = model.compile_fn(
            model.replace_rvs_by_values(free + model.deterministics),
            inputs=[model.rvs_to_values[rv] for rv in free],
            point_fn=False,
            on_unused_input="ignore",
        )
        self._layout = DictToArrayBijection.map(start).point_map_info
        self._examples = dict(zip(self.every, self._function(*start.values()), strict=True))
        check_trace_size({name: value.size for name, value in self._examples.items()}, draws)

    def __call__(self, positions: NDArray, names: list[str]) -> Arrays:
        """``names``, either ``free`` or ``every``, at positions shaped (chain, draw, element)."""
        shape, examples = positions.shape[:2], self._examples
        arrays = {name: np.empty(shape + examples[name].shape, examples[name].dtype) for name in names}
        for index in np.ndindex(shape):
            point = DictToArrayBijection.rmap(RaveledVars(positions[index], self._layout))
            for name, value in zip(names, self._function(*point.values()), strict=False):
                arrays[name][index] = value
        return arrays
