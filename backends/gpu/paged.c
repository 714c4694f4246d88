/* Writing a paged cache and attending to it: as operators, and as one claim of two launches. */
#include "backends/gpu/paged.h"

#include <stdlib.h>

enum { GROUPS_A_UNIT = 4, SCRATCH_ALIGNMENT = 256 };

/* The inputs of write_pages, of paged_attention, and of the claim. */
enum { WRITE_CACHE, WRITE_SOURCE, WRITE_PAGES, WRITE_POSITIONS };
enum { QUERY, KEYS, VALUES, PAGES, POSITIONS };
enum {
    OLD_KEYS,
    OLD_VALUES,
    ALL_PAGES,
    ALL_POSITIONS,
    NEW_KEYS,
    NEW_VALUES,
    NEW_QUERY,
    COS,
    SIN,
    CLAIM_INPUTS
};

bool accepts_pages(const tn_job *job) {
    for (int i = 0; i < job->input_count; i++)
        if (job->inputs[i]->dtype == TN_F64) return false;
    return job->input_count <= POSITIONS || job->inputs[KEYS]->dtype == job->inputs[VALUES]->dtype;
}

/* A table whose positions do not fit in an int is declined. */
static bool describe_table(const tn_operand *cache, bool is_transposed, const tn_operand *pages,
                           page_table *table) {
    const int64_t page_size = cache->shape.size[is_transposed ? 3 : 2],
                  width = pages->shape.size[1];
    *table = (page_table){(int32_t)width, (int32_t)page_size, (int32_t)cache->shape.size[0]};
    return count_of(cache) > 0 && cache->shape.size[0] <= GPU_MAX_ELEMENTS &&
           width <= GPU_MAX_ELEMENTS / page_size;
}

static page_source source_of(const tn_operand *rows, tn_dtype cache_dtype) {
    return (page_source){
        (int32_t)rows->shape.size[1], (int32_t)rows->shape.size[2], rows->dtype, cache_dtype, 0, 0};
}

/* The output is the input, unless the plan needs that afterwards. */
static void copy_cache(const tn_job *job, int index) {
    const tn_operand *from = job->inputs[index], *to = job->outputs[index];
    if (from->buffer != to->buffer || from->offset != to->offset) gpu_copy(job, to, from);
}

static bool describe_write(const tn_job *job, write_pages_arguments *a) {
    const tn_operand *cache = job->inputs[WRITE_CACHE], *rows = job->inputs[WRITE_SOURCE];
    *a = (write_pages_arguments){.sources = {source_of(rows, cache->dtype)}};
    a->sources[0].is_transposed = tn_job_int(job, "transposed") != 0;
    a->groups = (int32_t)divide_up(size_between(&rows->shape, 1, 3), GROUP_SIZE);
    return describe_table(cache, a->sources[0].is_transposed, job->inputs[WRITE_PAGES],
                          &a->table) &&
           count_of(rows) <= GPU_MAX_ELEMENTS;
}

tn_status reshape_write_pages(tn_job *job) {
    return describe_write(job, &(write_pages_arguments){0}) ? TN_OK : TN_ERROR_UNSUPPORTED;
}

tn_status run_write_pages(tn_job *job) {
    write_pages_arguments a;
    describe_write(job, &a);
    copy_cache(job, WRITE_CACHE);
    gpu_work work = {PROGRAM_WRITE_PAGES,
                     VARIANT_F32,
                     job->inputs[WRITE_SOURCE]->shape.size[0] * a.groups,
                     {memory_of(job->outputs[0])},
                     .may_fault = true,
                     .defines = {{"FUSED", 0}}};
    for (int i = WRITE_SOURCE; i <= WRITE_POSITIONS; i++)
        work.buffers[i] = memory_of(job->inputs[i]);
    return gpu_run(job, &work, &a, sizeof a);
}

typedef struct attention {
    paged_attention_arguments arguments;
    int64_t units;
    int width;
    size_t scratch_bytes;
} attention;

