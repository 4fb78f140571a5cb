// The loop that computes each Euclidean pair once. A block holds one row tile and visits a range of column tiles.
// For each, step_count operand steps and then the records pass through a pipeline in shared memory, and a reduction
// consumes the squared distances from registers.
#include "recompute_pairs.cuh"

template <typename Real> union PipelineStage {
    OperandStep<Real> operands[2];  // Rows, then columns.
    TileRecords<Real> records[2];
};

template <typename Real> struct Pipeline {
    static constexpr int STAGE_COUNT = 3, THREAD_COUNT = PairLayout<Real>::THREAD_COUNT;

    PipelineStage<Real>* stages;
    const OperandStep<Real> *row_operands, *column_operands;
    const TileRecords<Real> *row_records, *column_records;
    int step_count, tiles_to_load, load_step = 0, read_stage = 0;

    template <bool IS_REUSED, typename Data> __device__ __forceinline__ static void copy_async(Data& target, const Data* source) {
        constexpr int VECTOR_COUNT = sizeof(Data) / sizeof(Vector<float>);
        unrolled<(VECTOR_COUNT + THREAD_COUNT - 1) / THREAD_COUNT>([&](int index) {
            const int vector = index * THREAD_COUNT + threadIdx.x;
            if ((index + 1) * THREAD_COUNT > VECTOR_COUNT && vector >= VECTOR_COUNT) return;
            copy_vector_async<IS_REUSED>(reinterpret_cast<Vector<float>*>(&target) + vector,
                                         reinterpret_cast<const Vector<float>*>(source) + vector);
        });
    }

    __device__ __forceinline__ void load_stage(PipelineStage<Real>& stage) {
        if (tiles_to_load > 0 && load_step < step_count) {
            copy_async<true>(stage.operands[0], row_operands + load_step++);
            copy_async<false>(stage.operands[1], column_operands++);
        } else if (tiles_to_load > 0) {
            copy_async<true>(stage.records[0], row_records);
            copy_async<false>(stage.records[1], column_records++);
            load_step = 0;
            --tiles_to_load;
        }
        commit_copies();
    }

    __device__ __forceinline__ void fill_stages() {
        unrolled<STAGE_COUNT - 1>([&](int stage) { load_stage(stages[stage]); });
    }

    // All threads call this. The returned stage is valid until the next call.
    __device__ __forceinline__ const PipelineStage<Real>& acquire_stage() {
        wait_for_copies<STAGE_COUNT - 2>();
        __syncthreads();  // This stage is complete, and no thread still reads the previous one.
        load_stage(stages[read_stage ? read_stage - 1 : STAGE_COUNT - 1]);
        const PipelineStage<Real>& stage = stages[read_stage];
        read_stage = read_stage + 1 < STAGE_COUNT ? read_stage + 1 : 0;
        return stage;
    }
};

// Tensor cores truncate as they add, so the three float16 products of one step are summed from zero, smallest first,
// and only then added to the float32 total.
template <bool IS_FIRST>
__device__ __forceinline__ void multiply_step(const OperandStep<float> (&operands)[2], PairLayout<float>::Squares& products) {
    typedef PairLayout<float> Layout;
    constexpr int FRAGMENT_COUNT = Layout::ROW_COUNT / 2;
    unsigned row_high[FRAGMENT_COUNT][4], row_low[FRAGMENT_COUNT][4];
    unrolled<FRAGMENT_COUNT>([&](int m) {
        const auto& matrices = operands[0].matrices[Layout::get_warp_row() / 8 + 2 * m];
        load_matrices<4, 1>(row_high[m], matrices[0]);
        load_matrices<4, 1>(row_low[m], matrices[2]);
    });
    unrolled<Layout::COLUMN_COUNT / 2>([&](int n) {
        unsigned column[4];
        load_matrices<1, 2>(column, operands[1].matrices[Layout::get_warp_column() / 8 + n][0]);
        const unsigned column_high[2] = {column[0], column[1]}, column_low[2] = {column[2], column[3]};
        float sums[FRAGMENT_COUNT][4] = {};
        unrolled<FRAGMENT_COUNT>([&](int m) { mma(sums[m], row_low[m], column_high); });
        unrolled<FRAGMENT_COUNT>([&](int m) { mma(sums[m], row_high[m], column_low); });
        unrolled<FRAGMENT_COUNT>([&](int m) { mma(sums[m], row_high[m], column_high); });
        unrolled<4 * FRAGMENT_COUNT>([&](int index) {
            float& product = products[index / 2][2 * n + index % 2];
            product = IS_FIRST ? sums[index / 4][index % 4] : product + sums[index / 4][index % 4];
        });
    });
}

template <bool IS_FIRST>
__device__ __forceinline__ void multiply_step(const OperandStep<double> (&operands)[2], PairLayout<double>::Squares& products) {
    typedef PairLayout<double> Layout;
    const int lane_index = threadIdx.x % WARP_SIZE;
    double rows[Layout::ROW_COUNT / 2][4];
    unrolled<2 * Layout::ROW_COUNT>([&](int index) {
        const int m = index / 4, r = index % 4;
        rows[m][r] = operands[0].matrices[Layout::get_warp_row() / 8 + 2 * m + r % 2][r / 2][lane_index];
    });
    unrolled<Layout::COLUMN_COUNT / 2>([&](int n) {
        const auto& matrices = operands[1].matrices[Layout::get_warp_column() / 8 + n];
        const double column[2] = {matrices[0][lane_index], matrices[1][lane_index]};
        unrolled<Layout::ROW_COUNT / 2>([&](int m) {
            double sums[4];
            unrolled<4>([&](int r) { sums[r] = IS_FIRST ? 0 : products[2 * m + r / 2][2 * n + r % 2]; });
            mma(sums, rows[m], column);
            unrolled<4>([&](int r) { products[2 * m + r / 2][2 * n + r % 2] = sums[r]; });
        });
    });
}

