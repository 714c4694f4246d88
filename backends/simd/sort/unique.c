/* unique. Slices are sorted by their first element, the ties by their second, and so on. */
#include "backends/simd/sort/sorter.h"

enum { VALUES, FIRSTS, INVERSE, COUNTS };

/* Of a sorted slice. One with a NaN sorts like its equals, but is a slice of its own. */
enum { DIFFERS = 1, HAS_NAN = 2 };

typedef struct unique_work {
    tn_operand in; /* as [width, count] */
    int dim;
    int64_t count, width;
    sorter sorter;
    uint8_t *marks; /* [count] */
} unique_work;

static void lay_out(unique_work *work, const tn_job *job, scratch *memory) {
    const tn_operand *in = job->inputs[0];
    const int dim = dim_attribute(job, in->shape.rank);
    work->in = with_innermost(in, dim, memory);
    work->dim = dim;
    work->count = in->shape.size[dim];
    work->width = work->count ? numel(in) / work->count : 0;
    work->sorter = sorter_lay_out(job, false, work->count, 0, memory);
    work->marks = scratch_take(memory, divide_up(work->count, 4));
}

/* Marks the sorted items [first, end) by their elements in `line`, or by their own keys if those
 * are `exact`. */
static void mark_run(const unique_work *work, const uint64_t *items, int64_t first, int64_t end,
                     const char *line, bool exact) {
    const key_order order = work->sorter.order;
    const uint64_t nan = order.sign | (order.sign - 1), can_be_nan = order.infinity != 0;
    uint8_t *marks = work->marks;
    uint64_t previous = 0;
    for (int64_t i = first; i < end; i++) {
        const uint64_t key = exact ? items[i] >> 32 : key_at(&order, line, item_index(items[i]));
        marks[i] |= (uint8_t)((key != previous) * DIFFERS | (can_be_nan & (key == nan)) * HAS_NAN);
        previous = key;
    }
    marks[first] |= DIFFERS;
}

static uint64_t *sort_slices(unique_work *work) {
    sorter *s = &work->sorter;
    const int64_t count = work->count;
    memset(work->marks, 0, (size_t)count);
    if (work->width == 0) {
        for (int64_t i = 0; i < count; i++) s->items[i] = (uint64_t)i;
        work->marks[0] = DIFFERS;
        return s->items;
    }
    uint64_t *items = sort_line(s, work->in.data, count, count);
    if (!items) return NULL;
    uint64_t *spare = items == s->items ? s->spare : s->items;
    mark_run(work, items, 0, count, work->in.data, s->order.shift == 0);
    bool has_ties = true;
    for (int64_t column = 1; column < work->width && has_ties; column++) {
        const char *line = (const char *)work->in.data + column * count * s->order.bytes;
        has_ties = false;
        for (int64_t first = 0, end; first < count; first = end) {
            for (end = first + 1; end < count && !(work->marks[end] & DIFFERS);) end++;
            if (end - first == 1) continue;
            has_ties = true;
            if (!sort_by_elements(s, items + first, spare + first, end - first, line)) return NULL;
            mark_run(work, items, first, end, line, false);
        }
    }
    return items;
}

static void number_in_sorted_order(const unique_work *work, const uint64_t *items,
                                   tn_operand *const *outputs) {
    int64_t *firsts = outputs[FIRSTS]->data, *inverse = outputs[INVERSE]->data;
    int64_t *counts = outputs[COUNTS]->data, group = outputs[COUNTS]->shape.size[0] - 1;
    /* Backwards, a group's last writes are the right ones, which spares a branch. */
    for (int64_t i = work->count - 1, end = work->count; i >= 0; i--) {
        const bool begins = work->marks[i] != 0;
        inverse[item_index(items[i])] = group;
        firsts[group] = item_index(items[i]);
        counts[group] = end - i;
        end = begins ? i : end;
        group -= begins;
    }
}

static void number_by_appearance(const unique_work *work, const uint64_t *items,
                                 tn_operand *const *outputs) {
    int64_t *firsts = outputs[FIRSTS]->data, *inverse = outputs[INVERSE]->data;
    int64_t *counts = outputs[COUNTS]->data;
    for (int64_t i = 0, first = 0; i < work->count; i++) {
        first = work->marks[i] ? item_index(items[i]) : first;
        inverse[item_index(items[i])] = first;
    }
    for (int64_t i = 0, groups = 0; i < work->count; i++) {
        const bool is_new = inverse[i] == i;
        inverse[i] = is_new ? groups++ : inverse[inverse[i]];
        counts[inverse[i]] = is_new ? 1 : counts[inverse[i]] + 1;
        if (is_new) firsts[inverse[i]] = i;
    }
}

