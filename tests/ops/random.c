/* The random generator: its published test vector, its stream, and its distributions. */
#include <math.h>

#include "tests/tap.h"

enum { DRAWS = 20000 };

/* A mean of DRAWS values with a deviation of 1 is this near its expectation, by five deviations. */
#define NEAR (5 / sqrt(DRAWS))

static double mean_of(tn_scope *s, tn_tensor *x) {
    return tn_item_as_double(s, tn_mean(s, tn_to(s, x, TN_F64, NULL), TN_DIMS(), false));
}

static double share_of(tn_scope *s, tn_tensor *x, int64_t value) {
    return mean_of(s, tn_eq(s, x, tn_int(s, value)));
}

static double largest(tn_scope *s, tn_tensor *x) { return tn_item_as_double(s, tn_max(s, x)); }
static double smallest(tn_scope *s, tn_tensor *x) { return tn_item_as_double(s, tn_min(s, x)); }

static void stream(tn_scope *s) {
    /* Random123's known answer for a zero key and counter starts 6627e8d5 e169c58d. */
    tn_manual_seed(s, 0);
    double expected = (double)(UINT64_C(0xe169c58d6627e8d5) >> 11) * 0x1p-53;
    tap_tensor(s, tn_rand(s, TN_F64, TN_DIMS()), TN_DIMS(), &expected, 0,
               "the generator is Philox4x32-10");

    tn_manual_seed(s, 7);
    tn_tensor *whole = tn_randn(s, TN_F32, TN_DIMS(10));
    tn_manual_seed(s, 7);
    tn_tensor *parts[2] = {tn_randn(s, TN_F32, TN_DIMS(4))};
    parts[1] = tn_keep(s, tn_randn(tn_scope_new(s), TN_F32, TN_DIMS(6)));
    tap_ok(tn_equal(s, whole, tn_cat(s, parts, 2, 0)), "later calls and children go on from there");
    tn_manual_seed(s, 8);
    tap_ok(!tn_equal(s, whole, tn_randn(s, TN_F32, TN_DIMS(10))), "another seed, other numbers");

    tn_manual_seed(s, 9);
    whole = tn_rand(s, TN_F32, TN_DIMS(DRAWS));
    const tn_backend_info *backend;
    for (int i = 0; (backend = tn_backend_at(i)); i++) {
        if (backend->problem) continue;
        tn_scope *other = tn_scope_new(s);
        tn_scope_set_backends(other, backend->name);
        tn_scope_set_threads(other, 3);
        tn_manual_seed(other, 9);
        tn_tensor *again = tn_to(other, tn_rand(other, TN_F32, TN_DIMS(DRAWS)), TN_F32, "cpu");
        tap_ok(tn_equal(other, whole, again), "%s gives the same numbers", backend->name);
    }
}

static void recorded(tn_scope *s) {
    tn_scope *recording = tn_record(s);
    tn_tensor *x = tn_input(recording, "x", TN_F32, TN_DIMS(TN_UNKNOWN), 0);
    tn_output(recording, "sized", tn_rand_like(recording, x, TN_DTYPE_DEFAULT, NULL));
    tn_output(recording, "fixed", tn_rand(recording, TN_F32, TN_DIMS(3)));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, recording), NULL);
    tn_tensor *input = tn_zeros(s, TN_F32, TN_DIMS(5)), *first[2], *second[2];
    tn_plan_run(s, plan, &input, 1, first, 2);
    tn_plan_run(s, plan, &input, 1, second, 2);
    tap_ok(tn_numel(first[0]) == 5 && !tn_equal(s, first[0], second[0]) &&
               !tn_equal(s, first[1], second[1]),
           "a plan draws afresh in each run");
    tap_succeeded(s, "and runs without an error");
}

static void distributions(tn_scope *s) {
    tn_manual_seed(s, 1);
    for (tn_dtype dtype = TN_F16; dtype <= TN_F64; dtype++) {
        tn_tensor *x = tn_rand(s, dtype, TN_DIMS(DRAWS));
        tap_ok(smallest(s, x) >= 0 && largest(s, x) < 1 && fabs(mean_of(s, x) - 0.5) < NEAR / 3,
               "rand in %s is even over [0, 1)", tn_dtype_name(dtype));
    }
    tn_tensor *x = tn_randn(s, TN_DTYPE_DEFAULT, TN_DIMS(DRAWS));
    double within_one = mean_of(s, tn_lt(s, tn_abs(s, x), tn_int(s, 1)));
    tap_ok(fabs(mean_of(s, x)) < NEAR && fabs(mean_of(s, tn_square(s, x)) - 1) < 1.5 * NEAR &&
               fabs(within_one - erf(sqrt(0.5))) < NEAR / 2,
           "randn is standard normal");
    tn_normal_(s, x, 10, 0.5);
    tap_ok(fabs(mean_of(s, x) - 10) < NEAR / 2, "normal_ moves the mean");
    x = tn_uniform_(s, tn_empty(s, TN_BF16, TN_DIMS(DRAWS)), 2, 3);
    tap_ok(smallest(s, x) == 2 && largest(s, x) == 3 - 0x1p-6,
           "uniform_ never rounds up to its end");

    x = tn_randint(s, -2, 2, TN_DTYPE_DEFAULT, TN_DIMS(DRAWS));
    tap_ok(tn_dtype_of(x) == TN_I64 && smallest(s, x) == -2 && largest(s, x) == 1 &&
               fabs(share_of(s, x, 0) - 0.25) < NEAR / 2,
           "randint is even over [low, high)");
    x = tn_randint_like(s, x, 0, 256, TN_U8, "cpu");
    tap_ok(tn_dtype_of(x) == TN_U8 && largest(s, x) == 255, "randint_like takes another dtype");

    x = tn_randperm(s, 100, TN_DTYPE_DEFAULT);
    tn_tensor *counting = tn_arange(s, 0, 100, 1, TN_I64);
    tap_ok(!tn_equal(s, x, counting) && tn_equal(s, tn_sort(s, x, 0, false, NULL), counting),
           "randperm shuffles");
}

