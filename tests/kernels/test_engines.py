"""The engines that only large float32 jobs get: tensor cores, and the one for two features."""

import sys

import numpy as np
import pytest
from support import emulator, oracle
from support.operations import Case
from support.samples import KINDS, make
from support.targets import emulated_cupy

import gpuclust
from gpuclust.backends.cuda.kernels import PLANAR, TENSOR, VARIANTS

SPECIAL = [variant for variant in VARIANTS if {PLANAR, TENSOR} & set(variant.arguments)]
# Prepared points are about this large.
TOP = 2.0**44


def on_trial(variant):
    return sys.modules["gpuclust.backends.cuda.backend"].CudaBackend(on_trial=variant)


def always_special(monkeypatch):
    from gpuclust.backends.cuda.backend import CudaBackend

    for name in ("SPECIAL_WORK", "SPECIAL_RANGE"):
        monkeypatch.setattr(sys.modules[CudaBackend.trust.__module__], name, 0)
    monkeypatch.setattr(CudaBackend, "_find_pair_variant", lambda *_: None)


@pytest.mark.parametrize("variant", SPECIAL, ids=str)
def test_ragged_edges_in_any_thread_order(cuda, variant):
    widths = (1, 2, 2) if PLANAR in variant.arguments else (17, 32, 70)
    with on_trial(variant) as backend:
        for order, sizes, d in zip(emulator.ORDERS, ([3, 270, 1, 5], [2, 1, 3] * 25, [40, 3, 30]), widths, strict=True):
            emulator.state.order = order
            X = make("blobs", sum(sizes), d, 3)[0]
            Case(backend, sizes, d, X=X * TOP / np.abs(X).max()).check(variant.kernel)
    assert cuda.name == "gpu" or emulator.state.counts[str(variant)] >= 3


@pytest.mark.parametrize("kind", KINDS)
def test_tensor_cores_keep_the_promised_precision(cuda, monkeypatch, kind):
    always_special(monkeypatch)
    X, labels = make(kind, 5003 if cuda.name == "gpu" else 300, 32, 2, np.float32)
    found = gpuclust.silhouette(X, labels)
    oracle.assert_close(found.values, oracle.silhouette(X, labels).values, np.float32, absolute=True)
    with gpuclust.config_context(working_memory=0.5):
        matrix = gpuclust.pairwise_distances(X[:140])
    oracle.assert_close(matrix, oracle.distances(X[:140], X[:140]), np.float32)
    assert (matrix == matrix.T).all()
    assert found.backend == "cuda"
    assert cuda.name == "gpu" or emulator.state.counts[f"group_means<float, {TENSOR}, Euclidean>"]


@pytest.mark.parametrize(("kind", "d", "scale"), [("flat", 2048, TOP), ("noise", 32, 1e3), ("noise", 32, 2.0**50)])
def test_at_the_limits_of_features_and_of_float16(cuda, kind, d, scale):
    X = make(kind, 32, d, 2)[0]
    with on_trial(SPECIAL[-1]) as backend:
        Case(backend, [30, 2], d, X=X * scale / np.abs(X).max()).check_tile()


def test_coarse_tensor_cores_fail_the_first_check_and_the_plain_kernel_runs(monkeypatch):
    X = make("flat", 60, 40, 2, np.float32)[0]
    with emulated_cupy(fresh=True):
        always_special(monkeypatch)
        emulator.state.extra_bits = -5
        with pytest.warns(UserWarning, match="a slower kernel runs"):
            gpuclust.pairwise_distances(X, backend="cuda")
        emulator.state.counts.clear()
        oracle.assert_close(gpuclust.pairwise_distances(X, backend="cuda"), oracle.distances(X, X), np.float32)
        assert [name for name in emulator.state.counts if "<" in name] == ["tile<float, Differences, Euclidean>"]


@pytest.mark.parametrize("variant", SPECIAL, ids=str)
def test_each_passes_its_first_check(cuda, variant):
    with cuda.backend() as backend:
        assert backend._is_variant_usable(variant)
