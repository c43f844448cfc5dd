"""The sampler of varying weights against the model's density, exact answers, NUTS and calibration."""

import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import linalg, stats
from scipy.special import softmax

from benchmarks.combination.gates import gated_members, worst_ess
from bmc_ppl import models
from bmc_ppl.inference._combination import recognise
from bmc_ppl.inference._combination.gate_chain import GateChain
from bmc_ppl.inference._combination.gate_density import log_density
from bmc_ppl.models import Varying
from tests.monte_carlo import assert_mean, assert_same_moments
from tests.pools import assert_lp_is_the_models, build, draw, problems, random_mask


def covariates(rows, groups=3):
    """Every effect, with gaps, and a second grouping that crosses the first."""
    table = gated_members(rows, 2, groups=groups)[1].table.assign(odd=np.arange(rows) % 2 == 1)
    table.loc[1, ["x", "z", "site"]] = None
    return Varying(table, {"z": "smooth"})


@pytest.mark.parametrize("name", problems())
def test_the_compiled_density_is_the_models_own(name):
    assert_lp_is_the_models(build(**problems(rows=300)[name], varying=covariates(300, groups=30)))


@pytest.mark.parametrize(
    ("name", "members", "groups", "coupled"),
    [
        ("density", 3, 40, True),
        ("sharpened", 4, 2, False),
        ("student", 4, 300, False),
        ("normal", 20, 3, False),
    ],
)
def test_coordinates_have_the_right_gradient_and_volume(name, members, groups, coupled):
    """With the test above, this shows that chains run on the model's posterior in any coordinates."""
    sampler = recognise(build(**problems(400, members)[name], varying=covariates(400, groups)))
    gate, rng, free = sampler.gate, np.random.default_rng(0), sampler.prior.scale > 0
    problem = gate, sampler.design, sampler.rows, sampler.prior, sampler.parameter_covariance
    chain = GateChain(*problem, gate.start(*sampler.start, rng), rng, tune=60)
    for _ in range(60):
        chain.step()
    coordinates, zero_sum = chain.coordinates, linalg.helmert(members).T
    assert bool(len(coordinates.coupling)) == coupled

    def unconstrained(position):
        state, _ = coordinates.state(position)
        standard = state.table / gate.line_sds(state.scales)[:, None]
        return np.r_[np.log(state.scales), state.parameters[free], (standard @ zero_sum).ravel()]

    def differences(function, at):
        return np.array([function(at + step) - function(at - step) for step in 1e-5 * np.eye(len(at))]) / 2e-5

    gaps = []
    for position in chain.position + rng.standard_normal((2, len(chain.position))):
        state, log_prior = coordinates.state(position)
        np.testing.assert_allclose(coordinates.position(state), position, atol=1e-7)
        slopes = differences(lambda at: log_density(at, coordinates.packed, sampler.rows)[0], position)
        np.testing.assert_allclose(
            log_density(position, coordinates.packed, sampler.rows)[1:], slopes, atol=1e-5, rtol=1e-5
        )
        volume = np.linalg.slogdet(differences(unconstrained, position))[1]
        gaps.append(
            gate.log_prior(state) + sampler.prior.of_parameters(state.parameters[None]) + volume - log_prior
        )
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-5)


def test_every_effect_agrees_with_nuts():
    log_densities, varying = gated_members(60, 3, groups=3)
    model = build(log_densities, concentration=0.7, varying=varying)
    options = {"tune": 300, "chains": 2, "cores": 1, "target_accept": 0.9, "random_seed": 0, "quiet": True}
    free = [variable.name for variable in model.free_RVs]
    nuts = pm.sample(1000, model=model, nuts_sampler="nutpie", var_names=free, **options).posterior
    ours = draw(model).posterior
    for name in free:
        assert_same_moments(ours[name], nuts[name])
    np.testing.assert_allclose(ours["w_site_effect"], ours["w_site_standard"] * ours["w_site_scale"])


