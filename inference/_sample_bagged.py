"""The bagged posterior of any model, in one call."""

import time
from typing import Any

import pymc as pm
import xarray as xr
from pymc.util import get_random_generator

from ._bagging import (
    BaggedSampler,
    Cycles,
    GeneralSampler,
    Run,
    add_influence,
    bagged,
    check_cycles,
    drop_response_parameters,
    find_row_counts,
    is_bambi,
    pymc_model,
    run_bagged,
    to_bambi,
)
from ._core import announcing_compiles, check_run_lengths, count_chains
from ._network import recognise_bagged as recognise_network

TARGET_ACCEPT = 0.9


@announcing_compiles()
def sample_bagged(
    model: Any = None,
    *,
    draws: int = 1000,
    tune: int | None = None,
    chains: int | None = 4,
    cores: int | None = None,
    cycles: Cycles = "auto",
    step: Any = None,
    target_accept: float | None = None,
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
        A PyMC model, a `bagged` one, or a Bambi model, whose ``predict`` then reads the trace. Default: the
        model of the enclosing ``with`` block.
    draws, tune, chains, cores, random_seed, progressbar, compute_convergence_checks
        As in ``pm.sample``. By default ``tune`` is 1000, or 500 on the network's kernel.
    cycles
        Cycles of the sampler on each resample. 1 is Lee's algorithm, whose spread depends on the sampler.
        ``"auto"`` measures how many it takes to forget the last resample.
    step
        Step methods, as in ``pm.sample``, made on a `bagged` model. By default a model that is one
        `network` gets the network's kernel, any other differentiable model gets compiled NUTS, and the rest
        get PyMC's choice of steps.
    target_accept
        For NUTS, unless it is given in ``step``. Default: 0.9. Giving it sends a network to NUTS too.
    **resampling
        Options of `bagged`: ``scheme``, ``size``, ``groups``, ``block``, ``dim`` and ``fixed``.

    Returns
    -------
    xarray.DataTree
        The groups of ``pm.sample`` for the original model, with no counts. ``posterior.attrs`` holds
        ``"bagged"`` (the scheme) and ``"cycles"``. The group ``unbagged`` holds draws of the free variables
        without resampling, for `mismatch_summary`, as are ``influence`` and the ``unconstrained`` groups.
        On the network's kernel, ``out_of_bag`` holds each row's
        prediction from the resamples that left it out.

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
    if target_accept is not None and not 0 < target_accept < 1:
        raise ValueError(f"`target_accept` must lie between 0 and 1, not {target_accept!r}.")
    formula = model if is_bambi(model) else None
    model = pm.modelcontext(model) if formula is None else pymc_model(formula)
    if resampling or find_row_counts(model) is None:
        if step is not None:
            raise ValueError(
                "Steps must be made on the bagged model: `with bagged(model): sample_bagged(step=...)`."
            )
        model = bagged(model, **resampling)
    if formula is not None:
        drop_response_parameters(model, formula)
    chains = count_chains(chains, cores)
    run = Run(draws, tune, chains, cores, cycles, progressbar, compute_convergence_checks)
    rng = get_random_generator(random_seed)
    sampler: BaggedSampler | None = None
    if step is None and target_accept is None:
        sampler = recognise_network(model, run)
    sampler = sampler or GeneralSampler(model, step, target_accept or TARGET_ACCEPT, run, rng)
    trace, resamples = run_bagged(model, sampler, run, rng)
    if formula is not None:
        to_bambi(trace, formula)
    add_influence(trace, model, resamples)
    trace["posterior"].attrs["sampling_time"] = time.perf_counter() - started
    return trace
