/* Spellings of attention, norms and activations: each is recognised or left alone, as it should be,
 * and gives what its own nodes give. */
#include <float.h>
#include <math.h>
#include <tenon/match.h>

#include "tests/core/plans.h"

#define NUMBER(value) tn_float(s, value)
#define TIMES(x, value) tn_mul(s, x, NUMBER(value))
#define PLUS(x, value) tn_add(s, x, NUMBER(value))

enum { WIDTH = 8 };

/* A real tensor, so a constant of the graph. */
static tn_tensor *weights(tn_scope *s, tn_dims shape) {
    float values[2 * WIDTH * WIDTH];
    for (int i = 0; i < 2 * WIDTH * WIDTH; i++) values[i] = sinf((float)(i * i + shape.rank));
    return tn_from_data(s, values, TN_F32, shape);
}

static tn_tensor *gelu_like(tn_scope *s, tn_tensor *x, int spelling) {
    tn_tensor *gate = PLUS(tn_erf(s, tn_div(s, x, NUMBER(M_SQRT2))), 1);
    tn_tensor *cubic = tn_add(s, x, TIMES(tn_pow(s, x, NUMBER(3)), 0.044715));
    tn_tensor *factored =
        tn_mul(s, TIMES(x, 0.7978845608), PLUS(tn_mul(s, TIMES(x, 0.044715), x), 1));
    switch (spelling) {
    case 0: return TIMES(tn_mul(s, x, gate), 0.5);
    case 1: return tn_mul(s, TIMES(gate, 0.5), x);
    case 2: return tn_mul(s, TIMES(x, 0.5), PLUS(tn_tanh(s, TIMES(cubic, sqrt(2 / M_PI))), 1));
    case 3: return tn_mul(s, x, PLUS(TIMES(tn_tanh(s, factored), 0.5), 0.5));
    case 4: return TIMES(tn_mul(s, x, gate), 0.501);
    case 5: return TIMES(tn_mul(s, tn_abs(s, x), gate), 0.5);
    case 6: return tn_mul(s, TIMES(x, 0.5), PLUS(tn_erf(s, x), 1));
    case 8: return tn_mul(s, TIMES(x, 0.5), PLUS(tn_erf(s, TIMES(tn_neg(s, x), -M_SQRT1_2)), 1));
    case 9: return tn_mul(s, x, tn_tanh(s, tn_softplus(s, x, 1, 20)));
    case 10: return tn_mul(s, x, tn_tanh(s, tn_softplus(s, x, 1, 0.5)));
    default: return tn_mul(s, tn_sigmoid(s, x), x);
    }
}

static tn_tensor *norm_like(tn_scope *s, tn_tensor *x, int spelling) {
    tn_dims dims = spelling == 3 ? TN_DIMS(1) : TN_DIMS(-1);
    tn_tensor *d = spelling == 4 ? x : tn_sub(s, x, tn_mean(s, x, dims, true));
    tn_tensor *square = spelling == 1 ? tn_mul(s, d, d) : tn_pow(s, d, NUMBER(2));
    tn_tensor *spread = PLUS(tn_mean(s, square, dims, true), 0.25);
    tn_tensor *n =
        spelling == 1 ? tn_mul(s, tn_rsqrt(s, spread), d) : tn_div(s, d, tn_sqrt(s, spread));
    tn_tensor *w = weights(s, spelling == 2 ? TN_DIMS(2, 1, WIDTH) : TN_DIMS(WIDTH));
    return tn_add(s, tn_mul(s, w, n), tn_neg(s, w));
}

/* The third takes its maximum along another dimension, and the fourth divides other powers. */
static tn_tensor *softmax_like(tn_scope *s, tn_tensor *x, int spelling) {
    tn_tensor *d = tn_sub(s, x, tn_amax(s, x, TN_DIMS(spelling == 2 ? 1 : 2), true));
    tn_tensor *powers = tn_exp(s, d), *total = tn_sum(s, powers, TN_DIMS(-1), true);
    if (spelling == 1) return tn_sub(s, d, tn_log(s, total));
    return tn_div(s, spelling == 3 ? tn_exp(s, x) : powers, total);
}

/* TensorFlow and Keras take the weight into the root first. The last has the mean's sign wrong. */
static tn_tensor *keras_norm_like(tn_scope *s, tn_tensor *x, int spelling) {
    tn_tensor *mean = tn_mean(s, x, TN_DIMS(-1), true), *d = tn_sub(s, x, mean);
    tn_tensor *spread = PLUS(tn_mean(s, tn_mul(s, d, d), TN_DIMS(-1), true), 0.25);
    tn_tensor *factor = tn_mul(s, tn_rsqrt(s, spread), weights(s, TN_DIMS(1, 1, WIDTH)));
    tn_tensor *bias = weights(s, TN_DIMS(WIDTH));
    if (spelling == 0) return tn_add(s, tn_mul(s, d, factor), bias);
    tn_tensor *shift = tn_mul(s, spelling == 2 ? tn_neg(s, mean) : mean, factor);
    return tn_add(s, tn_mul(s, x, factor),
                  spelling == 1 ? tn_sub(s, bias, shift) : tn_add(s, shift, bias));
}

