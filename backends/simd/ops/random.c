/* Random numbers and counting, whose elements depend only on their places. */
#include "backends/simd/elementwise/convert.h"

enum { BLOCK = 1024 };

/* Makes `count` elements for the counter's values from `counter` on, in the dtype that it gives. */
typedef tn_dtype drawing(const tn_job *job, void *out, int64_t count, uint64_t seed,
                         uint64_t counter);

typedef struct generator {
    drawing *draw;
    int cost;
} generator;

static tn_dtype draw_uniform(const tn_job *job, void *out, int64_t count, uint64_t seed,
                             uint64_t counter) {
    const int bits = job->dtype == TN_F16    ? 11
                     : job->dtype == TN_BF16 ? 8
                     : job->dtype == TN_F32  ? 24
                                             : 53;
    real_kernels_for(job->dtype)->uniform(out, count, seed, counter, bits);
    return widened(job->dtype);
}

static tn_dtype draw_normal(const tn_job *job, void *out, int64_t count, uint64_t seed,
                            uint64_t counter) {
    real_kernels_for(job->dtype)->normal(out, count, seed, counter);
    return widened(job->dtype);
}

static tn_dtype draw_integers(const tn_job *job, void *out, int64_t count, uint64_t seed,
                              uint64_t counter) {
    const uint64_t low = (uint64_t)tn_job_int(job, "low"),
                   range = (uint64_t)tn_job_int(job, "high") - low;
    uint64_t *words = out;
    simd.isa.typed->random_words(words, count, seed, counter);
    for (int64_t i = 0; i < count; i++) {
        words[i] = low + (range & (range - 1) ? words[i] % range : words[i] & (range - 1));
    }
    return TN_I64;
}

static void draw_range(const void *context, int64_t first, int64_t end) {
    const tn_job *job = context;
    const generator *how = job->data;
    const int64_t *key = job->inputs[0]->data;
    _Alignas(64) uint64_t block[BLOCK];
    for (; first < end; first += BLOCK) {
        const int64_t count = min(BLOCK, end - first);
        const tn_dtype drawn =
            how->draw(job, block, count, (uint64_t)key[0], (uint64_t)key[1] + (uint64_t)first);
        convert_elements(element_at(job->outputs[0]->data, job->dtype, first), job->dtype, block,
                         drawn, count);
    }
}

static tn_status run_drawing(tn_job *job) {
    for_each_range(job, numel(job->outputs[0]), ((const generator *)job->data)->cost, draw_range,
                   job);
    return TN_OK;
}

/* Each block is the one before it plus its length. */
static void count_range(const void *context, int64_t first, int64_t end) {
    enum { STEP = 128 };
    int64_t *out = (int64_t *)context;
    _Alignas(64) int64_t steps[STEP];
    for (int64_t i = 0; i < min(STEP, end - first); i++) out[first + i] = first + i;
    for (int i = 0; i < STEP; i++) steps[i] = STEP;
    for (first += STEP; first < end; first += STEP) {
        map_for(TN_I64, MAP_add)(out + first, out + first - STEP, steps, min(STEP, end - first), 0,
                                 0);
    }
}

static tn_status run_arange(tn_job *job) {
    for_each_range(job, numel(job->outputs[0]), 1, count_range, job->outputs[0]->data);
    return TN_OK;
}

#define DRAWN(name, set, names, ...)                                                               \
    KERNEL(.op = (name), .dtypes = (set), .attributes = (names), .run = run_drawing,               \
           .data = &(const generator){__VA_ARGS__})

const tn_kernel *const random_kernels[] = {
    DRAWN("rand", TN_DTYPES_FLOAT, "dtype", draw_uniform, 8),
    DRAWN("randn", TN_DTYPES_FLOAT, "dtype", draw_normal, 16),
    DRAWN("randint", TN_DTYPES_COMPUTE, "low high dtype", draw_integers, 16),
    KERNEL(.op = "arange", .dtypes = TN_DTYPE_BIT(TN_I64), .run = run_arange),
    NULL,
};
