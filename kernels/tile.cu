// The matrix of distances. A block takes TILE rows, and the gridDim.y blocks with the same rows take turns by tile.
#include "tile_loop.cuh"

template <typename T> struct Store : Exacting {
    struct alignas(2 * sizeof(T)) Two {
        T first, second;
    };

    T* out;
    Index first_row, n_left, n_right;
    T unit, second_unit;  // Their product may be out of range where the result is not.

    // A thread's columns come in twos. Stored together, those of four threads fill a whole sector of memory.
    __device__ __forceinline__ void take(Index column, const T (&distances)[ROWS][COLUMNS]) {
        const int width = least<Index>(TILE, n_right - column);
        unrolled<ROWS>([&](int i) {
            if (first_row + row_of(i) >= n_left) return;
            T* line = out + (first_row + row_of(i)) * n_right + column + first_column();
            const auto scaled = [&](int j) { return distances[i][j] * unit * second_unit; };
            if (width < TILE || reinterpret_cast<Index>(line) % sizeof(Two)) return store_singly(line, width, scaled);
            unrolled<COLUMNS / 2>([&](int two) {
                reinterpret_cast<Two&>(line[offset_of(2 * two)]) = {scaled(2 * two), scaled(2 * two + 1)};
            });
        });
    }

    template <typename Scaled> __device__ __forceinline__ static void store_singly(T* line, int width, Scaled scaled) {
        unrolled<COLUMNS>([&](int j) {
            if (offset_of(j) < width - first_column()) line[offset_of(j)] = scaled(j);
        });
    }
};

template <typename T, template <typename, typename> class Engine, typename Form>
__global__ void __launch_bounds__(THREADS, Engine<T, Form>::RESIDENT)
tile(const T* left, Index n_left, const T* right, Index n_right, Index d, double unit, double second_unit, T* out) {
    __shared__ Stage<T> stage;
    TileLoop<T, Engine, Form> loop(stage, right, d);
    const Index row = Index(blockIdx.x) * TILE;
    if (threadIdx.x < TILE) loop.set_row(left, least(row + threadIdx.x, n_left - 1));

    Store<T> store{{}, out, row, n_left, n_right, T(unit), T(second_unit)};
    loop.sweep(Index(blockIdx.y) * TILE, n_right, Index(gridDim.y) * TILE, store);
}
