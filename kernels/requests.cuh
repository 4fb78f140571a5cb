// A request is a row and its own range of columns. A block takes TILE consecutive requests and visits just the tiles
// that one of them wants, so a launch needs no plan from the host, however many ranges there are.
#include "tile_loop.cuh"

// Both ends of the ranges ascend.
struct Requests {
    Index starts[TILE];
    Index stops[TILE];

    // Threads past the last request repeat it.
    template <typename Loop, typename T>
    __device__ void load(Loop& loop, const T* left, const Index* rows, const Index* all_starts, const Index* all_stops,
                         Index n_requests) {
        if (threadIdx.x < TILE) {
            const Index request = least(Index(blockIdx.x) * TILE + threadIdx.x, n_requests - 1);
            loop.set_row(left, rows[request]);
            starts[threadIdx.x] = all_starts[request];
            stops[threadIdx.x] = all_stops[request];
        }
        __syncthreads();
    }

    // Whether every request wants all of the tile at `column`.
    __device__ bool cover(Index column) const { return starts[TILE - 1] <= column && column + TILE <= stops[0]; }

    // Puts `neutral` in the place of each pair that is not wanted.
    template <typename T> __device__ __forceinline__ void mask(Index column, T neutral, T (&distances)[ROWS][COLUMNS]) const {
        unrolled<ROWS>([&](int i) {
            const auto within = [&](Index end) { return int(greatest<Index>(0, least<Index>(TILE, end - column))); };
            const int start = within(starts[row_of(i)]) - first_column(), stop = within(stops[row_of(i)]) - first_column();
            unrolled<COLUMNS>([&](int j) {
                if (offset_of(j) < start || offset_of(j) >= stop) distances[i][j] = neutral;
            });
        });
    }

    // Sweeps each unbroken stretch of wanted columns. The gridDim.y blocks with the same requests take turns by tile.
    template <typename Loop, typename Reduction> __device__ void sweep(Loop& loop, Reduction& reduction) const {
#pragma unroll 1
        for (int request = 0; request < TILE;) {
            const Index first = starts[request];
            const auto tile_end = [&](int last) { return first + (stops[last] - first + TILE - 1) / TILE * TILE; };
            // Usually all the others join the first.
            if (starts[TILE - 1] <= tile_end(request)) request = TILE - 1;
            for (++request; request < TILE && starts[request] <= tile_end(request - 1);) ++request;
            loop.sweep(first + Index(blockIdx.y) * TILE, stops[request - 1], Index(gridDim.y) * TILE, reduction);
        }
    }
};

// Where the result of this thread's request goes, in an array of gridDim.y by n_requests; -1 if it has none.
__device__ inline Index result_index(Index n_requests) {
    const Index request = Index(blockIdx.x) * TILE + threadIdx.x;
    return threadIdx.x < TILE && request < n_requests ? blockIdx.y * n_requests + request : -1;
}
