"""Simulated held-out predictions of correlated members."""

import numpy as np
from scipy.special import softmax


def class_probabilities(rows, members, classes, seed=0):
    """Members see the true logits through shared noise, and their own noise of differing sizes."""
    rng = np.random.default_rng(seed)
    logits = 1.5 * rng.standard_normal((rows, 1, classes))
    y = (logits[:, 0] + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    shared = 0.5 * rng.standard_normal((rows, 1, classes))
    own = rng.uniform(0.4, 1.2, (members, 1)) * rng.standard_normal((rows, members, classes))
    return softmax(logits + shared + own, axis=2), y


def log_densities(rows, members, seed=0):
    """Normal members whose means miss the outcome by a shared error and their own."""
    rng = np.random.default_rng(seed)
    errors = rng.standard_normal((rows, members))
    errors *= rng.uniform(0.3, 0.8, members)
    errors += rng.standard_normal((rows, 1))
    np.square(errors, out=errors)
    errors *= -0.5
    return errors
