"""The builders' log densities: equal to plain PyMC's, with no work on the data left in them."""

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile import SharedVariable
from pytensor.graph import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import Max

from benchmarks.combination import by_hand
from benchmarks.combination.builder import OVER, rivals
from bmc_ppl import inference, models
from bmc_ppl.models._core.gradients import StopGradient
from bmc_ppl.models._core.symbolic import UNCOMPILED
from bmc_ppl.models._core.totals import Pointwise
from tests.monte_carlo import assert_mean
from tests.pools import build, draw

EVERY_OPTION = ("mask", "row_weights", "varying")
OLD, NEW = (by_hand.problem("linear", rows, members=3, seed=rows) for rows in (20, 30))
NEW_DATA = {"w_probabilities": NEW["predictions"], "w_y": NEW["y"]}
POINT = {"w_simplex__": np.array([0.4, -0.7])}


def model_of(add):
    with pm.Model() as model:
        add()
    return model


def evaluate(model, outputs, point):
    return model.compile_fn(outputs, inputs=model.value_vars, on_unused_input="ignore", mode=UNCOMPILED)(
        point
    )


def compiled(model):
    return model.compile_logp(mode=UNCOMPILED)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((pool, options) for pool in by_hand.POOLS for options in ((), EVERY_OPTION)),
        ("geometric", ("mask",)),
        *((name, ()) for name in ("mixture", *OVER)),
    ],
    ids=str,
)
def test_the_density_is_the_one_written_by_hand(name, options):
    theirs, ours = map(model_of, rivals(name, options, 15))
    rng, start = np.random.default_rng(0), theirs.initial_point()
    point = {
        key: rng.normal(size=x.shape) if x.dtype == float else rng.integers(1, 4, x.shape)
        for key, x in start.items()
    }
    [expected] = evaluate(theirs, [theirs.datalogp], point)
    total, rows = evaluate(ours, [ours.datalogp, *ours.logp(ours.observed_RVs, sum=False)], point)
    assert total == pytest.approx(rows.sum())
    # Our noise has a floor, of a millionth of the outcome's spread.
    assert total == pytest.approx(expected, rel=1e-4 if name in ("normal", "student") else 1e-10)


@pytest.mark.parametrize("pool", by_hand.POOLS)
def test_a_gradient_reads_only_precomputed_tables(pool):
    model = build(**by_hand.problem(pool, 15, EVERY_OPTION))
    density = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])  # as nutpie does
    assert not any(isinstance(x.owner and x.owner.op, Pointwise) for x in ancestors([density]))
    gradient = pt.grad(density, model.value_vars)
    graph = list(ancestors(gradient))
    tables = {x.name for x in graph if isinstance(x, SharedVariable) and x.ndim > 1} - {"w_x_input"}
    assert tables
    assert all(name.startswith("precomputed") for name in tables)
    maxima = {x for x in graph if isinstance(x.owner and x.owner.op, Max)}
    stopped = [x for x in graph if isinstance(x.owner and x.owner.op, StopGradient)]
    assert maxima
    assert maxima.isdisjoint(ancestors(gradient, blockers=stopped))


def test_the_weights_have_pymcs_own_coordinates_and_gradient():
    concentration = np.array([0.5, 1.0, 3.0])
    ours = build(np.zeros((1, 3)), concentration=concentration)
    theirs = model_of(lambda: pm.Dirichlet("w", concentration))
    results = []
    for model in (ours, theirs):
        density = rewrite_pregrad(model.logp())
        outputs = [density, *pt.grad(density, model.value_vars)]
        points = (POINT, {"w_simplex__": np.array([300.0, -200.0])})
        results.append([np.hstack(evaluate(model, outputs, point)) for point in points])
    np.testing.assert_allclose(*results)


def test_a_compiled_density_follows_new_data_through_pickling():
    model, expected = build(**OLD), compiled(build(**NEW))(POINT)
    density = compiled(model)
    before = density(POINT)
    twin, its_density = cloudpickle.loads(cloudpickle.dumps((model, density)))
    pm.set_data(NEW_DATA, model=twin)
    assert (density(POINT), its_density(POINT)) == (before, expected)
    pm.set_data(NEW_DATA, model=model)
    # Compiled C reads this list directly.
    assert (3, 30) in [np.shape(variable.container.storage[0]) for variable in density.f.get_shared()]
    assert density(POINT) == expected != before
    model["w_y"].get_value(borrow=True)[:] = 0
    assert compiled(model)(POINT) == compiled(build(NEW["predictions"], 0 * NEW["y"]))(POINT)


def test_copies_follow_their_own_data():
    model, expected = build(**OLD), compiled(build(**NEW))(POINT)
    density, copy, frozen = compiled(model), model.copy(), freeze_dims_and_data(model)
    before, its_density = density(POINT), compiled(copy)
    pm.set_data(NEW_DATA, model=copy)
    assert (density(POINT), its_density(POINT)) == (before, expected)
    assert compiled(frozen)(POINT) == pytest.approx(before)
    reversed_members = {**OLD, "predictions": OLD["predictions"][:, ::-1]}
    edited = pm.do(model, {"w_probabilities": reversed_members["predictions"]})
    assert compiled(edited)(POINT) == pytest.approx(compiled(build(**reversed_members))(POINT))
    bagged = inference.bagged(model)
    its_density = compiled(bagged)
    pm.set_data(NEW_DATA, model=bagged)
    terms = [bagged["w"], bagged["w_observed"]]
    counted = bagged.compile_logp(terms, mode=UNCOMPILED)({**POINT, "row_counts": np.ones(30)})
    assert counted == pytest.approx(expected)


def test_new_zeros_mask_a_member_or_stop_a_function_compiled_without_them():
    mask = np.arange(60).reshape(20, 3) % 4 > 0
    model = build(**OLD)
    stale = compiled(model)
    pm.set_data({"w_probabilities": OLD["predictions"] * mask[..., None]}, model=model)
    assert compiled(model)(POINT) == pytest.approx(compiled(build(**OLD, mask=mask))(POINT))
    with pytest.raises(ValueError, match="Compile it again"):
        stale(POINT)


def test_the_users_own_work_on_data_is_precomputed_stably():
    with pm.Model() as model:
        logits = pm.Data("logits", [[-900.0, -901.0, -902.0]])
        models.combination("w", pt.log(pt.sigmoid(logits)))
    assert compiled(model)(POINT) == pytest.approx(compiled(build(logits.get_value()))(POINT))


@pytest.mark.parametrize("sampler", ["nutpie", "numpyro"])
def test_other_samplers_agree_with_the_kernel(sampler):
    model = build(**OLD)
    trace = pm.sample(1000, tune=300, chains=1, nuts_sampler=sampler, model=model, random_seed=0, quiet=True)
    assert_mean(trace.posterior["w"], draw(model, draws=20_000).posterior["w"].mean(["chain", "draw"]).values)


def test_find_map_and_advi_find_what_they_find_by_hand():
    found, options = [], {"progressbar": False, "compile_kwargs": {"mode": UNCOMPILED}}
    for add in (lambda: by_hand.combination(**OLD), lambda: models.combination("w", **OLD)):
        with model_of(add):
            mode = pm.find_MAP(return_inferencedata=True, jitter=False, **options).posterior["w"]
            fit = pm.fit(20, random_seed=0, **options)
        found.append(np.r_[mode.values.ravel(), fit.params[0].get_value()])
    np.testing.assert_allclose(*found, atol=1e-4)
