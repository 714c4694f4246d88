/* Softmax, layer norm, RMS norm and their gradients: the kernels that hold a row in registers. */
#include "backends/gpu/rows.h"

#include "backends/gpu/kernels/row_arguments.h"

enum {
    LARGE_GROUP = 512,     /* on CUDA, for rows that only such a group can hold */
    COALESCED_BYTES = 128, /* that neighbouring work-items should read together */
    MIN_PACKED_ON_OPENCL = 8192,
    ADJACENT_ROWS = 32,
    GROUPS_PER_UNIT = 8,
    PARTS_PER_MEMBER = 64, /* each group merges the summaries of all its row's parts */
    MAX_PARTS = 1024,
    MIN_GRADIENT_TEAM = 16,
    GRADIENT_GROUPS_PER_UNIT = 4
};

typedef struct rows {
    row_arguments a;
    gpu_work work;
    int width;
} rows;

/* Rows along the dimensions of the first input from `first` up to `end`. */
static rows rows_along(const tn_job *job, gpu_program program, int first, int end) {
    const tn_dims *shape = &job->inputs[0]->shape;
    const int64_t inner = size_between(shape, end, shape->rank);
    return (rows){.a = {.rows = size_between(shape, 0, first) * inner,
                        .length = size_between(shape, first, end),
                        .inner = inner,
                        .parts = 1},
                  .work = {program, variant_of(job->dtype),
                           .buffers = {memory_of(job->outputs[0]), memory_of(job->inputs[0])}}};
}

/* Packs need rows of adjacent elements that all start aligned. OpenCL compiles slowly, so there a
 * small tensor does without. */
static int width_of(const tn_job *job, const rows *r) {
    const int pack = gpu_pack_of(job->dtype);
    bool packs =
        job->dtype != TN_F64 && r->a.inner == 1 && r->a.length % pack == 0 &&
        (gpu_traits_of(job->device)->capability || r->a.rows * r->a.length >= MIN_PACKED_ON_OPENCL);
    for (int i = 0; i <= ROW_NARROW; i++)
        packs &= gpu_is_aligned(r->work.buffers[i], GPU_PACK_BYTES);
    return packs ? pack : 1;
}

static int largest_group(const tn_job *job) {
    return gpu_traits_of(job->device)->capability && job->dtype != TN_F64 ? LARGE_GROUP
                                                                          : GROUP_SIZE;
}

/* The smallest team that holds a row in `values` numbers a member, reads whole lines of the cache,
 * and fills the device. If none holds it, the largest of the usual group. */
static void choose_team_of(const tn_job *job, rows *r, int values, int least) {
    row_arguments *a = &r->a;
    int teams = 1;
    while (teams < min(a->inner, ADJACENT_ROWS)) teams *= 2;
    const int64_t needed = divide_up(a->length, values);
    const bool is_large = needed > GROUP_SIZE / teams && needed <= largest_group(job) / teams;
    r->work.group_size = is_large ? LARGE_GROUP : GROUP_SIZE;

    const int64_t enough =
        (int64_t)GROUPS_PER_UNIT * GROUP_SIZE * gpu_traits_of(job->device)->compute_units;
    const int64_t coalesced =
        a->inner > 1 ? 1 : min(COALESCED_BYTES / (r->width * (int)bytes_of(job->dtype)), 32);
    int size = is_large ? LARGE_GROUP / teams : least;
    while (size < GROUP_SIZE / teams &&
           (size < needed || ((int64_t)size * r->width < a->length &&
                              (size < coalesced || a->rows * size < enough))))
        size *= 2;
    a->team = (gpu_team){size, a->inner > 1};
    r->work.groups = divide_up(a->rows, r->work.group_size / size);
}

