"""Smooth test functions on the unit cube, and noisy samples of them."""

import numpy as np

HARTMANN_WEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_RATES = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
HARTMANN_CENTRES = 1e-4 * np.array(
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
)


def forrester(x):
    return (6 * x - 2) ** 2 * np.sin(12 * x - 4)


def chirp(x):
    return np.sin(40 * x**2)


def egg_carton(x, y):
    return np.sin(15 * x) + np.sin(15 * y)


def franke(x, y):
    x, y = 9 * x, 9 * y
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def ripple(x, y):
    return np.sinc(8 * np.hypot(x - 0.5, y - 0.5))


def hartmann(*inputs):
    distances = (np.stack(inputs, axis=1)[:, None] - HARTMANN_CENTRES) ** 2
    return np.exp(-(HARTMANN_RATES * distances).sum(axis=2)) @ HARTMANN_WEIGHTS


def ishigami(*inputs):
    x, y, z = (np.pi * (2 * values - 1) for values in inputs)
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def oblique_wave(x, y, z):
    return np.sin(5 * x + 4 * y - 3 * z)


SURFACES = {
    forrester: 1,
    chirp: 1,
    egg_carton: 2,
    franke: 2,
    ripple: 2,
    hartmann: 3,
    ishigami: 3,
    oblique_wave: 3,
}


def random_surface(inputs, length, seed):
    """A draw from a Gaussian process with an RBF kernel, by random Fourier features."""
    rng = np.random.default_rng(seed)
    frequencies, phases = rng.normal(size=(inputs, 300)) / length, rng.uniform(0, 2 * np.pi, 300)
    return lambda *columns: np.cos(np.stack(columns, axis=1) @ frequencies + phases).sum(axis=1)


def noisy_sample(surface, inputs, rows, seed=0):
    """Uniform inputs, the surface scaled to a standard deviation of 1, and that plus noise of 0.1."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    truth = surface(*X.T)
    truth = (truth - truth.mean()) / truth.std()
    return X, truth, truth + rng.normal(0, 0.1, rows)
