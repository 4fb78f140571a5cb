from pathlib import Path

import numpy as np
import pytest
from support import oracle
from support.samples import A_LABELS, A, kinds_for, make

import gpuclust
from gpuclust import dunn, dunn_score, dunn_table

THREE_BANDS = [
    [0.278028, 0.823321, 0.614026],
    [1.581610, 4.683603, 3.492995],
    [0.762736, 2.258681, 1.684507],
    [0.737461, 2.183834, 1.628687],
    [0.748688, 2.217080, 1.653482],
]


def test_three_published_bands(target):
    rows = np.loadtxt(Path(__file__).parents[1] / "data" / "three_bands.csv", delimiter=",", skiprows=1)
    table = dunn_table(rows[:, :2], rows[:, 2])
    assert (table.index.tolist(), table.columns.tolist()) == (oracle.INTERS, oracle.INTRAS)
    np.testing.assert_allclose(table, THREE_BANDS, atol=1e-6, rtol=0)
    assert dunn_score(rows[:, :2], rows[:, 2], inter="average_centroid") == pytest.approx(0.7486, abs=1e-4)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_all_variants_agree_with_the_oracle(target, metric, dtype):
    for seed, kind in enumerate(kinds_for(metric)):
        X, labels = make(kind, 150, [2, 9, 40][seed % 3], 7, dtype, seed)
        oracle.assert_close(dunn_table(X, labels, metric=metric), oracle.dunn_table(X, labels, metric), dtype)


@pytest.mark.parametrize("working_memory", [0.002, 256])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_names_the_deciding_clusters(target, metric, working_memory):
    X, labels = make("unbalanced", 90, 3, 20)
    labels = 10 * labels + 5
    inters, intras = oracle.dunn_parts(X, labels, metric)
    for inter, intra in zip(oracle.INTERS, oracle.INTRAS * 2, strict=False):
        with gpuclust.config_context(working_memory=working_memory):
            d = dunn(X, labels, inter=inter, intra=intra, metric=metric)
        assert d.backend == target.backend_name
        assert d.closest_clusters == min(inters[inter], key=inters[inter].get)
        assert d.widest_cluster == max(intras[intra], key=intras[intra].get)
        expected = min(inters[inter].values()), max(intras[intra].values())
        oracle.assert_close([d.separation, d.spread, d.score], [*expected, np.divide(*expected)], np.float64)


@pytest.mark.parametrize("kind", ["blobs", "noise", "heavy_tails"])
@pytest.mark.parametrize("d", [2, 12])
def test_data_large_enough_for_every_bound(kind, d):
    X, labels = make(kind, 7000, d, 9, np.float32)
    oracle.assert_close(dunn_table(X, labels), oracle.dunn_table(X, labels), np.float32)


def test_noise_is_left_out(target):
    d = dunn(np.append(A, 100), np.append(A_LABELS, -1))
    assert (d.score, d.coverage) == (9, 0.8)


def test_a_centroid_of_zero_has_no_direction(target):
    X, labels = [[1, 2], [-1, -2], [3, 1], [3, 2]], ["a", "a", "b", "b"]
    assert dunn_score(X, labels, metric="cosine") > 0
    with pytest.raises(ValueError, match="cluster 'a' have a mean of zero"):
        dunn_score(X, labels, metric="cosine", inter="centroid")


@pytest.mark.parametrize("option", ["inter", "intra", "metric", "backend"])
def test_an_unknown_name_gets_the_known_ones(option):
    with pytest.raises(ValueError, match=f"{option} must be one of '.*'; got 'other'"):
        dunn(A, A_LABELS, **{option: "other"})
