import numpy as np


def make_directions(row_count):
    """Return rows around 3 directions in 16 dimensions, with log-normal norms, and the direction of each."""
    rng, truth = np.random.default_rng(0), np.arange(row_count) % 3
    rows = rng.normal(size=(3, 16))[truth] + 0.12 * rng.normal(size=(row_count, 16))
    return rows * rng.lognormal(sigma=2, size=(row_count, 1)), truth
