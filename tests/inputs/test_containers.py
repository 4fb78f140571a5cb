"""The same numbers give the same result, whatever holds them."""

import decimal
import pickle

import numpy as np
import pandas as pd
import pytest
from support import oracle
from support.samples import A_LABELS, A, make
from support.targets import need, running_on

import gpuclust
from bench.peers import is_installed
from gpuclust.inputs.tables import read_table
from gpuclust.runtime.workspace import is_on_gpu

NAMES = ["x", "y", "age"]
# Small whole numbers, which every type holds exactly.
X, LABELS = make("blobs", 40, 3, 3)
X = (4 * X).round() + 60


def library(name):
    need(name, is_installed(name), f"{name} is not installed.")
    return pytest.importorskip(name)


def columns(values):
    return dict(zip(NAMES, np.transpose(values), strict=True))


CONTAINERS = {
    "list": lambda: X.tolist(),
    "list of arrays": lambda: list(X),
    "decimals": lambda: [[decimal.Decimal(value) for value in row] for row in X],
    "big-endian": lambda: X.astype(">f4"),
    "big-endian integers": lambda: X.astype(">i8"),
    "long double": lambda: X.astype(np.longdouble),
    "uint8": lambda: X.astype(np.uint8),
    "unmasked": lambda: np.ma.array(X),
    "pandas": lambda: pd.DataFrame(X, columns=NAMES),
    "pandas, mixed": lambda: pd.DataFrame(X, columns=NAMES).astype({"x": "int8", "y": "float32", "age": object}),
    "pandas, nullable": lambda: pd.DataFrame(X, columns=NAMES).astype({"x": "Int64", "y": "Float32", "age": "UInt8"}),
    "pandas, on Arrow": lambda: library("pyarrow") and pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
    "pandas, vectors": lambda: pd.Series(list(X)),
    "polars": lambda: library("polars").DataFrame(columns(X)),
    "polars, vectors": lambda: library("polars").DataFrame({"embedding": X}),
    "arrow": lambda: library("pyarrow").table(columns(X)),
    "arrow, in chunks": lambda: (pa := library("pyarrow")).concat_tables(map(pa.table, map(columns, (X[:9], X[9:])))),
    "torch": lambda: library("torch").tensor(X, requires_grad=True),
    "torch, rows": lambda: list(library("torch").tensor(X, requires_grad=True)),
    "torch, bfloat16": lambda: library("torch").tensor(X).bfloat16(),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_function_takes_every_container(target, name):
    given = CONTAINERS[name]()
    s = gpuclust.silhouette(given, LABELS)
    assert s.backend == target.backend_name
    oracle.assert_close(s.values, oracle.silhouette(X, LABELS).values, np.float32, absolute=True)
    for function, arguments in (
        (gpuclust.pairwise_distances, ()),
        (gpuclust.k_distances, (2,)),
        (gpuclust.linkage, ()),
        (gpuclust.dunn_score, (LABELS,)),
        (gpuclust.dbcv_score, (LABELS,)),
        (gpuclust.davies_bouldin_score, (LABELS,)),
    ):
        oracle.assert_close(function(given, *arguments), function(X, *arguments), np.float32)
    assert gpuclust.sweep(given, k=3, n_init=1, standardize=True, truth=LABELS).best().scores["purity"] > 0.6


def test_jax_arrays():
    jax = pytest.importorskip("jax")
    for dtype in "float32", "bfloat16":
        found = gpuclust.silhouette_score(jax.numpy.array(X, dtype), jax.numpy.array(LABELS))
        assert found == gpuclust.silhouette_score(X.astype(np.float32), LABELS)


@pytest.mark.parametrize("name", ["polars", "pyarrow", "torch"])
def test_labels_and_weights_from_other_libraries(name):
    module, weights = library(name), 1.0 + LABELS
    vector = getattr(module, {"polars": "Series", "pyarrow": "array", "torch": "tensor"}[name])
    found = gpuclust.silhouette_score(X, vector(LABELS), sample_weight=vector(weights))
    assert found == gpuclust.silhouette_score(X, LABELS, sample_weight=weights)
    if name != "torch":
        frame = (module.DataFrame if name == "polars" else module.table)({"a": LABELS, "b": LABELS.astype(str)})
        assert gpuclust.evaluate(X, frame).table.index.tolist() == ["a", "b"]


@pytest.mark.parametrize("name", ["pandas", "polars", "pyarrow"])
def test_errors_name_the_column(name):
    frame = getattr(library(name), "table" if name == "pyarrow" else "DataFrame")
    for values, message in (
        ([1, None, 3, 4], r"NaN in 1 row \(first: row 1, column 'age'\)"),
        ([True, None, False, True], "row 1, column 'age'"),
        (["1", "2", "3", "4"], "Column 'age' of X must hold real numbers, but holds text"),
        (np.arange(4).astype("datetime64[ms]"), "Column 'age' of X must hold real numbers, but holds datetime"),
    ):
        with pytest.raises(ValueError, match=message):
            gpuclust.silhouette_score(frame({"x": A[:, 0], "age": values}), A_LABELS)


def frames_of_floats(values):
    pa, polars = library("pyarrow"), library("polars")
    padded = {name: pa.array(np.append(each[:3], each), from_pandas=True) for name, each in columns(values).items()}
    table = pa.table(padded).slice(3)
    in_chunks = pa.concat_tables([table.slice(0, 9), table.slice(9)])
    return table, in_chunks, pa.record_batch(padded).slice(3), polars.from_arrow(in_chunks, rechunk=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frames_of_one_type_keep_it_and_their_names(dtype):
    for frame in frames_of_floats(X.astype(dtype)):
        np.testing.assert_array_equal((table := read_table(frame)).values, X.astype(dtype), strict=True)
        assert table.columns == NAMES
    (values := X.astype(dtype))[11, 2] = np.nan
    for frame in frames_of_floats(values):
        with pytest.raises(ValueError, match=f"row 11, column {NAMES[2]!r}"):
            gpuclust.silhouette_score(frame, LABELS)
        with pytest.raises(ValueError, match="at least one of each"):
            read_table(frame.slice(0, 0))


def test_an_index_of_floats_is_no_feature():
    frame = pd.DataFrame(X.astype(float), np.linspace(0, 1, len(X)), NAMES)
    assert read_table(library("pyarrow").Table.from_pandas(frame)).columns == NAMES


def test_a_missing_nullable_value_is_located():
    with pytest.raises(ValueError, match="row 2, column 'n'"):
        gpuclust.inertia(pd.DataFrame({"n": pd.array([0, 1, None, 11], "Int64")}), A_LABELS)


LATE = np.array([0, 1, 10, 11]) + 17 * 10**17


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pd.DataFrame({"time": LATE, "x": np.zeros(4)}), "Column 'time' of X has values that float64 cannot tell"),
        (list(np.ma.masked_equal(A, 1)), "masked"),
        (np.array([np.complex128(1j), 1, 2, 3], object), "complex"),
        (np.array([np.datetime64(1, "s"), 1.5, 2, 3], object), "must hold real numbers"),
    ],
)
def test_nothing_is_lost_quietly(given, message):
    with pytest.raises(ValueError, match=message):
        gpuclust.silhouette_score(given, A_LABELS)


