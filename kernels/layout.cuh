// Which thread holds which pair of a tile, and what a block keeps in shared memory.
#include "forms.cuh"

// Each point of a tile is read once for TILE pairs. A smaller tile would wait for the L2 cache at high d.
constexpr int TILE = 128;
[[maybe_unused]] constexpr int THREADS = 256;
// A thread's pairs lie where `mma` leaves its results: a warp has 32 rows by 64 columns, in pieces of 16 by 8. Its
// rows are 32 apart, as are the points that one thread loads.
[[maybe_unused]] constexpr int ROWS = 4;
constexpr int COLUMNS = 16;
// The threads that share a row.
constexpr int LANES = TILE / COLUMNS;

__device__ inline int warp_column() { return threadIdx.x / 128 * 64; }
__device__ inline int lane() { return threadIdx.x / 128 * 4 + threadIdx.x % 4; }
__device__ inline int row_of(int i) { return int(threadIdx.x % 128 / 4) + 32 * i; }
// Column j of a thread is the sum of these two. Code that keeps them apart needs no register for each column.
__device__ inline int first_column() { return warp_column() + threadIdx.x % 4 * 2; }
__device__ inline int offset_of(int j) { return j / 2 * 8 + j % 2; }

template <typename Number> __device__ Number least(Number one, Number other) { return one < other ? one : other; }
template <typename Number> __device__ Number greatest(Number one, Number other) { return one > other ? one : other; }

template <int COUNT, typename Action> __device__ __forceinline__ void unrolled(Action action) {
#pragma unroll
    for (int place = 0; place < COUNT; ++place) action(place);
}

template <typename Action> __device__ __forceinline__ void each_pair(Action action) {
    unrolled<ROWS>([&](int i) { unrolled<COLUMNS>([&](int j) { action(i, j); }); });
}

// What one load moves. The host pads each point with zeros to a whole number of these.
template <typename T> struct alignas(16) Vector {
    static constexpr int LENGTH = 16 / sizeof(T);
    T at[LENGTH];
};

// A tile's columns in global memory.
template <typename T> struct Tile {
    const Vector<T>* columns;
    int pitch;  // The vectors of one point.
    int width;  // Columns from here on repeat the last one, so loads need no guards. Reductions leave them out.

    __device__ int clamped(int first, int offset) const { return first + least(offset, width - 1 - first); }
    __device__ const Vector<T>* column(int first, int offset) const { return columns + Index(clamped(first, offset)) * pitch; }
};

// The vectors of each point that are in shared memory at once: a whole line of the cache.
constexpr int DEPTH = 8;

// Each padding puts the addresses that a warp uses together into different banks.
template <typename T> struct Stage {
    static constexpr int STRIP = 256 / sizeof(T);
    // The loop has no use for `points` while a reduction takes a tile.
    union {
        Vector<T> points[2 * TILE][DEPTH + 1];  // The rows, then the columns.
        T board[STRIP][TILE + Vector<T>::LENGTH];
        struct {
            double values[LANES][TILE + 4];
            Index columns[LANES][TILE + 4];
        } lanes;
    };
    const Vector<T>* rows[TILE];  // The kernel fills these, repeating a valid row where it has fewer than TILE.
    alignas(8) float norms[2 * TILE];
};
