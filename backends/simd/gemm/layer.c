/* What matrix products and convolutions share: their bias, and the way to their output. */
#include "backends/simd/gemm/layer.h"

void layer_release(void *prepared) {
    layer *l = prepared;
    if (l->earlier) layer_release(l->earlier);
    tn_free(l->scale);
    tn_free(l->shift);
    if (!l->store) tn_free(l->weights);
    store_release(l->store);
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
    if (bias ? !(bias->flags & TN_OPERAND_CONSTANT) : !l->shift) return true;
    l->bias = tn_alloc_aligned(s, (size_t)channels, sizeof(float));
    for (int64_t c = 0; l->bias && c < channels; c++) {
        float value = bias ? read_float((const float *)bias->data + c * bias_stride(bias)) : 0;
        if (bias && l->scale) value *= l->scale[c];
        l->bias[c] = l->shift ? value + l->shift[c] : value;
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
    t->epilogue = l ? l->epilogue : (epilogue){0};
    t->deferred =
        lifted || (residual && (!tn_dims_equal(shape, &residual->shape) ||
                                !same_layout(shape, t->operand.strides, residual->strides) ||
                                !(adds_early || t->epilogue.residual_last)));
    if (t->deferred)
        t->epilogue = (epilogue){0};
    else if (residual)
        t->epilogue.residual = residual->data;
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

static void finish_deferred(const target *t, const tn_job *job) {
    const epilogue *e = &((const layer *)job->prepared)->epilogue;
    const tn_operand *residual = layer_input(job, LAYER_RESIDUAL), bias = late_bias(job);
    const function add = {MAP_add, 0, 0};
    const tn_operand *inputs[3] = {&t->operand};
    program code = {.input_count = 1};
    int value = t->scale == 1 ? 0 : program_add(&code, (function){MAP_affine, t->scale, 0}, 0, 0);
    if (bias.data) {
        inputs[code.input_count] = &bias;
        value = program_add(&code, add, value, code.input_count++);
    }
    if (e->residual_last) value = program_add(&code, e->activation, value, value);
    if (residual) {
        inputs[code.input_count] = residual;
        value = program_add(&code, add, value, code.input_count++);
    }
    if (!e->residual_last) program_add(&code, e->activation, value, value);
    program_run(job, &code, job->outputs[0], inputs);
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