/* Gives whether a row is more than its team can hold. */
static bool cut_rows(const tn_job *job, rows *r) {
    row_arguments *a = &r->a;
    choose_team_of(job, r, ROW_VALUES(r->width), 1);
    const int64_t chunk = (int64_t)a->team.size * ROW_VALUES(r->width);
    const int64_t chunks = divide_up(a->length, chunk);
    const int64_t wanted = (int64_t)GROUPS_PER_UNIT * gpu_traits_of(job->device)->compute_units;
    const int64_t parts = min(divide_up(wanted, r->work.groups),
                              min((int64_t)PARTS_PER_MEMBER * a->team.size, MAX_PARTS));
    a->part_length = divide_up(chunks, parts) * chunk;
    a->parts = (int32_t)divide_up(a->length, a->part_length);
    r->work.groups *= a->parts;
    return chunks > 1;
}

/* Only a run knows whether its operands are aligned, so this allows for either. */
static tn_status reshape_rows(tn_job *job, rows r) {
    const int widths[] = {1, gpu_pack_of(job->dtype)};
    int64_t parts = 1;
    for (int i = 0; i < 2; i++) {
        r.width = widths[i];
        cut_rows(job, &r);
        parts = max(parts, r.a.parts);
        if (r.work.groups > INT32_MAX) return TN_ERROR_UNSUPPORTED;
    }
    if (parts > 1)
        job->scratch_bytes =
            (size_t)(r.a.rows * parts) * ROW_SUMMARY * bytes_of(number_dtype(job->dtype));
    return TN_OK;
}

static tn_status run_rows(const tn_job *job, rows r) {
    r.width = width_of(job, &r);
    r.work.defines[0] = (gpu_define){"WIDTH", r.width};
    r.work.defines[1] = (gpu_define){"SPLIT", cut_rows(job, &r)};
    r.a.passes = ROW_SUMMARISES | ROW_WRITES;
    if (r.a.parts > 1) {
        r.work.buffers[ROW_SCRATCH] = scratch_at(job, 0);
        gpu_work first = r.work;
        first.buffers[ROW_OUTPUT] = first.buffers[ROW_SUM] = first.buffers[ROW_NARROW] =
            (gpu_memory){0};
        r.a.passes = ROW_SUMMARISES;
        gpu_run(job, &first, &r.a, sizeof r.a);
        r.a.passes = ROW_WRITES;
    }
    return gpu_run(job, &r.work, &r.a, sizeof r.a);
}

static rows softmax_rows(const tn_job *job) {
    const int dim = job_dim(job, job->inputs[0]);
    const tn_operand *result = optional_input(job, 1);
    rows r = rows_along(job, result ? PROGRAM_SOFTMAX_BACKWARD : PROGRAM_SOFTMAX, dim,
                        dim + (job->inputs[0]->shape.rank > 0));
    r.a.logarithm = job_kind(job) == LOGARITHMIC || tn_job_int(job, "log");
    r.work.buffers[ROW_OTHER] = memory_of(result);
    return r;
}

tn_status reshape_softmax(tn_job *job) { return reshape_rows(job, softmax_rows(job)); }
tn_status run_softmax(tn_job *job) { return run_rows(job, softmax_rows(job)); }

static rows trailing_rows(const tn_job *job, gpu_program program, const tn_operand *weight) {
    const int rank = job->inputs[0]->shape.rank;
    rows r = rows_along(job, program, rank - (int)tn_job_int(job, "dims"), rank);
    r.a.epsilon = number_bits(job->dtype, tn_job_float(job, "eps"));
    r.a.has_weight = weight != NULL;
    r.work.buffers[ROW_WEIGHT] = memory_of(weight);
    return r;
}

/* Defines past the first two, which only some launches have. */
static void add_define(gpu_work *work, const char *name, int value) {
    int at = 2;
    while (work->defines[at].name) at++;
    work->defines[at] = (gpu_define){name, value};
}

static void add_narrow_output(gpu_work *work, const tn_operand *y) {
    work->buffers[ROW_NARROW] = memory_of(y);
    add_define(work, "NARROW_DTYPE", (int)y->dtype);
}

