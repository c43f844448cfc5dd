"""Fit the members, and predict each row with fits that did not train on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.parallel import Parallel, delayed

from bmc_ppl._tables import Encoder, Encoding, Schema, TableForms
from bmc_ppl.inference._core import one_blas_thread

from .committee import Bench, Committee
from .member import Fit, Member, adopt, blaming, fit_holding_out, fit_member
from .splits import Split, is_k_fold

# Whole weights become repeated rows if that makes at most this many times the rows, or this many rows.
MAX_REPEATS, FEW_ROWS = 5, 10_000


@dataclass(frozen=True)
class Training:
    """What `fit` was given. With ``classes``, ``y`` holds positions among them."""

    rows: TableForms
    schema: Schema
    y: NDArray
    weights: NDArray[np.float64] | None
    classes: NDArray | None

    @property
    def outputs(self) -> int:
        return 1 if self.classes is None else len(self.classes)


@dataclass(frozen=True)
class Round:
    """Members that train on the same rows in one encoding. They predict ``test``, or their "own" rows."""

    places: list[int]
    encoding: Encoding
    train: NDArray[np.intp]
    test: NDArray[np.intp] | Literal["own"]
    keep: bool


def cross_fit(
    members: list[Member],
    training: Training,
    splits: list[Split] | None,
    *,
    shortcuts: bool,
    seed: int,
    n_jobs: int | None,
) -> tuple[Committee, NDArray[np.float64]]:
    """The fitted members, and (rows, members, outputs) predictions with NaN where no fit held the row out.

    ``shortcuts`` lets out-of-bag and leave-one-out predictions replace ``splits``, which suits independent
    rows only. Without ``splits``, the members predict the rows that they trained on.
    """
    count = len(training.y)
    rounds = list(_plan(members, training, splits, shortcuts))
    total = np.zeros((count, len(members), training.outputs))
    times = np.zeros((count, len(members), 1))
    encoders: list[Encoder] = []

    def jobs() -> Iterator[Any]:
        # A generator, so that only the rounds in progress have an encoded copy of the table.
        rng = np.random.default_rng(seed)
        for round_ in rounds:
            train, weights = _training_rows(training, round_)
            X = training.rows.take(round_.encoding, train)
            encoders.append(encoder := Encoder.fit(round_.encoding, X, training.schema))
            test: Any = round_.test
            if not isinstance(test, str):
                test = encoder(training.rows.take(round_.encoding, test)) if len(test) else None
            data = (encoder(X), training.y[train], weights, training.classes)
            for place in round_.places:
                yield delayed(_run)(members[place], data, test, round_.keep, int(rng.integers(2**31 - 1)))

    results = iter(Parallel(n_jobs)(jobs()))
    benches = []
    for round_, encoder in zip(rounds, encoders, strict=True):
        fits, tested = {}, round_.train if isinstance(round_.test, str) else round_.test
        for place in round_.places:
            fits[place], predicted = next(results)
            if predicted is not None:
                total[tested, place] += predicted
                times[tested, place] += 1
        if round_.keep:
            benches.append(Bench(encoder, fits))

    if prefit := [place for place, member in enumerate(members) if member.prefit]:
        fits = {place: adopt(members[place].estimator, training.classes) for place in prefit}
        benches.append(Bench(Encoder("table"), fits))
        for place, fit in fits.items():
            with blaming(members[place].name):
                total[:, place], times[:, place] = fit.predict(training.rows.table, training.outputs), 1
    total /= np.where(times > 0, times, np.nan)
    return Committee(tuple(member.name for member in members), training.outputs, tuple(benches)), total


def _plan(
    members: list[Member], training: Training, splits: list[Split] | None, shortcuts: bool
) -> Iterator[Round]:
    everything, weights = np.arange(len(training.y)), training.weights
    counted = everything if weights is None else np.flatnonzero(weights)
    alike: dict[tuple[Encoding, bool], list[int]] = {}
    for place, member in enumerate(members):
        if not member.prefit:
            own = shortcuts and member.holds_out_itself(weighted=weights is not None)
            alike.setdefault((member.encoding, own), []).append(place)
    for (encoding, own), places in alike.items():
        if splits is None or own:
            yield Round(places, encoding, counted, everything if splits is None else "own", keep=True)
            continue
        keep = all(members[place].keeps_folds for place in places) and is_k_fold(splits, len(everything))
        for train, test in splits:
            if len(train := train if weights is None else train[weights[train] > 0]):
                yield Round(places, encoding, train, test, keep)
        if not keep:
            yield Round(places, encoding, counted, everything[:0], keep=True)


def _training_rows(training: Training, round_: Round) -> tuple[NDArray[np.intp], NDArray | None]:
    """The positions to train on, and their weights."""
    train = round_.train
    weights = None if training.weights is None else training.weights[train]
    built_in = round_.encoding == "scaled"
    # A copy of a row must not stay in while a member holds that row out.
    if not isinstance(round_.test, str):
        few = max(MAX_REPEATS * len(train), FEW_ROWS)
        if weights is not None and (weights % 1 == 0).all() and weights.sum() <= few:
            train, weights = np.repeat(train, weights.astype(np.intp)), None
        if built_in and weights is None and len(train) <= FEW_ROWS:
            # Randomised members then fit alike whatever the order of the rows.
            train = train[np.lexsort((training.y[train], _fingerprints(training.rows.features[train])))]
    return train, weights / weights.mean() if built_in and weights is not None else weights


def _fingerprints(features: Any) -> NDArray[np.float64]:
    mix = np.random.default_rng(0).random(features.shape[1])
    return (
        features @ mix
        if sparse.issparse(features)
        else (np.nan_to_num(features, nan=np.pi) * mix).sum(axis=1)
    )


def _run(member: Member, data: tuple, test: Any, keep: bool, seed: int) -> tuple[Fit | None, NDArray | None]:
    X, y, weights, classes = data
    # BLAS rounds differently on more threads, and a worker process gets fewer than the main one.
    with blaming(member.name), one_blas_thread():
        if isinstance(test, str):
            return fit_holding_out(member, X, y, weights, classes, seed)
        fit = fit_member(member, X, y, weights, classes, seed)
        predicted = None if test is None else fit.predict(test, 1 if classes is None else len(classes))
    return fit if keep else None, predicted
