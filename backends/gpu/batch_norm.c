/* Batch norm in training and its gradients, in two launches each: the sums, and the result. */
#include "backends/gpu/batch_norm.h"

#include "backends/gpu/planes.h"

#include "backends/gpu/kernels/batch_norm.h"

/* Kinds, and the inputs. A claim has the last of each list too. */
enum { FORWARD, FORWARD_WITH_RELU, BACKWARD };
enum { X, WEIGHT, BIAS, RESIDUAL, FORWARD_INPUTS };
enum {
    GRADIENT,
    BACKWARD_X,
    BACKWARD_WEIGHT,
    MEAN,
    VARIANCE,
    RELU_RESULT,
    ADDEND,
    BACKWARD_INPUTS
};
enum { MASKED_GRADIENT = 3 };

/* Each group of batch_apply reads all the parts of its channels, so both are few. */
enum { GROUP_CHANNELS = 16, MOST_PARTS = 128 };
enum { GROUPS_PER_UNIT = 8, POSITIONS_PER_ITEM = 4, WORTH_PACKS = 4096 };

/* How groups share the pictures, in accesses of `width` elements. */
static batch_arguments divide_work(const tn_job *job, const planes *form, bool is_last, int width) {
    const int64_t across = is_last ? GROUP_CHANNELS / width : 1;
    const int64_t blocks = divide_up(form->channels, is_last ? GROUP_CHANNELS : 1);
    const int64_t plane = is_last ? 1 : form->pixels / width;
    const int64_t positions = form->images * (is_last ? form->pixels : plane);
    const int64_t rows = GROUP_SIZE / across;
    const int64_t wanted =
        divide_up((int64_t)GROUPS_PER_UNIT * gpu_traits_of(job->device)->compute_units, blocks);
    const int64_t parts =
        max(min(min(wanted, positions / rows / POSITIONS_PER_ITEM), MOST_PARTS), 1);
    const int64_t part_length = divide_up(positions, parts * rows) * rows;
    return (batch_arguments){.epsilon = number_bits(job->dtype, tn_job_float(job, "eps")),
                             .blocks = divisor_of(blocks),
                             .plane = divisor_of(plane),
                             .channels = (int32_t)form->channels,
                             .positions = (int32_t)positions,
                             .parts = (int32_t)divide_up(positions, part_length),
                             .part_length = (int32_t)part_length,
                             .across = (int32_t)across,
                             .count = (int32_t)(form->images * form->pixels)};
}

static gpu_memory picture(gpu_stages *st, int input, const planes *form) {
    const tn_operand *x = optional_input(st->job, input);
    return x ? planes_as(st, x, *form).memory : (gpu_memory){0};
}

static gpu_memory vector(gpu_stages *st, int input) {
    return stage_contiguous(st, optional_input(st->job, input));
}

static void place_forward(gpu_stages *st, const planes *form, gpu_memory *sums, gpu_memory *apply) {
    sums[1] = apply[1] = picture(st, X, form);
    apply[2] = vector(st, WEIGHT);
    apply[3] = vector(st, BIAS);
    apply[4] = picture(st, RESIDUAL, form);
}

static void place_backward(gpu_stages *st, const planes *form, gpu_memory *sums,
                           gpu_memory *apply) {
    const tn_job *job = st->job;
    sums[1] = apply[1] = picture(st, BACKWARD_X, form);
    sums[2] = apply[4] = picture(st, GRADIENT, form);
    sums[3] = picture(st, ADDEND, form);
    sums[4] = picture(st, RELU_RESULT, form);
    sums[6] = vector(st, MEAN);
    apply[2] = vector(st, BACKWARD_WEIGHT);
    apply[3] = vector(st, VARIANCE);
    if (job->output_count > MASKED_GRADIENT)
        sums[0] = apply[4] = memory_of(job->outputs[MASKED_GRADIENT]);
}

