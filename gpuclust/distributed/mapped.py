"""A memory-mapped array as a description, by which a worker that sees the same file opens it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.runtime.workspace import HostArray
from gpuclust.storage.digests import digest_of_array


class Mapped(NamedTuple):
    path: str
    """Not a ``Path``: a Linux worker cannot unpickle the ``WindowsPath`` of a Windows client."""
    layout: dict[str, Any]
    digest: str
    """Of all values, since that name may by now, or there, be another file's."""

    @classmethod
    def of(cls, values: Any) -> "Mapped | None":
        """None unless ``values`` are just what a file holds."""
        root = values
        while isinstance(getattr(root, "base", None), np.ndarray):
            root = root.base
        if not isinstance(root, np.memmap) or root.mode == "c" or not root.filename or not Path(root.filename).exists():
            return None
        root.flush()
        path, offset = str(root.filename), root.offset + values.ctypes.data - root.ctypes.data
        layout = {"shape": values.shape, "dtype": values.dtype, "offset": offset, "strides": values.strides}
        return cls(path, layout, digest_of_array(values))

    def open(self) -> HostArray | None:
        """None if this machine has no such file."""
        try:
            values: HostArray = np.ndarray(buffer=np.memmap(self.path, mode="r"), **self.layout)
        except (OSError, TypeError, ValueError):
            return None
        return values if digest_of_array(values) == self.digest else None
