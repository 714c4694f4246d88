/* Tokenizers: what the `tokenizers` and `sentencepiece` packages recorded, and bad input. */
#include "tests/text/common.h"

static tn_tokenizer *load_entry(tn_scope *s, const json_t *entry, const json_t *models) {
    if (text_at(entry, "path")) return tn_tokenizer_load(s, data_path(text_at(entry, "path")));
    json_t *whole = json_copy(json_object_get(entry, "tokenizer"));
    json_object_set(whole, "model", json_object_get(models, text_at(whole, "model")));
    char *text = json_dumps(whole, 0);
    tn_tokenizer *t = tn_tokenizer_load_memory(s, text, strlen(text));
    free(text);
    json_decref(whole);
    return t;
}

static tn_encoding *encode_case(tn_scope *s, const tn_tokenizer *t, const json_t *one,
                                bool offsets) {
    const json_t *given = json_object_get(one, "options"), *texts = json_object_get(one, "texts");
    tn_encode_options o = {
        .size = sizeof o,
        .offsets = offsets,
        .bare = json_is_true(json_object_get(given, "bare")),
        .truncate_left = json_is_true(json_object_get(given, "left")),
        .pad_left = json_is_true(json_object_get(given, "left")),
        .truncation = (tn_truncation)json_integer_value(json_object_get(given, "truncation")),
        .max_length = json_integer_value(json_object_get(given, "max_length")),
        .multiple = json_integer_value(json_object_get(given, "multiple"))};
    const json_t *a = json_array_get(texts, 0), *b = json_array_get(texts, 1);
    if (!b) return tn_encode(s, t, json_string_value(a), json_string_length(a), &o);
    return tn_encode_pair(s, t, json_string_value(a), json_string_length(a), json_string_value(b),
                          json_string_length(b), &o);
}

static bool agrees(const json_t *one, const char *key, const char *got, size_t length) {
    const json_t *expected = json_object_get(one, key);
    if (!expected || (got && length == json_string_length(expected) &&
                      !memcmp(got, json_string_value(expected), length)))
        return true;
    tap_note("%s of \"%s\":", key,
             json_string_value(json_array_get(json_object_get(one, "texts"), 0)));
    tap_note("expected %s", json_string_value(expected));
    tap_note("     got %s", got ? got : "nothing");
    return false;
}

static bool places_agree(tn_scope *s, const json_t *one, const tn_encoding *e) {
    char *offsets = tn_scope_alloc(s, (size_t)e->count + 1, 24),
         *types = tn_scope_alloc(s, (size_t)e->count + 1, 5);
    size_t a = 0, b = 0;
    for (int64_t i = 0; i < e->count; i++) {
        a += (size_t)snprintf(offsets + a, 24, "%s%u:%u", i ? " " : "", e->offsets[i].start,
                              e->offsets[i].end);
        b += (size_t)snprintf(types + b, 5, i ? " %d" : "%d", e->type_ids[i]);
    }
    return agrees(one, "offsets", offsets, a) && agrees(one, "type_ids", types, b);
}

/* Each part must be whole characters, which is to say that it can be encoded. */
static bool stream_agrees(tn_scope *s, tn_tokenizer *t, const json_t *one, const tn_encoding *e) {
    tn_decode_stream *stream = tn_decode_start(s, t, true);
    char all[1024] = "";
    size_t used = 0, length;
    for (int64_t i = 0; i <= e->count; i++) {
        const char *part = i < e->count ? tn_decode_next(s, stream, e->ids[i], &length)
                                        : tn_decode_finish(s, stream, &length);
        if (!tn_encode(s, t, part, length, NULL) || used + length >= sizeof all) return false;
        memcpy(all + used, part, length);
        used += length;
    }
    return agrees(one, "decoded", all, used);
}

