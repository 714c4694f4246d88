/* A recurrent layer's steps in training, on f32: forwards, and backwards through time. */
#include "backends/simd/ops/recurrent.h"

enum { PROJECTED, HIDDEN_WEIGHT, HIDDEN, CELL, HIDDEN_BIAS };
enum { SUMS, HIDDENS = CELL + 1, CELLS, OF_HIDDENS, OF_CELLS, OF_SUMS }; /* going backwards */

typedef struct training_plan {
    const tn_job *job;
    recurrence r;
    weight_source source;
    float *packed;
} training_plan;

static bool is_backward(const tn_job *job) { return job->input_count > HIDDEN_BIAS + 1; }

static float *data_at(const tn_job *job, int input, int64_t offset) {
    const tn_operand *x = layer_input(job, input);
    return x && numel(x) > 0 ? (float *)x->data + offset : NULL;
}

static void lay_out(training_plan *p, const tn_job *job, scratch *memory) {
    const char *kind = tn_job_string(job, "kind");
    const tn_operand *weight = job->inputs[HIDDEN_WEIGHT];
    recurrence *r = &p->r;
    *p = (training_plan){.job = job};
    r->hidden_size = weight->shape.size[1];
    r->gates = (int)(weight->shape.size[0] / r->hidden_size);
    r->relu = strcmp(kind, "rnn_relu") == 0;
    r->reverse = tn_job_int(job, "reverse");
    r->steps = job->inputs[PROJECTED]->shape.size[0];
    r->batch = job->inputs[PROJECTED]->shape.size[1];
    recurrence_lay_out(r, job->threads, memory);
    r->cell = scratch_take(memory, r->batch * r->hidden_size);
    p->source = recurrence_weights(r, weight->data);
    if (is_backward(job)) { /* one B, as it lies */
        p->source.channels *= p->source.groups;
        p->source.groups = p->source.column_stride = 1;
        p->source.step = r->hidden_size;
    }
    r->weights = p->packed =
        scratch_take(memory, p->source.groups * packed_group_words(&p->source));
}

static tn_status reshape_steps(tn_job *job) {
    if (numel(job->inputs[PROJECTED]) == 0 || layer_input(job, OF_SUMS))
        return TN_ERROR_UNSUPPORTED;
    training_plan p;
    scratch memory = {0};
    lay_out(&p, job, &memory);
    return scratch_request(job, &memory);
}

static size_t state_bytes(const recurrence *r) {
    return (size_t)(r->batch * r->hidden_size) * sizeof(float);
}

static tn_status run_forward(tn_job *job) {
    training_plan p;
    scratch memory = scratch_of(job);
    lay_out(&p, job, &memory);
    pack_weights(job, p.packed, &p.source);
    recurrence *r = &p.r;
    r->projected = job->inputs[PROJECTED]->data;
    r->bias = data_at(job, HIDDEN_BIAS, 0);
    r->out = job->outputs[0]->data;
    r->cells = r->gates == LSTM ? job->outputs[1]->data : NULL;
    r->sums = job->outputs[2]->data;
    memcpy(r->states[0], job->inputs[HIDDEN]->data, state_bytes(r));
    memcpy(r->cell, job->inputs[CELL]->data, state_bytes(r));
    recurrence_run(job, r);
    return TN_OK;
}

/* fed[rows, NC] = the gradient of the later step's sums, times the hidden weight. */
static void feed_back(const training_plan *p, const step_block *b, float *fed) {
    const recurrence *r = &p->r;
    const int64_t size = r->hidden_size, lda = sum_blocks_of(r) * size;
    const int64_t offsets[] = {0, size, 3 * size}; /* of the sums that a GRU feeds back to */
    if (b->step == 0) {
        memset(fed, 0, (size_t)b->rows * NC * sizeof *fed);
        return;
    }
    const int64_t later = time_of(r, r->steps - b->step) * r->batch + b->first;
    const int64_t k = r->gates * size;
    gemm_tile t = plain_tile((const float *)p->job->outputs[0]->data + later * lda, k, fed, NC);
    t.n = (int)b->count;
    if (r->gates == GRU) {
        t.a_offsets = offsets;
        t.segments = GRU;
        t.k = size;
    }
    tile_set_packed_b(&t, r->weights, k, size, b->unit, 0);
    const bool moves_on = b->next_unit != b->unit && r->gates != GRU;
    gemm_macrokernel(&t, GEMM_F32, b->rows, lda, moves_on ? r->weights + b->next_unit * k : NULL,
                     k * t.ldb);
}

