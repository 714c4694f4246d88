/* Winograd's inner product on simd: each result is as close to its f64 sum as that sum's own terms
 * allow, whatever the sizes of the other inputs and weights. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/core/plans.h"
#include "tests/simd/networks.h"

enum { M = 23, K = 385, N = 113 };

static uint64_t seed = 1;

/* In (-1, 1). */
static float uniform(void) {
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (float)(((double)(seed >> 40) + 0.5) * 0x1p-23 - 1);
}

typedef float element(int row, int column);

static float dense(int row, int column) { return (void)row, (void)column, uniform(); }

static float rectified(int row, int column) { return fmaxf(dense(row, column), 0); }

static float integer(int row, int column) { return roundf(8 * dense(row, column)); }

/* Inputs in units of all sizes, and the weights that a model would learn for them. */
static float raw_input(int row, int k) { return ldexpf(dense(row, k), k % 41 - 20); }

static float raw_weight(int k, int column) { return ldexpf(dense(k, column), 20 - k % 41); }

static float uneven_columns(int k, int column) {
    return column % 9 == 4 ? 0 : ldexpf(dense(k, column), column - 60);
}

static float dead_inputs(int k, int column) { return k % 5 ? dense(k, column) : 0; }

static float huge_where_dead(int row, int k) { return dense(row, k) * (k % 5 ? 1 : 1e30f); }

static float banded(int k, int column) { return abs(k - 3 * column) < 6 ? dense(k, column) : 0; }

static float decaying(int row, int k) { return ldexpf(dense(row, k), -k / 8); }

/* One kind for each row. */
static float unusual(int row, int k) {
    const float value = dense(row, k);
    switch (row % 12) {
    case 1: return 0;
    case 2: return k == row ? 1e12f : value;
    case 3: return k == 3 * row;
    case 5: return k == row ? INFINITY : value;
    case 6: return k == row ? NAN : value;
    case 7: return value * 1e35f;
    case 9: return value * 1e-33f;
    case 10: return k / 2 == 3 ? -INFINITY : 0;
    default: return value;
    }
}

static float infinite_weight(int k, int column) { return k + column == 9 ? INFINITY : uniform(); }

static tn_tensor *matrix(tn_scope *s, int rows, int columns, element *value) {
    tn_tensor *made = tn_zeros(s, TN_F32, TN_DIMS(rows, columns));
    float *data = tn_data_ptr(made);
    for (int i = 0; i < rows * columns; i++) data[i] = value(i / columns, i % columns);
    return made;
}

/* `epsilons` of the sum of the products' magnitudes. */
static void check_product(element *input, element *weight, double epsilons, const char *name) {
    static float w[K * N];
    tn_scope *s = tn_scope_new(NULL), *r = tn_record(s);
    tn_tensor *x = matrix(s, M, K, input), *weights = matrix(s, K, N, weight);
    memcpy(w, tn_data_ptr(weights), sizeof w);
    tn_tensor *y = tn_matmul(r, tn_input(r, "x", TN_F32, TN_DIMS(M, K), 0), weights);
    y = run_one(s, tn_plan_new(s, graph_of(s, r, y), NULL), x);
    const float *a = tn_data_ptr(x), *got = y ? tn_data_ptr(y) : NULL;
    bool right = got != NULL;
    for (int i = 0; right && i < M * N; i++) {
        double sum = 0, size = 0;
        for (int k = 0; k < K; k++) {
            const double product = (double)a[i / N * K + k] * w[k * N + i % N];
            sum += product;
            size += fabs(product);
        }
        right = isfinite(sum) ? fabs(got[i] - sum) <= epsilons * FLT_EPSILON * size
                              : got[i] == sum || (isnan(sum) && isnan(got[i]));
        if (!right) tap_note("[%d, %d] is %.9g, not %.9g", i / N, i % N, got[i], sum);
    }
    tap_ok(right, "%s", name);
    tn_scope_free(s);
}

/* Of a residual layer: its channels, and whether it is a convolution. */
static tn_tensor *block(tn_scope *s, tn_tensor *x, const void *variant) {
    const int64_t *v = variant;
    tn_tensor *bias = weights(s, TN_DIMS(v[0]));
    if (!v[1])
        return CALL("gelu", CALL("linear", x, weights(s, TN_DIMS(v[0], tn_size(x, -1))), bias));
    tn_tensor *y = CALL("convolution", x, weights(s, TN_DIMS(v[0], v[0], 1, 1)), bias);
    return CALL("relu", CALL("add", y, x));
}

static void check_layers(void) {
    static const struct {
        const char *name;
        tn_dims shape;
        int64_t variant[2];
    } cases[] = {{"several blocks of k", {3, {2, 7, 2201}}, {97}},
                 {"a last panel of two vectors", {2, {17, 300}}, {125}},
                 {"rows that each task converts", {2, {401, 256}}, {128}},
                 {"a pointwise convolution with a residual", {4, {2, 184, 5, 7}}, {184, 1}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        compare_network(&(comparison){block, cases[i].variant, cases[i].shape, .kernels = 1},
                        cases[i].name);
    }
}

int main(void) {
    setenv("TENON_OPTIONS", "simd.pairs=1", 1);
    /* A plain sum's errors add up like a random walk, to some square root of K half epsilons. */
    const double usual = sqrt(K) / 2;
    check_product(dense, dense, usual, "dense operands");
    check_product(rectified, dense, usual, "rectified inputs");
    check_product(integer, integer, 0, "small integers give exact sums");
    check_product(raw_input, raw_weight, usual, "inputs in very different units");
    check_product(dense, uneven_columns, usual, "outputs of very different sizes, and zeros");
    check_product(huge_where_dead, dead_inputs, usual, "huge inputs whose weights are zero");
    check_product(decaying, banded, usual, "a filter bank keeps its quiet bands");
    check_product(unusual, dense, usual, "rows that are zero, one-hot, extreme or not finite");
    check_product(rectified, infinite_weight, usual, "infinite weights");
    check_layers();
    return tap_done();
}
