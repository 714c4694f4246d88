/* LSTM, GRU and plain recurrent layers on f32, with their usual activations. One GEMM multiplies
 * the inputs of all steps, and only the feedback goes step by step. */
#include "backends/simd/ops/recurrent.h"

#include "backends/simd/gemm/lifting.h"

enum { INPUT, WEIGHT, HIDDEN_WEIGHT, BIAS, HIDDEN_BIAS, HIDDEN, CELL, PEEPHOLE, LENGTHS };
enum { MIN_PARALLEL_MACS = 1 << 17 }; /* a step with fewer takes less time than handing it over */

typedef struct layer_plan {
    recurrence recurrence;
    gemm_problem inputs; /* gives [steps, batch, gates, hidden_size] */
    float *packed;       /* for weights that are packed on each run */
} layer_plan;

static int gates_of(const tn_job *job) {
    const char *kind = tn_job_string(job, "kind");
    if (strcmp(kind, "lstm") == 0) return LSTM;
    return strcmp(kind, "gru") == 0 ? GRU : RNN;
}

static bool has_candidate(const tn_job *job, const char *name) {
    return strcmp(tn_job_string(job, "candidate_activation"), name) == 0;
}

static bool accepts_recurrent(const tn_job *job) {
    return !layer_input(job, PEEPHOLE) &&
           (has_candidate(job, "tanh") || has_candidate(job, "relu")) &&
           (gates_of(job) != GRU || tn_job_int(job, "linear_before_reset"));
}

static weight_source matrices_of(const float *data, int64_t groups, int64_t rows, int64_t columns) {
    return (weight_source){.data = data,
                           .groups = groups,
                           .columns = rows,
                           .channels = columns,
                           .taps = 1,
                           .column_stride = columns,
                           .step = 1};
}

weight_source recurrence_weights(const recurrence *r, const float *data) {
    return matrices_of(data, r->gates, r->hidden_size, r->hidden_size);
}

static weight_source source_of(const tn_job *job, int input) {
    const tn_operand *weight = job->inputs[input];
    const int64_t groups = input == HIDDEN_WEIGHT ? gates_of(job) : 1;
    return matrices_of(weight->data, groups, weight->shape.size[0] / groups, weight->shape.size[1]);
}

static int64_t words_of(const tn_job *job, int input) {
    const weight_source source = source_of(job, input);
    return mul_sat(source.groups, packed_group_words(&source));
}

/* The recurrent weights follow the input's. */
static void pack_both(const tn_job *job, float *packed) {
    for (int input = WEIGHT; input <= HIDDEN_WEIGHT; input++) {
        const weight_source source = source_of(job, input);
        pack_weights(job, packed + (input == WEIGHT ? 0 : words_of(job, WEIGHT)), &source);
    }
}

static tn_status prepare_recurrent(tn_job *job) {
    const tn_operand *hidden_weight = job->inputs[HIDDEN_WEIGHT];
    if (!(job->inputs[WEIGHT]->flags & hidden_weight->flags & TN_OPERAND_CONSTANT) ||
        numel(hidden_weight) == 0) {
        return TN_OK;
    }
    layer *l = job->prepared = tn_alloc(job->scope, 1, sizeof *l);
    const int64_t words = words_of(job, WEIGHT) + words_of(job, HIDDEN_WEIGHT);
    if (!l || layer_allocate(job, l, words)) return tn_scope_status(job->scope);
    pack_both(job, l->weights);
    layer_share(job, l);
    tn_job_consume(job, WEIGHT);
    tn_job_consume(job, HIDDEN_WEIGHT);
    return lift_weights(job, l);
}

static const void *data_of(const tn_job *job, int input) {
    return layer_input(job, input) ? job->inputs[input]->data : NULL;
}

