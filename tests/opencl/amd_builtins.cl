/* Stand-ins for OpenCL's library, so that clang can compile a kernel for AMD without ROCm. A call
 * that stayed unresolved would get a stack of its own. These only keep their operands alive: the
 * code is measured, and never run. */
#define get_local_id(dimension) __builtin_amdgcn_workitem_id_x()
#define get_group_id(dimension) __builtin_amdgcn_workgroup_id_x()
#define get_num_groups(dimension) (__builtin_amdgcn_workgroup_id_y() + 1)
#define barrier(flags)                                                                             \
    (__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"), __builtin_amdgcn_s_barrier())
#define mem_fence(flags) __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")

#define atomic_cmpxchg(address, old, value) __sync_val_compare_and_swap(address, old, value)
#define atomic_add(address, value) __sync_fetch_and_add(address, value)
#define atomic_or(address, value) __sync_fetch_and_or(address, value)
#define atomic_max(address, value) __sync_fetch_and_xor(address, value)
#define mul_hi(x, y) ((x) * (y) >> 7)
#define popcount(x) __builtin_popcount(x)
#define clz(x) __builtin_clz(x)

#define fabs(x) __builtin_elementwise_abs(x)
#define fma(x, y, z) ((x) * (y) + (z))
#define UNARY(x) (1 / (x))
#define BINARY(x, y) ((x) / (y))
#define acos UNARY
#define acosh UNARY
#define asin UNARY
#define asinh UNARY
#define atan UNARY
#define atanh UNARY
#define ceil UNARY
#define cos UNARY
#define cosh UNARY
#define cospi UNARY
#define erf UNARY
#define erfc UNARY
#define exp UNARY
#define exp2 UNARY
#define expm1 UNARY
#define floor UNARY
#define log UNARY
#define log10 UNARY
#define log1p UNARY
#define log2 UNARY
#define rint UNARY
#define round UNARY
#define rsqrt UNARY
#define sin UNARY
#define sinh UNARY
#define sinpi UNARY
#define sqrt UNARY
#define tan UNARY
#define tanh UNARY
#define trunc UNARY
#define atan2 BINARY
#define copysign BINARY
#define fmax BINARY
#define fmin BINARY
#define fmod BINARY
#define hypot BINARY
#define pow BINARY
