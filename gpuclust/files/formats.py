"""A file of any known format, as an array or as columns. Nothing is ever unpickled."""

import csv
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow

from gpuclust.files.columns import Column, Columns
from gpuclust.files.layout import Dialect
from gpuclust.files.limits import check_column_count
from gpuclust.files.text import read_text
from gpuclust.inputs.containers import index_columns

KNOWN = "CSV, TSV, Parquet, .npy or sparse .npz"
UNKNOWN_SUFFIXES = (
    ".xls",
    ".xlsx",
    ".ods",
    ".pkl",
    ".pickle",
    ".json",
    ".jsonl",
    ".h5",
    ".h5ad",
    ".mat",
    ".pt",
    ".rds",
)
DAMAGE = (
    *(OSError, EOFError, csv.Error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error),
    *(pandas.errors.ParserError, pandas.errors.EmptyDataError, pyarrow.ArrowException),
)


def _numpy(path: Path) -> Any:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            if {"format", "shape", "data"} <= set(loaded):
                from scipy.sparse import load_npz

                matrix = load_npz(path)
                if hasattr(matrix, "check_format"):
                    matrix.check_format()
                return matrix.tocsr()
            if len(loaded) != 1:
                raise ValueError(
                    f"it holds the arrays {', '.join(loaded) or '(none)'}, and not one array or one sparse matrix."
                )
            return next(iter(loaded.values()))
    except (ValueError, KeyError, NotImplementedError) as error:
        is_pickle = "pickle" in str(error) or "Python objects" in str(error)
        cause = "it holds no plain array of numbers, and pickles are never loaded." if is_pickle else error
        raise ValueError(f"Cannot read {path}: {cause}") from None


def in_natural_order(name: str) -> list[Any]:
    """A key that sorts k2 before k10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def _parquet(path: Path) -> Columns:
    from pyarrow import parquet

    if path.is_dir():
        # Arrow would read part.10 before part.2.
        if not (parts := sorted(parquet.ParquetDataset(path).files, key=in_natural_order)):
            raise ValueError(f"{path} holds no Parquet files.")
        check_column_count(parquet.read_metadata(parts[0]).num_columns, str(path))
        table = parquet.read_table(parts)
    else:
        file = parquet.ParquetFile(path)
        check_column_count(file.metadata.num_columns, str(path))
        table = file.read()
    if not table.num_rows or not table.num_columns:
        raise ValueError(f"{path} has no rows.")
    return Columns(str(path), list(map(Column, table.column_names, table.columns)), indexes=index_columns(table))


def columns_of_array(array: Any, name: str) -> Columns:
    """By field, or else by position."""
    if not isinstance(array, np.ndarray):
        raise ValueError(
            f"{name} is a sparse matrix, whose columns cannot be chosen. Keep labels in a file of their own."
        )
    if array.ndim not in (1, 2) or not array.size or array.dtype.char in "gFDG":
        raise ValueError(f"{name} must hold rows and columns; it holds {array.dtype} in the shape {array.shape}.")
    check_column_count(array.size // len(array), name)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    named = {key: array[key] for key in array.dtype.names or ()} or dict(enumerate(array.reshape(len(array), -1).T))
    texts = {
        key: np.strings.decode(each, errors="backslashreplace") for key, each in named.items() if each.dtype.kind == "S"
    }
    return Columns(name, [Column(str(key), pyarrow.array(each)) for key, each in (named | texts).items()])


def read_file(path: Path, dialect: Dialect, wanted: Collection[str], as_text: Collection[str] | None) -> Any:
    """`Columns`, a memory-mapped array or a sparse matrix. The last arguments are `read_text`'s."""
    suffix = path.suffix.lower()
    is_parquet = suffix in (".parquet", ".pq", ".parq") or path.is_dir()
    if not (path.is_file() or path.is_dir()):
        raise ValueError(f"{path} is not a regular file." if path.exists() else f"There is no file {path}.")
    if suffix in UNKNOWN_SUFFIXES:
        raise ValueError(f"{path} is in a format that gpuclust does not read. Save it as {KNOWN}.")
    try:
        if suffix in (".npy", ".npz"):
            array = _numpy(path)
            return columns_of_array(array, str(path)) if array.dtype.names else array
        return _parquet(path) if is_parquet else read_text(path, dialect, wanted, as_text)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {dialect.encoding.upper()} text. Pass its encoding, such as --encoding cp1252 or utf-16, "
            f"or a file in one of the formats {KNOWN}."
        ) from None
    except DAMAGE as error:
        cause = str(error).removeprefix("Error tokenizing data. C error: ").strip()
        raise ValueError(f"Cannot read {path}: {cause}") from None
