/* Reading and writing elements at indices. */
#include <string.h>

#include "backends/gpu/operators.h"

/* With fewer lines than this for each compute unit, and long ones, scatter uses atomics. */
enum { LINES_PER_UNIT = 32, MAX_SERIAL_LINE = 256 };

/* The tensor that is walked, the one that is indexed, and the index. */
enum { INDEX_OPERANDS = 3 };

static index_arguments arguments_of(const tn_job *job, const tn_operand *indexed, int dim,
                                    const tn_walk *walk) {
    bool is_scalar = indexed->shape.rank == 0;
    index_arguments a = {.count = (uint32_t)walk->total,
                         .run = 1,
                         .size = is_scalar ? 1 : (uint32_t)indexed->shape.size[dim],
                         .stride = is_scalar ? 0 : (int32_t)indexed->strides[dim],
                         .wraps = tn_job_int(job, "wrap") != 0,
                         .dtype = moving_dtype(job->dtype),
                         .op = SCATTER_SET};
    walk_add_all(&a.walk, walk);
    return a;
}

static tn_status launch(const tn_job *job, gpu_program program, const index_arguments *a,
                        const tn_operand *walked, const tn_operand *indexed) {
    gpu_work work = {program,
                     variant_of((tn_dtype)a->dtype),
                     divide_up(a->count, GROUP_SIZE),
                     {memory_of(walked), memory_of(indexed), memory_of(job->inputs[1])},
                     .may_fault = true};
    gpu_check_sizes(job);
    return gpu_run(job, &work, a, sizeof *a);
}

tn_status run_index_select(tn_job *job) {
    const tn_operand *x = job->inputs[0], *index = job->inputs[1];
    int dim = job_dim(job, x);
    tn_walk walk;
    tn_walk_start(&walk, INDEX_OPERANDS);
    for (int d = 0; d < x->shape.rank; d++) {
        if (d != dim) tn_walk_append(&walk, x->shape.size[d], (int64_t[]){0, x->strides[d], 0});
        for (int e = 0; d == dim && e < index->shape.rank; e++)
            tn_walk_append(&walk, index->shape.size[e], (int64_t[]){0, 0, index->strides[e]});
    }
    index_arguments a = arguments_of(job, x, dim, &walk);
    return launch(job, PROGRAM_GATHER, &a, job->outputs[0], x);
}

/* Appends dimension `d` of the index, which has the rank of the other two unless one is a scalar.
 */
static void append_dim(tn_walk *walk, const tn_operand *walked, const tn_operand *indexed,
                       const tn_operand *index, int d, int dim) {
    const int64_t strides[] = {walked->shape.rank ? walked->strides[d] : 0,
                               d == dim ? 0 : indexed->strides[d], index->strides[d]};
    tn_walk_append(walk, index->shape.size[d], strides);
}

tn_status run_gather(tn_job *job) {
    const tn_operand *x = job->inputs[0], *index = job->inputs[1], *y = job->outputs[0];
    int dim = job_dim(job, x);
    tn_walk walk;
    tn_walk_start(&walk, INDEX_OPERANDS);
    for (int d = 0; d < index->shape.rank; d++) append_dim(&walk, y, x, index, d, dim);
    index_arguments a = arguments_of(job, x, dim, &walk);
    return launch(job, PROGRAM_GATHER, &a, y, x);
}

static int combination_of(const tn_job *job) {
    const char *name = tn_job_string(job, "reduce");
    return strcmp(name, "sum") == 0    ? OP_ADD
           : strcmp(name, "prod") == 0 ? OP_MUL
           : strcmp(name, "amax") == 0 ? OP_MAXIMUM
           : strcmp(name, "amin") == 0 ? OP_MINIMUM
                                       : SCATTER_SET;
}

tn_status run_scatter(tn_job *job) {
    const tn_operand *index = job->inputs[1], *source = job->inputs[2], *y = job->outputs[0];
    if (gpu_copy(job, y, job->inputs[0]) != TN_OK || count_of(index) == 0)
        return tn_scope_status(job->scope);
    int dim = job_dim(job, y), op = combination_of(job);
    int64_t length = index->shape.rank ? index->shape.size[dim] : 1;
    int64_t lines = count_of(index) / length;
    bool atomic = op != SCATTER_SET && bytes_of(job->dtype) == 4 && length > MAX_SERIAL_LINE &&
                  lines < (int64_t)LINES_PER_UNIT * gpu_traits_of(job->device)->compute_units;
    bool by_lines = op != SCATTER_SET && !atomic && length > 1;

    tn_walk walk;
    tn_walk_start(&walk, INDEX_OPERANDS);
    for (int d = 0; d < index->shape.rank; d++)
        if (!by_lines || d != dim) append_dim(&walk, source, y, index, d, dim);
    if (by_lines) append_dim(&walk, source, y, index, dim, dim);
    index_arguments a = arguments_of(job, y, dim, &walk);
    a.op = op;
    a.atomic = atomic;
    if (op != SCATTER_SET) a.dtype = job->dtype;
    if (by_lines) {
        a.count = (uint32_t)lines;
        a.run = (uint32_t)length;
    }
    return launch(job, PROGRAM_SCATTER, &a, source, y);
}
