"""Our defaults on the larger tables, beside the peers: ``python -m benchmarks.tables.ours FOLDER``.

FOLDER is what `splits` wrote. ``reference/table_peers.csv`` is what `peers` wrote, with each peer's version
and each table's kind and half added. Its CPU seconds compare with ours only on a like machine, with one BLAS
thread.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import bmc_ppl as bmc

from .scoring import LEVELS, read_split, score

PEERS = Path(__file__).parents[1] / "reference" / "table_peers.csv"
MEASURES = ["rmse", "pinball", "log_loss", "cpu_seconds"]
OPTIONS = {"sample_kwargs": {"cores": 1, "progressbar": False}, "random_state": 0}


class Defaults:
    """A learner for `score`, which keeps its last fit."""

    def __call__(self, kind, X, y, new):
        if kind == "class":
            self.fit = bmc.BMCClassifier(**OPTIONS).fit(X, y)
            return {"probabilities": pd.DataFrame(self.fit.predict_proba(new), columns=self.fit.classes_)}
        self.fit = bmc.BMCRegressor(**OPTIONS).fit(X, y)
        return {"mean": self.fit.predict(new), "quantiles": self.fit.predict_quantiles(new, LEVELS)}


def save_members(fit, split, folder):
    """Every member's held-out and test predictions, for `leave_out`."""
    _, y, new, truth = read_split(split)
    if hasattr(fit, "classes_"):
        y, truth = map(pd.Index(fit.classes_).get_indexer, (y, truth))
    fit.committee_ = replace(fit.committee_, shares=None)
    predictions = {"held_out": fit.held_out_, "new": fit._inputs(new).values}
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / split.stem, y=y, truth=truth, members=list(fit.members_), **predictions)


def halves():
    return pd.read_csv(PEERS).groupby("table")["half"].first()


def ratios(ours):
    """Our figure over each peer's: geometric and arithmetic means, over each half's tables and over all."""
    peers = pd.read_csv(PEERS).query("table in @ours.index")
    each = ours.loc[peers["table"], MEASURES].set_axis(peers.index) / peers[MEASURES]
    each = peers[["kind", "learner", "half"]].join(each)
    groups = pd.concat([each, each.assign(half="all")]).groupby(["kind", "learner", "half"])
    return pd.concat(
        {"geometric": groups.agg(lambda r: np.exp(np.log(r).mean())), "arithmetic": groups.mean()}, axis=1
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument(
        "--output", type=Path, help="add our scores to this file, and compare all that it holds"
    )
    parser.add_argument("--predictions", type=Path, help="save the members' predictions in this folder")
    arguments, defaults = parser.parse_args(), Defaults()
    paths = sorted(arguments.folder.glob("*.parquet"))
    paths = [path for path in paths if not arguments.tables or path.stem.split("-", 1)[1] in arguments.tables]
    for kind, path in {path.stem.split("-")[0]: path for path in paths}.items():
        X, y, new, _ = read_split(path)
        defaults(kind, X[:1000], y[:1000], new[:10])  # Load the compiled code.
    with tempfile.TemporaryDirectory() as folder:
        output = arguments.output or Path(folder, "ours.csv")
        for path in paths:
            score(defaults, "bmc_ppl", [path], output)
            if arguments.predictions:
                save_members(defaults.fit, path, arguments.predictions)
        ours = pd.read_csv(output).drop_duplicates("table", keep="last").set_index("table")
    print(ours[MEASURES].to_string(na_rep=""))
    if ours.index.isin(halves().index).any():
        print(ratios(ours).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
