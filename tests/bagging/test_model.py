import numpy as np
import nutpie
import pymc as pm
import pytest
from scipy import stats

from bmc_ppl.inference import bagged, sample

Y = np.random.default_rng(0).normal(size=(5, 3))
COUNTS = np.array([2.0, 0.0, 1.0, 0.5, 1.5])
COORDS = {"row": range(5), "column": range(3)}


def likelihood(model, counts=COUNTS, mu=0.3):
    """The observed variables' log density, evaluated without compiling."""
    point = {"mu": np.array(mu), "row_counts": counts}
    return model.compile_fn(
        model.observedlogp, inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )(point)


def model_of(observe):
    with pm.Model(coords=COORDS) as model:
        observe(pm.Normal("mu"))
    return model


def two(mu, first=None, second=None, rows=5):
    pm.Normal("a", mu, observed=Y[:, 0], dims=first)
    pm.Normal("b", mu, observed=Y[:rows, 1], dims=second)


def mixed(mu):
    pm.Normal("a", mu, observed=Y[:, 0], dims="row")
    pm.Normal("b", mu, observed=Y.T, dims=("column", "row"))


def summed(mu):
    pm.CustomDist("y", mu, logp=lambda value, mu: -((value - mu) ** 2).sum(), observed=Y[:, 0])


def with_potential(mu):
    pm.Normal("y", mu, observed=Y[:, 0])
    pm.Potential("extra", -(mu**2))


TERMS = stats.norm.logpdf(Y, 0.3)
WEIGHTED = {
    "vector": (lambda mu: pm.Normal("y", mu, observed=Y[:, 0]), {}, TERMS[:, 0]),
    "column": (lambda mu: pm.Normal("y", mu, observed=Y[:, :1]), {}, TERMS[:, 0]),
    "named rows": (lambda mu: pm.Normal("y", mu, observed=Y, dims=("row", "column")), {"dim": "row"}, TERMS),
    "rows last": (lambda mu: pm.Normal("y", mu, observed=Y.T), {"dim": 1}, TERMS),
    "multivariate": (lambda mu: pm.MvNormal("y", mu * np.ones(3), np.eye(3), observed=Y), {}, TERMS),
    "shared dimension": (mixed, {}, TERMS[:, [0, 0, 1, 2]]),
    "shared axis": (two, {"dim": 0}, TERMS[:, :2]),
    "prior potential": (with_potential, {"fixed": ["extra"]}, TERMS[:, 0]),
    "censored": (
        lambda mu: pm.Censored("y", pm.Normal.dist(mu), None, 0, observed=np.minimum(Y[:, 0], 0)),
        {},
        np.where(Y[:, 0] > 0, stats.norm.logsf(0, 0.3), TERMS[:, 0]),
    ),
}


@pytest.mark.parametrize(("observe", "options", "terms"), WEIGHTED.values(), ids=WEIGHTED)
def test_each_rows_log_likelihood_is_multiplied_by_its_count(observe, options, terms):
    assert likelihood(bagged(model_of(observe), **options)) == pytest.approx((COUNTS @ terms).sum())


def test_a_fixed_variable_counts_once():
    model = bagged(model_of(lambda mu: two(mu, rows=3)), fixed=["b"])
    assert likelihood(model) == pytest.approx(COUNTS @ TERMS[:, 0] + TERMS[:3, 1].sum())


def test_a_row_that_is_left_out_may_be_impossible():
    model = bagged(model_of(lambda mu: pm.Uniform("y", mu - 1, mu + 1, observed=[0, 9, 0, 0, 0])))
    assert likelihood(model) == pytest.approx(5 * np.log(0.5))


REFUSED = {
    "matrix": (lambda mu: pm.Normal("y", mu, observed=Y), {}, "ambiguous"),
    "named matrix": (lambda mu: pm.Normal("y", mu, observed=Y, dims=("row", "column")), {}, "ambiguous"),
    "equal lengths": (two, {}, "ambiguous"),
    "unequal lengths": (lambda mu: two(mu, rows=3), {"dim": 0}, "different numbers of rows"),
    "other rows": (lambda mu: two(mu, "row", "column", 3), {"dim": "row"}, "'b' has terms along"),
    "support": (lambda mu: pm.MvNormal("y", mu * np.ones(3), np.eye(3), observed=Y), {"dim": 1}, "along"),
    "one vector": (lambda mu: pm.MvNormal("y", mu * np.ones(3), np.eye(3), observed=Y[0]), {}, "per-row"),
    "series": (lambda mu: pm.AR("y", [mu], init_dist=pm.Normal.dist(), observed=Y[:, 0]), {}, "per-row"),
    "summed": (summed, {}, "per-row"),
    "potential": (with_potential, {}, "Potential 'extra'"),
    "no data": (lambda mu: None, {}, "no observed variable"),
    "unknown name": (two, {"fixed": ["c"]}, "'c'"),
    "minibatch": (
        lambda mu: pm.Normal("y", mu, observed=pm.Minibatch(Y[:, 0], batch_size=2)),
        {},
        "minibatch",
    ),
    "imputed": (lambda mu: pm.Normal("y", mu, observed=np.where(Y > 1, np.nan, Y)), {}, "missing values"),
    "groups": (lambda mu: pm.Normal("y", mu, observed=Y[:, 0]), {"groups": [1, 2]}, "2 labels"),
}


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(("observe", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_rows_are_never_guessed(observe, options, message):
    model = model_of(observe)
    with pytest.raises(ValueError, match=message):
        bagged(model, **options)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_a_vector_with_gaps_resamples_its_observed_rows():
    model = bagged(model_of(lambda mu: pm.Normal("y", mu, observed=[0.1, np.nan, 0.4, 0.2])))
    assert model.initial_point()["row_counts"].shape == (3,)


@pytest.fixture
def model():
    with pm.Model("outer") as model:
        mu = pm.Normal("mu", initval=0.7)
        with pm.Model("inner"):
            pm.Normal("y", mu, observed=pm.Data("data", Y[:, 0]))
    return model


def test_the_copy_keeps_names_and_initial_values_and_has_its_own_data(model):
    names = list(model.named_vars)
    copy = bagged(model)
    pm.set_data({"outer::inner::data": np.zeros(8)}, copy)
    point = copy.initial_point()
    assert point["outer::mu"] == 0.7
    np.testing.assert_array_equal(point["row_counts"], np.ones(8))
    assert list(model.named_vars) == names
    assert model.initial_point() == {"outer::mu": 0.7}
    np.testing.assert_array_equal(model["outer::inner::data"].get_value(), Y[:, 0])


def test_a_model_is_bagged_once(model):
    with pytest.raises(ValueError, match="already bagged"):
        bagged(bagged(model))


WITHOUT_THE_STEP = {
    "pm.sample": pm.sample,
    "inference.sample": sample,
    "nutpie": lambda: pm.sample(nuts_sampler="nutpie"),
    "nutpie itself": lambda: nutpie.compile_pymc_model(pm.modelcontext(None)),
    "NUTS": pm.NUTS,
    "Slice": lambda: pm.sample(step=pm.Slice(compile_kwargs={"mode": "FAST_COMPILE"}), cores=1, quiet=True),
}


@pytest.mark.parametrize("run", WITHOUT_THE_STEP.values(), ids=WITHOUT_THE_STEP)
def test_no_sampler_may_infer_the_counts(model, run):
    with bagged(model), pytest.raises(ValueError, match="never inferred"):
        run()
