"""Get row weights, groups and other fit parameters to the part of a member that takes them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any

from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .member import Member
from .parts import is_estimator, is_splitter, parts, settings

# These are about other rows than those of X, even if there are as many.
VALIDATION_DATA = ("_val", "eval_set", "eval_X", "eval_y", "eval_sample_weight")


def with_fit_parameters(members: list[Member], given: Mapping[str, Any], dropped: list[str]) -> list[Member]:
    """Hand out ``name__parameter``, and under metadata routing whatever a member requests."""
    own: dict[str, dict[str, Any]] = {member.name: {} for member in members if member.is_users}
    for key, value in given.items():
        if name := max(
            (name for name in [*own, *dropped] if key.startswith(f"{name}__")), key=len, default=""
        ):
            own.get(name, {})[key.removeprefix(f"{name}__")] = value
            continue
        takers = [member for member in members if member.is_users and _requests(member.estimator, key)]
        if not takers:
            raise TypeError(
                f"`fit` got the unknown argument {key!r}. Write `name__parameter`, with the name of one of "
                f"your members that is not yet fitted: {list(own)}."
            )
        for member in takers:
            own[member.name][key] = value
    return [replace(member, fit_parameters=own.get(member.name, {})) for member in members]


def cut(parameters: Mapping[str, Any], rows: NDArray, count: int) -> dict[str, Any]:
    """Take ``rows`` of the parameters that have a value for each of ``count`` rows."""

    def is_per_row(key: str, value: Any) -> bool:
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return shape[:1] == (count,) and not key.endswith(VALIDATION_DATA)

    def take(value: Any) -> Any:
        return _safe_indexing(value.tocsr() if sparse.issparse(value) else value, rows)

    return {key: take(value) if is_per_row(key, value) else value for key, value in parameters.items()}


def takes_weights(estimator: Any) -> bool:
    by_routing = _is_router(estimator) and all(map(_takes_weights_itself, _learners(estimator)))
    return by_routing or _weights_keyword(estimator) is not None


def fit_with(estimator: Any, X: Any, y: Any, weights: Any, groups: Any, parameters: dict[str, Any]) -> None:
    """Fit a clone: with metadata routing if it is on and asks for all this, or if nothing else would do."""
    shared = {}
    if weights is not None and not _declines_weights(estimator):
        shared["sample_weight"] = weights
    if groups is not None and _wants_groups(estimator):
        shared["groups"] = groups
    keywords = {key: _keywords(estimator, key) for key in shared}
    requested = all(_requests(estimator, key) for key in [*shared, *parameters])
    routing = (get_config()["enable_metadata_routing"] and requested) or not all(keywords.values())
    with config_context(enable_metadata_routing=routing):
        if not routing:
            shared = {keyword: value for key, value in shared.items() for keyword in keywords[key]}
        elif shared and _is_router(estimator):
            _make_requests(estimator, list(shared))
        estimator.fit(X, y, **shared | parameters)


def _requests(estimator: Any, key: str) -> bool:
    """Whether the user turned metadata routing on, and some part of the estimator asks for ``key``."""
    routing = get_config()["enable_metadata_routing"]
    try:
        return routing and bool(get_routing_for_object(estimator).consumes("fit", [key]))
    except NotImplementedError:  # AdaBoost, for one, has no routing.
        return False


def _declines_weights(estimator: Any) -> bool:
    """Whether its learners were told ``set_fit_request(sample_weight=False)``, or to use an alias."""
    if not get_config()["enable_metadata_routing"] or _requests(estimator, "sample_weight"):
        return False
    return all(
        _own_requests(learner, "fit").get("sample_weight") is not None for learner in _learners(estimator)
    )


def _own_requests(part: Any, method: str) -> dict[str, Any]:
    try:
        return getattr(getattr(get_routing_for_object(part), method, None), "requests", {})
    except NotImplementedError:
        return {}


def _make_requests(estimator: Any, keys: list[str]) -> None:
    """Where neither the user nor the part has said, learners take the weights, and transformers do not."""
    for part in parts(estimator):
        for method in ("fit", "score"):
            requests = _own_requests(part, method)
            if unset := [key for key in keys if requests.get(key, False) is None]:
                wanted = {key: key == "groups" or hasattr(part, "predict") for key in unset}
                getattr(part, f"set_{method}_request")(**wanted)


def _keywords(estimator: Any, key: str) -> list[str]:
    return list(
        _groups_keywords(estimator) if key == "groups" else filter(None, [_weights_keyword(estimator)])
    )


def _weights_keyword(estimator: Any) -> str | None:
    """The keyword under which weights reach the learner with metadata routing off."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        return (keyword := _weights_keyword(step)) and f"{name}__{keyword}"
    if (inner := _passes_on_to(estimator)) is not None:
        return _weights_keyword(inner)
    return "sample_weight" if _takes_weights_itself(estimator) else None


def _takes_weights_itself(estimator: Any) -> bool:
    names = ["sample_weight", *(() if _is_router(estimator) else ("params", "fit_params"))]
    return any(has_fit_parameter(estimator, name) for name in names)


def _wants_groups(estimator: Any) -> bool:
    return any(
        _splits_by_groups(value) or (is_estimator(value) and has_fit_parameter(value, "groups"))
        for _, value in settings(estimator)
    ) or _requests(estimator, "groups")


def _groups_keywords(estimator: Any) -> Iterator[str]:
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from (f"{name}__{keyword}" for keyword in _groups_keywords(step))
    elif has_fit_parameter(estimator, "groups") or (
        _is_search(estimator) and _splits_by_groups(estimator.cv)
    ):
        yield "groups"
    elif (inner := _passes_on_to(estimator)) is not None:
        yield from (key for key in _groups_keywords(inner) if key != "groups" or not _is_search(estimator))


def _splits_by_groups(value: Any) -> bool:
    return is_splitter(value) and bool(get_routing_for_object(value).consumes("split", ["groups"]))


def _passes_on_to(estimator: Any) -> Any:
    """The estimator that gets this one's keywords with metadata routing off, if there is one."""
    if isinstance(estimator, TransformedTargetRegressor):
        return estimator.regressor
    foreign = _is_router(estimator) and not type(estimator).__module__.startswith("sklearn.")
    passes = _is_search(estimator) or (foreign and not has_fit_parameter(estimator, "sample_weight"))
    return getattr(estimator, "estimator", None) if passes else None


def _is_search(estimator: Any) -> bool:
    return hasattr(estimator, "cv") and hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def _is_router(estimator: Any) -> bool:
    """Whether it holds other estimators, and its ``fit`` takes any keyword."""
    kinds = [parameter.kind for parameter in signature(estimator.fit).parameters.values()]
    return len(parts(estimator)) > 1 and Parameter.VAR_KEYWORD in kinds


def _learners(estimator: Any) -> list[Any]:
    """The innermost parts that predict."""
    return [part for part in parts(estimator) if hasattr(part, "predict") and not _is_router(part)]
