/* TN_PRECISION_FAST on simd: how close it stays to the reference, and whose setting counts. */
#include <math.h>
#include <stdlib.h>

#include "tests/core/plans.h"
#include "tests/simd/networks.h"

/* Of a layer: filters, their size, stride and padding. A size of 0 means a linear layer. */
static tn_tensor *layer(tn_scope *s, tn_tensor *x, const void *variant) {
    const int64_t *v = variant, pads[] = {v[3], v[3], v[3], v[3]}, stride[] = {v[2], v[2]};
    tn_tensor *bias = weights(s, TN_DIMS(v[0]));
    if (!v[1])
        return CALL("relu", CALL("linear", x, weights(s, TN_DIMS(v[0], tn_size(x, -1))), bias));
    tn_tensor *filters = weights(s, TN_DIMS(v[0], tn_size(x, 1), v[1], v[1]));
    return CALL("gelu", tn_apply(s, "convolution", OPERANDS(x, filters, bias, tn_ints(s, pads, 4)),
                                 SETTINGS(tn_attr_ints("stride", stride, 2))));
}

static void check_layers(void) {
    static const struct {
        const char *name;
        tn_dims shape;
        int64_t variant[4];
    } cases[] = {{"a product of several blocks of k", {3, {2, 11, 4402}}, {70}},
                 {"a wide one, whose last panel is partial", {2, {13, 2306}}, {113}},
                 {"a wide convolution", {4, {1, 260, 9, 9}}, {130, 3, 2, 1}},
                 {"a strided pointwise convolution", {4, {2, 66, 9, 9}}, {65, 1, 2, 0}},
                 {"a padded and strided one", {4, {1, 34, 9, 11}}, {97, 3, 2, 1}},
                 {"Winograd's large tiles", {4, {1, 50, 23, 22}}, {70, 3, 1, 1}},
                 {"and its small ones", {4, {1, 200, 7, 7}}, {130, 3, 1, 1}}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        compare_network(&(comparison){layer, cases[i].variant, cases[i].shape, .tolerance = 0x1p-8},
                        cases[i].name);
    }
}

enum { K = 4096, N = 96 };

/* A row that equals a column reaches the bound on the sums. 1 + 2^-20 needs more than 16 bits. */
static void check_rows(void) {
    static const double sizes[] = {1, 0, 0x1p-130, 0x1p-70, 0x1p100, -3, INFINITY};
    tn_scope *s = tn_scope_new(NULL), *r = tn_record(s);
    tn_tensor *input = tn_input(r, "x", TN_F32, TN_DIMS(-1, K), 0);
    tn_graph *graph = graph_of(s, r, tn_matmul(r, input, tn_full(s, 0.25, TN_F32, TN_DIMS(K, N))));
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        tn_tensor *y = run_one(s, plan, tn_full(s, sizes[i], TN_F32, TN_DIMS(1, K)));
        const double got = tn_item_as_double(s, tn_index(s, y, "0, 0")), sum = sizes[i] * K / 4;
        tap_ok(isfinite(sum) ? fabs(got - sum) <= fabs(sum) / 256 : !isfinite(got),
               "a row of %g sums to %g", sizes[i], sum);
    }

    tn_tensor *x = tn_zeros(s, TN_F32, TN_DIMS(1, K));
    ((float *)tn_data_ptr(x))[0] = 4;
    ((float *)tn_data_ptr(x))[1] = 0x1p-18f;
    const tn_plan_options options = {sizeof options, .precision = TN_PRECISION_EXACT};
    plan = tn_plan_new(s, graph, &options);
    tap_tensor(s, tn_index(s, run_one(s, plan, x), "0, 0"), TN_DIMS(), VALUES(1 + 0x1p-20), 0,
               "a plan's own precision counts, in any scope");
    tap_int(tn_scope_precision(s), TN_PRECISION_FAST, "and leaves the scope's as it was");
    tn_scope_free(s);
}

int main(void) {
    setenv("TENON_PRECISION", "fast", 1);
    setenv("TENON_OPTIONS", "simd.pairs=1", 1);
    check_layers();
    check_rows();
    return tap_done();
}
