/* Complex numbers: making them, taking them apart, and their product. */
#include "lib/ops/signal/signal.h"

tn_status expect_complex(tn_scope *s, const tn_dims *shape, int rank) {
    if (shape->rank > rank && !rule_sizes_differ(shape->size[shape->rank - 1], 2))
        return tn_scope_status(s);
    return tn_fail(s, TN_ERROR_SHAPE, "expected complex numbers [..., %s2], not %s",
                   rank > 1 ? "m, n, "
                   : rank   ? "n, "
                            : "",
                   tn_dims_text(shape).text);
}

static tn_tensor *real_part(tn_scope *s, tn_tensor *z) { return tn_select(s, z, -1, 0); }

static tn_tensor *imaginary_part(tn_scope *s, tn_tensor *z) { return tn_select(s, z, -1, 1); }

static tn_status product_shapes(tn_job *job) {
    job->outputs[0]->shape = job->inputs[0]->shape;
    for (int i = 0; i < 2; i++) expect_complex(job->scope, &job->inputs[i]->shape, 0);
    if (tn_scope_status(job->scope) != TN_OK) return tn_scope_status(job->scope);
    return tn_broadcast_shapes(job->scope, &job->outputs[0]->shape, &job->inputs[1]->shape);
}

static tn_status decompose_product(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                                   tn_tensor **outputs) {
    tn_tensor *x = compose_widen(s, inputs[0]), *y = compose_widen(s, inputs[1]);
    tn_tensor *a = real_part(s, x), *b = imaginary_part(s, x);
    tn_tensor *c = real_part(s, y), *d = imaginary_part(s, y);
    tn_tensor *real = tn_sub(s, tn_mul(s, a, c), tn_mul(s, b, d));
    tn_tensor *imag = tn_add(s, tn_mul(s, a, d), tn_mul(s, b, c));
    return compose_finish(s, job, tn_stack(s, INPUTS(real, imag), -1), outputs);
}

static tn_status product_gradient(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    for (int i = 0; i < job->input_count; i++)
        if (d->needed[i])
            d->input_gradients[i] =
                tn_complex_mul(s, d->output_gradients[0], tn_conj(s, d->inputs[!i]));
    return tn_scope_status(s);
}

const tn_op_def *const complex_ops[] = {
    OPERATOR(.name = "complex_mul",
             .summary = "The product of complex numbers [..., (real, imaginary)], which broadcast.",
             .inputs = "input other", .flags = TN_OP_PREFER_DECOMPOSITION,
             .dtypes = TN_DTYPES_FLOAT, .types = rule_promote, .shapes = product_shapes,
             .decompose = decompose_product, .cases = "[N,2] [N,2]; [3,1,2] [N,2]; [2] [2]",
             WITHIN(8, "a sum of two products"), .gradient = product_gradient,
             .saves = "other:input input:other"),
    NULL,
};

tn_tensor *tn_complex_mul(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    return compose_binary(s, "complex_mul", a, b);
}

tn_tensor *tn_complex(tn_scope *s, tn_tensor *real, tn_tensor *imag) {
    uint64_t mark = tn_mark(s);
    if (check_tensor(s, "complex", real) && !tn_dtype_in(tn_dtype_of(real), TN_DTYPES_FLOAT))
        real = tn_to(s, real, TN_F32, NULL);
    if (imag == TN_NONE) imag = beside(s, tn_scalar(s, 0, tn_dtype_of(real)), real);
    tn_tensor *z = tn_stack(s, INPUTS(expand_like(s, real, imag), expand_like(s, imag, real)), -1);
    return tn_drop_since(s, mark, z);
}

tn_tensor *tn_polar(tn_scope *s, tn_tensor *abs, tn_tensor *angle) {
    uint64_t mark = tn_mark(s);
    return tn_drop_since(
        s, mark, tn_complex(s, tn_mul(s, abs, tn_cos(s, angle)), tn_mul(s, abs, tn_sin(s, angle))));
}

static void check_complex(tn_scope *s, const char *call, tn_tensor *z) {
    const tn_dims shape = tn_shape(z);
    if (check_tensor(s, call, z) && expect_complex(s, &shape, 0)) tn_fail_context(s, "%s", call);
}

tn_tensor *tn_complex_abs(tn_scope *s, tn_tensor *z) {
    check_complex(s, "complex_abs", z);
    return tn_vector_norm(s, z, 2, TN_DIMS(-1), false);
}

tn_tensor *tn_angle(tn_scope *s, tn_tensor *z) {
    check_complex(s, "angle", z);
    uint64_t mark = tn_mark(s);
    return tn_drop_since(s, mark, tn_atan2(s, imaginary_part(s, z), real_part(s, z)));
}

tn_tensor *tn_conj(tn_scope *s, tn_tensor *z) {
    check_complex(s, "conj", z);
    uint64_t mark = tn_mark(s);
    tn_tensor *signs = table_as_tensor(s, (const double[]){1, -1}, tn_dtype_of(z), TN_DIMS(2));
    return tn_drop_since(s, mark, tn_mul(s, z, beside(s, signs, z)));
}
