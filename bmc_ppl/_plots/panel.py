"""Panels of an ArviZ figure, drawn on with ArviZ's backend-neutral primitives."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

# Sizes are in inches. Users' names have a fixed font size, so that the room for them is known beforehand.
NAME_POINTS, LETTER_WIDTH, LINE_HEIGHT = 11, 0.095, 0.2
NAME_LETTERS = 40
# For the axis label, the ticks and the key.
MARGIN = 1.2

# How each kind of mark looks in a key.
type Style = dict[str, Any]
LINE: Style = {"color": "C0"}
BAND: Style = {"color": "C0", "alpha": 0.3, "width": 8}
LIMIT: Style = {"color": "B1", "linestyle": "C1", "width": 1}
ZERO: Style = {"color": "B1", "alpha": 0.3, "width": 0.8}
POINT: Style = {"color": "C0", "marker": "o"}
OUTCOME: Style = {"color": "B1", "marker": "."}


def wrapped(text: Any, letters: int = NAME_LETTERS) -> list[str]:
    if isinstance(text, pd.Timestamp):
        text = str(text).removesuffix(" 00:00:00")
    return textwrap.wrap(str(text), letters) or [""]


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def room_for(names: Sequence[Any]) -> tuple[float, float]:
    """The width and height that these names take down an axis."""
    lines = [wrapped(name) for name in names]
    letters = max(len(line) for name in lines for line in name)
    return LETTER_WIDTH * letters, len(names) * (LINE_HEIGHT * max(map(len, lines)) + 0.06)


def literal(text: str, backend: str) -> str:
    """Text, escaped so that the backend reads no formula or markup in it."""
    match backend:
        case "matplotlib":
            return re.sub("[$%&#_]" if mpl.rcParams["text.usetex"] else "[$]", r"\\\g<0>", text)
        case "plotly":
            return text.replace("&", "&amp;").replace("<", "&lt;").replace("$", "&#36;").replace("\n", "<br>")
    return text.replace("$$", "$\u200b$")


@dataclass(frozen=True)
class Panel:
    """``letters`` is how many fit on a line of the title, and ``first`` is whether it begins a row."""

    backend: str
    target: Any
    letters: int = 60
    first: bool = True

    def __getattr__(self, primitive: str) -> Any:
        """Any of the backend's functions, such as ``line``, with this panel as its target."""
        function = getattr(import_module(f"arviz_plots.backend.{self.backend}"), primitive)
        return lambda *values, **style: function(*values, target=self.target, **style)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, alpha: float = 0.3) -> None:
        """At a single ``x``, where a band would have no width, it is a bar."""
        if len(np.unique(x)) > 1:
            self.fill_between_y(x, low, high, color="C0", alpha=alpha)
        else:
            self.line(*segments(x, low, high), **BAND | {"alpha": alpha})

    def curve(self, x: ArrayLike, y: ArrayLike) -> None:
        (self.line if len(np.unique(x)) > 1 else self.scatter)(x, y, color="C0")

    def label(self, x: Any = "", y: Any = "", title: Any = "") -> None:
        self.xlabel(self._text(x, self.letters))
        self.ylabel(self._text(y, 30))
        self.title(self._text(title, self.letters), size=NAME_POINTS)

    def name_rows(self, places: ArrayLike, names: Sequence[Any]) -> None:
        self.yticks(places, [self._text(name, NAME_LETTERS) for name in names], size=NAME_POINTS)

    def space_ticks(self, x: ArrayLike) -> None:
        """Matplotlib's own ticks overlap on a small panel, and fall between whole numbers."""
        if self.backend != "matplotlib":
            return
        x, axis = np.asarray(x), self.target.xaxis
        self.target.tick_params(labelbottom=True)
        if x.dtype.kind == "M":
            locator = AutoDateLocator(minticks=2, maxticks=self.letters // 6)
            axis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        else:
            x = x[np.isfinite(x)]
            ticks = self.letters // (3 + np.clip(len(f"{np.abs(x).max(initial=0):.0f}"), 3, 6))
            axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=(x % 1 == 0).all()))

    def _text(self, text: Any, letters: int) -> str:
        return literal("\n".join(wrapped(text, letters)), self.backend)


def segments(at: ArrayLike, low: ArrayLike, high: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """One line with gaps, which runs from ``low`` to ``high`` at each place."""
    return np.repeat(at, 3), np.c_[low, high, np.full(np.size(at), np.nan)].ravel()


def figure_options(width: float, height: float, backend: str | None) -> dict[str, Any]:
    if (backend or rcParams["plot.backend"]) == "matplotlib":
        return {"figsize": (width, height), "figsize_units": "inches", "layout": "constrained"}
    return {"figsize": (100 * width, 100 * height), "figsize_units": "dots"}


def panels(
    titles: Sequence[Any],
    backend: str | None,
    *,
    columns: int = 3,
    size: tuple[float, float] = (3.5, 2.2),
    left: float = 0.0,
    **figure_kwargs: Any,
) -> tuple[PlotCollection, list[Panel]]:
    """A panel of this ``size`` for each title, with room for the titles, and for names on the ``left``."""
    backend, count = backend or rcParams["plot.backend"], len(titles)
    rows = -(-count // columns)
    columns = -(-count // rows)
    width, height = (6.0, max(size[1], 3.0)) if count == 1 else size
    letters = int(width / LETTER_WIDTH) - 4
    height += 0.6 + LINE_HEIGHT * max(len(wrapped(title, letters)) for title in titles)
    options = figure_options(left + 0.5 + columns * width, 0.5 + rows * height, backend) | figure_kwargs
    data = xr.Dataset({"panels": ("panel", np.zeros(count))}, {"panel": np.arange(count)})
    figure = PlotCollection.wrap(data, ["panel"], col_wrap=columns, backend=backend, figure_kwargs=options)
    targets = [figure.get_target("panels", {"panel": place}) for place in range(count)]
    return figure, [Panel(backend, target, letters, at % columns == 0) for at, target in enumerate(targets)]


def add_key(figure: PlotCollection, marks: Mapping[str, Style], columns: int = 5) -> None:
    """ArviZ's keys hold only lines, so outside Matplotlib a dotted line stands for points."""
    backend, styles = figure.backend, [dict(style) for style in marks.values()]
    for style in styles:
        if "marker" in style and backend == "matplotlib":
            style["linestyle"] = "none"
        elif "marker" in style:
            del style["marker"]
            style["linestyle"] = "C2"
        if "alpha" in style and backend == "plotly":
            style["opacity"] = style.pop("alpha")
    below = {"loc": "outside lower center", "ncols": columns, "frameon": False, "fontsize": NAME_POINTS}
    import_module(f"arviz_plots.backend.{backend}").legend(
        figure,
        styles,
        [literal(label, backend) for label in marks],
        update_visuals=False,
        **(below if backend == "matplotlib" else {}),
    )
