/* How far a result may be from the reference's (docs/conformance.md, "Tolerances"). */
#include <float.h>
#include <math.h>
#include <string.h>

#include "conformance/experiment.h"

/* However long a sum in f32, narrower arithmetic round it may lose only so many of its epsilons. */
#define NARROW_TOLERANCE 4.0

#define LARGEST_F16 65504.0

/* A narrow accumulator stalls on more terms than this, if they have one sign. */
enum { MOST_NARROW_TERMS = 512 };

/* The allowed error is `own` times the element's scale plus `bound` times the bound of the sums. */
typedef struct allowance {
    double own, bound;
    double floor; /* results below the smallest normal number may be flushed to zero */
} allowance;

static bool is_float(const tn_tensor *t) { return tn_dtype_in(tn_dtype_of(t), TN_DTYPES_FLOAT); }

static bool calls(const step *call, const char *op) {
    return strcmp(tn_op_name(call->op), op) == 0;
}

static double epsilon_of(tn_dtype dtype) {
    return dtype == TN_F16    ? 0x1p-10
           : dtype == TN_BF16 ? 0x1p-7
           : dtype == TN_F32  ? 0x1p-23
                              : 0x1p-52;
}

double subject_epsilon(const subject *backend, tn_dtype dtype) {
    const bool is_narrowed = dtype == TN_F32 && backend->precision_bits < 24;
    return is_narrowed ? ldexp(1, 1 - backend->precision_bits) : epsilon_of(dtype);
}

const double *as_doubles(tn_scope *s, tn_tensor *t) {
    t = tn_contiguous(s, t);
    double *to = t ? tn_scope_alloc(s, (size_t)tn_numel(t) + 1, sizeof *to) : NULL;
    if (to) tn_convert(to, TN_F64, tn_data_ptr(t), tn_dtype_of(t), tn_numel(t));
    return to;
}

double largest_finite(tn_scope *s, tn_tensor *t) {
    const double *values = as_doubles(s, t);
    double largest = 0;
    for (int64_t i = 0, count = values ? tn_numel(t) : 0; i < count; i++)
        if (isfinite(values[i]) && fabs(values[i]) > largest) largest = fabs(values[i]);
    return largest;
}

static bool is_product(const step *call) {
    return calls(call, "convolution") || calls(call, "conv_transpose") || calls(call, "linear") ||
           calls(call, "matmul");
}

/* How many terms the call's longest sum may have. */
static double count_terms(const experiment *e, int k) {
    const step *call = &e->trial->recipe->steps[k];
    const tn_op_def *def = tn_op_definition(call->op);
    tn_tensor *inputs[MAX_OPERANDS];
    gather_inputs(call, e->arguments, e->steps, inputs);
    if (def->flags & TN_OP_ELEMENTWISE || def->tolerance == 0 || call->input_count == 0 ||
        tn_numel(e->steps[k]) == 0 || tn_ndim(inputs[0]) == 0 || calls(call, "batch_norm"))
        return 1;
    const double count = (double)tn_numel(inputs[0]);
    if (calls(call, "linear") || calls(call, "matmul")) return (double)tn_size(inputs[0], -1);
    if (is_product(call))
        return (double)tn_numel(inputs[1]) /
               (double)tn_size(inputs[1], !calls(call, "convolution"));
    const tn_attr *kernel = tn_attr_find(call->attrs, call->attr_count, "kernel");
    if (kernel) {
        const tn_dims sides = tn_dims_of(kernel->count, kernel->as.ints);
        return (double)tn_dims_product(&sides);
    }
    if (count > (double)tn_numel(e->steps[k])) return count / (double)tn_numel(e->steps[k]);
    const tn_attr *dim = tn_attr_find(call->attrs, call->attr_count, "dim");
    if (!dim) dim = tn_attr_find(def->attrs, def->attr_count, "dim");
    const bool is_along_one =
        (dim && dim->kind == TN_ATTR_INT) || calls(call, "layer_norm") || calls(call, "rms_norm");
    return is_along_one ? (double)tn_size(inputs[0], dim ? (int)dim->as.integer : -1)
                        : count / (double)tn_size(inputs[0], 0);
}

