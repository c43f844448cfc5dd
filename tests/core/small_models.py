"""A seeded generator of small models, written in the many ways that people write them."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bmc_ppl import models
from bmc_ppl.models._core import weighted

ROWS = 12


class Writer:
    """Each method is one kind of model, and makes its own random choices."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def numbers(self, *shape):
        """Positive, in any type, and large enough that their squares overflow the narrow ones."""
        dtype = self.pick("int8", "uint8", "int16", "int32", "int64", "float64")
        return self.rng.integers(20, 120, shape).astype(dtype)

    def data(self, name, values):
        return self.pick(lambda: pm.Data(name, values), lambda: pt.as_tensor(values), lambda: values)()

    def counts(self):
        return self.pick(None, np.arange(ROWS, dtype="int8") % 3, self.rng.random(ROWS) * 2)

    def rows(self):
        mask = self.rng.random((ROWS, 3)) < 0.7
        return {"row_weights": self.counts(), "mask": self.pick(None, mask)}

    def regression(self):
        """Some of its priors and transforms are ones that no kernel covers."""
        low = {"default_transform": pm.distributions.transforms.Interval(5.0, None)}
        scale, sigma = (
            self.pick(
                lambda name: self.data(name, self.numbers()),
                lambda name: self.data(name, self.numbers()),
                lambda name: pm.HalfNormal(name, self.numbers()),
                lambda name: 3 * pm.Gamma(name, 2, 0.1),
                lambda name: pm.HalfNormal(name, 50, **self.pick(low, {})),
            )(name)
            for name in ("scale", "sigma")
        )
        w = pm.Normal("w", self.numbers(self.pick(1, 3)), scale, shape=3)
        mean = self.pick(
            lambda: self.data("X", self.numbers(ROWS, 3)) @ w / 50, lambda: w[np.arange(ROWS) % 3]
        )()
        mean = self.pick(
            mean, self.data("offset", self.numbers(ROWS)) - 2 * mean, pm.Deterministic("mu", mean)
        )
        shape = self.pick((ROWS,), (2, ROWS))
        outcome = pm.Normal.dist(mean, sigma, shape=shape)
        if (counts := self.counts()) is not None:
            outcome = weighted(outcome, pt.as_tensor(counts))
        pm.modelcontext(None).register_rv(outcome, "y", observed=self.numbers(*shape))

    def bcmac(self):
        options = {"tiles": self.pick(None, 3), "sigma": self.pick(None, self.numbers(ROWS))}
        models.bcmac("f", self.numbers(ROWS), self.numbers(ROWS), row_weights=self.counts(), **options)

    def network(self):
        options = {"noise": self.pick("normal", "student"), "sigma": self.pick(None, self.numbers(ROWS))}
        X, y = self.numbers(ROWS, 2), self.numbers(ROWS)
        models.network("f", X, y, hidden=2, row_weights=self.counts(), **options)

    def combination(self):
        probabilities, labels = self.rng.dirichlet([1, 1], (ROWS, 3)), self.numbers(ROWS) % 2
        arguments, options = self.pick(
            ([-self.rng.exponential(size=(ROWS, 3))], {}),
            ([probabilities, labels], {"pool": self.pick("linear", "geometric")}),
            ([probabilities, labels], {"pool": "sharpened", "sharpness": self.pick(None, 2)}),
            ([self.numbers(ROWS, 3), self.numbers(ROWS)], {"noise": self.pick("normal", "student")}),
            ([self.numbers(ROWS, 3, 2), self.numbers(ROWS)], {"levels": [0.2, 0.9]}),
        )
        varying = self.pick(None, None, {"x": self.numbers(ROWS), "site": list("abc") * (ROWS // 3)})
        concentration = self.pick(1, [0.5, 2, 3])
        models.combination(
            "w", *arguments, concentration=concentration, varying=varying, **options, **self.rows()
        )

    def averaging(self):
        probabilities, labels = self.rng.dirichlet([1, 1], (ROWS, 3)), self.numbers(ROWS) % 2
        models.averaging("w", probabilities, labels, over=self.pick("members", "grid"), **self.rows())


KINDS = (
    "regression",
    "regression",
    "regression",
    "combination",
    "combination",
    "bcmac",
    "network",
    "averaging",
)


def small_model(seed):
    writer = Writer(seed)
    with pm.Model(writer.pick("", "outer")) as model:
        with pm.Model(writer.pick("", "inner")):
            getattr(writer, KINDS[seed % len(KINDS)])()
        total = sum(variable.sum() for variable in model.free_RVs)
        pm.Deterministic("reads_data", total + model.observed_RVs[0].astype("float64").sum())
        if writer.rng.random() < 0.1:
            pm.Potential("more", -(total**2))
    return model
