/* Decides whether a result is close enough to the reference's (docs/conformance.md, "Tolerances").
 */
#include "conformance/experiment.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* However long a sum, arithmetic narrower than f32 may lose only so many of its own epsilons. */
#define NARROW_TOLERANCE 4.0

/* The allowed error is `own` times the element's scale plus `bound` times the bound of the sums. */
typedef struct allowance {
    double own, bound;
    double floor; /* results below the smallest normal number may be flushed to zero */
} allowance;

static double epsilon_of(tn_dtype dtype) {
    return dtype == TN_F16    ? 0x1p-10
           : dtype == TN_BF16 ? 0x1p-7
           : dtype == TN_F32  ? 0x1p-23
                              : 0x1p-52;
}

static allowance allowance_for(const experiment *e, tn_dtype dtype) {
    const recipe *r = e->trial->recipe;
    double tolerance = 0, epsilon = epsilon_of(dtype);
    if (!tn_dtype_in(dtype, TN_DTYPES_FLOAT)) return (allowance){0};
    for (int i = 0; i < r->step_count; i++)
        tolerance += tn_op_definition(r->steps[i].op)->tolerance;

    /* A fused kernel need not round between its steps. */
    tolerance += r->step_count - 1;
    int bits = e->subject->precision_bits;
    if (dtype == TN_F32 && bits < 24) {
        epsilon = ldexp(1, 1 - bits);
        tolerance = fmax(tolerance, 1);
    }
    double floor = tolerance == 0    ? 0
                   : dtype == TN_F16 ? 0x1p-14
                   : dtype == TN_F64 ? DBL_MIN
                                     : FLT_MIN;
    if (epsilon <= FLT_EPSILON) return (allowance){0, tolerance * epsilon, floor};

    /* One kernel sums in f32 and rounds once; several round what passes between them. */
    double narrow = fmin(tolerance, NARROW_TOLERANCE) * epsilon;
    if (e->decomposed || r->step_count > 1) return (allowance){0, 2 * narrow, floor};
    return (allowance){narrow, tolerance * FLT_EPSILON, floor};
}

static const double *as_doubles(tn_scope *s, tn_tensor *t) {
    double *to = t ? tn_scope_alloc(s, (size_t)tn_numel(t) + 1, sizeof *to) : NULL;
    if (to) tn_convert(to, TN_F64, tn_data_ptr(t), tn_dtype_of(t), tn_numel(t));
    return to;
}

static double largest_finite(tn_scope *s, tn_tensor *t) {
    const double *values = as_doubles(s, tn_contiguous(s, t));
    double largest = 0;
    for (int64_t i = 0, count = values ? tn_numel(t) : 0; i < count; i++)
        if (isfinite(values[i]) && fabs(values[i]) > largest) largest = fabs(values[i]);
    return largest;
}

/* The largest value that the call gives for its arguments' absolute values. Terms that cancel in a
 * sum do not cancel there, so it bounds what rounding them can cost. */
static double bound_of_sums(const experiment *e, int output) {
    const recipe *r = e->trial->recipe;
    tn_scope *s = tn_scope_new(e->oracle);
    tn_tensor *arguments[MAX_ARGUMENTS], *steps[MAX_STEPS], *outputs[MAX_OUTPUTS];
    for (int i = 0; i < r->argument_count; i++) {
        tn_tensor *x = e->arguments[i];
        bool drawn = !r->arguments[i].reals && tn_dtype_in(tn_dtype_of(x), TN_DTYPES_FLOAT);
        arguments[i] = drawn ? tn_apply(s, "abs", &x, 1, NULL, 0) : x;
    }
    follow_recipe(s, r, arguments, e->trial->exposed, steps, outputs);
    double bound = largest_finite(s, outputs[output]);
    for (int i = 0; i + 1 < r->step_count; i++) bound = fmax(bound, largest_finite(s, steps[i]));
    /* Where the terms are differences that all vanish, as in a variance, rounding is
     * what remains. */
    if (r->argument_count > 0) bound = fmax(bound, FLT_EPSILON * largest_finite(s, arguments[0]));
    tn_scope_free(s);
    return bound;
}

/* For each element of an elementwise composite, its largest input, up to 1: near a zero of such a
 * function, its parts cancel. */
static const double *input_magnitudes(const experiment *e, tn_tensor *like) {
    tn_scope *s = e->oracle;
    int64_t count = tn_numel(like);
    double *largest = tn_scope_alloc(s, (size_t)count, sizeof *largest);
    for (int k = 0; largest && k < e->trial->recipe->argument_count; k++) {
        if (e->trial->recipe->arguments[k].host) continue;
        tn_tensor *spread = tn_contiguous(s, tn_expand(s, e->arguments[k], tn_shape(like)));
        const double *values = as_doubles(s, spread);
        for (int64_t i = 0; values && i < count; i++)
            largest[i] = fmax(largest[i], fmin(1, fabs(values[i])));
    }
    return largest;
}

