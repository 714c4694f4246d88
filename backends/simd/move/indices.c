/* The operators that make indices: nonzero and repeat_interleave. */
#include "backends/simd/move/remap.h"

#include <inttypes.h>

/* nonzero first makes a bit of each element, and counts the bits of each chunk of words. */
enum { WORD = 64, CHUNK = 64 };

typedef struct nonzero_work {
    const tn_operand *in;
    int64_t total, words, chunks;
    uint64_t *bits;  /* [words] */
    int64_t *starts; /* [chunks]: each one's count, and then its first row of the output */
    int64_t *out;
} nonzero_work;

#define FLAG_LOOP(type, is_set)                                                                    \
    for (int i = 0; i < WORD; i++) {                                                               \
        type x;                                                                                    \
        memcpy(&x, in + i * sizeof x, sizeof x);                                                   \
        flags[i] = (is_set);                                                                       \
    }

/* With a `shift` of 1, the sign bit does not count. */
static uint64_t nonzero_bits(const char *restrict in, int bytes, int shift) {
    const uint16_t mask16 = UINT16_MAX >> shift;
    const uint32_t mask32 = UINT32_MAX >> shift;
    uint8_t flags[WORD];
    switch (bytes) {
    case 1: FLAG_LOOP(uint8_t, x != 0) break;
    case 2: FLAG_LOOP(uint16_t, (uint16_t)(x & mask16) != 0) break;
    case 4: FLAG_LOOP(uint32_t, (x & mask32) != 0) break;
    default: FLAG_LOOP(uint64_t, ((uint32_t)x | ((uint32_t)(x >> 32) & mask32)) != 0)
    }
    uint64_t bits = 0;
    for (int at = 0; at < WORD; at += 8) {
        uint64_t eight;
        memcpy(&eight, flags + at, 8);
        bits |= (eight * UINT64_C(0x0102040810204080)) >> 56 << at; /* gathers their low bits */
    }
    return bits;
}

static void count_chunks(const void *context, int64_t first, int64_t end) {
    const nonzero_work *work = context;
    const int bytes = element_bytes(work->in),
              shift = tn_dtype_in(work->in->dtype, TN_DTYPES_FLOAT);
    for (int64_t chunk = first; chunk < end; chunk++) {
        int64_t count = 0;
        for (int64_t w = chunk * CHUNK; w < min(work->words, (chunk + 1) * CHUNK); w++) {
            const char *in = (const char *)work->in->data + w * WORD * bytes;
            char last[WORD * 8];
            if (work->total - w * WORD < WORD) {
                memset(last, 0, sizeof last);
                in = memcpy(last, in, (size_t)(work->total % WORD * bytes));
            }
            work->bits[w] = nonzero_bits(in, bytes, shift);
            count += __builtin_popcountll(work->bits[w]);
        }
        work->starts[chunk] = count;
    }
}

static inline __attribute__((always_inline)) void
list_places(const nonzero_work *work, int64_t first, int64_t end, int rank) {
    const int64_t *size = work->in->shape.size, width = size[rank - 1];
    int64_t *out = work->out + work->starts[first] * rank;
    int64_t index[TN_MAX_RANK] = {0}, row_start = 0; /* of the last row that had an element */
    for (int64_t w = first * CHUNK; w < min(work->words, end * CHUNK); w++) {
        for (uint64_t bits = work->bits[w]; bits; bits &= bits - 1, out += rank) {
            const int64_t place = w * WORD + __builtin_ctzll(bits);
            if (rank > 1 && place - row_start >= width) {
                int64_t carry = place - row_start < 2 * width ? 1 : (place - row_start) / width;
                row_start += carry * width;
                for (int d = rank - 2; d >= 0 && carry; d--) {
                    index[d] += carry;
                    carry = index[d] < size[d] ? 0 : index[d] / size[d];
                    index[d] -= carry * size[d];
                }
            }
            for (int d = 0; d < rank - 1; d++) out[d] = index[d];
            out[rank - 1] = place - row_start;
        }
    }
}

static void list_chunks(const void *context, int64_t first, int64_t end) {
    const nonzero_work *work = context;
    switch (work->in->shape.rank) {
    case 1: list_places(work, first, end, 1); break;
    case 2: list_places(work, first, end, 2); break;
    case 3: list_places(work, first, end, 3); break;
    default: list_places(work, first, end, work->in->shape.rank);
    }
}

static nonzero_work lay_out(const tn_job *job, scratch *memory) {
    nonzero_work work = {.in = job->inputs[0], .total = numel(job->inputs[0])};
    work.words = divide_up(work.total, WORD);
    work.chunks = divide_up(work.words, CHUNK);
    work.bits = scratch_take(memory, 2 * work.words);
    work.starts = scratch_take(memory, 2 * work.chunks);
    return work;
}

static tn_status reshape_nonzero(tn_job *job) {
    scratch memory = {0};
    lay_out(job, &memory);
    return scratch_request(job, &memory);
}

static tn_status run_nonzero(tn_job *job) {
    scratch memory = scratch_of(job);
    nonzero_work work = lay_out(job, &memory);
    const int rank = work.in->shape.rank;
    for_each_range(job, work.chunks, CHUNK * WORD / 2, count_chunks, &work);
    if (tn_job_cancelled(job)) return TN_OK;
    int64_t found = 0;
    for (int64_t chunk = 0; chunk < work.chunks; chunk++) {
        const int64_t count = work.starts[chunk];
        work.starts[chunk] = found;
        found += count;
    }
    if (tn_job_allocate(job, 0, TN_DIMS(found, rank)) != TN_OK || found * rank == 0)
        return tn_scope_status(job->scope);
    work.out = job->outputs[0]->data;
    for_each_range(job, work.chunks, CHUNK + 4 * found * rank / work.chunks, list_chunks, &work);
    return TN_OK;
}

/* A short run is written as SHORT_RUN elements, which spares a branch that cannot be predicted. */
static tn_status run_repeat_interleave(tn_job *job) {
    enum { SHORT_RUN = 8 };
    const int64_t *repeats = job->inputs[0]->data, count = numel(job->inputs[0]);
    int64_t total = 0;
    for (int64_t i = 0; i < count; total += repeats[i++]) {
        if (repeats[i] >= 0 && repeats[i] <= INT64_MAX - total) continue;
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "cannot repeat %" PRId64 " times",
                       repeats[i]);
    }
    if (tn_job_allocate(job, 0, TN_DIMS(total)) != TN_OK) return tn_scope_status(job->scope);
    int64_t *out = job->outputs[0]->data;
    for (int64_t i = 0, at = 0; i < count && !(i % GRAIN == 0 && tn_job_cancelled(job)); i++) {
        const int64_t end = at + repeats[i];
        for (; at < end && at + SHORT_RUN <= total; at += SHORT_RUN) {
            for (int k = 0; k < SHORT_RUN; k++) out[at + k] = i;
            if (end - at > GRAIN && at % GRAIN < SHORT_RUN && tn_job_cancelled(job)) return TN_OK;
        }
        for (; at < end; at++) out[at] = i;
        at = end;
    }
    return TN_OK;
}

const tn_kernel *const index_kernels[] = {
    KERNEL(.op = "nonzero", .dtypes = TN_DTYPES_COMPUTE, .flags = TN_KERNEL_UNALIGNED,
           .reshape = reshape_nonzero, .run = run_nonzero),
    KERNEL(.op = "repeat_interleave", .dtypes = TN_DTYPE_BIT(TN_I64), .run = run_repeat_interleave),
    NULL,
};
