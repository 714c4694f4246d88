/* A tokenizer.json: its model and its added tokens. */
#include "lib/text/tokenizer/tokenizer.h"

/* Ids may have gaps, but a small file must not ask for a huge table. */
enum { WIDEST_GAPS = 1 << 18 };

static bool read_vocabulary(tn_scope *s, vocabulary *v, json_t *tokens) {
    const char *key;
    size_t length;
    json_t *value;
    json_object_keylen_foreach(tokens, key, length, value) {
        slice text = {key, length};
        json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
        if (id < 0 || (size_t)id > json_object_size(tokens) + WIDEST_GAPS)
            return FAIL(s, TN_ERROR_FORMAT, "the token \"%.*s\" has a bad id", SHOWN(text));
        if ((size_t)id < v->tokens.count && v->tokens.at[id].exists)
            return FAIL(s, TN_ERROR_FORMAT, "two tokens have the id %d", (int)id);
        if (!vocabulary_set(s, v, (int32_t)id, text, 0)) return false;
    }
    for (size_t id = 0; id < json_array_size(tokens); id++) {
        json_t *pair = json_array_get(tokens, id);
        json_t *text = json_array_get(pair, 0), *score = json_array_get(pair, 1);
        if (!json_is_string(text) || !json_is_number(score))
            return FAIL(s, TN_ERROR_FORMAT, "token %zu is not a string and a score", id);
        if (!vocabulary_set(s, v, (int32_t)id, json_slice(text), json_number_value(score)))
            return false;
    }
    return is_ok(s) && vocabulary_index(s, v);
}

static bool read_merges(tn_scope *s, tn_tokenizer *t, const json_t *merges) {
    bool ok = pair_reserve(s, &t->model.pairs, json_array_size(merges));
    for (uint32_t rank = 0; ok && rank < json_array_size(merges); rank++) {
        json_t *merge = json_array_get(merges, rank);
        if (json_array_size(merge) == 2)
            ok = model_add_merge(s, t, json_slice(json_array_get(merge, 0)),
                                 json_slice(json_array_get(merge, 1)), rank);
        else if (!slice_starts_with(json_slice(merge), slice_of("#version")))
            ok = model_add_merge_text(s, t, json_slice(merge), rank);
    }
    return ok;
}

/* Old files do not say. */
static slice model_type(tn_scope *s, const json_t *given) {
    if (json_is_array(json_object_get(given, "vocab")))
        return json_text(s, given, "type", "Unigram");
    return json_text(s, given, "type", json_object_get(given, "merges") ? "BPE" : "WordPiece");
}

static bool read_model(tn_scope *s, tn_tokenizer *t, const json_t *given) {
    static const char *const names[] = {[MODEL_BPE] = "BPE",
                                        [MODEL_WORDPIECE] = "WordPiece",
                                        [MODEL_UNIGRAM] = "Unigram",
                                        [MODEL_WORD_LEVEL] = "WordLevel"};
    model *m = &t->model;
    slice type = model_type(s, given);
    size_t kind = 0;
    while (kind < COUNT_OF(names) && !(names[kind] && slice_is(type, names[kind]))) kind++;
    if (kind == COUNT_OF(names))
        return FAIL(s, TN_ERROR_UNSUPPORTED, "the type \"%.*s\" is not supported", SHOWN(type));
    if (json_number_value(json_object_get(given, "dropout")) > 0)
        return FAIL(s, TN_ERROR_UNSUPPORTED, "\"dropout\" is not supported");
    m->kind = (model_kind)kind;
    json_type listing = kind == MODEL_UNIGRAM ? JSON_ARRAY : JSON_OBJECT;
    if (!read_vocabulary(s, &t->vocabulary, json_member(s, given, "vocab", listing, true)))
        return false;

    const char *prefix = kind == MODEL_WORDPIECE ? "##" : "";
    m->prefix = tokenizer_keep(s, t, json_text(s, given, "continuing_subword_prefix", prefix));
    m->suffix = tokenizer_keep(s, t, json_text(s, given, "end_of_word_suffix", ""));
    m->fuse_unknown = json_flag(s, given, "fuse_unk", false);
    m->byte_fallback = json_flag(s, given, "byte_fallback", false);
    m->ignore_merges = json_flag(s, given, "ignore_merges", false);
    m->longest_word = json_count(s, given, "max_input_chars_per_word", 100);
    json_t *unknown = json_member(s, given, "unk_token", JSON_STRING, false);
    m->unknown_id = unknown ? vocabulary_find(&t->vocabulary, json_slice(unknown))
                            : json_count(s, given, "unk_id", NO_TOKEN);
    if (m->unknown_id >= (int32_t)t->vocabulary.tokens.count)
        return FAIL(s, TN_ERROR_FORMAT, "\"unk_id\" is not in the vocabulary");
    if (kind == MODEL_BPE) read_merges(s, t, json_member(s, given, "merges", JSON_ARRAY, true));
    return is_ok(s) && model_prepare(s, t);
}

/* As in the `tokenizers` package, one that the model lacks takes the next id, whatever it says. */
static bool read_added_token(tn_scope *s, tn_tokenizer *t, const json_t *given, json_t *new_ids) {
    slice text = json_text(s, given, "content", NULL);
    bool is_special = json_flag(s, given, "special", false);
    added_token added = {.id = vocabulary_find(&t->vocabulary, text),
                         .normalized = json_flag(s, given, "normalized", !is_special),
                         .lstrip = json_flag(s, given, "lstrip", false),
                         .rstrip = json_flag(s, given, "rstrip", false),
                         .single_word = json_flag(s, given, "single_word", false)};
    if (!is_ok(s) || !text.length) return is_ok(s);
    json_t *earlier = json_object_getn(new_ids, text.bytes, text.length);
    if (earlier) added.id = (int32_t)json_integer_value(earlier);
    if (added.id == NO_TOKEN) {
        added.id = (int32_t)t->vocabulary.tokens.count;
        if (json_object_setn_new_nocheck(new_ids, text.bytes, text.length, json_integer(added.id)))
            return FAIL(s, TN_ERROR_MEMORY, "out of memory for JSON");
        if (!vocabulary_set(s, &t->vocabulary, added.id, text, 0)) return false;
    }
    return added_token_add(s, t, added, is_special);
}

bool load_json(tn_scope *s, tn_tokenizer *t, const json_t *root) {
    json_t *given = json_object_get(root, "model");
    if (!json_is_object(given))
        return FAIL(s, TN_ERROR_FORMAT, "it is no tokenizer.json: it has no \"model\"");
    read_model(s, t, given);
    if (tn_fail_context(s, "model") != TN_OK || !load_stages(s, t, root, slice_of("")))
        return false;

    json_t *padding = json_member(s, root, "padding", JSON_OBJECT, false);
    t->info.pad_id = json_count(s, padding, "pad_id", NO_TOKEN);
    t->pad_type_id = (uint8_t)json_count(s, padding, "pad_type_id", 0);
    json_t *added = json_member(s, root, "added_tokens", JSON_ARRAY, false);
    json_t *new_ids = json_parse(s, slice_of("{}"));
    for (size_t i = 0; i < json_array_size(added) && is_ok(s); i++)
        if (!read_added_token(s, t, json_array_get(added, i), new_ids))
            tn_fail_context(s, "added token %zu", i);
    return is_ok(s);
}
