/* Compiled elementwise kernels against `reference`: each way of reaching an operand, each width of
 * element, several outputs, and many chains in one claim. The sizes are just enough to be compiled.
 *
 *   chains [DEVICE]   by default, opencl */
#include <stdio.h>

#include "tests/opencl/support.h"

enum { MOST_PORTS = 16, LONG = 8211, ROWS = 130, COLUMNS = 64 };

/* A case computes in `s`, which records on the device and is the owner on the host. */
typedef struct trial {
    tn_scope *owner, *s;
    int input_count, output_count;
    tn_tensor *inputs[MOST_PORTS], *outputs[MOST_PORTS];
} trial;

static tn_tensor *data(trial *t, tn_dtype dtype, tn_dims shape) {
    char name[16];
    snprintf(name, sizeof name, "input%d", t->input_count);
    tn_tensor *value = sample(t->owner, t->input_count, dtype, shape);
    t->inputs[t->input_count++] = value;
    return t->s == t->owner ? value : tn_input(t->s, name, dtype, shape, 0);
}

static void give(trial *t, tn_tensor *output) { t->outputs[t->output_count++] = output; }

#define CASE(name) static void name(tn_scope *s, trial *t)
#define DATA(dtype, ...) data(t, dtype, TN_DIMS(__VA_ARGS__))

CASE(bytes) {
    tn_tensor *x = DATA(TN_I8, LONG), *y = DATA(TN_I8, LONG);
    tn_tensor *product = tn_mul(s, tn_mul(s, x, y), y); /* which wraps round */
    give(t, tn_where(s, tn_lt(s, product, x), product, tn_neg(s, y)));
}

CASE(bools) {
    tn_tensor *x = DATA(TN_BOOL, LONG), *y = DATA(TN_I16, LONG);
    give(t, tn_logical_xor(s, x, tn_gt(s, y, tn_int(s, 3))));
}

CASE(integers) {
    tn_tensor *x = DATA(TN_I64, LONG), *y = DATA(TN_I32, LONG);
    y = tn_to(s, tn_add(s, tn_abs(s, y), tn_int(s, 1)), TN_I64, NULL);
    give(t, tn_add(s, tn_remainder(s, x, y), tn_floor_divide(s, x, y)));
}

CASE(bias_and_activation) {
    tn_tensor *x = DATA(TN_F16, ROWS, COLUMNS), *bias = DATA(TN_F16, COLUMNS);
    give(t, tn_gelu(s, tn_add(s, x, bias), false));
}

CASE(gate) {
    tn_tensor *both = DATA(TN_BF16, ROWS, 2 * COLUMNS);
    tn_tensor *x = tn_narrow(s, both, 1, 0, COLUMNS), *y = tn_narrow(s, both, 1, COLUMNS, COLUMNS);
    give(t, tn_mul(s, tn_silu(s, x), y));
}

CASE(planes) {
    tn_tensor *x = DATA(TN_F16, 3, 57, 7, 7), *scale = DATA(TN_F16, 57, 1, 1);
    give(t, tn_hardswish(s, tn_mul(s, x, scale)));
}

CASE(uneven_operands) {
    tn_tensor *x = DATA(TN_F32, ROWS, COLUMNS + 1), *y = DATA(TN_F32, COLUMNS, ROWS);
    tn_tensor *column = DATA(TN_F32, ROWS, 1), *one = DATA(TN_F32, 1);
    x = tn_add(s, tn_narrow(s, x, 1, 1, COLUMNS), tn_transpose(s, y, 0, 1));
    give(t, tn_sub(s, tn_mul(s, x, column), one));
}

CASE(channels_last) {
    tn_tensor *x = DATA(TN_F16, 2, 9, 9, COLUMNS), *scale = DATA(TN_F32, COLUMNS, 1, 1);
    x = tn_to(s, tn_permute(s, x, TN_DIMS(0, 3, 1, 2)), TN_F32, NULL);
    x = tn_to(s, tn_relu(s, tn_mul(s, x, scale)), TN_F16, NULL);
    give(t, tn_amax(s, x, TN_DIMS(0), false));
}

CASE(overflow) {
    tn_tensor *x = tn_mul(s, DATA(TN_F16, LONG), tn_float(s, 200));
    give(t, tn_isinf(s, tn_mul(s, tn_mul(s, x, x), tn_float(s, 0.001))));
}