def test_timestamps_that_survive_are_accepted():
    for given in LATE.astype(object), pd.DataFrame({"time": LATE + A[:, 0].astype(int) * 10**14, "x": np.zeros(4)}):
        assert gpuclust.silhouette_score(given, A_LABELS) == pytest.approx(0.899749, abs=1e-6)


def test_columns_are_not_mixed_up():
    frame = pd.DataFrame(X, 5 * np.arange(40)[::-1], NAMES)
    assert read_table(library("pyarrow").Table.from_pandas(frame)).columns == NAMES
    with pytest.raises(ValueError, match="same columns in a different order"):
        gpuclust.pairwise_distances(frame, frame[NAMES[::-1]])


def test_the_index_is_kept():
    frame = pd.DataFrame(X, index=[f"cell {row}" for row in range(len(X))])
    assert gpuclust.silhouette(frame, LABELS).to_frame().index.equals(frame.index)
    s = gpuclust.evaluate(frame, LABELS, sample_size=9, standardize=True).best().silhouette()
    assert s.to_frame().index.equals(frame.index[s.rows])


def test_reading_copies_nothing_that_is_one_array_already():
    for given in X, pd.DataFrame(X, copy=False), library("torch").from_numpy(X):
        assert np.shares_memory(read_table(given).values, X)


def test_reports_can_be_pickled():
    import scipy.sparse

    wide = scipy.sparse.random_array((40, 300), density=0.05, random_state=0)
    for given in X, wide:
        report = pickle.loads(pickle.dumps(gpuclust.evaluate(given, LABELS, metric="cosine")))
        assert report.best().silhouette().score == pytest.approx(report.best().scores["silhouette"])


class OnSecondGpu:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.dtype, self.__dlpack__ = array.dtype, array.__dlpack__

    def __dlpack_device__(self):
        return 2, 1


def test_an_array_on_a_gpu_comes_by_dlpack_on_its_own_device(emulated, monkeypatch):
    from support import cupy_stand_in

    entered, enter_device = [], cupy_stand_in.Device.__enter__

    def record_and_enter(device):
        entered.append(device.id)
        return enter_device(device)

    monkeypatch.setattr(cupy_stand_in.Device, "__enter__", record_and_enter)
    values = gpuclust.silhouette_samples(OnSecondGpu(X), OnSecondGpu(LABELS))
    assert is_on_gpu(values)
    assert (emulated.counts["exchanges"], entered[0]) == (2, 1)
    oracle.assert_close(values.get(), oracle.silhouette(X, LABELS).values, np.float64, absolute=True)


@pytest.mark.on_gpu
def test_a_tensor_that_is_still_being_written_on_another_stream():
    with running_on("gpu"):
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("This PyTorch has no CUDA.")
        for dtype in torch.float64, torch.bfloat16:
            with torch.cuda.stream(torch.cuda.Stream()):
                ready = torch.tensor(X, device="cuda", dtype=dtype, requires_grad=True)
                busy = torch.ones(8192, 8192, device="cuda")
                tensor = ready * ((busy @ busy)[0, 0] / 8192).to(dtype)
                values = gpuclust.silhouette_samples(tensor, LABELS)
            oracle.assert_close(values.get(), oracle.silhouette(X, LABELS).values, np.float32, absolute=True)
