/* Sorting items by their keys: few by counting ranks, and many by digits, the lowest first. */
#include "backends/simd/sort/sorter.h"

bool run_parts(const sorter *s, int64_t parts, tn_task *task, void *context) {
    if (parts == 1) {
        task(context, 0, 0);
        return true;
    }
    run_tasks(s->job, parts, task, context);
    return !tn_job_cancelled(s->job);
}

static uint64_t *sort_by_ranks(const uint64_t *items, uint64_t *spare, int64_t count) {
    uint32_t keys[MAX_RANKED + KEY_BLOCK], ranks[MAX_RANKED + KEY_BLOCK];
    for (int64_t i = 0; i < count; i++) keys[i] = (uint32_t)(items[i] >> 32);
    memset(keys + count, 0xff, KEY_BLOCK * sizeof *keys);
    simd.isa.indexed->rank_keys(ranks, keys, count);
    for (int64_t i = 0; i < count; i++) spare[ranks[i]] = items[i];
    return spare;
}

typedef struct radix_pass {
    uint64_t *from, *to;
    int64_t count, parts;
    uint32_t *counts; /* [parts, 1 << bits]: of each digit, and then where its next item goes */
    int shift, bits;
    uint64_t base; /* is taken from each item first, so that a narrow range has few digits */
    struct {
        uint64_t low, high, differing;
    } ranges[MAX_PARTS];
} radix_pass;

#define EACH_ITEM(pass, part)                                                                      \
    for (const uint64_t *                                                                          \
             item = (pass)->from + part_start((pass)->count, (pass)->parts, part),                 \
            *end = (pass)->from + part_start((pass)->count, (pass)->parts, (part) + 1);            \
         item < end; item++)

static void measure_part(void *context, int64_t part, int worker) {
    (void)worker;
    radix_pass *pass = context;
    uint64_t low = UINT64_MAX, high = 0, differing = 0;
    const uint64_t first = pass->from[0];
    EACH_ITEM(pass, part) {
        low = *item < low ? *item : low;
        high = *item > high ? *item : high;
        differing |= *item ^ first;
    }
    pass->ranges[part].low = low;
    pass->ranges[part].high = high;
    pass->ranges[part].differing = differing;
}

static void count_part(void *context, int64_t part, int worker) {
    (void)worker;
    const radix_pass *pass = context;
    const uint64_t base = pass->base, mask = (1U << pass->bits) - 1;
    const int shift = pass->shift;
    uint32_t *counts = pass->counts + (part << pass->bits);
    memset(counts, 0, sizeof *counts << pass->bits);
    EACH_ITEM(pass, part) counts[(*item - base) >> shift & mask]++;
}

static void deal_part(void *context, int64_t part, int worker) {
    (void)worker;
    const radix_pass *pass = context;
    const uint64_t base = pass->base, mask = (1U << pass->bits) - 1;
    const int shift = pass->shift;
    uint32_t *next = pass->counts + (part << pass->bits);
    uint64_t *to = pass->to;
    EACH_ITEM(pass, part) to[next[(*item - base) >> shift & mask]++] = *item;
}

static void counts_to_places(const radix_pass *pass) {
    const int64_t buckets = INT64_C(1) << pass->bits, end = pass->parts * buckets;
    uint32_t place = 0, *counts = pass->counts;
    for (int64_t digit = 0; digit < buckets; digit++) {
        int64_t at = digit;
        do {
            const uint32_t count = counts[at];
            counts[at] = place;
            place += count;
        } while ((at += buckets) < end);
    }
}

uint64_t *sort_items(const sorter *s, uint64_t *items, uint64_t *spare, int64_t count) {
    if (count < 2) return items;
    if (count <= most_ranked()) return sort_by_ranks(items, spare, count);
    uint32_t own_counts[1 << MAX_DIGIT_BITS];
    radix_pass pass;
    pass.from = items;
    pass.to = spare;
    pass.count = count;
    pass.parts = parts_for(s, count);
    pass.counts = pass.parts > 1 ? s->counts : own_counts;
    if (!run_parts(s, pass.parts, measure_part, &pass)) return NULL;
    uint64_t low = UINT64_MAX, high = 0, differing = 0;
    for (int64_t part = 0; part < pass.parts; part++) {
        if (pass.ranges[part].low < low) low = pass.ranges[part].low;
        if (pass.ranges[part].high > high) high = pass.ranges[part].high;
        differing |= pass.ranges[part].differing;
    }
    if (differing >> 32 == 0) return items;
    pass.base = low >> 32 << 32;
    pass.shift = 32 + __builtin_ctzll(differing >> 32);
    const int end = 64 - __builtin_clzll(high - pass.base), bits = end - pass.shift;
    const int64_t widest = count >= 4096 ? MAX_DIGIT_BITS : count >= 128 ? 8 : 6;
    pass.bits = (int)divide_up(bits, divide_up(bits, widest));
    for (; pass.shift < end; pass.shift += pass.bits) {
        if (!run_parts(s, pass.parts, count_part, &pass)) return NULL;
        counts_to_places(&pass);
        if (!run_parts(s, pass.parts, deal_part, &pass)) return NULL;
        uint64_t *sorted = pass.to;
        pass.to = pass.from;
        pass.from = sorted;
    }
    return pass.from;
}
