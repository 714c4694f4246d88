/* Each architecture gives transformers' logits, and a sequence's bits depend on nothing else. */
#include <stdio.h>
#include <string.h>

#include "tests/language/writer.h"

static bool has_format(const char *name) {
    for (int i = 0; tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, name) == 0) return true;
    return false;
}

static tn_tensor *logits_on(tn_scope *s, tn_graph *graph, const char *backends, tn_tensor *tokens) {
    tn_scope *own = tn_scope_new(s);
    if (backends) tn_scope_set_backends(own, backends);
    session run = session_new(own, tn_plan_new(own, graph, NULL));
    tn_tensor *logits = session_continue(own, &run, tokens, 0);
    if (!logits) tn_fail(s, tn_scope_status(own), "%s", tn_scope_message(own));
    return logits;
}

/* A GGUF file's cache is f16, whose epsilon is 1e-3. */
static void matches_transformers(tn_scope *s, const char *model, const char *file) {
    bool is_gguf = strstr(file, ".gguf") != NULL;
    if (!is_gguf && !has_format("huggingface")) {
        tap_skip(file, "the huggingface plugin was not built");
        return;
    }
    tn_graph *graph = tn_graph_load(s, language_file(file));
    for (int i = 0; i < 2; i++) {
        tn_tensor *logits = logits_on(s, graph, i ? "reference" : NULL, recorded(s, "tokens"));
        is_near(s, tn_index_select(s, logits, 0, recorded(s, "kept")), recorded(s, model),
                is_gguf ? 4e-3 : 2e-5, file,
                i ? "does so on reference" : "gives the logits of transformers");
    }
}

static void in_pieces(tn_scope *s, tn_plan *plan, tn_tensor *tokens, tn_tensor *whole,
                      const char *name) {
    static const int64_t ends[] = {1, 3, 6, 10, 17, 62, 63, 64, 65, 66, 80};
    session run = session_new(s, plan);
    bool same = true;
    for (int64_t i = 0, first = 0; first < tn_numel(tokens); first = ends[i++]) {
        tn_scope_set_threads(s, (int)(1 + i % 5));
        tn_tensor *logits =
            session_continue(s, &run, tn_slice(s, tokens, 0, first, ends[i], 1), first);
        same &= have_same_bits(s, logits, tn_slice(s, whole, 0, first, ends[i], 1));
    }
    tn_scope_set_threads(s, 2);
    tap_ok(same, "%s gives the same bits in pieces, on 1 to 5 threads", name);
    tap_ok(have_same_bits(s, session_continue(s, &run, tn_slice(s, tokens, 0, 30, 33, 1), 30),
                          tn_slice(s, whole, 0, 30, 33, 1)),
           "and when it goes back to a prefix");
}

/* The second sequence has the tokens, and the first has them backwards. The rows are shuffled. */
static void in_a_batch(tn_scope *s, tn_plan *plan, tn_tensor *tokens, tn_tensor *whole) {
    int64_t count = tn_numel(tokens);
    tn_tensor *order = tn_randperm(s, 2 * count, TN_I64);
    tn_tensor *both = tn_cat(s, (tn_tensor *[]){tn_flip(s, tokens, TN_DIMS(0)), tokens}, 2, 0);
    session run = session_new(s, plan);
    session_feed(s, &run, tn_index_select(s, both, 0, order),
                 tn_remainder(s, order, tn_int(s, count)),
                 tn_floor_divide(s, order, tn_int(s, count)));
    tn_tensor *logits = tn_index_select(s, session_run(s, &run), 0, tn_argsort(s, order, 0, false));
    tap_ok(have_same_bits(s, tn_narrow(s, logits, 0, count, count), whole),
           "and in other pages, shuffled with another sequence");
}

static void is_invariant(tn_scope *s, tn_graph *graph, const char *name) {
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tn_tensor *tokens = recorded(s, "tokens");
    session run = session_new(s, plan);
    tn_tensor *whole = session_continue(s, &run, tokens, 0);
    if (!tap_succeeded(s, "%s runs", name)) return;
    in_pieces(s, plan, tokens, whole, name);
    in_a_batch(s, plan, tokens, whole);
}

