/* Random tensors, from the generator of the scope that runs the graph. */
#include "plugins/pytorch/ops/ops.h"

static tn_tensor *sizes_for(aten_call *c) {
    return has_arg(c, "size") ? arg_sizes(c, "size") : tn_shape_tensor(c->s, c->x);
}

static tn_tensor *draw(tn_scope *s, const char *op, tn_tensor *sizes, tn_dtype dtype) {
    return tn_apply(s, op, INPUTS(next_random_key(s, sizes, NULL), sizes),
                    ATTRS(tn_attr_int("dtype", dtype)));
}

static tn_dtype dtype_for(aten_call *c, tn_dtype otherwise) {
    return arg_dtype(c, c->x ? tn_dtype_of(c->x) : otherwise);
}

static tn_tensor *uniform(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *y = draw(s, "rand", sizes_for(c), dtype_for(c, TN_F32));
    if (!has_arg(c, "to")) return y;
    tn_tensor *width = tn_float(s, arg_real(c, "to") - arg_real(c, "from"));
    return tn_add(s, tn_mul(s, y, width), arg_tensor(c, "from"));
}

static tn_tensor *standard_normal(aten_call *c) {
    return draw(c->s, "randn", sizes_for(c), dtype_for(c, TN_F32));
}

static tn_tensor *normal(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *mean = arg_tensor(c, "mean"), *std = arg_tensor(c, "std");
    bool has_shape = has_arg(c, "size") || has_arg(c, "self");
    tn_tensor *noise = has_shape ? standard_normal(c)
                                 : tn_randn_like(s, tn_add(s, mean, std), TN_DTYPE_DEFAULT, NULL);
    return tn_add(s, tn_mul(s, noise, std), mean);
}

static tn_tensor *exponential(aten_call *c) {
    tn_scope *s = c->s;
    return tn_div(s, tn_log1p(s, tn_neg(s, uniform(c))), tn_float(s, -arg_real(c, "lambd")));
}

static tn_tensor *integers(aten_call *c, tn_tensor *sizes, int64_t low, int64_t high,
                           tn_dtype dtype) {
    return tn_apply(
        c->s, "randint", INPUTS(next_random_key(c->s, sizes, NULL), sizes),
        ATTRS(tn_attr_int("low", low), tn_attr_int("high", high), tn_attr_int("dtype", dtype)));
}

static tn_tensor *randint(aten_call *c) {
    return integers(c, sizes_for(c), arg_int(c, "low"), arg_int(c, "high"), dtype_for(c, TN_I64));
}

static tn_tensor *randperm(aten_call *c) {
    tn_tensor *keys = integers(c, arg_sizes(c, "n"), INT64_MIN, INT64_MAX, TN_I64);
    return cast_to(c->s, tn_argsort(c->s, keys, 0, false), arg_dtype(c, TN_I64));
}

static tn_tensor *bernoulli(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *chance = has_arg(c, "p") ? arg_tensor(c, "p") : c->x;
    return cast_to(s, tn_lt(s, draw(s, "rand", sizes_for(c), TN_F32), chance), tn_dtype_of(c->x));
}

static tn_tensor *multinomial(aten_call *c) {
    return tn_multinomial(c->s, c->x, arg_int(c, "num_samples"), arg_flag(c, "replacement"));
}

#define DRAWS " generator:_" OPTIONS " memory_format:_"

const aten_op aten_random_ops[] = {
    OP("rand", "size:l" DRAWS, uniform),
    OP("rand_like", "self" DRAWS, uniform),
    OP("uniform", "self from:n=0 to:n=1 generator:_", uniform),
    OP("randn", "size:l" DRAWS, standard_normal),
    OP("randn_like", "self" DRAWS, standard_normal),
    OP("normal_ normal_functional", "self mean:n=0 std:n=1 generator:_", normal),
    OP("normal", "mean:n std:n size:l" DRAWS, normal),
    OP("normal", "mean:x std:x=1 generator:_", normal),
    OP("exponential", "self lambd:n=1 generator:_", exponential),
    OP("randint", "low:i high:i size:l" DRAWS, randint),
    OP("randint", "high:i size:l" DRAWS, randint),
    OP("randint_like", "self low:i high:i" DRAWS, randint),
    OP("randint_like", "self high:i" DRAWS, randint),
    OP("randperm", "n:i" DRAWS, randperm),
    OP("bernoulli_", "self p:x=1/2 generator:_", bernoulli),
    OP("bernoulli", "self p:x? generator:_", bernoulli),
    OP("multinomial", "self num_samples:i replacement:b=0 generator:_", multinomial),
    END_OF_OPS};
