/* For kernels with large private arrays. OpenCL on a CPU cannot keep those in registers anyway, and
 * compiles several times as fast if their loops stay loops. */
#if !defined(__CUDA_ARCH__) && (defined(__x86_64__) || defined(__aarch64__))
#undef UNROLL
#define UNROLL NO_UNROLL
#undef UNROLL_BY_FOUR
#define UNROLL_BY_FOUR NO_UNROLL
#endif
