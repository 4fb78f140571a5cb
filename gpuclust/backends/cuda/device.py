"""A GPU's attributes, and the cost model that scales rates measured on an H100 by them."""

from dataclasses import dataclass

from gpuclust.backends.base import Costs
from gpuclust.backends.cuda.kernels import MAX_INLINE_FEATURES, TENSOR_FEATURES
from gpuclust.inputs.forms import NORMS, Form
from gpuclust.inputs.points import FLOAT32, Points

# Multiprocessors times kHz, and float32 rate over float64 rate, of the GPU on which the rates below were measured.
REFERENCE_THROUGHPUT, REFERENCE_FLOAT64_RATIO = 132 * 1_980_000, 2
# Time for one feature of the Minkowski distance, which takes logarithms and powers, over that of a squared difference.
MINKOWSKI_COST_FACTOR = 64


@dataclass(frozen=True)
class DeviceModel:
    """All times are in nanoseconds."""

    processor_count: int
    compute_capability: int
    """Major version times 10, plus minor version."""
    float32_slowdown: float
    float64_slowdown: float
    """Time for arithmetic in that type, over the reference GPU's."""

    @classmethod
    def from_attributes(cls, attributes: dict[str, int], compute_capability: str) -> "DeviceModel":
        processor_count = attributes["MultiProcessorCount"]
        slowdown = REFERENCE_THROUGHPUT / (processor_count * attributes["ClockRate"])
        float64_factor = attributes["SingleToDoublePrecisionPerfRatio"] / REFERENCE_FLOAT64_RATIO
        return cls(processor_count, int(compute_capability), slowdown, slowdown * float64_factor)

    def estimate_costs(self, points: Points) -> Costs:
        """Return the costs of the kernels that take any metric and compute each ordered pair."""
        is_float32 = points.values.dtype == FLOAT32
        feature_cost: float = 2
        if points.form is Form.EUCLIDEAN and is_float32 and points.n_features in TENSOR_FEATURES:
            feature_cost = 0.5
        elif points.form not in (*NORMS, Form.SQUARED, Form.HAMMING) and points.form.measure is None:
            feature_cost *= MINKOWSKI_COST_FACTOR
        slowdown = self.float32_slowdown if is_float32 else 2 * self.float64_slowdown
        pair = (10 + feature_cost * points.n_features) * 5e-5 * slowdown
        entry, multiply_add = 0.008 * self.float32_slowdown, 1e-4 * self.float64_slowdown
        return Costs(pair, entry, multiply_add, call=1e4, group=0, shares_mirrors=False)

    def estimate_tiled_pair_ns(self, feature_count: int, is_float32: bool) -> float:
        """Return the time for one unordered pair in the kernels of ``pair_loop.cuh``."""
        operand_features = feature_count if feature_count > MAX_INLINE_FEATURES else 0
        if is_float32:
            return (3.5e-4 + 1.6e-5 * operand_features) * self.float32_slowdown
        return (1e-3 + 4e-5 * operand_features) * self.float64_slowdown
