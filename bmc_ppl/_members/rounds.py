"""Plan the fits: which members train on which rows, in which form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing

from bmc_ppl._tables import Encoder, Encoding

from .fitting import Sample
from .forests import FORESTS
from .forms import spare_encoding
from .member import Member, private
from .metadata import cut, takes_weights
from .parts import settings
from .splits import Split, is_k_fold
from .training import FEW_ROWS, Training

# With fewer trees that left a row out, they are no stand-in for the forest. It is a third of 50.
TREES_OUT_OF_BAG = 18
# A forest's out-of-bag predictions come from a fit on distinct rows, if that drops at most this share.
FEW_COPIES = 0.1

# How a round treats row weights and copies: it passes the user's "weights" on, has a row for each of their
# "repeats", has "merged" a row's copies into one row with a weight, or has "distinct" rows with no weights.
type Rows = Literal["weights", "repeats", "merged", "distinct"]


@dataclass(frozen=True)
class Round:
    """Members that train on the same rows in one encoding. They predict ``test``, or their "own" rows."""

    places: list[int]
    encoding: Encoding
    spare: Encoding | None
    rows: Rows
    built_in: bool
    train: NDArray[np.intp]
    test: NDArray[np.intp] | Literal["own"]
    keep: bool


def plan(
    members: dict[int, Member], training: Training, splits: list[Split] | None, shortcuts: bool
) -> Iterator[Round]:
    everything, counts = np.arange(len(training.y)), training.counts
    alike: dict[tuple[Encoding, Encoding | None, Rows, bool], list[int]] = {}
    for place, member in members.items():
        own = shortcuts and splits is not None and _holds_out_itself(member, training)
        rows = _treatment(member, training, own, holds_out=splits is not None)
        alike.setdefault((member.encoding, spare_encoding(member, training), rows, own), []).append(place)
    for (encoding, spare, rows, own), places in alike.items():
        built_in = not members[places[0]].is_users
        whole = Round(places, encoding, spare, rows, built_in, everything, everything[:0], keep=True)
        if splits is None:
            yield replace(whole, test=everything)
        elif own:
            keep = built_in or rows != "distinct"
            yield replace(whole, test="own", keep=keep)
            if not keep:
                yield replace(whole, rows="weights")
        else:
            keep = built_in and is_k_fold(splits, len(everything))
            for train, test in splits:
                if counts is None or counts[train].any():
                    yield replace(whole, train=train, test=test, keep=keep)
            if not keep:
                yield whole


class Prepared:
    """A round's rows, encoded. ``tested`` are the rows that it predicts, at ``source`` in its predictions."""

    def __init__(self, round_: Round, training: Training) -> None:
        self.round, self.training = round_, training
        self.train, self.weights = _training_rows(round_, training)
        encoding, X = round_.encoding, training.rows.take(round_.encoding, self.train)
        if encoding == "frame":
            self.encoder = training.frame_encoder
        elif encoding == "pairwise":
            self.encoder = Encoder(encoding, against=self.train)
        else:
            self.encoder = Encoder.fit(encoding, X, training.schema)
        self.X = self.encoder(X)
        self.test: Any = round_.test
        if isinstance(round_.test, str):
            groups = round_.train if training.copies is None else training.copies
            source = np.full(len(groups), -1)
            source[groups[self.train]] = np.arange(len(self.train))
            self.tested = np.flatnonzero(source[groups] >= 0)
            self.source: Any = source[groups[self.tested]]
        else:
            self.tested, self.source = round_.test, slice(None)
            self.test = self.encoder(training.rows.take(encoding, round_.test)) if len(round_.test) else None

    def job(self, member: Member) -> tuple[Member, Sample, Any]:
        """The member with its fit parameters cut to these rows, what it trains on, and what it predicts."""
        training, train = self.training, self.train
        sample = Sample(self.X, training.y[train], training.classes, weights=self.weights)
        if not member.is_users:
            return member, sample, self.test
        labels = training.labels if member.encoding == "table" else training.label_array
        groups = None if training.groups is None else np.asarray(training.groups)[train]
        sample = replace(sample, X=private(self.X), labels=_safe_indexing(labels, train), groups=groups)
        parameters = cut(member.fit_parameters, train, len(training.y))
        return replace(member, fit_parameters=parameters), sample, private(self.test)


