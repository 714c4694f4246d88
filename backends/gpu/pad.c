/* pad, flip, tril and triu, each in one pass. */
#include <string.h>

#include "backends/gpu/move.h"

/* The output's dimensions in its memory order, innermost first, as pad_arguments describes them. */
typedef struct padded_dims {
    int count;
    int64_t sizes[TN_MAX_RANK + 1], operands[TN_MAX_RANK + 1][PAD_OPERANDS];
} padded_dims;

/* Adds a dimension outside the others. Those that are only copied merge, where strides allow. */
static void add_dim(padded_dims *dims, int64_t size, int64_t stride, int64_t given, int64_t before,
                    bool may_merge) {
    const bool is_plain = may_merge && given == size && before == 0;
    if (is_plain && size == 1) return;
    const int last = dims->count - 1;
    int64_t *inner = dims->operands[max(last, 0)];
    if (is_plain && last >= 0 && inner[PAD_SIZE] == dims->sizes[last] && inner[PAD_BEFORE] == 0 &&
        stride == inner[PAD_STRIDE] * inner[PAD_SIZE]) {
        inner[PAD_SIZE] = dims->sizes[last] *= size;
        return;
    }
    dims->sizes[dims->count] = size;
    memcpy(dims->operands[dims->count++], (int64_t[]){stride, given, before},
           sizeof *dims->operands);
}

/* `x` has the output's rank; `before` has an entry for each dimension. */
static padded_dims dims_of(const tn_operand *y, const tn_operand *x, const int64_t *before) {
    padded_dims dims = {0};
    for (uint32_t left = (1U << y->shape.rank) - 1; left;) {
        int inner = -1;
        for (int d = y->shape.rank - 1; d >= 0; d--)
            if (left >> d & 1 && (inner < 0 || y->strides[d] < y->strides[inner])) inner = d;
        add_dim(&dims, y->shape.size[inner], x->strides[inner], x->shape.size[inner], before[inner],
                true);
        left &= ~(1U << inner);
    }
    if (dims.count == 0) add_dim(&dims, 1, 1, 1, 0, false);
    return dims;
}

static void launch(gpu_stages *st, pad_arguments *a, const padded_dims *dims, const tn_operand *x,
                   const tn_operand *value) {
    const tn_operand *y = st->job->outputs[0];
    const int64_t bytes = (int64_t)bytes_of(y->dtype);
    a->columns = dims->sizes[0];
    a->span = span_of(x);
    a->has_value = value != NULL;
    a->walk.operands = PAD_OPERANDS;
    const bool is_aligned =
        gpu_is_aligned(memory_of(y), CHUNK_BYTES) && a->columns * bytes % CHUNK_BYTES == 0;
    const int64_t chunks = chunks_in_row(a->columns * bytes, is_aligned);
    for (int d = 0; d < dims->count; d++)
        wide_add(&a->walk, d ? dims->sizes[d] : chunks, dims->operands[d]);
    a->count = count_of(y) / a->columns * chunks;
    const gpu_work work = {PROGRAM_PAD, VARIANT_INTEGER,
                           divide_up(a->count, GROUP_SIZE * MOVE_CHUNKS),
                           .buffers = {memory_of(y), memory_of(x), memory_of(value)},
                           .defines = {{"BYTES", (int)bytes}}};
    stage_launch(st, &work, a, sizeof *a);
}

static int mode_of(const tn_job *job) {
    const char *name = tn_job_string(job, "mode");
    return strcmp(name, "reflect") == 0     ? PAD_REFLECT
           : strcmp(name, "replicate") == 0 ? PAD_REPLICATE
           : strcmp(name, "circular") == 0  ? PAD_CIRCULAR
                                            : PAD_CONSTANT;
}

static void pad(gpu_stages *st) {
    const tn_job *job = st->job;
    tn_operand x = *job->inputs[0];
    const int rank = x.shape.rank;
    const int64_t *pads = job->inputs[1]->data;
    pad_arguments a = {.mode = mode_of(job)};
    int64_t before[TN_MAX_RANK];
    order_output_like(st, &x);
    for (int d = 0; d < rank; d++) {
        before[d] = pads[d];
        if (a.mode != PAD_CIRCULAR) continue;

        /* What is cut off does not come round. */
        const int64_t cut = max(-pads[d], 0);
        x.offset += (size_t)(cut * x.strides[d]) * bytes_of(x.dtype);
        x.shape.size[d] -= cut + max(-pads[rank + d], 0);
        before[d] += cut;
    }
    const padded_dims dims = dims_of(job->outputs[0], &x, before);
    launch(st, &a, &dims, &x, a.mode == PAD_CONSTANT ? optional_input(job, 2) : NULL);
}
STAGED_CALLBACKS(pad)

static void flip(gpu_stages *st) {
    const tn_operand *x = st->job->inputs[0];
    const int rank = x->shape.rank;
    const tn_dims flipped = tn_job_dims(st->job, "dims");
    int64_t is_flipped[TN_MAX_RANK] = {0};
    for (int i = 0; i < flipped.rank && rank; i++) is_flipped[(flipped.size[i] + rank) % rank] = 1;
    const padded_dims dims = dims_of(st->job->outputs[0], x, is_flipped);
    launch(st, &(pad_arguments){.mode = PAD_FLIP}, &dims, x, NULL);
}
STAGED_CALLBACKS(flip)

/* The kernel's kind is PAD_LOWER or PAD_UPPER. */
static void triangle(gpu_stages *st) {
    const tn_operand *x = st->job->inputs[0], *diagonal = optional_input(st->job, 1);
    const int64_t reach = count_of(x);
    pad_arguments a = {.mode = job_kind(st->job)};
    if (diagonal) a.diagonal = max(min(*(const int64_t *)diagonal->data, reach), -reach);
    padded_dims dims = {0};
    for (int d = x->shape.rank - 1; d >= 0; d--)
        add_dim(&dims, x->shape.size[d], x->strides[d], x->shape.size[d], 0, dims.count > 2);
    launch(st, &a, &dims, x, NULL);
}
STAGED_CALLBACKS(triangle)
