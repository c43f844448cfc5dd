"""One entry point: a compiled kernel where one fits the model exactly, ``pm.sample`` otherwise."""

import time
from typing import Any

import joblib
import pymc as pm
import xarray as xr
from pymc.util import get_random_generator

from ._averaging import recognise_candidates, recognise_finite
from ._bcmac import choose_steps as kalman_steps
from ._bcmac import recognise as recognise_kalman
from ._combination import choose_steps as simplex_steps
from ._combination import recognise as recognise_simplex
from ._core import (
    PartsSampler,
    RandomValueError,
    Sampler,
    add_deterministics,
    announcing_compiles,
    blas_shared_by,
    build_trace,
    check_run_lengths,
    convergence_faults,
    count_chains,
    independent_parts,
    run_chains,
    thinned,
    warn_if_unconverged,
    warn_of_faults,
)
from ._experts import recognise as recognise_experts
from ._network import recognise as recognise_network

RECOGNISERS = (
    recognise_simplex,
    recognise_candidates,
    recognise_finite,
    recognise_kalman,
    recognise_network,
    recognise_experts,
)
DRAWS = 1000


def find_sampler(model: pm.Model) -> Sampler | None:
    """The compiled sampler that covers every term of the model, if there is one."""
    if (whole := _recognise(model)) is not None or len(model.observed_RVs) < 2:
        return whole
    parts = independent_parts(model)
    samplers = [sampler for part in parts if len(parts) > 1 and (sampler := _recognise(part)) is not None]
    return PartsSampler(samplers) if len(samplers) == len(parts) else None


def _recognise(model: pm.Model) -> Sampler | None:
    try:
        return next((found for recognise in RECOGNISERS if (found := recognise(model)) is not None), None)
    except RandomValueError:
        return None


@announcing_compiles()
def sample(
    model: pm.Model | None = None,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
    compute_convergence_checks: bool = True,
    **kwargs: Any,
) -> xr.DataTree:
    """Sample a model's posterior, on a compiled kernel where one covers every term of the model.

    Kernels cover each builder, normal regressions, and several of those that share no variable.
    Any other model goes to ``pm.sample``, so the posterior is always the model's own. Where a large
    `combination` or `bcmac` sits beside your own variables, it goes with our step for that part.
    ``trace.posterior.attrs["inference_library"]`` says which sampler ran.

    Parameters
    ----------
    model
        Default: the model of the enclosing ``with`` block.
    draws
        For each chain. The default is 1,000, and then chains of a `combination` or `experts` that have not
        converged are run again, up to nine times as long, and thinned to 1,000.
    tune, chains, cores, random_seed, progressbar, compute_convergence_checks
        As in ``pm.sample``. By default each sampler chooses its own ``tune``. Compiled chains run
        on threads, give the same draws for any ``cores``, and show a progress bar after a second.
    **kwargs
        Other options of ``pm.sample``. Giving any sends the model there.
    """
    model = pm.modelcontext(model)
    check_run_lengths(draws, tune, chains, cores)
    chains, longer, draws = count_chains(chains, cores), draws is None, draws or DRAWS
    cores = min(chains, cores or joblib.cpu_count())
    started = time.perf_counter()
    sampler = None if kwargs else find_sampler(model)
    if sampler is None:
        run = {"draws": draws, "tune": tune, "chains": chains, "cores": cores, "random_seed": random_seed}
        if not kwargs and (steps := simplex_steps(model) or kalman_steps(model)):
            kwargs = {"step": steps}
        return _sample_in_pymc(model, compute_convergence_checks, progressbar=progressbar, **run, **kwargs)

    tune = sampler.default_tune if tune is None else tune
    rngs, thin = get_random_generator(random_seed).spawn(chains), 1
    while True:
        posterior, stats = run_chains(sampler, rngs, tune * thin, draws * thin, cores, progressbar)
        attrs = {
            "sampling_time": time.perf_counter() - started,
            "tuning_steps": tune * thin,
            "thinning": thin,
        }
        trace = build_trace(model, thinned(posterior, thin), thinned(stats, thin), attrs)
        may_go_on = longer and thin < sampler.most_thinning
        judged = may_go_on or compute_convergence_checks
        faults = convergence_faults(sampler.monitored(trace["posterior"].to_dataset())) if judged else []
        if not (may_go_on and faults):
            break
        thin *= 3
    if compute_convergence_checks:
        warn_of_faults(faults, trace)
    add_deterministics(model, trace)
    return trace


def _sample_in_pymc(model: pm.Model, checks: bool, **options: Any) -> xr.DataTree:
    # PyMC writes into dicts such as `nuts`, which are the caller's.
    options = {name: dict(value) if type(value) is dict else value for name, value in options.items()}
    with blas_shared_by(1 if "blas_cores" in options else options["cores"]):
        trace = pm.sample(model=model, compute_convergence_checks=checks, **options)
    # PyMC checks the chains of every sampler but nutpie.
    if checks and isinstance(trace, xr.DataTree):
        posterior = trace["posterior"].to_dataset()
        if posterior.attrs.get("inference_library") == "nutpie":
            free = [rv.name for rv in model.free_RVs if rv.name in posterior]
            warn_if_unconverged(posterior[free] if free else posterior, trace)
    return trace
