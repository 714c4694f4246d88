/* Convolution on f32, channels-last: packing the filters, and choosing among the depthwise kernel,
 * Winograd's method and implicit GEMM. */
#include "backends/simd/conv/image.h"
#include "backends/simd/gemm/lifting.h"

static const int64_t zeros[TN_MAX_RANK];

/* Whether it is depthwise, with a few filters for each channel at most, or has groups that are
 * narrower than a vector. */
static bool is_depthwise(const tn_job *job) {
    const tn_dims *weight = &job->inputs[LAYER_WEIGHT]->shape;
    const int64_t group = weight->size[1], groups = tn_job_int(job, "groups");
    const int64_t filters = weight->size[0] / groups;
    if (group == 1) return filters > 0 && filters <= (groups > 1 ? simd.isa.lanes / 2 : 1);
    return groups > 1 && group > 0 && group < simd.isa.lanes && simd.isa.lanes % group == 0 &&
           filters == group;
}

/* Weights that are packed on each run need so many outputs to repay Winograd's transform. */
enum { MIN_PIXELS_TO_TRANSFORM = 512 };

/* The tile size of the weights, or 0 if they are not transformed. */
static int transform_size(const tn_job *job) {
    const layer *l = job->prepared;
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    if (weight->flags & TN_OPERAND_CONSTANT) return l ? l->winograd_size : 0;
    const int64_t pixels = numel(job->outputs[0]) / max(weight->shape.size[0], 1);
    return pixels >= MIN_PIXELS_TO_TRANSFORM ? winograd_tile_size(job) : 0;
}

/* Describes the weights. Gives false if their strides do not fit that description, in which case
 * it is of a contiguous copy that the caller must make. */
static bool describe_weights(weight_source *source, const tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const layer *l = job->prepared;
    tn_walk filter;
    tn_walk_init(&filter, weight->shape.rank - 1, weight->shape.size + 1, 2,
                 (const int64_t *[]){zeros, weight->strides + 1});
    const bool widened = l && l->widened, fits = filter.rank == 1 && !widened;
    *source = (weight_source){.data = widened ? l->widened : weight->data,
                              .groups = tn_job_int(job, "groups"),
                              .channels = weight->shape.size[1],
                              .taps = 1,
                              .column_stride = fits ? weight->strides[0] : filter.total,
                              .step = fits ? filter.stride[0][1] : 1,
                              .scale = l ? l->epilogue.scale : NULL,
                              .winograd_size = transform_size(job),
                              .type = l ? l->type : GEMM_F32};
    source->columns = weight->shape.size[0] / source->groups;
    for (int d = 2; d < weight->shape.rank; d++) {
        source->taps = mul_sat(source->taps, weight->shape.size[d]);
    }
    return fits || widened;
}

static int64_t packed_size(const tn_job *job, const weight_source *source) {
    return is_depthwise(job) ? numel(job->inputs[LAYER_WEIGHT])
                             : mul_sat(source->groups, packed_group_words(source));
}

/* Packs as [group, taps, channels]. See WINDOW_GROUPED in isa.h for the rotations. */
static void pack_depthwise(float *packed, const weight_source *source) {
    const int64_t group = source->channels, channels = source->groups * source->columns;
    for (int64_t filter = 0; filter < channels; filter++) {
        const float *weights = source->data + filter * source->column_stride;
        const float scale = source->scale ? source->scale[filter] : 1;
        for (int64_t rotation = 0; rotation < group; rotation++) {
            const int64_t input = (filter + rotation) % group;
            float *out =
                packed + rotation * source->taps * channels + filter - filter % group + input;
            for (int64_t tap = 0; tap < source->taps; tap++) {
                out[tap * channels] =
                    scale * read_float(weights + (input * source->taps + tap) * source->step);
            }
        }
    }
}

/* `dense_copy` has room for the weights as they are, if describe_weights asks for a copy. Unless it
 * `transforms`, they are packed for the implicit GEMM. */
static gemm_type pack_filters(const tn_job *job, float *packed, float *dense_copy,
                              bool transforms) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    weight_source source;
    const bool fits = describe_weights(&source, job);
    if (!transforms) source.winograd_size = 0, source.type = GEMM_F32;
    if (!fits) {
        int64_t strides[TN_MAX_RANK];
        dense_strides(strides, &weight->shape, NULL);
        copy_strided(job, &weight->shape, sizeof *dense_copy, dense_copy, strides, weight->data,
                     weight->strides);
        source.data = dense_copy;
    }
    if (!is_depthwise(job)) return pack_weights(job, packed, &source);
    pack_depthwise(packed, &source);
    return GEMM_F32;
}

/* Whether the algorithm may skip taps that lie in the padding, for some size of input. */
static bool may_skip_padding(const tn_job *job, const weight_source *source) {
    return layer_input(job, LAYER_PADS) && !source->winograd_size && source->type == GEMM_F32 &&
           (is_depthwise(job) ||
            (source->taps > 1 && source->channels >= MIN_CHANNELS_TO_SKIP_PADDING));
}

