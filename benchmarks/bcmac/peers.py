"""The plain ways to fit a BCMAC, and the Gaussian process, to compare with."""

import numpy as np
from scipy import linalg, sparse
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel


def printed_equations(mean, covariance, basis, y, noise):
    """Equations 10 to 12 of Monteith et al. (2011), with a noise variance for each row."""
    gain = covariance @ basis.T @ np.linalg.inv(basis @ covariance @ basis.T + np.diag(noise))
    return mean + gain @ (y - basis @ mean), (np.eye(len(mean)) - gain @ basis) @ covariance


def numpy_basis(X, layers, tiles):
    """The association matrix for two inputs, with the offsets of `Tiling` when there are five layers."""
    low = X.min(axis=0)
    place = (X - low) / (X.max(axis=0) - low) * (tiles - 1 + 1 / layers) * (1 - 1e-12)
    columns = np.empty((len(X), layers), np.int32)
    for layer in range(layers):
        cell = (place + np.array([layer, 2 * layer % layers]) / layers).astype(np.int32)
        columns[:, layer] = (layer * tiles + cell[:, 0]) * tiles + cell[:, 1]
    starts = np.arange(0, columns.size + 1, layers)
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (len(X), layers * tiles**2))


def precision_form(basis, y, variance, noise):
    """The posterior's mean and covariance, for given variances."""
    covariance = linalg.inv((basis.T @ basis).toarray() / noise + np.eye(basis.shape[1]) / variance)
    return covariance @ (basis.T @ y) / noise, covariance


def gaussian_process(X, y, tuning_rows=None):
    """An RBF plus white noise, conditioned on all rows, with the kernel optimised on the first few or all."""
    kernel = ConstantKernel() * RBF(np.full(X.shape[1], 0.2)) + WhiteKernel(0.1)
    tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(X[:tuning_rows], y[:tuning_rows])
    if len(tuned.X_train_) == len(X):
        return tuned
    return GaussianProcessRegressor(tuned.kernel_, normalize_y=True, optimizer=None).fit(X, y)
