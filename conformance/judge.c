/* Decides whether a result is close enough to the reference's, and says where it is not. */
#include <math.h>
#include <string.h>

#include "conformance/experiment.h"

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

static void count_codes(coverage *seen, const double *want, const double *got, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        seen->codes_above += got[i] > want[i];
        seen->codes_below += got[i] < want[i];
    }
}

/* The first element that is too far off, or -1. `allowed` gets how far it could have been. */
static int64_t first_bad_real(experiment *e, int output, tn_tensor *result, double *allowed) {
    tn_tensor *expected = e->expected[output];
    const bool signed_zeros = keeps_sign_of_zero(e);
    const double *want = as_doubles(e->oracle, expected), *got = as_doubles(e->oracle, result);
    const double *errors = allowed_errors(e, output, false);
    if (!want || !got || !errors) return 0;

    bool in_full = false;
    for (int64_t i = 0, count = tn_numel(expected); i < count; i++) {
        *allowed = 0;
        if (isnan(want[i]) && isnan(got[i])) continue;
        if (want[i] == got[i] && signed_zeros && !signbit(want[i]) != !signbit(got[i])) return i;
        if (want[i] == got[i] || (isfinite(want[i]) && isinf(errors[i]))) continue;
        if (!isfinite(want[i]) || !isfinite(got[i])) return i;
        const double error = fabs(got[i] - want[i]);
        if (error > errors[i] && !in_full && !(errors = allowed_errors(e, output, in_full = true)))
            return i;
        *allowed = errors[i];
        if (error > *allowed) return i;
    }
    if (e->subject->coverage && !e->unobserved && quantisation_step(e, output) > 0)
        count_codes(e->subject->coverage, want, got, tn_numel(expected));
    return -1;
}

static bool have_same_bytes(const tn_tensor *a, const tn_tensor *b) {
    return a && (tn_numel(a) == 0 || memcmp(tn_data_ptr(a), tn_data_ptr(b), byte_count(a)) == 0);
}

/* Integers are exact, unless a graph makes them of floats that it may have rounded. */
static bool may_be_inexact(const experiment *e, tn_dtype dtype) {
    const recipe *r = e->trial->recipe;
    bool may = tn_dtype_in(dtype, TN_DTYPES_FLOAT | TN_DTYPES_STORAGE);
    for (int i = 0; i + 1 < r->step_count; i++)
        may |= tn_dtype_in(tn_dtype_of(e->steps[i]), TN_DTYPES_FLOAT);
    return may;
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
    if (e->subject->coverage && !e->unobserved && quantisation_step(e, output) > 0)
        e->subject->coverage->codes += tn_numel(want);
    double allowed = 0;
    int64_t bad = -1;
    if (!have_same_bytes(want, got) && !have_same_bytes(e->accepted[output], got))
        bad = may_be_inexact(e, dtype) ? first_bad_real(e, output, got, &allowed)
                                       : first_different(want, got);
    if (bad < 0 && !e->accepted[output]) e->accepted[output] = got;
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
