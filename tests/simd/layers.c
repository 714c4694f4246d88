/* Products, attention and elementwise chains in plans, at sizes that cross every kind of block. */
#include "tests/simd/networks.h"

#include <float.h>
#include <math.h>

#define NETWORK(name) static tn_tensor *name(tn_scope *s, tn_tensor *x, const void *variant)

static int64_t number(const void *variant) { return *(const int *)variant; }

NETWORK(dense) {
    tn_tensor *weight = weights(s, TN_DIMS(tn_size(x, -1), number(variant)));
    tn_tensor *product = CALL("matmul", x, weight);
    return CALL("gelu", CALL("add", weights(s, TN_DIMS(number(variant))), product));
}

/* A PReLU and a softsign after a product or a convolution, and then a residual. */
NETWORK(chained) {
    const int64_t channels = tn_size(x, 1);
    tn_tensor *y = number(variant)
                       ? tn_apply(s, "convolution",
                                  OPERANDS(x, weights(s, TN_DIMS(channels, channels, 3, 3)),
                                           TN_NONE, tn_ints(s, (const int64_t[]){1, 1, 1, 1}, 4)),
                                  NULL, 0)
                       : CALL("linear", x, weights(s, TN_DIMS(channels, channels)));
    y = tn_prelu(s, y, weights(s, TN_DIMS(channels)));
    y = tn_div(s, y, tn_add(s, tn_abs(s, y), tn_float(s, 30)));
    return tn_add(s, y, x);
}

NETWORK(feed_forward) {
    tn_tensor *hidden = dense(s, x, variant);
    tn_tensor *weight = weights(s, TN_DIMS(tn_size(x, -1), number(variant)));
    tn_tensor *y =
        CALL("add", CALL("linear", hidden, weight, weights(s, TN_DIMS(tn_size(x, -1)))), x);
    return CALL("layer_norm", y, weights(s, TN_DIMS(tn_size(x, -1))));
}

/* Both sides come from the input: `variant` rows times all of it, transposed or not. */
NETWORK(rows_by_transpose) {
    return CALL("matmul", tn_slice(s, x, -2, 0, number(variant), 1), tn_transpose(s, x, -1, -2));
}

NETWORK(columns_by_matrix) {
    tn_tensor *columns = tn_slice(s, x, -1, 0, number(variant), 1);
    return CALL("relu", CALL("matmul", tn_transpose(s, columns, -1, -2), x));
}

NETWORK(matrix_by_vector) {
    tn_tensor *matrix = number(variant) ? tn_transpose(s, x, 0, 1) : x;
    return CALL("matmul", matrix, tn_select(s, matrix, 0, 1));
}

NETWORK(stack) {
    for (int i = 0; i < number(variant); i++) {
        x = CALL("linear", x, constant(s, TN_F32, TN_DIMS(1001 - i, tn_size(x, -1)), -0.05, 0.05));
    }
    return x;
}

NETWORK(row_residual) {
    tn_tensor *y = CALL("matmul", x, weights(s, TN_DIMS(tn_size(x, -1), tn_size(x, -1))));
    return CALL("tanh", CALL("add", y, tn_slice(s, x, 0, 0, number(variant), 1)));
}

NETWORK(infinite_scale) {
    tn_tensor *y = CALL("matmul", x, weights(s, TN_DIMS(tn_size(x, -1), number(variant))));
    return CALL("mul", y, tn_float(s, INFINITY));
}

static tn_tensor *heads_of(tn_scope *s, tn_tensor *x) {
    const int64_t width = tn_size(x, -1);
    tn_tensor *y = CALL("matmul", x, constant(s, TN_F32, TN_DIMS(width, width), -0.2, 0.2));
    return tn_transpose(s, tn_view(s, y, TN_DIMS(tn_size(x, 0), tn_size(x, 1), 2, -1)), 1, 2);
}

enum { PLAIN, CAUSAL, FLAGS, PADDING, ONE_QUERY };

NETWORK(attention) {
    const int64_t kind = number(variant), length = tn_size(x, 1);
    tn_tensor *query = heads_of(s, x), *key = heads_of(s, x), *value = heads_of(s, x);
    tn_tensor *mask = TN_NONE;
    if (kind == FLAGS) mask = constant(s, TN_BOOL, TN_DIMS(length, length), 0, 1.05);
    if (kind == PADDING) mask = constant(s, TN_F32, TN_DIMS(tn_size(x, 0), 1, 1, length), -9, 0);
    if (kind == ONE_QUERY) query = tn_slice(s, query, 2, 0, 1, 1);
    tn_tensor *y = tn_apply(s, "scaled_dot_product_attention", OPERANDS(query, key, value, mask),
                            SETTINGS(tn_attr_int("is_causal", kind == CAUSAL)));
    return tn_reshape(s, tn_transpose(s, y, 1, 2), TN_DIMS(tn_size(x, 0), -1, tn_size(x, 2)));
}

NETWORK(chain) {
    tn_tensor *y = number(variant) ? tn_transpose(s, x, 0, 1) : x;
    tn_tensor *cube = CALL("pow", y, tn_float(s, 3));
    tn_tensor *inner = CALL("exp", CALL("sub", cube, tn_slice(s, y, 0, 0, 1, 1)));
    return CALL("div", CALL("maximum", inner, y), CALL("add", inner, tn_float(s, 2)));
}

