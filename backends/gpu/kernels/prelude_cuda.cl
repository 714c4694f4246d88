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

#define KERNEL(name, arguments)                                                                    \
    extern "C" __global__ void __launch_bounds__(GROUP_SIZE)                                       \
        name(uint8_t *buffer0, uint8_t *buffer1, uint8_t *buffer2, uint8_t *buffer3,               \
             uint8_t *buffer4, uint8_t *buffer5, uint8_t *buffer6, uint8_t *buffer7,               \
             const GRID_CONSTANT gpu_offsets offsets, const GRID_CONSTANT arguments a)
#define FUNCTION static __device__ __forceinline__
#define RARE_FUNCTION static __device__ __attribute__((noinline))
#define GLOBAL
#define LOCAL
#define LOCAL_ARRAY __shared__ __attribute__((aligned(16)))
#define UNROLL _Pragma("unroll")

#define LOCAL_ID ((int)threadIdx.x)
#define GROUP_ID ((int64_t)blockIdx.x)
#define BARRIER() __syncthreads()
#define COMPARE_AND_SWAP(address, expected, value) atomicCAS(address, expected, value)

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
