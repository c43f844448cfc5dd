"""Which values are scored together: variables on the same rows, and rows in the same group."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl._tables import check_row_order
from bmc_ppl.models._combination import as_frame

from .alignment import is_labelled, is_unnamed, row_dims


def row_index(array: xr.DataArray) -> pd.Index:
    """The labels of an array's rows, or their positions if it has several dimensions of them."""
    dims = row_dims(array)
    if len(dims) == 1:
        return array.get_index(dims[0]).to_flat_index()
    return pd.RangeIndex(np.prod([array.sizes[dim] for dim in dims], dtype=int))


def blocks_of(dims: list[list[str]]) -> list[list[int]]:
    """Variables on the same named dimensions describe the same rows. Others have rows of their own."""
    blocks: dict[Any, list[int]] = {}
    for place, own in enumerate(dims):
        blocks.setdefault(place if any(map(is_unnamed, own)) else tuple(own), []).append(place)
    return list(blocks.values())


@dataclass(frozen=True)
class Rows:
    """The rows of all variables together. ``spans`` says where each variable's rows lie among them."""

    index: pd.Index
    labelled: bool
    spans: list[slice]

    @classmethod
    def of(cls, variables: list[xr.DataArray]) -> Self:
        blocks, start = blocks_of([row_dims(variable) for variable in variables]), 0
        spans: dict[int, slice] = {}
        for block in blocks:
            spans |= dict.fromkeys(block, slice(start, start + variables[block[0]].size))
            start += variables[block[0]].size
        first, ordered = variables[0], [spans[place] for place in range(len(variables))]
        if len(blocks) > 1:
            return cls(pd.RangeIndex(start), False, ordered)
        return cls(row_index(first), first.ndim == 1 and is_labelled(first, str(first.dims[0])), ordered)

    def join(self, parts: list[NDArray]) -> NDArray:
        """Add up each variable's (..., its rows) log densities."""
        if len(parts) == 1:
            return parts[0]
        total = np.zeros((*parts[0].shape[:-1], len(self.index)))
        for span, part in zip(self.spans, parts, strict=True):
            total[..., span] += part
        return total

    def check_order(self, **per_row: Any) -> None:
        """These are matched by position, so refuse pandas objects with the rows' labels in another order."""
        for name, values in per_row.items() if self.labelled else ():
            try:
                check_row_order(pd.Series(0, self.index), **{name: values})
            except ValueError:
                raise ValueError(
                    f"`{name}` has the members' row labels in another order. Put it in their order, or pass "
                    f"`{name}.to_numpy()` to match rows by position."
                ) from None


@dataclass(frozen=True)
class Groups:
    """Each row's group, as a position in ``index``. Groups are in the order in which they first appear."""

    codes: NDArray[np.intp]
    index: pd.Index

    @classmethod
    def read(cls, groups: Any) -> Self:
        if np.ndim(groups) == 0:
            raise ValueError("`groups` must hold each row's group, such as a column of the data.")
        if nw.dependencies.is_into_dataframe(groups):
            table = as_frame(groups)
            groups = (
                table.iloc[:, 0] if table.shape[1] == 1 else pd.MultiIndex.from_frame(table).to_flat_index()
            )
        codes, labels = pd.factorize(np.asarray(groups, dtype=object).ravel())
        if (codes < 0).any():
            raise ValueError(f"`groups` is missing at row {codes.argmin()}.")
        return cls(codes, pd.Index(list(labels), tupleize_cols=False))

    def total(self, values: NDArray) -> NDArray:
        """Sum (..., rows) values within groups."""
        order = np.argsort(self.codes, kind="stable")
        starts = np.searchsorted(self.codes[order], np.arange(len(self.index)))
        return np.add.reduceat(values[..., order], starts, axis=-1)

    def one_each(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Each group's line of a table that has one for each row."""
        if len(table) != len(self.codes):
            raise ValueError(f"`{name}` has {len(table)} rows, but `groups` has {len(self.codes)}.")
        distinct = table.reset_index(drop=True).groupby(self.codes).nunique(dropna=False).max(axis=1)
        if (distinct > 1).any():
            raise ValueError(
                f"A group is scored as a whole, but `{name}` changes within "
                f"{self.index[distinct.argmax()]!r}."
            )
        return table.iloc[np.unique(self.codes, return_index=True)[1]]

    def in_order(self, name: Any, scores: xr.DataArray) -> NDArray:
        """A member's one score for each group."""
        labels = row_index(scores)
        numbered = np.array_equal(labels, np.arange(len(labels)))
        same = labels.is_unique and self.index.isin(labels).all()
        if same and (not numbered or is_labelled(scores, str(scores.dims[0]))):
            return scores.to_numpy()[labels.get_indexer(self.index)]
        # Sorted order and order of appearance are both usual, so position is trusted only where they agree.
        if numbered and self.index.is_monotonic_increasing:
            return scores.to_numpy().ravel()
        raise ValueError(f"Member {name!r} has one score a group. Give them as a Series, indexed by group.")
