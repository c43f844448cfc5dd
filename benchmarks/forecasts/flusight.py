"""Two FluSight seasons, week by week, against the hub's own ensembles.

    python -m benchmarks.forecasts.flusight FOLDER

The folder holds ``forecasts_{season}.parquet`` and ``observed_{season}.csv``. The hub's own models are never
members, and the national total is left out. Each is scored on the tasks that it shares with
FluSight-ensemble.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

import bmc_ppl as bmc

TASK = ["reference_date", "location", "horizon", "target_end_date"]
OFFICIAL = "FluSight-ensemble"


def read_season(folder: Path, season: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The teams' forecasts, the hub's own, and the outcomes."""
    forecasts = pd.read_parquet(folder / f"forecasts_{season}.parquet")
    observed = pd.read_csv(
        folder / f"observed_{season}.csv", dtype={"location": str}, parse_dates=["target_end_date"]
    )
    forecasts, observed = (table[table["location"] != "US"] for table in (forecasts, observed))
    own = forecasts["model_id"].str.startswith("FluSight-")
    return forecasts[~own], forecasts[own], observed


def task_scores(quantiles: pd.DataFrame, observed: pd.DataFrame) -> pd.DataFrame:
    wide = quantiles.astype({"location": str}).pivot(index=TASK, columns="output_type_id", values="value")
    y = wide.index.to_frame(index=False).merge(observed, how="left")["observed"].to_numpy()
    wide, y = wide[~np.isnan(y)], y[~np.isnan(y)]

    def wis(excess: pd.DataFrame) -> pd.Series:
        return 2 * (excess * ((excess > 0) - wide.columns.to_numpy())).mean(axis=1)

    scores = {"wis": wis(wide.sub(y, axis=0)), "log_wis": wis(np.log1p(wide).sub(np.log1p(y), axis=0))}
    scores["coverage_50"] = (wide[0.25] <= y) & (y <= wide[0.75])
    scores["coverage_90"] = (wide[0.05] <= y) & (y <= wide[0.95])
    return pd.DataFrame(scores)


def season_table(folder: Path, season: int, weeks: int | None) -> pd.DataFrame:
    teams, hub, observed = read_season(folder, season)
    teams = teams[teams["reference_date"].isin(np.unique(teams["reference_date"])[:weeks])]
    by_task = teams.groupby([*TASK, "output_type_id"], as_index=False)["value"]
    lines = {"combine_forecasts": bmc.combine_forecasts(teams, observed, random_seed=0).backtest()}
    lines |= {
        "plain mean": by_task.mean(),
        "plain median": by_task.median(),
        **dict(list(hub.groupby("model_id"))),
    }
    scores = {name: task_scores(quantiles, observed) for name, quantiles in lines.items()}
    table = {}
    for name, own in scores.items():
        own, official = own.align(scores[OFFICIAL], join="inner", axis=0)
        ratios = own[["wis", "log_wis"]].mean() / official[["wis", "log_wis"]].mean()
        table[name] = {**own.mean(), **ratios, "tasks": len(own)}
    return pd.DataFrame(table).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quick", action="store_true", help="only the first four weeks")
    arguments = parser.parse_args()
    seasons = sorted(int(path.stem.split("_")[1]) for path in arguments.folder.glob("forecasts_*.parquet"))
    tables = {
        season: season_table(arguments.folder, season, 4 if arguments.quick else None) for season in seasons
    }
    print(f"Scores are ratios to {OFFICIAL}'s.\n{pd.concat(tables).round(3).to_string()}")
    ours = pd.DataFrame([table.loc["combine_forecasts", ["wis", "log_wis"]] for table in tables.values()])
    print(f"Geometric means of the pool's:\n{ours.apply(gmean).round(3).to_string()}")


if __name__ == "__main__":
    main()
