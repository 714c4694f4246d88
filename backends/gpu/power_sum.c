/* The sum of |x|^p over a list of tensors: one launch for partial sums, and one for their total. */
#include <math.h>

#include "backends/gpu/kernels/power_sum_arguments.h"
#include "backends/gpu/operators.h"
#include "backends/gpu/table_rows.h"

enum { SMALLEST_CHUNK = 4096, LARGEST_CHUNK = 1 << 16, GROUPS_PER_UNIT = 32 };

bool accepts_power_sum(const tn_job *job) {
    return gpu_has_program(job->device, PROGRAM_POWER_SUM);
}

static int64_t chunk_of(const tn_job *job) {
    const int64_t groups = (int64_t)GROUPS_PER_UNIT * gpu_traits_of(job->device)->compute_units;
    int64_t total = 0, chunk = SMALLEST_CHUNK;
    for (int i = 0; i < job->input_count; i++) total += count_of(job->inputs[i]);
    while (chunk < LARGEST_CHUNK && total / chunk > groups) chunk *= 2;
    return chunk;
}

tn_status reshape_power_sum(tn_job *job) {
    const int64_t chunk = chunk_of(job);
    for (int i = 0; i < job->input_count; i++) {
        if (count_of(job->inputs[i]) > GPU_MAX_ELEMENTS) return TN_ERROR_UNSUPPORTED;
        job->scratch_bytes +=
            (size_t)divide_up(count_of(job->inputs[i]), chunk) * bytes_of(job->outputs[0]->dtype);
    }
    return TN_OK;
}

static void launch_rows(const tn_job *job, const power_sum_arguments *a, tn_dtype dtype, double p,
                        int64_t groups, gpu_memory sums) {
    const size_t head = offsetof(power_sum_arguments, table);
    const int words = table_words(2 * (int)a->rows, table_capacity(job, head, TABLE_WORDS));
    const int power = p == INFINITY ? POWER_INFINITE : p == 1 || p == 2 ? (int)p : POWER_ANY;
    const gpu_work work = {PROGRAM_POWER_SUM, variant_of(dtype), groups, .buffers = {sums},
                           .defines = {{"TABLE_WORDS", words}, {"POWER", power}}};
    gpu_run(job, &work, a, head + (size_t)words * sizeof *a->table);
}

static void add_row(power_sum_arguments *a, int64_t first_group, int64_t count, gpu_memory memory) {
    uint64_t *row = a->table + 2 * (size_t)a->rows++;
    row[0] = table_head(first_group, count);
    row[1] = table_address(memory);
}

tn_status run_power_sum(tn_job *job) {
    const tn_operand *total = job->outputs[0];
    const double p = tn_job_float(job, "p");
    const int most_rows =
        table_capacity(job, offsetof(power_sum_arguments, table), TABLE_WORDS) / 2;
    power_sum_arguments *a = tn_alloc(job->scope, 1, sizeof *a);
    if (!a) return tn_scope_status(job->scope);
    a->power = number_bits(total->dtype, p);
    a->chunk = (uint32_t)chunk_of(job);
    int64_t done = 0, groups = 0; /* partial sums of earlier launches, and of this one */
    for (int i = 0; i < job->input_count; i++) {
        const int64_t count = count_of(job->inputs[i]);
        if (count > 0) add_row(a, groups, count, memory_of(job->inputs[i]));
        groups += divide_up(count, a->chunk);
        if ((int)a->rows < most_rows && i + 1 < job->input_count) continue;
        launch_rows(job, a, job->dtype, p, groups,
                    scratch_at(job, (size_t)done * bytes_of(total->dtype)));
        done += groups;
        groups = a->rows = 0;
    }
    a->chunk = GPU_MAX_ELEMENTS;
    add_row(a, 0, done, scratch_at(job, 0));
    launch_rows(job, a, total->dtype, p == INFINITY ? p : 1, 1, memory_of(total));
    tn_free(a);
    return tn_scope_status(job->scope);
}
