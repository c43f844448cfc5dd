"""Learners that train in steps, for as long as held-out rows gain by it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .summaries import learn_summaries, summarise

FOLDS, FOLDS_OF_LARGE, LARGE = 5, 3, 20_000
# `fit` sets one row in this many aside.
ONE_IN = 8
# Training ends after this many steps with no gain, plus a share of the steps that did gain.
PATIENCE, PATIENCE_SHARE = 4, 0.3
# A smaller relative fall of the loss is no gain.
LEAST_GAIN = 2e-4
# Logs are taken from beyond the outcome's short tail, by this share of that tail's length.
LOG_MARGIN = 0.3

type Steps = Iterator[tuple[NDArray, Any]]


class Stopped(BaseEstimator):
    """A base for members that take the "keyed" encoding, whose last ``codes`` columns hold levels.

    `fit_held_out` trains one run for each fold, side by side, and predicts with their mean at the step that
    is best over all folds. A fold's own rows are predicted at the step that is best for the other folds, so
    that stopping does not flatter them.

    A run's scores are a standardised outcome, the log odds of two classes, or the logits of more.
    """

    on_logs = False
    classify: bool
    codes: int
    random_state: int | None

    def fit(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Self:
        """One run. Under the user's own folds, the ensemble averages several."""
        self._fit(X, y, sample_weight, ONE_IN, runs=1)
        return self

    def fit_held_out(self, X: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        """Fit, and return each row's prediction by the run that left it out."""
        folds = min(FOLDS if len(X) < LARGE else FOLDS_OF_LARGE, len(X))
        return self._from_scores(self._fit(X, y, sample_weight, folds, runs=folds))

    def predict(self, X: NDArray) -> NDArray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)] if self.classify else self._mean(X)

    def predict_proba(self, X: NDArray) -> NDArray:
        return self._mean(X)

    def __sklearn_tags__(self) -> Tags:
        return replace(
            super().__sklearn_tags__(), estimator_type="classifier" if self.classify else "regressor"
        )

    def _mean(self, X: NDArray) -> NDArray:
        total = sum(
            self._from_scores(self._scores(state, *summarise(summaries, X, self.codes)))
            for summaries, state in self.runs_
        )
        return np.asarray(total) / len(self.runs_)

    def _fit(self, X: NDArray, y: NDArray, weights: NDArray | None, folds: int, runs: int) -> NDArray:
        rng, rows = np.random.default_rng(self.random_state), np.arange(len(X))
        weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=float)
        targets = self._targets(np.asarray(y), weights)

        def run(train: NDArray, test: NDArray) -> Steps:
            learnt, inputs, line = learn_summaries(X[train], targets[train], weights[train], self.codes, rng)
            aside = summarise(learnt, X[test], self.codes)
            for scores, state in self._steps(inputs, line, targets[train], weights[train], aside, rng):
                yield scores, (learnt, state)

        # Dealt in the order of the outcome, so that the folds are alike.
        fold = np.argsort(np.lexsort((rng.random(len(X)), y))) % folds
        tests = [rows[fold == (k + folds // 2) % folds] for k in range(runs)]
        steps = [run(np.setdiff1d(rows, test) if len(X) > 1 else rows, test) for test in tests]
        held_out, kept = self._stop(steps, tests, targets, weights)
        self.runs_ = [(learnt, self._kept(state)) for learnt, state in kept]
        if self.on_logs:
            tested = np.concatenate(tests)
            means = [np.exp(self._outcome(scores[tested])) for scores in (targets, held_out)]
            self.smear_ = float(weights[tested] @ means[0] / (weights[tested] @ means[1]))
        return held_out

    def _stop(
        self, steps: list[Steps], tests: list[NDArray], targets: NDArray, weights: NDArray
    ) -> tuple[NDArray, tuple]:
        """The held-out scores, and the runs' states at the best step."""
        held_out = np.zeros(targets.shape)
        best, best_of_others, last_gain = np.inf, np.full(len(tests), np.inf), 0
        for step, results in enumerate(zip(*steps, strict=False)):
            scores, states = zip(*results, strict=True)
            losses = np.array(
                [weights[t] @ self._loss(s, targets[t]) for s, t in zip(scores, tests, strict=True)]
            )
            others = losses.sum() - losses
            for k in np.flatnonzero(others < best_of_others):
                best_of_others[k], held_out[tests[k]] = others[k], scores[k]
            if losses.sum() < best:
                last_gain = step if losses.sum() < best * (1 - LEAST_GAIN) else last_gain
                best, self.steps_, kept = losses.sum(), step, states
            if step - last_gain > PATIENCE + PATIENCE_SHARE * last_gain:
                break
        return held_out, kept

    def _targets(self, y: NDArray, weights: NDArray) -> NDArray:
        if self.classify:
            self.classes_, codes = np.unique(y, return_inverse=True)
            return np.eye(len(self.classes_))[codes, int(len(self.classes_) == 2) :]
        if self.on_logs:
            mean = np.average(y, weights=weights)
            end = y.min() if weights @ (y - mean) ** 3 >= 0 else y.max()
            self.reach_ = float(mean - end) or 1.0
            self.origin_ = float(end - LOG_MARGIN * self.reach_)
            y = np.log(np.maximum((y - self.origin_) / self.reach_, LOG_MARGIN))
            self.most_ = float(y.max())
        self.mean_ = float(np.average(y, weights=weights))
        self.scale_ = float(np.sqrt(np.average((y - self.mean_) ** 2, weights=weights)))
        # Single precision absorbs rounding that depends on the outcome's unit.
        return ((y - self.mean_) / (self.scale_ or 1.0)).astype(np.float32).astype(float)[:, None]

    def _outcome(self, scores: NDArray) -> NDArray:
        outcome = self.mean_ + self.scale_ * scores[:, 0]
        return outcome.clip(max=self.most_) if self.on_logs else outcome

    def _start(self, targets: NDArray, weights: NDArray) -> NDArray:
        """The best constant scores."""
        if not self.classify:
            return np.average(targets, axis=0, weights=weights)
        counts = weights @ targets + 0.5
        return np.log(counts / (weights.sum() + 1 - counts) if len(counts) == 1 else counts / counts.mean())

    def _expected(self, scores: NDArray) -> NDArray:
        """The targets' mean under these scores."""
        if not self.classify:
            return scores
        return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)

    def _loss(self, scores: NDArray, targets: NDArray) -> NDArray:
        if not self.classify:
            return (scores - targets)[:, 0] ** 2
        if scores.shape[1] == 1:
            return (np.logaddexp(0, scores) - scores * targets)[:, 0]
        return -(log_softmax(scores, axis=1) * targets).sum(axis=1)

    def _from_scores(self, scores: NDArray) -> NDArray:
        expected = self._expected(scores.astype(float))
        if self.on_logs:
            return self.origin_ + self.reach_ * self.smear_ * np.exp(self._outcome(expected))
        if not self.classify:
            return self._outcome(expected)
        return np.c_[1 - expected, expected] if expected.shape[1] == 1 else expected

    def _steps(
        self,
        inputs: NDArray,
        line: NDArray,
        targets: NDArray,
        weights: NDArray,
        aside: tuple[NDArray, NDArray],
        rng: np.random.Generator,
    ) -> Steps:
        """Train. After each step, yield the scores of the rows set ``aside``, and the run's state."""
        raise NotImplementedError

    def _kept(self, state: Any) -> Any:
        """A state in the form that `_scores` takes."""
        return state

    def _scores(self, state: Any, inputs: NDArray, line: NDArray) -> NDArray:
        raise NotImplementedError
