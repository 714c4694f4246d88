/* The kernels' dialect as CUDA C, which needs no header. docs/gpu.md describes it. */
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;

/* Without this, taking a parameter's address may give every thread its own copy in slow memory. */
#if __CUDA_ARCH__ >= 700
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif

/* A kernel's file may define this anew as `, N`: it then has the registers that leave room for N
 * groups on a multiprocessor, where the compiler would rather spill. */
#define RESIDENT_GROUPS

#define KERNEL(name, arguments)                                                                    \
    extern "C" __global__ void __launch_bounds__(GROUP_SIZE RESIDENT_GROUPS) name(                 \
        uint8_t *buffer0, uint8_t *buffer1, uint8_t *buffer2, uint8_t *buffer3, uint8_t *buffer4,  \
        uint8_t *buffer5, uint8_t *buffer6, uint8_t *buffer7,                                      \
        const GRID_CONSTANT gpu_offsets offsets, const GRID_CONSTANT arguments a MORE_PARAMETERS)
#define FUNCTION static __device__ __forceinline__
#define RARE_FUNCTION static __device__ __attribute__((noinline))
#define GLOBAL
#define LOCAL
#define ARGUMENT
#define LOCAL_ARRAY __shared__ __attribute__((aligned(16)))
#define DYNAMIC_LOCAL(name) extern __shared__ __attribute__((aligned(16))) uint8_t name[]
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_FOUR _Pragma("unroll 4")
#define NO_UNROLL _Pragma("unroll 1")

#define LOCAL_ID ((int)threadIdx.x)
#define GROUP_ID ((int64_t)blockIdx.x)
#define GROUP_COUNT ((int64_t)gridDim.x)
#define BARRIER() __syncthreads()
#define COMPARE_AND_SWAP(address, expected, value) atomicCAS(address, expected, value)
#define ATOMIC_ADD(address, value) atomicAdd(address, value)
#define ATOMIC_OR(address, value) atomicOr(address, value)
#define ATOMIC_MAX(address, value) atomicMax(address, value)
#define GLOBAL_BARRIER() __syncthreads()
#define MULTIPLY_HIGH(x, y) ((uint64_t)__umul64hi(x, y))
#define POPULATION_COUNT(bits) __popc(bits)

template <typename type> struct __attribute__((aligned(16))) eight {
    type at[8];
    eight() = default;
    __device__ explicit eight(type value) { UNROLL for (int i = 0; i < 8; i++) at[i] = value; }
};
template <typename type> FUNCTION eight<type> operator*(type x, eight<type> y) {
    UNROLL for (int i = 0; i < 8; i++) y.at[i] *= x;
    return y;
}
template <typename type> FUNCTION eight<type> operator+(eight<type> x, eight<type> y) {
    UNROLL for (int i = 0; i < 8; i++) x.at[i] += y.at[i];
    return x;
}
#define EIGHT(type) eight<type>
#define LOAD_EIGHT(type, address) (*(const eight<type> *)(address))
#define STORE_EIGHT(type, address, value) (*(eight<type> *)(address) = (value))

#define FLOAT_BITS(value) __float_as_uint(value)
#define BITS_FLOAT(bits) __uint_as_float(bits)
#define DOUBLE_BITS(value) ((uint64_t)__double_as_longlong(value))
#define BITS_DOUBLE(bits) __longlong_as_double((long long)(bits))

/* A product that is rounded before anything is added to it. */
FUNCTION float unfused_product(float x, float y) { return __fmul_rn(x, y); }
FUNCTION double unfused_product(double x, double y) { return __dmul_rn(x, y); }
#define UNFUSED_PRODUCT(x, y) unfused_product(x, y)

/* Of floats, in one instruction each: within 2^-22, and without subnormals. */
FUNCTION float quick_exp2(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

FUNCTION float quick_reciprocal(float x) {
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}
#define QUICK_EXP(x) quick_exp2(1.44269504f * (x))
#define QUICK_EXP2(x) quick_exp2(x)
#define QUICK_RECIPROCAL(x) quick_reciprocal(x)

/* Conversions of halves in hardware. Those to bf16, and of pairs, came with capability 8.0. */
#define CONVERTS_F16
FUNCTION float f16_to_float(uint32_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((uint16_t)bits));
    return value;
}

FUNCTION uint32_t f16_from_float(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#if __CUDA_ARCH__ >= 800
#define CONVERTS_PAIRS
FUNCTION uint32_t bf16_from_float(float value) {
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

FUNCTION uint32_t pair_from_floats(int dtype, float low, float high) {
    uint32_t bits;
    if (dtype == TN_F16)
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
    return bits;
}
#endif
