// The instructions that C++ has no words for. CuPy's wheels lack mma.h, and inline PTX needs no header. Compiled for a
// CPU, the kernels get these from the emulator.
#include "layout.cuh"

#ifdef __CUDACC__

// From global memory, in one instruction.
__device__ __forceinline__ Vector<float> load(const Vector<float>* from) {
    const float4 found = __ldg(reinterpret_cast<const float4*>(from));
    return {{found.x, found.y, found.z, found.w}};
}

__device__ __forceinline__ Vector<double> load(const Vector<double>* from) {
    const double2 found = __ldg(reinterpret_cast<const double2*>(from));
    return {{found.x, found.y}};
}

// Two numbers, each rounded to the nearest float16. The first takes the low bits.
__device__ __forceinline__ unsigned to_halves(float first, float second) {
    unsigned pair;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
#else
    asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(pair) : "f"(first), "f"(second));
#endif
    return pair;
}

__device__ __forceinline__ void from_halves(unsigned pair, float& first, float& second) {
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(first), "=f"(second) : "r"(pair));
}

// The whole warp adds a (16 x 16) times b (16 x 8) to c. With g = lane / 4 and t = lane % 4, the PTX manual puts
//   in a[r]: row g + 8 (r % 2), at depths 2t + 8 (r / 2) and the next;
//   in b[r]: column g, at depths 2t + 8r and the next;
//   in c[r]: row g + 8 (r / 2), column 2t + r % 2.
__device__ __forceinline__ void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                 "{%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
                     "{%0, %1, %2, %3};"
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                     : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b[half]));
    }
#endif
}

// The same for a (16 x 8) times b (8 x 8) in float64: a[r] is at depth t + 4 (r / 2), and b[r] at depth t + 4r.
__device__ __forceinline__ void mma(double (&c)[4], const double (&a)[4], const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                 "{%0, %1, %2, %3};"
                 : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
                 : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
    for (int r = 0; r < 4; ++r) {
        asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                     : "+d"(c[r % 2 * 2]), "+d"(c[r % 2 * 2 + 1]) : "d"(a[r]), "d"(b[r / 2]));
    }
#else
    __trap();  // The host selects no float64 tensor-core kernel below sm_80.
#endif
}

// A matrix is 32 consecutive words of shared memory, one for each lane. The whole warp loads matrices 0, SECOND, THIRD
// and SECOND + THIRD, counted from `first`.
template <int SECOND, int THIRD> __device__ __forceinline__ void load_matrices(unsigned (&words)[4], const unsigned* first) {
    const unsigned* row = first + (threadIdx.x / 8 % 2 * SECOND + threadIdx.x / 16 % 2 * THIRD) * 32 + threadIdx.x % 8 * 4;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(unsigned(__cvta_generic_to_shared(row))) : "memory");
}

// From global to shared memory, through the L1 cache if IS_REUSED. Below sm_80 the copy is synchronous.
template <bool IS_REUSED> __device__ __forceinline__ void copy_vector_async(Vector<float>* target, const Vector<float>* source) {
#if __CUDA_ARCH__ >= 800
    const unsigned address = __cvta_generic_to_shared(target);
    if constexpr (IS_REUSED) asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" : : "r"(address), "l"(source) : "memory");
    else asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(address), "l"(source) : "memory");
#else
    *target = load(source);
#endif
}

// Closes this thread's current group of copies.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}

// Waits for all of this thread's groups but the last PENDING_GROUPS.
template <int PENDING_GROUPS> __device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING_GROUPS) : "memory");
#endif
}

// One special-function instruction each, with a relative error under 2^-22.
__device__ __forceinline__ float compute_root(float square) {
    float root;
    asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(square));
    return root;
}

__device__ __forceinline__ float compute_inverse_root(float square) {
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(square));
    return inverse;
}

// The approximation has 20 bits, and one third-order correction makes that float64's 53, with no branch.
__device__ __forceinline__ double compute_inverse_root(double square) {
    double inverse;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(square));
    const double residual = 1 - square * inverse * inverse;
    return inverse + inverse * residual * (0.5 + 0.375 * residual);
}

__device__ __forceinline__ double compute_root(double square) { return square > 0 ? square * compute_inverse_root(square) : 0; }

#endif
