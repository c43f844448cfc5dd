"""Our defaults on the larger tables, beside the peers: ``python -m benchmarks.tables.ours FOLDER``.

FOLDER is what `splits` wrote. ``reference/table_peers.csv`` is what `peers` wrote, with each peer's version
and each table's half added. Its CPU seconds compare with ours only on a like machine, with one BLAS thread.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bmc_ppl as bmc

from .scoring import LEVELS, read_split, score

PEERS = Path(__file__).parents[1] / "reference" / "table_peers.csv"
MEASURES = ["rmse", "pinball", "log_loss", "cpu_seconds"]


def defaults(kind, X, y, new):
    options = {"sample_kwargs": {"cores": 1, "progressbar": False}, "random_state": 0}
    if kind == "class":
        fit = bmc.BMCClassifier(**options).fit(X, y)
        return {"probabilities": pd.DataFrame(fit.predict_proba(new), columns=fit.classes_)}
    fit = bmc.BMCRegressor(**options).fit(X, y)
    found = {"mean": fit.predict(new)}
    if hasattr(fit, "predict_quantiles"):
        found["quantiles"] = np.asarray(fit.predict_quantiles(new, LEVELS))
    return found


def ratios(ours, peers):
    """Our figure over each peer's, as a geometric mean over each half's tables and over all."""
    peers = peers[peers["table"].isin(ours.index)]
    logs = np.log(ours.loc[peers["table"], MEASURES].set_axis(peers.index) / peers[MEASURES])
    logs = peers[["kind", "learner", "half"]].join(logs)
    return np.exp(pd.concat([logs, logs.assign(half="all")]).groupby(["kind", "learner", "half"]).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="only these")
    parser.add_argument(
        "--output", type=Path, help="add our scores to this file, and compare all that it holds"
    )
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.parquet"))
    paths = [path for path in paths if not arguments.tables or path.stem.split("-", 1)[1] in arguments.tables]
    for kind, path in {path.stem.split("-")[0]: path for path in paths}.items():
        X, y, new, _ = read_split(path)
        defaults(kind, X[:1000], y[:1000], new[:10])  # Load the compiled code.
    with tempfile.TemporaryDirectory() as folder:
        output = arguments.output or Path(folder, "ours.csv")
        score(defaults, "bmc_ppl", paths, output)
        ours = pd.read_csv(output).drop_duplicates("table", keep="last").set_index("table")
    print(ours[MEASURES].to_string(na_rep=""))
    print(ratios(ours, pd.read_csv(PEERS)).round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