static tn_status allocate_outputs(tn_job *job, const unique_work *work, int64_t groups) {
    tn_dims shape = work->in.shape;
    shape.size[work->dim] = groups;
    tn_job_allocate(job, VALUES, shape);
    tn_job_allocate(job, FIRSTS, TN_DIMS(groups));
    return tn_job_allocate(job, COUNTS, TN_DIMS(groups));
}

static bool find_by_sorting(tn_job *job, unique_work *work) {
    const uint64_t *items = sort_slices(work);
    int64_t groups = 0;
    for (int64_t i = 0; items && i < work->count; i++) groups += work->marks[i] != 0;
    if (!items || allocate_outputs(job, work, groups) != TN_OK) return false;
    (tn_job_int(job, "sorted") ? number_in_sorted_order : number_by_appearance)(work, items,
                                                                                job->outputs);
    return true;
}

/* Integers of a narrow range are counted in a table, and need no sort. Its entries are a count, and
 * the first place or later the group. */
typedef struct tally {
    uint32_t count, place;
} tally;

typedef struct counting {
    const uint32_t *keys;
    uint32_t low;
    int64_t range;
    tally *table;
    int64_t *inverse;
} counting;

static bool can_count(counting *c, unique_work *work) {
    sorter *s = &work->sorter;
    if (work->width != 1 || s->order.infinity || work->count < 2 * KEY_BLOCK) return false;
    uint32_t *keys = (uint32_t *)s->items, low = UINT32_MAX, high = 0;
    make_line_keys(s, keys, work->in.data, work->count);
    simd.isa.typed->fold_rows[TN_U32][FOLD_MIN](&low, keys, 0, 1, work->count);
    simd.isa.typed->fold_rows[TN_U32][FOLD_MAX](&high, keys, 0, 1, work->count);
    *c = (counting){keys, low, (int64_t)high - low + 1, (tally *)s->spare, NULL};
    return s->order.shift == 0 && c->range <= work->count;
}

static void look_up_groups(const void *context, int64_t first, int64_t end) {
    const counting c = *(const counting *)context;
    for (int64_t i = first; i < end; i++) c.inverse[i] = c.table[c.keys[i] - c.low].place;
}

static bool find_by_counting(tn_job *job, const unique_work *work, counting c) {
    memset(c.table, 0, (size_t)c.range * sizeof *c.table);
    for (int64_t i = work->count - 1; i >= 0; i--) {
        tally *own = &c.table[c.keys[i] - c.low];
        own->count++;
        own->place = (uint32_t)i;
    }
    int64_t groups = 0;
    for (int64_t i = 0; i < c.range; i++) groups += c.table[i].count > 0;
    if (allocate_outputs(job, work, groups) != TN_OK) return false;
    int64_t *firsts = job->outputs[FIRSTS]->data, *counts = job->outputs[COUNTS]->data;
    const bool sorts = tn_job_int(job, "sorted");
    for (int64_t i = 0, group = 0; group < groups; i++) {
        tally *own = &c.table[sorts ? i : c.keys[i] - c.low];
        if (own->count == 0) continue;
        firsts[group] = own->place;
        counts[group] = own->count;
        *own = (tally){0, (uint32_t)group++};
    }
    c.inverse = job->outputs[INVERSE]->data;
    for_each_range(job, work->count, 1, look_up_groups, &c);
    return true;
}

static tn_status reshape_unique(tn_job *job) {
    unique_work work;
    scratch memory = {0};
    lay_out(&work, job, &memory);
    return work.count > UINT32_MAX ? TN_ERROR_UNSUPPORTED : scratch_request(job, &memory);
}

static tn_status run_unique(tn_job *job) {
    unique_work work;
    scratch memory = scratch_of(job);
    lay_out(&work, job, &memory);
    if (work.count == 0) return TN_OK;
    stage_operand(job, &work.in, job->inputs[0]);
    if (tn_job_cancelled(job)) return TN_OK;
    counting c;
    if (can_count(&c, &work) ? find_by_counting(job, &work, c) : find_by_sorting(job, &work))
        select_slices(job, job->outputs[VALUES], job->inputs[0], work.dim, job->outputs[FIRSTS]);
    return tn_scope_status(job->scope);
}

const tn_kernel *const unique_kernels[] = {
    KERNEL(.op = "unique", .dtypes = TN_DTYPES_COMPUTE, .attributes = "dim sorted",
           .flags = ANY_LAYOUT, .reshape = reshape_unique, .run = run_unique),
    NULL,
};
