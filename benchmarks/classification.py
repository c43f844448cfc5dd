"""The classification sets of Monteith et al. (2011), their folds, and the figures to compare with.

``reference/paper_accuracy.csv`` is the paper's Tables II and IV. ``reference/weka_accuracy.csv`` is
Weka 3.6.14 on the ARFF files, stratified ten-fold with seed 1. ``reference/study_accuracy.csv`` is the
output of `paper_study`.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from sklearn.model_selection import StratifiedKFold

REFERENCE = Path(__file__).parent / "reference"
FOLDS = 10


def parser(description: str) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument(
        "folder", type=Path, help="ARFF files, with the class last (see docs/benchmarks/paper-methods.md)"
    )
    options.add_argument("--skip", nargs="*", default=["letter"], help="sets to leave out (default: letter)")
    options.add_argument("--jobs", type=int, default=-1, help="processes (default: one a core)")
    return options


def arff_files(folder: Path, skip: list[str]) -> list[Path]:
    if not (paths := [path for path in sorted(folder.glob("*.arff")) if path.stem not in skip]):
        raise SystemExit(f"No ARFF files in {folder}. See docs/benchmarks/paper-methods.md.")
    return paths


def ten_folds(y: pd.Series) -> list:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Some classes have under ten rows.
        return list(StratifiedKFold(FOLDS, shuffle=True, random_state=1).split(y, y.astype(str)))


def paper_accuracy() -> pd.DataFrame:
    return pd.read_csv(REFERENCE / "paper_accuracy.csv", index_col="dataset")


def matched_sets() -> pd.Index:
    """The sets on which Weka's J48 scores exactly what the paper prints: these files are the paper's."""
    weka = pd.read_csv(REFERENCE / "weka_accuracy.csv", index_col="dataset")["j48"]
    return weka.index[weka == paper_accuracy()["j48"].reindex(weka.index)]