CASE(several_outputs) {
    tn_tensor *sum = DATA(TN_F32, LONG);
    for (int i = 0; i < 8; i++) sum = tn_add(s, sum, DATA(TN_F32, LONG));
    give(t, sum);
    give(t, tn_gt(s, sum, tn_float(s, 0)));
    give(t, tn_to(s, tn_mul(s, sum, sum), TN_BF16, NULL));
}

CASE(many_chains) {
    static const int64_t sizes[] = {1, 3, 1024, 1027, LONG, 40};
    for (int i = 0; i < 6; i++) {
        tn_tensor *x = DATA(TN_F32, sizes[i] + 1), *y = DATA(TN_F32, sizes[i]);
        x = tn_narrow(s, x, 0, i == 5, sizes[i]); /* the last is not aligned */
        give(t, tn_add(s, tn_mul(s, x, tn_float(s, 0.5)), y));
    }
}

static const struct {
    const char *name;
    void (*compute)(tn_scope *s, trial *t);
    int claims;
    double allowed; /* a rounding of the dtype, where the functions are not exact */
} cases[] = {
    {"bytes, with a tail", bytes, 1, 0},
    {"bools beside wider integers", bools, 1, 0},
    {"divisions of integers, after a cast", integers, 1, 0},
    {"a bias and an activation", bias_and_activation, 1, 0x1p-10},
    {"a gated activation on rows of a wider matrix", gate, 1, 0x1p-7},
    {"a scale for planes of an odd size", planes, 1, 0x1p-10},
    {"misaligned, transposed, repeated and single operands", uneven_operands, 1, 0},
    {"channels last, through two casts", channels_last, 1, 0},
    {"halves that overflow on the way", overflow, 1, 0},
    {"nine inputs and a result that is also used", several_outputs, 2, 0},
    {"chains of many sizes", many_chains, 2, 0},
};

static int claims_of(const tn_plan *plan) {
    int count = 0;
    for (int i = 0; tn_plan_step(plan, i); i++)
        count += tn_plan_step(plan, i)->kind == TN_STEP_CLAIM;
    return count;
}

static void check(const char *device, size_t index) {
    tn_scope *s = scope_on(device), *host = tn_scope_new(NULL);
    tn_scope_set_backends(host, "reference");
    trial expected = {.owner = host, .s = host}, got = {.owner = s, .s = tn_record(s)};
    cases[index].compute(host, &expected);
    cases[index].compute(got.s, &got);
    for (int i = 0; i < got.output_count; i++) {
        char name[24];
        snprintf(name, sizeof name, "output%d", i);
        tn_output(got.s, name, got.outputs[i]);
    }
    tn_plan *plan = tn_plan_new(s, tn_graph_finish(s, got.s), NULL);
    tn_plan_run(s, plan, got.inputs, got.input_count, got.outputs, got.output_count);
    bool agree = true;
    for (int i = 0; i < got.output_count; i++)
        agree &= relative_error(s, got.outputs[i], expected.outputs[i]) <= cases[index].allowed;
    const int claims = plan ? claims_of(plan) : -1;
    if (!tap_ok(agree && claims <= cases[index].claims, "%s", cases[index].name))
        tap_note("%s, in %d claims; %s %s", agree ? "right" : "wrong", claims, tn_scope_message(s),
                 tn_scope_message(host));
    tn_scope_free(host);
    tn_scope_free(s);
}

static void numbers_stay_on_the_host(const char *device) {
    tn_scope *s = scope_on(device);
    tn_tensor *x = tn_from_data(s, (float[]){1, -2, 4}, TN_F32, TN_DIMS(3));
    const uint64_t uploads = usage_of(device).uploads;
    x = tn_clamp(s, tn_mul(s, x, tn_float(s, 0.5)), tn_int(s, 0), tn_float(s, 1.5));
    tap_int((int64_t)(usage_of(device).uploads - uploads), 0, "an eager call uploads no number");
    tn_tensor *expected = tn_from_data(s, (float[]){0.5F, 0, 1.5F}, TN_F32, TN_DIMS(3));
    tap_ok(relative_error(s, x, expected) == 0, "and computes with it");
    tn_scope_free(s);
}

int main(int count, char **words) {
    const char *device = count > 1 ? words[1] : "opencl";
    if (count == 1) require_opencl();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) check(device, i);
    numbers_stay_on_the_host(device);
    return tap_done();
}
