"""The study of Monteith et al. (2011), ten-fold, beside the paper's own figures."""

from functools import partial
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scikit_posthocs
from matplotlib.figure import Figure
from rich.progress import track
from scipy import stats
from sklearn.ensemble import AdaBoostClassifier
from sklearn.frozen import FrozenEstimator

import bmc_ppl as bmc
from benchmarks.classification import arff_files, matched_sets, paper_accuracy, parser, ten_folds
from benchmarks.datasets import read_table
from bmc_ppl._members.bagged_tree import paper_tree

# The paper's columns, and ours.
METHODS = {
    "j48": "one tree",
    "bagging": "bagging",
    "boosting": "boosting",
    "bma": "BMA",
    "bmc_grid": "grid BMC",
    "bmc_dirichlet": "adaptive BMC",
}


def fold_predictions(X: pd.DataFrame, y: np.ndarray, X_new: pd.DataFrame, seed: int) -> dict[str, np.ndarray]:
    # Predictions use the exact mean weights, so one draw is enough.
    ensemble = partial(bmc.BMCClassifier, sample_kwargs={"draws": 1, "chains": 1}, random_state=seed)
    bagging = ensemble("trees", method="equal").fit(X, y)
    # The other methods reuse these trees, on the table as the trees saw it.
    (bench,) = bagging.committee_.benches
    old, new = (bench.encoder(bagging._read_rows(rows, reset=False).features) for rows in (X, X_new))
    trees = [(name, FrozenEstimator(tree)) for name, (tree,) in bagging.members_.items()]
    codes = np.searchsorted(bagging.classes_, y)
    # Boosting's weights sum to 1, so a leaf of two rows' weight is a fraction.
    boosted = paper_tree().set_params(min_weight_fraction_leaf=2 / len(y))
    learners = {
        "one tree": paper_tree(seed),
        "boosting": AdaBoostClassifier(boosted, n_estimators=10, random_state=seed),
        "BMA": ensemble(trees, method="bma", score_on="training"),
        "grid BMC": ensemble(trees, method="grid", score_on="training"),
        "adaptive BMC": ensemble(trees, method="adaptive", score_on="training"),
    }
    predicted = {
        name: bagging.classes_[learner.fit(old, codes).predict(new)] for name, learner in learners.items()
    }
    return {"bagging": bagging.predict(X_new), **predicted}


def accuracy(path: Path) -> pd.Series:
    X, y = read_table(path)
    labels = y.to_numpy(dtype=str)
    right = [
        pd.DataFrame(fold_predictions(X.iloc[train], labels[train], X.iloc[test], seed)).eq(
            labels[test], axis=0
        )
        for seed, (train, test) in enumerate(ten_folds(y))
    ]
    return 100 * pd.concat(right).mean()[list(METHODS.values())].rename(path.stem)


def ranks(table: pd.DataFrame) -> pd.DataFrame:
    return table.round(2).rank(axis=1, ascending=False)


def compare(table: pd.DataFrame, control: str) -> pd.DataFrame:
    """Bonferroni-Dunn: each method's mean rank behind the control's, and the corrected p-value."""
    behind = ranks(table).mean() - ranks(table)[control].mean()
    p = scikit_posthocs.posthoc_siegel_friedman(-table.round(2))[control]
    corrected = np.minimum(p * (table.shape[1] - 1), 1)
    return pd.DataFrame({"ranks behind": behind, "p": corrected}).drop(control)


def friedman(table: pd.DataFrame) -> tuple[float, float]:
    return tuple(stats.friedmanchisquare(*table.round(2).to_numpy().T))


def critical_difference_plot(table: pd.DataFrame) -> Figure:
    figure, axes = plt.subplots(figsize=(8, 2.6), layout="constrained")
    significance = scikit_posthocs.posthoc_nemenyi_friedman(table.round(2))
    scikit_posthocs.critical_difference_diagram(ranks(table).mean(), significance, ax=axes)
    axes.set_title(
        f"Mean rank on {len(table)} sets. A bar joins methods that Nemenyi's test cannot separate.",
        fontsize=10,
    )
    return figure


def report(title: str, table: pd.DataFrame) -> None:
    """As in the paper, each BMC is tested against the four older methods."""
    for control, other in (("grid BMC", "adaptive BMC"), ("adaptive BMC", "grid BMC")):
        five = table.drop(columns=other)
        statistic, p = friedman(five)
        print(f"\n{title}, {control}: Friedman's statistic {statistic:.2f}, p = {p:.2g}")
        print(compare(five, control).to_string(float_format="{:.3g}".format))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--out", type=Path, default=Path("output"), help="for the table and the plot")
    arguments = options.parse_args()
    paths = arff_files(arguments.folder, arguments.skip)
    results = joblib.Parallel(arguments.jobs, return_as="generator")(map(joblib.delayed(accuracy), paths))
    ours = pd.DataFrame(list(track(results, "Data sets", total=len(paths)))).rename_axis("dataset")
    paper = paper_accuracy().rename(columns=METHODS)
    matched = matched_sets().intersection(ours.index)

    both = pd.concat({"ours": ours, "paper": paper.reindex(ours.index)}, axis=1)
    both.loc["mean"], both.loc[f"mean of {len(matched)} matched"] = both.mean(), both.loc[matched].mean()
    print(both.to_string(float_format="{:.2f}".format))
    report(f"The paper's {len(paper)} sets", paper)
    report(f"Our {len(ours)} sets", ours)
    if len(matched):
        report(f"Our {len(matched)} matched sets", ours.loc[matched])
    arguments.out.mkdir(parents=True, exist_ok=True)
    ours.round(2).to_csv(arguments.out / "study_accuracy.csv")
    critical_difference_plot(ours).savefig(arguments.out / "study_ranks.png", dpi=150)
    print(f"\nWrote study_accuracy.csv and study_ranks.png to {arguments.out}")


if __name__ == "__main__":
    main()
