import numpy as np
import pytest
from support import oracle
from support.samples import A_LABELS, A, make

import gpuclust
from gpuclust import silhouette, silhouette_score
from gpuclust.indices.sampling import Sampler
from gpuclust.inputs.labels import read_labeling
from gpuclust.inputs.tables import read_table

SIZES = {
    "balanced": [400] * 5,
    "unbalanced": [995, 5],
    "graded": [2000, 300, 40, 10, 3, 1],
    "tiny": [5] * 400,
}


def blobs(sizes, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(labels), 4)) + 2 * len(sizes) ** 0.3 * rng.normal(size=(len(sizes), 4))[labels], labels


@pytest.mark.parametrize("options", [(100, None), (None, 0.01)], ids=["size", "tolerance"])
@pytest.mark.parametrize("shape", SIZES)
def test_the_interval_is_honest(shape, options):
    """A row's value does not depend on the sample, which another test shows, so here it is looked up."""
    X, labels = blobs(SIZES[shape])
    partition = read_labeling(labels, None).partition()
    values = gpuclust.silhouette_samples(X, labels)[partition.order]
    table = read_table(X)
    samples = [Sampler.read(table, *options, seed).draw(partition, values.take) for seed in range(500)]
    totals, lows, highs = np.transpose([sample.estimate(values[sample.rows]) for sample in samples]) / len(X)
    assert 0.92 <= np.mean((lows <= values.mean()) & (values.mean() <= highs)) <= 0.99
    assert abs(totals.mean() - values.mean()) < 3 * totals.std() / np.sqrt(500)
    assert len(np.unique(np.concatenate([sample.rows for sample in samples]))) == len(X)
    if options[1]:
        assert np.mean((highs - lows) / 2 <= options[1]) > 0.9


@pytest.mark.parametrize("metric", oracle.METRICS)
@pytest.mark.parametrize(("d", "k"), [(1, 4), (3, 4), (5, 70)])
def test_sampled_rows_have_their_exact_values(target, metric, d, k):
    X, labels = make("blobs", 200, d + (metric == "cosine"), k)
    labels[::9] = -1
    exact, s = (
        silhouette(X, labels, metric=metric),
        silhouette(X, labels, metric=metric, sample_size=50, random_state=1),
    )
    assert (s.backend, len(s.rows), len(set(s.rows))) == (target.backend_name, 50, 50)
    assert (labels[s.rows] != -1).all()
    oracle.assert_close(s.values, exact.values[s.rows], np.float64, absolute=True)
    oracle.assert_close(s.b, exact.b[s.rows], np.float64)
    assert np.array_equal(s.neighbor, exact.neighbor[s.rows])
    assert s.misassigned.tolist() == [row for row in exact.misassigned if row in s.rows]
    assert s.to_frame().index.tolist() == s.rows.tolist() == sorted(s.rows)
    assert s.clusters["size"].equals(exact.clusters["size"])
    assert s.clusters["mean"].isna().sum() == len(s.clusters) - len(set(labels[s.rows]))
    assert s.interval[0] < s.score < s.interval[1]
    assert s.score == pytest.approx(s.score_clustered * s.coverage)
    assert silhouette_score(X, labels, metric=metric, sample_size=50, random_state=1, noise=-1) == s.score


def test_sampled_rows_of_large_data_have_their_exact_values():
    X, labels = make("blobs", 20_000, 8, 30, np.float32)
    s = silhouette(X, labels, tolerance=0.003, random_state=0)
    assert 400 < len(s.rows) < 10_000
    oracle.assert_close(s.values, silhouette(X, labels).values[s.rows], np.float32, absolute=True)


def test_any_size_of_sample_works():
    for sizes in [995, 5], [30, 30, 1], [2] * 20:
        X, labels = blobs(sizes)
        for size in [*range(2, 25), len(X) - 1]:
            s = silhouette(X, labels, sample_size=size, random_state=size)
            assert len(s.rows) == size
            assert -1 <= s.interval[0] <= s.score <= s.interval[1] <= 1


@pytest.mark.parametrize("options", [{"sample_size": 4}, {"sample_size": 1e6}, {"tolerance": 0.1}])
def test_a_sample_of_everything_is_exact(options):
    s = silhouette(A, A_LABELS, **options)
    assert s.interval == (s.score, s.score) == pytest.approx((0.899749,) * 2, abs=1e-6)


def test_labelings_share_most_of_their_rows():
    r = gpuclust.sweep(make("noise", 3000, 2, 3)[0], k=[2, 7, 60], n_init=1, sample_size=300)
    assert len(set.intersection(*(set(candidate.silhouette().rows) for candidate in r))) > 250


def test_seeds():
    X, labels = blobs([50, 50])
    seeds = 3, 3, np.random.default_rng(3), np.random.RandomState(3), None
    assert len({silhouette_score(X, labels, sample_size=30, random_state=seed) for seed in seeds}) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_size": 1}, "sample_size must be a whole number, 2 or more"),
        ({"sample_size": 0.5}, "sample_size must be a whole number"),
        ({"tolerance": 0}, "tolerance must be a positive number"),
        ({"tolerance": 0.1, "sample_size": 3}, "not both"),
        ({"sample_size": 3, "random_state": "x"}, "random_state must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        silhouette(A, A_LABELS, **options)
