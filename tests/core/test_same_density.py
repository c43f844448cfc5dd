"""Wherever a kernel takes a model, its density is the model's up to a constant, as are its deterministics."""

import numpy as np
import pytensor
import pytest
from pytensor.compile import Mode
from scipy import stats

from bmc_ppl import inference
from bmc_ppl.inference._bcmac.collapsed import moments_along
from bmc_ppl.inference._bcmac.sampler import CollapsedSampler, ExactSampler
from bmc_ppl.inference._bcmac.scale_kernel import _log_density
from bmc_ppl.inference._network.problem import curves
from bmc_ppl.inference._network.sampler import NetworkSampler
from bmc_ppl.inference._sample import find_sampler
from tests.core.small_models import KINDS, small_model

SEEDS = range(32)
# Without rewrites, which take longer than these models' arithmetic.
PLAIN = Mode("py", "minimum_compile").including("inline_ofg_expansion")


def exact(sampler, draw):
    return stats.multivariate_normal(sampler.posterior.mean, sampler.posterior.covariance()).logpdf(
        draw[sampler.name]
    )


def collapsed(sampler, draw):
    """The scales' marginal density, times the weights' along and across the informed directions."""
    own, spectrum = sampler.collapsed, sampler.collapsed.spectrum
    scales = np.array([draw.get(sampler.scales.get(place), 1.0) for place in range(2)])
    mean, variance = moments_along(own.values, own.fitted, scales[None])
    standard = (draw[sampler.name] - own.mean) / spectrum.root
    along = standard @ spectrum.vectors
    across = -(standard @ standard - along @ along) / scales[0] ** 2 / 2
    across -= (len(standard) - len(along)) * np.log(scales[0])
    marginal = _log_density(np.log(scales), sampler.priors, *own.sums)
    return marginal + stats.norm(mean, np.sqrt(variance)).logpdf(along).sum() + across


def network(sampler, draw):
    problem, (hidden, output, *variance) = sampler.problem, (draw[name] for name in sampler.names)
    (y, counts, precision, nu), (shape, scale) = problem.by_row, problem.variance_prior
    noise = variance[0] / problem.y_scaling[1] ** 2 if variance else 1.0
    curve = curves(problem.x, hidden, output, np.array([0.0, 1.0]))
    rows = stats.t(nu, curve, np.sqrt(noise / precision)).logpdf(y)
    weights = (problem.hidden_precision * hidden**2).sum() + problem.output_precision @ output**2
    return counts @ rows - weights / 2 - shape * np.log(noise) - scale / noise


# The other kernels report their density as `lp`.
DENSITIES = {ExactSampler: exact, CollapsedSampler: collapsed, NetworkSampler: network}


def by_pymc(model):
    """A function from a draw of the free variables to the log density and the deterministics."""
    inputs = [variable.type() for variable in model.free_RVs]
    values = []
    for variable, value in zip(model.free_RVs, inputs, strict=True):
        transform = model.rvs_to_transforms[variable]
        values.append(value if transform is None else transform.forward(value, *variable.owner.inputs))
    outputs = [model.logp(), *model.replace_rvs_by_values(model.deterministics)]
    transformed = pytensor.function(inputs, values, mode=PLAIN)
    evaluate = pytensor.function(model.value_vars, outputs, mode=PLAIN, on_unused_input="ignore")
    return lambda draw: evaluate(*transformed(*(draw[variable.name] for variable in model.free_RVs)))


@pytest.fixture(scope="module")
def taken():
    found = {seed: (model := small_model(seed), find_sampler(model)) for seed in SEEDS}
    return {seed: pair for seed, pair in found.items() if pair[1] is not None}


def test_kernels_take_most_models_of_every_kind(taken):
    assert len(taken) > len(SEEDS) * 2 / 3 and {KINDS[seed % len(KINDS)] for seed in taken} == set(KINDS)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernels_density_and_deterministics_are_pymcs(seed, taken):
    if seed not in taken:
        pytest.skip("No kernel takes this model.")
    model, sampler = taken[seed]
    with pytensor.config.change_flags(mode=PLAIN):
        options = {"progressbar": False, "compute_convergence_checks": False}
        trace = inference.sample(model, draws=6, tune=20, chains=1, random_seed=seed, **options)
    evaluate, differences = by_pymc(model), []
    for number in range(6):
        draw = {name: values[0, number].to_numpy() for name, values in trace.posterior.data_vars.items()}
        logp, *deterministics = evaluate(draw)
        for variable, value in zip(model.deterministics, deterministics, strict=True):
            np.testing.assert_allclose(draw[variable.name], value, rtol=1e-8, atol=1e-10)
        own = DENSITIES.get(type(sampler))
        differences.append(logp - (own(sampler, draw) if own else trace.sample_stats["lp"][0, number].item()))
    assert np.ptp(differences) < 1e-4
