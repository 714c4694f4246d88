/* LSTM, GRU and plain recurrent layers on f32, with their usual activations.
 *
 * One GEMM multiplies the inputs of all steps. In each step a task then has the same run of hidden
 * units in every gate, so its part of the recurrent weights stays in one core's cache. */
#include "backends/simd/gemm/gemm.h"
#include "backends/simd/gemm/lifting.h"

enum { INPUT, WEIGHT, HIDDEN_WEIGHT, BIAS, HIDDEN_BIAS, HIDDEN, CELL, PEEPHOLE, LENGTHS };
enum { RNN = 1, GRU = 3, LSTM = 4 }; /* each kind is its number of gates */
enum {
    BLOCK_ROWS = 4 * MR,
    MIN_PARALLEL_MACS = 1 << 17 /* a step with fewer takes less time than handing it over */
};

typedef struct recurrence {
    int gates;
    tn_elementwise candidate;
    int64_t batch, hidden_size, row_blocks;
    bool is_parallel;
    const float *weights, *bias; /* recurrent; a packed B for each gate */
    const float *lifted;         /* those weights times LIFT, or NULL */
    const int64_t *lengths;
    gemm_problem inputs; /* gives [steps, batch, gates, hidden_size] */
    float *packed;       /* for weights that are packed on each run */
    float *states[2];    /* the hidden state before and after the step, each [batch, hidden_size] */
    float *cell;         /* [batch, hidden_size] */
    float *out;          /* [steps, batch, hidden_size] */
    int64_t time;
} recurrence;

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

