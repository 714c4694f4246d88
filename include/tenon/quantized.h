/* Weights that are quantised by blocks, and used without being expanded to floats. */
#ifndef TENON_QUANTIZED_H
#define TENON_QUANTIZED_H

#include <tenon/dtype.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* A matrix [rows, columns], stored in one of three ways:
 *
 * - With a `format`, `codes` is u8 [rows, bytes], and each row is a run of GGUF's blocks: "q4_0",
 *   "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "mxfp4", or "q2_k" to "q6_k".
 * - With `scales`, `codes` is [rows, columns] of 2-, 4- or 8-bit integers, and an element is
 *   (code - zero point) * scale. `scales` is floats [rows, ceil(columns / block_size)].
 *   `zero_points` is numbers of that shape or of rank 0, and NULL means 0.
 * - With neither, `codes` is floats [rows, columns], which may be narrower than the input. */
typedef struct tn_quantized_weight {
    size_t size;
    tn_tensor *codes;
    const char *format;
    tn_tensor *scales;
    tn_tensor *zero_points;
    int64_t block_size;
} tn_quantized_weight;

/* tn_linear with such a weight: x [..., columns] gives a new tensor [..., rows] of its own dtype.
 * `bias` may be TN_NONE. `round_to` is what `x` is rounded to first, for speed: TN_I8 with a scale
 * for each 32 elements, TN_BF16, or TN_DTYPE_DEFAULT for no rounding. With TN_I8,
 * a row of `x` that is not finite gives NaN. On `cpu`, a row's result does not depend on the other
 * rows or on the threads. Fails on an unknown format, or shapes that do not fit. */
TN_API tn_tensor *tn_quantized_linear(tn_scope *s, tn_tensor *x, const tn_quantized_weight *weight,
                                      tn_tensor *bias, tn_dtype round_to);

/* tn_embedding with such a weight: a new f32 tensor [..., columns] with the rows at `indices`.
 * Fails as tn_quantized_linear does, and on an index out of range. */
TN_API tn_tensor *tn_quantized_embedding(tn_scope *s, tn_tensor *indices,
                                         const tn_quantized_weight *weight);

TN_END_DECLS
#endif

#endif