static void multinomial(tn_scope *s) {
    tn_tensor *weights = tn_from_data(s, (float[]){0, 1, 0, 3, 4, 0, 0}, TN_F32, TN_DIMS(7));
    tn_tensor *rows = tn_expand(s, weights, TN_DIMS(DRAWS, 7));
    tn_tensor *draws[] = {tn_multinomial(s, weights, DRAWS, true), tn_multinomial(s, rows, 1, true),
                          tn_multinomial(s, rows, 1, false)};
    for (int i = 0; i < 3; i++) {
        double shares[] = {share_of(s, draws[i], 1), share_of(s, draws[i], 3),
                           share_of(s, draws[i], 4)};
        tap_ok(fabs(shares[0] - 0.125) < NEAR / 2 && fabs(shares[1] - 0.375) < NEAR / 2 &&
                   fabs(shares[0] + shares[1] + shares[2] - 1) < 1e-9,
               "multinomial follows the weights, and never draws one of 0 (form %d)", i);
    }
    tap_tensor(s, tn_sort(s, tn_multinomial(s, weights, 3, false), 0, false, NULL), TN_DIMS(3),
               VALUES(1, 3, 4), 0, "without replacement it draws each class once");

    tn_multinomial(s, weights, 8, false);
    tap_failed(s, TN_ERROR_ARGUMENT, "without replacement", "too many draws are refused");
    tn_multinomial(s, tn_neg(s, weights), 1, true);
    tap_failed(s, TN_ERROR_ARGUMENT, "negative", "negative weights are refused");
    tn_multinomial(s, tn_zeros(s, TN_F32, TN_DIMS(2, 2)), 1, true);
    tap_failed(s, TN_ERROR_ARGUMENT, "all 0", "weights of 0 alone are refused");

    tn_scope *r = tn_record(s);
    tn_output(r, "y", tn_multinomial(r, tn_input(r, "x", TN_F32, TN_DIMS(TN_UNKNOWN), 0), 1, true));
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, r), NULL);
    tn_tensor *sure = tn_slice(s, weights, 0, 0, 3, 1), *negative = tn_neg(s, sure), *drawn;
    tn_plan_run(s, plan, &sure, 1, &drawn, 1);
    tap_tensor(s, drawn, TN_DIMS(1), VALUES(1), 0, "a plan draws by the weights of each run");
    tn_plan_run(s, plan, &negative, 1, &drawn, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "negative", "and refuses bad ones too");
}

static void refusals(tn_scope *s) {
    tn_rand(s, TN_I32, TN_DIMS(2));
    tap_failed(s, TN_ERROR_DTYPE, "i32", "rand refuses integers");
    tn_randn(s, TN_F32, TN_DIMS(2, -1));
    tap_failed(s, TN_ERROR_SHAPE, "negative", "randn refuses a negative size");
    tn_randint(s, 3, 3, TN_I64, TN_DIMS(2));
    tap_failed(s, TN_ERROR_ARGUMENT, "empty", "randint refuses an empty range");
    tn_randint(s, 0, 257, TN_U8, TN_DIMS(2));
    tap_failed(s, TN_ERROR_ARGUMENT, "does not fit in u8", "randint refuses too wide a range");
    tn_randperm(s, 300, TN_I8);
    tap_failed(s, TN_ERROR_ARGUMENT, "does not fit in i8", "randperm refuses too small a dtype");
    tn_rand_like(s, tn_ones(s, TN_F32, TN_DIMS(2)), TN_F32, "nowhere");
    tap_failed(s, TN_ERROR_DEVICE, "nowhere", "rand_like refuses an unknown device");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    stream(s);
    recorded(s);
    distributions(s);
    multinomial(s);
    refusals(s);
    tn_scope_free(s);
    return tap_done();
}
