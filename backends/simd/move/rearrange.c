/* flip, repeat, pad and the triangles. Inside a plan, the output takes the input's memory order. */
#include "backends/simd/move/remap.h"

static tn_status reshape_repeat(tn_job *job) {
    scratch memory = {0};
    keep_input_order(job);
    remap_input(job, &memory);
    return scratch_request(job, &memory);
}

/* Starts a remap from input 0, and gives that as it is to be read. */
static tn_operand start_from_input(remap *r, const tn_job *job, scratch *memory) {
    const tn_operand in = remap_input(job, memory);
    stage_operand(job, &in, job->inputs[0]);
    remap_start(r, job->outputs[0]->data, in.data, element_bytes(&in));
    return in;
}

static tn_status reshape_flip(tn_job *job) {
    keep_input_order(job);
    return TN_OK;
}

static tn_status run_flip(tn_job *job) {
    tn_operand in = *job->inputs[0];
    const tn_dims dims = tn_job_dims(job, "dims");
    for (int i = 0; i < dims.rank && in.shape.rank > 0; i++) {
        const int64_t d = dims.size[i] < 0 ? dims.size[i] + in.shape.rank : dims.size[i];
        in.data = (char *)in.data + (in.shape.size[d] - 1) * in.strides[d] * element_bytes(&in);
        in.strides[d] = -in.strides[d];
    }
    stage_operand(job, job->outputs[0], &in);
    return TN_OK;
}

/* Each dimension is two axes: the copies, and the input's own. */
static tn_status run_repeat(tn_job *job) {
    remap r;
    scratch memory = scratch_of(job);
    const tn_operand in = start_from_input(&r, job, &memory), *out = job->outputs[0];
    for (int d = 0; d < out->shape.rank; d++) {
        const int own = d - (out->shape.rank - in.shape.rank);
        const int64_t size = own < 0 ? 1 : in.shape.size[own], stride = out->strides[d];
        remap_add(&r, (axis_map){.size = out->shape.size[d] / size, .out_stride = size * stride});
        if (own < 0) continue;
        remap_add(&r, (axis_map){.size = size, .out_stride = stride, .in_stride = in.strides[own]});
    }
    remap_run(job, &r);
    return TN_OK;
}

typedef enum pad_mode { CONSTANT, REFLECT, REPLICATE, CIRCULAR } pad_mode;

static pad_mode pad_mode_of(const tn_job *job) {
    const char *mode = tn_job_string(job, "mode");
    if (strcmp(mode, "reflect") == 0) return REFLECT;
    if (strcmp(mode, "replicate") == 0) return REPLICATE;
    return strcmp(mode, "circular") == 0 ? CIRCULAR : CONSTANT;
}

static int64_t modulo(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }

/* What stands at the input's index `at`, which is in the padding. */
static int64_t padding_source(pad_mode mode, int64_t at, int64_t size, const axis_map *kept) {
    if (mode == CONSTANT) return FILL;
    if (mode == CIRCULAR) return kept->origin + modulo(at - kept->origin, kept->end - kept->first);
    if (mode == REPLICATE || size == 1) return at < 0 ? 0 : size - 1;
    const int64_t phase = modulo(at, 2 * size - 2);
    return phase < size ? phase : 2 * size - 2 - phase;
}

/* A long constant pad needs no table if the output is filled first. */
static bool fills_first(const tn_job *job) {
    const tn_operand *pads = job->inputs[1];
    int64_t entries = 0;
    for (int64_t i = 0; i < numel(pads); i++) entries += max(read_index(pads->data, i), 0);
    return pad_mode_of(job) == CONSTANT &&
           (entries > numel(job->outputs[0]) / 64 + 64 || numel(job->inputs[0]) == 0);
}

static void add_padded_axes(remap *r, const tn_job *job, const tn_operand *in, scratch *memory) {
    const tn_operand *out = job->outputs[0];
    const int rank = in->shape.rank;
    const pad_mode mode = pad_mode_of(job);
    const bool is_filled = fills_first(job);
    for (int d = 0; d < rank; d++) {
        const int64_t before = read_index(job->inputs[1]->data, d);
        const int64_t after = max(read_index(job->inputs[1]->data, rank + d), 0);
        axis_map axis = {.size = out->shape.size[d],
                         .out_stride = out->strides[d],
                         .in_stride = in->strides[d],
                         .first = max(before, 0),
                         .end = out->shape.size[d] - after,
                         .origin = max(-before, 0)};
        const int64_t entries = is_filled ? 0 : axis.first + after;
        int64_t *table = scratch_take(memory, 2 * entries);
        if (!r) continue;
        for (int64_t i = 0; i < entries; i++) {
            const int64_t place = i < axis.first ? i : i + axis.end - axis.first;
            table[i] = padding_source(mode, place - before, in->shape.size[d], &axis);
        }
        if (entries > 0) {
            axis.table = table;
        } else {
            r->out += axis.first * axis.out_stride * r->bytes;
            r->in += axis.origin * axis.in_stride * r->bytes;
            axis.size = axis.end - axis.first;
        }
        remap_add(r, axis);
    }
}

