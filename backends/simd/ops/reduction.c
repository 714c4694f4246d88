/* The reductions, each one or a few passes of the reduction engine. */
#include "backends/simd/reduce/slab.h"

enum { INPUT, RESULT, FIRST, SECOND };

static void lay_out_fold(slab *s) {
    slab_start(s, s->job->inputs[0], listed_dims(s->job));
    slab_add_result(s, s->job->outputs[0]);
}

static void lay_out_with_statistics(slab *s) {
    lay_out_fold(s);
    slab_add_statistic(s, widened(s->job->dtype));
    slab_add_statistic(s, widened(s->job->dtype));
}

/* Starts a formula with the input, in the dtype that the job computes in. */
static int load_input(formula *f, const slab *s) {
    formula_start(f);
    return formula_load_as(f, &s->operands[INPUT], widened(s->job->dtype));
}

/* The variant is the fold. */
static void run_fold(const slab *s) {
    formula f;
    load_input(&f, s);
    if (s->job->dtype == TN_BOOL) f.expression.dtypes[0] = TN_U8; /* which needs no cast */
    reduce(s, (fold_kind)slab_variant(s), &f, 1, &s->operands[RESULT]);
}

static void run_mean(const slab *s) {
    reduce_operand(s, FOLD_SUM, &s->operands[INPUT], (double)s->length, &s->operands[RESULT]);
}

/* The mean is found from the line's first element, so that equal elements have no variance. */
static void variance_passes(const slab *s) {
    const tn_operand *mean = &s->operands[FIRST];
    tn_operand origin = s->operands[INPUT];
    origin.shape = mean->shape;
    if (s->length == 0) origin.flags = TN_OPERAND_ABSENT;
    formula f;
    formula_with(&f, TN_ELEMENTWISE_SUB, load_input(&f, s), &origin);
    reduce(s, FOLD_SUM, &f, (double)s->length, mean);

    formula_start(&f);
    formula_with(&f, TN_ELEMENTWISE_ADD, formula_load(&f, mean), &origin);
    formula_run(s->sharing, &f, mean);
    reduce_squares(s, mean, fmax(0, (double)s->length - tn_job_float(s->job, "correction")),
                   &s->operands[RESULT]);
}

static void run_variance(const slab *s) { for_each_slab(s, 2, variance_passes); }

/* An infinite maximum is taken as 0, so that it gives itself and not NaN. */
static void logsumexp_passes(const slab *s) {
    const tn_operand *peak = &s->operands[FIRST], *total = &s->operands[SECOND];
    formula f;
    load_input(&f, s);
    reduce(s, FOLD_MAX, &f, 1, peak);

    formula_start(&f);
    const int largest = formula_load(&f, peak);
    formula_where(&f, formula_unary(&f, TN_ELEMENTWISE_ISINF, largest),
                  formula_number(&f, largest, 0), largest);
    formula_run(s->sharing, &f, peak);

    formula_unary(&f, TN_ELEMENTWISE_EXP,
                  formula_with(&f, TN_ELEMENTWISE_SUB, load_input(&f, s), peak));
    reduce(s, FOLD_SUM, &f, 1, total);

    formula_start(&f);
    formula_with(&f, TN_ELEMENTWISE_ADD,
                 formula_unary(&f, TN_ELEMENTWISE_LOG, formula_load(&f, total)), peak);
    formula_run(s->sharing, &f, &s->operands[RESULT]);
}

static void run_logsumexp(const slab *s) { for_each_slab(s, 4, logsumexp_passes); }

static void run_norm(const slab *s) {
    const double order = tn_job_float(s->job, "ord");
    const bool has_root = order != 0 && order != 1 && !isinf(order);
    formula f;
    const int x = load_input(&f, s);
    if (order == 0) {
        formula_cast(&f, formula_with_number(&f, TN_ELEMENTWISE_NE, x, 0), widened(s->job->dtype));
    } else {
        const int size = order == 2 ? x : formula_unary(&f, TN_ELEMENTWISE_ABS, x);
        if (has_root) formula_with_number(&f, TN_ELEMENTWISE_POW, size, order);
    }
    const fold_kind kind = !isinf(order) ? FOLD_SUM : order > 0 ? FOLD_MAX : FOLD_MIN;
    if (order == 2 && s->operands[INPUT].dtype == s->job->dtype)
        reduce_squares(s, &(const tn_operand){.flags = TN_OPERAND_ABSENT}, 1, &s->operands[FIRST]);
    else
        reduce(s, kind, &f, 1, &s->operands[has_root ? FIRST : RESULT]);
    if (!has_root) return;
    formula_start(&f);
    formula_with_number(&f, TN_ELEMENTWISE_POW, formula_load(&f, &s->operands[FIRST]), 1 / order);
    formula_run(s->sharing, &f, &s->operands[RESULT]);
}

