"""Writing one run to its directory, step by step, under a lock."""

import errno
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from gpuclust.storage.atomic import UNFINISHED, refuse_unwritable
from gpuclust.storage.digests import digest
from gpuclust.storage.folder import FORMAT, MAIN, Folder
from gpuclust.version import __version__

LOCK_FILE = ".gpuclust.lock"
# Increment this whenever the result of a step changes for the same identity. Steps of other revisions are recomputed.
STEP_REVISION = 2


class Steps:
    """The finished steps of a run, by name. This one keeps none."""

    def name(self, kind: str, *about: Any) -> str:
        """``about`` is what a step depends on among the outcomes of earlier ones."""
        return kind

    def recall(self, name: str) -> Any:
        """None if the step is still to do."""

    def keep(self, name: str, value: Any) -> None:
        pass

    def remember[Result](self, name: str, compute: Callable[[], Result]) -> Result:
        if (value := self.recall(name)) is None:
            self.keep(name, value := compute())
        return value


NO_STEPS = Steps()


class Checkpoint(Steps):
    """The steps of one run. Nothing is written before the first result, so a rejected call leaves no files."""

    def __init__(self, directory: Folder, identity: dict[str, str]) -> None:
        """``identity`` has a text for each thing that the results depend on."""
        self._directory, self._identity = directory, identity
        self._step_directory = f"steps-{digest([STEP_REVISION, sorted(identity.items())])}"
        manifest = directory.head()
        self._has_manifest, self.is_finished = manifest is not None, _is_finished(manifest)
        saved_identity = identity if manifest is None else manifest["identity"]
        changes = [
            f"other {key}" if "#" in (saved + current) else f"{key}={saved}, not {current}"
            for key in saved_identity | identity
            if (saved := saved_identity.get(key, "None")) != (current := identity.get(key, "None"))
        ]
        if changes:
            message = f"{directory.path} holds a different run, with {'; '.join(changes)}. Name another directory."
            if manifest is not None and (saved_version := manifest.get("gpuclust")) != __version__:
                message += (
                    f" It was written by gpuclust {saved_version}, and {__version__} may compute the same call "
                    "differently."
                )
            raise ValueError(message)

    def _write_manifest(self, report: Any) -> None:
        header = {"format": FORMAT, "gpuclust": __version__, "identity": self._identity}
        self._directory.write(MAIN, header | {"report": report})
        self._has_manifest = True

    def _ensure_manifest(self) -> None:
        if not self._has_manifest:
            self._write_manifest(None)

    def recall(self, name: str) -> Any:
        """A step whose file or arrays are missing or damaged is still to do."""
        try:
            return self._directory.read(f"{self._step_directory}/{name}.json")
        except ValueError:
            return None

    def keep(self, name: str, value: Any) -> None:
        self._ensure_manifest()
        self._directory.write(f"{self._step_directory}/{name}.json", value)

    def name(self, kind: str, *about: Any) -> str:
        return f"{kind}-{digest(about)}"

    def finish(self, report: Any) -> None:
        self._ensure_manifest()
        self._write_manifest(report)
        self.remove_steps()

    def remove_steps(self) -> None:
        """Remove what only an unfinished run needs."""
        path = self._directory.path
        for step_directory in path.glob("steps-" + "[0-9a-f]" * (len(self._step_directory) - len("steps-"))):
            shutil.rmtree(step_directory, ignore_errors=True)
        for temporary_file in (*path.glob(UNFINISHED), *path.glob(f"arrays/{UNFINISHED}")):
            temporary_file.unlink(missing_ok=True)


def _is_finished(manifest: dict[str, Any] | None) -> bool:
    return manifest is not None and manifest["report"] is not None


def _check_no_foreign_files(directory: Folder) -> None:
    # A run writes its manifest first. Listing before reading it therefore never mistakes a starting run's files.
    paths = sorted(directory.path.iterdir()) if directory.path.is_dir() else []
    names = [path.name for path in paths if path.name != LOCK_FILE and not path.match(UNFINISHED)]
    if directory.head() is None and names:
        raise FileExistsError(
            f"{directory.path} is no saved run, and holds other files, such as {names[0]}. Name a new or empty "
            "directory."
        )


def _remove_quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()


@contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    """The operating system releases the lock if the process dies. Directories that stay empty are removed again."""
    from filelock import FileLock, Timeout

    refuse_unwritable(path, is_folder=True)
    new_directories = [ancestor for ancestor in (path, *path.parents) if not ancestor.exists()]
    path.mkdir(parents=True, exist_ok=True)
    with ExitStack() as cleanup:
        for new_directory in reversed(new_directories):
            cleanup.callback(_remove_quietly, new_directory.rmdir)
        try:
            cleanup.enter_context(FileLock(path / LOCK_FILE, blocking=False))
        except Timeout:
            message = f"Another process is writing a run to {path}. Wait until it ends, or name another directory."
            raise BlockingIOError(errno.EAGAIN, message) from None
        cleanup.callback(_remove_quietly, (path / LOCK_FILE).unlink)
        yield


@contextmanager
def open_checkpoint(directory: Folder, identity: dict[str, str]) -> Iterator[Checkpoint]:
    """Reserve ``directory`` for the run with ``identity``. A finished run needs no lock, and may be read-only."""
    _check_no_foreign_files(directory)
    is_complete = _is_finished(directory.head()) and not (directory.path / LOCK_FILE).exists()
    with ExitStack() as stack:
        if not is_complete:
            stack.enter_context(_lock_directory(directory.path))
        yield Checkpoint(directory, identity)
