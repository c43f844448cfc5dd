"""All that a linear-Gaussian model needs to know of its rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.sparse import csr_array

type Basis = NDArray | csr_array

# Above this share of non-zero entries, BLAS on dense blocks beats scattered additions.
DENSE_SHARE = 1 / 7
DENSE_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class LikelihoodData:
    """One likelihood's numbers: ``y ~ N(slope * (basis @ weights), sigma)``, each row ``counts`` times."""

    y: NDArray
    slope: NDArray
    sigma: NDArray
    counts: NDArray

    def precisions(self) -> tuple[float, NDArray]:
        """Each row's precision for ``basis @ weights``, as a level and proportions that outlast it."""
        factor = self.slope / self.sigma
        level = np.abs(factor).max(initial=0.0) or 1.0
        return level**2, self.counts * (factor / level) ** 2


@dataclass(frozen=True, eq=False)
class Summary:
    """H'WH, H'Wy, y'Wy and the number of rows, for basis H, targets y and diagonal row weights W."""

    gram: NDArray[np.float64]
    moment: NDArray[np.float64]
    squares: float
    rows: float

    @classmethod
    def of(cls, basis: Basis, y: NDArray, row_weights: NDArray) -> Self:
        weighted = row_weights * y
        return cls(
            gram(basis, row_weights), basis.T @ weighted, float(weighted @ y), float(row_weights.sum())
        )

    def plus(self, later: Self) -> Self:
        """Add rows whose basis may have gained columns at its end."""
        size = len(self.moment)
        total, moment = later.gram.copy(), later.moment.copy()
        total[:size, :size] += self.gram
        moment[:size] += self.moment
        return type(self)(total, moment, self.squares + later.squares, self.rows + later.rows)

    def times(self, factor: float) -> Self:
        """The summary if every row's weight were multiplied by ``factor``."""
        if factor == 1:
            return self
        return type(self)(self.gram * factor, self.moment * factor, self.squares * factor, self.rows * factor)

    def equivalent_rows(self) -> tuple[NDArray, NDArray, NDArray]:
        """A basis, targets and row weights with the same likelihood, in one more row than weights at most.

        The last row stands for all that no weight can explain.
        """
        values, vectors = np.linalg.eigh(self.gram)
        seen = values > len(values) * np.finfo(float).eps * values[-1]
        lengths, directions = np.sqrt(values[seen]), vectors[:, seen].T
        basis, y = lengths[:, None] * directions, directions @ self.moment / lengths
        left = max(self.squares - y @ y, np.finfo(float).eps * self.squares)
        counts = np.full(len(y) + 1, 1.0)
        counts[-1] = max(self.rows - len(y), 1)
        return np.r_[basis, np.zeros((1, len(values)))], np.r_[y, np.sqrt(left / counts[-1])], counts


def gram(basis: Basis, row_weights: NDArray) -> NDArray[np.float64]:
    """H'WH, in memory that does not grow with the rows."""
    rows, size = basis.shape
    total = np.zeros((size, size))
    if isinstance(basis, csr_array) and basis.nnz < DENSE_SHARE * rows * size:
        _add_half_gram(total, basis.indptr, basis.indices, basis.data, np.array(row_weights, dtype=float))
        return total + total.T
    step = max(DENSE_BLOCK // size, 256)
    for start in range(0, rows, step):
        block = dense(basis[start : start + step]) * np.sqrt(row_weights[start : start + step, None])
        total += block.T @ block
    return total


def dense(basis: Basis) -> NDArray:
    return basis.toarray() if isinstance(basis, csr_array) else basis


def row_variances(basis: csr_array, covariance: NDArray) -> NDArray[np.float64]:
    """The diagonal of H C H'."""
    rows, size = basis.shape
    if basis.nnz < DENSE_SHARE * rows * size:
        return _quadratic_forms(covariance, basis.indptr, basis.indices, basis.data)
    block = basis.toarray()
    return np.einsum("ij,ij->i", block @ covariance, block)


# Unsigned indices spare Numba its check for negative ones.
@njit(nogil=True, cache=True)
def _add_half_gram(
    half: NDArray, starts: NDArray, columns: NDArray, values: NDArray, weights: NDArray
) -> None:
    for row in range(len(weights)):
        first, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for a in range(first, end):
            line, value = np.uint64(columns[a]), weights[row] * values[a]
            half[line, line] += 0.5 * value * values[a]
            for b in range(first, a):
                half[line, np.uint64(columns[b])] += value * values[b]


@njit(nogil=True, cache=True)
def _quadratic_forms(matrix: NDArray, starts: NDArray, columns: NDArray, values: NDArray) -> NDArray:
    forms = np.zeros(len(starts) - 1)
    for row in range(len(forms)):
        first, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        for a in range(first, end):
            line = np.uint64(columns[a])
            half = 0.5 * matrix[line, line] * values[a]
            for b in range(first, a):
                half += matrix[line, np.uint64(columns[b])] * values[b]
            forms[row] += 2 * values[a] * half
    return forms
