/* A tokenizer's life: finding its files, and what the files beside a tokenizer.json add. */
#include "lib/text/tokenizer/tokenizer.h"

static void finish_tokenizer(void *self) {
    tn_tokenizer *t = self;
    for (int i = 0; i < t->step_count; i++) pattern_free(&t->steps[i].pattern);
    for (int i = 0; i < t->decoder_count; i++) pattern_free(&t->decoders[i].pattern);
    for (size_t i = 0; i < t->strings.count; i++) tn_free(t->strings.at[i]);
    for (int i = 0; i < 2; i++) {
        tn_free(t->matchers[i].trie.slots);
        tn_free(t->templates[i].at);
    }
    vocabulary_free(&t->vocabulary);
    tn_free(t->model.pairs.slots);
    tn_free(t->model.neighbours);
    tn_free(t->model.is_word);
    tn_free(t->added.at);
    tn_free(t->end_ids.at);
    tn_free(t->strings.at);
}

static tn_tokenizer *new_tokenizer(tn_scope *s) {
    tn_tokenizer *t = tn_object_new(s, sizeof *t, finish_tokenizer);
    if (t) t->info = (tn_tokenizer_info){sizeof t->info, 0, NO_TOKEN, NO_TOKEN, NO_TOKEN, 0, NULL};
    return t;
}

static tn_tokenizer *finish_loading(tn_scope *s, uint64_t mark, tn_tokenizer *t) {
    if (!t) return NULL;
    t->info.token_count = (int32_t)t->vocabulary.tokens.count;
    t->info.chat_template = t->chat_template.bytes;
    return tn_drop_since(s, mark, t);
}

slice tokenizer_keep(tn_scope *s, tn_tokenizer *t, slice text) {
    char *copy = RESERVE(s, &t->strings, 1) ? tn_alloc(s, text.length + 1, 1) : NULL;
    if (!copy) return slice_of("");
    t->strings.at[t->strings.count++] = memcpy(copy, text.bytes, text.length);
    return (slice){copy, text.length};
}

/* A configuration gives a token as its text, or as an object with that in it. */
static void read_token(const tn_tokenizer *t, const json_t *config, const char *key, int32_t *id) {
    json_t *given = json_object_get(config, key);
    slice text = json_slice(json_is_object(given) ? json_object_get(given, "content") : given);
    if (text.length) *id = tn_token_id(t, text.bytes, text.length);
}

/* One template, or a list of them with names. */
static void read_chat_templates(tn_scope *s, tn_tokenizer *t, const json_t *given) {
    if (json_string_length(given)) t->chat_template = tokenizer_keep(s, t, json_slice(given));
    for (size_t i = 0; i < json_array_size(given); i++) {
        slice name = json_text(s, json_array_get(given, i), "name", NULL);
        slice source =
            tokenizer_keep(s, t, json_text(s, json_array_get(given, i), "template", NULL));
        if (slice_is(name, "default")) t->chat_template = source;
        if (slice_is(name, "tool_use")) t->tool_template = source;
    }
}

/* Later files override earlier ones. */
static void read_configuration(tn_scope *s, tn_tokenizer *t, const char *folder) {
    const char *names[] = {"special_tokens_map.json", "tokenizer_config.json",
                           generation_config_name(s, folder)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *path = file_beside(s, folder, names[i]);
        json_t *config = path ? json_file(s, path) : NULL;
        if (!config) continue;
        read_token(t, config, "bos_token", &t->info.bos_id);
        read_token(t, config, "eos_token", &t->info.eos_id);
        read_token(t, config, "pad_token", &t->info.pad_id);
        read_chat_templates(s, t, json_object_get(config, "chat_template"));
        json_end_ids(s, config, &t->end_ids);
        double longest = json_number_value(json_object_get(config, "model_max_length"));
        if (longest >= 1 && longest <= INT32_MAX) t->info.max_length = (int64_t)longest;
        tn_fail_context(s, "%s", path);
    }
    const char *path = file_beside(s, folder, "chat_template.jinja");
    if (path) t->chat_template = tokenizer_keep(s, t, file_text(s, path));
    if (t->info.eos_id != NO_TOKEN) (void)PUSH(s, &t->end_ids, t->info.eos_id);
}

static const char *find_json(tn_scope *s, const char *path) {
    if (slice_ends_with(slice_of(path), slice_of(".json")) || !file_exists(path)) return path;
    if (file_starts_with(path, "{")) return path;
    const char *beside = file_beside(s, path, "tokenizer.json");
    if (!beside) tn_fail(s, TN_ERROR_IO, "%s: there is no tokenizer.json in it or beside it", path);
    return beside;
}

tn_tokenizer *tn_tokenizer_load(tn_scope *s, const char *path) {
    if (!needs(s, path, "tokenizer_load", "the path")) return NULL;
    uint64_t mark = tn_mark(s);
    tn_tokenizer *t = new_tokenizer(s);
    if (!t) return NULL;
    if (file_starts_with(path, "GGUF") || slice_ends_with(slice_of(path), slice_of(".gguf"))) {
        load_gguf(s, t, path);
    } else if ((path = find_json(s, path))) {
        json_t *root = json_file(s, path);
        if (root && !load_json(s, t, root)) tn_fail_context(s, "%s", path);
        if (is_ok(s)) read_configuration(s, t, path_folder(s, path));
    }
    return finish_loading(s, mark, t);
}

tn_tokenizer *tn_tokenizer_load_memory(tn_scope *s, const void *json, size_t bytes) {
    if (!needs(s, json, "tokenizer_load_memory", "the content")) return NULL;
    uint64_t mark = tn_mark(s);
    tn_tokenizer *t = new_tokenizer(s);
    json_t *root = json_parse(s, (slice){json, bytes});
    if (root) load_json(s, t, root);
    return finish_loading(s, mark, t);
}

const tn_tokenizer_info *tn_tokenizer_describe(const tn_tokenizer *tokenizer) {
    return tokenizer ? &tokenizer->info : NULL;
}

const char *tn_token_text(const tn_tokenizer *tokenizer, int32_t id, size_t *length) {
    bool exists = tokenizer && id >= 0 && id < tokenizer->info.token_count &&
                  tokenizer->vocabulary.tokens.at[id].exists;
    slice text = exists ? vocabulary_text(&tokenizer->vocabulary, id) : (slice){NULL, 0};
    if (length) *length = text.length;
    return text.bytes;
}

int32_t tn_token_id(const tn_tokenizer *tokenizer, const char *text, size_t length) {
    if (!tokenizer || !text || !length) return NO_TOKEN;
    slice wanted = {text, length};
    int32_t id = vocabulary_find(&tokenizer->vocabulary, wanted);
    for (size_t i = 0; id == NO_TOKEN && i < tokenizer->added.count; i++)
        if (slice_equal(vocabulary_text(&tokenizer->vocabulary, tokenizer->added.at[i].id), wanted))
            id = tokenizer->added.at[i].id;
    return id;
}
