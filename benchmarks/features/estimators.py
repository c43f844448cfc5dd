"""Each estimator's ``fit`` and ``predict``."""

from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, is_classifier
from sklearn.datasets import make_friedman3
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bmc_ppl as bmc
from benchmarks.bcmac.peers import gaussian_process
from benchmarks.features.timing import QUIET, Job, nuts
from bmc_ppl._members.library import default_classifiers, default_regressors
from bmc_ppl._tables.encoding import Encoder
from bmc_ppl._tables.table import read_features

SIZES = (300, 10_000)
POINT = ", which gives no posterior"


def table(rows):
    X, y = make_friedman3(rows, noise=0.1, random_state=rows)
    return (X - X.mean(0)) / X.std(0), y


def jobs():
    many, _ = table(1_000_000)
    for part in (ensembles, cmacs, networks):
        yield from part(many)


def ensembles(many):
    cases = [
        (bmc.BMCClassifier, StackingClassifier, RandomForestClassifier, HistGradientBoostingClassifier),
        (bmc.BMCRegressor, StackingRegressor, RandomForestRegressor, HistGradientBoostingRegressor),
    ]
    for (kind, stacking, forest, boosting), linear in zip(cases, (LogisticRegression, Ridge), strict=True):
        own = [("forest", forest(min_samples_leaf=5)), ("boosting", boosting()), ("linear", linear())]
        for label, members in {"three members": own, "default": None}.items():
            ours, name = kind(members, sample_kwargs=QUIET), f"{kind.__name__}, {label}"
            ours.fit(many[:50], many[:50, 0] > 0)  # Loads the compiled code.
            for rows in SIZES:
                X, y = table(rows)
                y = (y > np.median(y)).astype(int) if is_classifier(ours) else y
                peer = stacking(members) if members else on_our_library(stacking, X, y)
                peers = {stacking.__name__: partial(peer.fit, X, y)}
                yield Job(f"{name}: fit {rows:,}", partial(ours.fit, X, y), peers)
            yield from predictions(name, ours, {stacking.__name__: peer.predict}, many)


def on_our_library(stacking, X, y):
    """Stacking of the default members. It is spared our encoder's cost in each fold."""
    read_features(reader := BaseEstimator(), X, reset=True)
    if stacking is StackingClassifier:
        members = default_classifiers(reader.schema_, np.bincount(y))
    else:
        members = default_regressors(reader.schema_, len(y))
    encoder = FunctionTransformer(Encoder.fit("scaled", X, reader.schema_))
    return make_pipeline(encoder, stacking([(member.name, member.estimator) for member in members]))


def cmacs(many):
    ours, plain, boosting = bmc.BCMACRegressor(), bmc.CMACRegressor(), HistGradientBoostingRegressor()
    for estimator in (ours, plain):
        estimator.fit(*table(50))
    for rows in SIZES:
        X, y = table(rows)
        peers = {"Boosting" + POINT: partial(boosting.fit, X, y)}
        process = {"Gaussian process, tuned on 1,000 rows at most": partial(gaussian_process, X, y, 1000)}
        yield Job(f"BCMACRegressor: fit {rows:,}", partial(ours.fit, X, y), process | peers)
        yield Job(
            f"CMACRegressor: fit {rows:,}",
            partial(plain.fit, X, y),
            {"Boosting": partial(boosting.fit, X, y)},
        )
    yield from predictions("BCMACRegressor", ours, {"Boosting": boosting.predict}, many)
    yield from predictions("CMACRegressor", plain, {"Boosting": boosting.predict}, many)
    peers = {"Gaussian process": partial(gaussian_process(X, y, 300).predict, many[:2000], return_std=True)}
    yield Job("BCMACRegressor: predict_interval 2,000", partial(ours.predict_interval, many[:2000]), peers)


def networks(many):
    options = {"draws": 200, "tune": 200, "chains": 2, **QUIET}
    ours, point = (
        bmc.BNNRegressor(bagging=None, sample_kwargs=options),
        MLPRegressor(hidden_layer_sizes=(12,)),
    )
    ours.fit(*table(50))
    for rows in (300, 2000):
        X, y = table(rows)
        sample_its_model(ours.fit(X, y), options | {"draws": 1, "tune": 1})  # Warms its compiler's cache.
        peers = {
            "pm.sample, for as many draws": partial(sample_its_model, ours, options),
            "MLPRegressor" + POINT: partial(point.fit, X, y),
        }
        yield Job(f"BNNRegressor: fit {rows:,}", partial(ours.fit, X, y), peers)
    hidden, output = (ours.trace_.posterior[f"network_{part}"].values for part in ("hidden", "output"))
    draws = list(zip(np.concatenate(hidden), np.concatenate(output), strict=True))

    def in_numpy(X):
        return sum(b[0] + (expit(X @ g[:, 1:].T + g[:, 0]) - 0.5) @ b[1:] for g, b in draws) / len(draws)

    peers = {"NumPy, over the same 400 draws": in_numpy, "MLPRegressor" + POINT: point.predict}
    yield from predictions("BNNRegressor", ours, peers, many)


def sample_its_model(fit, options):
    return nuts(fit.model_, **options)


def predictions(name, ours, peers, many):
    for new in (many[:1], many):
        calls = {peer: partial(predict, new) for peer, predict in peers.items()}
        yield Job(f"{name}: predict {len(new):,}", partial(ours.predict, new), calls)