bool is_within_range(const experiment *e) {
    const recipe *r = e->trial->recipe;
    for (int k = 0; e->subject->accumulator && !r->arguments[0].given && k < r->step_count; k++)
        if (is_float(e->steps[k]) && !is_product(&r->steps[k]) &&
            count_terms(e, k) > MOST_NARROW_TERMS)
            return false;
    return true;
}

static allowance allowance_for(const experiment *e, int k, tn_dtype dtype) {
    const subject *backend = e->subject;
    const recipe *r = e->trial->recipe;
    const double epsilon = subject_epsilon(backend, dtype);
    /* A fused kernel need not round between its steps. */
    double tolerance = tn_op_definition(r->steps[k].op)->tolerance + (r->step_count > 1);
    if (epsilon > epsilon_of(dtype)) tolerance = fmax(tolerance, 1);
    const bool is_f16 = dtype == TN_F16 || (dtype == TN_F32 && backend->range == TN_F16);
    const double floor = tolerance == 0    ? 0
                         : is_f16          ? 0x1p-14
                         : dtype == TN_F64 ? DBL_MIN
                                           : FLT_MIN;
    if (epsilon <= FLT_EPSILON) return (allowance){0, tolerance * epsilon, floor};

    /* One kernel sums in f32 and rounds once; several round what passes between them. */
    const double narrow = fmin(tolerance, NARROW_TOLERANCE) * epsilon;
    allowance a = {narrow, tolerance * FLT_EPSILON, floor};
    if (e->decomposed)
        a = r->step_count > 1 ? (allowance){narrow, narrow / 4, floor}
                              : (allowance){0, 2 * narrow, floor};

    /* Each addition rounds a partial sum, and those errors add up as a random walk. Terms of mixed
     * signs then lose about 0.15 epsilons of their absolute sum, however many they are, and terms
     * of one sign 0.15 * sqrt(terms) epsilons of the result. Six times that is allowed. */
    const double terms = backend->accumulator ? count_terms(e, k) : 1;
    if (terms > 1) {
        a.own += 0.9 * sqrt(terms) * epsilon_of(backend->accumulator);
        a.bound += 0.9 * epsilon_of(backend->accumulator);
    }
    return a;
}

/* The largest value that the call gives for its inputs' absolute values. Terms that cancel in a sum
 * do not cancel there, so it bounds what rounding them can cost. */
static double bound_of_sums(const experiment *e, const step *call, int output) {
    tn_scope *s = tn_scope_new(e->oracle);
    tn_tensor *inputs[MAX_OPERANDS], *outputs[MAX_OUTPUTS];
    gather_inputs(call, e->arguments, e->steps, inputs);
    /* Where the terms are differences that all vanish, as in a variance, rounding is
     * what remains. */
    const double least = call->input_count ? FLT_EPSILON * largest_finite(s, inputs[0]) : 0;
    tn_scope_clear_error(s);
    for (int i = 0; i < call->input_count; i++) {
        const source from = call->inputs[i];
        const bool is_literal =
            from.kind == FROM_ARGUMENT && e->trial->recipe->arguments[from.index].reals;
        if (!is_literal && inputs[i] != TN_NONE && is_float(inputs[i]))
            inputs[i] = tn_apply(s, "abs", &inputs[i], 1, NULL, 0);
    }
    tn_call(s, call->op, inputs, call->input_count, call->attrs, call->attr_count, outputs,
            call->output_count);
    const double bound = fmax(least, largest_finite(s, outputs[output]));
    tn_scope_free(s);
    return bound;
}

/* Raises each scale to that element's largest input, up to `most`. Near a zero of a composite
 * function its parts cancel, and so may constants that a fusion has folded. */
