"""Quick fits that the plots' tests share, and what a figure holds."""

from functools import cache
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import bmc_ppl as bmc
from tests.fits import FEW, SEEDED, table

X, Y = table()
NEW, NEW_Y = table(80, seed=1)
NAMES = [rf"_team{n} $\undefined_{n}$" + " with a very long name" * (n % 3) for n in range(45)]


@cache
def blend(members):
    names = NAMES[:members]
    scores = pd.DataFrame(np.random.default_rng(0).normal(-2, 1, (100, members)), columns=names)
    return bmc.combine(scores, random_seed=0, **FEW | {"draws": 100})


@cache
def varying():
    members = [("tight", Ridge()), ("loose", Ridge(100))]
    return bmc.BMCRegressor(members, varying=["site", "day"], **SEEDED).fit(X, Y)


def figure(plot):
    """Drawn, so that text which is read as a formula fails."""
    drawn = plot.viz["figure"].item()
    drawn.draw_without_rendering()
    plt.close(drawn)
    return drawn


def plain(text):
    return text.get_text().replace(r"\$", "$").replace("\n", " ")


def key(drawn):
    return [plain(text) for text in drawn.legends[0].get_texts()]


def row_names(axes):
    return dict(zip(map(plain, axes.get_yticklabels()), axes.get_yticks(), strict=True))


def band(collection):
    """The ``min`` and ``max`` of a shaded band, by x."""
    return pd.DataFrame(collection.get_paths()[0].vertices).groupby(0)[1].agg(["min", "max"])


def assert_legible(drawn):
    """No text overprints another, or leaves the figure."""
    texts = list(drawn.legends[0].get_texts())
    for axes in filter(lambda axes: axes.axison, drawn.axes):
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label]
        for axis in (axes.xaxis, axes.yaxis):
            low, high = sorted(axis.get_view_interval())
            ticks = zip(axis.get_majorticklocs(), axis.get_major_ticks(), strict=False)
            texts += [tick.label1 for place, tick in ticks if low <= place <= high]
    boxes = [(t.get_text(), t.get_window_extent()) for t in texts if t.get_visible() and t.get_text()]
    assert [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if first.overlaps(second)] == []
    page = drawn.bbox.padded(1)
    assert [text for text, box in boxes if not (page.contains(*box.min) and page.contains(*box.max))] == []
