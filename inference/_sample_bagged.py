"""The bagged posterior of any model, in one call."""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import joblib
import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pymc.blocking import DictToArrayBijection, PointType
from pymc.initial_point import make_initial_point_fn
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep
from pymc.util import get_random_generator
from rich.progress import Progress

from ._bagging import (
    MAX_CYCLES,
    BaggedChain,
    BootstrapStep,
    Cycles,
    ModelDensity,
    NutsChain,
    Recorder,
    Resamples,
    StepChain,
    bagged,
    carried_over,
    check_cycles,
    concatenate,
    cycles_for_a_draw,
    cycles_to_forget,
    find_row_counts,
)
from ._core import (
    OUR_FRAMES,
    Arrays,
    ConvergenceWarning,
    announcing_compiles,
    build_trace,
    call_on_chain,
    check_run_lengths,
    one_blas_thread,
    warn_if_unconverged,
)

# Chains come back this often, which moves the progress bar and lets an interrupt through.
ROUNDS = 5
MIN_DRAWS_TO_MEASURE = 400


@announcing_compiles()
def sample_bagged(
    model: pm.Model | None = None,
    *,
    draws: int = 1000,
    tune: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    cycles: Cycles = "auto",
    step: Any = None,
    target_accept: float = 0.9,
    random_seed: Any = None,
    progressbar: bool = True,
    compute_convergence_checks: bool = True,
    **resampling: Any,
) -> xr.DataTree:
    """Sample the bagged posterior: the average of the posteriors given resamples of the data.

    Each chain settles on the data as they are, tunes on resamples, and then makes each draw from a new
    resample. Chains go through joblib, and their draws are the same on any backend.

    Parameters
    ----------
    model
        A model, or a `bagged` one. Default: the model of the enclosing ``with`` block.
    draws, tune, chains, cores, random_seed, progressbar, compute_convergence_checks
        As in ``pm.sample``.
    cycles
        Cycles of the sampler on each resample. 1 is Lee's algorithm, whose spread depends on the sampler.
        ``"auto"`` takes enough to forget the last resample, checks that successive draws are
        uncorrelated, and draws again with more if they are not.
    step
        Step methods, as in ``pm.sample``, made on a `bagged` model. By default a differentiable model
        gets compiled NUTS, and any other gets PyMC's choice of steps.
    target_accept
        For NUTS, unless it is given in ``step``.
    **resampling
        Options of `bagged`: ``scheme``, ``size``, ``groups``, ``block``, ``dim`` and ``fixed``.

    Returns
    -------
    xarray.DataTree
        The groups of ``pm.sample`` for the original model, with no counts. ``posterior.attrs`` holds
        ``"bagged"`` (the scheme) and ``"cycles"``. The group ``unbagged`` holds draws of the free variables
        without resampling, for `mismatch_index`.

    Examples
    --------
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Normal("mu"), observed=[0.3, -1.2, 0.8])
    >>> trace = sample_bagged(model, random_seed=0, progressbar=False)
    >>> trace.posterior.attrs["bagged"], trace.posterior["mu"].shape
    ('bootstrap', (4, 1000))
    """
    started = time.perf_counter()
    check_cycles(cycles)
    check_run_lengths(draws, tune, chains, cores)
    if not 0 < target_accept < 1:
        raise ValueError(f"`target_accept` must lie between 0 and 1, not {target_accept!r}.")
    model = pm.modelcontext(model)
    if resampling or find_row_counts(model) is None:
        if step is not None:
            raise ValueError(
                "Steps must be made on the bagged model: `with bagged(model): sample_bagged(step=...)`."
            )
        model = bagged(model, **resampling)
    start, states = _start_chains(
        model, step, target_accept, cycles == "auto", get_random_generator(random_seed), chains
    )
    record = Recorder(model, start, chains * draws)
    # Python steps hold the GIL, so threads would not help them.
    n_jobs = cores or (None if isinstance(states[0], StepChain) else joblib.cpu_count())

    with (
        one_blas_thread(),  # Threads restore the limit in any order, so it is held around them all.
        joblib.Parallel(n_jobs, prefer="threads") as parallel,
        Progress(disable=not progressbar) as progress,
    ):

        def on_every_chain(method: Callable, *arguments: int) -> Sequence:
            calls = (joblib.delayed(call_on_chain)(state, method, arguments) for state in states)
            states[:], results = zip(*parallel(calls), strict=True)
            progress.advance(task)
            return results

        lengths = [len(part) for part in np.array_split(np.arange(draws), min(ROUNDS, draws))]
        task = progress.add_task(f"Bagging {chains} chains", total=1 + len(lengths))
        unbagged = np.stack(on_every_chain(BaggedChain.settle, tune, max(draws, MIN_DRAWS_TO_MEASURE)))
        chosen = cycles_for_a_draw(unbagged) if cycles == "auto" else cycles
        while True:
            rounds = [on_every_chain(BaggedChain.resample, length, chosen) for length in lengths]
            positions, stats = _join(rounds)
            remembered = carried_over(positions) if cycles == "auto" else 0.0
            if not remembered or chosen == MAX_CYCLES:
                break
            chosen = cycles_to_forget(remembered, chosen)
            progress.reset(task, total=len(lengths), description=f"Again, with {chosen} cycles")

    attrs = {
        "bagged": str(states[0].data.resampling),
        "cycles": chosen,
        "tuning_steps": tune,
        "sampling_time": time.perf_counter() - started,
    }
    trace = build_trace(model, record(positions, record.every), stats, attrs)
    trace["unbagged"] = build_trace(model, record(unbagged, record.free), {})["posterior"].to_dataset()
    if compute_convergence_checks:
        _warn(trace, remembered)
        warn_if_unconverged(trace["posterior"].to_dataset()[record.free])
    return trace


