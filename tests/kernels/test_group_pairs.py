"""The kernels that compute each Euclidean pair once."""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from support import emulator, oracle
from support.operations import Case
from support.planted import planted
from support.samples import KINDS, make
from support.targets import emulated_cupy

import gpuclust
from gpuclust.backends.cuda import symmetric
from gpuclust.backends.cuda.kernels import STORE_PAIRS, SUM_PAIRS, VARIANTS, Variant
from gpuclust.backends.cuda.self_check import KernelCheckError
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, Points
from gpuclust.runtime.workspace import to_host

PAIR_VARIANTS = [variant for variant in VARIANTS if variant.kernel in (SUM_PAIRS, STORE_PAIRS)]
SPLIT_SUMS = Variant.from_pair_kernel(SUM_PAIRS, FLOAT32, FLOAT32, 32)
SPLIT_MATRIX = Variant.from_pair_kernel(STORE_PAIRS, FLOAT32, FLOAT32, 32)
# The magnitude to which float32 points are scaled.
MAX_COORDINATE = 2.0**44


def create_backend(variant=None):
    """Return a CUDA backend that runs `variant` unverified wherever it applies."""
    from gpuclust.backends.cuda.backend import CudaBackend

    return CudaBackend(on_trial=variant)


def create_case(backend, sizes, X, dtype=np.float32):
    return Case(backend, sizes, X.shape[1], dtype=dtype, X=X * MAX_COORDINATE / np.abs(X).max())


def check_variant(variant, sizes, X):
    with create_backend(variant) as backend:
        case = create_case(backend, sizes, X, np.float32 if variant.arguments[0] == "float" else np.float64)
        if variant.kernel == SUM_PAIRS:
            case.check_group_means()
            case.check_sums()
        else:
            case.check_tile()
            matrix = to_host(backend.tile(case.points, case.points))
            oracle.assert_close(matrix, case.distances, case.dtype)
            assert (matrix == matrix.T).all()


def prefer_pair_variants(monkeypatch):
    """Select the pair kernels for jobs of any size, provided that they pass their check."""
    monkeypatch.setattr(
        type(create_backend()),
        "_is_pair_variant_faster",
        lambda self, variant, points, _: self._is_variant_usable(variant, points.n_features),
    )


@pytest.fixture
def launched(cuda, monkeypatch):
    """The variants that the pair kernels' host code launches, with a cost model that prefers them at any size."""
    backend_type, variants = type(create_backend()), []
    launch = backend_type.launch_unverified

    def record_launch(variant, *arguments):
        variants.append(variant)
        launch(variant, *arguments)

    monkeypatch.setattr(backend_type, "launch_unverified", staticmethod(record_launch))
    prefer_pair_variants(monkeypatch)
    return variants


@pytest.mark.parametrize("variant", PAIR_VARIANTS, ids=str)
def test_partial_tiles_in_any_thread_order(cuda, variant):
    feature_counts = (4, 17, 70) if variant.uses_tensor_cores else [int(variant.arguments[-1])] * 3
    cases = zip(emulator.ORDERS, ([3, 270, 1, 128], [2, 1, 3], [40, 131]), feature_counts, strict=True)
    for order, sizes, feature_count in cases:
        emulator.state.order = order
        check_variant(variant, sizes, make("blobs", sum(sizes), feature_count, 3)[0])
    assert cuda.name == "gpu" or emulator.state.counts[str(variant)] >= 6


@pytest.mark.parametrize("feature_count", [2, 5])
def test_several_bands_blocks_and_launches(cuda, monkeypatch, feature_count):
    """A group of more than 16 tiles, and blocks of several column tiles."""
    variant = Variant.from_pair_kernel(SUM_PAIRS, FLOAT32, FLOAT32, feature_count)
    with create_backend(variant) as backend:
        monkeypatch.setattr(sys.modules[type(backend).__module__], "LONGEST_LAUNCH_NS", 0)
        backend.device_model = replace(backend.device_model, processor_count=1)
        create_case(backend, [2200, 130], make("noise", 2330, feature_count, 2)[0]).check_group_means()
    assert cuda.name == "gpu" or emulator.state.counts[str(variant)] > 10


@pytest.mark.parametrize("working_memory", [1e-3, 0.15])
def test_sums_go_by_batches_within_working_memory(cuda, working_memory):
    variant, sizes = Variant.from_pair_kernel(SUM_PAIRS, FLOAT32, FLOAT32, 2), [20, 140, 3, 60, 1, 30]
    with gpuclust.config_context(working_memory=working_memory):
        check_variant(variant, sizes, make("blobs", sum(sizes), 2, 4)[0])
    assert cuda.name == "gpu" or emulator.state.counts[str(variant)] > 4


