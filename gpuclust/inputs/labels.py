"""A user's labels as a partition of the rows, with noise set aside."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust.inputs.array_protocols import as_array, is_instance
from gpuclust.inputs.errors import UndefinedError, counted
from gpuclust.runtime.workspace import HostArray, to_host


class Default(Enum):
    """Tells ``noise`` left alone from ``noise=-1``, which silences the warning."""

    NOISE = -1

    def __repr__(self) -> str:
        return "-1"


@dataclass(frozen=True, eq=False)
class Labeling:
    """Clusters are numbered from 0 in the order of their labels. Noise has the next number."""

    names: HostArray
    """The user's label of each cluster, then that of noise if any row has it."""
    codes: HostArray
    """Each row's number, in the smallest type that holds them."""
    sizes: HostArray
    """The rows in each cluster."""
    _: KW_ONLY
    weights: HostArray | None = None
    """None stands for ones. A row of weight 0 has the number of noise, and a cluster of such rows is gone."""
    original: "Labeling | None" = None
    """The same without weights, if any is 0."""
    index: Any = None
    """The pandas index of the labels, if they had one."""

    def weighted(self, weights: HostArray | None) -> "Labeling":
        if weights is None or weights.all():
            return self if weights is None else replace(self, weights=weights)
        sizes = np.bincount(self.codes[weights > 0], minlength=self.n_clusters)[: self.n_clusters]
        kept = np.flatnonzero(sizes)
        numbers = np.full(len(self.names), len(kept), np.min_scalar_type(len(kept)))
        numbers[kept] = np.arange(len(kept))
        codes = np.where(weights > 0, numbers[self.codes], numbers.dtype.type(len(kept)))
        names = self.names[np.append(kept, -1)]
        return Labeling(names, codes, sizes[kept], weights=weights, original=self, index=self.index)

    @cached_property
    def _masses(self) -> HostArray:
        if self.weights is None:
            return np.append(self.sizes, len(self.codes) - self.n_clustered)
        return np.bincount(self.codes, self.weights, self.n_clusters + 1)

    @property
    def masses(self) -> HostArray:
        """The weight of each cluster."""
        return self._masses[:-1]

    @property
    def total(self) -> float:
        """The weight of all rows, noise among them."""
        return float(self._masses.sum())

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    @property
    def n_clustered(self) -> int:
        return int(self.sizes.sum())

    @property
    def n_noise(self) -> int:
        return int(len(self.codes) if self.weights is None else np.count_nonzero(self.weights)) - self.n_clustered

    @property
    def coverage(self) -> float:
        return float(self.masses.sum()) / self.total if self.n_noise else 1.0

    @property
    def is_degenerate(self) -> bool:
        return self.n_clusters < 2 or (self.n_clusters == self.n_clustered and bool(self.masses.max() <= 1))

    def label(self, cluster: int) -> Any:
        """The user's label, as a Python object."""
        return self.names[cluster : cluster + 1].tolist()[0]

    def links(self, codes: HostArray, others: HostArray, together: bool) -> HostArray:
        """Whether pairs of rows with these codes lie in one cluster, or else in two. One with noise does neither."""
        return ((codes == others) == together) & (np.maximum(codes, others) < self.n_clusters)

    def refuse_degenerate(self) -> None:
        if not self.is_degenerate:
            return
        message = (
            f"labels has {counted(self.n_clusters, 'cluster')} in {counted(self.n_clustered, 'row')}, "
            "but a score needs at least 2 clusters, and fewer clusters than rows."
        )
        if self.n_noise:
            message += (
                f" The label {self.label(self.n_clusters)!r} ({counted(self.n_noise, 'row')}) is read as noise; "
                "pass noise=None if it is a cluster."
            )
        raise UndefinedError(message)

    def ungrouped(self) -> "Labeling":
        """Without what a `Partition` adds."""
        return Labeling(
            self.names, self.codes, self.sizes, weights=self.weights, original=self.original, index=self.index
        )

    def partition(self) -> "Partition":
        order = np.argsort(self.codes, kind="stable")
        offsets = np.concatenate([[0], self.sizes.cumsum()])
        return Partition(
            self.names,
            self.codes,
            self.sizes,
            order,
            offsets,
            weights=self.weights,
            original=self.original,
            index=self.index,
        )


@dataclass(frozen=True, eq=False)
class Partition(Labeling):
    """A labeling with its rows grouped, which takes several times the memory."""

    order: HostArray
    """Positions of the rows, cluster after cluster, then those of the noise."""
    offsets: HostArray
    """Cluster ``c`` is ``order[offsets[c]:offsets[c + 1]]``."""

    @property
    def clustered(self) -> HostArray:
        return self.order[: self.n_clustered]