static weight_source source_of(const tn_job *job, int input) {
    const tn_operand *weight = job->inputs[input];
    const int64_t groups = input == HIDDEN_WEIGHT ? gates_of(job) : 1;
    return (weight_source){.data = weight->data,
                           .groups = groups,
                           .columns = weight->shape.size[0] / groups,
                           .channels = weight->shape.size[1],
                           .taps = 1,
                           .column_stride = weight->shape.size[1],
                           .step = 1};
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

static void lay_out(recurrence *r, const tn_job *job, scratch *memory) {
    static const int64_t zero = 0;
    const layer *l = job->prepared;
    const int64_t *size = job->inputs[INPUT]->shape.size, rows = mul_sat(size[0], size[1]);
    r->gates = gates_of(job);
    r->candidate = has_candidate(job, "relu") ? (tn_elementwise){TN_ELEMENTWISE_CLAMP, 0, INFINITY}
                                              : (tn_elementwise){TN_ELEMENTWISE_TANH, 0, 0};
    r->batch = size[1];
    r->hidden_size = job->inputs[HIDDEN_WEIGHT]->shape.size[1];
    r->is_parallel = mul_sat(words_of(job, HIDDEN_WEIGHT), r->batch) >= MIN_PARALLEL_MACS;
    r->row_blocks = even_parts(divide_up(r->hidden_size, NC), divide_up(r->batch, BLOCK_ROWS),
                               r->batch / MR, r->is_parallel ? job->threads : 1);
    r->packed =
        l ? NULL : scratch_take(memory, words_of(job, WEIGHT) + words_of(job, HIDDEN_WEIGHT));
    for (int i = 0; i < 2; i++)
        r->states[i] = scratch_take(memory, mul_sat(r->batch, r->hidden_size));

    gemm_problem *p = &r->inputs;
    const int64_t columns = r->gates * r->hidden_size;
    *p = (gemm_problem){.n = columns,
                        .ldc = columns,
                        .segments = 1,
                        .k = size[2],
                        .a_offsets = &zero,
                        .a = job->inputs[INPUT]->data,
                        .b = l ? l->weights : r->packed,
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
    recurrence r;
    scratch memory = {0};
    if (numel(job->outputs[1]) > 0) lay_out(&r, job, &memory);
    return scratch_request(job, &memory);
}

static void combine(map_kind kind, float *x, const float *y, int64_t count) {
    simd.isa.map[kind](x, x, y, count, 0, 0);
}

/* Finishes a step for `count` hidden units from `unit` of one sequence. sums[gate] holds the
 * recurrent term of each gate. */
static void apply_gates(const recurrence *r, int64_t row, int64_t unit, int64_t count,
                        float sums[LSTM][NC]) {
    const int64_t at = row * r->hidden_size + unit;
    const float *from_input = r->inputs.c + (r->time * r->batch + row) * r->inputs.n + unit;
    const float *before = r->states[0] + at;
    float *after = r->states[1] + at, *out = r->out + r->time * r->batch * r->hidden_size + at;
    if (r->lengths && r->time >= r->lengths[row]) {
        memcpy(after, before, (size_t)count * sizeof *after);
        memset(out, 0, (size_t)count * sizeof *out);
        return;
    }
    for (int gate = 0; gate < r->gates; gate++) {
        if (r->gates == GRU && gate == 2) combine(MAP_mul, sums[2], sums[0], count);
        combine(MAP_add, sums[gate], from_input + gate * r->hidden_size, count);
        if (r->gates == RNN || gate == 2)
            apply(&r->candidate, sums[gate], sums[gate], sums[gate], count);
        else
            combine(MAP_sigmoid, sums[gate], sums[gate], count);
    }
    if (r->gates == LSTM) { /* the gates are input, forget, cell and output */
        combine(MAP_mul, sums[0], sums[2], count);
        combine(MAP_mul, r->cell + at, sums[1], count);
        combine(MAP_add, r->cell + at, sums[0], count);
        simd.isa.map[MAP_tanh](sums[0], r->cell + at, NULL, count, 0, 0);
        combine(MAP_mul, sums[0], sums[3], count);
    } else if (r->gates == GRU) { /* reset, update and new */
        simd.isa.map[MAP_sub](sums[0], before, sums[2], count, 0, 0);
        combine(MAP_mul, sums[0], sums[1], count);
        combine(MAP_add, sums[0], sums[2], count);
    }
    simd.isa.map[MAP_copy](after, sums[0], NULL, count, 0, 0);
    simd.isa.map[MAP_copy](out, sums[0], NULL, count, 0, 0);
}

/* Undoes the lifting of rows of sums, and adds the bias. Gives false if one overflowed. */
static bool unlift_sums(float *sums, int64_t rows, int64_t stride, int64_t count,
                        const float *bias) {
    for (int64_t i = 0; i < rows; i++, sums += stride) {
        if (!simd.isa.scale_finite(sums, count, 1 / LIFT)) return false;
        if (bias) combine(MAP_add, sums, bias, count);
    }
    return true;
}

static void step_task(void *context, int64_t index, int worker) {
    (void)worker;
    const recurrence *r = context;
    const int64_t unit = index / r->row_blocks * NC, count = min(NC, r->hidden_size - unit);
    const int64_t first = part_start(r->batch, r->row_blocks, index % r->row_blocks);
    const int64_t rows = part_start(r->batch, r->row_blocks, index % r->row_blocks + 1) - first;
    const int64_t gate_words = packed_words(r->hidden_size, r->hidden_size);
    _Alignas(64) float sums[BLOCK_ROWS][LSTM][NC];
    for (int gate = 0; gate < r->gates; gate++) {
        gemm_tile t = plain_tile(r->states[0] + first * r->hidden_size, r->hidden_size,
                                 sums[0][gate], LSTM * NC);
        t.n = (int)count;
        const float *bias = r->bias ? r->bias + gate * r->hidden_size + unit : NULL;
        if (r->lifted) {
            tile_set_packed_b(&t, r->lifted + gate * gate_words, r->hidden_size, r->hidden_size,
                              unit, 0);
            gemm_macrokernel(&t, GEMM_F32, rows, r->hidden_size, NULL, 0);
            if (unlift_sums(t.c, rows, t.ldc, count, bias)) continue;
        }
        t.init = bias;
        tile_set_packed_b(&t, r->weights + gate * gate_words, r->hidden_size, r->hidden_size, unit,
                          0);
        const float *b_next = gate + 1 < r->gates && rows > MR ? t.b + gate_words : NULL;
        gemm_macrokernel(&t, GEMM_F32, rows, r->hidden_size, b_next, r->hidden_size * t.ldb);
    }
    for (int64_t i = 0; i < rows; i++) apply_gates(r, first + i, unit, count, sums[i]);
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
    recurrence r;
    scratch memory = scratch_of(job);
    lay_out(&r, job, &memory);
    if (r.packed) pack_both(job, r.packed);
    const int64_t steps = job->inputs[INPUT]->shape.size[0];
    const float *lifted = job->prepared ? ((const layer *)job->prepared)->lifted : NULL;
    if (steps > 0) multiply_inputs(job, &r.inputs, lifted);

    const size_t state_bytes = (size_t)(r.batch * r.hidden_size) * sizeof(float);
    r.weights = r.inputs.b + words_of(job, WEIGHT);
    r.lifted = lifted ? lifted + words_of(job, WEIGHT) : NULL;
    r.bias = data_of(job, HIDDEN_BIAS);
    r.lengths = data_of(job, LENGTHS);
    r.out = job->outputs[0]->data;
    r.cell = job->outputs[2]->data;
    start_state(r.states[0], data_of(job, HIDDEN), state_bytes);
    start_state(r.cell, data_of(job, CELL), state_bytes);
    const int64_t tasks = divide_up(r.hidden_size, NC) * r.row_blocks;
    const bool reverse = tn_job_int(job, "reverse");
    const uint64_t mode = simd.flushes ? cpu_flush_subnormals() : 0;
    for (int64_t step = 0; step < steps && !tn_job_cancelled(job); step++) {
        r.time = reverse ? steps - 1 - step : step;
        if (r.is_parallel) run_tasks(job, tasks, step_task, &r);
        for (int64_t i = 0; !r.is_parallel && i < tasks; i++) step_task(&r, i, 0);
        float *latest = r.states[1];
        r.states[1] = r.states[0];
        r.states[0] = latest;
    }
    if (simd.flushes) cpu_restore_mode(mode);
    memcpy(job->outputs[1]->data, r.states[0], state_bytes);
    return TN_OK;
}

const tn_kernel *const recurrent_kernels[] = {
    KERNEL(.op = "recurrent", .dtypes = F32,
           .attributes = "kind reverse candidate_activation linear_before_reset alphas betas",
           .accepts = accepts_recurrent, .prepare = prepare_recurrent, .reshape = reshape_recurrent,
           .run = run_recurrent, .release_prepared = layer_release),
    NULL,
};
