// The engines that work on differences of coordinates. They serve every form, and lose nothing to cancellation.
#include "layout.cuh"
#include "ptx.cuh"

template <typename T, typename Form, int FEATURES = Vector<T>::LENGTH>
__device__ __forceinline__ T add_differences(T total, const Vector<T>& one, const Vector<T>& other) {
    unrolled<FEATURES>([&](int f) { total = Form::add(total, one.at[f] - other.at[f]); });
    return total;
}

template <typename T, typename Form> struct Differences {
    typedef T Distances[ROWS][COLUMNS];
    // RESIDENT blocks must fit one multiprocessor. More hide more latency, and leave each thread fewer registers.
    static constexpr int RESIDENT = 1;
    // The vectors of each point in one pass. A cramped form has no room for more than half.
    static constexpr int VECTORS = Form::IS_CRAMPED ? DEPTH / 2 : DEPTH;
    // Vectors summed in one running total, if there is a limit. In float32 a longer run could lose too much.
    static constexpr int SPAN = sizeof(T) == 4 ? 32 : 0;

    template <typename Vectors> __device__ void prepare(const Tile<T>&, int, Vectors&) {}
    __device__ void publish(Stage<T>&) {}

    __device__ __forceinline__ void add(const Stage<T>& stage, const Tile<T>& tile, int start, Distances& totals) {
#pragma unroll 1
        for (int vector = 0; vector < least(VECTORS, tile.pitch - start); ++vector) {
            add_vector<Vector<T>::LENGTH>(stage, tile.width, vector, totals);
        }
    }

    // Columns past `width` are skipped by sixteens, since k-means has few.
    template <int FEATURES>
    __device__ __forceinline__ static void add_vector(const Stage<T>& stage, int width, int vector, Distances& totals) {
        Vector<T> rows[ROWS];
        unrolled<ROWS>([&](int i) { rows[i] = stage.points[row_of(i)][vector]; });
        unrolled<COLUMNS / 4>([&](int part) {
            if (FEATURES == Vector<T>::LENGTH && 16 * part >= width - warp_column()) return;
            unrolled<4>([&](int place) {
                const int j = 4 * part + place;
                const Vector<T> column = stage.points[TILE + first_column() + offset_of(j)][vector];
                unrolled<ROWS>(
                    [&](int i) { totals[i][j] = add_differences<T, Form, FEATURES>(totals[i][j], rows[i], column); });
            });
        });
    }

    template <typename Reduction>
    __device__ __forceinline__ void finish(const Stage<T>&, const Tile<T>&, bool, const Reduction&, Distances& totals) {
        each_pair([&](int i, int j) { totals[i][j] = Form::finish(totals[i][j]); });
    }
};

// For at most two features. It needs so few registers that one block can take roots while another waits at a barrier.
template <typename T, typename Form> struct Planar : Differences<T, Form> {
    typedef T Distances[ROWS][COLUMNS];
    static constexpr int VECTORS = 1, RESIDENT = 2, SPAN = 0;

    __device__ __forceinline__ void add(const Stage<T>& stage, const Tile<T>&, int, Distances& totals) {
        Differences<T, Form>::template add_vector<2>(stage, TILE, 0, totals);
    }
};
