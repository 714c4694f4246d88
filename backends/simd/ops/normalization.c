/* The norms: (x - mean) / sqrt(variance + eps) * weight + bias. */
#include "backends/simd/reduce/lines.h"

/* SCALE is the weight over the deviation, where that is smaller than the input. */
enum { INPUT, OUTPUT, WEIGHT, BIAS, MEAN, VARIANCE, SCALE };

enum { LONG_PLANE = 128 }; /* elements that are worth a micro-kernel's call */

static const tn_operand *input_or_null(const tn_job *job, int index) {
    return index < job->input_count ? job->inputs[index] : NULL;
}

/* Makes a parameter contiguous and as wide as lines are computed, if it is not. */
static void add_staged(slab *s, const tn_operand *given) {
    const tn_dtype dtype = widened(s->job->dtype);
    slab_add(s, given);
    tn_operand *own = &s->operands[s->operand_count - 1];
    if (!own->dtype || (own->dtype == dtype && given->flags & TN_OPERAND_CONTIGUOUS)) return;
    own->dtype = dtype;
    own->data = scratch_take(&s->memory, mul_sat(numel(own), 2));
    dense_strides(own->strides, &own->shape, NULL);
}

/* The variant is whether the mean is subtracted. */
static void lay_out_trailing(slab *s) {
    const tn_job *job = s->job;
    slab_start(s, slab_input(s, 0, 1),
               UINT32_MAX << (job->inputs[0]->shape.rank - tn_job_int(job, "dims")));
    slab_add(s, job->outputs[0]);
    add_staged(s, job->inputs[1]);
    add_staged(s, input_or_null(job, 2));
    if (has_whole_lines(s)) return;
    if (slab_variant(s))
        slab_add_statistic(s, widened(job->dtype));
    else
        slab_add(s, NULL);
    slab_add_statistic(s, widened(job->dtype));
}

static void normalize_lines(const line_block *b, const void *eps) {
    const double share = 1 / (double)b->pass.columns;
    per_line means, squares;
    line_pass pass = b->pass;
    if (slab_variant(b->slab)) {
        fold_lines(b, FOLD_SUM, &means);
        fill_per_line(b, &squares, (double)pass.columns);
        b->kernels->map[MAP_div](&means, &means, &squares, whole_vectors(b), 0, 0);
        pass.centres = &means;
    }
    fill_per_line(b, &squares, 0);
    pass.totals = &squares;
    run_line_pass(b, b->kernels->sum_squares, pass);
    map_per_line(b, MAP_affine, &squares, share, *(const double *)eps);
    map_per_line(b, MAP_rsqrt, &squares, 0, 0);
    pass.scales = &squares;
    pass.weight = b->slab->operands[WEIGHT].data;
    pass.bias = b->slab->operands[BIAS].data;
    run_line_pass(b, b->kernels->scale, pass);
}

/* The operands are those of apply_scale, in order. Halves go through a buffer. */
static void scale_run(const void *context, const int64_t *offsets, const int64_t *strides,
                      int64_t count) {
    enum { BLOCK = 1024 };
    (void)strides;
    const tn_operand *const *operands = context;
    const tn_dtype dtype = operands[0]->dtype;
    void *at[5];
    for (int i = 0; i < 5; i++)
        at[i] = operands[i]->dtype ? element_at(operands[i]->data, operands[i]->dtype, offsets[i])
                                   : NULL;
    line_pass pass = {.out = at[0],
                      .in = at[1],
                      .rows = 1,
                      .columns = count,
                      .centres = at[2],
                      .scales = at[3],
                      .shifts = at[4]};
    if (is_real(dtype)) {
        real_kernels_for(dtype)->scale(&pass);
        return;
    }
    _Alignas(64) float block[BLOCK], centre, shift;
    convert_elements(&centre, TN_F32, at[2], operands[2]->dtype, 1);
    if (at[4]) convert_elements(&shift, TN_F32, at[4], dtype, 1);
    pass.in = pass.out = block;
    pass.centres = &centre;
    pass.shifts = at[4] ? &shift : NULL;
    for (int64_t done = 0; done < count; done += BLOCK) {
        pass.columns = min(BLOCK, count - done);
        convert_elements(block, TN_F32, element_at(at[1], dtype, done), dtype, pass.columns);
        simd.isa.f32->scale(&pass);
        convert_elements(element_at(at[0], dtype, done), dtype, block, TN_F32, pass.columns);
    }
}

