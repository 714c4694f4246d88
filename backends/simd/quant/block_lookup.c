/* quantized_embedding. A row of integers is read from its expanded panel, so that the formats are
 * known in one place. */
#include "backends/simd/quant/block_layer.h"

#include <inttypes.h>

typedef struct lookup_work {
    const tn_job *job;
    const block_matrix *matrix;
    int64_t count, tasks;
    char *private; /* for each worker: a panel, and an expanded strip */
    int64_t private_bytes, expanded_at;
} lookup_work;

static int64_t index_at(const tn_job *job, int64_t i) {
    int64_t index;
    memcpy(&index, (const char *)job->inputs[0]->data + 8 * i, sizeof index);
    return index;
}

/* `lane` points into the first vector of an expanded strip. */
static void read_lane(const block_matrix *m, const float *lane, float *out) {
    const int64_t group = m->form.has_halves ? TILE / 2 : TILE, pair = 2 * (int64_t)m->width;
    const int zero = m->form.zero;
    for (int64_t at = 0; at < m->columns; at += group) {
        const float scale = lane[group / 4 * pair];
        const float offset = m->form.has_offset ? lane[(group / 4 + 1) * pair] : 0;
        for (int64_t k = 0; k < min(group, m->columns - at); k++) {
            const int code = ((const int8_t *)lane)[k / 4 * pair * 4 + k % 4] - zero;
            const float scaled = (float)code * scale;
            out[at + k] = scaled + offset;
        }
        lane += (int64_t)expanded_group_vectors(&m->form) * m->width;
    }
}

void matrix_read_rows(const block_matrix *m, const tn_operand *const *operands, int64_t row,
                      int64_t count, char *panel, float *expanded, float *out) {
    if (!m->pieces) matrix_pack_panel(m, operands, row, count, panel);
    simd.isa.blocks.expand(expanded, m->pieces ? matrix_panel_of(m, row) : panel, m->blocks,
                           &m->form, 0);
    const int64_t lane = m->pieces ? row % m->width : 0;
    for (int64_t i = 0; i < count; i++) read_lane(m, expanded + lane + i, out + i * m->columns);
}

/* Gives how many it has looked up: consecutive rows share a panel. */
static int64_t look_up(const lookup_work *w, int64_t i, int64_t end, char *own) {
    const block_matrix *m = w->matrix;
    const tn_operand *const *operands = w->job->inputs + 1;
    const int64_t row = index_at(w->job, i);
    float *out = (float *)w->job->outputs[0]->data + i * m->columns;
    if (m->is_float) {
        if (m->pieces) matrix_unpack_row(m, row, own);
        const char *from =
            m->pieces ? own : (const char *)operands[MATRIX_CODES]->data + row * m->row_bytes;
        tn_convert(out, TN_F32, from, m->dtype, m->columns);
        return 1;
    }
    int64_t count = 1;
    while (i + count < end && (row + count) % m->width &&
           index_at(w->job, i + count) == row + count)
        count++;
    matrix_read_rows(m, operands, row, count, own, (void *)(own + w->expanded_at), out);
    return count;
}

static void lookup_task(void *context, int64_t index, int worker) {
    const lookup_work *w = context;
    const int64_t end = part_start(w->count, w->tasks, index + 1);
    for (int64_t i = part_start(w->count, w->tasks, index); i < end;)
        i += look_up(w, i, end, w->private + worker * w->private_bytes);
}

static lookup_work lay_out(const tn_job *job, scratch *memory) {
    const block_matrix *m = job->prepared;
    lookup_work w = {job, m, .count = numel(job->inputs[0])};
    w.tasks = task_count(w.count, m->columns, job->threads);
    w.expanded_at = round_up(m->is_float ? m->row_bytes : m->panel_bytes, 64);
    w.private_bytes = w.expanded_at + round_up(4 * matrix_expanded_words(m), 64);
    w.private = scratch_take(memory, mul_sat(job->threads, w.private_bytes / 4));
    return w;
}

tn_status reshape_block_lookup(tn_job *job) {
    scratch memory = {0};
    lay_out(job, &memory);
    return scratch_request(job, &memory);
}

tn_status run_block_lookup(tn_job *job) {
    scratch memory = scratch_of(job);
    const lookup_work w = lay_out(job, &memory);
    for (int64_t i = 0; i < w.count; i++) {
        const int64_t row = index_at(job, i);
        if (row < 0 || row >= w.matrix->rows)
            return tn_fail(job->scope, TN_ERROR_INDEX,
                           "index %" PRId64 " is out of range for %" PRId64 " rows", row,
                           w.matrix->rows);
    }
    run_pure_tasks(job, w.tasks, lookup_task, &w);
    return TN_OK;
}

const tn_kernel packed_embedding = {.size = sizeof(tn_kernel),
                                    .op = "packed_embedding",
                                    .reshape = reshape_block_lookup,
                                    .run = run_block_lookup,
                                    .release_prepared = matrix_release};
