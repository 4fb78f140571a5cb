// The engine for tensor cores: float32 squares as |u|^2 + |v|^2 - 2 u.v, about a centre among the tile's columns.
//
// Each coordinate is split into a high and a low float16, which hold 22 bits, and u.v is three products of those.
// Tensor cores round toward zero, so no sum stays in them for more than 16 features. The square is then off by a
// small share of |u|^2 + |v|^2, its *scale*. A pair that is close against its scale is repaired from differences.
#include "differences.cuh"

template <typename T, typename Form> struct Products {
    typedef float Distances[ROWS][COLUMNS];
    static constexpr int VECTORS = DEPTH, RESIDENT = 1, SPAN = 0;
    // Points reach 2^44, so this brings a centred coordinate within float16. One beyond that gives NaN, and is repaired.
    static constexpr float SHRINK = 0x1p-30f, UNIT_SQUARED = 0x1p60f;
    // A square's error is under (ERROR + ERROR_PER_VECTOR * pitch) * scale, and a distance may be off by ALLOWED of itself.
    // Each DEPTH vectors take one addition to the total, which may lose 2^-24 of it.
    static constexpr float ERROR = 1.2e-6f, ERROR_PER_VECTOR = 0x1p-24f / DEPTH, ALLOWED = 4.5e-6f;
    // Low halves end at 2^-24. A square under this for each vector may have lost too much there.
    static constexpr float FLOOR_PER_VECTOR = 0x1p-8f * UNIT_SQUARED;
    // A thread with more suspects in a row than this repairs them by fours.
    static constexpr int MOST_SINGLES = 5;

    float norms[DEPTH] = {};  // This thread's share of those of the points that it loads.

    // A column's vector becomes its high halves, then its low ones. Those of two rows are interleaved, the high ones in
    // the place of the first and the low ones in that of the second, which is how `mma` takes them.
    __device__ __forceinline__ void prepare(const Tile<float>& tile, int start, Vector<float> (&vectors)[DEPTH]) {
        const int vector = start + threadIdx.x % DEPTH;
        const float shrink = vector < tile.pitch ? SHRINK : 0;
        float shift[4] = {};
        unrolled<4>([&](int quarter) {
            const Index place = quarter * tile.width >> 2;
            const Vector<float> column = load(tile.columns + place * tile.pitch + least(vector, tile.pitch - 1));
            unrolled<4>([&](int f) { shift[f] -= 0.25f * shrink * column.at[f]; });
        });
        unsigned high[DEPTH][2], low[DEPTH][2];
        unrolled<DEPTH>([&](int turn) {
            float u[4], rounded[2], norm = 0;
            unrolled<4>([&](int f) {
                u[f] = vectors[turn].at[f] * shrink + shift[f];
                norm += u[f] * u[f];
            });
            norms[turn] += norm;
            unrolled<2>([&](int r) {
                from_halves(high[turn][r] = to_halves(u[2 * r], u[2 * r + 1]), rounded[0], rounded[1]);
                low[turn][r] = to_halves(u[2 * r] - rounded[0], u[2 * r + 1] - rounded[1]);
            });
        });
        unrolled<4 * DEPTH>([&](int place) {
            const int turn = place / 4, r = place % 4, row = turn / 2 * 2 + r % 2;
            const unsigned halves = turn < ROWS ? (turn % 2 ? low : high)[row][r / 2] : (r / 2 ? low : high)[turn][r % 2];
            vectors[turn].at[r] = __uint_as_float(halves);
        });
    }

    // Eight threads have shares of eight norms. Three times, each gives half of its sums away, and so ends with one.
    __device__ __forceinline__ void publish(Stage<float>& stage) {
        unrolled<3>([&](int round) {
            const int half = 4 >> round;
            const bool is_upper = threadIdx.x & half;
            unrolled<4>([&](int turn) {
                if (turn >= half) return;
                const float lower = norms[turn], upper = norms[turn + half];
                norms[turn] = (is_upper ? upper : lower) + __shfl_xor_sync(~0u, is_upper ? lower : upper, half);
            });
        });
        stage.norms[threadIdx.x % DEPTH * (THREADS / DEPTH) + threadIdx.x / DEPTH] = norms[0] * UNIT_SQUARED;
    }

    struct alignas(16) OfRows {
        unsigned halves[4];
    };
    struct alignas(16) OfColumn {
        unsigned high[2], low[2];
    };

    // The order of depths is free, as long as rows and columns agree. In this one a single load gives a thread its
    // share of a step of 16 features, and the eight threads that load together meet in no bank.
    template <typename Share> __device__ static Share share(const Stage<float>& stage, int point, int step) {
        return reinterpret_cast<const Share&>(stage.points[point][threadIdx.x % 4 * 2 + step]);
    }

    __device__ __forceinline__ void add(const Stage<float>& stage, const Tile<float>& tile, int, Distances& totals) {
        OfRows high[4], low[4];  // Two steps of two pieces.
        unrolled<4>([&](int each) {
            high[each] = share<OfRows>(stage, row_of(each % 2 * 2), each / 2);
            low[each] = share<OfRows>(stage, row_of(each % 2 * 2 + 1), each / 2);
        });
        unrolled<COLUMNS / 2>([&](int across) {
            // Besides sparing work, this keeps the compiler from loading so far ahead that registers spill.
            if (across / 4 * 32 >= tile.width - warp_column()) return;
            const int point = TILE + warp_column() + threadIdx.x % 32 / 4 + 8 * across;
            const OfColumn column[2] = {share<OfColumn>(stage, point, 0), share<OfColumn>(stage, point, 1)};
            // The small terms go first, so that their rounding is small too. Four sums take turns in the cores.
            float sums[4][4] = {};
            unrolled<4>([&](int each) { mma(sums[each], low[each].halves, column[each / 2].high); });
            unrolled<4>([&](int each) { mma(sums[each], high[each].halves, column[each / 2].low); });
            unrolled<4>([&](int each) { mma(sums[each], high[each].halves, column[each / 2].high); });
            unrolled<2 * 4>([&](int place) {
                const int down = place / 4, r = place % 4;
                totals[2 * down + r / 2][2 * across + r % 2] += sums[down][r] + sums[2 + down][r];
            });
        });
    }

    // Where a row's distances are averaged, their errors need only be small against their sum.
    template <typename Reduction>
    __device__ __forceinline__ void finish(const Stage<float>& stage, const Tile<float>& tile, bool is_averaged,
                                           const Reduction& reduction, Distances& totals) {
        // A pair is trusted if its scale is within this many times its square.
        const float reach = __fdividef((Form::HAS_ROOT ? 2 : 1) * ALLOWED, ERROR + ERROR_PER_VECTOR * tile.pitch);
        const float floor = FLOOR_PER_VECTOR * tile.pitch;
        unsigned doubted = 0;
        unrolled<ROWS>([&](int i) {
            float sum = 0, doubt = 0;
            unrolled<COLUMNS>([&](int j) {
                const float scale = scale_of(stage.norms, i, j), square = scale - 2 * UNIT_SQUARED * totals[i][j];
                const float inverse = Form::HAS_ROOT ? rsqrtf(square) : 1;
                totals[i][j] = square * inverse;
                sum += totals[i][j];
                doubt += scale * inverse;
            });
            // Every test here fails for NaN.
            const bool is_sound = Form::HAS_ROOT && doubt <= reach * sum && sum * sum >= COLUMNS * COLUMNS * floor;
            doubted |= !(is_averaged && is_sound) << i;
        });
        if (doubted) review(stage, tile, doubted, reach, floor, reduction, totals);
    }

    template <typename Number> __device__ static float scale_of(const Number* norms, int i, int j) {
        return norms[row_of(i)] + norms[TILE + first_column() + offset_of(j)];
    }

    template <typename Reduction>
    __device__ __forceinline__ static void review(const Stage<float>& stage, const Tile<float>& tile, unsigned doubted,
                                                  float reach, float floor, const Reduction& reduction, Distances& totals) {
        const volatile float* norms = stage.norms;  // Read again, or every scale would wait in a register for this.
        unrolled<ROWS>([&](int i) {
            if (!(doubted >> i & 1)) return;
            unsigned suspects = 0;
            unrolled<COLUMNS>([&](int j) {
                const float found = totals[i][j], scale = scale_of(norms, i, j) + reach * floor;
                const bool is_trusted = reach * (Form::HAS_ROOT ? found * found : found) >= scale;
                suspects |= !(is_trusted || reduction.ignores(i, found, 2 * ALLOWED * scale)) << j;
            });
            if (__popc(suspects) > MOST_SINGLES) repair<4>(tile, stage.rows[row_of(i)], suspects, totals[i]);
            else repair<1>(tile, stage.rows[row_of(i)], suspects, totals[i]);
        });
    }

    // From differences, straight from global memory, COUNT of this thread's columns at a time.
    template <int COUNT>
    __device__ __forceinline__ static void repair(const Tile<float>& tile, const Vector<float>* row, unsigned suspects,
                                                  float (&distances)[COLUMNS]) {
        constexpr int RUN = Differences<T, Form>::SPAN;
#pragma unroll 1
        while (suspects) {
            const int first = (__ffs(suspects) - 1) & -COUNT;
            suspects &= ~0u << (first + COUNT);
            float totals[COUNT] = {};
#pragma unroll 1
            for (int start = 0; start < tile.pitch; start += RUN) {
                float run[COUNT] = {};
#pragma unroll(4 / COUNT)
                for (int vector = start; vector < least(start + RUN, tile.pitch); ++vector) {
                    const Vector<float> mine = load(row + vector);
                    unrolled<COUNT>([&](int j) {
                        const Vector<float> column = load(tile.column(first_column(), offset_of(first + j)) + vector);
                        run[j] = add_differences<float, Form>(run[j], mine, column);
                    });
                }
                unrolled<COUNT>([&](int j) { totals[j] += run[j]; });
            }
            unrolled<COUNT>([&](int j) { totals[j] = Form::finish(totals[j]); });
            unrolled<COLUMNS>([&](int j) { distances[j] = (j & -COUNT) == first ? totals[j % COUNT] : distances[j]; });
        }
    }
};
