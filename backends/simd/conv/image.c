/* Reading a window's geometry, and bringing an input into channels-last form. */
#include "backends/simd/conv/image.h"

static int64_t read_pad(const tn_operand *pads, int index) {
    int64_t value = 0;
    if (pads) memcpy(&value, (const char *)pads->data + index * pads->strides[0] * 8, sizeof value);
    return value;
}

void geometry_read(geometry *g, const tn_job *job, const int64_t *kernel, const tn_operand *pads) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const tn_dims stride = tn_job_dims(job, "stride"), dilation = tn_job_dims(job, "dilation");
    g->rank = shape->rank - 2;
    g->batch = shape->size[0];
    g->channels = shape->size[1];
    g->taps = 1;
    for (int d = 0; d < 3; d++) {
        const int axis = d - (3 - g->rank);
        g->in[d] = axis < 0 ? 1 : shape->size[2 + axis];
        g->kernel[d] = axis < 0 ? 1 : kernel[axis];
        g->stride[d] = axis < 0 || stride.rank == 0 ? 1 : stride.size[axis];
        g->dilation[d] = axis < 0 || dilation.rank == 0 ? 1 : dilation.size[axis];
        g->begin[d] = axis < 0 ? 0 : read_pad(pads, axis);
        g->end[d] = axis < 0 ? 0 : read_pad(pads, g->rank + axis);
        const int64_t span = (g->kernel[d] - 1) * g->dilation[d] + 1;
        g->out[d] = (g->in[d] + g->begin[d] + g->end[d] - span) / g->stride[d] + 1;
        g->taps = mul_sat(g->taps, g->kernel[d]);
    }
}

tn_dims geometry_result(const geometry *g, int64_t channels) {
    tn_dims shape = {g->rank + 2, {g->batch, channels}};
    for (int d = 0; d < g->rank; d++) shape.size[2 + d] = g->out[3 - g->rank + d];
    return shape;
}

const int32_t *channels_last(int spatial_rank) {
    static const int32_t orders[3][5] = {{0, 2, 1}, {0, 2, 3, 1}, {0, 2, 3, 4, 1}};
    return orders[spatial_rank - 1];
}

bool geometry_is_padded(const geometry *g) {
    bool any = false;
    for (int d = 0; d < 3; d++) any |= g->begin[d] + g->end[d] > 0;
    return any;
}

static int64_t spatial_stride(const geometry *g, const tn_operand *input, int d) {
    return d < 3 - g->rank ? 0 : stride_at(input, d - 3);
}

void image_lay_out(image *view, const geometry *g, const tn_operand *input, gemm_type type,
                   bool padded, scratch *memory) {
    const bool is_scaled = is_scaled_i16(type);
    const int per_word = is_scaled ? 1 : elements_per_word(type);
    *view = (image){.data = input->data,
                    .type = type,
                    .words = divide_up(g->channels, per_word),
                    .batch_stride = input->strides[0] / per_word,
                    .padded = padded && geometry_is_padded(g),
                    .flip = input->dtype == TN_I8 ? 128 : 0};
    bool whole_words = g->channels % per_word == 0 && input->strides[0] % per_word == 0;
    for (int d = 0; d < 3; d++) {
        view->stride[d] = spatial_stride(g, input, d) / per_word;
        whole_words &= spatial_stride(g, input, d) % per_word == 0;
    }
    if (g->channels > input->shape.size[1]) view->repeats = g->channels / input->shape.size[1];
    const bool is_channels_last = !view->repeats && (g->channels <= 1 || input->strides[1] == 1);
    const bool converts = is_scaled || view->flip || tn_dtype_bits(input->dtype) * per_word != 32;
    view->staged = view->padded || !is_channels_last || !whole_words || converts;
    if (!view->staged) return;
    view->batch_stride = view->words;
    for (int d = 2; d >= 0; d--) {
        view->stride[d] = view->batch_stride;
        view->batch_stride = mul_sat(view->batch_stride, image_size(view, g, d));
    }
    view->data = scratch_take(memory, mul_sat(g->batch, view->batch_stride));
}

typedef struct fill_work {
    const image *view;
    const geometry *geometry;
    const tn_operand *input;
    const tn_job *job;
} fill_work;

static void fill_zeros(const image *view, float *out, int64_t words) {
    if (view->type != GEMM_I16) {
        memset(out, view->zero_point, (size_t)words * sizeof *out);
        return;
    }
    const uint16_t pair[2] = {view->zero_point, view->zero_point};
    for (int64_t i = 0; i < words; i++) memcpy(out + i, pair, sizeof pair);
}

/* Copies one pixel's bytes, flipped, and widened for GEMM_I16. Runs of a fixed length let the
 * compiler vectorize. */