/* The variant is whether it is a mean. */
static void skipping_passes(const slab *s) {
    const tn_operand *total = &s->operands[FIRST], *count = &s->operands[SECOND];
    formula f;
    formula_unary(&f, FUNCTION_NAN_TO_ZERO, load_input(&f, s));
    reduce(s, FOLD_SUM, &f, 1, slab_variant(s) ? total : &s->operands[RESULT]);
    if (!slab_variant(s)) return;

    const int x = load_input(&f, s);
    formula_cast(&f, formula_binary(&f, TN_ELEMENTWISE_EQ, x, x), count->dtype);
    reduce(s, FOLD_SUM, &f, 1, count);
    formula_start(&f);
    formula_with(&f, TN_ELEMENTWISE_DIV, formula_load(&f, total), count);
    formula_run(s->sharing, &f, &s->operands[RESULT]);
}

static void run_skipping(const slab *s) { for_each_slab(s, 2, skipping_passes); }

static void lay_out_position(slab *s) {
    slab_start(s, s->job->inputs[0], named_dim(s->job));
    slab_add_result(s, s->job->outputs[0]);
    slab_add_statistic(s, widened(s->job->dtype));
}

/* The variant is the fold that finds the extreme. Where that is NaN, the NaNs match it. */
static void position_passes(const slab *s) {
    reduce_operand(s, (fold_kind)slab_variant(s), &s->operands[INPUT], 1, &s->operands[FIRST]);
    formula f;
    formula_with(&f, FUNCTION_MATCHES, load_input(&f, s), &s->operands[FIRST]);
    reduce(s, tn_job_int(s->job, "last") ? FOLD_LAST : FOLD_FIRST, &f, 1, &s->operands[RESULT]);
}

static void run_position(const slab *s) { for_each_slab(s, 2, position_passes); }

#define SUMMED (TN_DTYPES_FLOAT | TN_DTYPE_BIT(TN_I64))
#define OVER_DIMS "dims keepdim"
#define ALONG_DIM "dim keepdim last"

const tn_kernel *const reduction_kernels[] = {
    SLAB_KERNEL("sum", SUMMED, OVER_DIMS, lay_out_fold, run_fold, FOLD_SUM),
    SLAB_KERNEL("prod", SUMMED, OVER_DIMS, lay_out_fold, run_fold, FOLD_PRODUCT),
    SLAB_KERNEL("amax", TN_DTYPES_COMPUTE, OVER_DIMS, lay_out_fold, run_fold, FOLD_MAX),
    SLAB_KERNEL("amin", TN_DTYPES_COMPUTE, OVER_DIMS, lay_out_fold, run_fold, FOLD_MIN),
    SLAB_KERNEL("mean", TN_DTYPES_FLOAT, OVER_DIMS, lay_out_fold, run_mean, 0),
    SLAB_KERNEL("var", TN_DTYPES_FLOAT, OVER_DIMS " correction", lay_out_with_statistics,
                run_variance, 0),
    SLAB_KERNEL("logsumexp", TN_DTYPES_FLOAT, OVER_DIMS, lay_out_with_statistics, run_logsumexp, 0),
    SLAB_KERNEL("vector_norm", TN_DTYPES_FLOAT, OVER_DIMS " ord", lay_out_with_statistics, run_norm,
                0),
    SLAB_KERNEL("nansum", TN_DTYPES_FLOAT, OVER_DIMS, lay_out_fold, skipping_passes, false),
    SLAB_KERNEL("nanmean", TN_DTYPES_FLOAT, OVER_DIMS, lay_out_with_statistics, run_skipping, true),
    SLAB_KERNEL("argmax", TN_DTYPES_COMPUTE, ALONG_DIM, lay_out_position, run_position, FOLD_MAX),
    SLAB_KERNEL("argmin", TN_DTYPES_COMPUTE, ALONG_DIM, lay_out_position, run_position, FOLD_MIN),
    NULL,
};