static void check_entry(tn_scope *s, const json_t *entry, const json_t *models) {
    const char *name = text_at(entry, "name");
    if (text_at(entry, "path") && !have_format("gguf")) {
        tap_skip(name, "there is no gguf plugin");
        return;
    }
    tn_tokenizer *t = load_entry(s, entry, models);
    bool same = t != NULL;
    size_t i, length;
    json_t *one;
    json_array_foreach(json_object_get(entry, "cases"), i, one) {
        const char *plain = encoding_text(s, encode_case(s, t, one, false));
        tn_encoding *e = encode_case(s, t, one, true);
        const char *ids = encoding_text(s, e),
                   *decoded = e ? tn_decode(s, t, e->ids, e->count, true, &length) : NULL;
        same &= agrees(one, "ids", plain, strlen(plain)) && agrees(one, "ids", ids, strlen(ids)) &&
                e && places_agree(s, one, e) && agrees(one, "decoded", decoded, length) &&
                stream_agrees(s, t, one, e);
    }
    tap_ok(same && i > 0, "%s gives its peer's tokens, offsets and text", name);
    tn_scope_reset(s);
}

#define MODEL "'model': {'type': 'BPE', 'vocab': {'a': 0, 'b': 1, 'ab': 2}, 'merges': ['a b']}"
#define SPLIT(regex)                                                                               \
    "{" MODEL ", 'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '" regex "'}}}"
#define DOUBLE "{'type': 'Replace', 'pattern': {'String': 'a'}, 'content': 'aaaaaaaaaaaaaaaa'}"

static void check_bad_files(tn_scope *s) {
    static const struct {
        const char *json, *words;
        tn_status status;
    } files[] = {
        {"", "cut short", TN_ERROR_FORMAT},
        {"{'model': {'vocab': {'a", "cut short", TN_ERROR_FORMAT},
        {"{'model': nil}", "line 1", TN_ERROR_FORMAT},
        {"version https://git-lfs.github.com/spec/v1", "Git LFS", TN_ERROR_FORMAT},
        {"[]", "not an object", TN_ERROR_FORMAT},
        {"{'bos_token': 'a'}", "no tokenizer.json", TN_ERROR_FORMAT},
        {"{'model': {'type': 'Fancy'}}", "\"Fancy\" is not supported", TN_ERROR_UNSUPPORTED},
        {"{'model': {'vocab': {}}}", "is empty", TN_ERROR_FORMAT},
        {"{'model': {'vocab': {'a': 2000000000}}}", "\"a\" has a bad id", TN_ERROR_FORMAT},
        {"{'model': {'vocab': {'a': 0, 'b': 0}}}", "two tokens", TN_ERROR_FORMAT},
        {"{'model': {'vocab': [['a', 0]], 'unk_id': 1}}", "unk_id", TN_ERROR_FORMAT},
        {"{'model': {'vocab': [['a']]}}", "a string and a score", TN_ERROR_FORMAT},
        {"{'model': {'vocab': {'a': 0}, 'merges': ['a a']}}", "vocabulary lacks", TN_ERROR_FORMAT},
        {"{'model': {'vocab': {'a': 0}, 'merges': [7]}}", "merge 0", TN_ERROR_FORMAT},
        {"{'model': {'vocab': {'a': 0}, 'merges': [], 'dropout': 0.1}}", "dropout",
         TN_ERROR_UNSUPPORTED},
        {"{" MODEL ", 'normalizer': {'type': 'Fancy'}}", "normalizer: the type",
         TN_ERROR_UNSUPPORTED},
        {"{" MODEL ", 'decoder': {'type': 'Strip', 'content': ''}}", "one character",
         TN_ERROR_FORMAT},
        {"{" MODEL ", 'added_tokens': [{'content': 3}]}", "is not a string", TN_ERROR_FORMAT},
        {"{" MODEL
         ", 'normalizer': {'type': 'Precompiled', 'precompiled_charsmap': '/////////////w=='}}",
         "charsmap is damaged", TN_ERROR_FORMAT},
        {SPLIT("(a"), "bad regular expression", TN_ERROR_FORMAT},
        {SPLIT("[a-z&&[^b]]"), "intersects", TN_ERROR_UNSUPPORTED},
        {SPLIT("(a|aa)+[bc]"), "match limit", TN_ERROR_FORMAT},
        {"{" MODEL ", 'normalizer': {'type': 'Sequence', 'normalizers': [" DOUBLE "," DOUBLE
         "," DOUBLE "," DOUBLE "]}}",
         "64 times", TN_ERROR_FORMAT},
        {"{'model': {'vocab': {'b': 0}}}", "no unknown token", TN_ERROR_FORMAT}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        tn_encode(s, tokenizer_of(s, files[i].json), repeated(s, "a", 60), 60, NULL);
        tap_failed(s, files[i].status, files[i].words, "a bad tokenizer's error has: %s",
                   files[i].words);
    }
}

