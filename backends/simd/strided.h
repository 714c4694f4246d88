/* Walking several strided operands of one shape together, and copying by such a walk. */
#ifndef TENON_SIMD_SWEEP_H
#define TENON_SIMD_SWEEP_H

#include "backends/simd/simd.h"

enum { MAX_OPERANDS = 8 };

/* The dimensions, outermost first in the memory order of operand 0, merged wherever all operands
 * allow. There is at least one. */
typedef struct sweep {
    int rank, operands;
    int64_t total;
    int64_t size[TN_MAX_RANK];
    int64_t stride[TN_MAX_RANK][MAX_OPERANDS];
} sweep;

typedef struct cursor {
    int64_t index[TN_MAX_RANK];
    int64_t offset[MAX_OPERANDS];
} cursor;

/* `strides` has `rank` strides for each operand. */
void sweep_init(sweep *walk, int rank, const int64_t *sizes, int operands,
                const int64_t *const *strides);

/* Takes dimension `dim` out of the walk, for the caller to loop over. */
void sweep_remove(sweep *walk, int dim);

/* Goes to the element of that number, or to the next one. */
void sweep_seek(const sweep *walk, cursor *at, int64_t element);

static inline void sweep_next(const sweep *walk, cursor *at) {
    for (int d = walk->rank - 1; d >= 0; d--) {
        bool wraps = ++at->index[d] == walk->size[d];
        int64_t steps = wraps ? 1 - walk->size[d] : 1;
        for (int i = 0; i < walk->operands; i++) at->offset[i] += steps * walk->stride[d][i];
        if (!wraps) return;
        at->index[d] = 0;
    }
}

/* Visits every element once, on several threads if that pays, in runs along the last dimension.
 * `cost` is an element's work, in elements of a copy. */
typedef void run_visitor(const void *context, const int64_t *offsets, const int64_t *steps,
                         int64_t count);
void sweep_runs(const tn_job *job, const sweep *walk, int64_t cost, run_visitor *visit,
                const void *context);

/* The same over an elementwise job's output and then its inputs. The context is the job. */
void sweep_job(const tn_job *job, int64_t cost, run_visitor *visit);

/* `count` groups of floats, `stride` apart, each of `group` that lie `within` apart: `in` if they
 * are side by side there, else `buffer`, which has room for whole vectors. Where all groups are the
 * same one, the buffer is written only if it is `fresh`. */
static inline const float *gather_groups(float *buffer, const float *in, int64_t stride,
                                         int64_t count, int64_t group, int64_t within, bool fresh) {
    if (stride == group && within == 1) return in;
    if (stride == 0 && !fresh) return buffer;
    if (stride == 0 && (group == 1 || within == 0)) {
        const float value = read_float(in);
        for (int64_t done = 0; done < count * group; done += MAX_LANES) {
            for (int i = 0; i < MAX_LANES; i++) buffer[done + i] = value;
        }
        return buffer;
    }
    for (int64_t k = 0; k < group; k++) {
        for (int64_t j = 0; j < count; j++)
            buffer[j * group + k] = read_float(in + j * stride + k * within);
    }
    return buffer;
}

/* The strides that show `operand` as broadcast to `rank` dimensions. */
void broadcast_strides(int64_t *strides, const tn_operand *operand, int rank);

/* The strides of a tensor without gaps, its dimensions in `order`; NULL is row-major. */
void dense_strides(int64_t *strides, const tn_dims *shape, const int32_t *order);

/* Whether two sets of strides place the elements of `shape` alike. */
bool same_layout(const tn_dims *shape, const int64_t *a, const int64_t *b);

/* Asks for output 0 in the memory order of these strides, where that is not row-major anyway. */
void order_output_like(tn_job *job, const int64_t *strides);

/* Copies elements of `bytes` each between any two layouts. */
void copy_strided(const tn_job *job, const tn_dims *shape, int bytes, void *out,
                  const int64_t *out_strides, const void *in, const int64_t *in_strides);

/* On this thread, copies a matrix of 32-bit words with any strides into rows. `width` is as for the
 * micro-kernel copy_rows. */
void copy_matrix(float *out, int64_t out_stride, const float *in, int64_t row_stride,
                 int64_t column_stride, int64_t rows, int64_t columns, int64_t width);

#endif
