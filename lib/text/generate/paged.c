/* Running the graphs of docs/language-models.md, whose cache is pages that sequences may share. */
#include <stdlib.h>

#include "lib/text/generate/generator.h"

/* Sizes change in steps of so many tokens, so that most runs find their shapes already bound. A
 * device records a step for each size, which takes longer. */
enum { GROWTH = 256, DEVICE_GROWTH = 2048 };

static bool is_on_device(const tn_generator *g) { return strcmp(g->device, "cpu") != 0; }

static int cache_count(const tn_generator *g) {
    return tn_graph_input_count(g->graph) - FIRST_CACHE;
}
static size_t pages_for(const tn_generator *g, size_t tokens) {
    return (tokens + g->page_size - 1) / g->page_size;
}

static size_t rounded_pages(const tn_generator *g, size_t pages) {
    size_t step =
        pages_for(g, is_on_device(g) ? MAX(MIN(DEVICE_GROWTH, g->context_length), 1) : GROWTH);
    return (pages + step - 1) / step * step;
}

static bool start(tn_scope *s, tn_generator *g) {
    long page_size = strtol(tn_graph_metadata(g->graph, "language_model.page_size"), NULL, 10);
    const tn_value *logits = tn_graph_output(g->graph, 0);
    if (page_size < 1 || page_size > UINT16_MAX || cache_count(g) < 1 ||
        tn_graph_output_count(g->graph) != 1 + cache_count(g) || logits->shape.rank != 2)
        return FAIL(s, TN_ERROR_ARGUMENT, "the plan lacks a language model's inputs or outputs");
    g->page_size = (size_t)page_size;
    g->vocabulary_size = logits->shape.size[1];
    g->caches = tn_alloc(s, (size_t)cache_count(g), sizeof *g->caches);
    return g->caches != NULL;
}

static bool share(tn_scope *s, tn_generator *g, sequence *to, const sequence *from, size_t count) {
    for (size_t i = 0; i < pages_for(g, count); i++) {
        if (!PUSH(s, &to->pages, from->pages.at[i])) return false;
        g->page_users.at[from->pages.at[i]]++;
    }
    to->cached = count;
    return true;
}

static void release(tn_generator *g, sequence *q) {
    while (q->pages.count) g->page_users.at[q->pages.at[--q->pages.count]]--;
}

/* Only full pages are shared, since the last one is still written. */
static bool reserve(tn_scope *s, tn_generator *g, sequence *q) {
    int32_t *last = q->cached % g->page_size ? &q->pages.at[q->cached / g->page_size] : NULL;
    if (last && g->page_users.at[*last] > 1) {
        g->page_users.at[*last]--;
        q->pages.count--;
        q->cached -= q->cached % g->page_size;
    }
    for (size_t page = 0; q->pages.count < pages_for(g, q->tokens.count); page++) {
        if (page == g->page_users.count && !PUSH(s, &g->page_users, 0)) return false;
        if (g->page_users.at[page]) continue;
        if (!PUSH(s, &q->pages, (int32_t)page)) return false;
        g->page_users.at[page] = 1;
    }
    return true;
}

/* One cache at a time, so that little is held twice. After a failure the first is the largest. */
static bool grow_caches(tn_scope *s, tn_generator *g) {
    int64_t pages = tn_size(g->caches[0], 0), needed = (int64_t)g->page_users.count;
    if (needed > pages) pages = (int64_t)rounded_pages(g, (size_t)MAX(needed, pages + pages / 2));
    for (int i = 0; i < cache_count(g); i++) {
        tn_tensor *old = g->caches[i];
        if (tn_size(old, 0) == pages) continue;
        const tn_value *input = tn_graph_input(g->graph, FIRST_CACHE + i);
        tn_dims shape = input->shape;
        shape.size[0] = pages;
        uint64_t mark = tn_mark(s);
        tn_tensor *larger = tn_empty(s, input->dtype, shape);
        if (old) tn_copy_(s, tn_slice(s, larger, 0, 0, tn_size(old, 0), 1), old);
        if (!is_ok(s) || !keep_in(s, &g->holder, larger)) return false;
        tn_drop_since(s, mark, NULL);
        tn_drop(g->holder, old);
        g->caches[i] = larger;
    }
    return true;
}

/* A sequence that runs alone gets the free pages in their order. With those in its table already,
 * the table stays the same as it grows. */
static void list_pages(const tn_generator *g, const sequence *q, bool foresees, int64_t *table,
                       size_t width) {
    size_t next = 0, pages = foresees ? (size_t)tn_size(g->caches[0], 0) : 0;
    for (size_t i = 0; i < q->pages.count; i++) table[i] = q->pages.at[i];
    for (size_t i = q->pages.count; i < width; i++) {
        while (next < pages && next < g->page_users.count && g->page_users.at[next]) next++;
        table[i] = next < pages ? (int64_t)next++ : 0;
    }
}