static void check_bad_calls(tn_scope *s) {
    static const char *const not_utf8[] = {"ab\n\xe9t", "ab\n\xe2\x82", "ab\n\xed\xa0\x80",
                                           "ab\n\xc0\x80"};
    tn_tokenizer *t =
        tokenizer_of(s, "\xef\xbb\xbf{" MODEL ", 'post_processor': {'type': 'BertProcessing', "
                        "'cls': ['a', 0], 'sep': ['b', 1]}}");
    tap_succeeded(s, "a byte-order mark may come before the JSON");
    for (size_t i = 0; i < COUNT_OF(not_utf8); i++) {
        tn_encode(s, t, not_utf8[i], strlen(not_utf8[i]), NULL);
        tap_failed(s, TN_ERROR_FORMAT, "line 2, at offset 3",
                   "bad UTF-8 (%zu) is refused with its place", i);
    }
    tn_encode(s, t, "ab", 2, &(tn_encode_options){sizeof(tn_encode_options), .max_length = 1});
    tap_failed(s, TN_ERROR_ARGUMENT, "no room", "truncation never drops special tokens");
    tn_decode(s, t, (int32_t[]){3}, 1, true, NULL);
    tap_failed(s, TN_ERROR_INDEX, "3 tokens", "an id past the vocabulary is not decoded");
    tn_encode(s, NULL, "a", 1, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "tokenizer is NULL", "a missing tokenizer is an error");
    tn_tokenizer_load(s, tap_scratch_path(""));
    tap_failed(s, TN_ERROR_IO, "no tokenizer.json", "so is a folder without one");
    tn_scope_cancel(s);
    tn_encode(s, t, "a", 1, NULL);
    tap_failed(s, TN_ERROR_CANCELLED, "", "a cancelled scope encodes nothing");
}

/* Unigram has its special tokens as pieces too, and NFKC makes one of wide characters. */
static void check_plain_text(tn_scope *s) {
    tn_scope *owner = tn_scope_new(s);
    tn_tokenizer *t =
        tn_keep(s, tokenizer_of(owner, "{'model': {'unk_id': 0, 'vocab': [['?', 0], ['<s>', 0], "
                                       "['<', -1], ['s', -1], ['>', -1]]},"
                                       " 'added_tokens': [{'content': '<s>', 'special': true}], "
                                       "'normalizer': {'type': 'NFKC'}}"));
    tn_scope_free(owner);
    const char text[] = "<s>＜s＞";
    tn_encode_options plain = {.size = sizeof plain, .plain_text = true};
    tap_text(encoding_text(s, tn_encode(s, t, text, strlen(text), NULL)), "1 1",
             "a tokenizer that another scope keeps finds special tokens in a text");
    tap_text(encoding_text(s, tn_encode(s, t, text, strlen(text), &plain)), "2 3 4 2 3 4",
             "as plain text, not even the model makes one");
    tap_text(tn_decode(s, t, (int32_t[]){1, 3}, 2, false, NULL), "s",
             "decoding can leave them out");
    tap_ok(tn_token_id(t, "<s>", 3) == 1 && tn_token_id(t, "x", 1) == -1 &&
               !tn_token_text(t, 5, NULL) && strcmp(tn_token_text(t, 2, NULL), "<") == 0,
           "tokens are found by text and by id");
}

/* Of E2 82 AC, the euro sign. A bad start of a character is one U+FFFD, as Unicode advises. */
static void check_broken_characters(tn_scope *s) {
    tn_tokenizer *t = tokenizer_of(
        s,
        "{'model': {'vocab': {'â': 0, 'Ĥ': 1, '¬': 2, 'x': 3}}, 'decoder': {'type': 'ByteLevel'}}");
    tn_decode_stream *stream = tn_decode_start(s, t, false);
    static const struct {
        int32_t id;
        const char *text;
    } steps[] = {{0, ""}, {1, ""},        {2, "€"},      {0, ""},
                 {1, ""}, {3, "\ufffdx"}, {2, "\ufffd"}, {0, ""}};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        tap_text(tn_decode_next(s, stream, steps[i].id, NULL), steps[i].text,
                 "a stream gives whole characters at once (%zu)", i);
    tap_text(tn_decode_finish(s, stream, NULL), "\ufffd", "and marks one that never ends");
}

