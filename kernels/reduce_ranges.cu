// Reduces ranges of a matrix's rows.
#include "ranges.cuh"

template <typename Reduction>
__global__ void __launch_bounds__(RANGE_THREADS)
reduce_ranges(const double* values, Index width, const Index* cuts, Index n_ranges, Index team, double* out) {
    const auto read = [=](Index row, Index column) { return values[row * width + column]; };
    reduce<Reduction>(read, width, cuts, n_ranges, team, out);
}
