// For each pair of groups, the weighted sum of distances from every point of one to the other, in both directions.
// `sums` has one int64 for each record. Integer addition is associative, so atomics give the same bits on every run.
#include "pair_loop.cuh"

template <typename Real> struct SumReduction {
    typedef PairLayout<Real> Layout;
    static constexpr int ROW_COUNT = Layout::ROW_COUNT, COLUMNS_PER_BATCH = QUADS_PER_WARP / 2;
    static constexpr bool TOLERATES_CLOSE_PAIRS = true;
    // A silhouette has the errors of two means.
    static constexpr float ERROR_FRACTION = 0.45f;
    static constexpr int BATCH_COUNT = Layout::COLUMN_COUNT / COLUMNS_PER_BATCH;

    Index* sums;
    Real row_totals[ROW_COUNT] = {};

    __device__ __forceinline__ void add_fixed_point(Index record, int position, Real scaled_sum) const {
        atomicAdd(reinterpret_cast<unsigned long long*>(sums) + record * TILE + position, (unsigned long long)llrint(scaled_sum));
    }

    // Returns the sum over all quads of values[get_quad_index()], with one shuffle for each value.
    __device__ __forceinline__ static Real transpose_sums(Real (&values)[QUADS_PER_WARP]) {
        unrolled<3>([&](int level) {
            const int half = QUADS_PER_WARP / 2 >> level;
            const bool is_upper = get_quad_index() & half;
            unrolled<QUADS_PER_WARP / 2>([&](int index) {
                if (index >= half) return;
                const Real lower = values[index], upper = values[index + half];
                values[index] = (is_upper ? upper : lower) + __shfl_xor_sync(ALL_LANES, is_upper ? lower : upper, QUAD_SIZE * half);
            });
        });
        return values[0];
    }

    // A distance's error is proportional to the product of the error radii over the distance. A sum is accurate if the
    // sum of those bounds is small against it, so close pairs among distant ones need no recomputation.
    template <bool IS_CHECKED, typename ComputeSquare>
    __device__ __forceinline__ bool consume_tile(const TilePair<Real>& tile, ComputeSquare compute_square, Real max_radius_ratio) {
        PointRecord<Real> rows[ROW_COUNT];
        Real row_sums[ROW_COUNT] = {}, row_errors[ROW_COUNT] = {}, row_error_weights[ROW_COUNT], column_results[BATCH_COUNT];
        unrolled<ROW_COUNT>([&](int i) {
            rows[i] = tile.rows.points[Layout::get_row(i)];
            row_error_weights[i] = rows[i].weight * rows[i].values[ERROR_RADIUS];
        });
        unrolled<BATCH_COUNT>([&](int batch) {
            // The sums of the batch's columns, then the margins by which their errors are within the limit.
            Real results[QUADS_PER_WARP] = {};
            unrolled<COLUMNS_PER_BATCH>([&](int offset) {
                const int j = batch * COLUMNS_PER_BATCH + offset;
                const PointRecord<Real> column = tile.columns.points[Layout::get_column(j)];
                const Real column_radius = column.values[ERROR_RADIUS], column_error_weight = column.weight * column_radius;
                Real column_sum = 0, column_error = 0;
                unrolled<ROW_COUNT>([&](int i) {
                    const Real square = compute_square(i, j, rows[i], column);
                    Real distance;
                    if constexpr (IS_CHECKED) {
                        const Real inverse = compute_inverse_root(square);
                        distance = square * inverse;
                        row_errors[i] += column_error_weight * inverse;
                        column_error += row_error_weights[i] * inverse;
                    } else {
                        distance = compute_root(square);
                    }
                    row_sums[i] += column.weight * distance;
                    column_sum += rows[i].weight * distance;
                });
                results[offset] = column_sum;
                if (IS_CHECKED) results[COLUMNS_PER_BATCH + offset] = max_radius_ratio * column_sum - column_radius * column_error;
            });
            column_results[batch] = transpose_sums(results);
        });

        const bool holds_sums = get_quad_index() < COLUMNS_PER_BATCH;
        if constexpr (IS_CHECKED) {
            // A square that is negative or 0 gives NaN, which fails these comparisons.
            bool is_row_accurate = true, is_column_accurate = true;
            Real row_margins[ROW_COUNT];
            unrolled<ROW_COUNT>([&](int i) {
                const Real radius = tile.rows.points[Layout::get_row(i)].values[ERROR_RADIUS];
                row_margins[i] = max_radius_ratio * row_sums[i] - radius * row_errors[i];
                is_row_accurate &= row_margins[i] >= 0;
            });
            // A lane with many close pairs in a row may still be covered by the other lanes of its quad.
            if (__any_sync(ALL_LANES, !is_row_accurate)) {
                is_row_accurate = true;
                unrolled<ROW_COUNT>([&](int i) { is_row_accurate &= sum_quad(row_margins[i]) >= 0; });
            }
            unrolled<BATCH_COUNT>([&](int batch) { is_column_accurate &= holds_sums || column_results[batch] >= 0; });
            if (__any_sync(ALL_LANES, !(is_row_accurate && is_column_accurate))) return false;
        }
        unrolled<ROW_COUNT>([&](int i) { row_totals[i] += row_sums[i]; });
        if (tile.row_tile == tile.column_tile || !holds_sums) return true;
        unrolled<BATCH_COUNT>([&](int batch) {
            const int position = Layout::get_column(batch * COLUMNS_PER_BATCH + get_quad_index());
            add_fixed_point(tile.column_record, position, column_results[batch] * tile.columns.fixed_point_scales[position]);
        });
        return true;
    }

    template <typename ComputeSquare>
    __device__ __forceinline__ void consume_exact(const TilePair<Real>& tile, ComputeSquare compute_square) {
        consume_tile<false>(tile, compute_square, 0);
    }

    template <typename ComputeSquare>
    __device__ __forceinline__ bool consume_if_accurate(const TilePair<Real>& tile, ComputeSquare compute_square, Real max_radius_ratio) {
        return consume_tile<true>(tile, compute_square, max_radius_ratio);
    }

    __device__ __forceinline__ void store_row_totals(Index record, const TileRecords<Real>& rows) const {
        unrolled<ROW_COUNT>([&](int i) {
            const Real total = sum_quad(row_totals[i]);
            const int position = Layout::get_row(i);
            if (get_quad_lane() == i % QUAD_SIZE) add_fixed_point(record, position, total * rows.fixed_point_scales[position]);
        });
    }
};

template <typename T, typename Real, int INLINE_FEATURES>
__global__ void __launch_bounds__(PairLayout<Real>::THREAD_COUNT, PairLayout<Real>::MIN_BLOCKS_PER_SM * (INLINE_FEATURES ? 2 : 1))
sum_group_pairs(const T* points, Index pitch, const Index* tiles, const Real* operands, Index step_count,
                const Real* records, const Index* pairs, Index pair_count, Index first_block, Index tiles_per_block,
                Index* sums) {
    const BlockTask task(reinterpret_cast<const GroupPair*>(pairs), pair_count, first_block + blockIdx.x, tiles_per_block);
    if (task.tile_count <= 0) return;
    SumReduction<Real> reduction{sums};
    iterate_tile_pairs<INLINE_FEATURES>(PairInputs<T, Real>{points, pitch, tiles, operands, step_count, records}, task, reduction);
    reduction.store_row_totals(task.row_record, reinterpret_cast<const TileRecords<Real>*>(records)[task.row_record]);
}
