"""Panels of an ArviZ figure, drawn on with ArviZ's backend-neutral primitives."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection
from numpy.typing import ArrayLike


def literal(text: Any, backend: str | None = None) -> str:
    """Users' text, escaped so that the backend reads no formula or markup in it."""
    text = str(text)
    match backend or rcParams["plot.backend"]:
        case "matplotlib":
            return text.replace("$", r"\$")
        case "plotly":
            return text.replace("&", "&amp;").replace("<", "&lt;").replace("$", "&#36;")
    return text.replace("$$", "$\u200b$")


@dataclass(frozen=True)
class Panel:
    backend: str
    target: Any

    def __getattr__(self, primitive: str) -> Any:
        """Any of the backend's functions, such as ``line``, with this panel as its target."""
        function = getattr(import_module(f"arviz_plots.backend.{self.backend}"), primitive)
        return lambda *values, **style: function(*values, self.target, **style)

    def band(self, x: ArrayLike, middle: ArrayLike, low: ArrayLike, high: ArrayLike) -> None:
        self.fill_between_y(x, low, high, color="C0", alpha=0.3)
        self.line(x, middle, color="C0")

    def label(self, x: Any, y: Any, title: Any = "") -> None:
        self.xlabel(literal(x, self.backend))
        self.ylabel(literal(y, self.backend))
        self.title(literal(title, self.backend))


def figure_options(width: float, height: float, backend: str | None) -> dict[str, Any]:
    fitted = {"layout": "constrained"} if (backend or rcParams["plot.backend"]) == "matplotlib" else {}
    return {"figsize": (width, height), "figsize_units": "inches", **fitted}


def panels(count: int, backend: str | None, **figure_kwargs: Any) -> tuple[PlotCollection, Sequence[Panel]]:
    backend = backend or rcParams["plot.backend"]
    rows, columns = -(-count // 3), min(count, 3)
    size = figure_options(max(6.5, 4 * columns), 3.6 * rows, backend)
    data = xr.Dataset({"panels": ("panel", np.zeros(count))}, {"panel": np.arange(count)})
    figure = PlotCollection.wrap(
        data, ["panel"], col_wrap=3, backend=backend, figure_kwargs=size | figure_kwargs
    )
    return figure, [Panel(backend, figure.get_target("panels", {"panel": place})) for place in range(count)]
