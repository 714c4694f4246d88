/* The elementwise engine: an expression over operands of any dtypes and strides, in one pass over
 * memory. */
#ifndef TENON_SIMD_OPS_EXPRESSION_H
#define TENON_SIMD_OPS_EXPRESSION_H

#include "backends/simd/strided.h"

#include <tenon/expression.h>

/* Of TN_ELEMENTWISE_QUANTIZE or TN_ELEMENTWISE_DEQUANTIZE, for bytes of this dtype. */
static inline quant_params quant_params_of(const tn_elementwise *f, tn_dtype dtype) {
    return (quant_params){(float)f->p, (int)f->q, dtype == TN_I8};
}

/* The map that is each function on floats, or MAP_copy if none is. There is room for new kinds, and
 * at the end for this backend's own. */
enum { MAX_FUNCTIONS = 256 };
#define FUNCTION_MATCHES ((tn_elementwise_kind)(TN_ELEMENTWISE_WHERE + 50))
#define FUNCTION_NAN_TO_ZERO ((tn_elementwise_kind)(TN_ELEMENTWISE_WHERE + 51))
extern const uint8_t function_maps[MAX_FUNCTIONS];

/* Whether a function is one map from f32 to f32. */
static inline bool has_map(const tn_elementwise *f) {
    const map_kind kind = (int)f->kind < MAX_FUNCTIONS ? function_maps[f->kind] : MAP_copy;
    return kind != MAP_copy && !map_gives_bools(kind) && simd.isa.map[kind];
}

/* out = f(a, b), each of [count]. `f` has a map, or is the identity. */
static inline void apply(const tn_elementwise *f, float *out, const float *a, const float *b,
                         int64_t count) {
    simd.isa.map[function_maps[f->kind]](out, a, b, count, f->p, f->q);
}

/* For kernels that write an expression themselves. Its inputs, all f32, are operands 0 onwards. */
static inline void expression_start(tn_expression *e, int input_count) {
    tn_expression_init(e);
    for (int i = 0; i < input_count; i++) tn_expression_input(e, TN_F32);
}

static inline int expression_unary(tn_expression *e, tn_elementwise f, int a) {
    return tn_expression_apply(e, TN_F32, f, a, TN_NO_OPERAND, TN_NO_OPERAND);
}

static inline int expression_binary(tn_expression *e, tn_elementwise_kind kind, int a, int b) {
    return tn_expression_apply(e, TN_F32, (tn_elementwise){kind, 0, 0}, a, b, TN_NO_OPERAND);
}

/* Inputs are broadcast to the output, and may be the output itself. The result is cast to the
 * output's dtype. With no `job`, it runs on this thread. Gives false if an integer was divided by
 * zero. */
bool expression_run(const tn_job *job, const tn_expression *e, const tn_operand *out,
                    const tn_operand *const *inputs);

#endif
