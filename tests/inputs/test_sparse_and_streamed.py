"""Tables that are never copied whole: sparse ones, files, and those larger than the GPU."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.cluster import KMeans
from support import oracle
from support.allocations import peak_of
from support.samples import make

import gpuclust
from gpuclust.backends import choice
from gpuclust.inputs.tables import read_table


def texts(n, d, k, words=8, seed=0):
    """Counts of words: some that every topic uses, and some of the row's own topic."""
    rng, labels = np.random.default_rng(seed), np.arange(n) % k
    common, own = rng.zipf(1.5, (n, words)) % d, (rng.integers(d // k, size=(n, words)) ** 2 // d * k + labels[:, None])
    columns = np.hstack([common, own % d]).ravel()
    return scipy.sparse.coo_array((np.ones(len(columns)), (np.arange(n).repeat(2 * words), columns)), (n, d)), labels


def everything(X, labels, **options):
    plain = {key: options[key] for key in options.keys() - {"metric", "p"}}
    found = [
        gpuclust.silhouette_samples(X, labels, **options) + 2,
        gpuclust.dunn_table(X, labels, **options),
        *(
            score(X, labels, **plain)
            for score in (gpuclust.inertia, gpuclust.calinski_harabasz_score, gpuclust.davies_bouldin_score)
        ),
        gpuclust.evaluate(X, [labels, labels // 2, labels % 2], **options).table[["dunn", "inertia"]],
    ]
    if "sample_weight" not in options:
        found += [
            gpuclust.pairwise_distances(X, **options),
            gpuclust.k_distances(X, 3, **options),
            gpuclust.linkage(X, **options)[:, 2],
            gpuclust.silhouette_score(X, labels, sample_size=20, random_state=0, **options) + 2,
        ]
    return np.concatenate([np.ravel(each) for each in found])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "correlation"])
def test_sparse_rows_give_the_dense_results(target, metric, is_weighted):
    X, labels = texts(70, 90, 4)
    X = scipy.sparse.csr_array(X)[np.append(np.arange(66), [0, 1, 2, 3])]
    labels[-4:] = 0, 1, 2, 3
    assert read_table(X).is_sparse
    options = {"metric": metric} | ({"sample_weight": np.arange(70) % 3 + 0.1} if is_weighted else {})
    assert gpuclust.silhouette(X, labels, **options).backend == target.backend_name
    oracle.assert_close(everything(X, labels, **options), everything(X.toarray(), labels, **options), np.float64)


@pytest.mark.parametrize("form", ["coo", "csc", "csr", "lil", "dok", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_every_format_is_read_and_none_is_written(form, dtype):
    X, labels = texts(40, 200, 3)
    for given in X.astype(dtype).asformat(form), scipy.sparse.coo_matrix(X.astype(dtype)).asformat(form):
        dense = given.toarray()
        found, expected = (gpuclust.silhouette_samples(each, labels, metric="cosine") for each in (given, dense))
        oracle.assert_close(found, expected, np.float32, absolute=True)
        assert np.array_equal(given.toarray(), dense)


def test_sparse_rows_in_several_patches():
    X, labels = texts(150, 200, 4)
    expected = everything(X.toarray(), labels)
    with gpuclust.config_context(working_memory=0.1):
        oracle.assert_close(everything(X, labels), expected, np.float64)


def test_repeated_entries_add_up_in_a_copy():
    X = scipy.sparse.csr_array(([1.0, 2, 3, 4], [90, 5, 90, 7], [0, 3, 4]), (2, 100))
    assert gpuclust.pairwise_distances(X)[0, 1] == pytest.approx(6)
    assert X.indices.tolist() == [90, 5, 90, 7]
    assert gpuclust.pairwise_distances(np.zeros((1, 100)), X)[0] == pytest.approx([20**0.5, 4])


@pytest.mark.parametrize("scale", [1e-165, 1, 1e160])
def test_sparse_rows_far_from_the_origin_and_close_together(scale):
    X, labels = texts(60, 300, 4)
    X = 1e-3 * X.toarray()
    X[labels < 2, 7] += 1e6
    X[labels == 3, 250] -= 1e6
    found, expected = (everything(each, labels) for each in (scipy.sparse.csr_array(X), X))
    oracle.assert_close(found, expected, np.float64)
    scaled = gpuclust.silhouette_samples(scipy.sparse.csr_array(X * scale), labels)
    np.testing.assert_allclose(scaled, expected[:60] - 2, atol=1e-6)


def test_every_method_takes_sparse_rows(target):
    X, _ = texts(60, 200, 3)
    X.data *= np.random.default_rng(0).uniform(1, 2, X.nnz)
    methods = ["single", "average", "ward", "dbscan"]
    found, expected = (
        gpuclust.sweep(each, methods, k=[2, 5], eps=[0.3, 0.5], metric="cosine") for each in (X, X.toarray())
    )
    assert [each.labels.tolist() for each in found] == [each.labels.tolist() for each in expected]
    np.testing.assert_allclose(found.table["dbcv"], expected.table["dbcv"], atol=1e-9)
    best = gpuclust.sweep(X, k=3, n_init=4).best()
    assert best.scores["inertia"] < 1.03 * KMeans(3, n_init=4, random_state=0).fit(X.toarray()).inertia_
    assert best.scores["inertia"] == pytest.approx(gpuclust.inertia(X.toarray(), best.labels))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
@pytest.mark.parametrize("seed", [36, 79, 5])
def test_sparse_ties_fall_as_dense_ones_in_any_order(target, metric, seed):
    rng, X = np.random.default_rng(seed), np.zeros((30, 20))
    X[np.arange(30), rng.integers(6, size=30)] = 1
    X[np.arange(30), rng.integers(8, size=30)] += 1 if seed > 5 else -2
    labels = X[:, :3].any(axis=1)
    expected = gpuclust.dbcv_score(X, labels, metric=metric)
    for order in slice(None), slice(None, None, -1):
        assert gpuclust.dbcv_score(scipy.sparse.csr_array(X[order]), labels[order], metric=metric) == pytest.approx(
            expected, abs=1e-9
        )


def test_kmeans_on_a_few_distinct_rows_does_not_iterate(target, monkeypatch):
    monkeypatch.setattr("gpuclust.clusterers.kmeans.lloyd", None)
    X = texts(5, 200, 2)[0].tocsr()[np.arange(60) % 5]
    for given in X, X.toarray():
        r = gpuclust.sweep(given, k=[5, 8], indices="inertia", sample_weight=np.arange(60) > 0)
        assert [each.labels.tolist() for each in r] == [[4, 0, 1, 2, 3] * 12] * 2
        assert r.table["note"].tolist() == ["", "X has only 5 distinct rows"]


def test_bad_sparse_input_is_named(target):
    X, labels = texts(40, 200, 3)
    X = X.tolil()
    X[5] = 0
    with pytest.raises(ValueError, match=r"1 row of zeros \(row 5\)"):
        gpuclust.silhouette(X, labels, metric="cosine")
    X[9, 77] = np.nan
    with pytest.raises(ValueError, match="first: row 9, column 77"):
        gpuclust.inertia(X, labels)
    with pytest.raises(ValueError, match="would make the sparse X dense"):
        gpuclust.evaluate(X, labels, standardize=True)
    with pytest.raises(ValueError, match="needs dense features"):
        gpuclust.evaluate(X, labels, indices="gap")


def test_auto_leaves_sparse_rows_to_the_cpu(cuda, monkeypatch):
    monkeypatch.setattr(choice, "is_gpu_usable", lambda device: True)
    # Smaller host data would run on the CPU in either format.
    X, labels = texts(choice.SMALL_ROWS + 1, 200, 3)
    assert [gpuclust.silhouette(each, labels, backend="auto").backend for each in (X, X.toarray())] == ["numpy", "cuda"]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_a_wide_matrix_is_never_dense(metric):
    X, _ = texts(3000, 50_000, 3)
    report, peak = peak_of(lambda: gpuclust.sweep(X, k=[2, 3], metric=metric))
    assert peak < 0.15 * 8 * 3000 * 50_000
    assert report.table[list(report.settings["indices"])].notna().all(axis=None)
    many = np.arange(3000) // 2
    assert peak_of(lambda: gpuclust.silhouette_score(X, many, metric=metric))[1] < 0.15 * 8 * 3000 * 50_000


def mapped(folder, X):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.fixture
def small_card(target, monkeypatch):
    """Nothing fits in the working memory, nor on the card."""
    monkeypatch.setattr(type(target.backend()), "free_memory", lambda backend: 0 if backend.name == "cuda" else 2**30)
    with gpuclust.config_context(working_memory=0.02):
        yield


@pytest.mark.parametrize(
    ("metric", "dtype", "is_weighted"),
    [
        ("euclidean", np.float32, False),
        ("cosine", np.float64, False),
        ("manhattan", np.int64, False),
        ("euclidean", np.float64, True),
    ],
)
def test_streamed_rows_give_the_same_results(target, small_card, tmp_path, metric, dtype, is_weighted):
    X, labels = make("blobs", 90, 64, 4)
    X = (100 * X).astype(dtype) + (2**60 if dtype == np.int64 else 0)
    options = {"metric": metric} | ({"sample_weight": np.arange(90) % 3 / 2} if is_weighted else {})
    with gpuclust.config_context(backend="numpy", working_memory=256):
        expected = everything(X, labels, **options)
    on_disk = mapped(tmp_path, X)
    assert read_table(on_disk).is_streamed_by(target.backend())
    np.testing.assert_allclose(everything(on_disk, labels, **options), expected, rtol=oracle.tolerance(dtype))


def test_a_sweep_of_streamed_rows(target, small_card, tmp_path):
    X, labels = make("blobs", 120, 40, 3)
    r = gpuclust.sweep(mapped(tmp_path, X), ["kmeans", "single"], k=[2, 3], n_init=2, standardize=True, truth=labels)
    assert (r.settings["backend"], r.best().scores["ari"]) == (target.backend_name, 1)
    expected = oracle.silhouette((X - X.mean(axis=0)) / X.std(axis=0), labels).values
    oracle.assert_close(r.best().silhouette().values, expected, np.float64, absolute=True)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_file_is_not_copied_whole(tmp_path, metric):
    X, labels = make("blobs", 4096, 1024, 40, np.float32)
    on_disk = mapped(tmp_path, X)
    with gpuclust.config_context(working_memory=4, threads=2):
        gpuclust.evaluate(X[:99], labels[:99])
        report, peak = peak_of(
            lambda: gpuclust.evaluate(on_disk, labels, metric=metric, indices=["silhouette", "inertia"])
        )
    assert peak < 0.6 * X.nbytes
    assert report.best().scores["silhouette"] == pytest.approx(
        gpuclust.silhouette_score(X, labels, metric=metric), abs=1e-5
    )


def test_running_out_of_gpu_memory(emulated):
    X, labels = make("blobs", 60, 600, 3)
    expected = gpuclust.evaluate(X, [labels], backend="numpy").best().scores
    gpuclust.evaluate(X, [labels])
    emulated.largest_array = 0.6 * X.nbytes
    with gpuclust.config_context(working_memory=2):
        report = gpuclust.evaluate(X, iter([labels]))
        assert (report.settings["backend"], report.best().scores) == ("cuda", pytest.approx(expected))
        assert report.settings["working_memory"] < gpuclust.get_config()["working_memory"] == 2
        emulated.largest_array = 10
        with pytest.raises(MemoryError, match=r'ran out of memory.*backend="numpy".*allocating'):
            gpuclust.silhouette(X, labels)
