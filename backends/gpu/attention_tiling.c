/* Describing attention's operands to its kernels, and choosing their tiles. */
#include <math.h>

#include "backends/gpu/attention.h"

enum {
    MAX_HEAD = 256,
    MAX_TENSOR_CORE_BACKWARD_HEAD = 128, /* its two sums must fit in registers */
    MAX_PORTABLE_SUMS = 64 * GROUP_SIZE,
    MAX_PORTABLE_BYTES = 72 << 10, /* leaves room for several groups on a compute unit */
    MIN_GROUPS = 16,               /* less work is not worth compiling another kernel for */
    LONG_SEQUENCE = 1024,
    MAX_COUNT = 1 << 30 /* of rows, keys and groups */
};

/* The batch dimension, counted from the end, along which the keys and values repeat; or 0. */
static int shared_dimension(const attention *x) {
    const tn_operand *y = x->operands[ATTENTION_OUTPUT];
    for (int back = 3; back <= y->shape.rank; back++)
        if (size_from_end(y, back) > 1 && !stride_from_end(x->operands[ATTENTION_KEY], back) &&
            !stride_from_end(x->operands[ATTENTION_VALUE], back))
            return back;
    return 0;
}

static bool describe_batch(attention *x, int shared) {
    attention_arguments *a = &x->arguments;
    const tn_operand *y = x->operands[ATTENTION_OUTPUT];
    tn_walk batch;
    tn_walk_start(&batch, ATTENTION_SCRATCH);
    for (int back = y->shape.rank; back >= 3; back--) {
        int64_t strides[ATTENTION_SCRATCH];
        for (int i = 0; i < ATTENTION_SCRATCH; i++)
            strides[i] = stride_from_end(x->operands[i], back);
        if (back != shared) tn_walk_append(&batch, size_from_end(y, back), strides);
    }
    if (batch.rank > ATTENTION_BATCH_RANK || batch.total > MAX_COUNT) return false;
    a->batches = divisor_of(batch.total);
    a->batch_rank = batch.total > 1 ? batch.rank : 0;
    for (int d = 0; d < a->batch_rank; d++) {
        a->extents[d] = divisor_of(batch.size[batch.rank - 1 - d]);
        for (int i = 0; i < ATTENTION_SCRATCH; i++)
            a->operands[i].batch[d] = batch.stride[batch.rank - 1 - d][i];
    }
    return true;
}

static bool has_tensor_cores(const tn_job *job) {
    return job->dtype != TN_F32 && gpu_has_program(job->device, PROGRAM_ATTENTION_MMA);
}

static void describe_scores(const tn_job *job, attention *x) {
    attention_arguments *a = &x->arguments;
    const tn_operand *mask = x->operands[ATTENTION_MASK];
    double scale = tn_job_float(job, "scale");
    if (isnan(scale)) scale = 1 / sqrt((double)max(a->operands[ATTENTION_KEY].columns, 1));
    a->mask_dtype = mask ? mask->dtype : TN_DTYPE_DEFAULT;
    a->is_causal = tn_job_int(job, "is_causal") != 0;
    a->nan_rule = mask || !a->keys ? ATTENTION_ZEROS_IF_ALL_MASKED : ATTENTION_NAN_STAYS;

    /* Only an ordinary positive scale can wait until the maximum has been taken off. That is
     * worth a kernel of its own only beside tensor cores. */
    x->is_masked = mask || a->has_keep || !(scale > 1e-6 && scale <= 1) || !has_tensor_cores(job);
    a->scale = (uint32_t)number_bits(TN_F32, scale);
    a->to_log2 = (uint32_t)number_bits(TN_F32, (x->is_masked ? 1 : scale) / log(2));
}

bool attention_describe(const tn_job *job, attention *x, int64_t queries, bool packs_heads) {
    attention_arguments *a = &x->arguments;
    const int shared = packs_heads ? shared_dimension(x) : 0;
    const int64_t heads = shared ? size_from_end(x->operands[ATTENTION_OUTPUT], shared) : 1;
    const int64_t keys = size_from_end(x->operands[ATTENTION_VALUE], 2);
    if (heads * queries > MAX_COUNT || keys > MAX_COUNT || !describe_batch(x, shared)) return false;
    a->heads = divisor_of(heads);
    a->splits = divisor_of(1);
    a->rows = (int32_t)(heads * queries);
    a->keys = a->keys_per_split = (int32_t)keys;
    for (int i = 0; i < ATTENTION_SCRATCH; i++) {
        const tn_operand *operand = x->operands[i];
        const int64_t row = stride_from_end(operand, 2), column = stride_from_end(operand, 1);
        if (max(row, column) > INT32_MAX) return false;
        a->operands[i].head = shared ? stride_from_end(operand, shared) : 0;
        a->operands[i].row = (int32_t)row;
        a->operands[i].column = (int32_t)column;
        if (operand && operand->shape.rank)
            a->operands[i].columns = (int32_t)min(size_from_end(operand, 1), INT32_MAX);
    }
    describe_scores(job, x);
    return true;
}

static int local_bytes_of(const attention_tiling *t, int kept_tiles) {
    if (t->on_tensor_cores) return (kept_tiles * t->rows + 4 * t->step) * (2 * t->head + 16);
    return (kept_tiles * t->rows + 2 * t->step) * (4 * t->head + 16) + t->rows * (4 * t->step + 16);
}

static int64_t groups_of(const attention *x, int rows) {
    return x->arguments.batches.size * divide_up(x->arguments.rows, rows);
}

/* With 32 rows a warp, keys and values are read from local memory half as often. That pays on long
 * sequences that fill the device even so. */
