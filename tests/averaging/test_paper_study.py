import numpy as np
import pytest
from sklearn.datasets import load_iris

from benchmarks.averaging.paper_study import METHODS, compare, fold_predictions, friedman
from benchmarks.classification import matched_sets, paper_accuracy
from benchmarks.estimators.default_accuracy import greedy_weights


def test_the_statistics_give_the_papers_rank_differences():
    table = paper_accuracy().drop(columns="bmc_dirichlet")
    np.testing.assert_allclose(compare(table, "bmc_grid")["ranks behind"], [1.26, 0.81, 0.18, 1.25])
    assert friedman(table)[0] == pytest.approx(30.62, abs=0.005)
    # Bonferroni-Dunn's critical difference for 5 methods and 50 sets is 0.79.
    assert (compare(table, "bmc_grid")["p"] < 0.05).tolist() == [True, True, False, True]
    assert len(matched_sets()) == 36


def test_every_method_of_the_study_learns():
    X, y = load_iris(return_X_y=True, as_frame=True)
    labels = y.to_numpy(dtype=str)
    predicted = fold_predictions(X[::2], labels[::2], X[1::2], seed=0)
    assert set(predicted) == set(METHODS.values())
    assert min((guess == labels[1::2]).mean() for guess in predicted.values()) > 0.85


def test_greedy_selection_finds_the_best_mixture():
    true = np.array([[1, 1e-9, 1e-9]] * 3 + [[1e-9, 1, 1e-9]])
    np.testing.assert_allclose(greedy_weights(true), [0.75, 0.25, 0])
