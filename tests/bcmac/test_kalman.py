import tracemalloc

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.sparse import csr_array

from benchmarks.bcmac.peers import printed_equations
from bmc_ppl.inference._bcmac.evidence import maximise_evidence
from bmc_ppl.inference._bcmac.kalman import kalman_update
from bmc_ppl.inference._bcmac.summary import Summary, gram, row_variances


def problem(rows, size, seed, rank=None):
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(rows, size)) * (rng.random((rows, size)) < rng.choice([0.1, 0.9]))
    root = rng.normal(size=(size, size)) * (np.arange(size) < (rank or size))
    return rng.normal(size=size), root, basis, rng.normal(size=rows), rng.uniform(0.05, 2, rows)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("prior", ["full", "singular", "diagonal"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(("rows", "size"), [(40, 12), (5, 12), (12, 12)])
def test_both_forms_equal_the_printed_equations(rows, size, form, prior, seed):
    mean, root, basis, y, noise = problem(rows, size, seed, rank=4 if prior == "singular" else None)
    root = np.abs(root[0]) if prior == "diagonal" else root
    covariance = np.diag(root**2) if prior == "diagonal" else root @ root.T
    expected_mean, expected_covariance = printed_equations(mean, covariance, basis, y, noise)
    posterior = kalman_update(mean, root, form(basis), y, 1 / noise)
    np.testing.assert_allclose(posterior.mean, expected_mean, rtol=0, atol=1e-8)
    np.testing.assert_allclose(posterior.covariance(), expected_covariance, rtol=0, atol=1e-8)


@pytest.mark.parametrize("rows", [3, 30])
def test_draws_have_the_posterior_mean_and_covariance(rows):
    mean, root, basis, y, noise = problem(rows, 6, seed=1)
    posterior = kalman_update(mean, root, basis, y, 1 / noise)
    draws = posterior.draw(np.random.default_rng(0), 40_000)
    white = np.linalg.solve(np.linalg.cholesky(posterior.covariance()), (draws - posterior.mean).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=4 / 200)
    np.testing.assert_allclose(np.cov(white), np.eye(6), atol=6 / 200)


@pytest.mark.parametrize(("rows", "size"), [(20_000, 5), (5, 20_000)])
def test_the_larger_square_matrix_is_never_formed(rows, size):
    basis = np.random.default_rng(0).normal(size=(rows, size))
    tracemalloc.start()
    kalman_update(np.zeros(size), np.ones(size), basis, np.ones(rows), np.ones(rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * basis.nbytes


def test_a_singular_basis_with_almost_no_noise_interpolates():
    basis = np.random.default_rng(0).integers(2, size=(500, 4)).astype(float)[:, [0, 1, 2, 3, 0, 1]]
    y = basis @ np.arange(6.0)
    posterior = kalman_update(np.zeros(6), np.ones(6), basis, y, np.full(500, 1e24))
    np.testing.assert_allclose(basis @ posterior.mean, y, atol=1e-8)


def test_sparse_sums_allow_a_column_twice_in_a_row():
    rng = np.random.default_rng(0)
    basis = csr_array((rng.random(600), rng.integers(30, size=600), np.arange(0, 601, 3)), (200, 30))
    plain, weights, matrix = basis.toarray(), rng.random(200), np.cov(rng.random((30, 50)))
    np.testing.assert_allclose(gram(basis, weights), plain.T * weights @ plain)
    np.testing.assert_allclose(row_variances(basis, matrix), np.diag(plain @ matrix @ plain.T))


def test_the_evidence_reaches_the_maximum_of_the_dense_marginal_likelihood():
    rng = np.random.default_rng(0)
    basis, groups = rng.normal(size=(60, 20)), np.repeat([0, 1], 10)
    y = basis @ rng.normal(0, np.array([2, 0.3])[groups]) + rng.normal(0, 0.5, 60)

    def dense(log_variances):
        variances = np.exp(log_variances)
        covariance = basis * variances[groups] @ basis.T + variances[2] * np.eye(60)
        return stats.multivariate_normal(cov=covariance).logpdf(y)

    evidence = maximise_evidence(Summary.of(basis, y, np.ones(60)), groups, tolerance=1e-9)
    found = np.log([*evidence.variances, evidence.noise])
    assert evidence.log_likelihood == pytest.approx(dense(found), abs=1e-7)
    np.testing.assert_allclose(found, optimize.minimize(lambda v: -dense(v), np.zeros(3)).x, atol=1e-3)