static attention_tiling tensor_core_tiling(const attention *x, int64_t width, int kept_tiles,
                                           int units) {
    attention_tiling t = {true, (int)max(divide_up(width, 16), 2) * 16, 64, 64, 0};
    if (kept_tiles == 1 && !x->is_masked && t.head <= 128 && x->arguments.keys >= LONG_SEQUENCE &&
        x->arguments.rows >= LONG_SEQUENCE && groups_of(x, 128) >= 4 * (int64_t)units)
        t.rows = 128;
    if (kept_tiles == 2 || t.rows * t.head > 64 * 128) t.step = 32;
    return t;
}

/* The most rows that fit and leave the device enough groups. */
static attention_tiling portable_tiling(const attention *x, int64_t width, int kept_tiles,
                                        const gpu_traits *traits) {
    attention_tiling t = {false, (int)max(divide_up(width, 32), 1) * 32, 64, 32, 0};
    const int64_t budget = min(traits->local_bytes, MAX_PORTABLE_BYTES);
    while (t.rows > 16 && (kept_tiles * t.rows * t.head > MAX_PORTABLE_SUMS ||
                           local_bytes_of(&t, kept_tiles) > budget || x->arguments.rows < t.rows ||
                           groups_of(x, t.rows) < max(traits->compute_units, MIN_GROUPS)))
        t.rows /= 2;
    while (t.step > 8 && local_bytes_of(&t, kept_tiles) > budget) t.step /= 2;
    return t;
}

bool attention_choose_tiling(const tn_job *job, attention *x, int kept_tiles) {
    const gpu_traits *traits = gpu_traits_of(job->device);
    const attention_operand *operands = x->arguments.operands;
    const int64_t width = max(operands[ATTENTION_KEY].columns, operands[ATTENTION_VALUE].columns);
    if (width > MAX_HEAD) return false;
    attention_tiling t = tensor_core_tiling(x, width, kept_tiles, traits->compute_units);
    if (!has_tensor_cores(job) || (kept_tiles == 2 && width > MAX_TENSOR_CORE_BACKWARD_HEAD) ||
        local_bytes_of(&t, kept_tiles) > traits->local_bytes)
        t = portable_tiling(x, width, kept_tiles, traits);
    t.local_bytes = local_bytes_of(&t, kept_tiles);
    x->tiling = t;
    const int64_t longest = max(x->arguments.rows, kept_tiles == 2 ? x->arguments.keys : 0);
    return t.local_bytes <= traits->local_bytes &&
           x->arguments.batches.size * divide_up(longest, t.rows) <= MAX_COUNT;
}

/* A mask is read by pairs. */
static bool is_packed(const attention *x, int index) {
    const attention_operand *described = &x->arguments.operands[index];
    const tn_operand *operand = x->operands[index];
    const int pack = index == ATTENTION_MASK ? 2 : x->tiling.on_tensor_cores ? 8 : 4;
    int64_t multiples = described->columns | described->row | described->head;
    for (int d = 0; d < x->arguments.batch_rank; d++) multiples |= described->batch[d];
    return operand && count_of(operand) > 0 && described->column == 1 && multiples % pack == 0 &&
           gpu_is_aligned(memory_of(operand), (size_t)pack * bytes_of(operand->dtype)) &&
           !(index == ATTENTION_MASK && x->arguments.has_keep);
}

gpu_work attention_work(const tn_job *job, attention *x, bool is_backward, int64_t rows) {
    static const gpu_program programs[2][2] = {
        {PROGRAM_ATTENTION, PROGRAM_ATTENTION_MMA},
        {PROGRAM_ATTENTION_BACKWARD, PROGRAM_ATTENTION_BACKWARD_MMA}};
    attention_arguments *a = &x->arguments;
    const attention_tiling *t = &x->tiling;
    const gpu_traits *traits = gpu_traits_of(job->device);
    a->blocks = divisor_of(divide_up(rows, t->rows));
    gpu_work work = {programs[is_backward][t->on_tensor_cores], variant_of(job->dtype),
                     a->batches.size * divide_up(rows, t->rows) * a->splits.size,
                     .local_bytes = traits->capability ? t->local_bytes : 0,
                     .defines = {{"TENSOR_CORES", t->on_tensor_cores},
                                 {"HEAD", t->head},
                                 {"ROWS", t->rows},
                                 {"STEP", t->step},
                                 {"MASKED", x->is_masked}}};

    /* Unequal blocks end together if all the long ones start first. Over many waves it matters
     * more that neighbours share their keys in the cache. */
    a->batch_is_inner = a->is_causal && work.groups <= 16 * (int64_t)traits->compute_units;
    for (int i = 0; i < ATTENTION_SCRATCH; i++) {
        work.buffers[i] = memory_of(x->operands[i]);
        a->operands[i].is_packed = is_packed(x, i);
    }
    if (is_backward || a->flag_count || a->splits.size > 1)
        work.buffers[ATTENTION_SCRATCH] = scratch_at(job, 0);
    return work;
}

void attention_order_output(tn_job *job, int output, const tn_operand *like, bool heads_are_inner) {
    const int rank = job->outputs[output]->shape.rank;
    int place = rank - 2;
    while (place > 0 && stride_from_end(like, rank - place + 1) < stride_from_end(like, 2)) place--;
    if (heads_are_inner && place > 1) place = 1;
    int32_t order[TN_MAX_RANK];
    for (int d = 0; d < rank; d++) order[d] = d < place || d == rank - 1 ? d : d - 1;
    order[place] = rank - 2;
    tn_job_order_output(job, output, order);
}
