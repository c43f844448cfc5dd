"""Chains for any bagged model: compiled NUTS where PyMC would choose NUTS, and step methods otherwise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pymc.blocking import DictToArrayBijection
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep

from bmc_ppl.inference._core import Arrays

from .chain import BaggedChain, StepChain
from .density import ModelDensity
from .driver import BaggedSampler, Run
from .nuts_chain import NutsChain
from .recorder import Recorder
from .row_counts import find_row_counts
from .schedule import Resamples
from .step import BootstrapStep


class GeneralSampler(BaggedSampler):
    """Positions are the free variables' unconstrained values."""

    def __init__(
        self, model: pm.Model, step: Any, target_accept: float, run: Run, rng: np.random.Generator
    ) -> None:
        counts = find_row_counts(model)
        assert counts is not None
        point = make_initial_point_fn(model=model)(int(rng.integers(2**30)))
        start = {name: value for name, value in point.items() if name != counts.name}
        if not start:
            raise ValueError("The model has no free variable to sample.")
        given = [] if step is None else list(step) if isinstance(step, Sequence) else [step]
        if any(model.rvs_to_values[counts] in s.vars for s in given):
            raise ValueError(
                "`sample_bagged` redraws the row counts itself, so no step may hold them. Give each step its "
                "own variables, as in `pm.Metropolis([model['mu']])`, and leave out BootstrapStep."
            )
        self._record = Recorder(model, start, run.chains * run.draws)
        _, chosen = assign_step_methods(model, [BootstrapStep(model=model), *given])
        self.holds_gil = bool(given) or list(chosen) != [pm.NUTS]
        self._chain: Callable[[Resamples], BaggedChain]
        if self.holds_gil:
            options = {"nuts": {"target_accept": target_accept}} if pm.NUTS in chosen else {}
            steps = instantiate_steppers(model, given, chosen, step_kwargs=options, initial_point=point)
            compound = CompoundStep(steps if isinstance(steps, list) else [steps])
            model.check_start_vals(point)
            self._chain = lambda data: StepChain(data, compound, start, counts.name)
        else:
            density, position = ModelDensity(model, counts, start), DictToArrayBijection.map(start).data
            self._chain = lambda data: NutsChain(data, density, position, target_accept, run.cycles == "auto")

    def chain(self, data: Resamples) -> BaggedChain:
        return self._chain(data)

    def read(self, positions: NDArray, deterministics: bool) -> Arrays:
        return self._record(positions, self._record.every if deterministics else self._record.free)

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return posterior[self._record.free]
