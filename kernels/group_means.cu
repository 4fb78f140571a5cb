// The silhouette's dense pass: each row's sum to its own group and least mean to another, with nothing stored per
// group. Groups are consecutive ranges of the points, and all threads follow the same one.
#include "row_sums.cuh"

// Thread r keeps those of row r. They change only where a group ends, so they are spared registers.
struct Results {
    double total[TILE], own_sum[TILE], least_mean[TILE];
    Index closest[TILE];
};

template <typename T> struct GroupMeans : Exacting {
    Stage<T>& stage;
    Results& results;
    const Index* offsets;
    const double* masses;
    Index n, first_row, group;
    RowSums<T> sums = {};
    bool has_sums = false;
    Index group_stop = offsets[group + 1];

    __device__ bool averages(Index column) const { return column + TILE < group_stop; }

    __device__ __forceinline__ void take(Index column, const T (&distances)[ROWS][COLUMNS]) {
        if (!averages(column)) return end_groups(column, distances);
        sums.add(distances);
        has_sums = true;
    }

    // A group ends in this tile, or many do. Each row's owner walks along it on the board.
    __device__ __forceinline__ void end_groups(Index column, const T (&distances)[ROWS][COLUMNS]) {
        const bool is_owner = threadIdx.x < TILE;
        double total = has_sums ? sums.collect(stage) : 0;
        has_sums = false;
        if (is_owner) total += results.total[threadIdx.x];
        by_strips(stage, distances, least<Index>(TILE, n - column), [&](int first, int last) {
            for (int place = first; place < last;) {
                const int stop = least<Index>(last, group_stop - column);
                T run = 0;
                for (; is_owner && place < stop; ++place) run += stage.board[place - first][threadIdx.x];
                total += run;
                place = stop;
                if (column + stop < group_stop) break;
                if (is_owner) note(total);
                total = 0;
                if (group_stop < n) group_stop = offsets[++group + 1];
            }
        });
        if (is_owner) results.total[threadIdx.x] = total;
    }

    __device__ void note(double total) {
        const Index row = first_row + threadIdx.x;
        if (offsets[group] <= row && row < group_stop) {
            results.own_sum[threadIdx.x] = total;
        } else if (total <= results.least_mean[threadIdx.x] * masses[group]) {
            // Division is dear, so it waits until the product has shown that it may matter.
            if (const double mean = total / masses[group]; mean < results.least_mean[threadIdx.x]) {
                results.least_mean[threadIdx.x] = mean;
                results.closest[threadIdx.x] = group;
            }
        }
    }
};

// Does rows first, ..., first + count - 1. The results are indexed from first.
// A launch visits the columns from window_start, a multiple of TILE in group window_group, up to window_stop. It continues
// the results of earlier windows, and `open_sum` carries the sum to the group that a window ends in.
template <typename T, template <typename, typename> class Engine, typename Form>
__global__ void __launch_bounds__(THREADS, Engine<T, Form>::RESIDENT)
group_means(const T* points, Index n, Index d, const T* weights, Index n_weights, const Index* offsets,
            const double* masses, Index first, Index count, Index window_start, Index window_stop,
            Index window_group, double* own_sum, double* least_mean, Index* closest, double* open_sum) {
    __shared__ Stage<T> stage;
    __shared__ Results results;
    TileLoop<T, Engine, Form> loop(stage, points, d, n_weights ? weights : nullptr);
    const Index block_start = Index(blockIdx.x) * TILE, place = block_start + threadIdx.x;
    if (threadIdx.x < TILE) {
        loop.set_row(points, first + least(place, count - 1));
        const bool is_continued = window_start > 0 && place < count;
        results.total[threadIdx.x] = is_continued ? open_sum[place] : 0;
        results.own_sum[threadIdx.x] = is_continued ? own_sum[place] : 0;
        results.least_mean[threadIdx.x] = is_continued ? least_mean[place] : infinity();
        results.closest[threadIdx.x] = is_continued ? closest[place] : 0;
    }

    GroupMeans<T> reduction{{}, stage, results, offsets, masses, n, first + block_start, window_group};
    loop.sweep(window_start, window_stop, TILE, reduction);
    const double pending_sum = reduction.sums.collect(stage);

    if (threadIdx.x < TILE && place < count) {
        open_sum[place] = results.total[threadIdx.x] + pending_sum;
        own_sum[place] = results.own_sum[threadIdx.x];
        least_mean[place] = results.least_mean[threadIdx.x];
        closest[place] = results.closest[threadIdx.x];
    }
}