NETWORK(long_chain) {
    for (int i = 0; i < number(variant); i++) {
        x = CALL("tanh", CALL("add", x, weights(s, TN_DIMS(tn_size(x, -1)))));
    }
    return x;
}

NETWORK(sums) {
    const int64_t dim = number(variant);
    return tn_apply(s, "sum", OPERANDS(x), SETTINGS(tn_attr_ints("dims", &dim, dim >= 0)));
}

NETWORK(softmax) {
    return tn_apply(s, "softmax", OPERANDS(x), SETTINGS(tn_attr_int("dim", number(variant))));
}

/* Rounding makes ties, and the root makes NaNs. */
NETWORK(best_places) {
    const int64_t k = 100;
    tn_tensor *y = CALL(
        "sqrt", CALL("add", CALL("floor", CALL("mul", x, tn_float(s, 3000))), tn_float(s, 2999)));
    tn_tensor *outputs[2];
    tn_call(s, tn_op_find("topk"), OPERANDS(y, tn_ints(s, &k, 1)),
            SETTINGS(tn_attr_int("largest", number(variant))), outputs, 2);
    return outputs[1];
}

static void check(network *build, int variant, tn_dims shape, bool open, int kernels,
                  const char *name) {
    compare_network(&(comparison){build, &variant, shape, open, shape.rank - 1, kernels, 5e-6},
                    name);
}

int main(void) {
    check(dense, 70, TN_DIMS(2, 13, 33), true, 1, "a product, its bias and gelu are one kernel");
    check(dense, 130, TN_DIMS(1, 2100), false, 1, "one row, over several blocks of k");
    check(dense, 20, TN_DIMS(900, 9), false, 1, "many rows of a small product");
    check(dense, 600, TN_DIMS(400, 130), false, 1, "many rows and many panels");
    check(dense, 5, TN_DIMS(17), false, 1, "a vector as the input");
    check(dense, 5, TN_DIMS(3, 0), false, 0, "k = 0 leaves the bias");
    check(feed_forward, 1100, TN_DIMS(1, 19, 40), true, 3, "a feed-forward block is three kernels");
    check(chained, 0, TN_DIMS(50, 300), false, 1, "a chain and a residual join a product");
    check(chained, 1, TN_DIMS(2, 37, 20, 21), false, 1, "and a convolution");
    check(stack, 3, TN_DIMS(1, 300), false, 3, "layers large enough to share their memory");
    check(rows_by_transpose, 3, TN_DIMS(2, 150, 77), false, 1, "a few rows by a transposed matrix");
    check(rows_by_transpose, 50, TN_DIMS(70, 1100), false, 1, "many rows by a transposed matrix");
    check(columns_by_matrix, 2, TN_DIMS(90, 4200), false, 1, "a few rows by a computed matrix");
    check(columns_by_matrix, 30, TN_DIMS(3, 40, 70), false, 1, "a batch of transposed inputs");
    check(matrix_by_vector, 0, TN_DIMS(700, 130), false, 1, "a matrix by a vector");
    check(matrix_by_vector, 1, TN_DIMS(700, 130), false, 1, "a transposed matrix by a vector");
    check(row_residual, 1, TN_DIMS(9, 21), true, 1, "a residual that turns out to be one row");
    check(infinite_scale, 9, TN_DIMS(4, 8), false, 1, "an infinite scale stays out of the weights");
    check(attention, PLAIN, TN_DIMS(2, 70, 48), false, 4, "attention needs no copies of its heads");
    check(attention, CAUSAL, TN_DIMS(1, 131, 20), false, 4, "causal attention");
    check(attention, FLAGS, TN_DIMS(1, 30, 140), false, 4, "attention with rows wholly hidden");
    check(attention, PADDING, TN_DIMS(3, 17, 64), false, 4, "attention with a mask for each batch");
    check(attention, ONE_QUERY, TN_DIMS(1, 99, 160), false, 4, "attention for one query");
    check(chain, 0, TN_DIMS(40, 1100), true, 1, "a tree of elementwise operators is one kernel");
    check(chain, 1, TN_DIMS(37, 5), false, 1, "the same on a transposed input");
    check(long_chain, 9, TN_DIMS(3, 50), false, 2, "a chain too long for one program is cut");
    check(sums, -1, TN_DIMS(300, 1001), false, 1, "a sum of everything, in pieces");
    check(sums, 0, TN_DIMS(300, 2100), false, 1, "a sum down the columns, in pieces");
    check(sums, 1, TN_DIMS(3, 700, 5), false, 1, "a sum along a middle dimension");
    check(softmax, 1, TN_DIMS(9, 5000), false, 1, "softmax of long rows");
    check(softmax, 0, TN_DIMS(70, 600), false, 1, "softmax down the columns");
    check(best_places, 1, TN_DIMS(100000), false, 0, "topk puts NaN first and ties in order");
    check(best_places, 0, TN_DIMS(100000), false, 0, "the smallest k leave NaN out");
    return tap_done();
}
