"""The dimensions that builders add to a model."""

from typing import Any

import pymc as pm


def labelled_dimension(model: pm.Model, dimension: str, labels: list[Any] | None, length: int) -> str:
    """Add a dimension, or check that the model's own has these labels."""
    if dimension not in model.coords:
        # NumPy would read tuples as a second dimension.
        names = [", ".join(map(str, label)) if isinstance(label, tuple) else label for label in labels or ()]
        model.add_coord(dimension, names or range(length))
    elif (known := model.coords[dimension]) is not None and (
        len(known) != length or labels not in (None, list(known))
    ):
        raise ValueError(
            f"The model's dimension {dimension!r} is {list(known)}, but `predictions` has {labels or length}."
        )
    return dimension
