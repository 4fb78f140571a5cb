// The one loop that computes distances. A block of threads holds TILE rows and walks along the columns, a tile at a
// time. Features pass through shared memory into each thread's ROWS x COLUMNS distances, which stay in registers until
// a reduction has taken them. An engine does the arithmetic: see differences.cuh and products.cuh.
#include "differences.cuh"
#include "products.cuh"

// A reduction may let an engine spare some accuracy. By default it does not.
struct Exacting {
    // Whether each row's distances in the tile at `column` all go into one sum.
    __device__ bool averages(Index column) const { return false; }
    // Whether a distance of row i is of no use, wherever it lies within `error` of this.
    __device__ bool ignores(int i, float distance, float error) const { return false; }
};

template <typename T, template <typename, typename> class Kind, typename Form> struct TileLoop {
    typedef Kind<T, Form> Engine;
    typedef T Distances[ROWS][COLUMNS];
    // Neighbouring threads load neighbouring vectors of one point, and each thread does so for TURNS points.
    static constexpr int TURNS = Engine::VECTORS, POINTS_PER_TURN = THREADS / TURNS;

    Stage<T>& stage;
    const Vector<T>* points;
    int pitch;
    const T* weights;  // If there are any, each distance is multiplied by that of its column.

    __device__ TileLoop(Stage<T>& stage, const T* points, Index d, const T* weights = nullptr)
        : stage(stage), points(reinterpret_cast<const Vector<T>*>(points)),
          pitch((d + Vector<T>::LENGTH - 1) / Vector<T>::LENGTH), weights(weights) {}

    // Thread r calls this for row r of the block, before any sweep.
    __device__ void set_row(const T* left, Index row) {
        stage.rows[threadIdx.x] = reinterpret_cast<const Vector<T>*>(left) + row * pitch;
    }

    // Hands `reduction.take` the tiles that start at first, first + step, ... below last. All threads must call this.
    template <typename Reduction> __device__ void sweep(Index first, Index last, Index step, Reduction& reduction) {
        if (first >= last) return;
        __syncthreads();  // The rows are set.
        Vector<T> ahead[TURNS];
        Tile<T> next = tile_at(first, last);
        fetch(next, 0, ahead);
#pragma unroll 1
        for (Index column = first; column < last; column += step) {
            const Tile<T> tile = next;
            if (column + step < last) next = tile_at(column + step, last);
            Distances totals = {};
            Engine engine;
            const auto add_span = [&](int start, int stop, Distances& sums) {
#pragma unroll 1
                do pass(engine, tile, next, start, ahead, sums);
                while (TURNS > 1 && (start += TURNS) < stop);
            };
            if constexpr (Engine::SPAN == 0) {
                add_span(0, pitch, totals);
            } else {
#pragma unroll 1
                for (int start = 0; start < pitch; start += Engine::SPAN) {
                    Distances span = {};
                    add_span(start, least(start + Engine::SPAN, pitch), span);
                    each_pair([&](int i, int j) { totals[i][j] = Form::merge(totals[i][j], span[i][j]); });
                }
            }
            engine.finish(stage, tile, !weights && reduction.averages(column), reduction, totals);
            if (weights) weigh(weights + column, tile, totals);
            reduction.take(column, totals);
        }
    }

    __device__ Tile<T> tile_at(Index column, Index last) const {
        return {points + column * pitch, pitch, int(least<Index>(TILE, last - column))};
    }

    // The next vectors travel from global memory to `ahead` while these are worked on.
    __device__ __forceinline__ void pass(Engine& engine, const Tile<T>& tile, const Tile<T>& next, int start,
                                         Vector<T> (&ahead)[TURNS], Distances& totals) {
        const bool is_last = start + TURNS >= pitch;
        engine.prepare(tile, start, ahead);
        __syncthreads();  // Everyone has finished reading the stage.
        unrolled<TURNS>([&](int turn) {
            stage.points[turn * POINTS_PER_TURN + threadIdx.x / TURNS][threadIdx.x % TURNS] = ahead[turn];
        });
        if (is_last) engine.publish(stage);
        __syncthreads();  // The stage is full.
        fetch(is_last ? next : tile, is_last ? 0 : start + TURNS, ahead);
        engine.add(stage, tile, start, totals);
    }

    // Past a point's last vector, that one is loaded again. Engines leave those out.
    __device__ __forceinline__ void fetch(const Tile<T> tile, int start, Vector<T> (&ahead)[TURNS]) const {
        const int vector = least<int>(start + threadIdx.x % TURNS, pitch - 1);
        unrolled<TURNS>([&](int turn) {
            const int mine = threadIdx.x / TURNS, offset = turn * POINTS_PER_TURN;
            const bool is_row = TURNS == 1 ? mine < TILE : offset < TILE;
            ahead[turn] = load((is_row ? stage.rows[mine + offset] : tile.column(mine, offset - TILE)) + vector);
        });
    }

    __device__ static void weigh(const T* weights, const Tile<T>& tile, Distances& totals) {
        each_pair([&](int i, int j) { totals[i][j] *= weights[tile.clamped(first_column(), offset_of(j))]; });
    }
};

// Calls read(first, stop) for each strip of a tile's first `width` columns, while `stage.board` holds it, column by
// column. Thread r can then walk along row r. All threads must call this.
template <typename T, typename Read>
__device__ void by_strips(Stage<T>& stage, const T (&distances)[ROWS][COLUMNS], int width, Read read) {
    constexpr int STRIP = Stage<T>::STRIP;
#pragma unroll 1
    for (int first = 0; first < width; first += STRIP) {
        __syncthreads();  // The board is free.
        const auto board = stage.board + first_column() % STRIP;
        each_pair([&](int i, int j) {
            const int within = offset_of(j) % STRIP;
            if (first - warp_column() == offset_of(j) - within) board[within][row_of(i)] = distances[i][j];
        });
        __syncthreads();  // The board is full.
        read(first, least(first + STRIP, width));
    }
}
