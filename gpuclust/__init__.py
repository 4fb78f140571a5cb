"""Exact, fast cluster validation on GPUs and CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

from gpuclust.version import __version__ as __version__

if TYPE_CHECKING:
    from gpuclust.api import *  # noqa: F403
else:
    # The library loads at its first use, so that the command line's help need not wait for it.
    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = import_module("gpuclust.api")
            globals().update({each: getattr(api, each) for each in ("__all__", *api.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return ["__version__", *__getattr__("__all__")]