static void admit_inputs(const experiment *e, const step *call, tn_tensor *like, double most,
                         double *scales) {
    tn_scope *s = e->oracle;
    tn_tensor *inputs[MAX_OPERANDS];
    gather_inputs(call, e->arguments, e->steps, inputs);
    for (int k = 0; k < call->input_count; k++) {
        const source from = call->inputs[k];
        if (from.kind == FROM_NOWHERE ||
            (from.kind == FROM_ARGUMENT && e->trial->recipe->arguments[from.index].host))
            continue;
        const double *values = as_doubles(s, tn_expand(s, inputs[k], tn_shape(like)));
        for (int64_t i = 0, count = values ? tn_numel(like) : 0; i < count; i++)
            if (fmin(most, fabs(values[i])) < INFINITY)
                scales[i] = fmax(scales[i], fmin(most, fabs(values[i])));
    }
}

/* What step `k` may lose by itself, for each element of one of its results. */
static double *errors_of_step(const experiment *e, int k, int output, tn_tensor *y, bool in_full) {
    tn_scope *s = e->oracle;
    const step *call = &e->trial->recipe->steps[k];
    const tn_op_def *def = tn_op_definition(call->op);
    const int64_t count = tn_numel(y);
    const double *values = as_doubles(s, y);
    double *errors = tn_scope_alloc(s, (size_t)count, sizeof *errors);
    if (!errors || !values || !is_float(y)) return errors;

    const allowance a = allowance_for(e, k, tn_dtype_of(y));
    const bool overflows = e->subject->range == TN_F16 && tn_dtype_of(y) == TN_F32;
    if (def->flags & TN_OP_ELEMENTWISE) {
        for (int64_t i = 0; i < count; i++) errors[i] = isfinite(values[i]) ? fabs(values[i]) : 0;
        const bool is_fused_sum =
            e->trial->recipe->step_count > 1 && (calls(call, "add") || calls(call, "sub"));
        if (in_full && (def->decompose || is_fused_sum))
            admit_inputs(e, call, y, is_fused_sum ? INFINITY : 1, errors);
        for (int64_t i = 0; i < count; i++)
            errors[i] = overflows && errors[i] > LARGEST_F16
                            ? INFINITY
                            : (a.own + a.bound) * errors[i] + a.floor;
        return errors;
    }
    const double scale = largest_finite(s, y);
    const double bound =
        in_full && a.bound > 0 ? fmax(scale, bound_of_sums(e, call, output)) : scale;
    for (int64_t i = 0; i < count; i++)
        errors[i] =
            overflows && scale > LARGEST_F16 ? INFINITY : a.own * scale + a.bound * bound + a.floor;
    return errors;
}

/* The step that gives an output of the recipe, and which of its results that is. */
static int step_giving(const experiment *e, int *output) {
    const recipe *r = e->trial->recipe;
    int last = r->step_count - 1, left = *output - r->steps[last].output_count;
    if (left < 0) return last;
    *output = 0;
    for (int k = 0; k < last; k++)
        if (is_exposed(e->trial->exposed, k) && left-- == 0) return k;
    return last;
}

/* The `quantize` whose integers step `k` gives, as they are or dequantised; else -1. */
static int quantizer_of(const recipe *r, int k) {
    const step *call = &r->steps[k];
    if (calls(call, "dequantize") && call->inputs[0].kind == FROM_STEP) k = call->inputs[0].index;
    return r->step_count > 1 && calls(&r->steps[k], "quantize") ? k : -1;
}

double quantisation_step(const experiment *e, int output) {
    const recipe *r = e->trial->recipe;
    const int k = step_giving(e, &output), quantizer = quantizer_of(r, k);
    if (quantizer < 0 || tn_dtype_in(tn_dtype_of(e->steps[quantizer]), TN_DTYPES_STORAGE)) return 0;
    if (quantizer == k) return 1;
    tn_tensor *inputs[MAX_OPERANDS];
    gather_inputs(&r->steps[k], e->arguments, e->steps, inputs);
    return largest_finite(e->oracle, inputs[1]) * (1 + 0x1p-6);
}