void recurrence_lay_out(recurrence *r, int threads, scratch *memory) {
    const int64_t words = mul_sat(r->gates, packed_words(r->hidden_size, r->hidden_size));
    const int64_t macs = mul_sat(words, r->batch), blocks = divide_up(r->batch, BLOCK_ROWS);

    /* Each thread reads all the weights in each step, for its own sequences alone. */
    const int64_t rows = r->batch / threads;
    const bool repays_reading = (rows >= 2 * MR && words <= simd.l2_bytes / 2) ||
                                (rows >= MR / 2 && words <= simd.l2_bytes / 8);
    if (repays_reading && mul_sat(macs, r->steps) >= 2 * MIN_PARALLEL_MACS) {
        r->sharing = SHARING_SEQUENCES;
        r->row_blocks = round_up(blocks, threads);
    } else {
        r->sharing = macs >= MIN_PARALLEL_MACS ? SHARING_STEPS : ON_ONE_THREAD;
        r->row_blocks = even_parts(divide_up(r->hidden_size, NC), blocks, r->batch / MR,
                                   r->sharing == SHARING_STEPS ? threads : 1);
    }
    for (int i = 0; i < 2; i++)
        r->states[i] = scratch_take(memory, mul_sat(r->batch, r->hidden_size));
}

static void lay_out(layer_plan *plan, const tn_job *job, scratch *memory) {
    static const int64_t zero = 0;
    const layer *l = job->prepared;
    const int64_t *size = job->inputs[INPUT]->shape.size, rows = mul_sat(size[0], size[1]);
    recurrence *r = &plan->recurrence;
    *r = (recurrence){.gates = gates_of(job),
                      .relu = has_candidate(job, "relu"),
                      .reverse = tn_job_int(job, "reverse"),
                      .steps = size[0],
                      .batch = size[1],
                      .hidden_size = job->inputs[HIDDEN_WEIGHT]->shape.size[1]};
    recurrence_lay_out(r, job->threads, memory);
    plan->packed =
        l ? NULL : scratch_take(memory, words_of(job, WEIGHT) + words_of(job, HIDDEN_WEIGHT));

    gemm_problem *p = &plan->inputs;
    const int64_t columns = r->gates * r->hidden_size;
    *p = (gemm_problem){.n = columns,
                        .ldc = columns,
                        .segments = 1,
                        .k = size[2],
                        .a_offsets = &zero,
                        .a = job->inputs[INPUT]->data,
                        .b = l ? l->weights : plan->packed,
                        .bias = data_of(job, BIAS),
                        .c = scratch_take(memory, mul_sat(rows, columns)),
                        .packed = true};
    tn_walk_init(&p->batches, 0, &zero, MATRIX_COUNT,
                 (const int64_t *[]){&zero, &zero, &zero, &zero});
    tn_walk_init(&p->rows, 1, &rows, 2, (const int64_t *[]){&columns, &size[2]});
    if (p->k == 0) p->a = p->c; /* never read, but the base of addresses */
    if (rows > 0) gemm_lay_out(p, job->threads, memory);
}

static tn_status reshape_recurrent(tn_job *job) {
    layer_plan plan;
    scratch memory = {0};
    if (numel(job->outputs[1]) > 0) lay_out(&plan, job, &memory);
    return scratch_request(job, &memory);
}

/* Finishes a step for a block's units of one sequence. `fed` holds the recurrent
 * term of each gate. */
static void apply_gates(const recurrence *r, const step_block *b, int64_t row, const float *fed) {
    const int64_t unit = b->unit, count = b->count, time = time_of(r, b->step);
    const int64_t size = r->hidden_size, at = row * size + unit;
    const int64_t start = (time * r->batch + row) * size; /* of the row, among all steps */
    const float *before = r->states[b->step % 2] + at;
    float *after = r->states[1 - b->step % 2] + at, *out = r->out + start + unit;
    if (r->lengths && time >= r->lengths[row]) {
        memcpy(after, before, (size_t)count * sizeof *after);
        memset(out, 0, (size_t)count * sizeof *out);
        return;
    }
    simd.isa.recurrent_forward(
        &(recurrent_units){.gates = r->gates,
                           .relu = r->relu,
                           .count = count,
                           .hidden_size = size,
                           .hidden = before,
                           .cell = r->cell + at,
                           .new_hidden = after,
                           .new_cell = r->cell + at,
                           .sums = r->sums ? r->sums + start * sum_blocks_of(r) + unit : NULL,
                           .projected = r->projected + start * r->gates + unit,
                           .fed = fed});
    simd.isa.map[MAP_copy](out, after, NULL, count, 0, 0);
    if (r->cells) simd.isa.map[MAP_copy](r->cells + start + unit, r->cell + at, NULL, count, 0, 0);
}