tn_status prepare_filters(tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    if (!(weight->flags & TN_OPERAND_CONSTANT)) return TN_OK;
    layer *l = layer_prepare(job, weight->shape.size[0]);
    if (!l || numel(weight) == 0) return tn_scope_status(job->scope);
    l->winograd_size = winograd_tile_size(job);
    weight_source source;
    float *dense_copy = NULL;
    if (!describe_weights(&source, job)) {
        dense_copy = tn_alloc_aligned(job->scope, (size_t)numel(weight), sizeof *dense_copy);
    }
    l->type = source.type = gemm_type_for_weights(job, &source);
    if (layer_allocate(job, l, packed_size(job, &source)) == TN_OK) {
        l->type = source.type = pack_filters(job, l->weights, dense_copy, true);
        layer_share(job, l);
        l->has_nonfinite_weights =
            !l->widened && may_skip_padding(job, &source) &&
            classify_floats(job, l->weights, packed_size(job, &source)) & FLOATS_NOT_FINITE;
        /* Both of these fall back on the model's own weights in rare runs. */
        const bool run_may_read = !l->widened && (l->winograd_size || l->has_nonfinite_weights);
        if (!run_may_read && (dense_copy || is_depthwise(job)))
            tn_job_consume(job, LAYER_WEIGHT);
        else if (!run_may_read)
            consume_packed(job, LAYER_WEIGHT, l, &source);
    }
    tn_free(dense_copy);
    if (!l->winograd_size) {
        tn_free(l->widened);
        l->widened = NULL;
    }
    return tn_scope_status(job->scope);
}

/* NULL for the methods of this file. */
static const tn_kernel *other_method(const tn_job *job) {
    const layer *l = job->prepared;
    if (l && l->line_taps) return &winograd_line_method;
    return has_narrow_filters(job) ? &narrow_method : NULL;
}

static tn_status prepare_convolution(tn_job *job) {
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    layer *l = job->prepared;
    if (l && !l->widened && weight->flags & TN_OPERAND_CONSTANT && !winograd_tile_size(job))
        winograd_line_choose(job, l);
    if (other_method(job)) return other_method(job)->prepare(job);
    if (prepare_filters(job) != TN_OK || !job->prepared) return tn_scope_status(job->scope);
    return lift_weights(job, job->prepared);
}

typedef enum method { BY_GEMM, BY_DEPTHWISE, BY_WINOGRAD } method;

typedef struct convolution_plan {
    method method;
    geometry geometry;
    image image;
    target target;
    float *packed, *dense_copy; /* for weights that are packed on each run */
    union {
        gemm_problem gemm;
        depthwise_op depthwise;
        winograd winograd;
    } as;
} convolution_plan;

static method choose_method(const tn_job *job) {
    if (is_depthwise(job)) return BY_DEPTHWISE;
    return transform_size(job) ? BY_WINOGRAD : BY_GEMM;
}

static void lay_out(convolution_plan *plan, const tn_job *job, scratch *memory) {
    const layer *l = job->prepared;
    const tn_operand *weight = job->inputs[LAYER_WEIGHT];
    const int64_t filters = weight->shape.size[0];
    geometry *g = &plan->geometry;
    plan->method = choose_method(job);
    geometry_read(g, job, weight->shape.size + 2, layer_input(job, LAYER_PADS));
    if (plan->method == BY_DEPTHWISE) g->channels = filters;
    const gemm_type type = l ? l->type : GEMM_F32;
    const bool scales_image = is_scaled_i16(type) && plan->method == BY_GEMM && g->taps > 1;
    const bool pads =
        scales_image || (plan->method == BY_GEMM && !skips_padding(g, tn_job_int(job, "groups")));
    image_lay_out(&plan->image, g, job->inputs[LAYER_INPUT], scales_image ? type : GEMM_F32, pads,
                  memory);
    const tn_dims shape = geometry_result(g, filters);
    target_lay_out(&plan->target, job, &shape, channels_last(g->rank), plan->method != BY_DEPTHWISE,
                   memory);
    plan->packed = plan->dense_copy = NULL;
    if (!(l && l->weights) && numel(weight) > 0) {
        weight_source source;
        if (!describe_weights(&source, job)) plan->dense_copy = scratch_take(memory, numel(weight));
        plan->packed = scratch_take(memory, packed_size(job, &source));
    }
    const float *weights = l && l->weights ? l->weights : plan->packed;
    const float *bias = layer_bias(job, filters, memory);

    if (plan->method == BY_DEPTHWISE) {
        const int group = (int)weight->shape.size[1];
        plan->as.depthwise = (depthwise_op){.kind = group > 1 ? WINDOW_GROUPED : WINDOW_WEIGHTED,
                                            .group = group,
                                            .geometry = g,
                                            .image = &plan->image,
                                            .weights = weights,
                                            .bias = bias,
                                            .out = plan->target.operand.data,
                                            .epilogue = plan->target.epilogue};
        if (filters <= MAX_LANES / 2)
            plan->as.depthwise.wide_weights =
                scratch_take(memory, mul_sat(g->taps + 1, MAX_LANES * filters));
        depthwise_lay_out(&plan->as.depthwise, job->threads, memory);
    } else if (plan->method == BY_WINOGRAD) {
        plan->as.winograd = (winograd){.tile_size = transform_size(job),
                                       .type = type,
                                       .geometry = g,
                                       .image = &plan->image,
                                       .weights = weights,
                                       .bias = bias,
                                       .filters = filters,
                                       .out = plan->target.operand.data,
                                       .epilogue = plan->target.epilogue};
        winograd_lay_out(&plan->as.winograd, job->threads, memory);
    } else {
        gemm_problem *p = &plan->as.gemm;
        describe_implicit_gemm(p, g, &plan->image, tn_job_int(job, "groups"), filters, memory);
        p->c = plan->target.operand.data;
        p->type = type;
        p->b = weights;
        p->bias = bias;
        p->epilogue = plan->target.epilogue;
        if (p->k == 0) p->a = p->b = p->c; /* never read, but the base of addresses */
        gemm_lay_out(p, job->threads, memory);
    }
}

