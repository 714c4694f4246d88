/* Random tensors from Philox4x32-10 (Salmon and others, "Parallel random numbers: as easy as 1, 2,
 * 3", 2011). Each element has a counter value of its own. */
#include <math.h>

#include "backends/reference/reference.h"

typedef struct words {
    uint64_t a, b;
} words;

static words philox(uint64_t seed, uint64_t counter) {
    uint32_t key[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
    uint32_t state[4] = {(uint32_t)counter, (uint32_t)(counter >> 32), 0, 0};
    for (int round = 0; round < 10; round++) {
        uint64_t first = UINT64_C(0xD2511F53) * state[0], second = UINT64_C(0xCD9E8D57) * state[2];
        state[0] = (uint32_t)(second >> 32) ^ state[1] ^ key[0];
        state[1] = (uint32_t)second;
        state[2] = (uint32_t)(first >> 32) ^ state[3] ^ key[1];
        state[3] = (uint32_t)first;
        key[0] += 0x9E3779B9;
        key[1] += 0xBB67AE85;
    }
    return (words){(uint64_t)state[1] << 32 | state[0], (uint64_t)state[3] << 32 | state[2]};
}

static words words_for(const tn_job *job, int64_t element) {
    const int64_t *key = job->inputs[0]->data;
    return philox((uint64_t)key[0], (uint64_t)key[1] + (uint64_t)element);
}

/* The top bits as a fraction in [0, 1). */
static double fraction(uint64_t word, int bits) {
    return (double)(word >> (64 - bits)) / (double)(UINT64_C(1) << bits);
}

/* No more bits than the dtype holds, or rounding could make 1. */
static tn_status run_rand(tn_job *job) {
    const tn_operand *y = job->outputs[0];
    int bits = 1 - ilogb(tn_finfo(job->scope, job->dtype).eps);
    for (int64_t i = 0, count = element_count(y); i < count && goes_on(job, i); i++)
        store_real(y, i, fraction(words_for(job, i).a, bits));
    return TN_OK;
}

/* Box and Muller's method. */
static tn_status run_randn(tn_job *job) {
    const tn_operand *y = job->outputs[0];
    for (int64_t i = 0, count = element_count(y); i < count && goes_on(job, i); i++) {
        words w = words_for(job, i);
        store_real(y, i, sqrt(-2 * log(1 - fraction(w.a, 53))) * cos(2 * M_PI * fraction(w.b, 53)));
    }
    return TN_OK;
}

static tn_status run_randint(tn_job *job) {
    const tn_operand *y = job->outputs[0];
    int64_t low = tn_job_int(job, "low");
    uint64_t range = (uint64_t)wrapping_sub(tn_job_int(job, "high"), low);
    for (int64_t i = 0, count = element_count(y); i < count && goes_on(job, i); i++)
        store_integer(y, i, wrapping_add(low, (int64_t)(words_for(job, i).a % range)));
    return TN_OK;
}

const tn_kernel *const random_kernels[] = {
    KERNEL(.op = "rand", .dtypes = TN_DTYPES_FLOAT, .attributes = "dtype", .run = run_rand),
    KERNEL(.op = "randn", .dtypes = TN_DTYPES_FLOAT, .attributes = "dtype", .run = run_randn),
    KERNEL(.op = "randint", .dtypes = TN_DTYPES_COMPUTE, .attributes = "low high dtype",
           .run = run_randint),
    NULL,
};