static size_t aligned(int64_t bytes) {
    return (size_t)divide_up(bytes, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT;
}

/* `in` is in the operator's order. Reads of `width` elements must be aligned if that is 2. */
static bool describe_attention(const tn_job *job, const tn_operand *const *in, int width,
                               attention *p) {
    const int64_t *query = in[QUERY]->shape.size, *values = in[VALUES]->shape.size;
    paged_attention_arguments *a = &p->arguments;
    *p = (attention){.width = values[2] % 2 || values[3] % 2 ? 1 : width};
    if (!describe_table(in[VALUES], false, in[PAGES], &a->table) || query[2] < 1 ||
        query[2] > PAGED_FEATURES ||
        query[0] * query[1] * max(values[3], query[2]) > GPU_MAX_ELEMENTS / PAGED_SPLITS)
        return false;
    a->cache_heads = (int32_t)values[1];
    a->shared_heads = (int32_t)(query[1] / values[1]);
    a->key_features = (int32_t)query[2];
    a->value_features = (int32_t)values[3];
    a->head_runs = (int32_t)divide_up(a->shared_heads, PAGED_HEADS);
    a->feature_runs = (int32_t)divide_up(values[3], (int64_t)p->width * GROUP_SIZE);
    while (p->width << a->lanes_shift < values[3] && 1 << a->lanes_shift < GROUP_SIZE)
        a->lanes_shift++;
    a->window = (int32_t)min(tn_job_int(job, "window"), GPU_MAX_ELEMENTS);
    a->scale_bits = (int32_t)number_bits(TN_F32, tn_job_float(job, "scale"));
    a->dtype = in[QUERY]->dtype;

    p->units = query[0] * a->cache_heads * a->head_runs * a->feature_runs;
    const int64_t wanted = (int64_t)GROUPS_A_UNIT * gpu_traits_of(job->device)->compute_units;
    const int64_t tiles = divide_up((int64_t)a->table.width * a->table.page_size, PAGED_TILE);
    a->splits = (int32_t)max(min(min(wanted / max(p->units, 1), tiles), PAGED_SPLITS), 1);
    if (a->splits == 1) return true;
    a->partials_at = aligned(p->units * (int64_t)sizeof(uint32_t));
    p->scratch_bytes = a->partials_at + aligned(p->units * a->splits * PARTIAL_FLOATS(p->width) *
                                                (int64_t)sizeof(float));
    return true;
}

/* Alignment is known only in `run`, so there is room for either width. */
static tn_status reserve_scratch(tn_job *job, const tn_operand *const *in) {
    attention narrow, wide;
    if (!describe_attention(job, in, 1, &narrow) || !describe_attention(job, in, 2, &wide))
        return TN_ERROR_UNSUPPORTED;
    job->scratch_bytes = (size_t)max((int64_t)narrow.scratch_bytes, (int64_t)wide.scratch_bytes);
    return TN_OK;
}

static attention attention_of(const tn_job *job, const tn_operand *const *in) {
    const size_t pair = 2 * bytes_of(in[KEYS]->dtype);
    const bool is_aligned =
        gpu_is_aligned(memory_of(in[KEYS]), pair) && gpu_is_aligned(memory_of(in[VALUES]), pair);
    attention p;
    describe_attention(job, in, 1 + is_aligned, &p);
    return p;
}

static tn_status attend(const tn_job *job, const attention *p, const tn_operand *const *in,
                        const tn_operand *output, bool starts_early) {
    const paged_attention_arguments *a = &p->arguments;
    gpu_work work = {PROGRAM_PAGED_ATTENTION,
                     variant_of(in[KEYS]->dtype),
                     p->units * a->splits,
                     {memory_of(output)},
                     .may_fault = true,
                     .starts_early = starts_early,
                     .defines = {{"WIDTH", p->width}, {"MERGES", 0}}};
    for (int i = QUERY; i <= POSITIONS; i++) work.buffers[1 + i] = memory_of(in[i]);
    if (a->splits > 1) work.buffers[6] = scratch_at(job, 0);
    const tn_status status = gpu_run(job, &work, a, sizeof *a);
    if (a->splits == 1 || a->has_counters) return status;
    work.groups = p->units;
    work.defines[1].value = 1;
    return gpu_run(job, &work, a, sizeof *a);
}

tn_status reshape_paged_attention(tn_job *job) { return reserve_scratch(job, job->inputs); }

tn_status run_paged_attention(tn_job *job) {
    const attention p = attention_of(job, job->inputs);
    return attend(job, &p, job->inputs, job->outputs[0], false);
}

/* The claim. Its outputs are the two caches and the result, and its model is the attention. Its
 * kernel's `data` says whether pairs are interleaved. */

static tn_status reshape_claim(tn_job *job) {
    const tn_operand *const *in = job->inputs;
    const tn_status status =
        reserve_scratch(job, (const tn_operand *[]){in[NEW_QUERY], in[OLD_KEYS], in[OLD_VALUES],
                                                    in[ALL_PAGES], in[ALL_POSITIONS]});
    job->scratch_bytes += (size_t)count_of(in[NEW_QUERY]) * sizeof(float);
    return status;
}

static tn_status run_claim(tn_job *job) {
    const tn_operand *const *in = job->inputs;
    const tn_operand *keys = job->outputs[0], *values = job->outputs[1];
    tn_operand query = *in[NEW_QUERY];
    const tn_operand *attended[] = {&query, keys, values, in[ALL_PAGES], in[ALL_POSITIONS]};
    attention p = attention_of(job, attended);
    query = scratch_operand(job, p.scratch_bytes, TN_F32, &in[NEW_QUERY]->shape);
    write_pages_arguments a = {.table = p.arguments.table,
                               .sources = {source_of(in[NEW_KEYS], keys->dtype),
                                           source_of(in[NEW_VALUES], values->dtype),
                                           source_of(in[NEW_QUERY], TN_F32)},
                               .interleaved = job_kind(job),
                               .query_at = p.scratch_bytes};
    a.sources[SOURCE_KEYS].is_transposed = true;
    a.sources[SOURCE_KEYS].pairs = a.sources[SOURCE_QUERY].pairs = (int32_t)in[COS]->shape.size[1];
    int64_t elements = 0;
    for (int i = 0; i < PAGE_SOURCES; i++)
        elements += (int64_t)a.sources[i].heads * a.sources[i].features;
    a.groups = (int32_t)divide_up(elements, GROUP_SIZE);
    const int64_t groups = query.shape.size[0] * a.groups;
    p.arguments.has_counters = p.arguments.splits > 1 && gpu_traits_of(job->device)->capability &&
                               p.units <= groups * GROUP_SIZE;
    a.counters = p.arguments.has_counters ? (int32_t)p.units : 0;

    copy_cache(job, OLD_KEYS);
    copy_cache(job, OLD_VALUES);
    const gpu_work work = {PROGRAM_READY_ATTENTION,
                           VARIANT_F32,
                           groups,
                           {memory_of(keys), memory_of(in[NEW_KEYS]), memory_of(in[ALL_PAGES]),
                            memory_of(in[ALL_POSITIONS]), memory_of(values),
                            memory_of(in[NEW_VALUES]), scratch_at(job, 0)},
                           .may_fault = true,
                           .starts_early = true,
                           .defines = {{"FUSED", 1}},
                           .more_buffers = (gpu_memory[]){memory_of(in[NEW_QUERY]),
                                                          memory_of(in[COS]), memory_of(in[SIN])},
                           .more_buffer_count = 3};
    gpu_run(job, &work, &a, sizeof a);
    return attend(job, &p, attended, job->outputs[2], true);
}

/* The node of this operator that makes a value, which joins the claim's nodes; or NULL. */
static const tn_node *take_producer(const tn_matcher *m, int value, const char *op,
                                    const char *attribute, int32_t *index) {
    *index = tn_graph_value(m->graph, value)->producer;
    const tn_node *node = tn_match_node(m, *index, op);
    return node && tn_node_has_only(node, attribute) ? node : NULL;
}

static bool is_set(const tn_node *node, const char *attribute) {
    return tn_node_attr(node, attribute)->as.integer != 0;
}

static int compare_nodes(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

void claim_paged_attention(const tn_matcher *m, int index) {
    static const int kinds[] = {false, true};
    int32_t nodes[5] = {index};
    const tn_node *last = tn_match_node(m, index, "paged_attention");
    if (!last || !tn_node_has_only(last, "scale window")) return;
    const tn_node *keys =
        take_producer(m, last->inputs[KEYS], "write_pages", "transposed", &nodes[1]);
    const tn_node *values =
        take_producer(m, last->inputs[VALUES], "write_pages", "transposed", &nodes[2]);
    const tn_node *query =
        take_producer(m, last->inputs[QUERY], "rotary_embedding", "interleaved", &nodes[3]);
    const tn_node *key = keys ? take_producer(m, keys->inputs[WRITE_SOURCE], "rotary_embedding",
                                              "interleaved", &nodes[4])
                              : NULL;
    if (!values || !query || !key || !is_set(keys, "transposed") || is_set(values, "transposed") ||
        is_set(query, "interleaved") != is_set(key, "interleaved"))
        return;
    const int32_t inputs[CLAIM_INPUTS] = {keys->inputs[WRITE_CACHE],
                                          values->inputs[WRITE_CACHE],
                                          last->inputs[PAGES],
                                          last->inputs[POSITIONS],
                                          key->inputs[0],
                                          values->inputs[WRITE_SOURCE],
                                          query->inputs[0],
                                          query->inputs[1],
                                          query->inputs[2]};
    const tn_dtype cache = tn_graph_value(m->graph, inputs[OLD_KEYS])->dtype;
    const tn_dims *shape = &tn_graph_value(m->graph, inputs[NEW_QUERY])->shape;
    bool fits = cache != TN_F64 && key->inputs[1] == inputs[COS] && key->inputs[2] == inputs[SIN] &&
                shape->size[2] <= PAGED_FEATURES;
    for (int i = 0; i < 2; i++)
        fits &= keys->inputs[WRITE_PAGES + i] == inputs[ALL_PAGES + i] &&
                values->inputs[WRITE_PAGES + i] == inputs[ALL_PAGES + i];
    for (int i = 0; i < CLAIM_INPUTS; i++)
        fits &= tn_graph_value(m->graph, inputs[i])->dtype == (i < ALL_PAGES  ? cache
                                                               : i < NEW_KEYS ? TN_I64
                                                                              : TN_F32);
    if (!fits) return;
    const tn_kernel kernel = {.size = sizeof kernel,
                              .op = "fused_paged_attention",
                              .flags = TN_KERNEL_UPDATES_PAIR,
                              .data = &kinds[is_set(key, "interleaved")],
                              .reshape = reshape_claim,
                              .run = run_claim};
    const int32_t outputs[] = {keys->outputs[0], values->outputs[0], last->outputs[0]};
    qsort(nodes, 5, sizeof *nodes, compare_nodes);
    tn_offer_claim(m->offer, &(tn_claim){sizeof(tn_claim), nodes, inputs, outputs, 5, CLAIM_INPUTS,
                                         3, &kernel, last, NULL});
}
