// How coordinate differences become a distance. `add` takes in one difference, `merge` joins the results for two spans
// of features, and `finish` turns the result for all of them into the distance.

// NVRTC has no <cstdint> or <math.h>. Every row number and offset has 64 bits, since n * d may pass 2^31.
typedef long long Index;

__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

struct Squared {
    // A cramped form needs more registers for its arithmetic than the others do.
    static constexpr bool HAS_ROOT = false, IS_CRAMPED = false;
    template <typename T> __device__ static T add(T total, T difference) { return total + difference * difference; }
    template <typename T> __device__ static T merge(T one, T other) { return one + other; }
    template <typename T> __device__ static T finish(T total) { return total; }
};

struct Euclidean : Squared {
    static constexpr bool HAS_ROOT = true;
    template <typename T> __device__ static T finish(T total) { return sqrt(total); }
};

struct Manhattan : Squared {
    template <typename T> __device__ static T add(T total, T difference) { return total + fabs(difference); }
};

struct Hamming : Squared {
    static constexpr bool IS_CRAMPED = true;
    template <typename T> __device__ static T add(T total, T difference) { return difference != 0 ? total + 1 : total; }
};

// A template takes no float, so BITS are those of p. The total is the distance so far: a sum of powers could overflow.
template <Index BITS> struct Minkowski : Squared {
    static constexpr bool IS_CRAMPED = true;
    __device__ static double add(double total, double difference) { return merge(total, fabs(difference)); }
    // Inlined for each pair of a thread, it would take a minute to compile.
    __device__ __noinline__ static double merge(double one, double other) {
        const double p = __longlong_as_double(BITS), low = fmin(one, other), high = fmax(one, other);
        return low == 0 ? high : high * exp2(log2(1 + exp2(p * log2(low / high))) * (1 / p));
    }
};

struct Chebyshev : Squared {
    template <typename T> __device__ static T add(T total, T difference) { return fmax(total, fabs(difference)); }
    template <typename T> __device__ static T merge(T one, T other) { return fmax(one, other); }
};