void convolution_measure(const tn_job *job, scratch *memory) {
    convolution_plan plan;
    lay_out(&plan, job, memory);
}

static tn_status reshape_convolution(tn_job *job) {
    lifted_job lifted;
    scratch memory = {0};
    tn_job_order_output(job, 0, channels_last(job->outputs[0]->shape.rank - 2));
    if (other_method(job)) return other_method(job)->reshape(job);
    if (numel(job->outputs[0]) > 0)
        convolution_measure(lifting_lay_out(&lifted, job, &memory), &memory);
    return scratch_request(job, &memory);
}

float *pack_direct_filters(const tn_job *job) {
    const layer *l = job->prepared;
    weight_source source;
    const int64_t dense_copy =
        describe_weights(&source, job) ? 0 : numel(job->inputs[LAYER_WEIGHT]);
    source.winograd_size = 0;
    source.type = GEMM_F32;
    const int64_t words = packed_size(job, &source);
    float *filters = tn_alloc_aligned(job->scope, (size_t)(words + dense_copy), sizeof *filters);
    if (!filters) return NULL;
    const uint64_t mode = cpu_keep_subnormals();
    pack_filters(job, filters, filters + words, false);
    if (l && l->lifted && l->weights == l->lifted) {
        simd.isa.map[MAP_affine](filters, filters, NULL, words, LIFT, -0.0f);
    }
    cpu_restore_mode(mode);
    return filters;
}

static void finish_winograd(const tn_job *job, const winograd *work) {
    float *filters = winograd_needs_direct(work) ? pack_direct_filters(job) : NULL;
    if (filters) winograd_run_directly(job, work, filters);
    tn_free(filters);
}

static bool skipped_nonfinite_weights(const convolution_plan *plan, const tn_job *job) {
    if (plan->image.padded || !geometry_is_padded(&plan->geometry)) return false;
    if (plan->method == BY_WINOGRAD) return false; /* its direct tiles read the padding */
    if (!plan->packed)
        return job->prepared && ((const layer *)job->prepared)->has_nonfinite_weights;
    weight_source source;
    describe_weights(&source, job);
    return classify_floats(job, plan->packed, packed_size(job, &source)) & FLOATS_NOT_FINITE;
}

void convolution_sums(const tn_job *job, scratch memory, target *result) {
    convolution_plan plan;
    lay_out(&plan, job, &memory);
    if (plan.packed) pack_filters(job, plan.packed, plan.dense_copy, true);
    image_fill(&plan.image, job, &plan.geometry, job->inputs[LAYER_INPUT]);
    switch (plan.method) {
    case BY_GEMM: gemm_run(job, &plan.as.gemm); break;
    case BY_DEPTHWISE: depthwise_run(job, &plan.as.depthwise); break;
    case BY_WINOGRAD:
        winograd_run(job, &plan.as.winograd);
        finish_winograd(job, &plan.as.winograd);
        break;
    }
    if (skipped_nonfinite_weights(&plan, job)) {
        propagate_padding_nans(plan.target.operand.data, &plan.geometry, job->inputs[LAYER_WEIGHT]);
    }
    *result = plan.target;
}

static tn_status run_convolution(tn_job *job) {
    const tn_kernel *other = other_method(job);
    return other ? other->run(job) : lifting_run(job, convolution_sums);
}

#define CONVOLUTION_FIELDS                                                                         \
    .dtypes = F32, .attributes = "stride dilation groups", .flags = ANY_LAYOUT,                    \
    .prepare = prepare_convolution, .reshape = reshape_convolution, .run = run_convolution,        \
    .release_prepared = layer_release

const tn_kernel fused_convolution = {sizeof(tn_kernel), "fused_convolution", CONVOLUTION_FIELDS};

const tn_kernel *const convolution_kernels[] = {KERNEL(.op = "convolution", CONVOLUTION_FIELDS),
                                                NULL};