def test_requests_are_split_between_whole_pairs_and_the_general_kernel(cuda, launched):
    with create_backend() as backend:
        case = create_case(backend, [1280, 1280, 5], make("blobs", 2565, 2, 3)[0])
        is_requested = np.zeros(case.group_sums.T.shape, bool)
        is_requested[0, :2500] = is_requested[1, 100:1280] = is_requested[1, 1300:1303] = is_requested[2, ::7] = True
        groups, rows = map(np.ascontiguousarray, np.nonzero(is_requested))
        arguments = case.points, case.offsets, backend.asarray(rows), backend.asarray(groups)
        variant = Variant.from_pair_kernel(SUM_PAIRS, FLOAT32, FLOAT32, 2)
        is_selected = symmetric.RequestPlan(backend, variant, *arguments).savings_ns > 0
        assert 0 < is_selected.sum() < len(is_selected)
        oracle.assert_close(to_host(backend.sums(*arguments)), case.group_sums[rows, groups], np.float32)
    assert variant in launched


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_public_calls_keep_the_documented_error(cuda, launched, kind, dtype):
    X, labels = make(kind, 5003 if cuda.name == "gpu" else 250, 32, 2, dtype)
    result = gpuclust.silhouette(X, labels)
    assert result.backend == "cuda"
    oracle.assert_close(result.values, oracle.silhouette(X, labels).values, dtype, absolute=True)
    oracle.assert_close(gpuclust.pairwise_distances(X[:-100]), oracle.distances(X[:-100], X[:-100]), dtype)
    assert {SUM_PAIRS, STORE_PAIRS} <= {variant.kernel for variant in launched}


def make_hard_data(name, point_count, feature_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(point_count, feature_count))
    if name == "offset":
        return X + 1e5
    if name == "outlier":
        X[7, 0] = 1e12
        return X
    prototypes = rng.normal(size=(8, feature_count))[rng.integers(8, size=point_count)]
    return prototypes + {"duplicates": 0, "tight clusters": 1e-3, "loose clusters": 0.15}[name] * X


@pytest.mark.parametrize("name", ["offset", "outlier", "duplicates", "tight clusters", "loose clusters"])
def test_cancellation_under_random_labels(cuda, name):
    sizes, feature_counts = ([1500, 700, 900], (8, 384, 3072)) if cuda.name == "gpu" else ([100, 60], (24,))
    for feature_count in feature_counts:
        for variant in SPLIT_SUMS, SPLIT_MATRIX:
            check_variant(variant, sizes, make_hard_data(name, sum(sizes), feature_count))


def test_fixed_point_sums_resolve_weights_of_any_magnitude(cuda):
    with create_backend(SPLIT_SUMS) as backend:
        case = create_case(backend, [60, 70], make_hard_data("outlier", 130, 8))
        weights = 10 ** case.rng.uniform(-14, 14, 130)
        groups, rows = np.divmod(np.arange(260), 130)
        points = replace(case.points, weights=backend.asarray(weights))
        sums = backend.sums(points, case.offsets, backend.asarray(rows), backend.asarray(groups))
    expected = np.add.reduceat(case.distances * weights, case.offsets[:-1], axis=1)
    oracle.assert_close(to_host(sums), expected[rows, groups], np.float32)


@pytest.mark.parametrize("variant", PAIR_VARIANTS, ids=str)
def test_first_use_check_passes(cuda, variant):
    with create_backend() as backend:
        assert backend._is_variant_usable(variant, 3072 if cuda.name == "gpu" else 32)


def test_imprecise_tensor_cores_fall_back_to_differences(monkeypatch):
    X, labels = make("flat", 200, 40, 2, np.float32)
    with emulated_cupy(fresh=True):
        prefer_pair_variants(monkeypatch)
        emulator.state.extra_bits = -6
        with pytest.warns(UserWarning, match="sum_group_pairs.*a slower kernel runs"):
            result = gpuclust.silhouette(X, labels, backend="cuda")
    oracle.assert_close(result.values, oracle.silhouette(X, labels).values, np.float32, absolute=True)


@pytest.mark.parametrize(("extra_bits", "is_accepted"), [(0, True), (-4, False)])
def test_first_use_check_measures_products_at_the_acceptance_limit(extra_bits, is_accepted):
    with emulated_cupy(fresh=True), warnings.catch_warnings(action="ignore"), create_backend() as backend:
        emulator.state.extra_bits = extra_bits
        assert backend._is_variant_usable(SPLIT_MATRIX) == is_accepted


