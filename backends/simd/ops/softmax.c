/* softmax, log_softmax and their gradients. The logarithm is log1p of the sum without the largest
 * term, which keeps the small logarithm of an element that dominates its line. */
#include "backends/simd/reduce/lines.h"

enum { INPUT, OUTPUT, PEAK, TOTAL, REST };

static void lay_out_softmax(slab *s) {
    slab_start(s, slab_input(s, 0, 1), named_dim(s->job));
    slab_add(s, s->job->outputs[0]);
    if (has_whole_lines(s)) return;
    for (int i = PEAK; i <= REST; i++) slab_add_statistic(s, widened(s->job->dtype));
}

static void softmax_lines(const line_block *b, const void *context) {
    (void)context;
    const bool logarithmic = slab_variant(b->slab);
    per_line peaks, totals, ties;
    fold_lines(b, FOLD_MAX, &peaks);
    fill_per_line(b, &totals, 0);
    line_pass sums = b->pass, scaling = b->pass;
    sums.centres = &peaks;
    sums.totals = &totals;
    if (logarithmic) {
        sums.out = NULL;
        sums.ties = &ties;
        fill_per_line(b, &ties, -1);
    }
    run_line_pass(b, b->kernels->exponentiate, sums);
    if (logarithmic) {
        map_per_line(b, MAP_affine, &totals, 1 / (double)(INT64_C(1) << EXPONENTIAL_LIFT), 0);
        b->kernels->map[MAP_add](&totals, &totals, &ties, whole_vectors(b), 0, 0);
        map_per_line(b, MAP_log1p, &totals, 0, 0);
        map_per_line(b, MAP_neg, &totals, 0, 0);
        scaling.centres = &peaks;
        scaling.shifts = &totals;
    } else {
        map_per_line(b, MAP_reciprocal, &totals, 0, 0);
        scaling.in = scaling.out;
        scaling.in_stride = scaling.out_stride;
        scaling.scales = &totals;
    }
    run_line_pass(b, b->kernels->scale, scaling);
}

static int load_shifted(formula *f, const slab *s) {
    formula_start(f);
    return formula_with(f, TN_ELEMENTWISE_SUB, formula_load(f, &s->operands[INPUT]),
                        &s->operands[PEAK]);
}

/* Below this total, its logarithm would lose digits, and only one exponential can be 1. */
#define DOMINATED 1.01

static bool has_dominated_line(const slab *s) {
    const tn_operand *total = &s->operands[TOTAL];
    bool found;
    formula f;
    formula_start(&f);
    formula_with_number(&f, TN_ELEMENTWISE_LT, formula_load(&f, total), DOMINATED);
    reduce(s, FOLD_MAX, &f, 1, &(const tn_operand){.data = &found, .dtype = TN_BOOL});
    return found;
}

static void take_logarithms(const slab *s) {
    const bool is_dominated = has_dominated_line(s);
    formula f;
    if (is_dominated) {
        const int power = formula_unary(&f, TN_ELEMENTWISE_EXP, load_shifted(&f, s));
        formula_binary(&f, TN_ELEMENTWISE_SUB, power,
                       formula_unary(&f, TN_ELEMENTWISE_FLOOR, power));
        reduce(s, FOLD_SUM, &f, 1, &s->operands[REST]);
    }
    formula_start(&f);
    const int total = formula_load(&f, &s->operands[TOTAL]),
              plain = formula_unary(&f, TN_ELEMENTWISE_LOG, total);
    if (is_dominated) {
        const int precise =
            formula_unary(&f, TN_ELEMENTWISE_LOG1P, formula_load(&f, &s->operands[REST]));
        formula_where(&f, formula_with_number(&f, TN_ELEMENTWISE_LT, total, DOMINATED), precise,
                      plain);
    }
    formula_run(s->sharing, &f, &s->operands[TOTAL]);
}

/* Where the output can hold the exponentials without rounding, they are computed once. */
static void softmax_passes(const slab *s) {
    const tn_operand *out = &s->operands[OUTPUT], *total = &s->operands[TOTAL];
    const bool logarithmic = slab_variant(s), keeps_powers = !logarithmic && is_real(out->dtype);
    reduce_operand(s, FOLD_MAX, &s->operands[INPUT], 1, &s->operands[PEAK]);
    formula f;
    int value = formula_unary(&f, TN_ELEMENTWISE_EXP, load_shifted(&f, s));
    if (keeps_powers) {
        formula_run(s->sharing, &f, out);
        formula_start(&f);
        value = formula_load(&f, out);
    }
    reduce(s, FOLD_SUM, &f, 1, total);
    if (logarithmic) {
        take_logarithms(s);
        value = load_shifted(&f, s);
    }
    formula_with(&f, logarithmic ? TN_ELEMENTWISE_SUB : TN_ELEMENTWISE_DIV, value, total);
    formula_run(s->sharing, &f, out);
}

