/* Convolutions, their transposes and their gradients: laying out the operands, and choosing between
 * the vendor's library and the shared kernels.
 *
 * The library works channels last, and so do its results in a plan, so that nothing is moved from
 * one convolution to the next. The shared tiles want planar pictures, and the kernels for one
 * channel a group follow their input. */
#include "backends/gpu/convolution.h"

#include <math.h>

#include "backends/gpu/window.h"

/* No engine for tensor cores has more taps along a dimension. */
enum { LONGEST_WINDOW = 32 };

bool library_takes(tn_scope *s, int device, tn_dtype dtype) {
    return gpu_driver.convolutions && gpu_driver.convolutions->takes(s, device, dtype);
}

bool is_pointwise(const gpu_convolution *c) {
    for (int d = 0; d < 3; d++)
        if (c->taps[d] != 1 || c->stride[d] != 1 || c->begin[d] || c->input[d] != c->output[d])
            return false;
    return true;
}

/* A library pads other counts of channels itself, in up to ten launches. Depthwise convolutions are
 * several times slower there.
 *
 * Only f16 has quick engines for a picture's few channels, and only for windows that overlap.
 * Otherwise a row's taps become channels, so that most of what is multiplied is not padding. */
convolution_form convolution_form_of(const tn_job *job, const tn_dims *weight, tn_dtype dtype,
                                     bool may_use_library) {
    const int64_t groups = tn_job_int(job, "groups"), pack = gpu_pack_of(dtype);
    const int64_t row_taps = weight->size[weight->rank - 1];
    const tn_dims strides = tn_job_dims(job, "stride");
    convolution_form f = {.is_channelwise = weight->size[1] == 1 && groups > 1,
                          .channels = weight->size[1] * groups,
                          .filters = weight->size[0]};
    f.uses_library = may_use_library && !f.is_channelwise && tn_dims_product(weight) > 0 &&
                     tn_dims_product(weight) < GPU_MAX_ELEMENTS / (pack * pack);
    for (int d = 2; d < weight->rank; d++) f.uses_library &= weight->size[d] <= LONGEST_WINDOW;
    if (f.uses_library && groups == 1) {
        const bool is_stem = job_kind(job) == CONVOLVES && f.channels <= STEM_CHANNELS;
        const bool has_engine = is_stem && dtype == TN_F16 && weight->rank == 4 &&
                                (strides.rank ? strides.size[1] : 1) < row_taps;
        f.unfolds_rows = is_stem && !has_engine && row_taps > 1;
        if (f.unfolds_rows) f.channels *= row_taps;
        f.channels = has_engine ? STEM_CHANNELS : divide_up(f.channels, pack) * pack;
        f.filters = divide_up(f.filters, pack) * pack;
    }
    f.weight = dense_planes(dtype, f.filters, f.channels / groups,
                            size_between(weight, 2, weight->rank - f.unfolds_rows), f.uses_library);
    if (f.unfolds_rows)
        f.weight.unfolding =
            (gpu_unfolding){divisor_of(row_taps), divisor_of(1), (int32_t)row_taps, .dilation = 1};
    if (job_kind(job) == CONVOLVES && f.is_channelwise && f.filters == groups)
        f.weight.strides = (gpu_planes){.image = 1, .pixel = (int32_t)groups};
    return f;
}

/* The job's operands, by their places in y = convolution(x, w). Gives the result's place. */
static int find_operands(const tn_job *job, const tn_operand *operands[PLACE_COUNT]) {
    static const int places[][3] = {[CONVOLVES] = {PLACE_X, PLACE_W, PLACE_Y},
                                    [TRANSPOSES] = {PLACE_Y, PLACE_W, PLACE_X},
                                    [DERIVES_INPUT] = {PLACE_Y, PLACE_W, PLACE_X},
                                    [DERIVES_WEIGHT] = {PLACE_X, PLACE_Y, PLACE_W}};
    const int *place = places[job_kind(job)];
    operands[place[0]] = job->inputs[0];
    operands[place[1]] = job->inputs[1];
    operands[place[2]] = job->outputs[0];
    operands[PLACE_BIAS] = job_kind(job) <= TRANSPOSES ? optional_input(job, LAYER_BIAS) : NULL;
    operands[PLACE_RESIDUAL] = optional_input(job, LAYER_RESIDUAL);
    return place[2];
}

