// The distance matrix of one pair of groups. A group paired with itself is stored on both sides of the diagonal.
#include "pair_loop.cuh"

template <typename T, typename Real> struct StoreReduction {
    typedef PairLayout<Real> Layout;
    static constexpr bool TOLERATES_CLOSE_PAIRS = false;
    static constexpr float ERROR_FRACTION = 0.9f;
    struct alignas(2 * sizeof(T)) ValuePair {
        T first, second;
    };

    T* matrix;
    Index row_count, column_count, first_column_tile;
    T unit;

    template <typename Action> __device__ __forceinline__ static void visit_records(const TilePair<Real>& tile, Action action) {
        PointRecord<Real> rows[Layout::ROW_COUNT];
        unrolled<Layout::ROW_COUNT>([&](int i) { rows[i] = tile.rows.points[Layout::get_row(i)]; });
        unrolled<Layout::COLUMN_COUNT / 2>([&](int n) {
            const PointRecord<Real>* pair = tile.columns.points + Layout::get_column(2 * n);
            const PointRecord<Real> columns[2] = {pair[0], pair[1]};
            unrolled<Layout::ROW_COUNT>([&](int i) { action(i, 2 * n, rows[i], columns); });
        });
    }

    template <bool IS_INTERIOR, typename ComputeSquare>
    __device__ __forceinline__ void store_tile(const TilePair<Real>& tile, ComputeSquare compute_square) const {
        const Index first_row = tile.row_tile * TILE + Layout::get_row(0);
        const Index first_column = (tile.column_tile - first_column_tile) * TILE + Layout::get_column(0);
        const bool is_symmetric = first_column_tile == 0;
        T *direct = matrix + first_row * column_count + first_column, *mirrored = matrix + first_column * column_count + first_row;
        const int rows_left = least<Index>(TILE, row_count - first_row), columns_left = least<Index>(TILE, column_count - first_column);
        const int diagonal_offset = tile.row_tile == tile.column_tile ? first_column - first_row : TILE;
        visit_records(tile, [&](int i, int j, const PointRecord<Real>& row, const PointRecord<Real>(&columns)[2]) {
            const int row_offset = QUADS_PER_WARP * i;
            T distances[2];
            unrolled<2>([&](int c) {
                const int column_offset = QUAD_SIZE * j + c;
                distances[c] = T(compute_root(compute_square(i, j + c, row, columns[c]))) * unit;
                // The two orders of a pair may round differently, so the upper triangle supplies both.
                const bool is_valid = row_offset < rows_left && column_offset < columns_left && row_offset - column_offset <= diagonal_offset;
                if (!IS_INTERIOR && is_valid) direct[row_offset * column_count + column_offset] = distances[c];
                if (is_symmetric && (IS_INTERIOR || is_valid)) mirrored[column_offset * column_count + row_offset] = distances[c];
            });
            if (IS_INTERIOR) reinterpret_cast<ValuePair&>(direct[row_offset * column_count + QUAD_SIZE * j]) = {distances[0], distances[1]};
        });
    }

    template <typename ComputeSquare>
    __device__ __forceinline__ void consume_exact(const TilePair<Real>& tile, ComputeSquare compute_square) const {
        const bool is_full = (tile.row_tile + 1) * TILE <= row_count && (tile.column_tile - first_column_tile + 1) * TILE <= column_count;
        if (is_full && tile.row_tile != tile.column_tile && column_count % 2 == 0) store_tile<true>(tile, compute_square);
        else store_tile<false>(tile, compute_square);
    }
};

template <typename T, typename Real, int INLINE_FEATURES>
__global__ void __launch_bounds__(PairLayout<Real>::THREAD_COUNT, PairLayout<Real>::MIN_BLOCKS_PER_SM)
store_group_pairs(const T* points, Index pitch, const Index* tiles, const Real* operands, Index step_count,
                  const Real* records, const Index* pairs, Index pair_count, Index first_block, Index tiles_per_block,
                  Index row_count, Index column_count, double unit, T* matrix) {
    const GroupPair* pair = reinterpret_cast<const GroupPair*>(pairs);
    const BlockTask task(pair, pair_count, first_block + blockIdx.x, tiles_per_block);
    if (task.tile_count <= 0) return;
    StoreReduction<T, Real> reduction{matrix, row_count, column_count, pair->columns.first_tile, T(unit)};
    iterate_tile_pairs<INLINE_FEATURES>(PairInputs<T, Real>{points, pitch, tiles, operands, step_count, records}, task, reduction);
}
