/* Claiming convolutions from a graph, with their epilogues and the casts beside them, and putting
 * their constants in the form that they are read in, once. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "backends/gpu/convolution.h"

static const tn_value *value_at(const tn_matcher *m, int value) {
    return tn_graph_value(m->graph, value);
}

static bool is_single_or_half(tn_dtype dtype) {
    return dtype == TN_F32 || dtype == TN_F16 || dtype == TN_BF16;
}

/* The node, if it is an open call of the kernel's operator that a claim can run. */
static const tn_node *match_call(const tn_matcher *m, int index, const tn_kernel *kernel) {
    const tn_node *node = tn_match_node(m, index, kernel->op);
    return node && tn_node_has_only(node, kernel->attributes) &&
                   is_single_or_half(value_at(m, node->outputs[0])->dtype)
               ? node
               : NULL;
}

static const tn_node *match_cast(const tn_matcher *m, int index) {
    const tn_node *node = tn_match_node(m, index, "copy");
    return node && tn_node_has_only(node, "dtype") &&
                   is_single_or_half(value_at(m, node->inputs[0])->dtype) &&
                   is_single_or_half(value_at(m, node->outputs[0])->dtype)
               ? node
               : NULL;
}

/* A constant that has no gaps, and whose taps are one run; else NULL. */
static const tn_value *dense_constant(const tn_value *v) {
    if (!v->constant || tn_numel(v->constant) == 0) return NULL;
    tn_operand x = {.dtype = v->dtype, .shape = v->shape};
    const tn_dims strides = tn_strides(v->constant);
    int64_t last = 0;
    for (int d = 0; d < x.shape.rank; d++)
        last += (x.shape.size[d] - 1) * (x.strides[d] = strides.size[d]);
    return last + 1 == count_of(&x) && last < GPU_MAX_ELEMENTS && planes_describe(&x, &(planes){0})
               ? v
               : NULL;
}

/* Of a dense constant; NaN if it has one. Without their signs, floats are ordered as their bits. */
static double largest_magnitude(const tn_value *v) {
    const char *data = tn_data_ptr(v->constant);
    const int64_t count = tn_numel(v->constant);
    uint32_t single = 0, bits;
    uint16_t half = 0, half_bits;
    for (int64_t i = 0; v->dtype == TN_F32 && i < count; i++) {
        memcpy(&bits, data + i * 4, 4);
        single = (bits &= INT32_MAX) > single ? bits : single;
    }
    for (int64_t i = 0; v->dtype != TN_F32 && i < count; i++) {
        memcpy(&half_bits, data + i * 2, 2);
        half = (half_bits &= INT16_MAX) > half ? half_bits : half;
    }
    double largest;
    tn_convert(&largest, TN_F64, v->dtype == TN_F32 ? (void *)&single : &half, v->dtype, 1);
    return largest;
}

static double folded_bias(const prepared_convolution *p, int64_t channel) {
    const tn_epilogue *e = &p->epilogue;
    const double bias = p->bias ? tn_channel_value(p->bias, channel) : 0;
    return e->shift ? bias * (e->scale ? e->scale[channel] : 1) + e->shift[channel] : bias;
}

/* Whether the scales and shifts leave the weights and the bias within their dtype's range. */
static bool folds_safely(const prepared_convolution *p, int64_t channels) {
    const tn_epilogue *e = &p->epilogue;
    const double limit = p->weight->dtype == TN_F16 ? 65504 : FLT_MAX / 2;
    double scale = 0;
    for (int64_t c = 0; c < channels; c++) {
        if (!(fabs(folded_bias(p, c)) <= limit)) return false;
        if (e->scale) scale = fmax(scale, fabsf(e->scale[c]));
    }
    return scale <= 1 || largest_magnitude(p->weight) * scale <= limit;
}

/* What is kept on the device, in this order: the factors, the bias, and the weight. The first two
 * come from the host, and are what tells one folding of a weight from another. */
typedef struct constants {
    const planes *source;
    planes weight, bias;
    gpu_planes factor_strides;
    size_t bias_at, weight_at;
    const char *host;
} constants;

typedef struct constants_key {
    int32_t kind, groups, uses_library, has_weight;
    float factors[];
} constants_key;

static void fill_constants(tn_job *job, gpu_memory memory, const void *context) {
    const constants *c = context;
    if (c->weight_at &&
        gpu_driver.devices->upload(job->scope, job->device, job->stream, memory.buffer,
                                   memory.offset, c->host, c->weight_at) != TN_OK)
        return;
    planes weight = c->weight;
    weight.memory = memory_after(memory, (int64_t)c->weight_at);
    if (weight.dtype)
        planes_arrange(&(gpu_stages){.job = job}, &weight, c->source,
                       c->bias_at ? memory : (gpu_memory){0}, c->factor_strides);
}

