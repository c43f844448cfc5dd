"""The dimensions that builders add to a model."""

from typing import Any

import pymc as pm

from .symbolic import typical_values


def check_dimension(model: pm.Model, dimension: str, labels: list[Any] | None, length: int) -> None:
    """If the model has this dimension, it must have this length and these labels."""
    if dimension not in model.coords:
        return
    known, labels = model.coords[dimension], _flat(labels)
    size = int(typical_values(model.dim_lengths[dimension])[0])
    if size != length or (known is not None and labels not in (None, list(known))):
        theirs, ours = (f"the length {size}", length) if size != length else (list(known), labels)
        raise ValueError(f"The model's dimension {dimension!r} has {theirs}, but the data has {ours}.")


def labelled_dimension(model: pm.Model, dimension: str, labels: list[Any] | None, length: int) -> str:
    """Add a dimension, or check that the model's own has these labels."""
    check_dimension(model, dimension, labels, length)
    if dimension not in model.coords:
        model.add_coord(dimension, _flat(labels) or range(length))
    return dimension


def _flat(labels: list[Any] | None) -> list[Any] | None:
    """NumPy would read tuples as a second dimension."""
    return labels and [", ".join(map(str, label)) if isinstance(label, tuple) else label for label in labels]