static void run_softmax(const slab *s) {
    if (s->operand_count == PEAK)
        for_each_line_block(s, 4, softmax_lines, NULL);
    else
        for_each_slab(s, 4, softmax_passes);
}

/* Backwards, INPUT is softmax's result. */
enum { GRADIENT = OUTPUT + 1, SUM };

static void lay_out_backward(slab *s) {
    slab_start(s, s->job->inputs[1], named_dim(s->job));
    slab_add(s, s->job->outputs[0]);
    slab_add(s, slab_input(s, 0, 1));
    if (!has_whole_line_pairs(s)) slab_add_statistic(s, widened(s->job->dtype));
}

static void backward_lines(const line_block *b, const void *context) {
    (void)context;
    line_block gradients = *b;
    line_pass *g = &gradients.pass, y = b->pass;
    g->in = b->paired;
    g->in_stride = b->paired_stride;
    per_line sums;
    if (!tn_job_int(b->slab->job, "log")) {
        fill_per_line(b, &sums, 0);
        g->weight = y.in;
        g->weight_stride = y.in_stride;
        g->totals = &sums;
        b->kernels->sum_squares(g);
        g->centres = &sums;
        b->kernels->scale(g);
        return;
    }
    _Alignas(64) double powers[STRETCH];
    fold_lines(&gradients, FOLD_SUM, &sums);
    map_per_line(b, MAP_neg, &sums, 0, 0);
    const bool is_dense = y.in_stride == y.columns;
    for (int64_t r = 0; r < (is_dense ? 1 : y.rows); r++) {
        b->kernels->map[MAP_exp](element_at(powers, b->dtype, r * y.columns),
                                 element_at(y.in, b->dtype, r * y.in_stride), NULL,
                                 is_dense ? y.rows * y.columns : y.columns, 0, 0);
    }
    y.in = powers;
    y.in_stride = y.columns;
    y.scales = &sums;
    y.bias = g->in;
    y.bias_stride = g->in_stride;
    b->kernels->scale(&y);
}

/* y (g - sum(g y)) or, of the logarithm, g - exp(y) sum(g). */
static void backward_passes(const slab *s) {
    const tn_operand *o = s->operands;
    const bool logarithmic = tn_job_int(s->job, "log");
    formula f;
    formula_start(&f);
    int g = formula_load(&f, &o[GRADIENT]);
    if (!logarithmic) formula_with(&f, TN_ELEMENTWISE_MUL, g, &o[INPUT]);
    reduce(s, FOLD_SUM, &f, 1, &o[SUM]);

    formula_start(&f);
    g = formula_load(&f, &o[GRADIENT]);
    if (logarithmic) {
        const int share = formula_unary(&f, TN_ELEMENTWISE_EXP, formula_load(&f, &o[INPUT]));
        formula_binary(&f, TN_ELEMENTWISE_SUB, g,
                       formula_with(&f, TN_ELEMENTWISE_MUL, share, &o[SUM]));
    } else {
        formula_with(&f, TN_ELEMENTWISE_MUL, formula_with(&f, TN_ELEMENTWISE_SUB, g, &o[SUM]),
                     &o[INPUT]);
    }
    formula_run(s->sharing, &f, &o[OUTPUT]);
}

static void run_backward(const slab *s) {
    if (s->operand_count == SUM)
        for_each_line_pair(s, 2, backward_lines);
    else
        for_each_slab(s, 4, backward_passes);
}

const tn_kernel *const softmax_kernels[] = {
    SLAB_KERNEL("softmax_backward", TN_DTYPES_FLOAT, "dim log", lay_out_backward, run_backward, 0),
    SLAB_KERNEL("softmax", TN_DTYPES_FLOAT, "dim", lay_out_softmax, run_softmax, false),
    SLAB_KERNEL("log_softmax", TN_DTYPES_FLOAT, "dim", lay_out_softmax, run_softmax, true),
    NULL,
};