static bool has_one_shape(const tn_job *job, const tn_operand *x) {
    bool same = count_of(x) > 0;
    for (int i = 0; i < job->input_count; i++) {
        const tn_operand *other = optional_input(job, i);
        const bool is_picture =
            job_kind(job) == BACKWARD ? i == GRADIENT || i >= RELU_RESULT : i == RESIDUAL;
        same &= !other || !is_picture || tn_dims_equal(&other->shape, &x->shape);
    }
    return same;
}

static bool list_batch_norm(gpu_stages *st) {
    const tn_job *job = st->job;
    const bool is_backward = job_kind(job) == BACKWARD;
    const tn_operand *x = job->inputs[is_backward ? BACKWARD_X : X];
    if (!has_one_shape(job, x)) return false;
    for (int i = 0; i < job->output_count && is_channels_last(x); i += MASKED_GRADIENT)
        ask_for_channels_last(st, i);
    const planes form = planes_of(st, job->outputs[0]);
    const bool is_last = form.pixels == 1 || is_channels_last(job->outputs[0]);

    gpu_work sums = {PROGRAM_BATCH_SUMS, variant_of(job->dtype), .defines = {{"LAST", is_last}}};
    gpu_work apply = sums;
    (is_backward ? place_backward : place_forward)(st, &form, sums.buffers, apply.buffers);
    apply.program = PROGRAM_BATCH_APPLY;
    apply.buffers[0] = form.memory;
    apply.buffers[6] = memory_of(job->outputs[1]);
    apply.buffers[7] = memory_of(job->outputs[2]);
    const int64_t most_parts = divide_work(job, &form, is_last, 1).parts * 2L;
    sums.buffers[5] = apply.buffers[5] = take_scratch(
        st, (size_t)((3 * most_parts + 1) * form.channels) * bytes_of(number_dtype(job->dtype)));

    const int pack = gpu_pack_of(job->dtype);
    bool is_packed = count_of(x) >= WORTH_PACKS &&
                     (is_last ? form.channels : form.pixels) % pack == 0 &&
                     gpu_is_aligned(form.memory, GPU_PACK_BYTES) &&
                     gpu_is_aligned(apply.buffers[4], GPU_PACK_BYTES);
    for (int i = 0; i < 5; i++) is_packed &= gpu_is_aligned(sums.buffers[i], GPU_PACK_BYTES);
    batch_arguments a = divide_work(job, &form, is_last, is_packed ? pack : 1);
    a.is_backward = is_backward;
    a.has_weight = optional_input(job, is_backward ? BACKWARD_WEIGHT : WEIGHT) != NULL;
    a.has_bias = !is_backward && optional_input(job, BIAS);
    a.has_addend = is_backward && optional_input(job, ADDEND);
    a.has_mask = is_backward && optional_input(job, RELU_RESULT);
    a.has_residual = !is_backward && optional_input(job, RESIDUAL);
    a.has_relu = job_kind(job) == FORWARD_WITH_RELU;
    sums.groups = apply.groups = (int64_t)a.blocks.size * a.parts;
    sums.defines[1] = apply.defines[1] = (gpu_define){"PACKED", is_packed};
    stage_launch(st, &sums, &a, sizeof a);
    stage_launch(st, &apply, &a, sizeof a);
    return true;
}

#define BATCH_NORM(name, kind)                                                                     \
    { STEPPED_KERNEL(name, TN_DTYPES_FLOAT, "eps", kind, list_batch_norm) }
const tn_kernel batch_norm_training_kernel = BATCH_NORM("batch_norm_training", FORWARD);
const tn_kernel batch_norm_backward_kernel = BATCH_NORM("batch_norm_backward", BACKWARD);
static const tn_kernel fused_kernels[] = {BATCH_NORM("fused_batch_norm", FORWARD),
                                          BATCH_NORM("fused_batch_norm", FORWARD_WITH_RELU),
                                          BATCH_NORM("fused_batch_norm_backward", BACKWARD)};