static void copy_bytes(const image *view, void *out, const uint8_t *restrict in, int64_t step,
                       int64_t count) {
    enum { RUN = 16 };
    uint8_t *restrict bytes = out;
    uint16_t *restrict halves = out;
    const uint8_t flip = view->flip;
    int64_t at = 0;
    if (view->type != GEMM_I16) {
        for (; step == 1 && at + RUN <= count; at += RUN) {
            for (int i = 0; i < RUN; i++) bytes[at + i] = in[at + i] ^ flip;
        }
        for (; at < count; at++) bytes[at] = in[at * step] ^ flip;
    } else {
        for (; step == 1 && at + RUN <= count; at += RUN) {
            for (int i = 0; i < RUN; i++) halves[at + i] = in[at + i] ^ flip;
        }
        for (; at < count; at++) halves[at] = in[at * step] ^ flip;
    }
}

/* Up to four planes of bytes become words, as a picture's colours do. Gives how many pixels. */
static int64_t interleave_bytes(const fill_work *work, float *out, const uint8_t *in) {
    enum { RUN = 16 };
    const int64_t channels = work->geometry->channels, step = work->input->strides[1];
    const uint8_t flip = work->view->flip;
    int64_t x = 0;
    for (; x + RUN <= work->geometry->in[2]; x += RUN) {
        uint8_t planes[4][RUN] = {{0}}, words[RUN][4];
        for (int64_t c = 0; c < channels; c++) memcpy(planes[c], in + c * step + x, RUN);
        for (int i = 0; i < RUN; i++) {
            words[i][0] = planes[0][i] ^ flip;
            words[i][1] = planes[1][i] ^ flip;
            words[i][2] = planes[2][i] ^ flip;
            words[i][3] = planes[3][i] ^ flip;
        }
        memcpy(out + x, words, sizeof words);
    }
    return x;
}

static void fill_bytes(const fill_work *work, float *out, const uint8_t *in, int64_t pixel_step) {
    const image *view = work->view;
    const int64_t channels = work->geometry->channels, pixels = work->geometry->in[2];
    const int64_t step = work->input->strides[1];
    const bool has_whole_words = channels % elements_per_word(view->type) == 0;
    if (has_whole_words && step == 1 && pixel_step == channels) {
        if (view->type != GEMM_I16 && !view->flip)
            memcpy(out, in, (size_t)(pixels * channels));
        else
            copy_bytes(view, out, in, 1, pixels * channels);
        return;
    }
    const bool interleaves = view->type != GEMM_I16 && view->words == 1 && pixel_step == 1;
    int64_t x = interleaves ? interleave_bytes(work, out, in) : 0;
    if (!has_whole_words) fill_zeros(view, out + x * view->words, (pixels - x) * view->words);
    for (; x < pixels; x++)
        copy_bytes(view, out + x * view->words, in + x * pixel_step, step, channels);
}

static void repeat_channels(const fill_work *work, float *out, const float *in,
                            int64_t pixel_step) {
    const int64_t repeats = work->view->repeats, step = work->input->strides[1];
    for (int64_t x = 0; x < work->geometry->in[2]; x++, in += pixel_step) {
        for (int64_t c = 0; c < work->input->shape.size[1]; c++) {
            const float value = read_float(in + c * step);
            for (int64_t i = 0; i < repeats; i++) *out++ = value;
        }
    }
}

static void fill_row(const fill_work *work, int64_t row) {
    const image *view = work->view;
    const geometry *g = work->geometry;
    const int64_t depth = image_size(view, g, 0), height = image_size(view, g, 1);
    const int64_t z = row / height % depth - (view->padded ? g->begin[0] : 0);
    const int64_t y = row % height - (view->padded ? g->begin[1] : 0);
    float *out = (float *)view->data + row * view->stride[1];
    if (z < 0 || z >= g->in[0] || y < 0 || y >= g->in[1] || g->in[2] == 0) {
        fill_zeros(view, out, view->stride[1]);
        return;
    }
    if (view->padded) {
        fill_zeros(view, out, g->begin[2] * view->words);
        out += g->begin[2] * view->words;
        fill_zeros(view, out + g->in[2] * view->words, g->end[2] * view->words);
    }
    const tn_operand *input = work->input;
    const int64_t start = row / height / depth * input->strides[0] +
                          z * spatial_stride(g, input, 0) + y * spatial_stride(g, input, 1);
    const int64_t pixel_step = spatial_stride(g, input, 2);
    if (view->repeats) {
        repeat_channels(work, out, (const float *)input->data + start, pixel_step);
        return;
    }
    if (is_scaled_i16(view->type) && input->strides[1] == 1) {
        scale_rows(out, g->channels, (const float *)input->data + start, pixel_step, g->in[2],
                   g->channels, view->type);
        return;
    }
    if (view->type == GEMM_F32 || is_scaled_i16(view->type)) {
        /* In pieces that a cancellation can wait for: a signal is all one row. */
        for (int64_t x = 0; x < g->in[2] && !(x && tn_job_cancelled(work->job)); x += GRAIN) {
            copy_matrix(out + x * g->channels, g->channels,
                        (const float *)input->data + start + x * pixel_step, pixel_step,
                        input->strides[1], min(GRAIN, g->in[2] - x), g->channels, g->channels);
        }
        if (is_scaled_i16(view->type))
            scale_rows(out, g->channels, out, g->channels, g->in[2], g->channels, view->type);
        return;
    }
    fill_bytes(work, out, (const uint8_t *)input->data + start, pixel_step);
}

