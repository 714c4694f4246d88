/* A generator's life: loading its model, and handing its cache from one call's sequences to the
 * next's. */
#include "lib/text/generate/generator.h"

#include <stdlib.h>

#include "lib/text/tokenizer/tokenizer.h"

static void free_sequences(tn_generator *g, sequence *sequences, int count) {
    for (int i = 0; i < count; i++) {
        g->cache->release(g, &sequences[i]);
        tn_free(sequences[i].tokens.at);
        tn_free(sequences[i].pages.at);
    }
    tn_free(sequences);
}

void tn_generator_reset(tn_generator *generator) {
    if (!generator) return;
    free_sequences(generator, generator->sequences, generator->sequence_count);
    generator->sequences = NULL;
    generator->sequence_count = 0;
}

static void finish_generator(void *self) {
    tn_generator *g = self;
    tn_generator_reset(g);
    tn_free(g->end_ids.at);
    tn_free(g->page_users.at);
    tn_free(g->caches);
    tn_free(g->inputs);
    tn_scope_free(g->holder);
}

static json_t *configuration(tn_scope *s, const char *model_path, const char *name) {
    const char *path = file_beside(s, model_path, name);
    return path ? json_file(s, path) : NULL;
}

/* What an ONNX model's graph does not say. */
static void read_configurations(tn_scope *s, tn_generator *g, const char *path) {
    json_t *config = configuration(s, path, "config.json");
    json_t *genai = json_object_get(configuration(s, path, "genai_config.json"), "model");
    json_end_ids(s, configuration(s, path, generation_config_name(s, path)), &g->end_ids);
    json_end_ids(s, genai, &g->end_ids);
    if (json_object_get(config, "text_config")) config = json_object_get(config, "text_config");

    int32_t heads =
        json_count(s, config, "num_attention_heads", json_count(s, config, "n_head", 0));
    int32_t width = json_count(s, config, "hidden_size", json_count(s, config, "n_embd", 0));
    int32_t head_size = json_count(s, config, "head_dim", heads ? width / heads : 0);
    g->head_size = json_count(s, json_object_get(genai, "decoder"), "head_size", head_size);
    int32_t positions =
        json_count(s, config, "max_position_embeddings", json_count(s, config, "n_positions", 0));
    g->context_length = json_count(s, genai, "context_length", positions);
}

static void find_context_length(tn_scope *s, tn_generator *g, int64_t wanted) {
    const char *declared = tn_graph_metadata(g->graph, "language_model.context_length");
    if (declared) g->context_length = strtoll(declared, NULL, 10);
    if (g->context_length > 0 && wanted > g->context_length)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "a context of %" PRId64 " tokens is longer than the model's %" PRId64, wanted,
                g->context_length);
    if (wanted < 0) tn_fail(s, TN_ERROR_ARGUMENT, "the context's length is negative");
    if (wanted) g->context_length = wanted;
    if (g->context_length <= 0 && g->tokenizer) g->context_length = g->tokenizer->info.max_length;
    if (g->context_length <= 0) g->context_length = INT32_MAX;
}

tn_generator *tn_generator_new(tn_scope *s, tn_plan *plan, tn_tokenizer *tokenizer,
                               const tn_generator_options *options) {
    tn_generator_options o;
    if (!needs(s, plan, "generator_new", "the plan") ||
        !read_options(s, &o, sizeof o, options, "tn_generator_options"))
        return NULL;
    uint64_t mark = tn_mark(s);
    tn_generator *g = tn_object_new(s, sizeof *g, finish_generator);
    if (!g || !keep_in(s, &g->holder, plan) || (tokenizer && !keep_in(s, &g->holder, tokenizer)))
        return tn_drop_since(s, mark, NULL);
    g->plan = plan;
    g->graph = tn_plan_graph(plan);
    g->tokenizer = tokenizer;
    g->device = tn_scope_device(s);
    g->cache = tn_graph_metadata(g->graph, "language_model.page_size") ? &paged_cache : &past_cache;
    if (g->cache == &past_cache && o.model_path) read_configurations(s, g, o.model_path);
    for (size_t i = 0; tokenizer && i < tokenizer->end_ids.count; i++)
        if (!PUSH(s, &g->end_ids, tokenizer->end_ids.at[i])) break;
    find_context_length(s, g, o.context_length);
    if (is_ok(s)) g->cache->start(s, g);
    return tn_drop_since(s, mark, g);
}

/* The ONNX file of a folder that has no other weights; else the path itself. */
static const char *model_file(tn_scope *s, const char *path) {
    static const char *const names[] = {"model.onnx", "onnx/model.onnx",
                                        "decoder_model_merged.onnx"};
    if (file_exists(path_join(s, path, "model.safetensors")) ||
        file_exists(path_join(s, path, "model.safetensors.index.json")))
        return path;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (file_exists(path_join(s, path, names[i]))) return path_join(s, path, names[i]);
    return path;
}

