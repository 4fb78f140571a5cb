// Sums along rows without atomics, so that results repeat: in the working type over a few tiles, then in float64.
#include "tile_loop.cuh"

// Tiles summed before they move to float64, which is 64 times slower on consumer cards.
constexpr int TILES_PER_FLUSH = 16;

template <typename T> struct RowSums {
    T recent[ROWS] = {};
    double earlier[ROWS] = {};
    int tiles = 0;

    __device__ __forceinline__ void add(const T (&distances)[ROWS][COLUMNS]) {
        unrolled<ROWS>([&](int i) {
            T sum = distances[i][0];
            unrolled<COLUMNS - 1>([&](int j) { sum += distances[i][j + 1]; });
            recent[i] += sum;
        });
        if (sizeof(T) == 8 || ++tiles == TILES_PER_FLUSH) flush();
    }

    __device__ __forceinline__ void flush() {
        unrolled<ROWS>([&](int i) {
            earlier[i] += recent[i];
            recent[i] = 0;
        });
        tiles = 0;
    }

    // All threads must call this. Thread r gets what was added to row r since the last call.
    __device__ __forceinline__ double collect(Stage<T>& stage) {
        flush();
        __syncthreads();  // The lanes are free.
        unrolled<ROWS>([&](int i) {
            stage.lanes.values[lane()][row_of(i)] = earlier[i];
            earlier[i] = 0;
        });
        __syncthreads();  // The lanes are full.
        double total = 0;
        unrolled<LANES>([&](int other) { total += stage.lanes.values[other][threadIdx.x % TILE]; });
        return total;
    }
};