@pytest.mark.parametrize(("rows", "concentration", "masked"), [(2, 1.0, False), (60, 0.5, True)])
def test_simulation_based_calibration(rows, concentration, masked):
    rng, varying = np.random.default_rng(0), covariates(rows)
    probabilities = rng.dirichlet(np.full(3, 0.3), (rows, 3)) * 0.97 + 0.01
    mask = random_mask(rng, rows, 3) | (not masked)
    options = {"mask": mask, "concentration": concentration, "varying": varying}
    model, inputs, ranks = (
        build(probabilities, np.zeros(rows, int), **options),
        varying.data("w", varying.table),
        [],
    )
    for _ in range(40):
        truth = {"w": rng.dirichlet(np.full(3, concentration))}
        for term in varying.terms:
            scale = (
                2.0 if term.effect == "linear" else abs(rng.normal(0, 2 if term.effect == "smooth" else 1))
            )
            normal = scale * rng.standard_normal((len(term.labels), 3))
            truth |= {
                f"w_{term.column}_scale": scale,
                f"w_{term.column}_effect": normal - normal.mean(1)[:, None],
            }
        effects = [truth[f"w_{term.column}_effect"] for term in varying.terms]
        shares = varying.row_weights(np, truth["w"], list(inputs.values()), effects) * mask
        pooled = np.einsum("rm,rmc->rc", shares / shares.sum(1)[:, None], probabilities)
        pm.set_data({"w_y": rng.multinomial(1, pooled).argmax(1)}, model=model)
        blocks = recognise(model).chain(rng, tune=80, draws=60)
        drawn = [block.posterior for block in blocks if block.posterior]
        below = [np.concatenate([x[name] for x in drawn]) < truth[name] for name in truth if name in drawn[0]]
        ranks.append(np.hstack([values.mean(0).ravel() for values in below]))
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.01 / len(ranks[0])


@pytest.mark.parametrize(("concentration", "counts"), [(0.1, 1.0), (3.0, 0.0)])
def test_rows_that_say_nothing_leave_the_prior(concentration, counts):
    options = {"concentration": concentration, "row_weights": np.full(3, counts)}
    posterior = draw(build(np.zeros((3, 3)), varying=covariates(3), **options)).posterior
    assert_mean(posterior["w"] < stats.beta.ppf(0.2, concentration, 2 * concentration), 0.2)
    assert_mean(posterior["w_z_scale"] < stats.halfnorm.ppf(0.1, scale=2), 0.1)
    assert_mean(posterior["w_site_scale"] ** 2, 1)
    assert_mean(posterior["w_x_effect"] ** 2, 4 * 2 / 3)


@pytest.mark.parametrize(("groups", "size", "spread"), [(2, 1500, 0.0), (5, 400, 1.0), (1000, 2, 0.7)])
def test_funnels_match_quadrature(groups, size, spread):
    """Two members own their rows, so each group is a binomial with a normal logit."""
    rng = np.random.default_rng(0)
    wins = rng.binomial(size, 1 / (1 + np.exp(-0.3 - spread * rng.standard_normal(groups))))
    counts = np.c_[wins, size - wins].ravel()
    owned = np.tile([[0, -np.inf], [-np.inf, 0]], (groups, 1))
    varying = {"site": np.arange(groups).repeat(2).astype(str)}
    trace = draw(
        build(owned, row_weights=counts, varying=varying), draws=150 if groups > 5 else 1000, tune=200
    )

    logits, scales = np.linspace(-6, 6, 1201), np.arange(0.005, 3.5, 0.01)
    distinct, repeats = np.unique(wins, return_counts=True)
    likelihood = stats.binom.pmf(distinct[:, None], size, 1 / (1 + np.exp(-logits)))
    spectra, frequencies = np.fft.rfft(likelihood, 4096), 2 * np.pi * np.fft.rfftfreq(4096, 0.01)
    # The difference of two effects that sum to zero has the variance 2 scale**2.
    smoothed = np.fft.irfft(spectra * np.exp(-((scales[:, None, None] * frequencies) ** 2)))[..., :1201]
    mass = softmax(
        repeats @ np.log(smoothed.clip(min=1e-300)) + stats.logistic.logpdf(logits) - scales[:, None] ** 2 / 2
    )
    assert_mean(trace.posterior["w_site_scale"], mass.sum(1) @ scales)
    assert_mean(trace.posterior["w"][..., 0], mass.sum(0) @ (1 / (1 + np.exp(-logits))))
    assert not trace.sample_stats["diverging"].any()