/* The ONNX importer can shape a decoder for generation. The caller's own options go first. */
static tn_graph *load_model(tn_scope *s, const tn_generator_options *o) {
    const char *extension = strrchr(o->model_path, '.');
    int count = o->load_option_count;
    if (!extension || strcmp(extension, ".onnx") != 0 || count < 0 || (count && !o->load_options) ||
        tn_attr_find(o->load_options, count, "generate"))
        return tn_graph_load_with(s, o->model_path, o->load_options, count);
    tn_attr *options = tn_scope_alloc(s, (size_t)count + 1, sizeof *options);
    if (!options) return NULL;
    for (int i = 0; i < count; i++) options[i] = o->load_options[i];
    options[count] = tn_attr_int("generate", 1);
    return tn_graph_load_with(s, o->model_path, options, count + 1);
}

/* The tokenizer first: it fails sooner, and its JSON is gone before the weights come. */
tn_generator *tn_generator_load(tn_scope *s, const char *path,
                                const tn_generator_options *options) {
    tn_generator_options o;
    if (!needs(s, path, "generator_load", "the path") ||
        !read_options(s, &o, sizeof o, options, "tn_generator_options"))
        return NULL;
    uint64_t mark = tn_mark(s);
    o.size = sizeof o;
    o.model_path = model_file(s, path);
    if (!o.tokenizer_path) o.tokenizer_path = path;
    tn_tokenizer *tokenizer = *o.tokenizer_path ? tn_tokenizer_load(s, o.tokenizer_path) : NULL;
    tn_plan *plan = tn_plan_new(s, load_model(s, &o), o.plan_options);
    tn_generator *g = tn_generator_new(s, plan, tokenizer, &o);
    if (plan) tn_fail_context(s, "%s", path);
    return tn_drop_since(s, mark, g);
}

tn_tokenizer *tn_generator_tokenizer(const tn_generator *generator) {
    return generator ? generator->tokenizer : NULL;
}

static bool check_prompt(tn_scope *s, const tn_generator *g, const tn_request *r) {
    if (r->prompt_length < 1 || !r->prompt)
        return FAIL(s, TN_ERROR_ARGUMENT, "the prompt has no tokens");
    if (r->prompt_length > g->context_length)
        return FAIL(s, TN_ERROR_SHAPE,
                    "the prompt has %" PRId64
                    " tokens, which is longer than the context of %" PRId64,
                    r->prompt_length, g->context_length);
    for (int64_t i = 0; i < r->prompt_length; i++)
        if (r->prompt[i] < 0 || (g->vocabulary_size >= 0 && r->prompt[i] >= g->vocabulary_size))
            return FAIL(s, TN_ERROR_INDEX,
                        "the prompt has the id %d, but the model has %" PRId64 " tokens",
                        r->prompt[i], g->vocabulary_size);
    return true;
}

/* The last token is always run, for its logits. */
static bool begin_sequence(tn_scope *s, tn_generator *g, sequence *q, const tn_request *r) {
    size_t length = (size_t)r->prompt_length, longest = 0;
    if (!RESERVE(s, &q->tokens, length)) return false;
    memcpy(q->tokens.at, r->prompt, length * sizeof *r->prompt);
    q->tokens.count = length;
    const sequence *best = NULL;
    for (int i = 0; i < g->sequence_count; i++) {
        const sequence *old = &g->sequences[i];
        size_t same = 0;
        while (same < MIN(old->cached, length - 1) && old->tokens.at[same] == r->prompt[same])
            same++;
        if (same <= longest) continue;
        longest = same;
        best = old;
    }
    return !best || g->cache->share(s, g, q, best, longest);
}

bool generator_begin(tn_scope *s, tn_generator *g, const tn_request *requests, int count) {
    for (int i = 0; i < count; i++) {
        if (check_prompt(s, g, &requests[i])) continue;
        if (count > 1) tn_fail_context(s, "request %d", i);
        return false;
    }
    sequence *sequences = tn_alloc(s, (size_t)count, sizeof *sequences);
    if (!sequences) return false;
    for (int i = 0; i < count; i++) {
        if (begin_sequence(s, g, &sequences[i], &requests[i])) continue;
        free_sequences(g, sequences, count);
        return false;
    }
    tn_generator_reset(g);
    g->sequences = sequences;
    g->sequence_count = count;
    for (int i = 0; i < count; i++)
        if (!g->cache->reserve(s, g, &sequences[i])) return false;
    return true;
}
