"""The columns of an ensemble's table on which its weights depend."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bmc_ppl._tables import Schema, TableForms
from bmc_ppl.models._combination import Varying


@dataclass(frozen=True)
class Predicted:
    """The members' (rows, members, outputs) predictions, and those rows' covariates if weights vary."""

    values: NDArray[np.float64]
    covariates: pd.DataFrame | None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, rows: slice) -> Self:
        return type(self)(self.values[rows], None if self.covariates is None else self.covariates.iloc[rows])


def learn_varying(varying: Any, rows: TableForms, schema: Schema) -> Varying | None:
    """From an estimator's ``varying``: a column, a list of columns, or each column's effect."""
    if varying is None:
        return None
    if isinstance(varying, str) or not isinstance(varying, Iterable):
        varying = [varying]
    return Varying(
        read_covariates(varying, rows.features, schema), varying if isinstance(varying, Mapping) else None
    )


def read_covariates(columns: Iterable[Any], features: Any, schema: Schema) -> pd.DataFrame:
    """Those columns of `read_features`' matrix, with categories as their labels."""
    labels, table = [schema.label(place) for place in range(len(schema.columns))], {}
    for name in columns:
        if name not in labels:
            raise ValueError(f"`varying` names {name!r}, which is not a column of X.")
        place = labels.index(name)
        values = features[:, [place]].toarray()[:, 0] if sparse.issparse(features) else features[:, place]
        column = schema.columns[place]
        table[name] = (
            pd.Series(values).map(dict(enumerate(column.levels))).astype(object) if column.levels else values
        )
    return pd.DataFrame(table)