def test_an_effective_draw_takes_few_passes_over_the_rows():
    """nutpie takes about 50."""
    log_densities, varying = gated_members(3000, 5)
    model = build(log_densities, varying=varying)
    trace = draw(model, draws=500, chains=1)
    monitored = recognise(model).monitored(trace.posterior.to_dataset())
    assert list(monitored) == ["w", "w_z_scale", "w_site_scale", "w_x_effect", "w_z_effect", "w_site_effect"]
    assert trace.sample_stats["n_steps"].sum() / worst_ess(monitored) < 20


def test_nothing_is_compiled_and_any_number_of_cores_gives_the_same_draws(monkeypatch):
    monkeypatch.setattr("pytensor.link.basic.JITLinker.make_all", None)
    with pm.Model() as model, pm.Model("inner"):
        models.combination("w", **problems()["student"], varying=covariates(60))
    one, two = (draw(model, draws=20, tune=50, cores=cores).posterior for cores in (1, 2))
    assert set(one) == {variable.name for variable in model.unobserved_RVs}
    assert one.to_dataset().equals(two.to_dataset())


def test_chains_leave_a_lazily_imported_jax_alone(monkeypatch):
    """Some SciPy functions look into it, and two threads that start its import at once crash."""
    model = build(**problems()["student"], varying=covariates(60))
    sampler = recognise(model)
    monkeypatch.setitem(sys.modules, "jax", object())
    for module in [module for name, module in sys.modules.items() if name.endswith("common._helpers")]:
        for function in vars(module).values():
            getattr(function, "cache_clear", lambda: None)()
    assert sum(block.iterations for block in sampler.chain(np.random.default_rng(0), 100, 5)) == 105


def test_copies_are_read_from_their_graphs_and_edits_are_never_ignored():
    model = build(**problems()["geometric"], varying=covariates(60))
    for same in (
        model.copy(),
        pm.model.transform.freeze_dims_and_data(model),
        pm.do(model, {"w_sharpness": 3.0}),
    ):
        assert "w_z_effect" in assert_lp_is_the_models(same).posterior
    assert recognise(pm.do(model, {"w_z_scale": 1.0})) is None
    assert recognise(pm.do(model, {"w_z_effect": pt.tanh(model["w_z_standard"])})) is None
    assert (
        recognise(pm.do(model, {"w_x_input": model["w_x_input"].get_value() * model["w_sharpness"]})) is None
    )
    assert recognise(pm.observe(model, {"w_site_scale": 1.0})) is None
    assert (
        recognise(
            pm.model.transform.change_value_transforms(
                model, {"w_z_scale": pm.distributions.transforms.Interval(1, 2)}
            )
        )
        is None
    )
    with model:
        pm.Potential("extra", model["w_x_effect"][0, 0])
    assert recognise(model) is None


def test_new_covariates_are_read_and_checked():
    model = build(np.zeros((60, 3)), varying=(varying := covariates(60)))
    new = varying.data("w", varying.table[:9].assign(site=["new", *["1"] * 8]))
    pm.set_data({"w_log_density": gated_members(9, 3)[0], **new}, model=model)
    assert_lp_is_the_models(model)
    for name, values, message in [
        ("w_site_input", np.full(9, 3), "group positions under 3"),
        ("w_x_input", np.full((9, 1), np.inf), "finite numbers"),
        ("w_x_input", np.zeros((5, 1)), "9 rows, but `w_x_input` has 5"),
    ]:
        model[name].set_value(values.astype(model[name].dtype))
        with pytest.raises(ValueError, match=message):
            recognise(model)
        model[name].set_value(new[name].astype(model[name].dtype))


def test_single_precision_models_are_sampled():
    with pytensor.config.change_flags(floatX="float32"):
        assert_lp_is_the_models(build(**problems()["student"], varying=covariates(60)), tolerance=1e-2)
