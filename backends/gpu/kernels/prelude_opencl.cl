/* The kernels' dialect as OpenCL C 1.2. docs/gpu.md describes it. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong

/* With arguments in a buffer, the host defines `a` as (*a) before the kernel. */
#ifdef ARGUMENTS_IN_BUFFER
#define ARGUMENT __constant
#else
#define ARGUMENT
#endif

/* Where the device allows a kernel only smaller groups, several of those make up one of ours. */
#ifdef DIVIDED_GROUPS
#define REQUIRED_SIZE
#define LOCAL_ID ((int)(get_global_id(0) % GROUP_SIZE))
#define GROUP_ID ((long)(get_global_id(0) / GROUP_SIZE))
#define GROUP_COUNT ((long)(get_global_size(0) / GROUP_SIZE))
#else
#define REQUIRED_SIZE __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
#define LOCAL_ID ((int)get_local_id(0))
#define GROUP_ID ((long)get_group_id(0))
#define GROUP_COUNT ((long)get_num_groups(0))
#endif

#define KERNEL(name, arguments)                                                                    \
    __kernel REQUIRED_SIZE void name(                                                              \
        __global uchar *buffer0, __global uchar *buffer1, __global uchar *buffer2,                 \
        __global uchar *buffer3, __global uchar *buffer4, __global uchar *buffer5,                 \
        __global uchar *buffer6, __global uchar *buffer7, const gpu_offsets offsets,               \
        ARGUMENT const arguments a MORE_PARAMETERS)
#define FUNCTION static inline __attribute__((always_inline))
#ifdef __AMDGCN__ /* where a call needs a stack in scratch memory */
#define RARE_FUNCTION FUNCTION
#else
#define RARE_FUNCTION static __attribute__((noinline))
#endif
#define GLOBAL __global
#define LOCAL __local
#define LOCAL_ARRAY __local __attribute__((aligned(32)))
#define UNROLL _Pragma("unroll")
#define UNROLL_BY_FOUR _Pragma("unroll 4")
#define NO_UNROLL _Pragma("unroll 1")

#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define COMPARE_AND_SWAP(address, expected, value) atomic_cmpxchg(address, expected, value)
#define ATOMIC_ADD(address, value) atomic_add(address, value)
#define ATOMIC_OR(address, value) atomic_or(address, value)
#define ATOMIC_MAX(address, value) atomic_max(address, value)
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define MULTIPLY_HIGH(x, y) mul_hi((ulong)(x), (ulong)(y))
#define POPULATION_COUNT(bits) popcount(bits)

#define VECTOR(type, width) type##width
#define EIGHT(type) VECTOR(type, 8)
#define FOURS(type, address) ((__local VECTOR(type, 4) *)(address))
#define LOAD_EIGHT(type, address) ((EIGHT(type))(FOURS(type, address)[0], FOURS(type, address)[1]))
#define STORE_EIGHT(type, address, value)                                                          \
    (FOURS(type, address)[0] = (value).lo, FOURS(type, address)[1] = (value).hi)

/* A kernel that needs this to hold turns FP_CONTRACT off. */
#define UNFUSED_PRODUCT(x, y) ((x) * (y))
#define QUICK_EXP(x) exp(x)
#define QUICK_EXP2(x) exp2(x)
#define QUICK_RECIPROCAL(x) (1 / (x))

#define FLOAT_BITS(value) as_uint(value)
#define BITS_FLOAT(bits) as_float(bits)
#define DOUBLE_BITS(value) as_ulong(value)
#define BITS_DOUBLE(bits) as_double(bits)
