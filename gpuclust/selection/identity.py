"""What tells one run from another, so that no checkpoint mixes two."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuclust.inputs.tables import Table
from gpuclust.runtime.workspace import Array, is_on_gpu, library_of, slices
from gpuclust.storage.digests import digest

# A run may go on with other resources, or under a later version.
FREE_SETTINGS = ("threads", "working_memory", "version")
# The arguments that can hold functions and estimators.
CODE_ARGUMENTS = ("metric", "method")
LONGEST_SHOWN = 100
# Each block of a checksum takes about 32 bytes of device memory for each element.
CHECKSUM_BLOCK_ELEMENTS = 2**21
# An odd constant with well-mixed bits: 2**64 over the golden ratio, as a signed integer.
CHECKSUM_MULTIPLIER = -0x61C8864680B583EB

# By the text of an argument after a run that modified its state, such as a cache or a call counter: the text before.
_initial_texts: dict[str, str] = {}


def _text(value: Any) -> str:
    """A short, plain value as it is, so that an error can show it. Any other as "#" and its digest."""
    parts = value if isinstance(value, tuple | list) else [value]
    is_plain = all(type(each) in (bool, int, float, str, type(None)) for each in parts)
    return repr(value) if is_plain and len(repr(value)) <= LONGEST_SHOWN else f"#{digest(value)}"


def _compute_device_checksums(values: Array) -> list[int]:
    """Return a checksum of the bits of each block of rows. Changing any one element changes it."""
    xp, checksums = library_of(values), []
    with values.device:
        for rows in slices(len(values), CHECKSUM_BLOCK_ELEMENTS * len(values) // values.size):
            bits = xp.ascontiguousarray(values[rows]).reshape(-1).view(f"i{values.itemsize}").astype(np.int64)
            # Folding the high bits down keeps pairs of sign changes from cancelling in the wrapping sum.
            mixed = (bits + bits // 2**32 + xp.arange(len(bits)) * CHECKSUM_MULTIPLIER) * CHECKSUM_MULTIPLIER
            checksums.append(((mixed + mixed // 2**32) * (2 * xp.arange(len(bits)) + 1)).sum())
        return xp.stack(checksums).tolist()


def _compute_data_digest(table: Table) -> str:
    if not table.is_sparse:
        return _text(table.values)
    matrix = table.values.matrix()
    return _text((matrix.data, matrix.indices.astype("int64"), matrix.indptr.astype("int64")))


class RunIdentity:
    """A snapshot of what a run depends on, taken when it starts: the caller may modify ``X`` or a global later."""

    def __init__(self, table: Table, settings: Mapping[str, Any], arguments: Mapping[str, Any]) -> None:
        self._table = table
        self._fingerprint = self._compute_fingerprint()
        fixed_settings = {key: value for key, value in settings.items() if key not in FREE_SETTINGS}
        values = {"sample_weight": table.weights, **fixed_settings, **arguments}
        texts = {key: _text(value) for key, value in values.items() if value is not None}
        self._texts = {key: _initial_texts.get(text, text) for key, text in texts.items()}
        self._code_arguments = {key: values[key] for key in CODE_ARGUMENTS if key in texts}

    @contextmanager
    def ignore_side_effects(self) -> Iterator[None]:
        """State that the user's code modifies during the run does not make this process's next call a different run."""
        try:
            yield
        finally:
            for key, value in self._code_arguments.items():
                if (text := _text(value)) != self._texts[key]:
                    _initial_texts[text] = self._texts[key]

    def _compute_fingerprint(self) -> str:
        """A digest would copy a device array to the host, which only a run that is saved should pay for."""
        values = self._table.values
        return (
            f"#{digest(_compute_device_checksums(values))}" if is_on_gpu(values) else _compute_data_digest(self._table)
        )

    def has_data_changed(self) -> bool:
        return self._compute_fingerprint() != self._fingerprint

    def to_record(self) -> dict[str, str]:
        needs_digest = is_on_gpu(self._table.values) and not self.has_data_changed()
        return {"data": _compute_data_digest(self._table) if needs_digest else self._fingerprint, **self._texts}