/* IEEE 754 fixes the sign of these operators' zeros. PyTorch leaves it open elsewhere. */
static bool keeps_sign_of_zero(const experiment *e) {
    static const char *const names[] = {"add",  "sub",  "mul",   "div",   "neg",   "abs",  "sqrt",
                                        "copy", "ceil", "floor", "round", "trunc", "where"};
    const tn_op_def *def = tn_op_definition(e->trial->recipe->steps[0].op);
    if (e->trial->recipe->step_count > 1 || e->decomposed) return false;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(def->name, names[i]) == 0) return true;
    return (def->flags & TN_OP_MOVES_ELEMENTS) != 0;
}

/* The first element that is too far off, or -1. `allowed` gets how far it could have been. */
static int64_t first_bad_real(experiment *e, int output, tn_tensor *result, double *allowed) {
    tn_tensor *expected = e->expected[output];
    const recipe *r = e->trial->recipe;
    const tn_op_def *def = tn_op_definition(r->steps[0].op);
    bool elementwise = r->step_count == 1 && (def->flags & TN_OP_ELEMENTWISE);
    bool signed_zeros = keeps_sign_of_zero(e), bounded = elementwise;
    const double *want = as_doubles(e->oracle, expected), *got = as_doubles(e->oracle, result);
    const double *inputs = NULL;
    if (!want || !got) return 0;

    allowance a = allowance_for(e, tn_dtype_of(expected));
    double scale = elementwise ? 0 : largest_finite(e->oracle, expected), bound = scale;
    for (int64_t i = 0, count = tn_numel(expected); i < count; i++) {
        *allowed = 0;
        if (isnan(want[i]) && isnan(got[i])) continue;
        if (want[i] == got[i] && signed_zeros && !signbit(want[i]) != !signbit(got[i])) return i;
        if (want[i] == got[i]) continue;
        if (!isfinite(want[i]) || !isfinite(got[i])) return i;
        double error = fabs(got[i] - want[i]);
        if (elementwise && def->decompose && !inputs) inputs = input_magnitudes(e, expected);
        if (elementwise) scale = bound = fmax(fabs(want[i]), inputs ? inputs[i] : 0);
        if (!bounded && error > a.own * scale + a.bound * bound + a.floor) {
            bound = fmax(bound, bound_of_sums(e, output));
            bounded = true;
        }
        *allowed = a.own * scale + a.bound * bound + a.floor;
        if (error > *allowed) return i;
    }
    return -1;
}

static int64_t first_different(tn_tensor *expected, tn_tensor *result) {
    const char *want = tn_data_ptr(expected), *got = tn_data_ptr(result);
    int64_t byte = 0;
    while (want[byte] == got[byte]) byte++;
    return byte * 8 / tn_dtype_bits(tn_dtype_of(expected));
}

bool judge_output(experiment *e, int output, tn_tensor *got) {
    tn_tensor *want = e->expected[output];
    tn_dtype dtype = tn_dtype_of(want);
    tn_dims shape = tn_shape(want), got_shape = tn_shape(got);
    if (tn_dtype_of(got) != dtype || !tn_dims_equal(&shape, &got_shape)) {
        say(e->findings, "output %d is %s%s, expected %s%s\n", output,
            tn_dtype_name(tn_dtype_of(got)), tn_dims_text(&got_shape).text, tn_dtype_name(dtype),
            tn_dims_text(&shape).text);
        return false;
    }
    if (tn_numel(want) == 0 || memcmp(tn_data_ptr(want), tn_data_ptr(got), byte_count(want)) == 0)
        return true;

    double allowed = 0;
    int64_t bad = tn_dtype_in(dtype, TN_DTYPES_FLOAT | TN_DTYPES_STORAGE)
                      ? first_bad_real(e, output, got, &allowed)
                      : first_different(want, got);
    if (bad < 0) return true;

    tn_dims place = shape;
    for (int64_t d = shape.rank - 1, rest = bad; d >= 0; rest /= shape.size[d--])
        place.size[d] = rest % shape.size[d];
    say(e->findings, "first bad element: output %d at %s is ", output, tn_dims_text(&place).text);
    describe_element(got, bad, e->findings);
    say(e->findings, ", expected ");
    describe_element(want, bad, e->findings);
    if (allowed > 0) say(e->findings, " within %.3g", allowed);

    const recipe *r = e->trial->recipe;
    if (r->step_count == 1 && (tn_op_definition(r->steps[0].op)->flags & TN_OP_ELEMENTWISE)) {
        for (int i = 0; i < r->argument_count && !r->arguments[i].host; i++) {
            tn_tensor *spread = tn_expand(e->oracle, e->arguments[i], shape);
            say(e->findings, i ? " and " : ", from ");
            describe_element(tn_contiguous(e->oracle, spread), bad, e->findings);
        }
    }
    say(e->findings, "\n");
    return false;
}
