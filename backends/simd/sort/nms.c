/* Non-maximum suppression. A task takes whole classes, and tests a box against many kept ones at
 * once. */
#include "backends/simd/sort/sorter.h"

enum { BOXES, SCORES, OVERLAP, LOWEST_SCORE, LIMIT };
enum { FIELDS = 5 }; /* x1, y1, x2, y2 and the area */

typedef struct nms_work {
    const tn_job *job;
    int64_t classes, rows, count, limit, room, tasks;
    sorter sorter;
    char *kept_boxes;    /* [workers, FIELDS, room] */
    uint32_t *kept;      /* [rows, limit] */
    int64_t *kept_count; /* [rows] */
} nms_work;

static nms_work lay_out(const tn_job *job, scratch *memory) {
    const int64_t *size = job->inputs[SCORES]->shape.size;
    nms_work work = {.job = job, .classes = size[1], .count = size[2], .limit = size[2]};
    work.rows = size[2] ? mul_sat(size[0], size[1]) : 0;
    if (tn_operand_present(job->inputs[LIMIT]))
        work.limit = max(0, min(work.limit, read_index(job->inputs[LIMIT]->data, 0)));
    work.room = round_up(work.limit, MAX_LANES);
    work.tasks = task_count(work.rows, mul_sat(work.count, 16), job->threads);
    const int64_t workers = min(work.tasks, job->threads);
    work.sorter = sorter_lay_out(job, true, work.count, workers, memory);
    work.kept_boxes = scratch_take(memory, mul_sat(work.room, 2 * FIELDS * workers));
    work.kept = scratch_take(memory, mul_sat(work.rows, work.limit));
    work.kept_count = scratch_take(memory, 2 * work.rows);
    return work;
}

static double real_at(const void *data, int64_t i, int bytes) {
    return bytes == 4 ? ((const float *)data)[i] : ((const double *)data)[i];
}

#define READ_BOX(box, from)                                                                        \
    memcpy(box, from, 4 * sizeof *(box));                                                          \
    (box)[4] = ((box)[2] - (box)[0]) * ((box)[3] - (box)[1])

static int64_t suppress(const nms_work *work, int64_t row, int worker) {
    const tn_operand *const *inputs = work->job->inputs;
    const sorter s = sorter_of_worker(&work->sorter, work->count, worker);
    const int bytes = s.order.bytes;
    const char *scores = (const char *)inputs[SCORES]->data + row * work->count * bytes;
    const char *boxes =
        (const char *)inputs[BOXES]->data + row / work->classes * work->count * 4 * bytes;
    const bool takes_all = !tn_operand_present(inputs[LOWEST_SCORE]);
    const double lowest = takes_all ? 0 : real_at(inputs[LOWEST_SCORE]->data, 0, bytes);
    const double threshold = real_at(inputs[OVERLAP]->data, 0, bytes);
    int64_t candidates = 0, kept = 0;
    for (int64_t i = 0; i < work->count; i++) {
        s.items[candidates] = (uint64_t)i;
        candidates += takes_all | (real_at(scores, i, bytes) > lowest);
    }
    if (!sort_by_elements(&s, s.items, s.spare, candidates, scores)) return 0;

    char *others = work->kept_boxes + worker * work->room * FIELDS * bytes;
    const sampling_kernels *kernels = &simd.isa.indexed->reals[bytes == 8];
    for (int64_t i = 0; i < candidates && kept < work->limit; i++) {
        if (i % 64 == 0 && tn_job_cancelled(work->job)) break;
        const int64_t index = item_index(s.items[i]);
        union {
            float f32[FIELDS];
            double f64[FIELDS];
        } box;
        if (bytes == 4) {
            READ_BOX(box.f32, boxes + index * 16);
        } else {
            READ_BOX(box.f64, boxes + index * 32);
        }
        if (kernels->overlaps(&box, others, work->room, kept, threshold)) continue;
        for (int field = 0; field < FIELDS; field++) {
            char *place = others + (field * work->room + kept) * bytes;
            if (kept % MAX_LANES == 0) memset(place, 0, (size_t)(MAX_LANES * bytes));
            memcpy(place, (const char *)&box + field * bytes, (size_t)bytes);
        }
        work->kept[row * work->limit + kept++] = (uint32_t)index;
    }
    return kept;
}

static void suppress_task(void *context, int64_t index, int worker) {
    const nms_work *work = context;
    const int64_t end = part_start(work->rows, work->tasks, index + 1);
    for (int64_t row = part_start(work->rows, work->tasks, index); row < end; row++)
        work->kept_count[row] = suppress(work, row, worker);
}

static tn_status reshape_nms(tn_job *job) {
    scratch memory = {0};
    const nms_work work = lay_out(job, &memory);
    return work.count > UINT32_MAX ? TN_ERROR_UNSUPPORTED : scratch_request(job, &memory);
}

static tn_status run_nms(tn_job *job) {
    scratch memory = scratch_of(job);
    nms_work work = lay_out(job, &memory);
    run_tasks(job, work.tasks, suppress_task, &work);
    if (tn_job_cancelled(job)) return TN_OK;
    int64_t found = 0;
    for (int64_t row = 0; row < work.rows; row++) found += work.kept_count[row];
    if (tn_job_allocate(job, 0, TN_DIMS(found, 3)) != TN_OK) return tn_scope_status(job->scope);
    int64_t *out = job->outputs[0]->data;
    for (int64_t row = 0; row < work.rows; row++) {
        for (int64_t i = 0; i < work.kept_count[row]; i++, out += 3) {
            out[0] = row / work.classes;
            out[1] = row % work.classes;
            out[2] = work.kept[row * work.limit + i];
        }
    }
    return TN_OK;
}

const tn_kernel *const nms_kernels[] = {
    KERNEL(.op = "nms", .dtypes = F32 | TN_DTYPE_BIT(TN_F64), .reshape = reshape_nms,
           .run = run_nms),
    NULL,
};