/* Undoes the lifting of rows of sums, and adds the bias. Gives false if one overflowed. */
static bool unlift_sums(float *sums, int64_t rows, int64_t stride, int64_t count,
                        const float *bias) {
    for (int64_t i = 0; i < rows; i++, sums += stride) {
        if (!simd.isa.scale_finite(sums, count, 1 / LIFT)) return false;
        if (bias) simd.isa.map[MAP_add](sums, sums, bias, count, 0, 0);
    }
    return true;
}

void prefetch_block(const float *first, int64_t stride, const step_block *block) {
    for (int64_t r = 0; first && r < block->rows; r++) {
        for (int64_t at = 0; at < block->count; at += MAX_LANES)
            __builtin_prefetch(first + r * stride + at, 0, 2);
    }
    __asm__ volatile(""); /* or gcc drops the calls, as having no effect */
}

/* What the gates will read and write is fetched while the products are made, a part with each. */
static void prefetch_gate(const recurrence *r, const step_block *b, int gate) {
    const int64_t size = r->hidden_size, start = (time_of(r, b->step) * r->batch + b->first) * size;
    const int blocks = sum_blocks_of(r);
    prefetch_block(r->projected + start * r->gates + gate * size + b->unit, r->gates * size, b);
    if (r->sums) prefetch_block(r->sums + start * blocks + gate * size + b->unit, blocks * size, b);
    if (gate == 0) prefetch_block(r->out + start + b->unit, size, b);
    if (gate == 1 && r->cells) prefetch_block(r->cells + start + b->unit, size, b);
}

static void step_forwards(const void *context, const step_block *b) {
    const recurrence *r = context;
    const int64_t size = r->hidden_size, rows = b->rows, unit = b->unit;
    const int64_t gate_words = packed_words(size, size);
    _Alignas(64) float sums[BLOCK_ROWS][LSTM][NC];
    for (int gate = 0; gate < r->gates; gate++) {
        gemm_tile t =
            plain_tile(r->states[b->step % 2] + b->first * size, size, sums[0][gate], LSTM * NC);
        t.n = (int)b->count;
        const float *bias = r->bias ? r->bias + gate * size + unit : NULL;
        prefetch_gate(r, b, gate);
        if (r->lifted) {
            tile_set_packed_b(&t, r->lifted + gate * gate_words, size, size, unit, 0);
            gemm_macrokernel(&t, GEMM_F32, rows, size, NULL, 0);
            if (unlift_sums(t.c, rows, t.ldc, b->count, bias)) continue;
        }
        t.init = bias;
        tile_set_packed_b(&t, r->weights + gate * gate_words, size, size, unit, 0);
        const float *b_next =
            gate + 1 < r->gates ? t.b + gate_words : r->weights + b->next_unit * size;
        gemm_macrokernel(&t, GEMM_F32, rows, size, rows > MR ? b_next : NULL, size * t.ldb);
    }
    for (int64_t i = 0; i < rows; i++) apply_gates(r, b, b->first + i, sums[i][0]);
}

typedef struct stepping {
    const tn_job *job;
    const recurrence *r;
    block_visitor *visit;
    const void *context;
    int64_t steps, step, panels;
} stepping;

static void visit_block(const stepping *work, int64_t step, int64_t part, int64_t panel,
                        int64_t next_panel) {
    const recurrence *r = work->r;
    const int64_t first = part_start(r->batch, r->row_blocks, part), unit = panel * NC;
    work->visit(work->context,
                &(step_block){step, first, part_start(r->batch, r->row_blocks, part + 1) - first,
                              unit, min(NC, r->hidden_size - unit), next_panel * NC});
}