/* Gives how many rows get logits. */
static int64_t describe_rows(tn_scope *s, const tn_generator *g, sequence *const *batch, int count,
                             tn_tensor **inputs) {
    size_t rows = 0, wanted = 0, width = 0;
    for (int i = 0; i < count; i++) {
        rows += batch[i]->taken;
        wanted += wants_logits(batch[i]);
        width = MAX(width, rounded_pages(g, batch[i]->pages.count));
    }
    if (is_on_device(g) && count == 1) width = (size_t)tn_size(g->caches[0], 0);
    int64_t *data[FIRST_CACHE];
    for (int i = 0; i < FIRST_CACHE; i++) {
        tn_dims shape =
            i == PAGE_TABLE ? TN_DIMS(count, width) : TN_DIMS(i == LOGIT_ROWS ? wanted : rows);
        inputs[i] = tn_empty_host(s, TN_I64, shape);
        data[i] = tn_data(s, inputs[i], TN_I64);
    }
    for (int64_t i = 0, row = 0; i < count && is_ok(s); i++) {
        const sequence *q = batch[i];
        for (size_t at = q->cached; at < q->cached + q->taken; at++, row++) {
            data[TOKENS][row] = q->tokens.at[at];
            data[POSITIONS][row] = (int64_t)at;
            data[SEQUENCES][row] = i;
        }
        list_pages(g, q, count == 1 && is_on_device(g), data[PAGE_TABLE] + (size_t)i * width,
                   width);
        if (wants_logits(q)) *data[LOGIT_ROWS]++ = row - 1;
    }
    return (int64_t)wanted;
}

bool keep_resident(tn_scope *s, tn_generator *g, int input, tn_tensor *on_device,
                   tn_tensor *on_host) {
    resident_input *own = &g->resident[input];
    if (!is_ok(s) || !keep_in(s, &g->holder, on_device)) return false;
    if (!keep_in(s, &g->holder, on_host)) {
        tn_drop(g->holder, on_device);
        return false;
    }
    tn_drop(g->holder, own->on_device);
    tn_drop(g->holder, own->on_host);
    *own = (resident_input){on_device, on_host};
    return true;
}

static bool have_same_values(tn_scope *s, tn_tensor *a, tn_tensor *b) {
    const tn_dims shapes[] = {tn_shape(a), tn_shape(b)};
    if (!a || !tn_dims_equal(&shapes[0], &shapes[1])) return false;
    const int64_t *x = tn_data(s, a, TN_I64), *y = tn_data(s, b, TN_I64);
    return x && y && memcmp(x, y, (size_t)tn_numel(a) * sizeof *x) == 0;
}

/* Uploads an input, unless the device has it already. */
static tn_tensor *resident(tn_scope *s, tn_generator *g, int input, tn_tensor *values) {
    if (is_ok(s) && !have_same_values(s, g->resident[input].on_host, values))
        keep_resident(s, g, input, tn_to(s, values, TN_I64, g->device), values);
    return g->resident[input].on_device;
}

/* If each sequence runs one token next, it is at the position after its last. */
static void step_positions(tn_scope *s, tn_generator *g, sequence *const *batch, int count) {
    int64_t next[MOST_ROWS];
    for (int i = 0; i < count; i++) next[i] = (int64_t)batch[i]->cached;
    tn_tensor *now = g->resident[POSITIONS].on_device;
    if (tn_numel(now) == count)
        keep_resident(s, g, POSITIONS, tn_neg(s, tn_bitwise_not(s, now)), tn_ints(s, next, count));
}

static tn_tensor *run(tn_scope *s, tn_generator *g, sequence *const *batch, int count) {
    int caches = cache_count(g);
    tn_tensor **inputs = tn_scope_alloc(s, FIRST_CACHE + (size_t)caches, sizeof *inputs);
    tn_tensor **outputs = tn_scope_alloc(s, 1 + (size_t)caches, sizeof *outputs);
    if (!outputs || !grow_caches(s, g)) return NULL;
    int64_t wanted = describe_rows(s, g, batch, count, inputs);
    for (int i = 0; i < FIRST_CACHE && is_on_device(g); i++)
        inputs[i] = resident(s, g, i, inputs[i]);
    outputs[0] = tn_empty(s, TN_F32, TN_DIMS(wanted, g->vocabulary_size));
    for (int i = 0; i < caches; i++) inputs[FIRST_CACHE + i] = outputs[1 + i] = g->caches[i];
    tn_plan_run_into(s, g->plan, inputs, FIRST_CACHE + caches, outputs, 1 + caches);
    if (!is_ok(s)) return NULL;
    for (int i = 0; i < count; i++) batch[i]->cached += batch[i]->taken;
    if (is_on_device(g)) step_positions(s, g, batch, count);
    return is_ok(s) ? outputs[0] : NULL;
}

const cache_kind paged_cache = {start, share, release, reserve, run, true};
