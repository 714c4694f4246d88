/* What the operator `interpolate` does along one dimension, as a table. For backends, so that a
 * kernel need not know its modes and its ways of placing an output. */
#ifndef TENON_TAPS_H
#define TENON_TAPS_H

#include <tenon/job.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* Along `dim`, output i is the sum over k of weight[i][k] * input[index[i][k]], or in the mode max
 * the largest of those inputs. An output's indices never fall, and may repeat. One that equals `in`
 * marks a tap that is not used, and an output with no other is `fill`. This struct never grows. */
typedef struct tn_taps {
    int32_t dim;
    int32_t fraction_bits; /* with fixed_point on u8, the weights are whole numbers over 2^this */
    int64_t in, out, count;
    int64_t *index; /* [out, count] */
    double *weight; /* [out, count] */
} tn_taps;

/* The taps for entry `number` of the attribute `dims`, in a job of interpolate or of
 * interpolate_backward whose sizes are known and not 0. The job's scope owns the arrays. Gives
 * false if that dimension stays as it is, or if the scope failed for want of memory. */
TN_API bool tn_interpolate_taps(const tn_job *job, int number, tn_taps *taps);

/* The same as a line, for a kernel that works out its own taps: output y lies at start + y * step,
 * where input i lies at i. The filter is stretched by 1 / zoom. The caller sets `size`. */
typedef struct tn_placement {
    size_t size;
    int32_t dim;
    int64_t in, out;
    double start, step, zoom;
} tn_placement;

/* For the same jobs as tn_interpolate_taps. Gives false if that dimension stays as it is. */
TN_API bool tn_interpolate_placement(const tn_job *job, int number, tn_placement *placement);

TN_END_DECLS
#endif

#endif
