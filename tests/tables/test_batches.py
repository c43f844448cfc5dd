import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

from bmc_ppl._tables import extend_schema, read_features

SHOPS = [f"shop {number}" for number in range(40)]


class Stream(BaseEstimator):
    def fit(self, values):
        self.kept_ = read_features(self, pd.DataFrame({"x": values}), reset=True, keep_ids=True)
        return self

    def partial_fit(self, values, keeps_rows=True):
        X = pd.DataFrame({"x": values})
        self.recode_ = extend_schema(self, X, keeps_rows=keeps_rows)
        earlier = self.kept_ if self.recode_ is None else self.recode_(self.kept_)
        self.kept_ = np.r_[earlier, read_features(self, X, reset=False)]
        return self


@pytest.mark.parametrize(
    ("batches", "changes"),
    [
        ([SHOPS, SHOPS[::-1]], True),
        ([[None, *SHOPS], ["new"], ["new"]], True),
        ([SHOPS[:10], SHOPS[10:]], True),
        ([SHOPS[:35], SHOPS[35:]], False),
        ([["b", "b"], ["a", None, "b"]], False),
        ([["2", "1", None], ["1.5", "2"]], True),
        ([[None, None], ["a", "b", "a"]], True),
        ([[None, None], [1.5, 2.0]], True),
        ([[None], SHOPS, SHOPS], True),
    ],
)
def test_batches_are_read_as_one_table_is(batches, changes):
    stream, whole = Stream().fit(batches[0]), Stream()
    for batch in batches[1:]:
        stream.partial_fit(batch)
    X = pd.DataFrame({"x": [value for batch in batches for value in batch]})
    expected = read_features(whole, X, reset=True)[:, 0]
    found = stream.schema_.without_ids(stream.kept_)[:, 0]
    if whole.schema_.categorical[0]:
        found, expected = pd.factorize(found)[0], pd.factorize(expected)[0]
    np.testing.assert_array_equal(found, expected)
    assert stream.schema_.columns[0].kind == whole.schema_.columns[0].kind
    assert (stream.recode_ is not None) == changes


def test_ids_are_kept_only_on_request_and_while_they_are_few(monkeypatch):
    monkeypatch.setattr("bmc_ppl._tables.columns.MOST_IDS", 39)
    plain = Stream()
    read_features(plain, pd.DataFrame({"x": SHOPS[:35]}), reset=True)
    for reader in (plain, Stream().fit(SHOPS), Stream().fit(SHOPS[:35]).partial_fit(SHOPS[35:])):
        assert reader.schema_.ids.all() and reader.schema_.columns[0].levels == ()


@pytest.mark.parametrize(("first", "levels"), [(SHOPS, ()), (["1", "2"], ("1", "2", "1.5"))])
def test_without_the_earlier_rows_no_column_changes_its_use(first, levels):
    stream = Stream().fit(first).partial_fit([first[0], "1.5"], keeps_rows=False)
    assert stream.recode_ is None and stream.schema_.columns[0].levels == levels