/* out = (x - mean) * scale + bias. Planes that each have one of the three take one micro-kernel. */
static void apply_scale(const slab *s) {
    const tn_operand *o = s->operands, *const operands[] = {&o[OUTPUT], &o[INPUT], &o[MEAN],
                                                            &o[SCALE], &o[BIAS]};
    tn_walk walk;
    tn_walk_broadcast(&walk, operands[0], operands + 1, 4);
    const int64_t *inner = walk.stride[walk.rank - 1];
    if (walk.size[walk.rank - 1] >= LONG_PLANE && inner[0] == 1 && inner[1] == 1 &&
        !(inner[2] | inner[3] | inner[4])) {
        for_each_run(s->sharing, &walk, 1, scale_run, operands);
        return;
    }
    formula f;
    formula_start(&f);
    int value = formula_with(&f, TN_ELEMENTWISE_SUB, formula_load(&f, &o[INPUT]), &o[MEAN]);
    value = formula_with(&f, TN_ELEMENTWISE_MUL, value, &o[SCALE]);
    formula_with(&f, TN_ELEMENTWISE_ADD, value, &o[BIAS]);
    formula_run(s->sharing, &f, &o[OUTPUT]);
}

/* From the mean and the variance. Without an operand SCALE, the variance is overwritten. */
static void normalize(const slab *s) {
    const tn_operand *o = s->operands;
    const bool merges_weight = s->operand_count > SCALE;
    formula f;
    formula_start(&f);
    int value = formula_with_number(&f, TN_ELEMENTWISE_ADD, formula_load(&f, &o[VARIANCE]),
                                    tn_job_float(s->job, "eps"));
    value = formula_unary(&f, TN_ELEMENTWISE_RSQRT, value);
    if (merges_weight) formula_with(&f, TN_ELEMENTWISE_MUL, value, &o[WEIGHT]);
    formula_run(s->sharing, &f, &o[merges_weight ? SCALE : VARIANCE]);
    if (merges_weight) {
        apply_scale(s);
        return;
    }
    formula_start(&f);
    value = formula_with(&f, TN_ELEMENTWISE_SUB, formula_load(&f, &o[INPUT]), &o[MEAN]);
    value = formula_with(&f, TN_ELEMENTWISE_MUL, value, &o[VARIANCE]);
    value = formula_with(&f, TN_ELEMENTWISE_MUL, value, &o[WEIGHT]);
    formula_with(&f, TN_ELEMENTWISE_ADD, value, &o[BIAS]);
    formula_run(s->sharing, &f, &o[OUTPUT]);
}

static void measure_and_normalize(const slab *s) {
    const tn_operand *o = s->operands;
    const bool repeats_means = o[MEAN].dtype && numel(&o[MEAN]) > numel(&o[VARIANCE]);
    if (o[MEAN].dtype) {
        reduce_operand(s, FOLD_SUM, &o[INPUT], (double)s->length,
                       &o[repeats_means ? VARIANCE : MEAN]);
    }
    if (repeats_means) cast_operand(s->sharing, &o[MEAN], &o[VARIANCE]);
    reduce_squares(s, &o[MEAN], (double)s->length, &o[VARIANCE]);
    normalize(s);
}

