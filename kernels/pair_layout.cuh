// Which thread holds which pair of a TILE x TILE block of squared distances, and which tiles a block visits.
#include "group_tiles.cuh"

// Each thread holds 128 registers of accumulators, in the positions where mma leaves its results.
template <typename Real> struct PairLayout {
    static constexpr int ROW_COUNT = 32 / sizeof(Real), COLUMN_COUNT = 16;
    static constexpr int WARP_ROWS = ROW_COUNT * QUADS_PER_WARP, WARP_COLUMNS = COLUMN_COUNT * QUAD_SIZE;
    static constexpr int THREAD_COUNT = TILE * TILE / (ROW_COUNT * COLUMN_COUNT);
    static constexpr int MIN_BLOCKS_PER_SM = 256 / THREAD_COUNT;
    typedef Real Squares[ROW_COUNT][COLUMN_COUNT];

    __device__ static int get_warp_row() { return threadIdx.x / (2 * WARP_SIZE) * WARP_ROWS; }
    __device__ static int get_warp_column() { return threadIdx.x / WARP_SIZE % 2 * WARP_COLUMNS; }
    __device__ static int get_row(int i) { return get_warp_row() + get_quad_index() + QUADS_PER_WARP * i; }
    __device__ static int get_column(int j, int quad_lane = get_quad_lane()) {
        return get_warp_column() + 2 * quad_lane + j / 2 * 8 + j % 2;
    }

    template <typename Action> __device__ __forceinline__ static void for_each_pair(Action action) {
        unrolled<COLUMN_COUNT>([&](int j) { unrolled<ROW_COUNT>([&](int i) { action(i, j); }); });
    }
};

// One side of a pair of groups: its tiles, and its first TileRecords for the other group.
struct GroupSide {
    Index first_tile, tile_count, first_record;
};

// Two groups, or one group paired with itself. Pairs are sorted by first_block.
struct GroupPair {
    Index first_block;
    GroupSide rows, columns;
};

// Consecutive blocks cover a band of this many row tiles, so that those in flight share their operands in the L2 cache.
constexpr int BAND_TILE_COUNT = 16;

// One row tile, and the column tiles column_tile, ..., column_tile + tile_count - 1.
struct BlockTask {
    Index row_tile, row_record, column_tile, column_record;
    int tile_count;

    __device__ BlockTask(const GroupPair* pairs, Index pair_count, Index block, int tiles_per_block) {
        Index low = 0;
        for (Index high = pair_count; high - low > 1;) {
            const Index middle = (low + high) / 2;
            (pairs[middle].first_block <= block ? low : high) = middle;
        }
        const GroupPair pair = pairs[low];
        const int column_tile_count = pair.columns.tile_count;
        const int blocks_per_band = BAND_TILE_COUNT * ((column_tile_count + tiles_per_block - 1) / tiles_per_block);
        const int band_start = (block - pair.first_block) / blocks_per_band * BAND_TILE_COUNT;
        const int index_in_band = (block - pair.first_block) % blocks_per_band;
        const int band_height = least<int>(BAND_TILE_COUNT, pair.rows.tile_count - band_start);
        const int row = band_start + index_in_band % band_height, chunk_start = index_in_band / band_height * tiles_per_block;
        // Within one group, only the tiles on and above the diagonal are computed.
        const int start = pair.rows.first_tile == pair.columns.first_tile ? greatest(chunk_start, row) : chunk_start;
        row_tile = pair.rows.first_tile + row, row_record = pair.rows.first_record + row;
        column_tile = pair.columns.first_tile + start, column_record = pair.columns.first_record + start;
        tile_count = least(chunk_start + tiles_per_block, column_tile_count) - start;
    }
};

// What a reduction knows about the tile that it consumes. The records are in shared memory.
template <typename Real> struct TilePair {
    const TileRecords<Real> &rows, &columns;
    Index row_tile, column_tile, column_record;
};
