/* Sorting one line of elements, or finding its first k.
 *
 * For a small k the line is dealt into 2k groups. The k-th least of the groups' minima bounds the
 * k least elements, and lets about 1.4k through. Only those are sorted. */
#include "backends/simd/sort/sorter.h"

enum { BLOCK = 2048 };

static key_order order_of(tn_dtype dtype, bool descends) {
    static const uint64_t infinities[TN_F64 + 1] = {[TN_F16] = 0x7c00,
                                                    [TN_BF16] = 0x7f80,
                                                    [TN_F32] = 0x7f800000,
                                                    [TN_F64] = UINT64_C(0x7ff0000000000000)};
    const int bits = tn_dtype_bits(dtype);
    const bool is_signed = tn_dtype_in(dtype, TN_DTYPES_SIGNED | TN_DTYPES_FLOAT);
    return (key_order){.bytes = bits / 8,
                       .sign = (uint64_t)is_signed << (bits - 1),
                       .infinity = infinities[dtype],
                       .flip = descends ? UINT64_MAX : 0};
}

static int64_t room_for(int64_t length) { return round_up(length, 8); }

sorter sorter_lay_out(const tn_job *job, bool descends, int64_t length, int64_t workers,
                      scratch *memory) {
    sorter s = {.job = job, .order = order_of(job->dtype, descends), .parts = 1};
    if (workers == 0) s.parts = min(MAX_PARTS, max(job->threads, length / (MAX_TASK_WORK / 8)));
    s.items = scratch_take(memory, mul_sat(2 * room_for(length), max(workers, 1)));
    s.spare = scratch_take(memory, mul_sat(2 * room_for(length), max(workers, 1)));
    if (s.parts > 1) s.counts = scratch_take(memory, s.parts << MAX_DIGIT_BITS);
    return s;
}

sorter sorter_of_worker(const sorter *shared, int64_t length, int worker) {
    sorter own = *shared;
    own.items += worker * room_for(length);
    own.spare += worker * room_for(length);
    return own;
}

/* How far a range of keys must be shifted to fit 32 bits. */
static int shift_for(uint64_t range) { return range >> 32 ? 32 - __builtin_clzll(range) : 0; }

/* Sorts each run of equal keys that begins before `k` by the whole of its elements. */
static bool break_ties(const sorter *s, uint64_t *items, uint64_t *spare, int64_t count, int64_t k,
                       const char *line) {
    for (int64_t first = 0, end; first < k; first = end) {
        for (end = first + 1; end < count && (items[end] ^ items[first]) >> 32 == 0;) end++;
        if (end - first > 1 &&
            !sort_by_elements(s, items + first, spare + first, end - first, line))
            return false;
    }
    return true;
}

bool sort_by_elements(const sorter *s, uint64_t *items, uint64_t *spare, int64_t count,
                      const char *line) {
    if (tn_job_cancelled(s->job)) return false;
    const key_order order = s->order;
    uint64_t low = UINT64_MAX, high = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t key = spare[i] = key_at(&order, line, item_index(items[i]));
        low = key < low ? key : low;
        high = key > high ? key : high;
    }
    if (low >= high) return true;
    const int shift = shift_for(high - low);
    for (int64_t i = 0; i < count; i++)
        items[i] = (spare[i] - low) >> shift << 32 | (uint32_t)items[i];
    const uint64_t *sorted = sort_items(s, items, spare, count);
    if (!sorted) return false;
    if (sorted != items) memcpy(items, sorted, (size_t)count * sizeof *items);
    return shift == 0 || break_ties(s, items, spare, count, count, line);
}

typedef struct line_work {
    const sorter *sorter;
    const char *line;
    int64_t length, parts, groups;
    uint32_t bound;
    uint64_t low[MAX_PARTS], high[MAX_PARTS];
    int64_t found[MAX_PARTS];
} line_work;

static int64_t start_of(const line_work *work, int64_t part) {
    return work->parts == 1 ? part * work->length : part_start(work->length, work->parts, part);
}

static void find_range(void *context, int64_t part, int worker) {
    (void)worker;
    line_work *work = context;
    const key_order *order = &work->sorter->order;
    fold_kernel *const *folds = simd.isa.typed->fold_rows[order->sign ? TN_I64 : TN_U64];
    const int64_t first = start_of(work, part), count = start_of(work, part + 1) - first;
    uint64_t least = ~order->sign, most = order->sign;
    folds[FOLD_MIN](&least, work->line + 8 * first, 0, 1, count);
    folds[FOLD_MAX](&most, work->line + 8 * first, 0, 1, count);
    work->low[part] = wide_key(order->flip ? most : least, order, false);
    work->high[part] = wide_key(order->flip ? least : most, order, false);
}

/* 64-bit floats are cut to their upper half, and integers to what their range needs. */
static bool choose_cut(sorter *s, line_work *work) {
    s->order.base = 0;
    s->order.shift = s->order.bytes == 8 ? 32 : 0;
    if (s->order.bytes < 8 || s->order.infinity) return true;
    if (!run_parts(s, work->parts, find_range, work)) return false;
    uint64_t low = UINT64_MAX, high = 0;
    for (int64_t part = 0; part < work->parts; part++) {
        low = work->low[part] < low ? work->low[part] : low;
        high = work->high[part] > high ? work->high[part] : high;
    }
    s->order.base = low;
    s->order.shift = shift_for(high - low);
    return true;
}

