// Centers each point on its group's centroid and writes it as a tensor-core operand. One quad handles one point.
#include "group_tiles.cuh"

// Each coordinate becomes a high and a low float16, which together hold 22 bits.
__device__ inline void store_features(OperandStep<float>& step, int position, const float (&features)[4]) {
    auto& matrices = step.matrices[position / QUADS_PER_WARP];
    unrolled<2>([&](int pair) {
        const unsigned high = to_halves(features[2 * pair], features[2 * pair + 1]);
        float first, second;
        from_halves(high, first, second);
        matrices[pair][threadIdx.x % WARP_SIZE] = high;
        matrices[2 + pair][threadIdx.x % WARP_SIZE] = to_halves(features[2 * pair] - first, features[2 * pair + 1] - second);
    });
}

__device__ inline void store_features(OperandStep<double>& step, int position, const double (&features)[2]) {
    unrolled<2>([&](int f) { step.matrices[position / QUADS_PER_WARP][f][threadIdx.x % WARP_SIZE] = features[f]; });
}

// `weights` is read only if weight_count > 0. `summaries` has one PointSummary for each padded position.
template <typename T, typename Real>
__global__ void __launch_bounds__(TILE * QUAD_SIZE)
build_operands(const T* points, Index pitch, const Index* tiles, const T* centroids, Index step_count,
               const double* weights, Index weight_count, Real* operands, double* summaries) {
    constexpr int FEATURES_PER_LANE = Vector<Real>::LENGTH;
    const TileRange tile = reinterpret_cast<const TileRange*>(tiles)[blockIdx.x];
    const int position = threadIdx.x / QUAD_SIZE;
    const T *point = points + tile.get_point(position) * pitch, *centroid = centroids + tile.group * pitch;
    const auto load_offset = [&](Index feature) {
        return position < tile.point_count && feature < pitch ? Real(point[feature]) - Real(centroid[feature]) : Real(0);
    };

    double squared_radius = 0;
    for (Index feature = get_quad_lane(); feature < pitch; feature += QUAD_SIZE) {
        const double offset = load_offset(feature);
        squared_radius += offset * offset;
    }
    const double radius = sqrt(sum_quad(squared_radius));
    // Each point has its own power of two, so an outlier does not push the others into float16's subnormal range.
    const int exponent = sizeof(Real) == sizeof(float) && radius > 0 ? greatest(ilogb(radius) - 14, -100) : 0;
    const Real multiplier = ldexp(1.0, -exponent);
    for (Index step = 0; step < step_count; ++step) {
        Real features[FEATURES_PER_LANE];
        const Index first_feature = (step * QUAD_SIZE + get_quad_lane()) * FEATURES_PER_LANE;
        unrolled<FEATURES_PER_LANE>([&](int f) { features[f] = load_offset(first_feature + f) * multiplier; });
        store_features(reinterpret_cast<OperandStep<Real>*>(operands)[blockIdx.x * step_count + step], position, features);
    }
    if (get_quad_lane() > 0) return;
    const double weight = position >= tile.point_count ? 0 : weight_count ? weights[tile.first_point + position] : 1;
    reinterpret_cast<PointSummary*>(summaries)[Index(blockIdx.x) * TILE + position] = {
        weight, weight * radius, radius, radius > 0 ? ldexp(1.0, exponent) : 0};
}
