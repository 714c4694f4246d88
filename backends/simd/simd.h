/* What every part of the simd backend shares: the machine, small arithmetic and scratch memory. */
#ifndef TENON_SIMD_SIMD_H
#define TENON_SIMD_SIMD_H

#include "backends/simd/isa/cpu.h"

#include <math.h>
#include <tenon/plugin.h>
#include <tenon/system.h>

/* Set when the backend starts, and only read afterwards. */
typedef struct settings {
    isa isa;
    int64_t l1_bytes, l2_bytes;
    bool winograd, pairs, bf16, balance;
    bool flushes, lifts; /* what is done about subnormal numbers; see lifting.h */
} settings;
extern settings simd;

#define F32 TN_DTYPE_BIT(TN_F32)
#define ANY_LAYOUT (TN_KERNEL_STRIDED | TN_KERNEL_UNALIGNED)
#define KERNEL(...) (&(const tn_kernel){.size = sizeof(tn_kernel), __VA_ARGS__})

/* X(name) stands for name_kernels, a list that ends with NULL. */
#define KERNEL_FAMILIES(X)                                                                         \
    X(elementwise)                                                                                 \
    X(copy)                                                                                        \
    X(matmul)                                                                                      \
    X(transposed)                                                                                  \
    X(convolution)                                                                                 \
    X(pooling)                                                                                     \
    X(byte_pooling)                                                                                \
    X(pooling_gradient)                                                                            \
    X(separable_pooling)                                                                           \
    X(advanced_index)                                                                              \
    X(histogram)                                                                                   \
    X(running_extreme)                                                                             \
    X(order_statistic)                                                                             \
    X(transform)                                                                                   \
    X(distance)                                                                                    \
    X(small_matrix)                                                                                \
    X(attention)                                                                                   \
    X(softmax)                                                                                     \
    X(normalization)                                                                               \
    X(random)                                                                                      \
    X(scatter)                                                                                     \
    X(scan)                                                                                        \
    X(reduction)                                                                                   \
    X(cat)                                                                                         \
    X(gather)                                                                                      \
    X(rearrangement)                                                                               \
    X(index)                                                                                       \
    X(sort)                                                                                        \
    X(unique)                                                                                      \
    X(nms)                                                                                         \
    X(interpolate)                                                                                 \
    X(grid)                                                                                        \
    X(region)                                                                                      \
    X(quantization)                                                                                \
    X(block_layer)                                                                                 \
    X(paged)                                                                                       \
    X(weight_gradient)                                                                             \
    X(overlap_add)                                                                                 \
    X(recurrent)                                                                                   \
    X(recurrent_training)                                                                          \
    X(norm_training)                                                                               \
    X(optimizer)
#define DECLARE_FAMILY(name) extern const tn_kernel *const name##_kernels[];
KERNEL_FAMILIES(DECLARE_FAMILY)

/* The grain size: elements of light work, such as a copy, that are worth a task of their own. */
enum { GRAIN = 8192 };

/* So many elements take a few milliseconds, which is how long a cancellation may have to wait. */
enum { MAX_TASK_WORK = 1 << 22 };

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/* a * b for sizes, saturating at a value that no allocation can satisfy. */
static inline int64_t mul_sat(int64_t a, int64_t b) {
    const int64_t limit = INT64_C(1) << 56;
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > limit ? limit : product;
}

/* Where part `index` begins when `total` is cut into `parts` that differ by at most 1. */
static inline int64_t part_start(int64_t total, int64_t parts, int64_t index) {
    return total / parts * index + min(index, total % parts);
}

/* How many tasks to make of `items` that each cost `cost` elements: enough that threads can even
 * out their work, none too small to be worth handing over, and none much over MAX_TASK_WORK. */
static inline int64_t task_count(int64_t items, int64_t cost, int threads) {
    const int64_t work = mul_sat(items, cost), shared = threads == 1 ? 1 : INT64_C(8) * threads;
    int64_t count = max(min(work / GRAIN, shared), work / MAX_TASK_WORK);
    if (count > threads) count -= count % threads;
    return max(1, min(count, items));
}

/* tn_job_parallel, unless the option `balance` asks to measure it. Once the job is cancelled no
 * task starts, so code outside tasks must not trust what they were to write. */
void run_tasks(const tn_job *job, int64_t count, tn_task *task, void *context);

/* The same for tasks that give the same result when repeated, as measuring then does. */
void run_pure_tasks(const tn_job *job, int64_t count, tn_task *task, const void *context);

/* Calls `visit`, on several threads if that pays, with ranges that together make [0, items).
 * Without a job, it is on this thread. */
typedef void range_visitor(const void *context, int64_t first, int64_t end);
void for_each_range(const tn_job *job, int64_t items, int64_t cost, range_visitor *visit,
                    const void *context);

static inline int64_t numel(const tn_operand *operand) {
    int64_t count = 1;
    for (int d = 0; d < operand->shape.rank; d++) count = mul_sat(count, operand->shape.size[d]);
    return count;
}

static inline bool has_one_value(const tn_operand *x) {
    for (int d = 0; d < x->shape.rank; d++) {
        if (x->shape.size[d] != 1 && (x->strides[d] != 0 || x->shape.size[d] == 0)) return false;
    }
    return true;
}

static inline bool is_byte(tn_dtype dtype) { return dtype == TN_U8 || dtype == TN_I8; }

/* The size or stride of a dimension counted from the end, which is -1. */
static inline int64_t size_at(const tn_operand *operand, int dim) {
    return operand->shape.size[operand->shape.rank + dim];
}

static inline int64_t stride_at(const tn_operand *operand, int dim) {
    return operand->strides[operand->shape.rank + dim];
}

/* A bump allocator over a job's scratch memory, its workspace. A kernel's lay_out function runs
 * twice: in `reshape` with no memory behind it, to learn the size, and in `run` for real. That is
 * cheaper than keeping a layout for every shape. */
typedef struct scratch {
    char *base;
    int64_t bytes;
} scratch;

static inline scratch scratch_of(const tn_job *job) {
    return (scratch){job->scratch ? job->scratch->data : NULL, 0};
}

/* `count` 32-bit words, on a cache line of their own. */
static inline void *scratch_take(scratch *memory, int64_t count) {
    void *taken = memory->base ? memory->base + memory->bytes : NULL;
    memory->bytes += round_up(mul_sat(count, 4), 64);
    return taken;
}

static inline tn_status scratch_request(tn_job *job, const scratch *memory) {
    job->scratch_bytes = (size_t)memory->bytes;
    return TN_OK;
}

#endif
