/* sort and topk. Lines that do not lie side by side in memory are transposed there and back. */
#include "backends/simd/move/repeats.h"
#include "backends/simd/sort/sorter.h"

enum { IN, VALUES, INDICES, OPERANDS };

/* Short lines are made adjacent, and so many of their keys are made together. */
enum { SHORT_LINE = 64, BATCH = 1024 };

typedef struct sort_work {
    const tn_job *job;
    tn_operand operands[OPERANDS]; /* each as its lines are read or written: `dim` is innermost */
    tn_walk lines;                 /* over the input; the outputs' lines follow each other */
    int64_t length, k, tasks;      /* no tasks, if all threads share each line */
    sorter sorter;
} sort_work;

static void lay_out(sort_work *work, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[0];
    const int rank = in->shape.rank, dim = dim_attribute(job, rank);
    work->job = job;
    work->length = rank ? in->shape.size[dim] : 1;
    work->k = rank ? job->outputs[0]->shape.size[dim] : 1;
    for (int i = 0; i < OPERANDS; i++) {
        tn_operand *own = &work->operands[i];
        *own = i == IN ? *in : *job->outputs[i - VALUES];
        const bool will_do = rank == 0 || (own->strides[dim] == 1 && work->length > SHORT_LINE);
        if (!will_do) *own = with_innermost(own, dim, memory);
    }
    tn_walk_start(&work->lines, 1);
    for (int d = 0; d < rank; d++) {
        if (d != dim)
            tn_walk_append(&work->lines, in->shape.size[d], &work->operands[IN].strides[d]);
    }
    const int64_t lines = work->lines.total, cost = 128 + work->length + 16 * work->k;
    const bool shares = cost > MAX_TASK_WORK ||
                        (lines < 2 * job->threads && lines % job->threads && cost >= 8 * GRAIN);
    work->tasks = shares ? 0 : task_count(lines, cost, job->threads);
    work->sorter = sorter_lay_out(job, tn_job_int(job, job->data) != 0, work->length,
                                  min(work->tasks, job->threads), memory);
}

typedef struct result {
    const uint64_t *items;
    const char *line;
    char *values;
    int64_t *indices;
    int bytes;
} result;

static inline __attribute__((always_inline)) void write_sized(result r, int64_t first, int64_t end,
                                                              int bytes) {
    for (int64_t i = first; i < end; i++) {
        const int64_t index = item_index(r.items[i]);
        r.indices[i] = index;
        memcpy(r.values + i * bytes, r.line + index * bytes, (size_t)bytes);
    }
}

static void write_result(const void *context, int64_t first, int64_t end) {
    const result *r = context;
    switch (r->bytes) {
    case 1: write_sized(*r, first, end, 1); break;
    case 2: write_sized(*r, first, end, 2); break;
    case 4: write_sized(*r, first, end, 4); break;
    default: write_sized(*r, first, end, 8);
    }
}

static void sort_lines(const sort_work *work, sorter s, int64_t first, int64_t end) {
    const int64_t bytes = s.order.bytes, length = work->length, k = work->k;
    const bool is_short = length <= min(most_ranked(), max(4 * k, SHORT_LINE));
    const bool are_adjacent = work->lines.rank == 1 && work->lines.stride[0][0] == length;
    uint32_t keys[BATCH + KEY_BLOCK];
    tn_cursor at;
    tn_walk_seek(&work->lines, &at, first);
    for (int64_t n = first, made = 0, used = 0; n < end; n++, tn_walk_next(&work->lines, &at)) {
        result r = {.line = (const char *)work->operands[IN].data + at.offset[0] * bytes,
                    .values = (char *)work->operands[VALUES].data + n * k * bytes,
                    .indices = (int64_t *)work->operands[INDICES].data + n * k,
                    .bytes = (int)bytes};
        if (is_short && used == made) {
            made = length * (are_adjacent ? min(BATCH / length, end - n) : 1);
            used = 0;
            make_line_keys(&s, keys, r.line, made);
        }
        r.items = is_short ? sort_short_line(&s, keys + used, r.line, length, k)
                           : sort_line(&s, r.line, length, k);
        if (!r.items) return;
        used += length;
        if (work->tasks)
            write_result(&r, 0, k);
        else
            for_each_range(work->job, k, 4, write_result, &r);
    }
}

/* An expanded line is all one value, and in order as it is. */
static void keep_order(const sort_work *work, int dim) {
    const tn_job *job = work->job;
    tn_operand values = *job->inputs[0], indices = *job->outputs[1];
    values.shape = indices.shape;
    stage_operand(job, job->outputs[0], &values);
    for (int64_t i = 0; i < work->k; i++) work->sorter.items[i] = (uint64_t)i;
    indices.data = work->sorter.items;
    for (int d = 0; d < indices.shape.rank; d++) indices.strides[d] = d == dim;
    stage_operand(job, job->outputs[1], &indices);
}

static void sort_task(void *context, int64_t index, int worker) {
    const sort_work *work = context;
    sort_lines(work, sorter_of_worker(&work->sorter, work->length, worker),
               part_start(work->lines.total, work->tasks, index),
               part_start(work->lines.total, work->tasks, index + 1));
}

static tn_status reshape_sort(tn_job *job) {
    sort_work work;
    scratch memory = {0};
    distinct_job distinct;
    lay_out(&work, without_repeats(&distinct, job), &memory);
    return work.length > UINT32_MAX ? TN_ERROR_UNSUPPORTED : scratch_request(job, &memory);
}

static void sort_all(const tn_job *job) {
    sort_work work;
    scratch memory = scratch_of(job);
    lay_out(&work, job, &memory);
    const int dim = dim_attribute(job, job->inputs[0]->shape.rank);
    if (work.length > 1 && job->inputs[0]->strides[dim] == 0) {
        keep_order(&work, dim);
        return;
    }
    stage_operand(job, &work.operands[IN], job->inputs[0]);
    if (work.tasks)
        run_tasks(job, work.tasks, sort_task, &work);
    else if (!tn_job_cancelled(job))
        sort_lines(&work, work.sorter, 0, work.lines.total);
    for (int i = VALUES; i < OPERANDS; i++)
        stage_operand(job, job->outputs[i - VALUES], &work.operands[i]);
}

static tn_status run_sort(tn_job *job) {
    distinct_job distinct;
    sort_all(without_repeats(&distinct, job));
    repeat_outputs(&distinct, job);
    return TN_OK;
}

/* `data` names the attribute that asks for descending order. */
#define SORTS                                                                                      \
    .dtypes = TN_DTYPES_COMPUTE, .flags = ANY_LAYOUT, .reshape = reshape_sort, .run = run_sort

const tn_kernel *const sort_kernels[] = {
    KERNEL(.op = "sort", .attributes = "dim descending", .data = "descending", SORTS),
    KERNEL(.op = "topk", .attributes = "dim largest sorted", .data = "largest", SORTS),
    NULL,
};
