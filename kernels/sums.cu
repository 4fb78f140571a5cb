// For each request, the sum of its distances: the silhouette's reduction where bounds have ruled out most clusters.
#include "requests.cuh"
#include "row_sums.cuh"

template <typename T> struct RangeSums : Exacting {
    const Requests& requests;
    RowSums<T> sums;

    __device__ bool averages(Index column) const { return requests.cover(column); }

    __device__ __forceinline__ void take(Index column, T (&distances)[ROWS][COLUMNS]) {
        if (!requests.cover(column)) requests.mask(column, T(0), distances);
        sums.add(distances);
    }
};

template <typename T, template <typename, typename> class Engine, typename Form>
__global__ void __launch_bounds__(THREADS, Engine<T, Form>::RESIDENT)
sums(const T* points, Index d, const Index* rows, const Index* starts, const Index* stops, Index n_requests,
     const T* weights, Index n_weights, double* out) {
    __shared__ Stage<T> stage;
    __shared__ Requests requests;
    TileLoop<T, Engine, Form> loop(stage, points, d, n_weights ? weights : nullptr);
    requests.load(loop, points, rows, starts, stops, n_requests);

    RangeSums<T> reduction{{}, requests};
    requests.sweep(loop, reduction);
    const double total = reduction.sums.collect(stage);
    if (const Index result = result_index(n_requests); result >= 0) out[result] = total;
}
