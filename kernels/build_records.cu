// Writes the TileRecords of each (tile, target group) in `targets`. One quad handles one point.
#include "group_tiles.cuh"

// The rounding error of the norm terms relative to that of the product, for operands of equal magnitude.
constexpr double NORM_TERM_ERROR_RATIO = 1.0 / 16;

// `summaries` has one PointSummary for each padded position, and `group_summaries` their sum for each group.
template <typename T, typename Real>
__global__ void __launch_bounds__(TILE * QUAD_SIZE)
build_records(const T* points, Index pitch, const Index* tiles, const T* centroids, Index step_count,
              const Index* targets, const double* summaries, const double* group_summaries, Real* records) {
    const Index tile_index = targets[2 * Index(blockIdx.x)], target_group = targets[2 * Index(blockIdx.x) + 1];
    const TileRange tile = reinterpret_cast<const TileRange*>(tiles)[tile_index];
    const int position = threadIdx.x / QUAD_SIZE;
    const T* point = points + tile.get_point(position) * pitch;
    const T *own_centroid = centroids + tile.group * pitch, *target_centroid = centroids + target_group * pitch;

    double point_square = 0, centroid_square = 0;
    for (Index feature = get_quad_lane(); feature < pitch; feature += QUAD_SIZE) {
        const double center = target_centroid[feature];
        point_square += (point[feature] - center) * (point[feature] - center);
        centroid_square += (own_centroid[feature] - center) * (own_centroid[feature] - center);
    }
    point_square = sum_quad(point_square);
    centroid_square = sum_quad(centroid_square);
    if (get_quad_lane() > 0) return;

    const PointSummary summary = reinterpret_cast<const PointSummary*>(summaries)[tile_index * TILE + position];
    const PointSummary target = reinterpret_cast<const PointSummary*>(group_summaries)[target_group];
    const bool is_padding = position >= tile.point_count;
    PointRecord<Real> record = {{}, Real(summary.weight)};
    if (step_count == 0) {
        unrolled<MAX_INLINE_FEATURES>([&](int f) { record.values[f] = f < pitch ? point[f] : 0; });
    } else if (is_padding) {
        // Larger than any squared distance, so that no pair with padding needs to be recomputed.
        record.values[NORM_TERM] = sizeof(Real) == sizeof(float) ? 0x1p110 : 0x1p440;
    } else {
        const double term_magnitude = point_square + centroid_square / 2;
        record.values[NORM_TERM] = point_square - centroid_square / 2;
        record.values[OPERAND_SCALE] = summary.operand_scale;
        record.values[ERROR_RADIUS] = sqrt(summary.radius * summary.radius + NORM_TERM_ERROR_RATIO * term_magnitude);
    }
    // By the triangle inequality this bounds the sum of distances, and about a centroid it is at most 3 times that sum.
    const double sum_bound = target.weight * sqrt(point_square) + target.weighted_radius;
    const int max_exponent = sizeof(Real) == sizeof(float) ? 126 : 1022;
    const int exponent = sum_bound > 0 ? least(60 - ilogb(sum_bound), max_exponent) : 0;

    TileRecords<Real>& tile_records = reinterpret_cast<TileRecords<Real>*>(records)[blockIdx.x];
    tile_records.points[position] = record;
    tile_records.fixed_point_scales[position] = is_padding ? 0 : ldexp(1.0, exponent);
}
