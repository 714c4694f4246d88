/* cummax and cummin. */
#include "backends/simd/ops/rows.h"

/* From WIDE columns on, up to LINE_TILE of them go down a dimension together. */
enum { WIDE = 8, LINE_TILE = 512 };

/* The operands as [outer, length, inner]. An item of work is one tile of one outer block. */
typedef struct running {
    const tn_job *job;
    int64_t length, inner, tiles;
    bool largest;
} running;

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` declares */
#define RUNNING_EXTREME(name, type)                                                                \
    static inline bool name##_wins(type x, type best, bool largest) {                              \
        return (largest ? x >= best : x <= best) | (bool)isunordered((double)x, 0.0);              \
    }                                                                                              \
    static inline __attribute__((always_inline)) void name##_narrow(running w, int64_t first,      \
                                                                    int64_t end, bool largest) {   \
        const type *x = w.job->inputs[0]->data;                                                    \
        type *y = w.job->outputs[0]->data;                                                         \
        int64_t *indices = w.job->outputs[1]->data;                                                \
        for (int64_t item = first; item < end; item++)                                             \
            for (int64_t column = 0; column < w.inner; column++) {                                 \
                int64_t at = item * w.length * w.inner + column;                                   \
                type best = x[at];                                                                 \
                for (int64_t i = 0, index = 0; i < w.length; i++, at += w.inner) {                 \
                    const type low = largest ? x[at] : best, high = largest ? best : x[at];        \
                    if (__builtin_expect(!(low < high), false) &&                                  \
                        name##_wins(x[at], best, largest)) {                                       \
                        best = x[at];                                                              \
                        index = i;                                                                 \
                    }                                                                              \
                    y[at] = best;                                                                  \
                    indices[at] = index;                                                           \
                }                                                                                  \
            }                                                                                      \
    }                                                                                              \
    static void name(const void *context, int64_t first, int64_t end) {                            \
        const running w = *(const running *)context;                                               \
        const type *x = w.job->inputs[0]->data;                                                    \
        type *y = w.job->outputs[0]->data;                                                         \
        int64_t *indices = w.job->outputs[1]->data;                                                \
        if (w.inner < WIDE && w.largest) name##_narrow(w, first, end, true);                       \
        if (w.inner < WIDE && !w.largest) name##_narrow(w, first, end, false);                     \
        for (int64_t item = first; w.inner >= WIDE && item < end; item++) {                        \
            const int64_t column = item % w.tiles * LINE_TILE,                                     \
                          width = min(LINE_TILE, w.inner - column);                                \
            int64_t row = item / w.tiles * w.length * w.inner + column;                            \
            for (int64_t at = row; at < row + width; at++) {                                       \
                y[at] = x[at];                                                                     \
                indices[at] = 0;                                                                   \
            }                                                                                      \
            for (int64_t i = 1; i < w.length; i++) {                                               \
                row += w.inner;                                                                    \
                for (int64_t at = row; at < row + width; at++) {                                   \
                    const bool wins = name##_wins(x[at], y[at - w.inner], w.largest);              \
                    const int64_t index = indices[at - w.inner];                                   \
                    y[at] = (const type[]){y[at - w.inner], x[at]}[wins];                          \
                    indices[at] = index + ((i - index) & -(int64_t)wins);                          \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
RUNNING_EXTREME(of_f32, float)
RUNNING_EXTREME(of_f64, double)
RUNNING_EXTREME(of_i8, int8_t)
RUNNING_EXTREME(of_i16, int16_t)
RUNNING_EXTREME(of_i32, int32_t)
RUNNING_EXTREME(of_i64, int64_t)
RUNNING_EXTREME(of_u8, uint8_t)
RUNNING_EXTREME(of_u16, uint16_t)
RUNNING_EXTREME(of_u32, uint32_t)
RUNNING_EXTREME(of_u64, uint64_t)

static tn_status run_running(tn_job *job) {
    static range_visitor *const of_dtype[] = {
        [TN_BOOL] = of_u8, [TN_I8] = of_i8,   [TN_I16] = of_i16, [TN_I32] = of_i32,
        [TN_I64] = of_i64, [TN_U8] = of_u8,   [TN_U16] = of_u16, [TN_U32] = of_u32,
        [TN_U64] = of_u64, [TN_F32] = of_f32, [TN_F64] = of_f64};
    const tn_operand *x = job->inputs[0];
    const int dim = dim_attribute(job, x->shape.rank);
    running work = {.job = job,
                    .length = x->shape.rank ? x->shape.size[dim] : 1,
                    .inner = size_between(x, dim + 1, x->shape.rank),
                    .largest = *(const bool *)job->data};
    work.tiles = divide_up(work.inner, LINE_TILE);
    for_each_range(job, size_between(x, 0, dim) * work.tiles,
                   4 * work.length * min(work.inner, LINE_TILE), of_dtype[job->dtype], &work);
    return TN_OK;
}

#define RUNNING(largest)                                                                           \
    .dtypes = TN_DTYPES_COMPUTE & ~(TN_DTYPE_BIT(TN_F16) | TN_DTYPE_BIT(TN_BF16)),                 \
    .attributes = "dim", .data = &(const bool){largest}, .run = run_running

const tn_kernel *const running_extreme_kernels[] = {
    KERNEL(.op = "cummax", RUNNING(true)),
    KERNEL(.op = "cummin", RUNNING(false)),
    NULL,
};
