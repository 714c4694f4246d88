/* Complex tensors between a transform and its magnitudes, or round a rotation. tenon has no complex
 * dtype, so they have one more dimension: (real, imaginary). */
#include "plugins/pytorch/ops/ops.h"

typedef struct complex_parts {
    tn_tensor *real, *imaginary; /* the second is NULL for a real operand */
} complex_parts;

static complex_parts parts_of(aten_call *c, int index) {
    const aten_parameter *p = &c->parameters[index];
    tn_tensor *t = arg_tensor(c, p->name);
    if (!p->value.cell || !p->value.cell->is_complex) return (complex_parts){t, NULL};
    return (complex_parts){tn_select(c->s, t, -1, 0), tn_select(c->s, t, -1, 1)};
}

static tn_tensor *as_complex(aten_call *c, tn_tensor *pairs) {
    c->is_complex = true;
    return pairs;
}

static tn_tensor *of_parts(aten_call *c, tn_tensor *real, tn_tensor *imaginary) {
    tn_scope *s = c->s;
    real = tn_apply(s, "expand", INPUTS(real, tn_shape_tensor(s, imaginary)),
                    ATTRS(tn_attr_int("mutual", 1)));
    return as_complex(c, tn_stack(s, INPUTS(real, expand_as(s, imaginary, real)), -1));
}

static tn_tensor *view_as_complex(aten_call *c) { return as_complex(c, c->x); }

static tn_tensor *view_as_real(aten_call *c) { return c->x; }

static tn_tensor *real_part(aten_call *c) { return parts_of(c, 0).real; }

static tn_tensor *imaginary_part(aten_call *c) { return tn_select(c->s, c->x, -1, 1); }

static tn_tensor *from_parts(aten_call *c) { return of_parts(c, c->x, arg_tensor(c, "imag")); }

static tn_tensor *polar(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *angle = arg_tensor(c, "angle");
    return of_parts(c, tn_mul(s, c->x, tn_cos(s, angle)), tn_mul(s, c->x, tn_sin(s, angle)));
}

static tn_tensor *magnitude(aten_call *c) { return vector_norm(c->s, c->x, 2, TN_DIMS(-1), false); }

static tn_tensor *angle(aten_call *c) {
    complex_parts z = parts_of(c, 0);
    return tn_atan2(c->s, z.imaginary, z.real);
}

static tn_tensor *conjugate(aten_call *c) {
    complex_parts z = parts_of(c, 0);
    return of_parts(c, z.real, tn_neg(c->s, z.imaginary));
}

static tn_tensor *multiply(aten_call *c) {
    tn_scope *s = c->s;
    complex_parts a = parts_of(c, 0), b = parts_of(c, 1);
    if (!a.imaginary || !b.imaginary) {
        tn_tensor *factor = a.imaginary ? b.real : a.real;
        complex_parts z = a.imaginary ? a : b;
        return of_parts(c, tn_mul(s, z.real, factor), tn_mul(s, z.imaginary, factor));
    }
    return of_parts(c, tn_sub(s, tn_mul(s, a.real, b.real), tn_mul(s, a.imaginary, b.imaginary)),
                    tn_add(s, tn_mul(s, a.real, b.imaginary), tn_mul(s, a.imaginary, b.real)));
}

static tn_tensor *divide(aten_call *c) {
    complex_parts a = parts_of(c, 0), b = parts_of(c, 1);
    if (b.imaginary) tn_fail(c->s, TN_ERROR_UNSUPPORTED, "a complex divisor is not supported");
    return of_parts(c, tn_div(c->s, a.real, b.real), tn_div(c->s, a.imaginary, b.real));
}

static tn_tensor *add_or_sub(aten_call *c) {
    complex_parts a = parts_of(c, 0), b = parts_of(c, 1);
    arg_must_be(c, "alpha", 1);
    tn_tensor *zero = tn_int(c->s, 0);
    return of_parts(
        c, c->op->binary(c->s, a.real, b.real),
        c->op->binary(c->s, a.imaginary ? a.imaginary : zero, b.imaginary ? b.imaginary : zero));
}

#define COMPLEX(names, signature, ...) OP(names, signature, __VA_ARGS__, .flags = ATEN_COMPLEX)
#define EITHER(name, rest, ...)                                                                    \
    COMPLEX(name, "self:c other:x" rest, __VA_ARGS__),                                             \
        COMPLEX(name, "self other:c" rest, __VA_ARGS__)

const aten_op aten_complex_ops[] = {
    OP("view_as_complex", "self", view_as_complex, ATEN_RESHAPE),
    OP("view_as_real", "self:c", view_as_real, ATEN_RESHAPE | ATEN_COMPLEX),
    OP("real", "self", real_part, ATEN_VIEW | ATEN_COMPLEX),
    OP("imag", "self:c", imaginary_part, ATEN_VIEW | ATEN_COMPLEX),
    OP("complex", "real imag", from_parts),
    OP("polar", "abs angle", polar),
    COMPLEX("abs absolute", "self:c", magnitude),
    COMPLEX("angle", "self:c", angle),
    COMPLEX("conj _conj conj_physical _conj_physical", "self:c", conjugate),
    OP("conj _conj conj_physical", "self", aten_identity, ATEN_MAY_BE_SELF),
    EITHER("mul", "", multiply),
    COMPLEX("div", "self:c other:x", divide),
    EITHER("add", " alpha:n=1", add_or_sub, .binary = tn_add),
    EITHER("sub", " alpha:n=1", add_or_sub, .binary = tn_sub),
    END_OF_OPS};
