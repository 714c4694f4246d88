/* Each allocation of libtenon-text fails in turn. */
#include "tests/survival/trial.h"
#include "tests/text/toy.h"

static tn_tensor *as_tensor(tn_scope *s, const int32_t *ids, int64_t count) {
    return tn_from_data(s, ids, TN_I32, TN_DIMS(count));
}

static tn_tensor *chat(tn_scope *s, const void *path) {
    tn_tokenizer *t = tn_tokenizer_load(s, data_path(path));
    tn_encoding *e = tn_chat_encode(s, t, &(tn_message){"user", "Cafe\u0301 <s>"}, 1, NULL);
    return e ? as_tensor(s, e->ids, e->count) : NULL;
}

static tn_tensor *round_trip(tn_scope *s, const void *path) {
    const char *text = "Größere  ﬁ 語, there";
    tn_tokenizer *t = tn_tokenizer_load(s, data_path(path));
    tn_encoding *e = tn_encode(s, t, text, strlen(text),
                               &(tn_encode_options){sizeof(tn_encode_options), .offsets = true});
    text = e ? tn_decode(s, t, e->ids, e->count, false, NULL) : NULL;
    return tn_map_get(s, tn_encode_batch(s, t, &text, &text, 1, NULL, NULL), "input_ids");
}

/* Twice, so that the second finds a cache. */
static tn_tensor *generate(tn_scope *s, const void *graph) {
    tn_tokenizer *t = tokenizer_of(s, "{'model': {'vocab': {'a': 0, '\\u0000': 1}}}");
    tn_generator *g = tn_generator_new(s, tn_plan_new(s, (tn_graph *)graph, NULL), t, NULL);
    tn_request r = {.size = sizeof r,
                    .prompt = (int32_t[]){0, 1},
                    .prompt_length = 2,
                    .max_tokens = 2,
                    .temperature = 1,
                    .top_p = .9,
                    .repetition_penalty = 2};
    tn_generator_logits(s, g, r.prompt, 1);
    tn_completion *c = tn_generate(s, g, &r);
    return c ? as_tensor(s, c->ids, c->count) : NULL;
}

int main(void) {
    static const char *const files[] = {"llama.gguf", "t5.gguf", "bert.gguf"};
    survives(HAZARD_MEMORY, chat, "model",
             "a tokenizer.json and its chat survive failing allocations");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (have_format("gguf"))
            survives(HAZARD_MEMORY, round_trip, files[i], "so does the vocabulary of %s", files[i]);
        else
            tap_skip(files[i], "there is no gguf plugin");
    }
    tn_scope *s = tn_scope_new(NULL);
    survives(HAZARD_MEMORY, generate, toy_decoder(s, tn_eye(s, 3, 3, TN_F32)),
             "so does generation with past outputs");
    survives(HAZARD_MEMORY, generate, tn_graph_load(s, data_path("model")), "and with pages");
    tn_attr buffers = tn_attr_int("generate", 1);
    survives(HAZARD_MEMORY, generate,
             tn_graph_load_with(s, data_path("int4/model.onnx"), &buffers, 1), "and with buffers");
    tn_scope_free(s);
    return tap_done();
}
