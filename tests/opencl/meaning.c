/* What a backend fuses gives what the plain calls give on `reference`, with NaNs and infinities in
 * the same places. The argument is the backend, by default opencl. */
#include <math.h>
#include <stdio.h>

#include "tests/core/plans.h"
#include "tests/opencl/support.h"

enum { SEEDS = 60 };

static uint32_t state;

static int below(int count) {
    state = state * 1664525 + 1013904223;
    return (int)(state >> 12) % count;
}

/* Small integers, whose sums are exact in any order, and now and then a value from `rare`. */
static tn_tensor *draw(tn_scope *s, tn_dtype dtype, tn_dims shape, int rare_count) {
    static const double rare[] = {NAN, INFINITY, -INFINITY, 1024, -1024, 40000};
    tn_tensor *host = tn_empty_host(s, TN_F64, shape);
    double *values = tn_data_ptr(host);
    int count = (int)tn_numel(host);
    for (int i = 0; i < count; i++) values[i] = below(5) - 2;
    for (int i = below(rare_count + 1); i > 0; i--) values[below(count)] = rare[below(6)];
    return tn_to(s, host, dtype, "cpu");
}

static tn_tensor *activation(tn_scope *s, tn_tensor *x) {
    switch (below(6)) {
    case 0: return tn_relu(s, x);
    case 1: return tn_clamp(s, x, tn_int(s, -1), tn_int(s, 6));
    case 2: return tn_mul(s, x, tn_sigmoid(s, x));
    case 3: return tn_hardswish(s, x);
    case 4: return tn_gelu(s, x, below(2));
    default: return x;
    }
}

/* Weights are made in `host`, so that they are constants of a recording. */
typedef tn_tensor *network(tn_scope *s, tn_scope *host, tn_tensor *x);

static tn_tensor *finish_layer(tn_scope *s, tn_scope *host, tn_tensor *y) {
    tn_tensor *residual = draw(host, tn_dtype_of(y), tn_shape(y), 3);
    return below(2) ? activation(s, tn_add(s, y, residual)) : tn_add(s, activation(s, y), residual);
}

static tn_tensor *linear(tn_scope *s, tn_scope *host, tn_tensor *x) {
    tn_dtype dtype = tn_dtype_of(x);
    int64_t columns = below(2) ? 2 : 24;
    tn_tensor *weight = draw(host, dtype, TN_DIMS(columns, tn_size(x, -1)), 2);
    return finish_layer(s, host, tn_linear(s, x, weight, draw(host, dtype, TN_DIMS(columns), 0)));
}

static tn_tensor *convolution(tn_scope *s, tn_scope *host, tn_tensor *x) {
    int64_t channels = tn_size(x, 1), groups = below(3) ? 1 : channels, taps = below(3) + 1;
    int64_t stride = below(2) + 1, padding = below(2);
    tn_tensor *weight = draw(host, tn_dtype_of(x), TN_DIMS(8, channels / groups, taps, taps), 1);
    return finish_layer(s, host,
                        tn_conv2d(s, x, weight, TN_NONE, TN_DIMS(stride, stride),
                                  TN_DIMS(padding, padding), TN_DIMS(1, 1), groups));
}

/* Every other weight is computed, so that no plan can look at it beforehand. */
static tn_tensor *transposed_convolution(tn_scope *s, tn_scope *host, tn_tensor *x) {
    int64_t taps = below(3) + 2, stride = below(3) + 1, padding = below(2);
    if (below(2)) x = tn_repeat(s, x, TN_DIMS(1, 2, 1, 1));
    int64_t channels = tn_size(x, 1), groups = below(3) ? 1 : channels;
    tn_dims shape = TN_DIMS(channels, groups == 1 ? 3 : 1, taps, taps);
    tn_tensor *weight = draw(host, tn_dtype_of(x), shape, 2);
    tn_tensor *first = tn_narrow(s, tn_flatten(s, x, 0, -1), 0, 0, 1);
    if (below(2)) weight = tn_where(s, tn_eq(s, first, first), weight, tn_int(s, 1));
    return tn_conv_transpose2d(s, x, weight, TN_NONE, TN_DIMS(stride, stride),
                               TN_DIMS(padding, padding), TN_DIMS(0, 0), groups, TN_DIMS(1, 1));
}

/* Each step is correctly rounded, so no difference may arise, and a later step would show one. */
static tn_tensor *chain(tn_scope *s, tn_scope *host, tn_tensor *x) {
    tn_tensor *y = x, *other = draw(host, tn_dtype_of(x), tn_shape(x), 20);
    for (int i = 0; i < 6; i++) {
        switch (below(7)) {
        case 0: y = tn_mul(s, y, y); break;
        case 1: y = tn_add(s, y, other); break;
        case 2: y = tn_sub(s, tn_add(s, y, tn_int(s, 4096)), tn_int(s, 4096)); break;
        case 3: y = tn_mul(s, y, tn_float(s, 0x1p-13)); break;
        case 4: y = tn_where(s, tn_gt(s, y, x), other, y); break;
        case 5: y = tn_mul(s, y, tn_float(s, 0.1)); break;
        default: y = tn_maximum(s, y, other);
        }
    }
    return y;
}

static bool agrees(const char *backend, network *build, tn_dtype dtype, uint32_t seed) {
    tn_scope *host = scope_on("cpu"), *s = tn_scope_new(NULL);
    tn_scope_set_backends(host, "reference");
    tn_scope_set_backends(s, backend);
    state = seed;
    tn_tensor *x = draw(host, dtype, TN_DIMS(2, 4, 7, 16), 8);
    uint32_t start = state;
    tn_tensor *expected = build(host, host, x);

    state = start;
    tn_scope *r = tn_record(s);
    tn_tensor *y = build(r, host, tn_input(r, "x", dtype, tn_shape(x), 0));
    y = tn_to(s, run_one(s, tn_plan_new(s, graph_of(s, r, y), NULL), x), dtype, "cpu");
    double tolerance = dtype == TN_F32 ? 1e-5 : dtype == TN_F16 ? 0x1p-8 : 0x1p-5;
    if (build == chain) tolerance = 0;
    bool same = y && tn_allclose(host, y, expected, tolerance, tolerance, true);
    if (!same) tap_note("seed %u differs %s%s", seed, tn_scope_message(s), tn_scope_message(host));
    tn_scope_free(s);
    tn_scope_free(host);
    return same;
}

int main(int count, char **words) {
    static const tn_dtype dtypes[] = {TN_F32, TN_F16, TN_BF16};
    static const struct {
        const char *name;
        network *build;
    } networks[] = {{"linear layers", linear},
                    {"convolutions", convolution},
                    {"transposed convolutions", transposed_convolution},
                    {"elementwise chains", chain}};
    if (count == 1) require_opencl();
    for (size_t n = 0; n < sizeof networks / sizeof *networks; n++)
        for (size_t d = 0; d < sizeof dtypes / sizeof *dtypes; d++) {
            bool all = true;
            for (uint32_t seed = 1; seed <= SEEDS; seed++)
                all &= agrees(count > 1 ? words[1] : "opencl", networks[n].build, dtypes[d], seed);
            tap_ok(all, "%s in %s keep their meaning", networks[n].name, tn_dtype_name(dtypes[d]));
        }
    return tap_done();
}
