"""The exact posterior of `models.averaging` over a finite set of candidates, by enumeration."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from bmc_ppl.inference._combination import unviewed
from bmc_ppl.inference._core import Block, Sampler, current_value, parents
from bmc_ppl.models._averaging import TIE_BREAK, ClassNoise, candidate_weights, class_noise_log_likelihood

from .votes import correct_by_votes, find_contests

MAX_CANDIDATES = 3**14


@dataclass(frozen=True)
class Scoring:
    """The current data of a model that is one `averaging` and nothing else."""

    candidate: TensorVariable
    weights_names: list[str]
    probabilities: NDArray
    y: NDArray
    counts: NDArray

    @classmethod
    def find(cls, model: pm.Model) -> Self | None:
        if len(model.free_RVs) != 1 or len(model.observed_RVs) != 1 or model.potentials:
            return None
        node = model.observed_RVs[0].owner
        if not isinstance(node.op, ClassNoise):
            return None
        _, candidate, *data = node.inputs
        if candidate is not model.free_RVs[0] or parents(model, [*data, *candidate.owner.inputs]):
            return None
        probabilities, y, counts = map(current_value, data)
        probabilities, counts = probabilities.astype(float, copy=False), counts.astype(float, copy=False)
        if not np.array_equal(current_value(model.rvs_to_values[model.observed_RVs[0]]), y):
            return None
        if len(y) != len(probabilities) or len(counts) not in (1, len(y)):
            raise ValueError(
                f"The model's data has {len(probabilities)} rows of probabilities, {len(y)} of y and "
                f"{len(counts)} of row weights. Set them together."
            )
        if not (np.isfinite(probabilities).all() and (y >= 0).all() and (y < probabilities.shape[2]).all()):
            raise ValueError(
                "The model's probabilities must be finite, and y must hold positions of classes."
            )
        weights = candidate_weights(candidate, probabilities.shape[1])
        names = [
            view.name for view in model.deterministics if equal_computations([unviewed(view)], [weights])
        ]
        return cls(candidate, names, probabilities, y.astype(int), np.broadcast_to(counts, y.shape))


def recognise_finite(model: pm.Model) -> "FiniteSampler | None":
    if (scoring := Scoring.find(model)) is None:
        return None
    node, members = scoring.candidate.owner, scoring.probabilities.shape[1]
    if isinstance(node.op, pm.Categorical):
        return MemberSampler(scoring, current_value(node.inputs[-1]))
    if isinstance(node.op, pm.DiscreteUniform):
        least, most = (np.unique(current_value(bound)).astype(int).tolist() for bound in node.inputs[-2:])
        if (
            len(least) == len(most) == 1
            and least[0] > 0
            and (most[0] - least[0] + 1) ** members <= MAX_CANDIDATES
        ):
            return VoteSampler(scoring, least[0], most[0])
    return None


class FiniteSampler(Sampler):
    """Independent draws from ``posterior``, the probability of each candidate."""

    def __init__(self, scoring: Scoring, log_density: NDArray) -> None:
        self.scoring, self.log_density = scoring, log_density
        self.posterior = softmax(log_density)

    def candidates(self, places: NDArray) -> tuple[NDArray, NDArray]:
        """The free variable's value, and the weights, of some candidates."""
        raise NotImplementedError

    def mean_weights(self) -> NDArray[np.float64]:
        """The exact posterior mean."""
        places = np.flatnonzero(self.posterior)
        chunks = np.array_split(places, len(places) // 100_000 + 1)
        return np.sum([self.posterior[chunk] @ self.candidates(chunk)[1] for chunk in chunks], axis=0)

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        places = rng.choice(len(self.posterior), draws, p=self.posterior)
        value, weights = self.candidates(places)
        posterior = {**dict.fromkeys(self.scoring.weights_names, weights), self.scoring.candidate.name: value}
        yield Block(tune + draws, posterior, {"lp": self.log_density[places]})


class MemberSampler(FiniteSampler):
    def __init__(self, scoring: Scoring, prior: NDArray) -> None:
        probabilities, counts = scoring.probabilities, scoring.counts
        classes, mass = probabilities.shape[2], probabilities.sum(axis=2)
        predicted = (probabilities - TIE_BREAK * np.arange(classes) * mass[..., None]).argmax(axis=2)
        right, scored = counts @ ((predicted == scoring.y[:, None]) & (mass > 0)), counts @ (mass > 0)
        rows = counts @ mass.any(axis=1)
        accuracy = np.divide(right, scored, out=np.zeros(len(right)), where=scored > 0)
        super().__init__(
            scoring, np.log(prior, dtype=float) + class_noise_log_likelihood(accuracy * rows, rows, classes)
        )

    def candidates(self, places: NDArray) -> tuple[NDArray, NDArray]:
        return places, np.eye(len(self.posterior))[places]


class VoteSampler(FiniteSampler):
    def __init__(self, scoring: Scoring, least: int, most: int) -> None:
        self.least, self.levels = least, most - least + 1
        contests = find_contests(scoring.probabilities, scoring.y, scoring.counts, least, most)
        correct = correct_by_votes(contests, least, most)
        likelihood = class_noise_log_likelihood(correct, contests.rows, scoring.probabilities.shape[2])
        super().__init__(scoring, likelihood - np.log(len(correct)))

    def candidates(self, places: NDArray) -> tuple[NDArray, NDArray]:
        powers = self.levels ** np.arange(self.scoring.probabilities.shape[1])[::-1]
        votes = self.least + places[:, None] // powers % self.levels
        return votes, votes / votes.sum(axis=1, keepdims=True)
