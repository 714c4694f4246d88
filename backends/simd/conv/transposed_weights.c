/* A transposed convolution's weights: packed for its own GEMM, or mirrored for a convolution. */
#include "backends/simd/conv/transposed.h"
#include "backends/simd/gemm/lifting.h"

/* Where a tap, numbered row-major, lies in a filter. */
static int64_t tap_offset(const geometry *g, const tn_operand *weight, int64_t tap) {
    int64_t offset = 0;
    for (int d = 2; d >= 3 - g->rank; tap /= g->kernel[d--]) {
        offset += tap % g->kernel[d] * stride_at(weight, d - 3);
    }
    return offset;
}

typedef struct pack_work {
    const transposition *t;
    const tn_operand *weight;
    const float *scale; /* for each filter of each group, or NULL */
    float *packed;
} pack_work;

static void pack_tap(const pack_work *work, int64_t input, int64_t tap) {
    const transposition *t = work->t;
    const geometry *g = &t->g;
    const int64_t group = input / t->channels, step = work->weight->strides[1], k = packed_k(t);
    const float *from = (const float *)work->weight->data + input * work->weight->strides[0] +
                        tap_offset(g, work->weight, tap);
    const float *scale = work->scale ? work->scale + group * t->filters : NULL;
    if (t->is_depthwise) {
        work->packed[tap * t->groups + group] = read_float(from) * (scale ? *scale : 1);
        return;
    }
    const int64_t x = tap % g->kernel[2], zy = tap / g->kernel[2];
    const int64_t row = packed_row(t, zy / g->kernel[1], zy % g->kernel[1]) + input % t->channels;
    for (int64_t filter = 0; filter < t->filters;) {
        const int64_t block = filter / NC, filters = block_filters(t, block);
        const int64_t n = filters * g->kernel[2], column = x * filters + filter % NC;
        const int64_t within = column & (simd.isa.nr - 1);
        const int64_t width = micropanel_width(n, column - within);
        const int64_t count = min(width - within, filters - filter % NC);
        float *to = work->packed + block_start(t, group, block) + (column - within) * k +
                    row * width + within;
        for (int64_t i = 0; i < count; i++) to[i] = read_float(from + (filter + i) * step);
        for (int64_t i = 0; scale && i < count; i++) to[i] *= scale[filter + i];
        for (int64_t i = count; column + count == n && within + i < width; i++) to[i] = 0;
        filter += count;
    }
}

static void pack_inputs(const void *context, int64_t first, int64_t end) {
    const pack_work *work = context;
    for (int64_t input = first; input < end; input++) {
        for (int64_t tap = 0; tap < work->t->g.taps; tap++) pack_tap(work, input, tap);
    }
}

void pack_transposed(const tn_job *job, const transposition *t, float *packed) {
    const layer *l = job->prepared;
    const pack_work work = {t, &t->weight, l ? l->epilogue.scale : NULL, packed};
    for_each_range(job, t->groups * t->channels, 4 * t->filters * t->g.taps, pack_inputs, &work);
}

bool mirror_lay_out(mirrored_job *m, const transposition *t, const tn_job *job, scratch *memory) {
    const geometry *g = &t->g;
    const layer *l = job->prepared;
    if ((l && l->weights) || t->is_narrow || t->filters < simd.isa.lanes || t->is_depthwise ||
        !t->channels)
        return false;
    for (int d = 3 - g->rank, axis = 0; d < 3; d++, axis++) {
        const int64_t span = (g->kernel[d] - 1) * g->dilation[d];
        if (g->stride[d] > 1 || max(g->begin[d], g->end[d]) > span) return false;
        m->pad_values[axis] = span - g->begin[d];
        m->pad_values[g->rank + axis] = span - g->end[d];
    }
    m->t = t;
    m->original = job->inputs[LAYER_WEIGHT];
    m->pads = (tn_operand){
        .dtype = TN_I64, .data = m->pad_values, .shape = TN_DIMS(2 * g->rank), .strides = {1}};
    m->weight = (tn_operand){.dtype = TN_F32, .shape = m->original->shape};
    m->weight.shape.size[0] = t->groups * t->filters;
    m->weight.shape.size[1] = t->channels;
    dense_strides(m->weight.strides, &m->weight.shape, NULL);
    m->weight.data = scratch_take(memory, numel(&m->weight));
    for (int i = 0; i < job->input_count; i++) m->inputs[i] = job->inputs[i];
    m->inputs[LAYER_WEIGHT] = &m->weight;
    m->inputs[LAYER_PADS] = &m->pads;
    m->job = *job;
    m->job.inputs = m->inputs;
    return true;
}

static void mirror_filters(const void *context, int64_t first, int64_t end) {
    const mirrored_job *m = context;
    const transposition *t = m->t;
    const int64_t taps = t->g.taps, step = m->original->strides[0];
    for (int64_t filter = first; filter < end; filter++) {
        const float *from = (const float *)m->original->data +
                            filter / t->filters * t->channels * step +
                            filter % t->filters * m->original->strides[1];
        float *to = (float *)m->weight.data + filter * t->channels * taps;
        for (int64_t tap = 0; tap < taps; tap++) {
            const float *own = from + tap_offset(&t->g, m->original, taps - 1 - tap);
            for (int64_t c = 0; c < t->channels; c++)
                to[c * taps + tap] = read_float(own + c * step);
        }
    }
}

bool mirror_sums(const mirrored_job *m, scratch memory, target *result) {
    const int64_t filters = m->weight.shape.size[0], count = numel(&m->weight);
    for_each_range(&m->job, filters, 4 * count / filters, mirror_filters, m);
    if (classify_floats(&m->job, m->weight.data, count) & FLOATS_NOT_FINITE) return false;
    convolution_sums(&m->job, memory, result);
    return true;
}