/* Whether the output has the convolution's own shape, which a fused residual may have widened. */
static bool has_own_shape(const tn_job *job, const tn_operand *const *operands,
                          const gpu_window *w) {
    const tn_dims *x = &operands[PLACE_X]->shape, *y = &operands[PLACE_Y]->shape;
    const tn_dims *weight = &operands[PLACE_W]->shape, extra = tn_job_dims(job, "output_padding");
    bool same = x->size[0] == y->size[0] && y->size[1] == weight->size[0] &&
                x->size[1] == weight->size[1] * tn_job_int(job, "groups");
    for (int d = 0; d < 3; d++) {
        const int64_t spare = (int64_t)w->input[d] + w->begin[d] + w->end[d] -
                              ((int64_t)w->taps[d].size - 1) * w->dilation[d] - 1 -
                              ((int64_t)w->output[d].size - 1) * w->stride[d];
        const int own = d - (3 - extra.rank);
        same &= job_kind(job) == CONVOLVES ? spare >= 0 && spare < w->stride[d]
                                           : spare == (own < 0 ? 0 : extra.size[own]);
    }
    return same;
}

static bool describe(const tn_job *job, const tn_operand *const *operands, gpu_convolution *c) {
    const tn_dims *weight = &operands[PLACE_W]->shape;
    const tn_dims taps = tn_dims_of(weight->rank - 2, weight->size + 2);
    gpu_window w;
    if (!window_between(job, operands[PLACE_X], operands[PLACE_Y], &taps,
                        optional_input(job, LAYER_PADS), &w))
        return false;
    c->images = (int32_t)operands[PLACE_X]->shape.size[0];
    c->groups = (int32_t)tn_job_int(job, "groups");
    for (int d = 0; d < 3; d++) {
        c->input[d] = w.input[d];
        c->taps[d] = (int32_t)w.taps[d].size;
        c->output[d] = (int32_t)w.output[d].size;
        c->stride[d] = w.stride[d];
        c->dilation[d] = w.dilation[d];
        c->begin[d] = w.begin[d];
    }
    return !operands[PLACE_RESIDUAL] || has_own_shape(job, operands, &w);
}

static planes picture_form(const gpu_convolution *c, int place, bool channels_last) {
    const int32_t *size = place == PLACE_X ? c->input : c->output;
    return dense_planes(c->dtype, c->images, place == PLACE_X ? c->channels : c->filters,
                        (int64_t)size[0] * size[1] * size[2], channels_last);
}

/* A transposed convolution may extend its result where no padding of a convolution would. */
static bool suits_library(const gpu_convolution *c) {
    bool suits = c->images > 0;
    for (int d = 0; d < 3; d++) {
        const int64_t reach =
            (int64_t)c->output[d] * c->stride[d] + (int64_t)(c->taps[d] - 1) * c->dilation[d];
        suits &= c->input[d] > 0 && c->begin[d] >= 0 && c->input[d] + c->begin[d] <= reach;
    }
    return suits;
}

static int fusions_of(const gpu_epilogue *e) {
    const bool is_relu = e->activation == ACTIVATION_CLAMP && e->low == number_bits(TN_F32, 0) &&
                         e->high == number_bits(TN_F32, INFINITY);
    const bool adds_first =
        e->residual == RESIDUAL_FIRST || (e->residual && e->activation == ACTIVATION_NONE);
    return (e->has_bias ? FUSES_BIAS : 0) | (adds_first ? FUSES_RESIDUAL : 0) |
           (is_relu ? FUSES_RELU : 0);
}