def _holds_out_itself(member: Member, training: Training) -> bool:
    """Whether one fit also gives a prediction for each row that used neither its target nor a copy's."""
    estimator, rows, copies = member.estimator, len(training.y), training.copies
    if hasattr(estimator, "fit_held_out"):
        return not member.is_users
    # A subclass may predict otherwise than its trees. A forest draws rows by weight, so it would never
    # leave the heavy ones out.
    if type(estimator) not in FORESTS or not estimator.bootstrap or estimator.class_weight is not None:
        return False
    distinct = rows if copies is None else copies.max() + 1
    if training.weights is not None or member.fit_parameters or distinct < (1 - FEW_COPIES) * rows:
        return False
    size = estimator.max_samples
    draws_per_row = size / distinct if isinstance(size, int | np.integer) else size or 1
    return bool(estimator.n_estimators * math.exp(-draws_per_row) >= TREES_OUT_OF_BAG)


def _treatment(member: Member, training: Training, own: bool, *, holds_out: bool) -> Rows:
    if own and type(member.estimator) in FORESTS:
        return "merged" if training.copies is None else "distinct"
    if not member.is_users:
        # Merged, a row's copies cannot leak into a member's own leave-one-out or early stopping.
        if holds_out and (own or not training.weights_are_repeats):
            return "merged"
        return "weights" if training.repeated is None else "repeats"
    if training.counts is None or takes_weights(member.estimator):
        return "weights"
    if training.repeated is None:
        raise ValueError(
            f"Member {member.name!r} takes no sample_weight, and only small whole weights can become "
            "repeated rows."
        )
    # A number of folds, unshuffled, keeps a row's repeats together, as they are neighbours.
    splits = any(name == "cv" and not isinstance(cv, int | None) for name, cv in settings(member.estimator))
    if splits and training.counts.max() > 1:
        raise ValueError(
            f"Member {member.name!r} takes no sample_weight, and repeated rows would leak into its own `cv`."
        )
    return "repeats"


def _training_rows(round_: Round, training: Training) -> tuple[NDArray[np.intp], NDArray | None]:
    """The positions to train on, and their weights."""
    train, counts = round_.train, training.counts
    weights: NDArray | None = None if counts is None else counts[train]
    if not round_.built_in and round_.rows == "weights":
        return train, None if training.weights is None else training.weights[train]
    if weights is not None:
        train, weights = train[weights > 0], weights[weights > 0]
        if round_.rows == "repeats":
            train, weights = np.repeat(train, weights.astype(np.intp)), None
    if round_.rows in ("merged", "distinct") and training.copies is not None:
        groups = training.copies[train]
        own = isinstance(round_.test, str)
        # Rows with the same inputs and different outcomes stay apart, unless one fit must leave them out.
        keys = groups if own else groups * len(training.y) + pd.factorize(training.y[train])[0]
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        train, weights = train[first], np.bincount(which, weights) if round_.rows == "merged" else None
    if not round_.built_in:
        return train, weights
    if not isinstance(round_.test, str) and len(train) <= FEW_ROWS:
        # Randomised members then fit alike whatever the order of the rows.
        order = np.lexsort((training.y[train], _fingerprints(training.rows.features[train])))
        train, weights = train[order], None if weights is None else weights[order]
    return train, None if weights is None or np.ptp(weights) == 0 else weights / weights.mean()


def _fingerprints(features: Any) -> NDArray[np.float64]:
    mix = np.random.default_rng(0).random(features.shape[1])
    return (
        features @ mix
        if sparse.issparse(features)
        else (np.nan_to_num(features, nan=np.pi) * mix).sum(axis=1)
    )
