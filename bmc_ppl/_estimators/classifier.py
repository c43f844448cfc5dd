"""Bayesian model combination of classifiers."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from bmc_ppl import models
from bmc_ppl._members import (
    Member,
    Training,
    class_positions,
    classes_with_prefit,
    default_classifiers,
    paper_trees,
)
from bmc_ppl._tables import read_labels, read_weights
from bmc_ppl.inference._averaging import MAX_CANDIDATES, NO_POSTERIOR, adaptive_search, recognise_finite
from bmc_ppl.models._averaging import MOST_VOTES
from bmc_ppl.models._combination import choose_pool

from .base import all_or_nothing, draw_seed
from .ensemble import MEMBERS_FIXED, EnsembleEstimator

# What each of the paper's methods averages over.
PAPER_METHODS = {"bma": "members", "grid": "grid", "adaptive": "simplex", "equal": "equal"}
# What any sampler may be told. The search is one chain, and has no tuning and no convergence.
SEARCH_OPTIONS = {
    "draws",
    "tune",
    "chains",
    "cores",
    "random_seed",
    "progressbar",
    "compute_convergence_checks",
}
MAX_CLASSES = 1000
SHARPNESS_SCALE = OFFSET_SCALE = 1.0


class BMCClassifier(ClassifierMixin, EnsembleEstimator):
    """An ensemble of classifiers with a posterior over its members' weights.

    The weights are learnt from predictions for rows that a member did not train on. Draws and intervals show
    uncertainty about the weights only, with the members fixed: not how members would differ on other data.

    Parameters
    ----------
    members
        A list of (name, scikit-learn classifier) pairs; ``"trees"``, the ten bagged trees of Monteith et al.
        (2011); or None, a library of forests, boosting, linear and kernel learners that is sized to the data.
        ``"drop"`` in place of a classifier leaves that member out.
    method
        ``"bmc"`` (`models.combination`), or one of the paper's (`models.averaging`): ``"bma"``, ``"grid"``
        (up to 14 members), ``"adaptive"`` (a search, whose spread is no posterior) or ``"equal"``.
    pool
        For ``"bmc"``: ``"sharpened"`` or ``"geometric"``, which also learn a sharpness and an offset for each
        class, or ``"linear"``. None means sharpened, but linear for ``"trees"``: a row is out of the bag of
        about four trees, and their sharpness does not suit all ten.
    concentration
        For ``"bmc"``: of the Dirichlet prior, one number or one a member. Larger favours equal weights.
    cv
        How rows are held out. None: out-of-bag or leave-one-out predictions where a member has them, and
        otherwise 3 to 5 shuffled folds. A number of folds, a splitter or a list of splits is used for every
        member. ``"prefit"``: the members are fitted, and ``fit`` is given rows new to them.
    varying
        Columns of ``X`` on which the weights depend: a list, or each one's effect as in `models.Varying`.
    score_on
        ``"held_out"`` or ``"training"`` rows. None means held out, except for the paper's own setting:
        ``members="trees"`` under one of its methods, with no ``cv`` or ``groups``.
    sample_kwargs
        For `inference.sample`, such as ``draws``, ``tune`` and ``chains``. ``progressbar`` also governs the
        bar for slow members.
    n_jobs
        How many members' fits joblib runs at once. The result does not depend on it.
    random_state
        Seeds the folds, the sampler, and every member that has no seed of its own.

    Attributes
    ----------
    weights_ : pandas.Series
        Each member's posterior mean weight; with ``varying``, at average covariates.
    trace_ : xarray.DataTree
        With ``weights`` along ``member``. ``pm.compute_log_likelihood(fit.trace_, model=fit.model_)`` adds
        the pointwise log likelihood.
    monitored_ : list of str
        The variables of ``trace_`` to plot: the weights, the pool's parameters and any effects' scales.
    model_ : pymc.Model
    held_out_ : xarray.DataArray
        The (row, member, class) probabilities that the weights were learnt from, with NaN where a member did
        not hold a row out. ``scored_`` is the same, and also exists when training rows were scored.
    members_ : dict
        Each member's fitted estimators: one or, for some built-in members, one for each fold.
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> fit = BMCClassifier(sample_kwargs={"progressbar": False}, random_state=0).fit(X, y)
    >>> fit.predict(X[[0, 60, 120]])
    array([0, 1, 2])
    >>> fit.trace_.posterior["weights"].dims
    ('chain', 'draw', 'member')
    """

    def __init__(
        self,
        members: Any = None,
        *,
        method: str = "bmc",
        pool: str | None = None,
        concentration: Any = 0.5,
        cv: Any = None,
        varying: Any = None,
        score_on: str | None = None,
        sample_kwargs: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.members = members
        self.method = method
        self.pool = pool
        self.concentration = concentration
        self.cv = cv
        self.varying = varying
        self.score_on = score_on
        self.sample_kwargs = sample_kwargs
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """Fit the members, and sample their weights.

        Parameters
        ----------
        X
            A data frame, an array or a sparse matrix. Text, categories, dates and gaps are allowed.
            With your own ``members``, also anything else that they take, such as texts or a kernel.
        y
            Labels of any type.
        sample_weight
            Whole numbers count rows, and other weights mean the same at any scale. Your own members get
            them as they are.
        groups
            Rows of one group are held out together, as copies of a row always are.
        **fit_params
            ``name__parameter`` goes to that member's ``fit``, cut to each fold if it has a value a row.
        """
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, **fit_params}
        with all_or_nothing(self), self._training_rows(X, per_row) as rows:
            classes, codes = read_labels(y, len(rows))
            weights = read_weights(sample_weight, len(codes))
            members = self._choose_members(np.bincount(codes), fit_params)
            self.classes_ = classes_with_prefit(classes, members)
            self._check_options(members)
            codes = class_positions(classes, self.classes_)[codes]
            training = Training(rows, self.schema_, codes, weights, self.classes_, y, groups)
            seed = draw_seed(self.random_state)
            scored = self._fit_members(members, training, seed, held_out=self._holds_out(groups))

            # The model is rebuilt on demand, and must not follow a later `set_params`.
            bmc = self.method == "bmc"
            self.method_, self.pool_ = self.method, self._pool() if bmc else "linear"
            self.class_noise_ = _class_noise(scored.to_numpy(), codes, training.counts) if bmc else 0.0
            self.scored_ = scored.copy(data=self._for_pool(scored.to_numpy()), deep=False)
            self._keep(*self._infer(seed))
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The posterior mean probability of each of ``classes_``, shaped (rows, classes)."""
        return self._predict_mean(X)

    def predict(self, X: Any) -> NDArray:
        """The most probable label of each row."""
        check_is_fitted(self)
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _choose_members(self, class_counts: NDArray[np.intp], fit_params: Mapping[str, Any]) -> list[Member]:
        trees = isinstance(self.members, str) and self.members == "trees"
        given = self._read_members(fit_params, classify=True, built_in=trees or self.members is None)
        return given or (paper_trees() if trees else default_classifiers(self.schema_, class_counts))

    def _check_options(self, chosen: list[Member]) -> None:
        """Refuse what cannot work before any member is fitted."""
        if len(self.classes_) == 1:
            raise ValueError(f"y has only one class, {self.classes_.tolist()[0]!r}.")
        if len(self.classes_) > MAX_CLASSES:
            raise ValueError(f"y has {len(self.classes_):,} classes, over the limit of {MAX_CLASSES:,}.")
        self._check_method(["bmc", *PAPER_METHODS], chosen)
        members = len(chosen)
        if self.score_on not in (None, "held_out", "training"):
            raise ValueError(f"`score_on` must be 'held_out', 'training' or None, not {self.score_on!r}.")
        if self.method == "grid" and MOST_VOTES["grid"] ** members > MAX_CANDIDATES:
            raise ValueError(
                f"`method='grid'` has 3^{members} candidates for {members} members, over the limit of "
                f"{MAX_CANDIDATES:,}. Use `method='bmc'`, or fewer members."
            )
        choose_pool("probabilities", self._pool())
        if self.method != "bmc":
            self._refuse_unused("pool", f"`method={self.method!r}`, whose pool is linear", "linear")
        if self.score_on == "training":
            self._refuse_unused("cv", "`score_on='training'`", "prefit")
        if self.method == "adaptive" and (unused := sorted(set(self._sample_options(0)) - SEARCH_OPTIONS)):
            raise ValueError(f"`sample_kwargs` has {unused}, which `method='adaptive'` does not use.")

    def _pool(self) -> str:
        default = "linear" if self.members == "trees" else "sharpened"
        return default if self.pool is None else self.pool

    def _holds_out(self, groups: Any) -> bool:
        if self.score_on is not None:
            return self.score_on == "held_out"
        return not (self.members == "trees" and self.method != "bmc" and self.cv is None and groups is None)

    def _build_model(self) -> pm.Model:
        with pm.Model(model=None) as model:
            if self.method_ != "bmc":
                models.averaging("weights", self.scored_, over=PAPER_METHODS[self.method_], dims="member")
                return model
            options = {"pool": self.pool_, "concentration": self.concentration_, "varying": self.varying_}
            if "sharpness" in choose_pool("probabilities", self.pool_).parameters:
                sharpness = pm.LogNormal("weights_sharpness", 0.0, SHARPNESS_SCALE)
                options |= {"sharpness": sharpness, "offset_scale": OFFSET_SCALE}
            # Single precision absorbs the members' rounding, which depends on the order of their rows.
            models.combination("weights", self.scored_.astype(np.float32), dims="member", **options)
        return model

    def _infer(self, seed: int) -> tuple[xr.DataTree, NDArray[np.float64] | None]:
        """The trace, and the mean weights where they are known better than from its draws."""
        if self.method_ == "adaptive":
            options = self._sample_options(seed)
            draws = options.get("draws", 1000)
            if not (isinstance(draws, Integral) and int(draws) >= 1):
                raise ValueError(f"`draws` must be a whole number of at least 1, not {draws!r}.")
            trace, mean = adaptive_search(self.model_, draws=int(draws), random_seed=options["random_seed"])
            return self._checked(trace, warn=False), mean
        if self.method_ == "bmc":
            return self._sample(seed), None
        exact = recognise_finite(self.model_)
        assert exact is not None
        return self._sample(seed, compute_convergence_checks=False), exact.mean_weights()

    def _for_pool(self, values: NDArray) -> NDArray[np.float64]:
        return values * (1 - self.class_noise_) + self.class_noise_ / len(self.classes_)

    def _output_coords(self) -> dict[str, Any]:
        return {"class": self.classes_}

    def _overview(self) -> tuple[str, pd.DataFrame]:
        rows = f"{self.scored_.sizes['row']:,} {self.scored_.attrs['rows'].replace('_', '-')} rows"
        table = self._weights_table()
        predicted, observed = self.scored_.to_numpy(), self.trace_["observed_data"]["weights_observed"]
        right = predicted.argmax(axis=2) == observed.to_numpy()[:, None]
        table["accuracy"] = pd.DataFrame(right).mask(np.isnan(predicted[..., 0])).mean().to_numpy(dtype=float)
        caption = f"Weights and each member's accuracy, from {rows}."
        if self.method_ == "adaptive":
            return f"{caption} {NO_POSTERIOR}", table[["weight", "accuracy"]]
        return f"{caption} {MEMBERS_FIXED}", table


def _class_noise(probabilities: NDArray, y: NDArray, weights: NDArray | None) -> float:
    """The share of each prediction to spread evenly over the classes, so that none is impossible.

    It is a third of a row's worth, plus enough to explain the rows whose class every member ruled out.
    """
    true = probabilities[np.arange(len(y)), :, y]
    counts = np.isfinite(true).any(axis=1) * (1.0 if weights is None else weights)
    ruled_out, classes = counts @ ~(true > 0).any(axis=1), probabilities.shape[2]
    return min(float((ruled_out * classes / (classes - 1) + 1 / 3) / (counts.sum() + 3)), 0.5)
