/* Operators that make tensors: constant, counting and random ones. */
#include <math.h>
#include <string.h>

#include "plugins/onnx/import.h"

static tn_tensor *listed_constant(const onnx_node *n) {
    tn_scope *s = n->s;
    int count;
    if (onnx_has(n, "value_float")) return tn_scalar(s, onnx_float(n, "value_float", 0), TN_F32);
    if (onnx_has(n, "value_int"))
        return tn_from_data(s, &(int64_t){onnx_int(n, "value_int", 0)}, TN_I64, TN_DIMS());
    if (onnx_has(n, "value_ints")) {
        const int64_t *values = onnx_ints(n, "value_ints", &count);
        return tn_ints(s, values, count);
    }
    if (onnx_has(n, "value_floats")) {
        const double *values = onnx_floats(n, "value_floats", &count);
        return cast_to(s, tn_from_data(s, values, TN_F64, TN_DIMS(count)), TN_F32);
    }
    if (onnx_has(n, "value_string") || onnx_has(n, "value_strings"))
        tn_fail(s, TN_ERROR_UNSUPPORTED, "a tensor of strings is not supported");
    onnx_require(n, "value");
    return NULL;
}

static void constant(onnx_node *n) {
    for (int i = 0, values = 0; i < n->attribute_count; i++)
        if (strstr(n->attributes[i].name, "value") && values++)
            tn_fail(n->s, TN_ERROR_FORMAT, "attribute '%s' is a second value",
                    n->attributes[i].name);
    tn_tensor *value = onnx_tensor(n, onnx_has(n, "sparse_value") ? "sparse_value" : "value");
    n->outputs[0] = value == TN_NONE ? listed_constant(n) : value;
}

/* A view of one element, so that a large constant takes no memory. */
static void constant_of_shape(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *value = onnx_tensor(n, "value");
    value = value == TN_NONE ? tn_scalar(s, 0, TN_F32) : tn_reshape(s, value, TN_DIMS());
    n->outputs[0] = tn_apply(s, "expand", INPUTS(value, onnx_index_input(n, 0)),
                             ATTRS(tn_attr_int("mutual", 1)));
}

static void eye_like(onnx_node *n) {
    tn_scope *s = n->s;
    int64_t diagonal = onnx_int(n, "k", 0);
    tn_tensor *ones = tn_ones_like(s, n->inputs[0], onnx_dtype(n, "dtype", TN_DTYPE_DEFAULT), NULL);
    n->outputs[0] = tn_triu(s, tn_tril(s, ones, diagonal), diagonal);
}

static void range(onnx_node *n) {
    tn_scope *s = n->s;
    int64_t start = 0, step = 0;
    if (tn_dtype_of(n->inputs[0]) == TN_I64 && onnx_known_int(n, 0, &start) && start == 0 &&
        onnx_known_int(n, 2, &step) && step == 1) {
        n->outputs[0] = count_to(s, n->inputs[1]); /* a transformer's positions, in one node */
        return;
    }
    tn_tensor *wide[3];
    for (int i = 0; i < 3; i++) {
        wide[i] = widened(s, n->inputs[i]);
        if (tn_dtype_of(wide[i]) != tn_dtype_of(n->inputs[i])) wide[i] = onnx_stashed(n, wide[i]);
    }
    onnx_give(n, tn_arange_tensors(s, wide[0], wide[1], wide[2]));
}

/* Dropout's seed is an integer. The others are floats, which count as their bits unless they are
 * whole, so that a model keeps its numbers when it is saved again. */
static int64_t seed_of(const onnx_node *n) {
    if (strcmp(n->op_type, "Dropout") == 0) return onnx_int(n, "seed", 0);
    double seed = onnx_float(n, "seed", 0);
    int64_t bits;
    memcpy(&bits, &seed, sizeof bits);
    return fabs(seed) <= 0x1p24 && seed == floor(seed) ? (int64_t)seed : bits;
}

/* `op` is "rand" or "randn". */
static tn_tensor *draw(const onnx_node *n, const char *op, tn_tensor *sizes, tn_dtype dtype) {
    int64_t seed = seed_of(n);
    tn_tensor *key = next_random_key(n->s, sizes, onnx_has(n, "seed") ? &seed : NULL);
    return tn_apply(n->s, op, INPUTS(key, sizes), ATTRS(tn_attr_int("dtype", dtype)));
}