/* The library's workspace is the last of the scratch. If it declines, the shared kernels take the
 * operands as they are. */
static void convolve_with_library(gpu_stages *st, placed_convolution *c) {
    const gpu_convolution_library *library = gpu_driver.convolutions;
    const tn_job *job = st->job;
    bool suits = suits_library(&c->shape);
    c->shape.fuses = c->shape.result == PLACE_Y ? fusions_of(&c->epilogue) : 0;
    if (st->is_rehearsal) {
        if (suits)
            take_scratch(st,
                         library->workspace_bytes(job->scope, job->device, job->stream, &c->shape));
        return;
    }
    gpu_memory tensors[PLACE_COUNT];
    for (int place = 0; place < PLACE_COUNT; place++)
        suits &= gpu_is_aligned(tensors[place] = c->tensors[place].memory, LIBRARY_ALIGNMENT);
    const size_t room =
        tn_operand_present(job->scratch) ? (size_t)count_of(job->scratch) - st->scratch_bytes : 0;
    int fused = 0;
    if (!suits || library->run(job->scope, job->device, job->stream, &c->shape, tensors,
                               take_scratch(st, room), room, &fused) != TN_OK) {
        convolve_with_kernels(st, c, false);
        return;
    }
    if (fused & FUSES_BIAS) c->epilogue.has_bias = false;
    if (fused & FUSES_RESIDUAL) c->epilogue.residual = RESIDUAL_NONE;
    if (fused & FUSES_RELU) c->epilogue.activation = ACTIVATION_NONE;
    convolution_finish(st, c);
}

static tn_operand broadcast_to(const tn_operand *x, const tn_dims *shape) {
    tn_operand whole = *x;
    whole.shape = *shape;
    for (int d = 0; d < shape->rank; d++) whole.strides[d] = stride_from_end(x, shape->rank - d);
    return whole;
}

static void place_addends(gpu_stages *st, const tn_operand *const *operands,
                          placed_convolution *c) {
    const prepared_convolution *prepared = st->job->prepared;
    const planes *result = &c->tensors[c->shape.result];
    if (prepared && prepared->kept_bias.dtype) {
        c->tensors[PLACE_BIAS] = prepared->kept_bias;
    } else if (operands[PLACE_BIAS]) {
        const tn_dims row = TN_DIMS(1, operands[PLACE_BIAS]->shape.size[0]);
        const tn_operand bias = broadcast_to(operands[PLACE_BIAS], &row);
        c->tensors[PLACE_BIAS] =
            planes_as(st, &bias, dense_planes(result->dtype, 1, result->channels, 1, true));
    }
    c->epilogue.has_bias = c->tensors[PLACE_BIAS].dtype != TN_DTYPE_DEFAULT;
    if (!operands[PLACE_RESIDUAL]) return;
    const tn_operand residual = broadcast_to(operands[PLACE_RESIDUAL], &st->job->outputs[0]->shape);
    c->tensors[PLACE_RESIDUAL] = planes_as(st, &residual, *result);
}

/* Turns the convolution into that of its input with the rows unfolded. */
static gpu_unfolding unfold_rows(gpu_convolution *c) {
    const gpu_unfolding u = {divisor_of(c->taps[2]), divisor_of(c->output[2]), c->input[2],
                             c->stride[2],           c->dilation[2],           c->begin[2]};
    c->input[2] = c->output[2];
    c->taps[2] = c->stride[2] = c->dilation[2] = 1;
    c->begin[2] = 0;
    return u;
}

