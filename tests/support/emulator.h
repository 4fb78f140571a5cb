// Lets g++ compile the CUDA kernels, and runs each block's threads as fibers that switch at barriers. Between two
// barriers a thread runs alone, so a missing barrier shows as a stale or overwritten value under some thread order.
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <deque>
#include <utility>
#include <vector>

#define __device__
#define __global__
#define __noinline__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __syncthreads() emulator::barrier(__LINE__)

static struct { unsigned x, y; } threadIdx, blockIdx, gridDim;

static double __longlong_as_double(long long bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// The compiler may not fuse these into one operation.
static double __dmul_rn(double one, double other) {
    volatile double product = one * other;
    return product;
}

static double __dadd_rn(double one, double other) { return one + other; }

static float __uint_as_float(unsigned bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float __fdividef(float one, float other) { return one / other; }
static float rsqrtf(float value) { return 1 / sqrtf(value); }
static int __popc(unsigned bits) { return __builtin_popcount(bits); }
static int __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
static int __ffsll(unsigned long long bits) { return __builtin_ffsll(bits); }
static void atomicAdd(unsigned long long* target, unsigned long long value) { *target += value; }
static int __ffs(unsigned bits) { return __builtin_ffs(bits); }

template <typename Vector> Vector load(const Vector* from) {
    if (reinterpret_cast<size_t>(from) % sizeof(Vector)) abort();
    return *from;
}

namespace emulator {

enum Status { OK, WRONG_ARGUMENTS, DIVERGENT_BARRIER };
constexpr int MOST_THREADS = 1024, STACK_BYTES = 1 << 16, FINISHED = -1, IN_WARP = -2, WARP = 32;

struct Fiber {
    ucontext_t context;
    jmp_buf place;
    bool has_started;
    int waits_at;  // The line of its barrier.
    void (*collective)(void**);  // If it waits for its warp: what to do with the operands of all lanes.
    void* operands;
};

static Fiber fibers[MOST_THREADS], scheduler;
static void (*body)();

// swapcontext makes a system call, so it only starts a fiber. AddressSanitizer cannot follow the faster longjmp.
static void switch_to(Fiber& to, Fiber& from) {
#ifndef __SANITIZE_ADDRESS__
    from.has_started = true;
    if (_setjmp(from.place)) return;
    if (to.has_started) _longjmp(to.place, 1);
#endif
    swapcontext(&from.context, &to.context);
}

static void barrier(int line) {
    fibers[threadIdx.x].waits_at = line;
    switch_to(scheduler, fibers[threadIdx.x]);
}

static void with_warp(void (*collective)(void**), void* operands) {
    fibers[threadIdx.x].collective = collective;
    fibers[threadIdx.x].operands = operands;
    barrier(IN_WARP);
}

static void run_forever() {
    for (;;) {
        body();
        barrier(FINISHED);
    }
}

static void create(Fiber& fiber) {
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = malloc(STACK_BYTES);
    fiber.context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&fiber.context, run_forever, 0);
}

static void resume(int thread) {
    Fiber& fiber = fibers[threadIdx.x = thread];
    if (!fiber.context.uc_stack.ss_sp) create(fiber);
    switch_to(fiber, scheduler);
}

// One thread waits for its warp. That then runs alone, from one collective instruction to the next, up to a barrier.
static bool run_warp(int waiting, int threads, const int* order, bool* has_run) {
    int lanes[WARP], count = 0;
    for (int turn = 0; turn < threads; ++turn) {
        if (order[turn] / WARP == waiting / WARP) lanes[count++] = order[turn];
    }
    for (int thread : lanes) {
        if (!has_run[thread]) resume(thread);
        has_run[thread] = true;
    }
    while (fibers[waiting].waits_at == IN_WARP) {
        void* operands[WARP];
        for (int thread : lanes) {
            if (fibers[thread].waits_at != IN_WARP || fibers[thread].collective != fibers[waiting].collective) return false;
            operands[thread % WARP] = fibers[thread].operands;
        }
        fibers[waiting].collective(operands);
        for (int thread : lanes) resume(thread);
    }
    return true;
}

static Status run_block(int threads, const int* order) {
    do {
        bool has_run[MOST_THREADS] = {}, is_together = true;
        for (int turn = 0; turn < threads && is_together; ++turn) {
            const int thread = order[turn];
            if (has_run[thread]) continue;
            resume(thread);
            has_run[thread] = true;
            if (fibers[thread].waits_at == IN_WARP) is_together = run_warp(thread, threads, order, has_run);
        }
        for (int thread = 1; thread < threads; ++thread) is_together &= fibers[thread].waits_at == fibers[0].waits_at;
        if (!is_together) {
            memset(fibers, 0, sizeof fibers);
            return DIVERGENT_BARRIER;
        }
    } while (fibers[0].waits_at != FINISHED);
    return OK;
}

struct Launch {
    long long grid_x, grid_y, first_block, threads, n_arguments;
    const int* order;
    void** arguments;
    const long long* sizes;
};

template <typename... Parameters, size_t... I>
Status run(void (*kernel)(Parameters...), const Launch& launch, std::index_sequence<I...>) {
    if (launch.n_arguments != sizeof...(I) || ((launch.sizes[I] != sizeof(Parameters)) || ...)) return WRONG_ARGUMENTS;
    static void (*current)(Parameters...);
    static void** arguments;
    current = kernel;
    arguments = launch.arguments;
    body = [] { current(*static_cast<Parameters*>(arguments[I])...); };
    gridDim = {unsigned(launch.grid_x), unsigned(launch.grid_y)};
    for (long long block = launch.first_block; block < launch.grid_x * launch.grid_y; ++block) {
        blockIdx = {unsigned(block % launch.grid_x), unsigned(block / launch.grid_x)};
        if (Status status = run_block(launch.threads, launch.order)) return status;
    }
    return OK;
}

template <typename... Parameters> Status run(void (*kernel)(Parameters...), const Launch& launch) {
    return run(kernel, launch, std::index_sequence_for<Parameters...>());
}

}  // namespace emulator
