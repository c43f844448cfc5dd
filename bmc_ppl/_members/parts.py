"""Look inside a user's estimator: its steps, the estimators that it wraps, and its grids."""

from collections.abc import Iterator, Mapping
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import TargetEncoder


def settings(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """``value`` and everything that it holds, each with the name of the parameter that it is given for."""
    yield name, value
    if is_estimator(value):
        value = {} if isinstance(value, FrozenEstimator) else value.get_params(deep=False)
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from settings(item, key.rpartition("__")[2] if isinstance(key, str) else "")
    elif isinstance(value, list | tuple):
        for item in value:
            yield from settings(item, name)


def parts(estimator: Any) -> list[Any]:
    return [value for _, value in settings(estimator) if is_estimator(value)]


def is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def is_splitter(value: Any) -> bool:
    return hasattr(value, "get_n_splits") and not isinstance(value, type)


def seeded(original: Any, seed: int, *, classify: bool = False) -> Any:
    """A clone of an estimator or splitter, in which whatever is random and has no seed has this one."""
    copy = clone(original, safe=False)
    for _, part in list(settings(copy)):
        if isinstance(part, TargetEncoder):
            # Unless told otherwise, it shuffles a number of folds with no seed.
            given = part.get_params()
            untold = all(given.get(key, "deprecated") == "deprecated" for key in ("shuffle", "random_state"))
            if untold and isinstance(part.cv, int):
                folds = StratifiedKFold if classify and part.target_type != "continuous" else KFold
                part.set_params(cv=folds(part.cv, shuffle=True, random_state=seed))
        if is_estimator(part):
            if part.get_params(deep=False).get("random_state", 0) is None:
                part.set_params(random_state=seed)
        elif (
            is_splitter(part) and getattr(part, "shuffle", True) and getattr(part, "random_state", 0) is None
        ):
            part.random_state = seed
    return copy
