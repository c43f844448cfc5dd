"""Resample the data between the cycles of ``pm.sample``."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep, StepMethodState
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.tensor import TensorVariable

from .cycles import Cycles, check_cycles, cycles_keeping_every_draw
from .row_counts import find_row_counts
from .schedule import Resamples, unresampled_tuning


def _counts_of(model: pm.Model) -> TensorVariable:
    if (counts := find_row_counts(model)) is None:
        raise ValueError("BootstrapStep needs a bagged model: create it inside `with bagged(model):`.")
    return counts


class BootstrapStep(BlockedStep):
    """Redraw a `bagged` model's row counts inside ``pm.sample``, beside any other steps.

    The first half of tuning runs on the data as they are, so that the chain settles. The second half
    resamples, so that the other steps tune to resampled data.

    ``pm.sample`` keeps every draw, and the counts too unless ``var_names`` leaves them out.
    `sample_bagged` keeps one draw a resample and no counts, and needs far fewer draws.

    Parameters
    ----------
    vars
        Not needed: the step finds the counts itself.
    cycles
        Draws between resamples. 1 is Lee's algorithm, whose spread depends on the other steps.
        ``"auto"`` takes as many as `sample_bagged` would, measured while the chain settles. It takes more in
        a chain of over 250 draws, and at most a tenth of the draws.
    model
        Default: the model of the enclosing ``with`` block.
    rng
        Only for use outside ``pm.sample``, which seeds each chain itself.

    Examples
    --------
    >>> from bmc_ppl.inference import bagged
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Normal("mu"), observed=[0.3, -1.2, 0.8])
    >>> with bagged(model):
    ...     trace = pm.sample(100, step=[BootstrapStep(cycles=5)], chains=1, quiet=True)
    >>> trace.posterior["row_counts"].shape
    (1, 100, 3)
    """

    name = "bootstrap"
    stats_dtypes_shapes: ClassVar[dict] = {
        "resample": (np.int64, []),
        "cycles": (np.int64, []),
        "mean_count": (np.float64, []),
    }
    _state_class = StepMethodState

    def __new__(cls, vars: Any = None, **kwargs: Any) -> "BootstrapStep":
        # On unpickling the variables are given, and the model may not be whole yet.
        if vars is None:
            vars = [_counts_of(pm.modelcontext(kwargs.get("model")))]
        return super().__new__(cls, vars, **kwargs)

    def __init__(
        self,
        vars: Any = None,
        *,
        cycles: Cycles = "auto",
        model: pm.Model | None = None,
        rng: Any = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        check_cycles(cycles)
        counts = _counts_of(model)
        self.vars = [model.rvs_to_values[counts]]
        if vars is not None and get_value_vars_from_user_vars(vars, model) != self.vars:
            raise ValueError(f"BootstrapStep redraws {counts.name!r} and nothing else, not {vars}.")
        self.cycles = cycles
        self._counts = counts
        self.setup_chain(get_random_generator(rng), tune=0, draws=0)

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._data = Resamples.of(self._counts, self.rng)
        self._first_resample, self._draws = unresampled_tuning(tune), draws
        self._iteration = self._resample = self._cycles = 0
        self._positions: list[NDArray] = []

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        name = self.vars[0].name
        counts = point[name]
        since_first = self._iteration - self._first_resample
        self._iteration += 1
        if since_first < 0:
            counts = self._data.unresampled()
            if self.cycles == "auto" and 2 * self._iteration > self._first_resample:
                others = [np.ravel(value) for key, value in point.items() if key != name]
                self._positions.append(np.concatenate(others, dtype=float))
        else:
            self._cycles = self._cycles or self._choose_cycles()
            if since_first % self._cycles == 0:
                counts = self._data.draw()
                self._resample += 1
        stats = {
            "resample": self._resample,
            "cycles": self._cycles,
            "mean_count": self._data.mean_count(counts),
        }
        return {**point, name: counts}, [stats]

    def _choose_cycles(self) -> int:
        if self.cycles != "auto":
            return self.cycles
        positions, self._positions = np.array(self._positions, ndmin=3), []
        return cycles_keeping_every_draw(positions, self._draws)
