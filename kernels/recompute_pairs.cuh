// Recomputes from coordinate differences the squared distances that cancellation has made inexact.
#include "differences.cuh"
#include "pair_layout.cuh"

// Operand steps that are added in one float32 sum. Each addition may lose 2^-24 of the sum, so longer ones go by blocks.
constexpr int STEPS_PER_PARTIAL_SUM = 32;

// A square from the product is accurate enough if the product of the two error radii is at most this multiple of it.
// A distance may use `error_fraction` of the documented relative error for T. The divisors bound the error of the
// square relative to twice that product.
template <typename T, typename Real> __device__ Real compute_max_radius_ratio(int step_count, float error_fraction) {
    const float permitted_error = error_fraction * (sizeof(T) == sizeof(float) ? 1e-5f : 1e-9f);
    if (sizeof(Real) == sizeof(double)) return __fdividef(permitted_error, 0x1p-47f * (step_count + 2));
    const int addition_count = least(step_count, STEPS_PER_PARTIAL_SUM) + step_count / STEPS_PER_PARTIAL_SUM;
    return __fdividef(permitted_error, 1.2e-6f + 0x1p-24f * addition_count);
}

template <typename T, typename Real> struct PairRecomputer {
    typedef PairLayout<Real> Layout;
    static constexpr int ROW_COUNT = Layout::ROW_COUNT, COLUMN_COUNT = Layout::COLUMN_COUNT;
    static constexpr int MASK_COUNT = ROW_COUNT * COLUMN_COUNT / 64;
    // Recomputing one pair in each quad takes as long as (feature count + QUAD_PASS_FEATURES) features do, and
    // recomputing the warp's whole tile as long as TILE_PASS_FACTOR times the feature count.
    static constexpr int QUAD_PASS_FEATURES = 128, TILE_PASS_FACTOR = 80;

    const Vector<T>* points;
    int vector_count;
    TileRange row_range, column_range;

    __device__ const Vector<T>* get_row_point(int i) const {
        return points + row_range.get_point(Layout::get_row(i)) * vector_count;
    }
    __device__ const Vector<T>* get_column_point(int j, int quad_lane) const {
        return points + column_range.get_point(Layout::get_column(j, quad_lane)) * vector_count;
    }

    // `masks` has one bit for each of the thread's row-major `squares`. Each quad recomputes one pair at a time.
    __device__ __forceinline__ void recompute_inexact(Real* squares, unsigned long long (&masks)[MASK_COUNT]) const {
        int inexact_count = 0;
        unrolled<MASK_COUNT>([&](int word) { inexact_count += __popcll(masks[word]); });
        const int feature_count = vector_count * Vector<T>::LENGTH;
        const int quad_cost = sum_quad(inexact_count) * (feature_count + QUAD_PASS_FEATURES);
        if (__any_sync(ALL_LANES, quad_cost > TILE_PASS_FACTOR * feature_count)) return recompute_tile(squares);

#pragma unroll 1
        while (const unsigned waiting_lanes = __ballot_sync(ALL_LANES, inexact_count > 0)) {
            const unsigned quad_mask = waiting_lanes >> QUAD_SIZE * get_quad_index() & 15;
            const int owner = quad_mask ? __ffs(quad_mask) - 1 : 0;
            const bool is_owner = quad_mask && owner == get_quad_lane();
            int own_index = -1;
            unrolled<MASK_COUNT>([&](int word) {
                if (!is_owner || own_index >= 0 || !masks[word]) return;
                own_index = 64 * word + __ffsll(masks[word]) - 1;
                masks[word] &= masks[word] - 1;
            });
            inexact_count -= is_owner;
            const int index = sum_quad(is_owner ? own_index : 0);
            const Vector<T> *row = get_row_point(index / COLUMN_COUNT), *column = get_column_point(index % COLUMN_COUNT, owner);
            double square = 0;
#pragma unroll 4
            for (int vector = quad_mask ? get_quad_lane() : vector_count; vector < vector_count; vector += QUAD_SIZE) {
                square += add_differences<T, Squared>(0, load(row + vector), load(column + vector));
            }
            square = sum_quad(square);
            if (is_owner) squares[index] = square;
        }
    }

    __device__ __forceinline__ void recompute_tile(Real* squares) const {
        constexpr int BLOCK_ROWS = 4, BLOCK_COLUMNS = 32 / sizeof(T), VECTORS_PER_PARTIAL_SUM = 32;
#pragma unroll 1
        for (int block = 0; block < ROW_COUNT * COLUMN_COUNT / (BLOCK_ROWS * BLOCK_COLUMNS); ++block) {
            const int first_row = block % (ROW_COUNT / BLOCK_ROWS) * BLOCK_ROWS;
            const int first_column = block / (ROW_COUNT / BLOCK_ROWS) * BLOCK_COLUMNS;
            const Vector<T> *rows[BLOCK_ROWS], *columns[BLOCK_COLUMNS];
            unrolled<BLOCK_ROWS>([&](int i) { rows[i] = get_row_point(first_row + i); });
            unrolled<BLOCK_COLUMNS>([&](int j) { columns[j] = get_column_point(first_column + j, get_quad_lane()); });
#pragma unroll 1
            for (int start = 0; start < vector_count; start += VECTORS_PER_PARTIAL_SUM) {
                T sums[BLOCK_ROWS][BLOCK_COLUMNS] = {};
#pragma unroll 2
                for (int vector = start; vector < least(start + VECTORS_PER_PARTIAL_SUM, vector_count); ++vector) {
                    Vector<T> row_vectors[BLOCK_ROWS];
                    unrolled<BLOCK_ROWS>([&](int i) { row_vectors[i] = load(rows[i] + vector); });
                    unrolled<BLOCK_COLUMNS>([&](int j) {
                        const Vector<T> column = load(columns[j] + vector);
                        unrolled<BLOCK_ROWS>(
                            [&](int i) { sums[i][j] = add_differences<T, Squared>(sums[i][j], row_vectors[i], column); });
                    });
                }
                unrolled<BLOCK_ROWS * BLOCK_COLUMNS>([&](int index) {
                    const int i = index / BLOCK_COLUMNS, j = index % BLOCK_COLUMNS;
                    Real& square = squares[(first_row + i) * COLUMN_COUNT + first_column + j];
                    square = start ? square + sums[i][j] : sums[i][j];
                });
            }
        }
    }

    // All lanes of the warp call this.
    __device__ __forceinline__ void repair_squares(typename Layout::Squares& squares, const TilePair<Real>& tile,
                                                   Real max_radius_ratio) const {
        unsigned long long masks[MASK_COUNT] = {};
        const volatile PointRecord<Real>*rows = tile.rows.points, *columns = tile.columns.points;
        Real row_radii[ROW_COUNT];
        unrolled<ROW_COUNT>([&](int i) { row_radii[i] = rows[Layout::get_row(i)].values[ERROR_RADIUS]; });
        unrolled<COLUMN_COUNT>([&](int j) {
            const Real column_radius = columns[Layout::get_column(j)].values[ERROR_RADIUS];
            unrolled<ROW_COUNT>([&](int i) {
                const int index = i * COLUMN_COUNT + j;
                if (!(max_radius_ratio * squares[i][j] >= row_radii[i] * column_radius)) masks[index / 64] |= 1ull << index % 64;
            });
        });
        if (!__any_sync(ALL_LANES, (masks[0] | masks[MASK_COUNT - 1]) != 0)) return;
        // The copy is in local memory, where it can be indexed at run time.
        Real local_squares[ROW_COUNT * COLUMN_COUNT];
        Layout::for_each_pair([&](int i, int j) { local_squares[i * COLUMN_COUNT + j] = squares[i][j]; });
        recompute_inexact(local_squares, masks);
        Layout::for_each_pair([&](int i, int j) { squares[i][j] = local_squares[i * COLUMN_COUNT + j]; });
    }
};
