// Data layout of the kernels that compute each Euclidean pair once.
//
// Points are sorted by group, and each group is padded to a multiple of TILE points. With x = a + u in a group of
// centroid a, and y = b + v in a group of centroid b,
//
//     |x - y|^2 = (|x - b|^2 - |a - b|^2 / 2) + (|y - a|^2 - |a - b|^2 / 2) - 2 u.v.
//
// So each point is centered and converted to a tensor-core operand once, whichever groups it is paired with, and the
// error of the product depends on the radii |u| and |v| only. The two terms in parentheses are computed in float64.
//
// T is the type of the points. Real is the type of the arithmetic: float means split float16 operands.
#include "ptx.cuh"

constexpr int WARP_SIZE = 32;
constexpr unsigned ALL_LANES = ~0u;
// The lanes of a quad hold the same row of an mma fragment, and share the features of one point.
constexpr int QUAD_SIZE = 4;
constexpr int QUADS_PER_WARP = WARP_SIZE / QUAD_SIZE;

__device__ inline int get_quad_index() { return threadIdx.x % WARP_SIZE / QUAD_SIZE; }
__device__ inline int get_quad_lane() { return threadIdx.x % QUAD_SIZE; }

template <typename Number> __device__ __forceinline__ Number sum_quad(Number value) {
    value += __shfl_xor_sync(ALL_LANES, value, 1);
    return value + __shfl_xor_sync(ALL_LANES, value, 2);
}

// The points of one tile. Positions from point_count on are padding, and map to the last point.
struct TileRange {
    Index first_point, point_count, group;

    __device__ Index get_point(int position) const { return first_point + least<Index>(position, point_count - 1); }
};

// 64 bytes of features for each point of a tile, in the order of the mma fragments: 16 features as two matrices of
// high halves and two of low halves, or 8 features as two float64 matrices.
template <typename Real> struct OperandStep;
template <> struct alignas(16) OperandStep<float> {
    unsigned matrices[TILE / QUADS_PER_WARP][4][WARP_SIZE];
};
template <> struct alignas(16) OperandStep<double> {
    double matrices[TILE / QUADS_PER_WARP][2][WARP_SIZE];
};

// All 0 for padding. Summed over a group, the first two give its mass and the weighted sum of its radii.
struct PointSummary {
    double weight, weighted_radius, radius, operand_scale;
};

// Points with at most this many features need no operand: their coordinates fit in the record.
constexpr int MAX_INLINE_FEATURES = 3;
// Indices into PointRecord::values for all other points.
enum RecordField { NORM_TERM, OPERAND_SCALE, ERROR_RADIUS };

// A point, as paired with one target group. The product of two error radii bounds the magnitudes that are rounded.
template <typename Real> struct alignas(16) PointRecord {
    Real values[MAX_INLINE_FEATURES], weight;
};

template <typename Real> struct TileRecords {
    PointRecord<Real> points[TILE];
    Real fixed_point_scales[TILE];  // Maps the point's sum of distances to the target group into int64.
};
