"""Fitted members, and their predictions for new rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import gen_batches

from bmc_ppl._tables import VALUES_PER_CHUNK, Encoder, TableForms

from .member import Fit, blaming


@dataclass(frozen=True)
class Bench:
    """Fits, by the member's position, that share training rows and so an encoder."""

    encoder: Encoder
    fits: dict[int, Fit]


@dataclass(frozen=True)
class Committee:
    """A member's prediction is the mean of its fits': one on all rows, or one for each fold."""

    names: tuple[str, ...]
    outputs: int
    benches: tuple[Bench, ...]

    def estimators(self) -> dict[str, list[Any]]:
        return {
            name: [bench.fits[place].estimator for bench in self.benches if place in bench.fits]
            for place, name in enumerate(self.names)
        }

    def predict_in_chunks(self, rows: TableForms) -> Iterator[NDArray[np.float64]]:
        """Each shaped (rows, members, outputs)."""
        count, width = rows.features.shape
        fits = np.array([len(estimators) for estimators in self.estimators().values()])
        size = VALUES_PER_CHUNK // max(len(self.names) * self.outputs, min(width, 1000))
        for chunk in gen_batches(count, max(size, 1)):
            total = np.zeros((chunk.stop - chunk.start, len(self.names), self.outputs), order="F")
            for bench in self.benches:
                X = bench.encoder(rows.take(bench.encoder.encoding, chunk))
                for place, fit in bench.fits.items():
                    with blaming(self.names[place]):
                        total[:, place] += fit.predict(X, self.outputs)
            total /= fits[:, None]
            yield total