static tn_tensor *einsum_attention(tn_scope *s, tn_tensor *x, int spelling) {
    tn_tensor *key = tn_sin(s, x);
    tn_tensor *scores = spelling ? tn_einsum(s, "bse,ble->bls", (tn_tensor *[]){key, x}, 2)
                                 : tn_einsum(s, "ble,bse->bls", (tn_tensor *[]){x, key}, 2);
    return tn_einsum(s, "bls,bsv->lbv", (tn_tensor *[]){tn_softmax(s, scores, 2), key}, 2);
}

static tn_tensor *attention_like(tn_scope *s, tn_tensor *x, int spelling) {
    tn_tensor *key = tn_transpose(s, tn_sin(s, x), 1, 2), *mask = tn_slice(s, key, 1, 0, 1, 1);
    tn_tensor *scores = spelling == 1 ? tn_matmul(s, TIMES(x, 0.5), TIMES(key, 0.7))
                                      : tn_div(s, tn_matmul(s, x, key), NUMBER(3));
    if (spelling >= 2)
        scores =
            tn_where(s, tn_gt(s, mask, NUMBER(0)), scores, NUMBER(spelling == 3 ? -1 : -FLT_MAX));
    scores = tn_add(s, mask, scores);
    return tn_matmul(s, tn_softmax(s, scores, spelling == 4 ? 1 : 2), tn_cos(s, x));
}

/* The third has a weight for each group, and the fourth comes back in another shape. */
static tn_tensor *group_norm_like(tn_scope *s, tn_tensor *x, int spelling) {
    x = tn_transpose(s, x, 1, 2);
    tn_tensor *sizes = tn_ints(s, (int64_t[]){2, 4, -1}, 3), *scale = weights(s, TN_DIMS(WIDTH, 1));
    tn_tensor *y = tn_apply(s, "reshape", (tn_tensor *[]){x, sizes}, 2, NULL, 0);
    y = tn_apply(s, "group_norm",
                 (tn_tensor *[]){y, spelling == 2 ? weights(s, TN_DIMS(4)) : TN_NONE}, 2,
                 (tn_attr[]){tn_attr_int("groups", 0)}, 1);
    sizes = spelling == 3 ? tn_ints(s, (int64_t[]){2, -1, WIDTH}, 3) : tn_shape_tensor(s, x);
    y = tn_apply(s, "reshape", (tn_tensor *[]){y, sizes}, 2, NULL, 0);
    return spelling == 1 ? tn_add(s, tn_mul(s, y, scale), scale) : y;
}

static tn_tensor *selection_like(tn_scope *s, tn_tensor *x, int dim) {
    tn_attr attrs[] = {tn_attr_int("dim", dim), tn_attr_int("wrap", 1)};
    return tn_apply(s, "index_select", (tn_tensor *[]){x, tn_scalar(s, -2, TN_I64)}, 2, attrs, 2);
}

/* Windows overlap. The second masks by another tensor, and the third has pooled other windows. */
static tn_tensor *pooled_gradient_like(tn_scope *s, tn_tensor *x, int spelling) {
    const int64_t sizes[] = {2, 3};
    const tn_attr window[] = {tn_attr_ints("kernel", sizes, 1),
                              tn_attr_ints("stride", sizes + 1, 1)};
    const tn_attr wide[] = {tn_attr_ints("kernel", sizes + 1, 1), tn_attr_ints("stride", sizes, 1)};
    tn_tensor *y = tn_relu(s, PLUS(x, -1));
    tn_tensor *g = tn_cos(s, tn_apply(s, "max_pool", &y, 1, spelling == 2 ? window : wide, 2));
    g = tn_apply(s, "max_pool_backward", (tn_tensor *[]){y, g}, 2, wide, 2);
    return tn_apply(s, "relu_backward", (tn_tensor *[]){g, spelling == 1 ? x : y}, 2, NULL, 0);
}

static void test_pooled_gradients(tn_scope *s) {
    for (int spelling = 0; spelling < 3; spelling++) {
        tn_scope *r = tn_record(s);
        tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(2, TN_UNKNOWN, WIDTH), 0);
        tn_plan *plan = tn_plan_new(s, graph_of(s, r, pooled_gradient_like(r, x, spelling)), NULL);
        const tn_graph *graph = tn_plan_graph(plan);
        const bool is_early =
            tn_match_producer(graph, tn_graph_output(graph, 0)->index, "max_pool_backward");
        tap_int(is_early, spelling == 0, "a ReLU's gradient is masked by its own pool alone (%d)",
                spelling);
        x = TIMES(weights(s, TN_DIMS(2, 5, WIDTH)), 2);
        tap_ok(
            tn_allclose(s, run_one(s, plan, x), pooled_gradient_like(s, x, spelling), 0, 0, false),
            "and gives what its own nodes give");
    }
}