/* An input where it lies, unless the library or the kernel that will read it needs another form. */
static planes place_input(gpu_stages *st, const tn_operand *x, int place, const gpu_convolution *c,
                          const convolution_form *f, gpu_unfolding unfolding) {
    const prepared_convolution *prepared = st->job->prepared;
    const bool is_converted = x->dtype != (tn_dtype)c->dtype;
    if (place == PLACE_W) {
        if (prepared && prepared->kept_weight.dtype) return prepared->kept_weight;
        const bool is_read_in_packs = f->is_channelwise && is_channels_last(st->job->inputs[0]);
        return f->uses_library || is_converted || is_read_in_packs ? planes_as(st, x, f->weight)
                                                                   : planes_of(st, x);
    }
    if (!f->uses_library && !is_converted && (f->is_channelwise || !is_channels_last(x)))
        return planes_of(st, x);
    planes wanted = picture_form(c, place, f->uses_library);
    wanted.unfolding = unfolding;
    return planes_as(st, x, wanted);
}

/* Outside a plan, pointwise planar pictures go to the library of products as they lie. */
static bool may_use_library(const tn_job *job, const gpu_convolution *c) {
    const prepared_convolution *prepared = job->prepared;
    if (prepared) return prepared->uses_library;
    const bool is_product = c->result == PLACE_Y && c->groups == 1 && is_pointwise(c) &&
                            !is_channels_last(job->inputs[0]);
    return !is_product && library_takes(job->scope, job->device, c->dtype);
}

static bool list_convolution(gpu_stages *st) {
    const tn_job *job = st->job;
    const prepared_convolution *prepared = job->prepared;
    const tn_operand *operands[PLACE_COUNT];
    placed_convolution c = {.shape = {.dtype = job->dtype, .result = find_operands(job, operands)},
                            .epilogue = layer_epilogue(job),
                            .is_exact_at_edges = job_kind(job) == TRANSPOSES &&
                                                 !(prepared && prepared->has_finite_weights)};
    if (!describe(job, operands, &c.shape)) return false;
    const convolution_form f = convolution_form_of(job, &operands[PLACE_W]->shape, job->dtype,
                                                   may_use_library(job, &c.shape));
    const int result = c.shape.result;
    const gpu_unfolding unfolding = f.unfolds_rows ? unfold_rows(&c.shape) : (gpu_unfolding){0};
    c.shape.channels = (int32_t)f.channels;
    c.shape.filters = (int32_t)f.filters;
    for (int place = PLACE_X; place <= PLACE_Y; place++) {
        const planes padded = picture_form(&c.shape, place, true);
        if (place != PLACE_W && padded.images * padded.channels * padded.pixels > GPU_MAX_ELEMENTS)
            return false;
        if (place != result)
            c.tensors[place] = place_input(st, operands[place], place, &c.shape, &f, unfolding);
    }

    const tn_operand *output = job->outputs[0];
    if (result != PLACE_W &&
        (f.uses_library || (f.is_channelwise && is_channels_last(job->inputs[0]))))
        ask_for_channels_last(st, 0);
    const planes own = planes_of(st, output);
    planes *sums = &c.tensors[result];
    *sums = result == PLACE_W
                ? f.weight
                : picture_form(&c.shape, result, f.uses_library || is_channels_last(output));
    const bool is_in_place = same_planes(&own, sums);
    sums->memory = is_in_place ? own.memory : take_scratch(st, planes_bytes(sums));
    place_addends(st, operands, &c);

    if (f.uses_library)
        convolve_with_library(st, &c);
    else
        convolve_with_kernels(st, &c, true);
    if (!is_in_place) planes_deliver(st, output, sums);
    return true;
}

#define CONVOLUTION(name, attributes, kind)                                                        \
    const tn_kernel name##_kernel = {                                                              \
        STEPPED_KERNEL(#name, TN_DTYPES_FLOAT, attributes, kind, list_convolution)}
CONVOLUTION(convolution, "stride dilation groups", CONVOLVES);
CONVOLUTION(conv_transpose, "stride dilation groups output_padding", TRANSPOSES);
CONVOLUTION(convolution_backward_input, "stride dilation groups", DERIVES_INPUT);
CONVOLUTION(convolution_backward_weight, "stride dilation groups", DERIVES_WEIGHT);