static int64_t keys_of_block(uint32_t *keys, const line_work *work, int64_t first, int64_t end) {
    const key_order *order = &work->sorter->order;
    const int64_t count = min(BLOCK, end - first);
    simd.isa.indexed->make_keys(keys, work->line + first * order->bytes, count, order);
    return count;
}

/* Each part's minima are in `spare`. */
static void find_minima(void *context, int64_t part, int worker) {
    (void)worker;
    const line_work *work = context;
    const int64_t groups = work->groups, end = start_of(work, part + 1);
    uint32_t keys[BLOCK], *minima = (uint32_t *)work->sorter->spare + part * groups;
    memset(minima, 0xff, (size_t)groups * sizeof *minima);
    for (int64_t at = start_of(work, part), group = 0; at < end; at += BLOCK) {
        const int64_t count = keys_of_block(keys, work, at, end);
        simd.isa.indexed->lower_minima(minima + group, min(groups, BLOCK), keys, count);
        group = group + BLOCK < groups ? group + BLOCK : 0;
    }
}

static bool find_bound(const sorter *s, line_work *work, int64_t k) {
    if (!run_parts(s, work->parts, find_minima, work)) return false;
    for (int64_t group = 0; group < work->groups; group++) {
        uint32_t least = UINT32_MAX, own;
        for (int64_t at = group; at < work->parts * work->groups; at += work->groups) {
            memcpy(&own, (const uint32_t *)s->spare + at, sizeof own);
            least = own < least ? own : least;
        }
        s->items[group] = (uint64_t)least << 32;
    }
    const uint64_t *sorted = sort_items(s, s->items, s->spare, work->groups);
    if (sorted) work->bound = (uint32_t)(sorted[k - 1] >> 32);
    return sorted != NULL;
}

/* A part's items begin where its elements do. */
static void list_items(void *context, int64_t part, int worker) {
    (void)worker;
    line_work *work = context;
    const int64_t first = start_of(work, part), end = start_of(work, part + 1);
    uint64_t *items = work->sorter->items + first;
    uint32_t keys[BLOCK];
    for (int64_t at = first; at < end; at += BLOCK) {
        const int64_t count = keys_of_block(keys, work, at, end);
        if (work->bound < UINT32_MAX) {
            items += simd.isa.indexed->filter_keys(items, keys, count, work->bound, at);
            continue;
        }
        for (int64_t i = 0; i < count; i++) *items++ = (uint64_t)keys[i] << 32 | (uint64_t)(at + i);
    }
    work->found[part] = items - (work->sorter->items + first);
}

uint64_t *sort_line(sorter *s, const char *line, int64_t length, int64_t k) {
    line_work work;
    work.sorter = s;
    work.line = line;
    work.length = length;
    work.groups = 2 * k <= BLOCK ? round_up(2 * k, 16) : round_up(2 * k, BLOCK);
    work.parts = parts_for(s, length);
    work.bound = UINT32_MAX;
    const bool selects = length > 2 * work.groups;
    if (selects && work.parts > 1) work.parts = min(work.parts, length / work.groups);
    if (!choose_cut(s, &work) || (selects && !find_bound(s, &work, k)) ||
        !run_parts(s, work.parts, list_items, &work)) {
        return NULL;
    }
    int64_t count = work.found[0];
    for (int64_t part = 1; part < work.parts; count += work.found[part++]) {
        if (count == start_of(&work, part)) continue;
        memmove(s->items + count, s->items + start_of(&work, part),
                (size_t)work.found[part] * sizeof *s->items);
    }
    uint64_t *sorted = sort_items(s, s->items, s->spare, count);
    if (!sorted || s->order.shift == 0) return sorted;
    uint64_t *spare = sorted == s->items ? s->spare : s->items;
    return break_ties(s, sorted, spare, count, k, line) ? sorted : NULL;
}

void make_line_keys(sorter *s, uint32_t *keys, const char *lines, int64_t count) {
    line_work work;
    work.sorter = s;
    work.line = lines;
    work.length = count;
    work.parts = 1;
    choose_cut(s, &work);
    simd.isa.indexed->make_keys(keys, lines, count, &s->order);
    memset(keys + count, 0xff, KEY_BLOCK * sizeof *keys);
}

uint64_t *sort_short_line(const sorter *s, const uint32_t *keys, const char *line, int64_t length,
                          int64_t k) {
    uint32_t ranks[MAX_RANKED + KEY_BLOCK];
    uint64_t *items = s->items;
    simd.isa.indexed->rank_keys(ranks, keys, length);
    for (int64_t i = 0; i < length; i++) items[ranks[i]] = (uint64_t)keys[i] << 32 | (uint64_t)i;
    return s->order.shift == 0 || break_ties(s, items, s->spare, length, k, line) ? items : NULL;
}
