// What kernels/ptx.cuh and the warp shuffle do, for the emulator.
//
// A tensor core multiplies exactly. It then lines up a block of products and the addend by the largest exponent, cuts
// off the bits that fall out, adds, and rounds toward zero (Fasi and others, 2021, https://doi.org/10.7717/peerjcs.330).
// Blocks of 8 are modelled here, with EXTRA_BITS beyond those of float32.
#include "emulator.h"

static unsigned to_half(float value) {
    const unsigned sign = signbit(value) << 15;
    if (!(fabsf(value) < 65520)) return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    const int exponent = fabsf(value) < 0x1p-14f ? -14 : ilogbf(value);
    return sign | (((exponent + 14) << 10) + unsigned(rintf(ldexpf(fabsf(value), 10 - exponent))));
}

static float from_half(unsigned half) {
    const unsigned rest = half & 0x7fff;
    const float size = rest < 0x7c00 ? __uint_as_float(rest << 13) * 0x1p112f : rest == 0x7c00 ? INFINITY : NAN;
    return half & 0x8000 ? -size : size;
}

static unsigned to_halves(float first, float second) { return to_half(first) | to_half(second) << 16; }

static void from_halves(unsigned pair, float& first, float& second) {
    first = from_half(pair);
    second = from_half(pair >> 16);
}

static float add_block(float addend, const float* a, const float* b) {
    double terms[9] = {addend}, largest = 0, total = 0;
    for (int k = 0; k < 8; ++k) terms[k + 1] = double(a[k]) * b[k];
    for (double term : terms) {
        largest = fabs(term) > largest ? fabs(term) : largest;
        total += term;
    }
    if (largest == 0 || !isfinite(total)) return total;
    long long bits;
    memcpy(&bits, &largest, sizeof bits);
    const double step = __longlong_as_double(((bits >> 52) - 23 - EXTRA_BITS) << 52), steps = 1 / step;
    long long count = 0;
    for (double term : terms) count += (long long)(term * steps);
    total = count * step;
    memcpy(&bits, &total, sizeof bits);
    return __longlong_as_double(bits >> 29 << 29);
}

struct Fragments {
    float* c;
    const unsigned *a, *b;
};

// The indices are those of the PTX manual's "Matrix Fragments for mma.m16n8k16 with floating point type".
static void multiply(void** lanes) {
    float a[16][16], b[8][16];
    for (int lane = 0; lane < 32; ++lane) {
        const Fragments& own = *static_cast<Fragments*>(lanes[lane]);
        const int group = lane >> 2, thread = lane % 4;
        for (int i = 0; i < 8; ++i) {
            const int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
            a[row][thread * 2 + (i & 1) + (i < 4 ? 0 : 8)] = from_half(own.a[i / 2] >> 16 * (i & 1));
            if (i < 4) b[group][thread * 2 + (i & 1) + (i < 2 ? 0 : 8)] = from_half(own.b[i / 2] >> 16 * (i & 1));
        }
    }
    for (int lane = 0; lane < 32; ++lane) {
        for (int i = 0; i < 4; ++i) {
            const float *row = a[(lane >> 2) + (i < 2 ? 0 : 8)], *column = b[lane % 4 * 2 + (i & 1)];
            float& c = static_cast<Fragments*>(lanes[lane])->c[i];
            c = add_block(add_block(c, row, column), row + 8, column + 8);
        }
    }
}

static void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
    Fragments own{c, a, b};
    emulator::with_warp(multiply, &own);
}

struct Float64Fragments {
    double* c;
    const double *a, *b;
};

// The indices are those of the PTX manual's "Matrix Fragments for mma.m16n8k8" with .f64 operands.
static void multiply_float64(void** lanes) {
    const auto get_fragments = [&](int group, int thread) { return static_cast<Float64Fragments*>(lanes[4 * group + thread]); };
    for (int row = 0; row < 16; ++row) {
        for (int column = 0; column < 8; ++column) {
            double& c = get_fragments(row % 8, column / 2)->c[row / 8 * 2 + column % 2];
            for (int k = 0; k < 8; ++k) {
                c += get_fragments(row % 8, k % 4)->a[k / 4 * 2 + row / 8] * get_fragments(column, k % 4)->b[k / 4];
            }
        }
    }
}

static void mma(double (&c)[4], const double (&a)[4], const double (&b)[2]) {
    Float64Fragments own{c, a, b};
    emulator::with_warp(multiply_float64, &own);
}

template <int SECOND, int THIRD> void load_matrices(unsigned (&words)[4], const unsigned* first) {
    for (int r = 0; r < 4; ++r) words[r] = first[(r % 2 * SECOND + r / 2 * THIRD) * 32 + threadIdx.x % 32];
}

template <typename Real> Real compute_root(Real square) { return sqrt(square); }
template <typename Real> Real compute_inverse_root(Real square) { return 1 / sqrt(square); }

// An asynchronous copy poisons its target when it is issued and completes only when it is awaited, so that both a
// missing wait and a reuse of a stage that is still being read give wrong values.
typedef std::vector<std::pair<void*, const void*>> CopyGroup;
static CopyGroup open_copies[emulator::MOST_THREADS];
static std::deque<CopyGroup> committed_copies[emulator::MOST_THREADS];

template <bool IS_REUSED, typename Vector> void copy_vector_async(Vector* target, const Vector* source) {
    if ((reinterpret_cast<size_t>(target) | reinterpret_cast<size_t>(source)) % 16) abort();
    memset(target, 0xff, 16);
    open_copies[threadIdx.x].emplace_back(target, source);
}

static void commit_copies() { committed_copies[threadIdx.x].push_back(std::exchange(open_copies[threadIdx.x], {})); }

template <int PENDING_GROUPS> void wait_for_copies() {
    for (auto& groups = committed_copies[threadIdx.x]; groups.size() > PENDING_GROUPS; groups.pop_front()) {
        for (const auto& [target, source] : groups.front()) memcpy(target, source, 16);
    }
}

template <typename Number> struct Shuffle {
    Number input, output;
    int lane_mask;

    static void exchange_values(void** lanes) {
        for (int lane = 0; lane < 32; ++lane) {
            Shuffle& own = *static_cast<Shuffle*>(lanes[lane]);
            own.output = static_cast<Shuffle*>(lanes[lane ^ own.lane_mask])->input;
        }
    }
};

template <typename Number> Number __shfl_xor_sync(unsigned, Number value, int lane_mask) {
    Shuffle<Number> own{value, 0, lane_mask};
    emulator::with_warp(Shuffle<Number>::exchange_values, &own);
    return own.output;
}

static void collect_votes(void** lanes) {
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= *static_cast<unsigned*>(lanes[lane]) << lane;
    for (int lane = 0; lane < 32; ++lane) *static_cast<unsigned*>(lanes[lane]) = votes;
}

static unsigned __ballot_sync(unsigned, bool predicate) {
    unsigned votes = predicate;
    emulator::with_warp(collect_votes, &votes);
    return votes;
}

static bool __any_sync(unsigned mask, bool predicate) { return __ballot_sync(mask, predicate); }