static tn_status reshape_pad(tn_job *job) {
    scratch memory = {0};
    keep_input_order(job);
    remap_input(job, &memory);
    add_padded_axes(NULL, job, job->inputs[0], &memory);
    return scratch_request(job, &memory);
}

static tn_status run_pad(tn_job *job) {
    static const int64_t zeros[TN_MAX_RANK];
    remap r;
    scratch memory = scratch_of(job);
    const tn_operand in = start_from_input(&r, job, &memory), *out = job->outputs[0];
    if (tn_operand_present(job->inputs[2])) memcpy(&r.fill, job->inputs[2]->data, (size_t)r.bytes);
    if (fills_first(job))
        copy_strided(job, &out->shape, r.bytes, out->data, out->strides, &r.fill, zeros);
    if (numel(&in) == 0) return TN_OK;
    add_padded_axes(&r, job, &in, &memory);
    remap_run(job, &r);
    return TN_OK;
}

typedef struct triangle_work {
    tn_walk rows;   /* of the input; the output has no gaps */
    const char *in; /* NULL once the output holds the input */
    char *out;
    int64_t height, width, diagonal;
    int bytes;
    bool is_lower;
} triangle_work;

static void keep_triangles(const void *context, int64_t first, int64_t end) {
    const triangle_work *work = context;
    const int64_t row_bytes = work->width * work->bytes;
    tn_cursor at;
    tn_walk_seek(&work->rows, &at, first);
    for (int64_t row = first % work->height; first < end; first++) {
        const int64_t edge = max(0, min(row + work->diagonal + work->is_lower, work->width));
        const int64_t left = edge * work->bytes, right = row_bytes - left;
        char *out = work->out + first * row_bytes;
        if (work->in) {
            const char *in = work->in + at.offset[0] * work->bytes;
            const int64_t start = work->is_lower ? 0 : left;
            memcpy(out + start, in + start, (size_t)(work->is_lower ? left : right));
            tn_walk_next(&work->rows, &at);
        }
        memset(work->is_lower ? out + left : out, 0, (size_t)(work->is_lower ? right : left));
        if (++row == work->height) row = 0;
    }
}

static const bool lower = true, upper = false;

static tn_status run_triangle(tn_job *job) {
    const tn_operand *in = job->inputs[0], *out = job->outputs[0], *diagonal = job->inputs[1];
    triangle_work work = {.in = in->data,
                          .out = out->data,
                          .height = size_at(in, -2),
                          .width = size_at(in, -1),
                          .bytes = element_bytes(in),
                          .is_lower = *(const bool *)job->data};
    if (tn_operand_present(diagonal))
        work.diagonal = max(-work.height, min(read_index(diagonal->data, 0), work.width));
    tn_walk_start(&work.rows, 1);
    for (int d = 0; d < in->shape.rank - 1; d++)
        tn_walk_append(&work.rows, in->shape.size[d], &in->strides[d]);
    if (stride_at(in, -1) != 1 || work.width * work.bytes < 256) {
        copy_strided(job, &in->shape, work.bytes, out->data, out->strides, in->data, in->strides);
        work.in = NULL;
    }
    for_each_move(job, work.rows.total, work.width * work.bytes + 64, keep_triangles, &work);
    return TN_OK;
}

#define ANY_INPUT .dtypes = TN_DTYPES_COMPUTE, .flags = ANY_LAYOUT

const tn_kernel *const rearrangement_kernels[] = {
    KERNEL(.op = "flip", ANY_INPUT, .attributes = "dims", .reshape = reshape_flip, .run = run_flip),
    KERNEL(.op = "repeat", ANY_INPUT, .reshape = reshape_repeat, .run = run_repeat),
    KERNEL(.op = "pad", ANY_INPUT, .attributes = "mode", .reshape = reshape_pad, .run = run_pad),
    KERNEL(.op = "tril", ANY_INPUT, .data = &lower, .run = run_triangle),
    KERNEL(.op = "triu", ANY_INPUT, .data = &upper, .run = run_triangle),
    NULL,
};
