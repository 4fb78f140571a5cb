// Dunn's reduction: for each request, the least of sign * distance and the first column that gives it. A sign of -1
// finds the greatest distance. A block that meets none of a request's columns reports infinity.
// Rows are those of `left`: the points themselves, or the data when the points are k-means centres.
#include "requests.cuh"

template <typename T> struct Extremes : Exacting {
    const Requests& requests;
    T sign;
    T values[ROWS];
    Index columns[ROWS];

    __device__ bool ignores(int i, float distance, float error) const { return sign * distance - error > values[i]; }

    __device__ __forceinline__ void take(Index column, T (&distances)[ROWS][COLUMNS]) {
        each_pair([&](int i, int j) { distances[i][j] *= sign; });
        if (!requests.cover(column)) requests.mask(column, T(infinity()), distances);
        unrolled<ROWS>([&](int i) {
            T best = distances[i][0];
            unrolled<COLUMNS - 1>([&](int j) { best = fmin(best, distances[i][j + 1]); });
            if (best < values[i]) improve(i, column, best, distances[i]);
        });
    }

    __device__ __forceinline__ void improve(int i, Index column, T best, const T (&distances)[COLUMNS]) {
        int first = 0;
        unrolled<COLUMNS>([&](int back) { first = distances[COLUMNS - 1 - back] == best ? COLUMNS - 1 - back : first; });
        values[i] = best;
        columns[i] = column + first_column() + offset_of(first);
    }
};

template <typename T, template <typename, typename> class Engine, typename Form>
__global__ void __launch_bounds__(THREADS, Engine<T, Form>::RESIDENT)
extremes(const T* points, Index d, const Index* rows, const Index* starts, const Index* stops, Index n_requests,
         const T* left, double sign, double* out_values, Index* out_columns) {
    __shared__ Stage<T> stage;
    __shared__ Requests requests;
    TileLoop<T, Engine, Form> loop(stage, points, d);
    requests.load(loop, left, rows, starts, stops, n_requests);

    Extremes<T> reduction{{}, requests, T(sign), {}, {}};
    unrolled<ROWS>([&](int i) { reduction.values[i] = T(infinity()); });
    requests.sweep(loop, reduction);

    // Thread r picks the best of row r's lanes.
    __syncthreads();
    unrolled<ROWS>([&](int i) {
        stage.lanes.values[lane()][row_of(i)] = reduction.values[i];
        stage.lanes.columns[lane()][row_of(i)] = reduction.columns[i];
    });
    __syncthreads();
    const Index result = result_index(n_requests);
    if (result < 0) return;
    double best = infinity();
    Index best_column = 0;
    for (int other = 0; other < LANES; ++other) {
        const double value = stage.lanes.values[other][threadIdx.x];
        const Index column = stage.lanes.columns[other][threadIdx.x];
        if (value < best || (value == best && column < best_column)) best = value, best_column = column;
    }
    out_values[result] = best;
    out_columns[result] = best_column;
}
