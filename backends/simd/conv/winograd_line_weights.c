/* Whether Winograd's method along one axis pays, along which, and its transform of the filters. */
#include "backends/simd/conv/winograd_line.h"
#include "backends/simd/gemm/lifting.h"

enum {
    MIN_CHANNELS = 16,
    MAX_DILATION_ACROSS = 4, /* a block transforms all the lines between its taps */
    MAX_CHUNK = 5,
    MACS_PER_WEIGHT = 32,   /* multiply-adds in the time that one weight takes from memory */
    MACS_PER_TRANSFORM = 10 /* and in the time that it takes to transform one value */
};

void line_filter_read(line_filter *f, const tn_job *job, int axis, int r) {
    const tn_dims *weight = &job->inputs[LAYER_WEIGHT]->shape;
    *f = (line_filter){.axis = axis,
                       .across = {axis == 0, axis == 2 ? 1 : 2},
                       .r = r,
                       .m = LINE_PLANES + 1 - r,
                       .groups = tn_job_int(job, "groups"),
                       .channels = weight->size[1]};
    f->filters = weight->size[0] / f->groups;
    const tn_operand *pads = layer_input(job, LAYER_PADS);
    geometry_read(&f->g, job, weight->size + 2, pads && pads->data ? pads : NULL);
    const int64_t taps = f->g.kernel[axis], stride = f->g.stride[axis];
    while (chunk_first_tap(f, f->chunks) < taps) f->chunks++;
    f->segments = stride <= taps ? f->g.taps / taps : 0;
}

/* Without sizes, count on the usual network, whose signals and pictures shrink as its channels
 * grow. */
static double expected_size(const tn_job *job, const line_filter *f, int d) {
    const int64_t size = d < 3 - f->g.rank ? 1 : size_at(job->outputs[0], d - 3);
    const double width = sqrt((double)f->channels * (double)f->filters);
    if (size >= 0) return (double)size;
    return f->g.rank == 1 ? 0x1p22 / width / width + 16 : 4096 / width / (f->g.rank - 1) + 4;
}

/* As a share of the implicit GEMM's. */
static double relative_cost(const tn_job *job, const line_filter *f) {
    const double length = expected_size(job, f, f->axis), dilation = (double)f->g.dilation[f->axis];
    double lines = (double)max(job->outputs[0]->shape.size[0], 1), halo = 1;
    for (int i = 0; i < 2; i++) {
        const int d = f->across[i];
        if (f->g.dilation[d] > MAX_DILATION_ACROSS && f->g.kernel[d] > 1) return INFINITY;
        lines *= expected_size(job, f, d);
        halo *= (double)f->g.stride[d] + (double)((f->g.kernel[d] - 1) * f->g.dilation[d]) / 4;
    }
    const double tiles = lines * ceil(length / dilation / f->m) * dilation;
    const double chunks = (double)f->chunks;
    const double products = (double)f->segments * chunks * (tiles + MACS_PER_WEIGHT);
    const double transforms = chunks * halo / (double)f->filters + 1 / (double)f->channels;
    return LINE_PLANES * (products + tiles * transforms * MACS_PER_TRANSFORM) /
           ((double)f->g.taps * (lines * length + MACS_PER_WEIGHT));
}

bool winograd_line_choose(const tn_job *job, layer *l) {
    double best = 0.8; /* a margin, since transformed weights are larger */
    for (int axis = 2; simd.winograd && axis >= 0; axis--) {
        for (int r = 2; r <= MAX_CHUNK; r++) {
            line_filter f;
            line_filter_read(&f, job, axis, r);
            if (!f.segments || min(f.channels, f.filters) < MIN_CHANNELS) continue;
            const double cost = relative_cost(job, &f);
            if (!(cost < best)) continue;
            best = cost * 0.97;
            l->line_axis = axis;
            l->line_taps = r;
        }
    }
    return l->line_taps > 0;
}

typedef struct transform_work {
    const line_filter *f;
    const tn_operand *weight;
    float *transformed; /* [groups * filters, line_k] */
} transform_work;

/* The taps as a polynomial, at each point, over the product of that point's distances from the
 * others. */
static void transform_chunk(float *out, int64_t plane_stride, const float *taps, int r) {
    static const double points[] = {0, 1, -1, 2, -2, 0.5, -0.5};
    static const double factors[] = {1,        -1 / 4.5,  -1 / 4.5, 1 / 90.0,
                                     1 / 90.0, 32 / 45.0, 32 / 45.0};
    for (int plane = 0; plane < LINE_PLANES - 1; plane++) {
        double value = taps[r - 1];
        for (int i = r - 2; i >= 0; i--) value = value * points[plane] + taps[i];
        out[plane * plane_stride] = (float)(value * factors[plane]);
    }
    out[(LINE_PLANES - 1) * plane_stride] = taps[r - 1];
}

static int64_t tap_stride(const transform_work *work, int d) {
    return d < 3 - work->f->g.rank ? 0 : stride_at(work->weight, d - 3);
}

static void transform_filters(const void *context, int64_t first, int64_t end) {
    const transform_work *work = context;
    const line_filter *f = work->f;
    const int64_t inner_taps = f->g.kernel[f->across[1]], length = f->g.kernel[f->axis];
    const int64_t stride = f->g.stride[f->axis], step = tap_stride(work, f->axis);
    for (int64_t filter = first; filter < end; filter++) {
        float *out = work->transformed + filter * line_k(f);
        for (int64_t part = 0; part < f->segments * f->chunks; part++) {
            const int64_t segment = part / f->chunks, tap = chunk_first_tap(f, part % f->chunks);
            const float *from = (const float *)work->weight->data +
                                filter * work->weight->strides[0] +
                                segment / inner_taps * tap_stride(work, f->across[0]) +
                                segment % inner_taps * tap_stride(work, f->across[1]);
            for (int64_t c = 0; c < f->channels; c++, from += work->weight->strides[1]) {
                float taps[MAX_CHUNK] = {0};
                for (int i = 0; i < f->r && tap + i * stride < length; i++) {
                    taps[i] = read_float(from + (tap + i * stride) * step);
                }
                transform_chunk(out++, line_k(f) / LINE_PLANES, taps, f->r);
            }
        }
    }
}

/* The model's own weights stay, for the tiles that are computed directly. */
tn_status prepare_winograd_line(tn_job *job) {
    layer *l = job->prepared;
    line_filter f;
    line_filter_read(&f, job, l->line_axis, l->line_taps);
    const int64_t filters = f.groups * f.filters, k = line_k(&f);
    if (!layer_prepare(job, filters)) return tn_scope_status(job->scope);
    float *transformed = tn_alloc_aligned(job->scope, (size_t)mul_sat(filters, k), sizeof(float));
    if (transformed && layer_allocate(job, l, f.groups * packed_words(k, f.filters)) == TN_OK) {
        for_each_range(job, filters, 8 * k, transform_filters,
                       &(transform_work){&f, job->inputs[LAYER_WEIGHT], transformed});
        pack_weights(job, l->weights,
                     &(weight_source){.data = transformed,
                                      .groups = f.groups,
                                      .columns = f.filters,
                                      .channels = k,
                                      .taps = 1,
                                      .column_stride = k,
                                      .step = 1,
                                      .scale = l->epilogue.scale});
        layer_share(job, l);
    }
    tn_free(transformed);
    return tn_scope_status(job->scope) == TN_OK ? lift_weights(job, l)
                                                : tn_scope_status(job->scope);
}
