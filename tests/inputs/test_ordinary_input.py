"""Input that other libraries produce or accept gives a score, or an immediate error that names the cause."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from sklearn import metrics
from sklearn.datasets import load_wine
from support.samples import make

import gpuclust

X, LABELS = make("blobs", 60, 3, 3)
WINE, CULTIVARS = load_wine(return_X_y=True)
WINE_WITH_NAN = np.where(np.random.default_rng(0).random(WINE.shape) < 0.05, np.nan, WINE)
NAN_DISTANCES = metrics.pairwise.nan_euclidean_distances(WINE_WITH_NAN)
NAN_SCORE = metrics.silhouette_score(NAN_DISTANCES, CULTIVARS, metric="precomputed")
TIMESTAMPS = 1_700_000_000_000_000_000 + np.array([0, 1, 10, 11])


@pytest.mark.parametrize("weights", [None, np.arange(60) % 4])
def test_results_keep_the_index_of_pandas_labels(target, weights):
    frame = pandas.DataFrame({"label": LABELS}, index=np.arange(60)[::-1] + 100)
    result = gpuclust.silhouette(X, frame["label"], sample_weight=weights)
    assert result.backend == target.backend_name
    for silhouette in result, gpuclust.evaluate(X, frame, sample_weight=weights).best().silhouette():
        np.testing.assert_allclose(frame.assign(s=silhouette.to_frame()["silhouette"])["s"], result.values)


def test_labels_and_weights_in_different_orders_are_rejected():
    labels = pandas.Series(LABELS)
    with pytest.raises(ValueError, match="labels and sample_weight have the same index keys in a different order"):
        gpuclust.silhouette(X, labels, sample_weight=(labels + 1)[::-1])
    for name in "truth", "sample_weight":
        with pytest.raises(ValueError, match=f"labelings and {name} have the same index keys in a different order"):
            gpuclust.evaluate(X, labels, **{name: (labels + 1)[::-1]})


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        (pandas.DataFrame({"time": TIMESTAMPS, "x": 0.5}), "euclidean"),
        (pandas.DataFrame({"time": TIMESTAMPS.astype(np.uint64) * 10, "x": 0.5}), "euclidean"),
        ([[time, 0.5] for time in TIMESTAMPS.tolist()], "euclidean"),
        (np.array([[time, 0.5] for time in TIMESTAMPS.tolist()], object), "euclidean"),
        (TIMESTAMPS, "canberra"),
    ],
)
def test_close_timestamps_are_rejected_where_longdouble_is_float64(monkeypatch, data, metric):
    monkeypatch.setattr(np, "longdouble", np.float64)
    with pytest.raises(ValueError, match=r"float64 cannot tell apart.*Subtract the column minimum"):
        gpuclust.silhouette_score(data, [0, 0, 1, 1], metric=metric)


def test_close_timestamps_are_rejected_beside_a_float_y():
    with pytest.raises(ValueError, match="X has values that float64 cannot tell apart"):
        gpuclust.pairwise_distances(TIMESTAMPS, [1.7e18])


def compute_product_distances(rows):
    squared_norms = (rows**2).sum(axis=1)
    return np.sqrt(np.maximum(squared_norms[:, None] - 2 * rows @ rows.T + squared_norms, 0))


@pytest.mark.parametrize(
    "distances",
    [
        NAN_DISTANCES,
        metrics.pairwise.nan_euclidean_distances(WINE_WITH_NAN, WINE_WITH_NAN.copy()),
        compute_product_distances(WINE),
        compute_product_distances(WINE.astype(np.float32)),
        compute_product_distances(WINE.astype(np.float32)).astype(np.float64),
    ],
)
def test_precomputed_distances_with_rounding_errors_are_accepted(target, distances):
    symmetric = np.triu(distances, 1) + np.triu(distances, 1).T
    expected = metrics.silhouette_score(symmetric, CULTIVARS, metric="precomputed")
    result = gpuclust.silhouette(distances, CULTIVARS, metric="precomputed")
    assert (result.score, result.backend) == (pytest.approx(expected, abs=1e-5), target.backend_name)
    np.testing.assert_array_equal(*(gpuclust.linkage(D, metric="precomputed") for D in (distances, symmetric)))


def test_an_outlier_does_not_hide_asymmetry():
    distances = gpuclust.pairwise_distances(np.vstack([X[1:], [1e5] * 3]))
    distances[0, 1] *= 1.1
    with pytest.raises(ValueError, match=r"symmetric, but X\[0, 1\]"):
        gpuclust.silhouette_score(distances, LABELS, metric="precomputed")


@pytest.mark.parametrize("metric", ["nan_euclidean", lambda u, v: np.sqrt(np.nanmean((u - v) ** 2))])
def test_metrics_that_handle_nan(metric, tmp_path):
    assert gpuclust.silhouette_score(WINE_WITH_NAN, CULTIVARS, metric=metric) == pytest.approx(NAN_SCORE)
    report = gpuclust.evaluate(WINE_WITH_NAN, CULTIVARS, metric=metric)
    assert report.best().scores["silhouette"] == pytest.approx(NAN_SCORE)
    assert np.isnan(report.best().scores["inertia"])
    report.to_html(tmp_path / "report.html")
    assert f"{NAN_SCORE:.3f}" in (tmp_path / "report.html").read_text("utf-8")


def test_nan_euclidean_is_accurate_far_from_the_origin():
    rows = (WINE_WITH_NAN * 64).round() + 1e12 * (CULTIVARS[:, None] == 0)
    expected = np.sqrt(13 * np.nanmean((rows[:, None] - rows) ** 2, axis=2))
    np.testing.assert_allclose(gpuclust.pairwise_distances(rows, metric="nan_euclidean"), expected, rtol=1e-9)


def test_a_function_that_does_not_handle_nan_is_told_so():
    with pytest.raises(ValueError, match="does not handle the NaN"):
        gpuclust.silhouette_score(WINE_WITH_NAN, CULTIVARS, metric=lambda u, v: abs(u - v).sum())
    with pytest.raises(ValueError, match="X has NaN in"):
        gpuclust.pairwise_distances(WINE_WITH_NAN, metric=lambda u, v: 1, ensure_all_finite=True)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("cosine", {}),
        ("euclidean", {"squared": True}),
        ("l2", {"squared": False, "Y_norm_squared": (X[:9] ** 2).sum(axis=1)}),
        ("manhattan", {"ensure_all_finite": False}),
        ("euclidean", {"ensure_all_finite": "allow-nan", "n_jobs": 1}),
    ],
)
def test_scikit_learn_arguments(target, metric, options):
    expected = metrics.pairwise_distances(X[9:], X[:9], metric, **options)
    np.testing.assert_allclose(gpuclust.pairwise_distances(X[9:], X[:9], metric, **options), expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("metric", "options"), [("haversine", {}), ("nan_euclidean", {"squared": True, "missing_values": 0, "copy": True})]
)
def test_scikit_learn_metrics(metric, options):
    rows = np.vstack([X[:, :2] / 20, [0, 0.5]])
    expected = metrics.pairwise_distances(rows, metric=metric, **options)
    np.testing.assert_allclose(gpuclust.pairwise_distances(rows, metric=metric, **options), expected, atol=1e-12)


def test_chunks_take_reduce_func_and_working_memory(target):
    chunks = gpuclust.pairwise_distances_chunked(
        X, reduce_func=lambda block, start: (start, block.sum(axis=1)), working_memory=20 * 60 * 8 / 2**20
    )
    starts, sums = zip(*chunks, strict=True)
    assert starts == (0, 20, 40)
    np.testing.assert_allclose(np.concatenate(sums), metrics.pairwise_distances(X).sum(axis=1), rtol=1e-7)


@pytest.mark.parametrize("dtype_name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_numpy_arrays_of_extension_dtypes(target, dtype_name):
    rows = np.array([0, 1, 6, 7]).astype(getattr(pytest.importorskip("ml_dtypes"), dtype_name))
    result = gpuclust.silhouette(rows, [0, 0, 1, 1])
    assert (result.score, result.backend) == (pytest.approx((11 / 13 + 9 / 11) / 2, abs=1e-6), target.backend_name)


def test_a_jax_array_on_several_devices():
    pytest.importorskip("jax")
    code = """import jax, numpy, gpuclust
