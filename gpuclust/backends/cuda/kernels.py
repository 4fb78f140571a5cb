"""The kernels' sources, their variants and their parameters. Nothing here needs CuPy."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuclust.inputs.forms import NORMS, Form, minkowski
from gpuclust.inputs.points import FLOAT32, FLOAT64

_PACKAGE = Path(__file__).parents[2]
# Installed, the sources are inside the package. In a checkout they are beside it.
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

# The fast float32 square root is within one unit in the last place.
OPTIONS = ("--std=c++17", "--prec-sqrt=false")
C_TYPES: dict[np.dtype[Any], str] = {FLOAT32: "float", FLOAT64: "double", np.dtype(np.int64): "Index"}
DTYPES = {name: dtype for dtype, name in C_TYPES.items()}
REDUCTIONS = {"sum": "Sum", "min": "Min", "max": "Max"}
# The engines, as in kernels/differences.cuh and kernels/products.cuh.
PLAIN, PLANAR, TENSOR = "Differences", "Planar", "Products"
# With fewer features differences are as fast as TENSOR. With more, rounding would leave most pairs to be repaired.
TENSOR_FEATURES = range(16, 2049)
# As in kernels/layout.cuh and kernels/group_tiles.cuh.
TILE, MAX_INLINE_FEATURES = 128, 3
# The kernels of kernels/pair_loop.cuh, which compute each pair once.
SUM_PAIRS, STORE_PAIRS = "sum_group_pairs", "store_group_pairs"


class Variant(NamedTuple):
    """One instance of the kernel template in the file of the same name."""

    kernel: str
    arguments: tuple[str, ...]
    form: Form | None = None

    @classmethod
    def of(cls, kernel: str, dtype: np.dtype[Any], form: Form, engine: str = PLAIN) -> "Variant":
        return cls(kernel, (C_TYPES[dtype], engine, form.policy), form)

    @classmethod
    def from_pair_kernel(
        cls, kernel: str, dtype: np.dtype[Any], arithmetic: np.dtype[Any], feature_count: int
    ) -> "Variant":
        """Return the instance of SUM_PAIRS or STORE_PAIRS for points of ``dtype``."""
        if feature_count <= MAX_INLINE_FEATURES:
            return cls(kernel, (C_TYPES[dtype], C_TYPES[dtype], str(max(2, feature_count))), Form.EUCLIDEAN)
        return cls(kernel, (C_TYPES[dtype], C_TYPES[arithmetic], "0"), Form.EUCLIDEAN)

    @property
    def uses_tensor_cores(self) -> bool:
        return TENSOR in self.arguments or self.arguments[-1] == "0"

    @property
    def min_compute_capability(self) -> int:
        """Major version times 10, plus minor version, of the first GPUs with the variant's instructions."""
        return 0 if not self.uses_tensor_cores else 80 if "double" in self.arguments else 75

    @property
    def is_special(self) -> bool:
        """Whether a plain variant can do its job."""
        return self.form is not None and PLAIN not in self.arguments

    def __str__(self) -> str:
        return f"{self.kernel}<{', '.join(self.arguments)}>"


# Each p of the Minkowski distance has variants of its own, and one stands for them here. They are float64 alone.
FORMS = (*NORMS, Form.SQUARED, Form.HAMMING, minkowski(3.0))
VARIANTS = (
    *(
        Variant.of(kernel, dtype, form)
        for kernel in ("tile", "sums", "group_means", "extremes", "neighbors")
        for dtype in (FLOAT32, FLOAT64)
        for form in FORMS
        if kernel not in ("extremes", "neighbors") or form is form.rootless
        if dtype == FLOAT64 or (kernel != "neighbors" and form is not FORMS[-1])
    ),
    *(
        Variant.of(kernel, FLOAT32, Form.SQUARED if kernel == "extremes" else Form.EUCLIDEAN, engine)
        for kernel in ("sums", "group_means", "extremes")
        for engine in (PLANAR, TENSOR)
    ),
    Variant.of("tile", FLOAT32, Form.EUCLIDEAN, TENSOR),
    *(
        Variant.from_pair_kernel(kernel, dtype, dtype, feature_count)
        for kernel in (SUM_PAIRS, STORE_PAIRS)
        for dtype in (FLOAT32, FLOAT64)
        for feature_count in range(2, MAX_INLINE_FEATURES + 2)
    ),
    Variant.from_pair_kernel(STORE_PAIRS, FLOAT32, FLOAT64, MAX_INLINE_FEATURES + 1),
    *(Variant("reduce_ranges", (name,)) for name in REDUCTIONS.values()),
    *(Variant("tally", (C_TYPES[dtype],)) for dtype in (FLOAT32, FLOAT64)),
)
# These prepare the inputs of SUM_PAIRS and STORE_PAIRS, and are checked as a part of them.
SETUP_VARIANTS = tuple(
    Variant(kernel, types)
    for kernel in ("build_operands", "build_records")
    for types in (("float", "float"), ("float", "double"), ("double", "double"))
)


@cache
def source(kernel: str) -> str:
    """The kernel's file with each header inlined once, since CuPy's cache would not notice a changed header."""
    seen: set[str] = set()

    def inline(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (FOLDER / name).read_text(encoding="utf-8")
        return re.sub(r'#include "(.+)"', lambda match: inline(match[1]), text)

    return inline(f"{kernel}.cu")


@cache
def parameter_types(variant: Variant) -> list[str]:
    """The C types in the kernel's own declaration, such as ``float*`` or ``Index``."""
    (declared,) = re.findall(rf"\n{variant.kernel}\(([^)]*)\)", source(variant.kernel))
    types = [parameter.split()[-2] for parameter in declared.split(",")]
    template_types = {f"{name}*": f"{value}*" for name, value in zip(("T", "Real"), variant.arguments, strict=False)}
    return [template_types.get(name, name) for name in types]
