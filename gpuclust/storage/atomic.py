"""Files that are either whole or as they were, whenever the process dies."""

import errno
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

UNFINISHED = ".gpuclust-*.tmp"


@contextmanager
def _about(path: Path) -> Iterator[None]:
    """An error names the user's path, and not a temporary one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}.") from None


def _is_stream(path: Path) -> bool:
    """Such as a pipe or /dev/stdout, which must not be replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """What is written takes the place of ``path`` once all of it is on the disk."""
    with _about(path):
        if _is_stream(path):
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(UNFINISHED.replace("*", uuid.uuid4().hex))
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


def refuse_unwritable(path: Path, *, is_folder: bool = False) -> None:
    """Find out before long work, and leave nothing behind."""
    with _about(path):
        if _is_stream(path) and not is_folder:
            return
        target = path.resolve()
        if target.is_dir() and not is_folder:
            raise OSError(errno.EISDIR, "it is a directory")
        folders = [target, *target.parents] if is_folder else target.parents
        parent, (prefix, suffix) = next(each for each in folders if each.exists()), UNFINISHED.split("*")
        with tempfile.TemporaryFile(prefix=prefix, suffix=suffix, dir=parent) as probe:
            probe.write(b"0")
