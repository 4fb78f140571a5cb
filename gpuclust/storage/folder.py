"""The directory of a saved run. docs/reports.md describes it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpuclust.runtime.workspace import HostArray
from gpuclust.storage.atomic import replacing, write_text
from gpuclust.storage.codec import decode, encode
from gpuclust.storage.digests import digest_of_array

FORMAT = 1
MAIN = "report.json"


class Folder:
    """JSON files that name arrays. Those are written first, so a file that exists is whole, with all that it names."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.path = Path(directory).expanduser()
        self._arrays: dict[str, HostArray] = {}
        """Those known to be on the disk."""
        self._names: dict[int, tuple[str, HostArray]] = {}
        """By id, which holding the array keeps unique. Many labelings share one tree."""

    def _store(self, array: HostArray) -> str:
        if id(array) in self._names:
            return self._names[id(array)][0]
        name = f"arrays/{digest_of_array(array)}.npy"
        try:
            self._fetch(name)
        except (ValueError, EOFError, OSError):
            with replacing(self.path / name) as file:
                # Given the file itself, NumPy would hide why a write failed.
                np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
        self._arrays[name], self._names[id(array)] = array, (name, array)
        return name

    def _fetch(self, name: str) -> HostArray:
        if name not in self._arrays:
            if not re.fullmatch(r"arrays/[0-9a-f]+\.npy", name):
                raise ValueError(f"{name!r} is not the name of an array")
            array = np.load(self.path / name, allow_pickle=False)
            if name != f"arrays/{digest_of_array(array)}.npy":
                raise ValueError(f"{name} has been changed")
            self._arrays[name], self._names[id(array)] = array, (name, array)
        return self._arrays[name]

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, EOFError, FileNotFoundError) as error:
            raise ValueError(f"The saved run in {self.path} is damaged: {type(error).__name__}: {error}") from None

    def read(self, name: str) -> Any:
        with self.reading():
            return json.loads((self.path / name).read_bytes(), object_hook=partial(decode, fetch=self._fetch))

    def write(self, name: str, value: Any) -> None:
        write_text(self.path / name, json.dumps(encode(value, self._store), indent=1, allow_nan=False) + "\n")

    def head(self) -> dict[str, Any] | None:
        """The main file as plain JSON, or None if this is no saved run."""
        if not (self.path / MAIN).is_file():
            return None
        text = (self.path / MAIN).read_bytes()
        if b'"gpuclust"' not in text:
            return None
        with self.reading():
            head = json.loads(text)
            version, _, _ = head["format"], dict(head["identity"]), head["report"]
        if version != FORMAT:
            raise ValueError(
                f"The run in {self.path} is saved in format {version}, but this gpuclust reads format {FORMAT}. "
                "Upgrade gpuclust to open it."
            )
        return head

    def report(self) -> dict[str, Any]:
        if (head := self.head()) is None:
            hint = " That is a file: pass the directory that the run was saved to." * self.path.is_file()
            raise FileNotFoundError(f"There is no saved run in {self.path}.{hint}")
        if head["report"] is None:
            raise ValueError(
                f"The run in {self.path} is not finished. Start it again, and it goes on where it stopped."
            )
        return self.read(MAIN)
