/* Elementwise operators that have no micro-kernel, as typed loops on all threads: the arithmetic of
 * indices and masks, f64, and the C library's functions. */
#include "backends/simd/strided.h"

/* What a kernel's `data` points to. */
typedef struct loop {
    tn_run_visitor *visit; /* its context is the job */
    int cost;              /* of an element, as for for_each_run */
} loop;

static tn_status run_loop(tn_job *job) {
    const loop *how = job->data;
    for_each_job_run(job, how->cost, how->visit);
    return TN_OK;
}

typedef uint8_t BOOL;
typedef int32_t I32;
typedef int64_t I64;
typedef float REAL32;
typedef double REAL64;
#define DTYPE_BOOL TN_BOOL
#define DTYPE_I32 TN_I32
#define DTYPE_I64 TN_I64
#define DTYPE_REAL32 TN_F32
#define DTYPE_REAL64 TN_F64

/* Each X(operator, operands' type, result's type, cost, expression). The expression sees the last
 * two inputs as `a` and `b`, or the only one as both, and the first as `flags`. */
#define COMPARISONS(X, T)                                                                          \
    X(eq, T, BOOL, 1, a == b)                                                                      \
    X(ne, T, BOOL, 1, a != b)                                                                      \
    X(lt, T, BOOL, 1, a < b)                                                                       \
    X(le, T, BOOL, 1, a <= b)                                                                      \
    X(gt, T, BOOL, 1, a > b)                                                                       \
    X(ge, T, BOOL, 1, a >= b)                                                                      \
    X(where, T, T, 1, flags[i * flag_step] ? a : b)

/* In unsigned arithmetic, which wraps. */
#define INTEGERS(X, T)                                                                             \
    COMPARISONS(X, T)                                                                              \
    X(add, T, T, 1, (uint64_t)a + (uint64_t)b)                                                     \
    X(sub, T, T, 1, (uint64_t)a - (uint64_t)b)                                                     \
    X(mul, T, T, 1, ((uint64_t)a * (uint64_t)b))                                                   \
    X(neg, T, T, 1, -(uint64_t)a)                                                                  \
    X(abs, T, T, 1, a < 0 ? -(uint64_t)a : (uint64_t)a)                                            \
    X(maximum, T, T, 1, b > a ? b : a)                                                             \
    X(minimum, T, T, 1, b < a ? b : a)

#define LOOPS(X)                                                                                   \
    INTEGERS(X, I32)                                                                               \
    INTEGERS(X, I64)                                                                               \
    COMPARISONS(X, REAL64)                                                                         \
    X(add, REAL64, REAL64, 2, a + b)                                                               \
    X(sub, REAL64, REAL64, 2, a - b)                                                               \
    X(mul, REAL64, REAL64, 2, (a * b))                                                             \
    X(div, REAL64, REAL64, 4, a / b)                                                               \
    X(neg, REAL64, REAL64, 2, -a)                                                                  \
    X(abs, REAL64, REAL64, 2, fabs(a))                                                             \
    X(sqrt, REAL64, REAL64, 8, sqrt(a))                                                            \
    X(exp, REAL64, REAL64, 16, exp(a))                                                             \
    X(log, REAL64, REAL64, 16, log(a))                                                             \
    X(bitwise_and, BOOL, BOOL, 1, (a != 0) & (b != 0))                                             \
    X(bitwise_or, BOOL, BOOL, 1, (a | b) != 0)                                                     \
    X(bitwise_xor, BOOL, BOOL, 1, !a != !b)                                                        \
    X(bitwise_not, BOOL, BOOL, 1, !a)                                                              \
    X(isnan, REAL32, BOOL, 1, isnan(a) != 0)                                                       \
    X(isinf, REAL32, BOOL, 1, isinf(a) != 0)                                                       \
    X(floor, REAL32, REAL32, 4, floorf(a))                                                         \
    X(ceil, REAL32, REAL32, 4, ceilf(a))                                                           \
    X(round, REAL32, REAL32, 4, rintf(a))                                                          \
    X(pow, REAL32, REAL32, 16, b == 2 ? a * a : powf(a, b))

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are types */
#define DEFINE_LOOP(op, T, RESULT, cost, expression)                                               \
    static void op##_##T(const void *context, const int64_t *offsets, const int64_t *steps,        \
                         int64_t count) {                                                          \
        const tn_job *job = context;                                                               \
        const int last = job->input_count, before = last > 1 ? last - 1 : 1;                       \
        const T *first = (const T *)job->inputs[before - 1]->data + offsets[before];               \
        const T *second = (const T *)job->inputs[last - 1]->data + offsets[last];                  \
        const BOOL *flags = (const BOOL *)job->inputs[0]->data + offsets[1];                       \
        RESULT *out = (RESULT *)job->outputs[0]->data + offsets[0];                                \
        const int64_t flag_step = steps[1], first_step = steps[before], second_step = steps[last]; \
        for (int64_t i = 0; i < count; i++) {                                                      \
            const T a = first[i * first_step], b = second[i * second_step];                        \
            (void)b, (void)flags, (void)flag_step;                                                 \
            out[i] = (RESULT)(expression);                                                         \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

LOOPS(DEFINE_LOOP)

#define LOOP_KERNEL(name, T, RESULT, cost, expression)                                             \
    KERNEL(.op = #name, .dtypes = TN_DTYPE_BIT(DTYPE_##T), .flags = TN_KERNEL_STRIDED,             \
           .run = run_loop, .data = &(const loop){name##_##T, cost}),

const tn_kernel *const loop_kernels[] = {LOOPS(LOOP_KERNEL) NULL};
