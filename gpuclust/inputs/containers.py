"""Other libraries' containers as NumPy or CuPy arrays, without a copy wherever they allow it."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuclust.inputs.array_protocols import NotAnArrayError, as_array, is_instance, widen_extension_dtype
from gpuclust.inputs.rounding import check_float64_conversion, check_python_integers
from gpuclust.inputs.rows import SparseRows
from gpuclust.runtime.config import get_config
from gpuclust.runtime.memory import gibibytes, too_little_for
from gpuclust.runtime.scheduler import get_workers
from gpuclust.runtime.workspace import Array, HostArray

# A sparse matrix with at least this share of entries, or this few columns, takes hardly more memory when dense.
DENSE_SHARE, NARROW = 0.25, 16
WORKER_COPIES = 3
# NumPy would turn these into floats without a word.
NOT_REAL = np.datetime64, np.timedelta64, complex
NOT_NUMBERS = dict.fromkeys("SUT", "text") | {"O": "text or other objects"}


def _real(values: Array, name: str) -> Array:
    values = widen_extension_dtype(values)
    if values.dtype == object and not any(isinstance(each, str | bytes) for each in values.flat):
        import pandas

        objects = values
        try:
            values = np.array(np.where(pandas.isna(values), np.nan, values).tolist())
            if values.dtype == object and not any(isinstance(each, NOT_REAL) for each in values.flat):
                values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold real numbers, with rows of one length: {error}") from None
        check_python_integers(objects, values, name)
    if values.dtype.kind == "f" and values.itemsize > 8:
        check_float64_conversion(values, name)
    if values.dtype.kind not in "biuf":
        held = NOT_NUMBERS.get(values.dtype.kind, f"{values.dtype} values")
        raise ValueError(f"{name} must hold real numbers, but holds {held}.")
    return values


def _sparse(data: Any, name: str) -> HostArray | SparseRows:
    from scipy.sparse import csr_array

    matrix = csr_array(data.reshape(-1, 1) if data.ndim == 1 else data)
    _real(matrix.data, name)
    n, d = matrix.shape
    if d <= NARROW or matrix.nnz >= DENSE_SHARE * n * d:
        return matrix.toarray()
    check_float64_conversion(matrix.data, name)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return SparseRows(matrix)


def is_sparse(data: Any) -> bool:
    return any(is_instance(data, module, "sparray", "spmatrix") for module in ("scipy.sparse", "cupyx.scipy.sparse"))


def index_columns(table: Any) -> list[Any]:
    """Those of an Arrow table that pandas wrote from its index."""
    return (table.schema.pandas_metadata or {}).get("index_columns", [])


def columns_of(data: Any) -> list[tuple[Any, Any]] | None:
    """The name and values of each column of a data frame."""
    if is_instance(data, "pandas", "DataFrame"):
        return list(data.items())
    if is_instance(data, "polars", "DataFrame"):
        return [(column.name, column) for column in data]
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        index = index_columns(data)
        return [each for each in zip(data.column_names, data.columns, strict=True) if each[0] not in index]
    return None


def _of_one_type(data: Any) -> tuple[HostArray, list[Any]] | None:
    """The values and column names of a frame that its library can convert whole, which is far quicker on wide ones."""
    if is_instance(data, "pandas", "DataFrame") and len(kinds := set(data.dtypes)) == 1:
        (kind,) = kinds
        if isinstance(kind, np.dtype) and kind.kind in "biuf":
            return data.to_numpy(), list(data.columns)
    # Only floats keep their type where a value is missing.
    if is_instance(data, "polars", "DataFrame") and set(map(str, set(data.dtypes))) in ({"Float32"}, {"Float64"}):
        return data.to_numpy(), data.columns
    if is_instance(data, "pyarrow", "Table", "RecordBatch") and len(data):
        names, types = data.schema.names, set(map(str, data.schema.types))
        if types in ({"float"}, {"double"}) and not any(each in names for each in index_columns(data)):
            (batch,) = data.combine_chunks().to_batches() if is_instance(data, "pyarrow", "Table") else [data]
            return batch.to_tensor(null_to_nan=True).to_numpy(), names
    return None


def arrow_vectors(values: Any, name: str) -> HostArray:
    """Any column as an array. Arrow's lists become its rows, without a Python object for each."""
    if not is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return np.asarray(values)
    import pyarrow.compute as pc

    values = values.cast(values.type.storage_type) if hasattr(values.type, "storage_type") else values
    if "list" not in str(values.type).partition("<")[0]:
        return np.asarray(values)
    lengths = np.asarray(pc.list_value_length(values).fill_null(0))
    if (is_odd := lengths != lengths[:1]).any():
        row = is_odd.argmax()
        raise ValueError(f"{name} has {lengths[0]} values in row 0, but {lengths[row]} in row {row}.")
    return np.asarray(pc.list_flatten(values)).reshape(len(values), -1)