def narrow(codes: Any, count: int) -> Any:
    """Codes below ``count``, as 16-bit integers where they fit: those are sorted by radix, in linear time."""
    return codes.astype(np.uint16) if count <= 2**16 else codes


def get_pandas_index(data: Any) -> Any:
    return data.index if is_instance(data, "pandas", "Series", "DataFrame") else None


def refuse_misaligned(data: Any, labels: Any, data_name: str, name: str) -> None:
    ours, theirs = get_pandas_index(data), get_pandas_index(labels)
    if ours is None or theirs is None:
        return
    if not ours.equals(theirs) and ours.isin(theirs).all() and theirs.isin(ours).all():
        raise ValueError(
            f"{data_name} and {name} have the same index keys in a different order. Pass {name}.to_numpy() to match "
            f"rows by position, or {name}.loc[{data_name}.index] to match them by key."
        )


def _as_vector(labels: Any, name: str) -> HostArray:
    if isinstance(labels, str):
        raise ValueError(f"{name} must hold one label for each row; got {labels!r}. Pass a column, and not its name.")
    vector = to_host(as_array(labels, name))
    if vector.dtype.kind == "T" or (vector.dtype.kind in "SU" and not isinstance(labels, np.ndarray)):
        # NumPy would spell the NaN or the -1 in a list of strings as text.
        vector = np.asarray(labels, dtype=object)
    if is_instance(labels, "numpy.ma", "MaskedArray"):
        vector = np.where(np.ma.getmaskarray(labels), np.array(None), vector)
    if vector.ndim == 0 or vector.size == 0 or vector.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must hold one label for each row; its shape is {vector.shape}.")
    return vector.reshape(-1)


def encode(vector: HostArray) -> tuple[HostArray, HostArray]:
    """The distinct values in order, and each row's place among them: -1 for None or NaN."""
    if vector.dtype.kind in "iu" and int(vector.max()) - int(least := vector.min()) <= len(vector):
        # The usual case, and counting is several times faster than sorting.
        shifted = np.subtract(vector, least, dtype=np.int64, casting="unsafe")
        present = np.bincount(shifted) > 0
        names = np.flatnonzero(present).astype(vector.dtype) + least
        return names, shifted if present.all() else (present.cumsum() - 1)[shifted]

    import pandas

    codes, names = pandas.factorize(vector.astype(vector.dtype.newbyteorder("="), copy=False), sort=True)
    return names, codes


def _is_noise(names: HostArray, noise: Any) -> HostArray:
    """Either may have been turned into text, as the labels of a categorical column or a setting from a file are."""
    found = names == noise
    if isinstance(noise, str) and names.dtype.kind in "iuf":
        names = names.astype(str)
    for spelling in (f"{noise}", f"{noise}.0") if noise is not None and names.dtype.kind in "OSU" else ():
        found = found if found.any() else names == (spelling.encode() if names.dtype.kind == "S" else spelling)
    return found


def read_labeling(
    labels: Any, noise: Any, data: Any = None, n_rows: int | None = None, name: str = "labels", data_name: str = "X"
) -> Labeling:
    """Check ``labels``, also against the ``n_rows`` rows of ``data`` if given. The names are for errors."""
    vector = _as_vector(labels, name)
    if n_rows is not None and len(vector) != n_rows:
        raise ValueError(f"{data_name} has {counted(n_rows, 'row')}, but {name} has {len(vector):,}.")
    refuse_misaligned(data, labels, data_name, name)
    names, codes = encode(vector)
    if codes.min() < 0:
        missing = np.flatnonzero(codes < 0)
        raise ValueError(
            f"{name} has None or NaN in {counted(len(missing), 'row')} (first: row {missing[0]}). "
            "Drop those rows, or give them the noise label."
        )
    noise = noise.value if noise is Default.NOISE else noise
    if np.ndim(noise):
        raise ValueError(f"noise must be one label, or None; got {noise!r}.")

    is_noise = _is_noise(names, noise)
    if is_noise.any():
        noise_last = np.argsort(is_noise, kind="stable")
        names, codes = names[noise_last], np.argsort(noise_last)[codes]
    sizes = np.bincount(codes)[: len(names) - is_noise.sum()]
    return Labeling(names, codes.astype(np.min_scalar_type(len(names) - 1)), sizes, index=get_pandas_index(labels))


def warn_of_noise(labeling: Labeling, noise: Any, fate: str) -> None:
    """Called by a public function whose bare number would hide that rows were taken for noise."""
    if noise is Default.NOISE and labeling.n_noise:
        warnings.warn(
            f"The label -1 ({counted(labeling.n_noise, 'row')} of {len(labeling.codes):,}) is read as noise, which "
            f"{fate}. Pass noise=-1 to confirm that, or noise=None to score -1 as a cluster.",
            UserWarning,
            stacklevel=4,
        )
