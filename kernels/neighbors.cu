// Each row's nearest neighbours, in the order of `Graph` in gpuclust/backends/graph.py. A block takes up to TILE rows
// and a list of ranges of columns. Tiles pass through the board to thread r, which keeps the sorted list of row r.
#include "tile_loop.cuh"

// Ties are decided by exact values, so a square and its sum are rounded apart, as they are on the CPU.
template <typename Form> struct Unfused : Form {};
template <> struct Unfused<Squared> : Squared {
    __device__ static double add(double total, double difference) {
        return __dadd_rn(total, __dmul_rn(difference, difference));
    }
};

template <typename T> struct List : Exacting {
    Stage<T>& stage;
    const Index *parts, *ranks, *homes;
    const double* cores;
    Index row, count;
    Index* columns;  // Null for a thread that has no row.
    double* distances;
    double core, limit;
    Index stop = 0, length = 0;

    __device__ double key(Index column, double distance) const {
        return fmax(cores[column], distance > core ? distance : 0.0);
    }

    __device__ bool precedes(Index column, double distance, Index place) const {
        const Index other = columns[place];
        const double first = key(column, distance), other_first = key(other, distances[place]);
        if (first != other_first) return first < other_first;
        const double second = fmin(core, cores[column]), other_second = fmin(core, cores[other]);
        if (second != other_second) return second < other_second;
        return distance != distances[place] ? distance < distances[place] : ranks[column] < ranks[other];
    }

    __device__ void insert(Index column, double distance) {
        if (length == count && !precedes(column, distance, count - 1)) return;
        Index place = length < count ? length++ : count - 1;
        for (; place > 0 && precedes(column, distance, place - 1); --place) {
            columns[place] = columns[place - 1];
            distances[place] = distances[place - 1];
        }
        columns[place] = column;
        distances[place] = distance;
        if (length == count) limit = key(columns[count - 1], distances[count - 1]);
    }

    __device__ __forceinline__ void take(Index start, const T (&tile)[ROWS][COLUMNS]) {
        by_strips(stage, tile, least<Index>(TILE, stop - start), [&](int first, int last) {
            for (int place = first; columns && place < last; ++place) {
                const Index column = start + place;
                const double distance = stage.board[place - first][threadIdx.x];
                if (distance > fmax(limit, core) || key(column, distance) > limit) continue;
                if (parts[column] != parts[row] && homes[column] == homes[row]) insert(column, distance);
            }
        });
    }
};

// Line b of `blocks` holds the first and the last of its rows, and of its ranges, each as a half-open pair.
// A launch visits columns window_start, ..., window_stop - 1 of each block's concatenated ranges, and continues the
// lists in the outputs, whose unused entries have column -1.
template <typename T, template <typename, typename> class Engine, typename Form>
__global__ void __launch_bounds__(THREADS, Engine<T, Form>::RESIDENT)
neighbors(const T* points, Index d, const Index* parts, const Index* ranks, const Index* homes, const double* cores,
          const Index* rows, const double* limits, const Index* starts, const Index* stops, const Index* blocks,
          Index window_start, Index window_stop, Index count, Index* out_columns, double* out_distances) {
    __shared__ Stage<T> stage;
    TileLoop<T, Engine, Unfused<Form>> loop(stage, points, d);
    const Index* block = blocks + 4 * Index(blockIdx.x);
    const bool has_row = block[0] + threadIdx.x < block[1];
    const Index request = least(block[0] + threadIdx.x, block[1] - 1), row = rows[request];
    if (threadIdx.x < TILE) loop.set_row(points, row);

    List<T> list{{}, stage, parts, ranks, homes, cores, row, count, has_row ? out_columns + request * count : nullptr,
                 out_distances + request * count, cores[row], limits[request]};
    while (has_row && list.length < count && list.columns[list.length] >= 0) ++list.length;
    if (list.length == count) list.limit = list.key(list.columns[count - 1], list.distances[count - 1]);
    for (Index range = block[2], offset = 0; range < block[3] && offset < window_stop; ++range) {
        list.stop = least(stops[range], starts[range] + window_stop - offset);
        loop.sweep(starts[range] + greatest<Index>(0, window_start - offset), list.stop, TILE, list);
        offset += stops[range] - starts[range];
    }
}
