"""The peers' scores on the larger tables: ``python -m benchmarks.tables.peers FOLDER OUTPUT [PEER ...]``.

They need an environment of their own, with ``autogluon.tabular[lightgbm,catboost,xgboost,fastai]``,
``quantile-forest`` and ``stochtree``. Each runs with its defaults, on one thread.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .scoring import LEVELS, score


def autogluon(kind, X, y, new):
    from autogluon.tabular import TabularPredictor

    # Left to guess, it takes counts for classes.
    problem = "regression" if kind == "number" else None
    with tempfile.TemporaryDirectory() as folder:
        predictor = TabularPredictor("target", problem, path=f"{folder}/models", verbosity=0)
        predictor.fit(X.assign(target=y), num_cpus=1)
        print(predictor.model_names())
        if kind == "number":
            return {"mean": predictor.predict(new)}
        return {"probabilities": predictor.predict_proba(new)}


def with_days(table):
    """Only AutoGluon reads a date that is text, so the others get it as a number."""
    return (
        table.assign(date=pd.to_datetime(table["date"]).map(pd.Timestamp.toordinal))
        if "date" in table and table["date"].dtype.kind == "O"
        else table
    )


def catboost(kind, X, y, new):
    from catboost import CatBoostClassifier, CatBoostRegressor

    X, new = with_days(X), with_days(new)
    text = list(X.select_dtypes(exclude=["number", "bool"]))
    X, new = (table.assign(**{name: table[name].astype(str) for name in text}) for table in (X, new))
    options = {"cat_features": text, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    if kind == "number":
        return {"mean": CatBoostRegressor(**options).fit(X, y).predict(new)}
    fit = CatBoostClassifier(**options).fit(X, y)
    return {"probabilities": pd.DataFrame(fit.predict_proba(new), columns=fit.classes_)}


def numeric(X, new):
    """One-hot categories, and the median in gaps."""
    X, new = (pd.get_dummies(with_days(table), dtype=float) for table in (X, new))
    new = new.reindex(columns=X.columns, fill_value=0.0)
    return (table.astype(float).fillna(X.median()).to_numpy() for table in (X, new))


def quantile_forest(kind, X, y, new):
    from quantile_forest import RandomForestQuantileRegressor

    if kind == "number":
        X, new = numeric(X, new)
        return {
            "quantiles": RandomForestQuantileRegressor(random_state=0).fit(X, y).predict(new, list(LEVELS))
        }


def bart(kind, X, y, new):
    from stochtree import BARTModel

    if kind == "number":
        X, new = numeric(X, new)
        model = BARTModel()
        options = {"general_params": {"random_seed": 0}, "variance_forest_params": {"num_trees": 50}}
        model.sample(X, y.to_numpy(float), X_test=new, **options)
        noise = np.random.default_rng(0).standard_normal((len(new), 20, model.y_hat_test.shape[1]))
        draws = model.y_hat_test[:, None] + np.sqrt(model.sigma2_x_test)[:, None] * noise
        quantiles = np.quantile(draws.reshape(len(new), -1), LEVELS, axis=1).T
        return {"mean": model.y_hat_test.mean(axis=1), "quantiles": quantiles}


PEERS = {peer.__name__: peer for peer in (quantile_forest, catboost, bart, autogluon)}

if __name__ == "__main__":
    folder, output, *names = sys.argv[1:]
    for name in names or PEERS:
        score(PEERS[name], name, sorted(Path(folder).glob("*.parquet"), reverse=True), output)