/* `y` with each element moved by its error: all one way, or each as `state` has it. */
static tn_tensor *disturbed(tn_scope *s, tn_tensor *y, const double *errors, int sign,
                            uint64_t *state) {
    const int64_t count = tn_numel(y);
    double *values = (double *)as_doubles(s, y);
    tn_tensor *moved = tn_empty_host(s, tn_dtype_of(y), tn_shape(y));
    if (!moved || !values) return NULL;
    const int bits = tn_dtype_bits(tn_dtype_of(y));
    const double low = tn_dtype_in(tn_dtype_of(y), TN_DTYPES_SIGNED) ? -ldexp(1, bits - 1) : 0;
    for (int64_t i = 0; i < count; i++) {
        const double error = !errors ? 1 : isfinite(errors[i]) ? errors[i] : 0;
        values[i] += (state && draw_uniform(state) < 0.5 ? -sign : sign) * error;
        if (!errors) values[i] = fmin(fmax(values[i], low), low + ldexp(1, bits) - 1);
    }
    tn_convert(tn_data_ptr(moved), tn_dtype_of(moved), values, TN_F64, count);
    return moved;
}

/* How far an output of step `last` moves if the steps before it lose all that they may. A quantised
 * one may be a step off wherever an earlier `quantize` was, and has nothing to gain from floats. */
static double propagated_error(const experiment *e, int last, int output, tn_tensor *expected,
                               double one_step) {
    const recipe *r = e->trial->recipe;
    const int quantizer = quantizer_of(r, last);
    const double *errors[MAX_STEPS] = {0};
    bool is_disturbed[MAX_STEPS] = {0}, any = false;
    for (int k = 0; k < last; k++) {
        const bool quantizes =
            quantizer_of(r, k) == k && tn_dtype_in(tn_dtype_of(e->steps[k]), TN_DTYPES_INTEGER);
        const bool rounds = is_float(e->steps[k]) && !tn_op_definition(r->steps[k].op)->view;
        is_disturbed[k] = quantizes ? k != quantizer : rounds && quantizer < 0;
        if (is_disturbed[k] && rounds) errors[k] = errors_of_step(e, k, 0, e->steps[k], true);
        any |= is_disturbed[k];
    }
    const double *want = as_doubles(e->oracle, expected);
    /* A few samples may all miss the flip that the last rounding lets through. */
    double farthest = any && quantizer >= 0 ? one_step : 0;
    for (int turn = 0; any && want && turn < 4; turn++) {
        tn_scope *s = tn_scope_new(e->oracle);
        tn_tensor *steps[MAX_STEPS], *outputs[MAX_OUTPUTS];
        uint64_t state = 1;
        for (int k = 0; k <= last; k++) {
            follow_step(s, &r->steps[k], e->arguments, steps, outputs);
            const bool is_random = turn < 2;
            steps[k] =
                is_disturbed[k] && outputs[0] && tn_numel(outputs[0]) == tn_numel(e->steps[k])
                    ? disturbed(s, outputs[0], errors[k], turn % 2 ? -1 : 1,
                                is_random ? &state : NULL)
                    : outputs[0];
        }
        const double *got = as_doubles(s, outputs[output]);
        const int64_t count =
            got && tn_numel(outputs[output]) == tn_numel(expected) ? tn_numel(expected) : 0;
        for (int64_t i = 0; i < count; i++)
            if (isfinite(got[i] - want[i])) farthest = fmax(farthest, fabs(got[i] - want[i]));
        tn_scope_free(s);
    }
    return farthest;
}

const double *allowed_errors(const experiment *e, int output, bool in_full) {
    const recipe *r = e->trial->recipe;
    tn_tensor *expected = e->expected[output];
    const double one_step = quantisation_step(e, output);
    const int k = step_giving(e, &output);
    double *errors = errors_of_step(e, k, output, expected, in_full);
    if (!errors || r->step_count == 1) return errors;

    double more = one_step;
    if (one_step == 0 && is_float(expected)) {
        double tolerance = 0;
        for (int i = 0; i <= k; i++) tolerance += tn_op_definition(r->steps[i].op)->tolerance + 1;
        const double epsilon = subject_epsilon(e->subject, tn_dtype_of(expected));
        if (epsilon > FLT_EPSILON) tolerance = fmin(tolerance, NARROW_TOLERANCE);
        more = tolerance * epsilon * largest_finite(e->oracle, expected);
    }
    if (in_full) more += 2 * propagated_error(e, k, output, expected, one_step);
    for (int64_t i = 0, count = tn_numel(expected); i < count; i++) errors[i] += more;
    return errors;
}
