"""Small tables take shortcuts, which must give what the long way does."""

import numpy as np
import pytest
from support import oracle
from support.samples import KINDS, lattice, make

import gpuclust
from gpuclust.backends.cpu import patch
from gpuclust.clusterers import single
from gpuclust.indices import k_distances


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("kind", [*KINDS, "lattice"])
def test_the_same_as_the_long_way(monkeypatch, kind, dtype):
    X, labels = make("noise" if kind == "lattice" else kind, 120, 14, 5, dtype)
    X = lattice(120, 14, 2, 0.1).astype(dtype) if kind == "lattice" else X

    def results():
        exact = gpuclust.linkage(X), gpuclust.k_distances(X, 4), gpuclust.k_distances(X, 4, metric="manhattan")
        return exact, gpuclust.silhouette_samples(X, labels), gpuclust.pairwise_distances(X)

    exact, widths, distances = results()
    for module, name in (patch, "TINY_TERMS"), (k_distances, "TINY_TERMS"), (single, "SMALL_SINGLE_TERMS"):
        monkeypatch.setattr(module, name, 0)
    long_way = results()
    for ours, theirs in zip(exact, long_way[0], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-15)
    oracle.assert_close(widths, long_way[1], dtype, absolute=True)
    oracle.assert_close(distances, long_way[2], dtype)