static size_t whole_lines(size_t bytes) { return (bytes + 255) / 256 * 256; }

static void keep_constants(tn_job *job, prepared_convolution *p, constants *c, int64_t channels) {
    const tn_epilogue *e = &p->epilogue;
    c->bias_at = e->scale ? whole_lines((size_t)channels * sizeof *e->scale) : 0;
    c->weight_at = c->bias_at + (c->bias.dtype ? whole_lines(planes_bytes(&c->bias)) : 0);
    const size_t key_bytes = sizeof(constants_key) + c->weight_at;
    constants_key *key = tn_alloc(job->scope, key_bytes, 1);
    if (!key) return;
    *key = (constants_key){job_kind(job), (int32_t)tn_job_int(job, "groups"), p->uses_library,
                           c->weight.dtype != 0};
    char *host = (char *)key->factors;
    if (e->scale) memcpy(host, e->scale, (size_t)channels * sizeof *e->scale);
    for (int64_t i = 0; c->bias.dtype && i < channels; i++)
        tn_convert(host + c->bias_at + (size_t)i * bytes_of(job->dtype), job->dtype,
                   &(double){folded_bias(p, i)}, TN_F64, 1);
    c->host = host;
    const size_t bytes = c->weight_at + (c->weight.dtype ? planes_bytes(&c->weight) : 0);
    p->kept = gpu_keep_shared(job, p->weight->constant, key, key_bytes, bytes, fill_constants, c);
    tn_free(key);
    if (!p->kept) return;
    p->kept_bias = c->bias;
    p->kept_weight = c->weight;
    p->kept_bias.memory = memory_after(gpu_shared_memory(p->kept), (int64_t)c->bias_at);
    p->kept_weight.memory = memory_after(gpu_shared_memory(p->kept), (int64_t)c->weight_at);
    if (c->weight.dtype) tn_job_consume(job, LAYER_WEIGHT);
}

/* A library fuses a residual or a ReLU only with a bias, so one of zeros is kept for that. */
static tn_status prepare_convolution(tn_job *job) {
    prepared_convolution *p = job->prepared;
    const tn_epilogue *e = &p->epilogue;
    p->uses_library = library_takes(job->scope, job->device, job->dtype);
    if (!p->weight) return tn_scope_status(job->scope);
    const tn_dims *shape = &p->weight->shape;
    const convolution_form f = convolution_form_of(job, shape, job->dtype, p->uses_library);
    const bool is_forward = job_kind(job) == CONVOLVES;
    const int64_t channels =
        is_forward ? shape->size[0] : shape->size[1] * tn_job_int(job, "groups");
    const int64_t padded = is_forward ? f.filters : f.channels;
    planes source;
    planes_describe(job->inputs[LAYER_WEIGHT], &source);
    constants c = {.source = &source, .factor_strides = {is_forward, !is_forward, 0}};
    if (e->scale || !same_planes(&source, &f.weight)) c.weight = f.weight;
    const bool has_bias = job_kind(job) <= TRANSPOSES && optional_input(job, LAYER_BIAS);
    const bool needs_zeros = f.uses_library && is_forward && (e->residual || e->activation.kind);
    if (e->shift || (p->bias && padded != channels) || (!has_bias && needs_zeros))
        c.bias = dense_planes(job->dtype, 1, padded, 1, true);
    if (c.weight.dtype || c.bias.dtype) keep_constants(job, p, &c, channels);
    return tn_scope_status(job->scope);
}

static void forget_affine(tn_epilogue *e) {
    tn_free(e->scale);
    tn_free(e->shift);
    *e = (tn_epilogue){.size = sizeof *e};
}

static void release_convolution(void *prepared) {
    prepared_convolution *p = prepared;
    forget_affine(&p->epilogue);
    gpu_release_shared(p->kept);
    tn_free(p);
}

/* A transposed convolution's factors go with its weight's second dimension only in one group. */
static void take_epilogue(tn_scope *s, const tn_matcher *m, int index, int kind,
                          prepared_convolution *p, tn_fusion *fusion) {
    const tn_node *node = tn_graph_node(m->graph, index);
    const tn_value *bias = value_at(m, tn_node_input(node, LAYER_BIAS));
    const int64_t channels = value_at(m, node->outputs[0])->shape.size[1];
    p->bias = bias && bias->constant ? bias : NULL;
    tn_epilogue_rules rules = {
        .size = sizeof rules,
        .channel_dim = 1,
        .takes_affine = p->weight && (!bias || p->bias) &&
                        (kind == CONVOLVES || tn_node_attr(node, "groups")->as.integer == 1),
        .takes_residual = true,
        .accepts = accepts_activation};
    if (tn_match_epilogue(s, m, &rules, fusion, &p->epilogue) != TN_OK || !p->epilogue.shift ||
        folds_safely(p, channels))
        return;
    forget_affine(&p->epilogue);
    rules.takes_affine = false;
    tn_fusion_start(fusion, m->graph, index);
    tn_match_epilogue(s, m, &rules, fusion, &p->epilogue);
}

