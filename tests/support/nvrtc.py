"""The kernels as NVRTC compiles them, which needs no GPU."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from gpuclust.backends.cuda.kernels import OPTIONS


class Compiled(NamedTuple):
    log: str
    """The output of ptxas."""

    def parse_counts(self, unit: str) -> list[int]:
        """Return for each function the number before ``unit``, such as "registers" or "bytes spill stores"."""
        return list(map(int, re.findall(rf"(\d+) {unit}", self.log)))


def compile_for(architecture: str, code: str, names: Sequence[str]) -> Compiled:
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(code.encode(), b"kernel.cu", 0, [], [])
    for name in names:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    # CuPy always adds -ftz=true.
    options = [*OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v", "--no-cache"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(log[:-1].decode())
    nvrtc.nvrtcDestroyProgram(program)
    return Compiled(log[:-1].decode())