/* A call of `op` without attributes whose operands all have the picture's dtype and rank. */
static const tn_node *match_plain(const tn_matcher *m, int index, const char *op,
                                  const tn_value *x) {
    const tn_node *node = tn_match_node(m, index, op);
    for (int i = 0; node && i < node->input_count; i++) {
        const tn_value *input = tn_graph_value(m->graph, node->inputs[i]);
        if (input->dtype != x->dtype || !tn_dims_equal(&input->shape, &x->shape)) return NULL;
    }
    return node && tn_node_has_only(node, "") ? node : NULL;
}

static void claim(const tn_matcher *m, const tn_fusion *f, const tn_node *norm, int masked,
                  int kind) {
    const int32_t outputs[] = {f->result, norm->outputs[1], norm->outputs[2], masked};
    const tn_claim claim = {.size = sizeof claim,
                            .nodes = f->nodes,
                            .inputs = f->inputs,
                            .outputs = outputs,
                            .node_count = f->node_count,
                            .input_count = kind == BACKWARD ? BACKWARD_INPUTS : FORWARD_INPUTS,
                            .output_count = 3 + (masked >= 0),
                            .kernel = &fused_kernels[kind],
                            .model = norm};
    if (f->node_count > 1) tn_offer_claim(m->offer, &claim);
}

static void claim_forward(const tn_matcher *m, tn_fusion *f, const tn_node *norm) {
    const tn_value *x = tn_graph_value(m->graph, norm->inputs[X]);
    int next = tn_match_sole_user(m->graph, f->result);
    const tn_node *sum = match_plain(m, next, "add", x);
    if (sum) {
        f->inputs[RESIDUAL] = tn_node_other_input(sum, f->result);
        tn_fusion_extend(f, m->graph, next);
        next = tn_match_sole_user(m->graph, f->result);
    }
    const bool has_relu = match_plain(m, next, "relu", x) && tn_fusion_extend(f, m->graph, next);
    claim(m, f, norm, -1, has_relu ? FORWARD_WITH_RELU : FORWARD);
}

/* The gradient after the ReLU is an output too, since a residual's branch reads it. */
static void claim_backward(const tn_matcher *m, tn_fusion *f, const tn_node *norm) {
    const tn_value *x = tn_graph_value(m->graph, norm->inputs[BACKWARD_X]);
    const tn_value *masked = tn_graph_value(m->graph, norm->inputs[GRADIENT]);
    const tn_node *relu = match_plain(m, masked->producer, "relu_backward", x);
    if (!relu) return;
    tn_fusion_add(f, masked->producer);
    f->inputs[GRADIENT] = relu->inputs[0];
    f->inputs[RELU_RESULT] = relu->inputs[1];
    const tn_value *g = tn_graph_value(m->graph, relu->inputs[0]);
    const tn_node *sum = match_plain(m, g->producer, "add", x);
    if (sum && tn_match_sole_user(m->graph, g->index) == masked->producer) {
        tn_fusion_add(f, g->producer);
        f->inputs[GRADIENT] = sum->inputs[0];
        f->inputs[ADDEND] = sum->inputs[1];
    }
    claim(m, f, norm, masked->index, BACKWARD);
}

void claim_batch_norm(const tn_matcher *m, int node) {
    const tn_node *forward = tn_match_node(m, node, batch_norm_training_kernel.op);
    const tn_node *norm = forward ? forward : tn_match_node(m, node, batch_norm_backward_kernel.op);
    tn_fusion f = {.size = sizeof f};
    if (!norm || !tn_node_has_only(norm, "eps") || !tn_fusion_start(&f, m->graph, node) ||
        tn_graph_value(m->graph, f.result)->dtype == TN_F64)
        return;
    (forward ? claim_forward : claim_backward)(m, &f, norm);
}