template <typename Real>
__device__ __forceinline__ void multiply_steps(Pipeline<Real>& pipeline, int step_count, typename PairLayout<Real>::Squares& products) {
    multiply_step<true>(pipeline.acquire_stage().operands, products);
#pragma unroll 1
    for (int step = 1; step < step_count; ++step) multiply_step<false>(pipeline.acquire_stage().operands, products);
}

__device__ __forceinline__ void multiply_tiles(Pipeline<double>& pipeline, PairLayout<double>::Squares& products) {
    multiply_steps(pipeline, pipeline.step_count, products);
}

__device__ __forceinline__ void multiply_tiles(Pipeline<float>& pipeline, PairLayout<float>::Squares& products) {
    typedef PairLayout<float> Layout;
    // There are no registers to spare for the sums of earlier blocks. The run-time index keeps them in local memory.
    alignas(16) float partial_sums[Layout::COLUMN_COUNT + 1][Layout::ROW_COUNT];
    const auto earlier = partial_sums + (pipeline.step_count < 0);
#pragma unroll 1
    for (int start = 0;; start += STEPS_PER_PARTIAL_SUM) {
        multiply_steps(pipeline, least(STEPS_PER_PARTIAL_SUM, pipeline.step_count - start), products);
        if (start > 0) Layout::for_each_pair([&](int i, int j) { products[i][j] += earlier[j][i]; });
        if (start + STEPS_PER_PARTIAL_SUM >= pipeline.step_count) return;
        Layout::for_each_pair([&](int i, int j) { earlier[j][i] = products[i][j]; });
    }
}

// The kernel parameters that describe the points and the pairs of groups.
template <typename T, typename Real> struct PairInputs {
    const T* points;
    Index pitch;
    const Index* tiles;
    const Real* operands;
    Index step_count;
    const Real* records;

    __device__ const TileRange& get_range(Index tile) const { return reinterpret_cast<const TileRange*>(tiles)[tile]; }
};

// INLINE_FEATURES is the feature count of points whose coordinates are in their records, and otherwise 0.
//
// A reduction states the ERROR_FRACTION of the documented error that its distances may have. All lanes of a warp call its
// members. `compute_square(i, j, row, column)` takes two records.
//   consume_exact(tile, compute_square)
//   consume_if_accurate(tile, compute_square, max_radius_ratio), if TOLERATES_CLOSE_PAIRS: calls compute_square for
//       all pairs, and returns in all lanes whether it consumed the tile.
template <int INLINE_FEATURES, typename T, typename Real, typename Reduction>
__device__ __forceinline__ void iterate_tile_pairs(const PairInputs<T, Real>& inputs, const BlockTask& task, Reduction& reduction) {
    typedef PointRecord<Real> Record;
    __shared__ PipelineStage<Real> stages[Pipeline<Real>::STAGE_COUNT];
    const int step_count = INLINE_FEATURES ? 0 : inputs.step_count;
    const auto operands = reinterpret_cast<const OperandStep<Real>*>(inputs.operands);
    const auto records = reinterpret_cast<const TileRecords<Real>*>(inputs.records);
    Pipeline<Real> pipeline{stages, operands + task.row_tile * step_count, operands + task.column_tile * step_count,
                            records + task.row_record, records + task.column_record, step_count, task.tile_count};
    pipeline.fill_stages();
    const Real max_radius_ratio = compute_max_radius_ratio<T, Real>(step_count, Reduction::ERROR_FRACTION);
#pragma unroll 1
    for (int index = 0; index < task.tile_count; ++index) {
        typename PairLayout<Real>::Squares squares;
        if constexpr (!INLINE_FEATURES) multiply_tiles(pipeline, squares);
        const PipelineStage<Real>& stage = pipeline.acquire_stage();
        const TilePair<Real> tile{stage.records[0], stage.records[1], task.row_tile, task.column_tile + index,
                                  task.column_record + index};
        if constexpr (INLINE_FEATURES) {
            reduction.consume_exact(tile, [](int, int, const Record& row, const Record& column) {
                Real square = 0;
                unrolled<INLINE_FEATURES>([&](int f) { square = Squared::add(square, row.values[f] - column.values[f]); });
                return square;
            });
        } else {
            const auto expand_square = [&](int i, int j, const Record& row, const Record& column) {
                const Real norm_terms = row.values[NORM_TERM] + column.values[NORM_TERM];
                if constexpr (sizeof(Real) == sizeof(double)) return squares[i][j] = norm_terms - 2 * squares[i][j];
                return squares[i][j] = norm_terms + squares[i][j] * (-2 * column.values[OPERAND_SCALE]) * row.values[OPERAND_SCALE];
            };
            if constexpr (Reduction::TOLERATES_CLOSE_PAIRS) {
                if (reduction.consume_if_accurate(tile, expand_square, max_radius_ratio)) continue;
            } else {
                PairLayout<Real>::for_each_pair([&](int i, int j) {
                    expand_square(i, j, tile.rows.points[PairLayout<Real>::get_row(i)], tile.columns.points[PairLayout<Real>::get_column(j)]);
                });
            }
            const PairRecomputer<T, Real> recomputer{reinterpret_cast<const Vector<T>*>(inputs.points),
                                                     int(inputs.pitch / Vector<T>::LENGTH), inputs.get_range(tile.row_tile),
                                                     inputs.get_range(tile.column_tile)};
            recomputer.repair_squares(squares, tile, max_radius_ratio);
            reduction.consume_exact(tile, [&](int i, int j, const Record&, const Record&) { return squares[i][j]; });
        }
    }
}