static rows norm_rows(const tn_job *job) {
    const tn_operand *weight = optional_input(job, NORM_WEIGHT);
    const tn_operand *bias = optional_input(job, NORM_BIAS), *parameter = weight ? weight : bias;
    const tn_operand *residual = optional_input(job, NORM_RESIDUAL);
    const norm_outputs has =
        job->prepared ? *(norm_outputs *)job->prepared : (norm_outputs){.has_result = true};
    rows r = trailing_rows(job, PROGRAM_NORMALIZE, weight);
    r.a.centred = job_kind(job) == CENTRED;
    r.a.has_bias = bias != NULL;
    r.a.has_other = residual != NULL;
    r.a.has_output = has.has_result;
    r.a.has_sum = has.has_sum;
    r.work.buffers[ROW_BIAS] = memory_of(bias);
    r.work.buffers[ROW_OTHER] = memory_of(residual);
    r.work.buffers[ROW_OUTPUT] = memory_of(has.has_result ? job->outputs[0] : NULL);
    r.work.buffers[ROW_SUM] = memory_of(has.has_sum ? job->outputs[has.has_result] : NULL);
    add_define(&r.work, "WIDE_PARAMETERS", parameter && parameter->dtype != job->dtype);
    if (residual && residual->dtype != job->dtype)
        add_define(&r.work, "OTHER_DTYPE", (int)residual->dtype);
    if (has.has_narrow_result) add_narrow_output(&r.work, job->outputs[job->output_count - 1]);
    return r;
}

/* Sizes that were unknown to a claim may turn out to broadcast. */
tn_status reshape_normalization(tn_job *job) {
    const tn_operand *residual = optional_input(job, NORM_RESIDUAL);
    if (residual && !tn_dims_equal(&residual->shape, &job->inputs[NORM_INPUT]->shape))
        return TN_ERROR_UNSUPPORTED;
    return reshape_rows(job, norm_rows(job));
}

tn_status run_normalization(tn_job *job) { return run_rows(job, norm_rows(job)); }

/* The inputs are the gradient, the norm's input and its weight. */
static rows norm_gradient_rows(const tn_job *job) {
    rows r = trailing_rows(job, PROGRAM_NORMALIZE_BACKWARD, optional_input(job, 2));
    r.a.centred = tn_job_int(job, "centred") != 0;
    r.a.parts = (int32_t)min(r.a.rows, (int64_t)GRADIENT_GROUPS_PER_UNIT *
                                           gpu_traits_of(job->device)->compute_units);
    r.work.buffers[ROW_OTHER] = memory_of(job->inputs[1]);
    if (job->output_count > 3) add_narrow_output(&r.work, job->outputs[3]);
    return r;
}

tn_status reshape_norm_gradient(tn_job *job) {
    const rows r = norm_gradient_rows(job);
    if (!r.a.rows || r.a.length > (int64_t)largest_group(job) * ROW_GRADIENT_VALUES)
        return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = (size_t)(r.a.parts * r.a.length) * 2 * sizeof(float);
    return TN_OK;
}

tn_status run_norm_gradient(tn_job *job) {
    rows r = norm_gradient_rows(job);
    r.width = width_of(job, &r);
    choose_team_of(job, &r, ROW_GRADIENT_VALUES, MIN_GRADIENT_TEAM);
    r.work.groups = r.a.parts = (int32_t)min(r.a.parts, r.work.groups);
    r.work.buffers[ROW_SCRATCH] = scratch_at(job, 0);
    r.work.defines[0] = (gpu_define){"WIDTH", r.width};
    r.work.defines[1] = (gpu_define){"VALUES", ROW_GRADIENT_VALUES};
    gpu_run(job, &r.work, &r.a, sizeof r.a);
    const gpu_work sums = {PROGRAM_SUM_PARTS, VARIANT_F32,
                           divide_up(2 * r.a.length, SUMMED_COLUMNS),
                           .buffers = {[ROW_WEIGHT] = memory_of(job->outputs[1]),
                                       [ROW_BIAS] = memory_of(job->outputs[2]),
                                       [ROW_SCRATCH] = scratch_at(job, 0)}};
    return gpu_run(job, &sums, &r.a, sizeof r.a);
}