static void block_task(void *context, int64_t index, int worker) {
    (void)worker;
    const stepping *work = context;
    const int64_t panel = index / work->r->row_blocks;
    visit_block(work, work->step, index % work->r->row_blocks, panel, panel);
}

/* The panels go up and down in turn, so a step starts on the weights that are still in the cache.
 */
static void sequences_task(void *context, int64_t part, int worker) {
    (void)worker;
    const stepping *work = context;
    const int64_t last = work->panels - 1;
    for (int64_t step = 0; step < work->steps && !tn_job_cancelled(work->job); step++) {
        for (int64_t i = 0; i <= last; i++) {
            const int64_t next = min(i + 1, last);
            visit_block(work, step, part, step % 2 ? last - i : i, step % 2 ? last - next : next);
        }
    }
}

void for_each_step(const tn_job *job, const recurrence *r, int64_t steps, block_visitor *visit,
                   const void *context) {
    stepping work = {job, r, visit, context, steps, 0, divide_up(r->hidden_size, NC)};
    if (r->sharing == SHARING_STEPS) {
        for (; work.step < steps && !tn_job_cancelled(job); work.step++)
            run_tasks(job, work.panels * r->row_blocks, block_task, &work);
    } else if (r->sharing == SHARING_SEQUENCES) {
        run_tasks(job, r->row_blocks, sequences_task, &work);
    } else {
        const uint64_t mode = simd.flushes ? cpu_flush_subnormals() : 0;
        for (int64_t part = 0; part < r->row_blocks; part++) sequences_task(&work, part, 0);
        if (simd.flushes) cpu_restore_mode(mode);
    }
}

void recurrence_run(const tn_job *job, recurrence *r) {
    for_each_step(job, r, r->steps, step_forwards, r);
    r->states[0] = r->states[r->steps % 2];
}

static void start_state(float *state, const float *initial, size_t bytes) {
    if (initial)
        memcpy(state, initial, bytes);
    else
        memset(state, 0, bytes);
}

static void multiply_inputs(const tn_job *job, const gemm_problem *p, const float *lifted_weights) {
    if (lifted_weights) {
        gemm_problem lifted = *p;
        lifted.b = lifted_weights;
        lifted.bias = NULL;
        gemm_run(job, &lifted);
        if (unlift_sums(p->c, p->rows.total, p->ldc, p->n, p->bias)) return;
    }
    gemm_run(job, p);
}

static tn_status run_recurrent(tn_job *job) {
    layer_plan plan;
    scratch memory = scratch_of(job);
    lay_out(&plan, job, &memory);
    if (plan.packed) pack_both(job, plan.packed);
    recurrence *r = &plan.recurrence;
    const float *lifted = job->prepared ? ((const layer *)job->prepared)->lifted : NULL;
    if (r->steps > 0) multiply_inputs(job, &plan.inputs, lifted);

    const size_t state_bytes = (size_t)(r->batch * r->hidden_size) * sizeof(float);
    r->projected = plan.inputs.c;
    r->weights = plan.inputs.b + words_of(job, WEIGHT);
    r->lifted = lifted ? lifted + words_of(job, WEIGHT) : NULL;
    r->bias = data_of(job, HIDDEN_BIAS);
    r->lengths = data_of(job, LENGTHS);
    r->out = job->outputs[0]->data;
    r->cell = job->outputs[2]->data;
    start_state(r->states[0], data_of(job, HIDDEN), state_bytes);
    start_state(r->cell, data_of(job, CELL), state_bytes);
    recurrence_run(job, r);
    memcpy(job->outputs[1]->data, r->states[0], state_bytes);
    return TN_OK;
}

const tn_kernel *const recurrent_kernels[] = {
    KERNEL(.op = "recurrent", .dtypes = F32,
           .attributes = "kind reverse candidate_activation linear_before_reset alphas betas",
           .accepts = accepts_recurrent, .prepare = prepare_recurrent, .reshape = reshape_recurrent,
           .run = run_recurrent, .release_prepared = layer_release),
    NULL,
};
