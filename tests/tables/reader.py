from sklearn.base import BaseEstimator

from bmc_ppl._tables import ReadsTables, read_features


class Reader(ReadsTables, BaseEstimator):
    def fit(self, X):
        read_features(self, X, reset=True)
        return self

    def read(self, X):
        return read_features(self, X, reset=False)