static void checks_its_inputs(tn_scope *s) {
    session run =
        session_new(s, tn_plan_new(s, tn_graph_load(s, language_file("llama.gguf")), NULL));
    tn_tensor *one = tn_ones(s, TN_I64, TN_DIMS(1));
    session_continue(s, &run, tn_full(s, 24, TN_I64, TN_DIMS(1)), 0);
    tap_failed(s, TN_ERROR_INDEX, "index 24", "a token past the vocabulary is refused");
    session_continue(s, &run, one, 128);
    tap_failed(s, TN_ERROR_INDEX, "position 128", "so is a position past the page table");
    run.inputs[PAGE_TABLE] = tn_full(s, 4, TN_I64, TN_DIMS(1, 2));
    session_continue(s, &run, one, 0);
    tap_failed(s, TN_ERROR_INDEX, "no page of the cache", "and a page past the cache");
    run.inputs[PAGE_TABLE] = tn_zeros(s, TN_I64, TN_DIMS(1, 1));
    session_continue(s, &run, one, 0);
    run.inputs[LOGIT_ROWS] = tn_zeros(s, TN_I64, TN_DIMS(0));
    run.outputs[0] = tn_empty(s, TN_F32, TN_DIMS(0, 24));
    session_run(s, &run);
    tap_succeeded(s, "a run need give no logits");
}

static int count_steps(const tn_plan *plan, const char *name) {
    int count = 0;
    for (int i = 0; tn_plan_step(plan, i); i++)
        count += strcmp(tn_plan_step(plan, i)->name, name) == 0;
    return count;
}

/* The weights are so large that they give up their memory when packed, the embedding in pieces. */
static void gets_weights_back(tn_scope *s) {
    const char *path = tap_scratch_path("large.gguf");
    const tn_map *written = write_mixed_model(s, path, 512, 8003);
    tn_graph *graph = tn_graph_load(s, path);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    tap_int(count_steps(plan, "packed_embedding"), 1,
            "a tied embedding is read from its packed form");
    tap_int(count_steps(plan, "rms_norm") + count_steps(plan, "add"), 1,
            "norms and sums are fused, but for the norm that f16 and integer weights share");
    session run = session_new(s, plan);
    tn_tensor *tokens = tn_ints(s, (int64_t[]){8002, 0, 7800}, 3);
    tn_tensor *logits = session_continue(s, &run, tokens, 0);
    int found = 0;
    for (int i = 0; i < tn_map_count(written); i++) {
        bool is_there = false;
        for (int j = 0; j < tn_graph_value_count(graph) && !is_there; j++) {
            tn_tensor *constant = tn_graph_value(graph, j)->constant;
            is_there = constant && have_same_bits(s, constant, tn_map_tensor(written, i));
        }
        found += is_there;
    }
    tap_int(found, 20,
            "a graph's weights of every type are unchanged after a plan has packed them");
    /* A last bit can change how an input is rounded, by a part in 127 of its block's largest. */
    is_near(s, logits, logits_on(s, graph, "reference", tokens), 1e-2, "a model of every type",
            "agrees with reference");
}

int main(void) {
    static const char *const files[][2] = {{"llama", "llama"},
                                           {"llama", "llama.gguf"},
                                           {"mistral", "mistral"},
                                           {"qwen2", "qwen2"},
                                           {"qwen2", "qwen2-00001-of-00002.gguf"},
                                           {"qwen3", "qwen3"},
                                           {"qwen3", "qwen3.gguf"},
                                           {"gemma3", "gemma3"},
                                           {"gemma3", "gemma3.gguf"}};
    tn_scope *s = tn_scope_new(NULL);
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        matches_transformers(s, files[i][0], files[i][1]);
    is_invariant(s, tn_graph_load(s, language_file("gemma3.gguf")), "Gemma 3");
    if (has_format("huggingface"))
        is_invariant(s, tn_graph_load(s, language_file("qwen2")), "Qwen2 in f32");
    const char *path = tap_scratch_path("mixed.gguf");
    write_mixed_model(s, path, 256, 38);
    is_invariant(s, tn_graph_load(s, path), "a model of every type");
    checks_its_inputs(s);
    gets_weights_back(s);
    tn_scope_free(s);
    return tap_done();
}
