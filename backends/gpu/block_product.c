/* Launching the product with repacked matrices: one kernel for the input, and one for them all. */
#include "backends/gpu/block_matrix.h"

enum {
    TOKENS_A_RUN = 4,          /* of block_vector, unless there is only one */
    MOST_FOR_VECTORS = 16,     /* more tokens take tiles */
    LEAST_TO_SPECIALISE = 8192 /* blocks; smaller matrices are not worth a compilation each */
};

static int64_t token_count(const tn_job *job) {
    const tn_dims *shape = &job->inputs[BLOCKS_INPUT]->shape;
    return size_between(shape, 0, shape->rank - 1);
}

static bool has_float_weights(const block_product *product) {
    return SCALES_OF(product->matrices[0].planes.layout) == SCALES_NONE;
}

/* A pass over the input pays only if several tiles of rows will read the result. */
static bool reads_raw_input(const tn_job *job, const block_product *product) {
    return token_count(job) > MOST_FOR_VECTORS && product->count == 1 && !product->before &&
           product->matrices[0].planes.rows <= 2 * BLOCK_TILE;
}

/* Without an instruction for the dot product of bytes, floats are quicker. */
static bool takes_codes(const tn_job *job, const block_product *product) {
    return product->round_to == TN_I8 && !has_float_weights(product) &&
           !reads_raw_input(job, product) && gpu_traits_of(job->device)->capability;
}

/* ANY_LAYOUT for small matrices. */
static void find_layouts(const block_product *product, int layouts[2]) {
    int64_t blocks = 0;
    layouts[0] = layouts[1] = product->matrices[0].planes.layout;
    for (int i = 0; i < product->count; i++) {
        const block_planes *p = &product->matrices[i].planes;
        blocks += (int64_t)p->rows * p->blocks;
        if (p->layout != layouts[0]) layouts[1] = p->layout;
    }
    if (blocks < LEAST_TO_SPECIALISE && !has_float_weights(product))
        layouts[0] = layouts[1] = ANY_LAYOUT;
}

size_t block_input_bytes(const tn_job *job, const block_product *product) {
    if (reads_raw_input(job, product)) return 0;
    const int planes = takes_codes(job, product) ? CODE_PLANES : FLOAT_PLANES;
    return (size_t)(token_count(job) * planes * product->matrices[0].planes.blocks *
                    GPU_PACK_BYTES);
}

static tn_status prepare_input(const tn_job *job, const block_product *product,
                               const block_operands *in) {
    const tn_operand *x = job->inputs[BLOCKS_INPUT];
    const int64_t tokens = token_count(job), columns = product->matrices[0].columns;
    const int64_t wanted =
        divide_up(4 * (int64_t)gpu_traits_of(job->device)->compute_units, tokens);
    gpu_work work = {
        PROGRAM_BLOCK_INPUT, VARIANT_F32,
        .buffers = {in->prepared, memory_of(x), memory_of(product->before ? job->inputs[1] : NULL)},
        .starts_early = in->planes_are_constant};
    const block_input_arguments a = {.columns = (int32_t)columns,
                                     .blocks = product->matrices[0].planes.blocks,
                                     .dtype = x->dtype,
                                     .before = product->before,
                                     .eps_bits = (int32_t)number_bits(TN_F32, product->eps),
                                     .round_to = product->round_to,
                                     .as_codes = takes_codes(job, product),
                                     .is_packed = x->dtype == TN_F32 && columns % 4 == 0 &&
                                                  gpu_is_aligned(work.buffers[1], GPU_PACK_BYTES) &&
                                                  gpu_is_aligned(work.buffers[2], GPU_PACK_BYTES),
                                     .groups =
                                         (int32_t)min(divide_up(columns, INPUT_CHUNK), wanted)};
    work.groups = tokens * a.groups;
    return gpu_run(job, &work, &a, sizeof a);
}

/* A whole group for each run of rows, unless a fifth of it would have nothing to read. */
static int lanes_shift_for(int64_t blocks) {
    int shift = 7;
    while (shift > 5 && 5 * blocks < 4 * (divide_up(blocks, 1 << shift) << shift)) shift--;
    return shift;
}

tn_status block_multiply(const tn_job *job, const block_product *product,
                         const block_operands *in) {
    const block_planes *first = &product->matrices[0].planes;
    const int64_t tokens = token_count(job);
    const bool takes_tiles = tokens > MOST_FOR_VECTORS;
    int layouts[2];
    find_layouts(product, layouts);
    const int run = takes_tiles                              ? BLOCK_TILE
                    : tokens > 1 && layouts[0] != ANY_LAYOUT ? TOKENS_A_RUN
                                                             : 1;
    block_product_arguments a = {.tokens = (int32_t)tokens,
                                 .token_runs = (int32_t)divide_up(tokens, run),
                                 .dtype = job->inputs[BLOCKS_INPUT]->dtype,
                                 .lanes_shift = lanes_shift_for(first->blocks)};
    a.lanes = 1 << a.lanes_shift;
    const int rows = takes_tiles ? BLOCK_TILE : GROUP_SIZE / a.lanes * VECTOR_ROWS(layouts[0]);
    gpu_work work = {takes_tiles ? PROGRAM_BLOCK_TILES : PROGRAM_BLOCK_VECTOR, VARIANT_F32,
                     .buffers = {[3] = in->planes, [4] = in->prepared},
                     .starts_early = in->planes_are_constant && !takes_tiles};
    for (int i = 0; i < BLOCK_MATRICES; i++) a.parts[i].first_group = INT32_MAX;
    for (int i = 0; i < product->count; i++) {
        const block_planes *p = &product->matrices[i].planes;
        const tn_operand *addend = in->addends[i];
        const int32_t stride = !addend ? -1 : count_of(addend) == p->rows ? 0 : p->rows;
        a.parts[i] = (block_part){*p, (int32_t)work.groups, stride};
        work.buffers[i] = memory_of(job->outputs[i]);
        work.buffers[5 + i] = memory_of(addend);
        work.groups += divide_up(p->rows, rows);
    }
    work.groups *= a.token_runs;
    if (tokens > GPU_MAX_ELEMENTS || work.groups > GPU_MAX_ELEMENTS)
        return tn_fail(job->scope, TN_ERROR_UNSUPPORTED,
                       "the product is too large for %s; split the work", gpu_driver.name);
    work.defines[0] = (gpu_define){"LAYOUT", layouts[0]};
    work.defines[1] = (gpu_define){"OTHER_LAYOUT", layouts[1]};
    work.defines[2] = (gpu_define){"AS_CODES", takes_codes(job, product)};
    if (!takes_tiles) work.defines[3] = (gpu_define){"TOKENS", run};
    if (reads_raw_input(job, product)) {
        a.raw_columns = (int32_t)product->matrices[0].columns;
        a.round_to = product->round_to;
        work.buffers[4] = memory_of(job->inputs[BLOCKS_INPUT]);
    } else if (tokens) {
        prepare_input(job, product, in);
    }
    return gpu_run(job, &work, &a, sizeof a);
}
