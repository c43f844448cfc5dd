"""A forest's trees as a few long arrays. skops writes thousands of small objects slowly, and at length.

A list of like values becomes a tuple whose first item says how it is packed. That, and the names of
`TREES`, are part of the file format.
"""

import json
from typing import Any

import numpy as np
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from sklearn.tree._tree import Tree

PRIMITIVES = {bool, int, float, str, type(None)}
TREES = {
    kind.__name__: kind
    for kind in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
        Tree,
        TreePredictor,
    )
}


def holds_trees(value: Any) -> bool:
    """Whether this is a list of one kind of tree, or of such lists."""
    if type(value) is not list or len(set(map(type, value))) != 1:
        return False
    if type(value[0]) is list:
        return all(value) and holds_trees([tree for inner in value for tree in inner])
    return type(value[0]) in TREES.values() and len({tuple(_state(tree)) for tree in value}) == 1


def pack(values: list[Any]) -> tuple:
    first, kinds = values[0], set(map(type, values))
    if holds_trees(values):
        if type(first) is list:
            return "lists", np.cumsum(list(map(len, values))), pack([x for inner in values for x in inner])
        states = list(map(_state, values))
        return "trees", type(first).__name__, {key: pack([s[key] for s in states]) for key in states[0]}
    if kinds <= PRIMITIVES:
        return "json", json.dumps(values)
    if kinds == {np.ndarray} and first.ndim and len({(x.dtype, x.shape[1:]) for x in values}) == 1:
        return "arrays", np.cumsum(list(map(len, values))), np.concatenate(values, dtype=first.dtype)
    if len(kinds) == 1 and isinstance(first, np.number):
        return "each", np.array(values)
    return "each", values


def unpack(how: str, *contents: Any) -> list[Any]:
    match how, contents:
        case "lists", (ends, packed):
            flat = unpack(*packed)
            return [flat[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        case "trees", (name, packed):
            columns = [unpack(*column) for column in packed.values()]
            return [
                _tree(TREES[name], dict(zip(packed, row, strict=True))) for row in zip(*columns, strict=True)
            ]
        case "json", (text,):
            return json.loads(text)
        case "arrays", (ends, joined):
            return np.split(joined, ends[:-1])
    return list(*contents)


def _state(tree: Any) -> dict[str, Any]:
    """What pickle would keep. The constructor's arguments are keyed by their position."""
    arguments = tree.__reduce__()[1] if type(tree) is Tree else ()
    return {str(place): value for place, value in enumerate(arguments)} | tree.__getstate__()


def _tree(kind: type, state: dict[str, Any]) -> Any:
    arguments = [state.pop(key) for key in list(state) if key.isdigit()]
    tree: Any = Tree(*arguments) if kind is Tree else object.__new__(kind)
    tree.__setstate__(state)
    return tree