static void run_trailing(const slab *s) {
    for (int i = 1; i < s->job->input_count; i++) {
        const tn_operand *given = s->job->inputs[i], *own = &s->operands[WEIGHT + i - 1];
        if (own->dtype && own->data != given->data) cast_operand(s->sharing, own, given);
    }
    const double eps = tn_job_float(s->job, "eps");
    if (s->operand_count == MEAN)
        for_each_line_block(s, 2, normalize_lines, &eps);
    else
        for_each_slab(s, 2, measure_and_normalize);
}

/* A vector [channels], as an operand that broadcasts along dimension 1. */
static void add_per_channel(slab *s, const tn_operand *vector) {
    tn_operand shaped = *vector;
    shaped.shape.rank = s->operands[INPUT].shape.rank - 1;
    for (int d = 1; d < shaped.shape.rank; d++) shaped.shape.size[d] = 1;
    slab_add(s, &shaped);
}

static void lay_out_batch_norm(slab *s) {
    enum { GIVEN_MEAN = 1, GIVEN_VARIANCE, GIVEN_WEIGHT, GIVEN_BIAS };
    static const int order[] = {GIVEN_WEIGHT, GIVEN_BIAS, GIVEN_MEAN, GIVEN_VARIANCE};
    slab_start(s, slab_input(s, 0, LONG_PLANE), ~2U);
    slab_add(s, s->job->outputs[0]);
    for (int i = 0; i < 4; i++) add_per_channel(s, s->job->inputs[order[i]]);
    slab_add_statistic(s, widened(s->job->dtype));
}

/* `x`, with its channels at `dim` split into groups. A parameter gains dimensions of size 1. */
static tn_operand grouped(const tn_job *job, const tn_operand *x, int dim) {
    const tn_dims *whole = &job->inputs[0]->shape;
    const int64_t given = tn_job_int(job, "groups"), groups = given ? given : whole->size[1];
    tn_operand split = *x;
    split.shape.rank = whole->rank + dim;
    split.shape.size[dim] = groups;
    for (int d = dim + 1; d < split.shape.rank; d++) {
        const bool exists = d - 1 < x->shape.rank;
        split.shape.size[d] = d == dim + 1 ? whole->size[1] / groups
                              : exists     ? x->shape.size[d - 1]
                                           : 1;
        split.strides[d] = exists ? x->strides[d - 1] : 0;
    }
    split.strides[dim] = split.strides[dim + 1] * split.shape.size[dim + 1];
    return split;
}

static void lay_out_groups(slab *s) {
    const tn_job *job = s->job;
    const tn_operand views[] = {grouped(job, slab_input(s, 0, LONG_PLANE), 1),
                                grouped(job, job->outputs[0], 1), grouped(job, job->inputs[1], 0),
                                grouped(job, job->inputs[2], 0)};
    slab_start(s, &views[INPUT], ~3U);
    for (int i = OUTPUT; i <= BIAS; i++) slab_add(s, &views[i]);

    /* Each channel has a scale. Where channels are innermost, each has a copy of its mean too, so
     * that a pixel is one run in all operands. */
    for (int i = MEAN; i <= SCALE; i++) {
        s->reduced = i == SCALE || (i == MEAN && views[INPUT].strides[2] == 1) ? ~7U : ~3U;
        slab_add_statistic(s, widened(job->dtype));
    }
    s->reduced = ~3U;
}

static void run_groups(const slab *s) { for_each_slab(s, 2, measure_and_normalize); }

const tn_kernel *const normalization_kernels[] = {
    SLAB_KERNEL("layer_norm", TN_DTYPES_FLOAT, "dims eps", lay_out_trailing, run_trailing, true),
    SLAB_KERNEL("rms_norm", TN_DTYPES_FLOAT, "dims eps", lay_out_trailing, run_trailing, false),
    SLAB_KERNEL("batch_norm", TN_DTYPES_FLOAT, "eps", lay_out_batch_norm, normalize, 0),
    SLAB_KERNEL("group_norm", TN_DTYPES_FLOAT, "groups eps", lay_out_groups, run_groups, 0),
    NULL,
};
