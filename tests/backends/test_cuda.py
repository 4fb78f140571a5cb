"""The CUDA backend's host code."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support import oracle
from support.operations import OPERATIONS, Case
from support.samples import clusters_of, make
from support.targets import running_on

import gpuclust
from gpuclust.backends.cuda.kernels import Variant
from gpuclust.engine import closest_pair, mean_distances
from gpuclust.engine.diameter import greatest_diameter
from gpuclust.engine.inner_radii import find_shapes
from gpuclust.engine.pruning import Bounds, by_pruning
from gpuclust.runtime.workspace import is_on_gpu


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("metric", oracle.METRICS)
def test_agrees_with_numpy(cuda, metric, dtype):
    """On hardware the data is large enough for every route, and for grids that fill the card."""
    for kind, d, k in ("blobs", 2, 40), ("noise", 33, 9), ("random_labels", 5, 3):
        X, labels = make(kind, 20_011 if cuda.name == "gpu" else 311, d, k, dtype)
        s, expected = (gpuclust.silhouette(X, labels, metric=metric, backend=name) for name in ("cuda", "numpy"))
        assert (s.backend, expected.backend) == ("cuda", "numpy")
        oracle.assert_close(s.values, expected.values, dtype, absolute=True)
        tables = (gpuclust.dunn_table(X, labels, metric=metric, backend=name) for name in ("cuda", "numpy"))
        oracle.assert_close(*tables, dtype)


@pytest.mark.parametrize("backend", ["cuda", "numpy"])
def test_device_input_gives_device_arrays(cuda, backend):
    X, labels = make("blobs", 70, 3, 4)
    placed = cuda.place(X)
    values = gpuclust.silhouette_samples(placed, cuda.place(labels), backend=backend)
    whole = gpuclust.pairwise_distances(placed, backend=backend)
    (block,) = gpuclust.pairwise_distances_chunked(X, placed, backend=backend)
    assert all(map(is_on_gpu, (values, whole, block)))
    oracle.assert_close(values.get(), oracle.silhouette(X, labels).values, np.float64, absolute=True)
    oracle.assert_close([whole.get(), block.get()], [oracle.distances(X, X)] * 2, np.float64)
    assert isinstance(gpuclust.silhouette(placed, labels, backend=backend).values, np.ndarray)
    assert np.array_equal(placed.get(), X)


@pytest.mark.parametrize("metric", oracle.METRICS)
def test_device_data_is_not_copied_to_the_host(emulated, metric):
    X, labels = make("blobs", 300, 3, 4)
    placed = sys.modules["cupy"].asarray(X)
    for _ in ("The first use checks the kernels.", "This one counts."):
        emulated.counts.clear()
        gpuclust.silhouette_samples(placed, labels, metric=metric)
        gpuclust.dunn(placed, labels, metric=metric)
        gpuclust.pairwise_distances(placed, metric=metric)
    assert 0 < emulated.counts["bytes_to_host"] < 200


@pytest.mark.parametrize(
    ("metric", "work"),
    [
        ("euclidean", mean_distances.by_dense_pass),
        ("euclidean", lambda clusters: by_pruning(Bounds(clusters, find_shapes(clusters, with_axes=True)[-1]))),
        ("cosine", mean_distances.by_moments),
        ("manhattan", mean_distances.by_prefix_sums),
        ("euclidean", closest_pair.by_bounds),
        ("euclidean", greatest_diameter),
    ],
    ids=["dense", "pruning", "moments", "prefix_sums", "closest_pair", "diameter"],
)
def test_launches_and_waits_do_not_grow_with_k(emulated, metric, work):
    counts = []
    for k in (4, 4, 200):
        with gpuclust.backends.choice.choose_backend("cuda", None) as backend:
            clusters, _ = clusters_of(backend, *make("blobs", 800, 3, k), metric)
            emulated.counts.clear()
            work(clusters)
        counts.append(emulated.counts.copy())
    _, few, many = counts
    assert 0 < many["launches"] <= few["launches"]
    # Repairs of cancelled distances happen or not, by the data.
    assert many["waits"] <= few["waits"] + 3
    assert many["operations"] <= few["operations"] + 60


@pytest.mark.parametrize("operation", OPERATIONS)
def test_long_work_goes_in_several_launches(cuda, monkeypatch, operation):
    with cuda.backend() as backend:
        monkeypatch.setattr(sys.modules[type(backend).__module__], "LONGEST_LAUNCH_NS", 0)
        backend._full_grid, backend.device_model = 1, replace(backend.device_model, processor_count=1)
        Case(backend, [100, 3, 250], 3).check(operation)


def test_a_launch_refuses_what_the_kernel_would_misread(cuda):
    from gpuclust.backends.cuda.launch import launch

    values, cuts, out = map(cuda.place, (np.ones(8), np.array([0, 4]), np.zeros(1)))
    variant = Variant("reduce_ranges", ("Sum",))
    launch(variant, (1,), 256, values, 1, cuts, 1, 1, out)
    assert out.tolist() == [4]
    for wrong in values[::2], values.astype(np.float32), np.ones(8):
        with pytest.raises(TypeError, match=r"contiguous device array as double\*"):
            launch(variant, (1,), 256, wrong, 1, cuts, 1, 1, out)


@pytest.mark.on_gpu
def test_streams_calling_at_once_get_the_same_bits():
    with running_on("gpu"):
        import cupy

        def score(seed):
            X, labels = make("blobs", 60_000, 8, 20, np.float32, seed)
            with cupy.cuda.Stream(non_blocking=True):
                return gpuclust.silhouette_samples(cupy.asarray(X), labels, backend="cuda").get().tobytes()

        alone = list(map(score, range(4)))
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(score, [0, 1, 2, 3] * 2)) == alone * 2