int main(void) {
    static const char attention[] = "scaled_dot_product_attention";
    static const char masked[] = "masked_scaled_dot_product_attention";
    static const struct {
        tn_tensor *(*record)(tn_scope *s, tn_tensor *x, int spelling);
        int spelling, expected;
        const char *op, *name;
    } cases[] = {
        {gelu_like, 0, 1, "gelu", "GELU halved last"},
        {gelu_like, 1, 1, "gelu", "GELU with its gate halved"},
        {gelu_like, 2, 1, "gelu", "GELU by tanh and a power"},
        {gelu_like, 3, 1, "gelu", "GELU by tanh, factored"},
        {gelu_like, 4, 0, "gelu", "a near miss of GELU's factor"},
        {gelu_like, 5, 0, "gelu", "GELU's gate on another value"},
        {gelu_like, 6, 0, "gelu", "GELU without its square root"},
        {gelu_like, 7, 1, "silu", "SiLU"},
        {gelu_like, 8, 1, "gelu", "GELU with its argument negated twice"},
        {gelu_like, 9, 1, "mish", "Mish"},
        {gelu_like, 10, 0, "mish", "Mish with a low threshold"},
        {norm_like, 0, 1, "layer_norm", "layer norm by division"},
        {norm_like, 1, 1, "layer_norm", "layer norm by rsqrt"},
        {norm_like, 2, 1, "layer_norm", "layer norm with a weight for each batch"},
        {norm_like, 3, 0, "layer_norm", "a norm over a middle dimension"},
        {norm_like, 4, 1, "rms_norm", "RMS norm"},
        {keras_norm_like, 0, 1, "layer_norm", "layer norm with its weight in the root"},
        {keras_norm_like, 1, 1, "layer_norm", "layer norm with its mean in the bias"},
        {keras_norm_like, 2, 1, "layer_norm", "layer norm with its mean negated"},
        {keras_norm_like, 3, 0, "layer_norm", "a norm that adds its mean"},
        {softmax_like, 0, 1, "softmax", "softmax"},
        {softmax_like, 1, 1, "log_softmax", "the logarithm of softmax"},
        {softmax_like, 2, 0, "softmax", "a shift that differs along the sum"},
        {softmax_like, 3, 0, "softmax", "powers that are not those of the sum"},
        {group_norm_like, 0, 0, "reshape", "the reshaping of group norm"},
        {group_norm_like, 1, 0, "mul", "the weight of group norm"},
        {group_norm_like, 2, 2, "reshape", "the reshaping of a norm with a weight for each group"},
        {group_norm_like, 3, 2, "reshape", "a reshaping of a norm that is not undone"},
        {selection_like, 2, 1, "select", "one constant index"},
        {selection_like, 1, 0, "select", "one that may be out of range"},
        {einsum_attention, 0, 1, attention, "attention by einsum"},
        {einsum_attention, 1, 1, attention, "attention by einsum with the key first"},
        {attention_like, 0, 1, masked, "attention with scaled scores"},
        {attention_like, 1, 1, masked, "attention with scaled query and key"},
        {attention_like, 2, 1, masked, "attention with a chosen and an added mask"},
        {attention_like, 3, 1, masked, "scores replaced by an ordinary number"},
        {attention_like, 4, 0, masked, "a softmax over the queries"},
    };
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_backends(s, "reference");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tn_scope *r = tn_record(s);
        tn_tensor *x = tn_input(r, "x", TN_F32, TN_DIMS(2, TN_UNKNOWN, WIDTH), 0);
        tn_plan *plan =
            tn_plan_new(s, graph_of(s, r, cases[i].record(r, x, cases[i].spelling)), NULL);
        tap_int(count_nodes(plan, cases[i].op), cases[i].expected, "%s leaves %d of %s",
                cases[i].name, cases[i].expected, cases[i].op);
        x = TIMES(weights(s, TN_DIMS(2, 5, WIDTH)), 2);
        tap_ok(tn_allclose(s, run_one(s, plan, x), cases[i].record(s, x, cases[i].spelling), 1e-5,
                           1e-6, false),
               "and gives what its own nodes give");
        if (tn_scope_status(s) != TN_OK) tap_note("%s", tn_scope_message(s));
        tn_scope_reset(s);
    }
    test_pooled_gradients(s);
    tn_scope_free(s);
    return tap_done();
}
