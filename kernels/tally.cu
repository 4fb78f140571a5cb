// Weighted sums of chosen rows of a matrix: a sparse matrix times a dense one, in float64.
#include "ranges.cuh"

template <typename T>
__global__ void __launch_bounds__(RANGE_THREADS)
tally(const T* values, const Index* members, const double* weights, Index width, const Index* cuts, Index n_ranges,
      Index team, double* out) {
    const auto read = [=](Index at, Index column) { return weights[at] * values[members[at] * width + column]; };
    reduce<Sum>(read, width, cuts, n_ranges, team, out);
}
