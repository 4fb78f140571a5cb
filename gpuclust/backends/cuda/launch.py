"""The one way to launch a kernel. CuPy checks nothing about arguments, so this does."""

from functools import cache
from typing import Any

import cupy
import numpy as np

from gpuclust.backends.cuda.kernels import C_TYPES, OPTIONS, Variant, parameter_types, source

SCALARS = {"Index": np.int64, "double": np.float64}


@cache
def _compiled(variant: Variant, device: int) -> Any:
    module = cupy.RawModule(code=source(variant.kernel), options=OPTIONS, name_expressions=(str(variant),))
    return module.get_function(str(variant))


def _checked(variant: Variant, c_type: str, argument: Any) -> Any:
    if c_type in SCALARS:
        return SCALARS[c_type](argument)
    is_array = isinstance(argument, cupy.ndarray)
    if not (is_array and f"{C_TYPES.get(argument.dtype)}*" == c_type and argument.flags.c_contiguous):
        raise TypeError(f"{variant} takes a contiguous device array as {c_type}, which it was not given.")
    return argument


def launch(variant: Variant, grid: tuple[int, ...], threads: int, *arguments: Any) -> None:
    """Queue ``variant`` on the current stream of the current device."""
    pairs = zip(parameter_types(variant), arguments, strict=True)
    checked = tuple(_checked(variant, c_type, argument) for c_type, argument in pairs)
    _compiled(variant, cupy.cuda.Device().id)(grid, (threads,), checked)