static void fill_rows(const void *context, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) fill_row(context, row);
}

void image_fill(const image *view, const tn_job *job, const geometry *g, const tn_operand *input) {
    if (!view->staged || view->batch_stride == 0) return;
    const int64_t rows = g->batch * image_size(view, g, 0) * image_size(view, g, 1);
    for_each_range(job, rows, view->stride[1], fill_rows, &(fill_work){view, g, input, job});
}

bool skips_padding(const geometry *g, int64_t groups) {
    double pixels = 1, padded = 1;
    for (int d = 0; d < 3; d++) {
        pixels *= (double)g->in[d];
        padded *= (double)(g->begin[d] + g->in[d] + g->end[d]);
    }
    return pixels > 0 && padded >= 1.5 * pixels &&
           g->channels / groups >= MIN_CHANNELS_TO_SKIP_PADDING && g->taps > 1 && g->taps <= 32;
}

/* A bit for each tap that lies in the input, when the window is at this pixel of the output. */
static uint32_t taps_present(const geometry *g, const int64_t pixel[3]) {
    uint32_t bits = 1; /* for the `taps` of the dimensions done so far */
    int64_t taps = 1;
    for (int d = 2; d >= 0; d--) {
        uint32_t joined = 0;
        for (int64_t k = 0; k < g->kernel[d]; k++) {
            const int64_t position = pixel[d] * g->stride[d] + k * g->dilation[d] - g->begin[d];
            if (position >= 0 && position < g->in[d]) joined |= bits << (k * taps);
        }
        bits = joined;
        taps *= g->kernel[d];
    }
    return bits;
}

static void mark_padding(gemm_problem *p, const geometry *g, scratch *memory) {
    p->pixels = mul_sat(g->out[0], mul_sat(g->out[1], g->out[2]));
    uint32_t *present = scratch_take(memory, p->pixels);
    float *zeros = scratch_take(memory, p->k);
    p->taps_present = present;
    p->zeros = zeros;
    if (!present) return;
    memset(zeros, 0, (size_t)p->k * sizeof *zeros);
    int64_t at[3];
    for (at[0] = 0; at[0] < g->out[0]; at[0]++) {
        for (at[1] = 0; at[1] < g->out[1]; at[1]++) {
            for (at[2] = 0; at[2] < g->out[2]; at[2]++) *present++ = taps_present(g, at);
        }
    }
}

void describe_implicit_gemm(gemm_problem *p, const geometry *g, const image *in, int64_t groups,
                            int64_t filters, scratch *memory) {
    const bool is_scaled = is_scaled_i16(in->type);
    const int64_t channels = in->words / (is_scaled ? 2 : groups);
    p->type = in->type;
    p->packed = true;
    p->n = filters / groups;
    p->ldc = filters;
    p->a = in->data;
    p->requantization = NULL;

    /* Where a row of the kernel covers adjacent memory, it is one segment. */
    const bool skips = !in->padded && geometry_is_padded(g);
    const bool taps_are_adjacent = g->dilation[2] * in->stride[2] == channels;
    const int64_t taps_per_segment = !skips && !is_scaled && taps_are_adjacent ? g->kernel[2] : 1;
    p->segments = g->taps / taps_per_segment;
    p->k = channels * taps_per_segment;
    int64_t *offsets = scratch_take(memory, 2 * p->segments);
    for (int64_t i = 0; offsets && i < p->segments; i++) {
        offsets[i] = 0;
        for (int64_t d = 2, tap = i * taps_per_segment; d >= 0; tap /= g->kernel[d--]) {
            const int64_t position =
                tap % g->kernel[d] * g->dilation[d] - (skips ? g->begin[d] : 0);
            offsets[i] += position * in->stride[d];
        }
    }
    p->a_offsets = offsets;
    p->taps_present = NULL;
    if (skips) mark_padding(p, g, memory);

    const tn_dims pixels = TN_DIMS(g->batch, g->out[0], g->out[1], g->out[2]);
    int64_t out_strides[4], in_strides[4] = {in->batch_stride};
    dense_strides(out_strides, &pixels, NULL);
    for (int d = 0; d < 3; d++) in_strides[d + 1] = mul_sat(g->stride[d], in->stride[d]);
    tn_walk_init(&p->rows, 4, pixels.size, 2, (const int64_t *[]){out_strides, in_strides});
    const int64_t group_words = packed_words(mul_sat(channels, g->taps), p->n);
    tn_walk_init(&p->batches, 1, &groups, MATRIX_COUNT,
                 (const int64_t *[]){&p->n, &channels, &group_words, &p->n});
}
