/* What matrix products and convolutions share: their bias, and the way to their output. */
#include "backends/simd/gemm/layer.h"

void layer_release(void *prepared) {
    layer *l = prepared;
    if (l->earlier) layer_release(l->earlier);
    tn_free(l->epilogue.scale);
    tn_free(l->epilogue.shift);
    tn_free(l->chain);
    layer_free_weights(l);
    tn_free(l->lifted);
    tn_free(l->bias);
    tn_free(l->widened);
    tn_free(l->weight_zero_points);
    tn_free(l->weight_sums);
    for (int64_t i = 0; l->outliers && i < l->panel_count; i++) tn_free(l->outliers[i].at);
    tn_free(l->outliers);
    tn_free(l);
}

static int64_t bias_stride(const tn_operand *bias) {
    return numel(bias) == 1 ? 0 : stride_at(bias, -1);
}

bool layer_fold_bias(tn_scope *s, layer *l, const tn_operand *bias, int64_t channels) {
    if (bias ? !(bias->flags & TN_OPERAND_CONSTANT) : !l->epilogue.shift) return true;
    l->bias = tn_alloc_aligned(s, (size_t)channels, sizeof(float));
    for (int64_t c = 0; l->bias && c < channels; c++) {
        float value = bias ? read_float((const float *)bias->data + c * bias_stride(bias)) : 0;
        if (bias && l->epilogue.scale) value *= l->epilogue.scale[c];
        l->bias[c] = l->epilogue.shift ? value + l->epilogue.shift[c] : value;
    }
    return l->bias != NULL;
}

layer *layer_prepare(tn_job *job, int64_t channels) {
    if (!job->prepared) job->prepared = tn_alloc(job->scope, 1, sizeof(layer));
    layer *l = job->prepared;
    return l && layer_fold_bias(job->scope, l, layer_input(job, LAYER_BIAS), channels) ? l : NULL;
}

const float *layer_bias(const tn_job *job, int64_t channels, scratch *memory) {
    const layer *l = job->prepared;
    const tn_operand *bias = layer_input(job, LAYER_BIAS);
    if (l && l->lifted) return NULL;
    if (l && l->bias) return l->bias;
    if (!bias) return NULL;
    if (bias_stride(bias) == 1) return bias->data;
    float *copy = scratch_take(memory, channels);
    if (copy) copy_matrix(copy, 0, bias->data, 0, bias_stride(bias), 1, channels, channels);
    return copy;
}

void target_lay_out(target *t, const tn_job *job, const tn_dims *shape, const int32_t *order,
                    bool adds_early, scratch *memory) {
    const tn_operand *out = job->outputs[0], *residual = layer_input(job, LAYER_RESIDUAL);
    const layer *l = job->prepared;
    t->operand = (tn_operand){.dtype = TN_F32, .shape = *shape};
    dense_strides(t->operand.strides, shape, order);
    const bool lifted = l && l->lifted;
    t->scale = 1;
    t->staged = lifted || !tn_dims_equal(shape, &out->shape) ||
                !same_layout(shape, t->operand.strides, out->strides);
    t->operand.data = t->staged ? scratch_take(memory, numel(&t->operand)) : out->data;
    const bool adds_in_kernel = residual && tn_dims_equal(shape, &residual->shape) &&
                                same_layout(shape, t->operand.strides, residual->strides) &&
                                (adds_early || (l && l->epilogue.residual == TN_RESIDUAL_LAST));
    t->deferred = lifted || (residual && !adds_in_kernel) ||
                  (l && l->chain && !epilogue_chain_suits(l->chain, &t->operand));
    t->epilogue = l && !t->deferred ? layer_epilogue(l) : (bound_epilogue){0};
    t->epilogue.result = t->operand.data;
    if (residual && !t->deferred) t->epilogue.residual = residual->data;
}

/* A lifted layer's bias, as an operand that broadcasts over the result; without one, no data. */
static tn_operand late_bias(const tn_job *job) {
    const layer *l = job->prepared;
    const tn_operand *given = layer_input(job, LAYER_BIAS);
    tn_operand bias = {.dtype = TN_F32};
    if (!l->lifted || !(l->bias || given)) return bias;
    bias.data = l->bias ? l->bias : given->data;
    bias.strides[0] = l->bias ? 1 : bias_stride(given);
    bias.shape.rank = convolves(job) ? job->outputs[0]->shape.rank - 1 : 1;
    for (int d = 0; d < bias.shape.rank; d++) {
        bias.shape.size[d] = d ? 1 : size_at(job->outputs[0], -bias.shape.rank);
    }
    return bias;
}

/* Makes `addend` the expression's next input, and adds it to `value`. */
static int add_input(tn_expression *e, const tn_operand **inputs, int value,
                     const tn_operand *addend) {
    inputs[e->input_count] = addend;
    return expression_binary(e, TN_ELEMENTWISE_ADD, value, tn_expression_input(e, TN_F32));
}

static void finish_deferred(const target *t, const tn_job *job) {
    const layer *l = job->prepared;
    const tn_epilogue *steps = &l->epilogue;
    const tn_operand *residual = layer_input(job, LAYER_RESIDUAL), bias = late_bias(job);
    const tn_operand *inputs[3] = {&t->operand};
    tn_expression e;
    expression_start(&e, 1);
    int value = 0;
    if (t->scale != 1) {
        value = expression_unary(&e, (tn_elementwise){TN_ELEMENTWISE_AFFINE, t->scale, 0}, value);
    }
    if (bias.data) value = add_input(&e, inputs, value, &bias);
    if (steps->residual == TN_RESIDUAL_FIRST) value = add_input(&e, inputs, value, residual);
    value = expression_unary(&e, steps->activation, value);
    const bool adds_last = steps->residual == TN_RESIDUAL_LAST;
    if (adds_last && !l->chain) add_input(&e, inputs, value, residual);
    expression_run(job, &e, job->outputs[0], inputs);
    if (l->chain) epilogue_chain_run(job, l->chain, job->outputs[0], adds_last ? residual : NULL);
}

void target_finish(const target *t, const tn_job *job) {
    const tn_operand *out = job->outputs[0];
    if (t->deferred) {
        finish_deferred(t, job);
    } else if (t->staged) {
        copy_strided(job, &out->shape, tn_dtype_bits(out->dtype) / 8, out->data, out->strides,
                     t->operand.data, t->operand.strides);
    }
}
