"""Fitted members, and their predictions for new rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from bmc_ppl._tables import VALUES_PER_CHUNK, Encoder, TableForms

from .errors import MemberError, blaming
from .member import Fit, private

NEGLIGIBLE_WEIGHT = 0.01


@dataclass(frozen=True)
class Bench:
    """Fits, by the member's position, that share training rows and so an encoder.

    Members that took the user's table from one ``container`` get new rows from any other, and rows that they
    refuse, through the ``spare`` encoder.
    """

    encoder: Encoder
    fits: dict[int, Fit]
    spare: Encoder | None = None
    container: str = ""

    def predict(
        self, rows: TableForms, chunk: slice, names: tuple[str, ...], outputs: int
    ) -> Iterator[tuple[int, NDArray[np.float64]]]:
        encoder = self.encoder if self.spare is None or rows.container == self.container else self.spare
        X = encoder(rows.take(encoder.encoding, chunk))
        for place, fit in self.fits.items():
            try:
                with blaming(names[place]):
                    predicted = fit.predict(
                        X if encoder.encoding in ("scaled", "keyed") else private(X), outputs
                    )
            except MemberError as error:
                if self.spare is None or encoder is self.spare or not error.is_refusal:
                    raise
                restored = self.spare(rows.take(self.spare.encoding, chunk))
                try:
                    with blaming(names[place]):
                        predicted = fit.predict(private(restored), outputs)
                except MemberError:
                    raise error from error.__cause__
            yield place, predicted


@dataclass(frozen=True)
class Committee:
    """A member's prediction is the mean of its fits': one on all rows, or one for each fold.

    With ``shares``, a member whose share is 0 is not run. The others' weighted mean stands in for it.
    """

    names: tuple[str, ...]
    outputs: int
    benches: tuple[Bench, ...]
    shares: NDArray[np.float64] | None = None

    def without_negligible(self, weights: NDArray[np.float64]) -> Self:
        shares = np.where(weights < NEGLIGIBLE_WEIGHT, 0, weights)
        return replace(self, shares=shares / shares.sum())

    def estimators(self) -> dict[str, list[Any]]:
        return {
            name: [bench.fits[place].estimator for bench in self.benches if place in bench.fits]
            for place, name in enumerate(self.names)
        }

    def predict_in_chunks(self, rows: TableForms) -> Iterator[NDArray[np.float64]]:
        """Each shaped (rows, members, outputs)."""
        count, width = len(rows), math.prod(getattr(rows.table, "shape", ())[1:])
        fits = np.array([len(estimators) for estimators in self.estimators().values()])
        size = VALUES_PER_CHUNK // max(len(self.names) * self.outputs, min(width, 1000))
        idle = [] if self.shares is None else np.flatnonzero(self.shares == 0).tolist()
        benches = [replace(b, fits={p: f for p, f in b.fits.items() if p not in idle}) for b in self.benches]
        for chunk in gen_batches(count, max(size, 1)):
            total = np.zeros((chunk.stop - chunk.start, len(self.names), self.outputs), order="F")
            for bench in (bench for bench in benches if bench.fits):
                for place, predicted in bench.predict(rows, chunk, self.names, self.outputs):
                    total[:, place] += predicted
            total /= fits[:, None]
            if self.shares is not None:
                total[:, idle] = np.einsum("rmo,m->ro", total, self.shares)[:, None]
            yield total