def _join(rounds: list[Sequence]) -> tuple[NDArray, Arrays]:
    """Positions and stats shaped (chain, draw, ...), from each round's results for each chain."""
    positions, stats = zip(*(concatenate(list(chain)) for chain in zip(*rounds, strict=True)), strict=True)
    return np.stack(positions), {name: np.stack([chain[name] for chain in stats]) for name in stats[0]}


def _start_chains(
    model: pm.Model, step: Any, target_accept: float, refits: bool, rng: np.random.Generator, chains: int
) -> tuple[PointType, list[BaggedChain]]:
    """The starting values of all but the counts, and the chains."""
    counts = find_row_counts(model)
    assert counts is not None
    point = make_initial_point_fn(model=model)(int(rng.integers(2**30)))
    start = {name: value for name, value in point.items() if name != counts.name}
    if not start:
        raise ValueError("The model has no free variable to sample.")
    sources = [Resamples(counts.owner.op.resampling, len(point[counts.name]), r) for r in rng.spawn(chains)]
    given = [] if step is None else list(step) if isinstance(step, Sequence) else [step]
    if any(model.rvs_to_values[counts] in s.vars for s in given):
        raise ValueError(
            "`sample_bagged` redraws the row counts itself, so no step may hold them. Give each step its "
            "own variables, as in `pm.Metropolis([model['mu']])`, and leave out BootstrapStep."
        )
    _, chosen = assign_step_methods(model, [BootstrapStep(model=model), *given])
    if not given and list(chosen) == [pm.NUTS]:
        density, position = ModelDensity(model, counts, start), DictToArrayBijection.map(start).data
        return start, [NutsChain(source, density, position, target_accept, refits) for source in sources]
    options = {"nuts": {"target_accept": target_accept}} if pm.NUTS in chosen else {}
    steps = instantiate_steppers(model, given, chosen, step_kwargs=options, initial_point=point)
    compound = CompoundStep(steps if isinstance(steps, list) else [steps])
    model.check_start_vals(point)
    return start, [StepChain(source, compound, start, counts.name) for source in sources]


def _warn(trace: xr.DataTree, remembered: float) -> None:
    if remembered:
        warnings.warn(
            f"After {MAX_CYCLES} cycles a draw still has a correlation of {remembered:.2f} with the last, so "
            "the bagged spread may be wrong. Reparameterise the model, or set `cycles` higher.",
            ConvergenceWarning,
            skip_file_prefixes=OUR_FRAMES,
        )
    if divergences := int(trace["sample_stats"]["diverging"].sum()):
        warnings.warn(
            f"{divergences} draws diverged. Raise `target_accept` or reparameterise the model.",
            ConvergenceWarning,
            skip_file_prefixes=OUR_FRAMES,
        )
