"""Which kernel variant runs a job on a GPU, and the check of each at its first use."""

import warnings
from functools import cache
from typing import Any

import cupy

from gpuclust.backends.base import Backend
from gpuclust.backends.cuda import symmetric
from gpuclust.backends.cuda.device import DeviceModel
from gpuclust.backends.cuda.kernels import PLANAR, STORE_PAIRS, TENSOR, TENSOR_FEATURES, TILE, VARIANTS, Variant
from gpuclust.backends.cuda.self_check import CHECK_FEATURES, KernelCheckError, check
from gpuclust.backends.cuda.streaming import is_away
from gpuclust.inputs.forms import Form
from gpuclust.inputs.points import FLOAT32, Points

# A specialized variant is compiled and checked from this many pairs times features, in ranges at least this long.
SPECIAL_WORK, SPECIAL_RANGE = 1e9, 4 * TILE
# With more features, the float32 sums of recomputed pairs could exceed their part of the documented error. First-use
# checks need no more either, since float64 products have ample margin.
MAX_SPLIT_FEATURES = 4096
# Fixed-point sums are scaled by a bound that includes the rounding error of a centroid, times the weight of its group.
# In float64, a sum over much lighter points could be too small against that.
MAX_FLOAT64_WEIGHT_RATIO = 1e8

_verdicts: dict[tuple[Variant, int, int], bool] = {}
"""Whether a variant passed its check, by device and by the feature count of the check."""


@cache
def _get_device_model(device_id: int) -> DeviceModel:
    """CuPy asks the driver for every attribute, which takes longer than a small call's kernels."""
    device = cupy.cuda.Device(device_id)
    return DeviceModel.from_attributes(device.attributes, device.compute_capability)


class VariantSelector(Backend):
    """The part of the CUDA backend that selects and verifies variants."""

    def __init__(self, device: Any = None, *, on_trial: Variant | None = None) -> None:
        """A backend with a variant ``on_trial`` checks none, and uses that one wherever it can."""
        super().__init__()
        self._device_id = (cupy.cuda.Device() if device is None else device).id
        self._on_trial, self.device_model = on_trial, _get_device_model(self._device_id)

    def is_variant_supported(self, variant: Variant) -> bool:
        """Return whether this GPU has the instructions that ``variant`` uses."""
        return self.device_model.compute_capability >= variant.min_compute_capability

    def trust(self, variant: Variant, feature_count: int = CHECK_FEATURES) -> None:
        """Check ``variant`` at its first use on this device. One that fails is checked again at every use."""
        key = variant, self._device_id, feature_count
        if self._on_trial is None and not _verdicts.get(key):
            check(type(self)(cupy.cuda.Device(self._device_id), on_trial=variant), variant, feature_count)
            _verdicts[key] = True

    def _is_variant_usable(self, special: Variant, feature_count: int = 0) -> bool:
        """Tensor cores lose accuracy with depth, so their check has at least the job's ``feature_count``."""
        if self._on_trial is not None or not self.is_variant_supported(special):
            return special == self._on_trial
        check_features = CHECK_FEATURES
        while special.uses_tensor_cores and check_features < min(feature_count, MAX_SPLIT_FEATURES):
            check_features = 2 * check_features + 1
        if (key := (special, self._device_id, check_features)) not in _verdicts:
            try:
                self.trust(special, check_features)
            except (KernelCheckError, cupy.cuda.compiler.CompileException):
                _verdicts[key] = False
                warnings.warn(f"{special} does not work on this GPU, so a slower kernel runs.", stacklevel=1)
        return _verdicts[key]

    def _find_pair_variant(self, kernel: str, points: Points) -> Variant | None:
        """Return the unverified variant of ``kernel`` that applies to ``points`` on this GPU, if there is one."""
        if points.form is not Form.EUCLIDEAN or is_away(points) or points.resolution:
            return None
        if self._on_trial is not None:
            return self._on_trial if self._on_trial.kernel == kernel else None
        dtype, weights = points.values.dtype, points.weights
        if dtype != FLOAT32 and weights is not None and bool(weights.max() > MAX_FLOAT64_WEIGHT_RATIO * weights.min()):
            return None
        variant = Variant.from_pair_kernel(kernel, dtype, dtype, points.n_features)
        is_deep = dtype == FLOAT32 and points.n_features > MAX_SPLIT_FEATURES
        return variant if self.is_variant_supported(variant) and not is_deep else None

    def _is_pair_variant_faster(self, variant: Variant, points: Points, savings_ns: float) -> bool:
        """Return whether ``savings_ns`` exceeds the setup time, and ``variant`` passes its check."""
        is_faster = self._on_trial is not None or savings_ns > symmetric.estimate_setup_ns(self.costs(points), points)
        return is_faster and self._is_variant_usable(variant, points.n_features)

    def _select_matrix_variant(self, rows: Points, columns: Points) -> Variant | None:
        variant = self._find_pair_variant(STORE_PAIRS, rows)
        if variant is None or rows.values.dtype != rows.precision or is_away(columns):
            return None
        savings_ns = len(rows) * len(columns) * self.costs(rows).pair
        savings_ns -= symmetric.estimate_matrix_ns(self.device_model, variant, rows, columns)
        return variant if self._is_pair_variant_faster(variant, rows, savings_ns) else None

    def _variant(self, kernel: str, points: Points, rows: int, pairs: float) -> Variant:
        """Return the fastest variant of ``kernel`` that passes its check on this GPU."""
        form, d = points.form.rootless if kernel == "extremes" else points.form, points.n_features
        plain = Variant.of(kernel, points.values.dtype, form)
        special = Variant.of(kernel, points.values.dtype, form, PLANAR if d <= 2 else TENSOR)
        if self._on_trial is not None:
            return special if special == self._on_trial else plain
        is_large = pairs * d >= SPECIAL_WORK and pairs >= SPECIAL_RANGE * rows
        suits = is_large and (d <= 2 or d in TENSOR_FEATURES) and special in VARIANTS
        return special if suits and self._is_variant_usable(special, d) else plain