@pytest.mark.parametrize("feature_count", [512, 3072])
def test_long_sums_after_a_dominant_feature_keep_the_documented_error(cuda, feature_count):
    """The products of each later operand step are under half a unit in the last place of the first one."""
    direction = np.where(np.arange(feature_count), 6e-5, 1)
    for max_radius in 0.3, 0.45, 0.6:
        radii = np.outer([*[1] * 16, *np.linspace(0.8, 1, 16) * max_radius], [1, -1]).reshape(-1, 1)
        with create_backend(SPLIT_MATRIX) as backend:
            case = create_case(backend, [32, 32], radii * direction)
            matrix = backend.tile(case.points.take(slice(32)), case.points.take(slice(32, None)))
        oracle.assert_close(to_host(matrix), case.distances[:32, 32:], np.float32)


def test_float64_weights_of_extreme_ratio(cuda, launched):
    rng, labels = np.random.default_rng(0), np.arange(40) % 8
    X, weights = rng.normal(size=(40, 2)), np.where(np.arange(40) < 8, rng.uniform(0.2, 0.9, 40), 1e-40)
    results = [gpuclust.silhouette(X, labels, sample_weight=weights, backend=name) for name in ("cuda", "numpy")]
    assert [result.backend for result in results] == ["cuda", "numpy"]
    oracle.assert_close(results[0].values, results[1].values, np.float64, absolute=True)


def test_records_stay_within_the_budget_beside_a_giant_group():
    padded_sizes, max_records = np.array([10**6, *[128] * 400, 10**5]), 3 * 10**6
    pair_counts = np.zeros((len(padded_sizes),) * 2, int)
    for earlier, later in symmetric._split_group_pairs(padded_sizes, max_records):
        record_count = len(earlier) * padded_sizes[later].sum() + len(later) * padded_sizes[earlier].sum()
        assert record_count / (2 if earlier == later else 1) <= max_records
        pair_counts[np.ix_(earlier, later)] += 1
    assert (pair_counts[np.triu_indices(len(padded_sizes))] == 1).all()


def test_requests_pad_only_the_groups_that_they_use(emulated):
    with create_backend(SPLIT_SUMS) as backend:
        case = create_case(backend, [100, *[2] * 300], make("noise", 700, 16, 2)[0])
        emulated.largest_array = 4 * case.X.nbytes
        sums = backend.sums(case.points, case.offsets, backend.xp.arange(100), backend.xp.zeros(100, np.int64))
    oracle.assert_close(to_host(sums), case.group_sums[:100, 0], np.float32)


def test_short_requests_are_not_planned(emulated, monkeypatch):
    monkeypatch.setattr(symmetric, "RequestPlan", None)
    with create_backend() as backend:
        offsets = np.append(0, 10**6 + np.arange(1001))
        points = Points(backend.xp.zeros((offsets[-1], 4), np.float32), Form.EUCLIDEAN, FLOAT32)
        groups, rows = np.divmod(np.arange(10, 10_010), 10)
        assert not to_host(backend.sums(points, offsets, backend.asarray(rows), backend.asarray(groups))).any()


BUGS = {
    "a stage read before it arrives": ("wait_for_copies<STAGE_COUNT - 2>", "wait_for_copies<STAGE_COUNT - 1>"),
    "a stage overwritten while it is read": ("__syncthreads();  // This stage is complete", "//"),
    "the diagonal tile added twice": ("tile.row_tile == tile.column_tile || !holds_sums", "!holds_sums"),
    "low halves lost": ("mma(sums[m], row_low[m], column_high);", ""),
    "errors not bounded": ("is_row_accurate && is_column_accurate", "true"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_first_use_check_catches_an_injected_bug(bug):
    with planted(SUM_PAIRS, *BUGS[bug]), create_backend() as backend, pytest.raises(KernelCheckError):
        backend.trust(SPLIT_SUMS)


@pytest.mark.parametrize(
    ("data", "float64_slowdown", "expected"), [("noise", 1, "float"), ("blobs", 1, "double"), ("blobs", 32, "float")]
)
def test_matrix_uses_float64_products_where_recomputation_is_slower(cuda, data, float64_slowdown, expected):
    with create_backend() as backend:
        backend.device_model = replace(backend.device_model, float32_slowdown=1, float64_slowdown=float64_slowdown)
        points = Points(backend.asarray(make(data, 20_000, 384, 4, np.float32)[0]), Form.EUCLIDEAN, FLOAT32)
        assert symmetric.select_matrix_arithmetic(backend, SPLIT_MATRIX, points, points).arguments[1] == expected


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_matrix_that_is_computed_by_blocks_is_exactly_symmetric(cuda, launched, dtype):
    X = make("blobs", 150, 8, 3, dtype)[0]
    with gpuclust.config_context(working_memory=0.05):
        matrix = gpuclust.pairwise_distances(X)
    assert sum(variant.kernel == STORE_PAIRS for variant in launched) > 1
    oracle.assert_close(matrix, oracle.distances(X, X), dtype)
    assert (matrix == matrix.T).all()
