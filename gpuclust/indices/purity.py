"""Purity: the share of rows whose true class is the most common one in their cluster."""

from typing import Any

import numpy as np

from gpuclust.inputs.labels import Default, Labeling, encode, read_labeling
from gpuclust.inputs.weights import read_weights


def pure_rows(truth: Labeling, labeling: Labeling) -> float:
    """Their weight. Noise rows are never among them."""
    pairs, places = encode(labeling.codes.astype(np.int64) * len(truth.names) + truth.codes)
    starts = (pairs // len(truth.names)).searchsorted(np.arange(len(labeling.names)))
    return float(np.maximum.reduceat(np.bincount(places, labeling.weights), starts)[: labeling.n_clusters].sum())


def purity_score(truth: Any, labels: Any, *, sample_weight: Any = None, noise: Any = Default.NOISE) -> float:
    """Compute the purity of ``labels`` against the true classes, from 0 to 1. It rises with the number of clusters.

    Rows that ``labels`` calls ``noise`` count as wrong. In ``truth``, every value is a class.

    Examples
    --------
    >>> purity_score(["cat", "cat", "dog", "dog"], [0, 0, 0, 1])
    0.75
    """
    classes = read_labeling(truth, None, name="truth")
    weights = read_weights(sample_weight, truth, len(classes.codes), "truth")
    labeling = read_labeling(labels, noise, truth, len(classes.codes), data_name="truth").weighted(weights)
    return pure_rows(classes, labeling) / labeling.total
