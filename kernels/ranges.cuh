// Reductions over ranges of lines, in a fixed order. CuPy's bincount adds by atomics, and its reduceat subtracts
// running sums, so neither would repeat exactly or stay accurate beside a much larger range.
#include "forms.cuh"

constexpr int RANGE_THREADS = 256;

struct Sum {
    __device__ static double neutral() { return 0; }
    __device__ static double combine(double one, double other) { return one + other; }
};

struct Min {
    __device__ static double neutral() { return infinity(); }
    __device__ static double combine(double one, double other) { return fmin(one, other); }
};

struct Max {
    __device__ static double neutral() { return -infinity(); }
    __device__ static double combine(double one, double other) { return fmax(one, other); }
};

// A result is one column of one range, and `team` threads, a power of two, share it. Neighbouring threads take
// neighbouring results, and so read neighbouring columns.
template <typename Reduction, typename Read>
__device__ void reduce(Read read, Index width, const Index* cuts, Index n_ranges, Index team, double* out) {
    __shared__ double partial[RANGE_THREADS];
    const int results_here = RANGE_THREADS / team, member = threadIdx.x / results_here;
    const Index result = Index(blockIdx.x) * results_here + threadIdx.x % results_here;
    const bool is_real = result < n_ranges * width;

    double total = Reduction::neutral();
    if (is_real) {
        const Index range = result / width, column = result % width, stop = cuts[range + 1];
        for (Index row = cuts[range] + member; row < stop; row += team) {
            total = Reduction::combine(total, read(row, column));
        }
    }
    partial[threadIdx.x] = total;
    __syncthreads();
    if (!is_real || member > 0) return;
    for (int other = 1; other < team; ++other) {
        total = Reduction::combine(total, partial[other * results_here + threadIdx.x]);
    }
    out[result] = total;
}