/* A picture with few channels is copied anyway, to give it more. */
static void take_cast_of_picture(const tn_matcher *m, int index, tn_fusion *fusion) {
    const tn_value *x = value_at(m, fusion->inputs[LAYER_INPUT]);
    const tn_node *cast = match_cast(m, x->producer);
    if (cast && tn_match_sole_user(m->graph, x->index) == index && x->shape.size[1] % 4 != 0 &&
        fusion->inputs[LAYER_RESIDUAL] != x->index && tn_fusion_add(fusion, x->producer))
        fusion->inputs[LAYER_INPUT] = cast->inputs[0];
}

static void claim_convolution(tn_scope *s, const tn_matcher *m, int index, tn_kernel kernel) {
    const tn_node *node = match_call(m, index, &kernel);
    prepared_convolution *p = node ? tn_alloc(s, 1, sizeof *p) : NULL;
    if (!p) return;
    const int kind = ((const stepped_operator *)kernel.data)->kind;
    tn_fusion fusion = {.size = sizeof fusion};
    tn_fusion_start(&fusion, m->graph, index);
    p->epilogue.size = sizeof p->epilogue;
    if (kind != DERIVES_WEIGHT) p->weight = dense_constant(value_at(m, node->inputs[LAYER_WEIGHT]));
    p->has_finite_weights =
        kind == TRANSPOSES && p->weight && isfinite(largest_magnitude(p->weight));
    if (kind <= TRANSPOSES) take_epilogue(s, m, index, kind, p, &fusion);
    if (kind == CONVOLVES) take_cast_of_picture(m, index, &fusion);
    const int next = tn_match_sole_user(m->graph, fusion.result);
    if (kind == DERIVES_WEIGHT && match_cast(m, next)) tn_fusion_extend(&fusion, m->graph, next);

    if (fusion.node_count > 1) kernel.op = "fused_convolution";
    kernel.prepare = prepare_convolution;
    kernel.release_prepared = release_convolution;
    /* Even a lone one is claimed, since only in a plan can its result be channels last. */
    if (tn_scope_status(s) == TN_OK)
        tn_fusion_claim(&fusion, m->offer, &kernel, node, p);
    else
        release_convolution(p);
}

static bool list_weight_cast(gpu_stages *st) {
    const tn_operand *weight = st->job->outputs[0];
    if (weight->shape.size[1] > 1 && library_takes(st->job->scope, st->job->device, weight->dtype))
        ask_for_channels_last(st, 0);
    stage_copy(st, weight, st->job->inputs[0]);
    return true;
}

static const tn_kernel weight_cast = {
    STEPPED_KERNEL("convolution_weight", 0, "", 0, list_weight_cast)};

/* Under autocast a weight is cast in each run, and the same launch can reorder it for all that read
 * it. */
static void claim_weight_cast(const tn_matcher *m, int index) {
    const tn_node *cast = match_cast(m, index);
    const tn_value *weight = cast ? value_at(m, cast->outputs[0]) : NULL;
    bool is_weight = weight && weight->user_count > 0;
    for (int i = 0; is_weight && i < weight->user_count; i++) {
        const tn_node *user = tn_graph_node(m->graph, weight->users[i]);
        const char *op = tn_op_name(user->op);
        is_weight = strncmp(op, "conv", 4) == 0 &&
                    strcmp(op, convolution_backward_weight_kernel.op) != 0 &&
                    user->inputs[LAYER_WEIGHT] == weight->index;
    }
    tn_fusion fusion = {.size = sizeof fusion};
    if (is_weight && tn_fusion_start(&fusion, m->graph, index))
        tn_fusion_claim(&fusion, m->offer, &weight_cast, NULL, NULL);
}

void claim_convolutions(tn_scope *s, const tn_matcher *m, int node) {
    claim_convolution(s, m, node, convolution_kernel);
    claim_convolution(s, m, node, conv_transpose_kernel);
    claim_convolution(s, m, node, convolution_backward_input_kernel);
    claim_convolution(s, m, node, convolution_backward_weight_kernel);
    claim_weight_cast(m, node);
}