static tn_graph *encoder_graph(tn_scope *s, int64_t length) {
    tn_scope *r = tn_record(s);
    tn_output(r, "y", tn_input(r, "input_ids", TN_I32, TN_DIMS(TN_UNKNOWN, length), 0));
    return tn_graph_finish(s, r);
}

static void check_batches(tn_scope *s) {
    tn_tokenizer *t = tokenizer_of(
        s,
        "{" MODEL
        ", 'padding': {'pad_id': 1, 'strategy': {'Fixed': 9}}, 'truncation': {'max_length': 1}}");
    const char *texts[] = {"aab", "a"}, *pairs[] = {"ab", ""};
    tn_map *all = tn_encode_batch(s, t, texts, pairs, 2, NULL, NULL);
    tap_tensor(s, tn_map_get(s, all, "input_ids"), TN_DIMS(2, 3), VALUES(0, 2, 2, 0, 1, 1), 0,
               "a batch is padded to its longest, whatever the file stores");
    tap_tensor(s, tn_map_get(s, all, "attention_mask"), TN_DIMS(2, 3), VALUES(1, 1, 1, 1, 0, 0), 0,
               "its mask hides the padding");
    tap_tensor(s, tn_map_get(s, all, "token_type_ids"), TN_DIMS(2, 3), VALUES(0, 0, 1, 0, 0, 0), 0,
               "its types tell a pair apart");
    tn_encode_options left = {.size = sizeof left, .pad_left = true};
    all = tn_encode_batch(s, t, texts, NULL, 2, encoder_graph(s, 3), &left);
    tap_tensor(s, tn_map_tensor(all, 0), TN_DIMS(2, 3), VALUES(1, 0, 2, 1, 1, 0), 0,
               "for a graph it has that graph's length");
    tap_ok(tn_map_count(all) == 1 && tn_dtype_of(tn_map_tensor(all, 0)) == TN_I32,
           "and only its inputs, in their dtypes");
    tn_encode_batch(s, t, texts, NULL, 2, encoder_graph(s, 1), NULL);
    tap_failed(s, TN_ERROR_SHAPE, "text 1: it has 2 tokens",
               "a text that the model cannot take is not cut in silence");
}

/* Anything quadratic would take many minutes here. */
static void check_long_runs(tn_scope *s) {
    static const char *const runs[] = {"the", " ", "\n ", "\u0301\u0323", "<|im_"};
    tn_tokenizer *t = tn_tokenizer_load(s, data_path("model"));
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const char *text = repeated(s, runs[i], 100000);
        size_t length = 0;
        tn_encoding *e = tn_encode(s, t, text, strlen(text), NULL);
        if (e) tn_decode(s, t, e->ids, e->count, true, &length);
        tap_int((int64_t)length, (int64_t)strlen(text), "a long run (%zu) comes back whole", i);
    }
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);

    /* Jansson takes no NUL in a key, so that one is put in afterwards. */
    json_t *recorded = json_load_file(data_path("tokenizers.json"), JSON_ALLOW_NUL, NULL), *entry;
    json_t *models = json_object_get(recorded, "models");
    json_t *words = json_object_get(json_object_get(models, "words"), "vocab");
    json_object_setn_new(words, "", 1, json_integer(2));
    size_t i;
    json_array_foreach(json_object_get(recorded, "tokenizers"), i, entry) {
        check_entry(s, entry, models);
    }
    tap_ok(i > 0, "the recorded tokenizers are there");
    json_decref(recorded);

    check_bad_files(s);
    check_bad_calls(s);
    check_plain_text(s);
    check_broken_characters(s);
    check_batches(s);
    check_long_runs(s);
    tn_scope_free(s);
    return tap_done();
}