/* Before the first step, what was fed back and carried are the gradients of the first states. */
static void finish_states(const training_plan *p, const float *fed, int64_t at, int64_t count) {
    const recurrence *r = &p->r;
    float *of_hidden = (float *)p->job->outputs[1]->data + at;
    float *of_cell = (float *)p->job->outputs[2]->data + at;
    simd.isa.map[r->gates == GRU ? MAP_add : MAP_copy](of_hidden, fed, r->cell + at, count, 0, 0);
    if (r->gates == LSTM)
        memcpy(of_cell, r->cell + at, (size_t)count * sizeof *of_cell);
    else
        memset(of_cell, 0, (size_t)count * sizeof *of_cell);
}

/* Blocks count their steps from the last. One more, past the first, gives the first states. */
static void step_backwards(const void *context, const step_block *block) {
    const training_plan *p = context;
    const tn_job *job = p->job;
    const recurrence *r = &p->r;
    const step_block b = *block;
    const int64_t size = r->hidden_size, state = r->batch * size, at = b.first * size + b.unit;
    const int64_t step = r->steps - 1 - b.step;
    _Alignas(64) float fed[BLOCK_ROWS][NC];
    if (step < 0) {
        feed_back(p, &b, fed[0]);
        for (int64_t i = 0; i < b.rows; i++) finish_states(p, fed[i], at + i * size, b.count);
        return;
    }
    const int64_t now = time_of(r, step) * state + at, then = time_of(r, step - 1) * state + at;
    const int passing = r->gates == LSTM ? CELLS : HIDDENS,
              first = r->gates == LSTM ? CELL : HIDDEN;
    const float *before = step ? data_at(job, passing, then) : data_at(job, first, at);
    float *after = data_at(job, passing, now);
    const float *of_hidden = data_at(job, OF_HIDDENS, now), *of_cell = data_at(job, OF_CELLS, now);
    const int blocks = sum_blocks_of(r);
    for (int i = 0; i < blocks; i++) {
        const int64_t sums = (now - b.unit) * blocks + i * size + b.unit;
        prefetch_block(data_at(job, SUMS, sums), blocks * size, &b);
        prefetch_block((const float *)job->outputs[0]->data + sums, blocks * size, &b);
    }
    prefetch_block(before, size, &b);
    prefetch_block(of_hidden, size, &b);
    feed_back(p, &b, fed[0]);
    for (int64_t i = 0, row = 0; i < b.rows; i++, row += size) {
        const int64_t sums = (now - b.unit + row) * blocks + b.unit;
        simd.isa.recurrent_backward(
            &(recurrent_units){.gates = r->gates,
                               .relu = r->relu,
                               .count = b.count,
                               .hidden_size = size,
                               .hidden = before + row,
                               .cell = before + row,
                               .new_hidden = after + row,
                               .new_cell = after + row,
                               .sums = (float *)job->inputs[SUMS]->data + sums,
                               .fed = fed[i],
                               .of_hidden = of_hidden ? of_hidden + row : NULL,
                               .of_cell = of_cell ? of_cell + row : NULL,
                               .carried = r->cell + at + row,
                               .of_sums = (float *)job->outputs[0]->data + sums});
    }
}

static tn_status run_backward(tn_job *job) {
    training_plan p;
    scratch memory = scratch_of(job);
    lay_out(&p, job, &memory);
    pack_weights(job, p.packed, &p.source);
    const recurrence *r = &p.r;
    memset(r->cell, 0, state_bytes(r));
    for_each_step(job, r, r->steps + 1, step_backwards, &p);
    return TN_OK;
}

#define STEPS_FIELDS .dtypes = F32, .attributes = "kind reverse", .reshape = reshape_steps

const tn_kernel *const recurrent_training_kernels[] = {
    KERNEL(.op = "recurrent_steps", STEPS_FIELDS, .run = run_forward),
    KERNEL(.op = "recurrent_steps_backward", STEPS_FIELDS, .run = run_backward),
    NULL,
};
