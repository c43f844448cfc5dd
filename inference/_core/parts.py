"""Sample a model whose parts share no variable, each on its own kernel."""

from collections.abc import Iterator, Sequence

import numpy as np
import pymc as pm
import xarray as xr

from .chains import Arrays, Block, Sampler
from .graph import parents


def independent_parts(model: pm.Model) -> list[pm.Model]:
    """Views of the model, for reading only, whose densities multiply to give its own."""
    groups: list[set] = []
    for term in model.basic_RVs + model.potentials:
        linked = {term} | parents(model, [term] if term in model.potentials else term.owner.inputs)
        joined = linked.union(*(group for group in groups if group & linked))
        groups = [group for group in groups if not group & linked] + [joined]
    views = []
    for group in groups:
        views.append(view := object.__new__(type(model)))
        vars(view).update(vars(model))
        for kind in ("free_RVs", "observed_RVs", "potentials"):
            vars(view)[kind] = [term for term in getattr(model, kind) if term in group]
    return views


class PartsSampler(Sampler):
    """Independent parts' chains, side by side. Of their stats it keeps those that they can share."""

    def __init__(self, parts: Sequence[Sampler]) -> None:
        self.parts, self.default_tune = parts, max(part.default_tune for part in parts)
        self.most_thinning = min(part.most_thinning for part in parts)

    def chain(self, rng: np.random.Generator, tune: int, draws: int) -> Iterator[Block]:
        posterior: Arrays = {}
        stats: list[Arrays] = []
        for part, own_rng in zip(self.parts, rng.spawn(len(self.parts)), strict=True):
            blocks = []
            for block in part.chain(own_rng, tune, draws):
                blocks += [block] if block.posterior else []
                yield Block(block.iterations / len(self.parts))
            posterior |= _joined([block.posterior for block in blocks])
            stats.append(_joined([block.stats for block in blocks]))
        diverging = [part.get("diverging", np.zeros(draws, dtype=bool)) for part in stats]
        shared = {"diverging": np.any(diverging, axis=0)}
        if all("lp" in part for part in stats):
            shared["lp"] = np.sum([part["lp"] for part in stats], axis=0)
        yield Block(0, posterior, shared)

    def monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        chosen: dict[str, xr.Variable] = {}
        for number, part in enumerate(self.parts, 1):
            for name, values in part.monitored(posterior).data_vars.items():
                # Two parts may derive quantities of one name, on dimensions of one name and other lengths.
                label = str(name) if name in posterior else f"{name} of part {number}"
                dims = ("chain", "draw", *(f"{label} {dim}" for dim in values.dims[2:]))
                chosen[label] = xr.Variable(dims, values.data)
        return xr.Dataset(chosen)


def _joined(blocks: list[Arrays]) -> Arrays:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
