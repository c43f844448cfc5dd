"""`BMCClassifier()` beside other combiners of the same members, and beside single learners, ten-fold."""

import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rich.progress import track
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bmc_ppl as bmc
from benchmarks.classification import FOLDS, arff_files, matched_sets, parser, ten_folds
from benchmarks.datasets import read_table
from bmc_ppl._tables.encoding import dense_encoder
from bmc_ppl._tables.table import read_features

OURS = "BMCClassifier()"
PEERS = {"random_forest": RandomForestClassifier, "gradient_boosting": HistGradientBoostingClassifier}


def fit_ours(path: Path, fold: int, chains: int) -> dict:
    """Our predictions, and the members' that the other combiners get too."""
    X, y = read_table(path)
    train, test = ten_folds(y)[fold]
    sampling = {"chains": chains, "cores": 1, "progressbar": False}
    with warnings.catch_warnings(record=True) as caught:
        fit = bmc.BMCClassifier(sample_kwargs=sampling, random_state=fold).fit(X.iloc[train], y.iloc[train])
    codes = pd.Index(fit.classes_).get_indexer(y)
    return {
        "held_out": fit.held_out_.to_numpy(),
        "new": fit._inputs(X.iloc[test]).values,
        "y_train": codes[train],
        "y_test": codes[test],
        "floor": fit.class_noise_,
        "predicted": {OURS: fit.predict_proba(X.iloc[test])},
        "warnings": [str(warning.message) for warning in caught],
    }


def fit_peer(path: Path, fold: int, name: str) -> NDArray:
    X, y = read_table(path)
    train, test = ten_folds(y)[fold]
    peer = PEERS[name](random_state=fold)
    features = read_features(reader := BaseEstimator(), X, reset=True)
    peer = make_pipeline(dense_encoder(reader.schema_.categorical), peer)
    return peer.fit(features[train], y.iloc[train].astype(str)).predict_proba(features[test])


def fit_fold(path: Path, fold: int, chains: int, peers: list[str], memory: joblib.Memory) -> dict:
    result = memory.cache(fit_ours)(path, fold, chains)
    for name in peers:
        p = memory.cache(fit_peer)(path, fold, name)
        result["predicted"][name] = p + result["floor"] * (1 / p.shape[1] - p)
    return result


def greedy_weights(true: NDArray, rounds: int = 40) -> NDArray:
    """Caruana's ensemble selection with replacement, on log loss, stopped at its best round."""
    counts, steps = np.zeros(true.shape[1]), []
    for size in range(1, rounds + 1):
        losses = -np.log(((true @ counts)[:, None] + true) / size).mean(axis=0)
        counts[losses.argmin()] += 1
        steps.append((losses.min(), counts / size))
    return min(steps, key=lambda step: step[0])[1]


def other_combiners(held_out: NDArray, y: NDArray, new: NDArray) -> dict[str, NDArray]:
    rows = np.arange(len(y))
    true = held_out[rows, :, y]
    weights = greedy_weights(true)
    logits = np.log(weights @ held_out)
    power = minimize_scalar(lambda s: -log_softmax(s * logits, axis=1)[rows, y].sum(), bounds=(0.05, 20)).x
    # StackingClassifier's last step, on the features that it would build from these predictions.
    first = int(held_out.shape[2] == 2)
    stacker = LogisticRegression(max_iter=1000).fit(held_out[..., first:].reshape(len(y), -1), y)
    return {
        "greedy selection": weights @ new,
        "greedy + temperature": softmax(power * np.log(weights @ new), axis=1),
        "logistic stacking": stacker.predict_proba(new[..., first:].reshape(len(new), -1)),
        "equal weights": new.mean(axis=1),
        "best single member": new[:, np.log(true).sum(axis=0).argmax()],
    }


def score_fold(name: str, result: dict) -> pd.DataFrame:
    """One line for each test row and method. A class that training lacked is an error with no log loss."""
    y = result["y_test"]
    predicted = result["predicted"] | other_combiners(result["held_out"], result["y_train"], result["new"])
    scores = []
    for method, p in predicted.items():
        loss = np.where(y >= 0, -np.log(np.maximum(p[np.arange(len(y)), y], 1e-15)), np.nan)
        scores.append(
            pd.DataFrame({"set": name, "method": method, "accuracy": 100 * (p.argmax(1) == y), "loss": loss})
        )
    return pd.concat(scores)


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    accuracy, loss = (scores[column].unstack("method") for column in ("accuracy", "loss"))
    # A set that is predicted perfectly has a loss of 0, which would decide a geometric mean alone.
    floored = loss.clip(lower=0.001)
    lead = accuracy.rsub(accuracy[OURS], axis=0)
    table = {
        "accuracy": accuracy.mean(),
        "our lead": lead.mean(),
        "its s.e.": lead.sem(),
        "mean loss": loss.mean(),
        "median loss": loss.median(),
        "our loss / its": np.exp(np.log(floored.rdiv(floored[OURS], axis=0)).mean()),
        "sets where ours is lower": loss.gt(loss[OURS], axis=0).sum(),
    }
    return pd.DataFrame(table).sort_values("mean loss").round(3)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--cache", type=Path, help="keep each fold's fit here, and reuse it")
    options.add_argument("--chains", type=int, default=4, help="fewer are quicker, and predict alike")
    options.add_argument(
        "--peers", nargs="*", choices=PEERS, default=list(PEERS), help="with default settings"
    )
    arguments = options.parse_args()
    paths = arff_files(arguments.folder, arguments.skip)
    memory = joblib.Memory(arguments.cache, verbose=0)
    fit = partial(fit_fold, chains=arguments.chains, peers=arguments.peers, memory=memory)
    tasks = [(path, fold) for path in paths for fold in range(FOLDS)]
    results = joblib.Parallel(arguments.jobs, return_as="generator")(
        joblib.delayed(fit)(*task) for task in tasks
    )
    lines, warned = [], 0
    for (path, _), result in zip(tasks, track(results, "Fitting", total=len(tasks)), strict=True):
        lines.append(score_fold(path.stem, result))
        warned += bool(result["warnings"])
    scores = pd.concat(lines).groupby(["set", "method"]).mean()
    print(scores.xs(OURS, level="method").round(3).to_string(), f"\n\n{warned} of {len(tasks)} fits warned.")
    names = [path.stem for path in paths]
    for title, chosen in {
        "All sets": names,
        "The half on which the defaults were chosen": names[1::2],
        "The other half": names[::2],
        "The matched sets": matched_sets().intersection(names),
    }.items():
        if len(chosen):
            print(f"\n{title} ({len(chosen)})\n{summarise(scores.loc[list(chosen)]).to_string()}")


if __name__ == "__main__":
    main()