/* RandomUniform and RandomNormal, and their Like forms, which have an input. */
static void random_values(onnx_node *n) {
    tn_scope *s = n->s;
    bool is_like = onnx_given(n, 0), is_normal = strcmp(n->data, "randn") == 0;
    tn_dims shape = is_like || !onnx_require(n, "shape") ? TN_DIMS() : onnx_dims(n, "shape");
    tn_tensor *sizes =
        is_like ? tn_shape_tensor(s, n->inputs[0]) : tn_ints(s, shape.size, shape.rank);
    tn_dtype dtype = onnx_dtype(n, "dtype", is_like ? tn_dtype_of(n->inputs[0]) : TN_F32);
    double offset = onnx_float(n, is_normal ? "mean" : "low", 0);
    double scale = is_normal ? onnx_float(n, "scale", 1) : onnx_float(n, "high", 1) - offset;
    tn_tensor *x = draw(n, n->data, sizes, dtype);
    if (scale != 1) x = tn_mul(s, x, tn_float(s, scale));
    n->outputs[0] = offset != 0 ? tn_add(s, x, tn_float(s, offset)) : x;
}

static void bernoulli(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *chance = n->inputs[0];
    tn_tensor *hits = tn_lt(s, draw(n, "rand", tn_shape_tensor(s, chance), TN_F32), chance);
    n->outputs[0] = cast_to(s, hits, onnx_dtype(n, "dtype", tn_dtype_of(chance)));
}

/* The largest of the logits plus Gumbel noise is a draw from their softmax. */
static void multinomial(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *logits = widened(s, n->inputs[0]); /* [batch, classes] */
    tn_tensor *sizes = JOIN(s, size_along(s, logits, 0), INTS(s, onnx_int(n, "sample_size", 1)),
                            size_along(s, logits, 1));
    tn_tensor *noise = tn_log(s, tn_neg(s, tn_log(s, draw(n, "rand", sizes, TN_F32))));
    tn_tensor *chosen = tn_argmax(s, tn_sub(s, tn_unsqueeze(s, logits, 1), noise), 2, false);
    n->outputs[0] = cast_to(s, chosen, onnx_dtype(n, "dtype", TN_I32));
}

static void dropout(onnx_node *n) {
    tn_scope *s = n->s;
    tn_tensor *x = n->inputs[0];
    int64_t is_training = 0;
    if (onnx_known_int(n, 2, &is_training) && !is_training) {
        n->outputs[0] = x;
        if (onnx_wants(n, 1))
            n->outputs[1] = tn_ones_like(s, x, n->opset < 10 ? TN_DTYPE_DEFAULT : TN_BOOL, NULL);
        return;
    }
    tn_tensor *ratio = onnx_is_attribute(n, "ratio", 1) || !onnx_given(n, 1)
                           ? tn_scalar(s, onnx_float(n, "ratio", 0.5), TN_F32)
                           : onnx_scalar_input(n, 1);
    ratio = tn_where(s, onnx_scalar_input(n, 2), cast_to(s, ratio, TN_F32), tn_int(s, 0));
    tn_tensor *sizes = tn_shape_tensor(s, x);
    int64_t seed = seed_of(n);
    if (onnx_has(n, "seed") && seed >= 0 && seed <= UINT32_MAX) /* as the reference takes them */
        n->outputs[1] =
            APPLY(s, onnx_dropout_mask_op.name, x, next_random_key(s, sizes, &seed), ratio);
    else
        n->outputs[1] = tn_ge(s, draw(n, "rand", sizes, TN_F32), ratio);
    tn_tensor *scaled = tn_div(s, widened(s, x), tn_sub(s, tn_int(s, 1), ratio));
    onnx_give(n, tn_where(s, n->outputs[1], scaled, tn_int(s, 0)));
}

const onnx_translator onnx_creation_translators[] = {
    {"Bernoulli", bernoulli, 1, 1, "dtype seed", NULL},
    {"Constant", constant, 0, 0,
     "sparse_value value value_float value_floats value_int value_ints value_string value_strings",
     NULL},
    {"ConstantOfShape", constant_of_shape, 1, 1, "value", NULL},
    {"Dropout", dropout, 1, 3, "ratio seed", NULL},
    {"EyeLike", eye_like, 1, 1, "dtype k", NULL},
    {"Multinomial", multinomial, 1, 1, "dtype sample_size seed", NULL},
    {"RandomNormal", random_values, 0, 0, "dtype mean scale seed shape", "randn"},
    {"RandomNormalLike", random_values, 1, 1, "dtype mean scale seed", "randn"},
    {"RandomUniform", random_values, 0, 0, "dtype high low seed shape", "rand"},
    {"RandomUniformLike", random_values, 1, 1, "dtype high low seed", "rand"},
    {"Range", range, 3, 3, "stash_type", NULL},
    {0},
};