sharding = jax.NamedSharding(jax.make_mesh((2,), ("rows",)), jax.P("rows"))
X, labels = (jax.device_put(numpy.array(values), sharding) for values in ([0.0, 1, 10, 11], [0, 0, 1, 1]))
assert len(X.devices()) == 2
print(gpuclust.silhouette_score(X, labels))"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert float(subprocess.check_output([sys.executable, "-c", code], env=environment)) == pytest.approx(0.899749)


class SelfIndexing:
    """Like AnnData, whose rows are AnnData objects."""

    def __len__(self):
        return 60

    def __getitem__(self, index):
        pytest.fail("The object was indexed.")


@pytest.mark.parametrize("argument", [SelfIndexing(), [SelfIndexing()], {1, 2}, object()])
def test_an_object_that_is_no_array_raises_type_error(argument):
    for call in (
        lambda: gpuclust.silhouette_score(argument, LABELS),
        lambda: gpuclust.silhouette_score(X, argument),
        lambda: gpuclust.silhouette_score(X, LABELS, sample_weight=argument),
        lambda: gpuclust.evaluate(X, argument),
    ):
        with pytest.raises(TypeError, match="must be an array, a list or a data frame"):
            call()


def test_an_array_with_only_the_cuda_array_interface_stays_on_the_device(cuda, monkeypatch):
    cupy, device_array = sys.modules["cupy"], cuda.place(X)
    wrapper = SimpleNamespace(__cuda_array_interface__=getattr(device_array, "__cuda_array_interface__", {}))
    if cuda.name == "emulated":
        upload = cupy.asarray
        monkeypatch.setattr(cupy, "asarray", lambda array: device_array if array is wrapper else upload(array))
    values = gpuclust.silhouette_samples(wrapper, LABELS)
    np.testing.assert_allclose(values.get(), metrics.silhouette_samples(X, LABELS), atol=1e-9)


@pytest.mark.parametrize("error", ["ImportError", "OSError"])
def test_a_broken_cupy_does_not_affect_the_numpy_backend(monkeypatch, tmp_path, error):
    (tmp_path / "cupy.py").write_text(f"raise {error}('libcudart is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)

    class DeviceArray:
        dtype = X.dtype

        def __dlpack_device__(self):
            return 2, 0

        def __array__(self, dtype=None, copy=None):
            return X

    result = gpuclust.silhouette(DeviceArray(), LABELS, backend="numpy")
    assert (result.score, result.backend) == (pytest.approx(metrics.silhouette_score(X, LABELS)), "numpy")
    with pytest.raises(RuntimeError, match="CuPy cannot be imported to read it: libcudart"):
        gpuclust.silhouette(SimpleNamespace(__cuda_array_interface__={}), LABELS, backend="numpy")