def side_by_side(columns: list[tuple[Any, Any]], name: str) -> tuple[HostArray, list[Any]]:
    """A column may hold whole vectors, and then names several features."""
    parts = [_real(arrow_vectors(values, what := f"Column {key!r} of {name}"), what) for key, values in columns]
    has_floats, names = np.result_type(*{part.dtype for part in parts}).kind == "f", []
    for (key, _), part in zip(columns, parts, strict=True):
        names += [key] * math.prod(part.shape[1:])
        if has_floats:
            check_float64_conversion(part, f"Column {key!r} of {name}")
    return np.vstack([part.T for part in parts]).T, names


def refuse_too_large(client: Any, size: int) -> None:
    """Each worker holds all of X, as it came, scaled, and for a moment between two labelings scaled again."""
    limits = [each["memory_limit"] for each in get_workers(client).values()]
    if (limit := min(filter(None, limits), default=math.inf)) < WORKER_COPIES * size:
        raise MemoryError(
            f"X takes {gibibytes(size)}, and each Dask worker needs {WORKER_COPIES} times that, but one has a limit of "
            f"{gibibytes(int(limit))}. Give them more, or pass a memory-mapped .npy file that they all can see."
        )


def _computed(lazy: Any, name: str) -> HostArray:
    """A Dask array."""
    size, client = (lazy.compute_chunk_sizes() if math.isnan(lazy.nbytes) else lazy).nbytes, get_config()["client"]
    if client is not None:
        refuse_too_large(client, size)
    if (free := too_little_for(2 * size)) is not None:
        raise MemoryError(f"{name} takes {gibibytes(size)}, too much to gather in the {gibibytes(free)} that is free.")
    return lazy.compute(scheduler=client)


def read_numbers(data: Any, name: str) -> tuple[Array, Sequence[Any] | None]:
    """Real numbers of any shape, and the names of their columns if they have any."""
    if type(data) is np.ndarray:
        return _real(data, name), None
    if is_instance(data, "dask.array", "Array"):
        data = _computed(data, name)
    if is_sparse(data):
        return _sparse(data if is_instance(data, "scipy.sparse", "sparray", "spmatrix") else data.get(), name), None
    first = data[0] if isinstance(data, list | tuple) and data else data
    if is_instance(first, "numpy.ma", "MaskedArray") and np.ma.getmaskarray(np.ma.array(data)).any():
        raise ValueError(f"{name} has masked values. Drop or impute them first.")
    if whole := _of_one_type(data):
        return whole
    if is_instance(first, "torch", "Tensor") and first is not data:
        data = sys.modules["torch"].stack(data)
    if is_instance(data, "polars", "LazyFrame"):
        raise ValueError(f"{name} is a LazyFrame. Pass {name}.collect().")
    if columns := columns_of(data):
        return side_by_side(columns, name)
    try:
        values = as_array(data, name)
    except NotAnArrayError:
        raise
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of real numbers, with rows of one length: {error}") from None
    if isinstance(data, Sequence):
        check_python_integers(data, values, name)
    return _real(values, name), None
