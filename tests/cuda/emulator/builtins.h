/* What the emulator and a compiled kernel share; and, for the kernel alone, as much of CUDA C as
 * the host's C++ compiler needs to be told. */
#ifndef TENON_TESTS_CUDA_BUILTINS_H
#define TENON_TESTS_CUDA_BUILTINS_H

enum { EMULATED_PARAMETERS = 32, EMULATED_DYNAMIC_BYTES = 256 << 10 };

typedef struct emulated_dim3 {
    unsigned x, y, z;
} emulated_dim3;

/* The instructions at which the lanes of a warp meet. */
typedef enum emulated_instruction {
    EMULATED_SYNCWARP,
    EMULATED_SHUFFLE,  /* in: a value in two words, and the lane to read */
    EMULATED_BALLOT,   /* in: the predicate */
    EMULATED_LDMATRIX, /* in: the row at the lane's address */
    EMULATED_LDMATRIX_TRANS,
    EMULATED_MMA_F16, /* in: four registers of A, two of B and four of C */
    EMULATED_MMA_BF16,
    EMULATED_MMA_TF32,
    EMULATED_MMA_S8
} emulated_instruction;

/* One lane's part in such an instruction. */
typedef struct emulated_lane {
    emulated_instruction instruction;
    unsigned mask; /* the lanes that it waits for */
    unsigned in[10], out[4];
} emulated_lane;

typedef struct emulated_state {
    emulated_dim3 thread, block, threads, blocks;
    void (*barrier)(int site);
    void (*meet)(emulated_lane *lane);

    /* The memory at a 32-bit shared address, which must be a multiple of `bytes`. */
    void *(*shared_at)(unsigned address, unsigned bytes);

    /* cp.async, its commit_group and its wait_group. */
    void (*copy_async)(unsigned to, const void *from, unsigned bytes, unsigned bytes_read);
    void (*commit_copies)(void);
    void (*await_copies)(unsigned groups_left);

    unsigned long waits; /* how often griddepcontrol.wait was reached */
} emulated_state;

/* A module exports one of these as emulated_module_, and each kernel as emulated_kernel_NAME. */
typedef struct emulated_module {
    emulated_state *state;
    char *shared, *shared_end;
    char *dynamic; /* the shared memory that a launch sizes, with room to spare */
} emulated_module;

typedef struct emulated_kernel {
    void (*run)(void **parameters);
    unsigned most_threads, parameter_count;
    struct emulated_parameter {
        unsigned bytes, is_pointer;
    } parameters[EMULATED_PARAMETERS];
} emulated_kernel;

#ifdef __cplusplus
#define EXPORTED extern "C" __attribute__((visibility("default")))

static emulated_state emulated;
extern "C" __attribute__((weak, visibility("hidden"))) char __start_emulated_shared[],
    __stop_emulated_shared[];
extern "C" {
__attribute__((aligned(1024))) char emulated_dynamic[EMULATED_DYNAMIC_BYTES];
}
EXPORTED const emulated_module emulated_module_ = {&emulated, __start_emulated_shared,
                                                   __stop_emulated_shared, emulated_dynamic};

#define __global__
#define __device__
#define __grid_constant__
#define __restrict__ __restrict
#define __launch_bounds__(...)
#define __forceinline__ inline __attribute__((always_inline))
#define __shared__ static __attribute__((used, section("emulated_shared")))
#define threadIdx emulated.thread
#define blockIdx emulated.block
#define blockDim emulated.threads
#define gridDim emulated.blocks
#define __syncthreads() emulated.barrier(__COUNTER__)

#define VECTOR(type, name)                                                                         \
    struct __attribute__((aligned(2 * sizeof(type)))) name##2 {                                    \
        type x, y;                                                                                 \
    };                                                                                             \
    struct __attribute__((aligned(16))) name##4 {                                                  \
        type x, y, z, w;                                                                           \
    };
VECTOR(float, float)
VECTOR(double, double)
VECTOR(int, int)
VECTOR(unsigned, uint)
#undef VECTOR

#define UNARY(name)                                                                                \
    static inline float name(float x) { return __builtin_##name##f(x); }                           \
    static inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                                               \
    static inline float name(float x, float y) { return __builtin_##name##f(x, y); }               \
    static inline double name(double x, double y) { return __builtin_##name(x, y); }
/* clang-format off */
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(round) UNARY(sqrt) UNARY(exp)
UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(erf) UNARY(erfc) UNARY(sin)
UNARY(cos) UNARY(tan) UNARY(tanh) UNARY(log10) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh)
UNARY(cosh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(pow) BINARY(fmod) BINARY(atan2) BINARY(copysign) BINARY(fmin) BINARY(fmax)
#undef UNARY
#undef BINARY

static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
/* clang-format on */
static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
static inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

/* Products that are not fused with a sum. */
template <class T> static inline T emulated_rounded(T x) {
    volatile T kept = x;
    return kept;
}
static inline float __fmul_rn(float x, float y) { return emulated_rounded(x * y); }
static inline double __dmul_rn(double x, double y) { return emulated_rounded(x * y); }

template <class T> static inline T __ldcs(const T *address) { return *address; }
static inline unsigned __byte_perm(unsigned x, unsigned y, unsigned selector) {
    const unsigned long long bytes = (unsigned long long)y << 32 | x;
    unsigned result = 0;
    for (int i = 0; i < 4; i++) result |= (bytes >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i;
    return result;
}
static inline int __popc(unsigned x) { return __builtin_popcount(x); }
static inline int __ffs(int x) { return __builtin_ffs(x); }
static inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
    return (unsigned __int128)x * y >> 64;
}
static inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
template <class T> static inline T sinpi(T x) { return __builtin_sinl(x * __builtin_acosl(-1)); }
template <class T> static inline T cospi(T x) { return __builtin_cosl(x * __builtin_acosl(-1)); }

/* Threads change only at barriers and warp instructions. */
static inline void __threadfence() {}
#define ATOMIC(name, result)                                                                       \
    template <class T, class V> static inline T name(T *address, V value) {                        \
        T old = *address;                                                                          \
        *address = result;                                                                         \
        return old;                                                                                \
    }
ATOMIC(atomicAdd, old + (T)value)
ATOMIC(atomicOr, old | (T)value)
ATOMIC(atomicMax, old > (T)value ? old : (T)value)
ATOMIC(atomicMin, old < (T)value ? old : (T)value)
ATOMIC(atomicExch, (T)value)
#undef ATOMIC

static inline unsigned atomicCAS(unsigned *address, unsigned expected, unsigned value) {
    unsigned old = *address;
    if (old == expected) *address = value;
    return old;
}

template <class T> constexpr unsigned emulated_is_pointer = 0;
template <class T> constexpr unsigned emulated_is_pointer<T *> = 1;

/* Braces make the parameters count in order. */
template <auto kernel, class... P> struct emulated_call {
    emulated_call(const P &...values) { kernel(values...); }
    static void run(void **parameters) { emulated_call{*(const P *)*parameters++...}; }
};

template <auto kernel, class... P>
constexpr emulated_kernel emulated_describe(void (*)(P...), unsigned most_threads) {
    return {emulated_call<kernel, P...>::run,
            most_threads,
            sizeof...(P),
            {{sizeof(P), emulated_is_pointer<P>}...}};
}

#define EMULATED_KERNEL(name, most_threads)                                                        \
    EXPORTED const emulated_kernel emulated_kernel_##name =                                        \
        emulated_describe<name>(name, most_threads);
#endif

#endif
