/* The vocabulary of a GGUF file. The file only names its stages, which are given here as a
 * tokenizer.json would have them. */
#include "lib/text/tokenizer/tokenizer.h"

#define KEY(name) "tokenizer.ggml." name
#define SPACE_MARK "\xe2\x96\x81"

enum { TYPE_UNKNOWN = 2, TYPE_CONTROL = 3, TYPE_USER_DEFINED = 4, TYPE_UNUSED = 5 };

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define SPACES "|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define GPT2_WORDS                                                                                 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define LLAMA3_WORDS(letter, number)                                                               \
    CONTRACTION "|[^\\r\\n\\p{L}\\p{N}]?[" letter "]+|" number "| ?[^\\s" letter                   \
                "\\p{N}]+[\\r\\n]*" SPACES
#define UPPER "[^\\r\\n\\p{L}\\p{N}]?[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS(ending, number)                                                                \
    UPPER "*" LOWER "+" ending "|" UPPER "+" LOWER "*" ending "|" number                           \
          "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*" SPACES

/* How a byte-level vocabulary cuts its text, by the names that `pre` may have. */
typedef struct word_rule {
    const char *names; /* each between spaces */
    const char *patterns[5];
    bool ignore_merges, add_bos;
    bool nfc; /* as the model's own tokenizer has it */
} word_rule;

static const word_rule word_rules[] = {
    {.names = " gpt-2 phi-2 jais gigachat mellum exaone4 trillion granite-docling roberta-bpe ",
     .patterns = {GPT2_WORDS}},
    {.names = " olmo mpt modern-bert ", .patterns = {GPT2_WORDS}, .nfc = true},
    {.names = " smollm starcoder refact codeshell exaone minerva-7b ",
     .patterns = {"\\p{N}", GPT2_WORDS}},
    {.names = " command-r ", .patterns = {"\\p{N}", GPT2_WORDS}, .nfc = true},
    {.names = " llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 ",
     .patterns = {LLAMA3_WORDS("\\p{L}", "\\p{N}{1,3}")},
     .ignore_merges = true,
     .add_bos = true},
    {.names = " glm4 ", .patterns = {LLAMA3_WORDS("\\p{L}", "\\p{N}{1,3}")}, .ignore_merges = true},
    {.names = " dbrx smaug-bpe chatglm-bpe ", .patterns = {LLAMA3_WORDS("\\p{L}", "\\p{N}{1,3}")}},
    {.names = " qwen2 deepseek-r1-qwen ",
     .patterns = {LLAMA3_WORDS("\\p{L}", "\\p{N}")},
     .nfc = true},
    {.names = " stablelm2 hunyuan megrez ", .patterns = {LLAMA3_WORDS("\\p{L}", "\\p{N}")}},
    {.names = " qwen35 ", .patterns = {LLAMA3_WORDS("\\p{L}\\p{M}", "\\p{N}")}},
    {.names = " tekken pixtral ",
     .patterns = {CASED_WORDS("", "\\p{N}")},
     .ignore_merges = true,
     .add_bos = true},
    {.names = " gpt-4o llama4 ", .patterns = {CASED_WORDS(CONTRACTION "?", "\\p{N}{1,3}")}},
    {.names = " falcon ", .patterns = {"[\\p{P}$+<=>^~|`]+", GPT2_WORDS, "[0-9]{3}"}},
    {.names = " default ", .patterns = {"[\\p{P}$+<=>^~|]+", GPT2_WORDS, "\\p{N}+", "[0-9]{3}"}},
    {.names = " deepseek-coder ",
     .patterns = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+",
                  "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+", "\\p{N}"}},
    {.names = " deepseek-v3 ",
     .patterns = {"\\p{N}{1,3}", "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+",
                  "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
                  "| ?[\\p{P}\\p{S}]+[\\r\\n]*" SPACES}}};

typedef struct gguf {
    tn_scope *s;
    tn_tokenizer *t;
    tn_map *keys;
    json_t *stages;
    bool add_bos, add_eos; /* unless the file says otherwise */
} gguf;

/* An array of strings. */
typedef struct string_list {
    slice all;
    const int64_t *ends;
    int32_t count;
} string_list;

static tn_tensor *key_tensor(const gguf *g, const char *key) {
    return tn_map_tensor(g->keys, tn_map_find(g->keys, key));
}

/* "" if there is none. */
static slice key_text(const gguf *g, const char *key) {
    tn_tensor *value = key_tensor(g, key);
    if (!tn_numel(value)) return slice_of("");
    if (tn_dtype_bits(tn_dtype_of(value)) == 8 && tn_ndim(value) == 1)
        return (slice){tn_data_ptr(value), (size_t)tn_numel(value)};
    tn_fail(g->s, TN_ERROR_FORMAT, "%s is not a string", key);
    return slice_of("");
}

/* `count` numbers, which are zeros if there is no such key. */
static void *key_numbers(const gguf *g, const char *key, tn_dtype dtype, int64_t count) {
    tn_tensor *value = key_tensor(g, key);
    size_t bytes = (size_t)count * (size_t)tn_dtype_bits(dtype) / 8;
    if (value && tn_numel(value) != count)
        tn_fail(g->s, TN_ERROR_FORMAT, "%s has %" PRId64 " values, not %" PRId64, key,
                tn_numel(value), count);
    void *numbers = tn_scope_alloc(g->s, bytes, 1);
    if (value && numbers) tn_convert(numbers, dtype, tn_data_ptr(value), tn_dtype_of(value), count);
    return numbers;
}

static int64_t key_number(const gguf *g, const char *key, int64_t otherwise) {
    int64_t *number = key_tensor(g, key) ? key_numbers(g, key, TN_I64, 1) : NULL;
    return number ? *number : otherwise;
}

/* Converters write an id out of range for a token that the model lacks. */
static int32_t key_id(const gguf *g, const char *key, int32_t otherwise) {
    int64_t id = key_number(g, key, otherwise);
    return id >= 0 && (size_t)id < g->t->vocabulary.tokens.count ? (int32_t)id : NO_TOKEN;
}

static string_list key_strings(const gguf *g, const char *key) {
    char name[64];
    snprintf(name, sizeof name, "%s.ends", key);
    tn_tensor *ends = key_tensor(g, name);
    if (!ends || tn_numel(ends) > INT32_MAX)
        tn_fail(g->s, TN_ERROR_FORMAT, "%s is missing, or is no list of strings", key);
    string_list list = {key_text(g, key), key_numbers(g, name, TN_I64, tn_numel(ends)),
                        (int32_t)tn_numel(ends)};
    for (int32_t i = 0; list.ends && i < list.count; i++)
        if (list.ends[i] < (i ? list.ends[i - 1] : 0) || (size_t)list.ends[i] > list.all.length)
            tn_fail(g->s, TN_ERROR_FORMAT, "%s is damaged", key);
    return is_ok(g->s) ? list : (string_list){0};
}

static slice string_at(const string_list *list, int32_t i) {
    return slice_from((slice){list->all.bytes, (size_t)list->ends[i]},
                      i ? (size_t)list->ends[i - 1] : 0);
}

static bool is_added(int32_t type) { return type >= TYPE_UNKNOWN && type <= TYPE_USER_DEFINED; }

/* For WordPiece the file marks a word's first token, and not its later ones. */
static slice with_prefix(tn_scope *s, slice text, buffer *room) {
    if (slice_starts_with(text, slice_of(SPACE_MARK))) return slice_from(text, strlen(SPACE_MARK));
    room->count = 0;
    buffer_append(s, room, slice_of("##"));
    buffer_append(s, room, text);
    return slice_of_buffer(room);
}

/* Gives their types. */
static const int32_t *read_tokens(const gguf *g) {
    string_list tokens = key_strings(g, KEY("tokens"));
    const float *scores = key_numbers(g, KEY("scores"), TN_F32, tokens.count);
    const int32_t *types = key_numbers(g, KEY("token_type"), TN_I32, tokens.count);
    buffer room = {0};
    for (int32_t id = 0; id < tokens.count && is_ok(g->s); id++) {
        slice text = string_at(&tokens, id);
        if (g->t->model.kind == MODEL_WORDPIECE && !is_added(types[id]))
            text = with_prefix(g->s, text, &room);
        bool is_filler = types[id] == TYPE_UNUSED && slice_starts_with(text, slice_of("[PAD"));
        vocabulary_set(g->s, &g->t->vocabulary, id, is_filler ? slice_of("") : text,
                       is_filler ? 0 : scores[id]);
    }
    tn_free(room.at);
    return is_ok(g->s) && vocabulary_index(g->s, &g->t->vocabulary) ? types : NULL;
}

static void read_merges(const gguf *g) {
    string_list merges = key_strings(g, KEY("merges"));
    bool ok = pair_reserve(g->s, &g->t->model.pairs, (size_t)merges.count);
    for (int32_t i = 0; ok && i < merges.count; i++)
        ok = model_add_merge_text(g->s, g->t, string_at(&merges, i), (uint32_t)i);
}

enum { NORMALIZER, PRE_TOKENIZER, DECODER };

static void add_stage(const gguf *g, int part, json_t *stage) {
    static const char *const keys[][2] = {
        {"normalizer", "normalizers"}, {"pre_tokenizer", "pretokenizers"}, {"decoder", "decoders"}};
    if (!json_object_get(g->stages, keys[part][0]))
        json_object_set_new(g->stages, keys[part][0],
                            json_pack("{ss s[]}", "type", "Sequence", keys[part][1]));
    json_t *list = json_object_get(json_object_get(g->stages, keys[part][0]), keys[part][1]);
    if (json_array_append_new(list, stage))
        tn_fail(g->s, TN_ERROR_MEMORY, "out of memory for JSON");
}

static void add_plain(const gguf *g, int part, const char *type) {
    add_stage(g, part, json_pack("{ss}", "type", type));
}

static void add_replace(const gguf *g, int part, const char *kind, const char *old,
                        const char *with) {
    add_stage(g, part,
              json_pack("{ss s{ss} ss}", "type", "Replace", "pattern", kind, old, "content", with));
}

static void choose_byte_level(gguf *g) {
    slice name = key_text(g, KEY("pre"));
    char spaced[100];
    snprintf(spaced, sizeof spaced, " %.*s ", SHOWN(name));
    const word_rule *rule = word_rules, *end = word_rules + COUNT_OF(word_rules);
    while (rule < end && !strstr(rule->names, spaced)) rule++;
    if (rule == end) {
        tn_fail(g->s, TN_ERROR_UNSUPPORTED,
                "the pre-tokenizer \"%.*s\" (" KEY(
                    "pre") ") is not known; use the model's tokenizer.json",
                SHOWN(name));
        return;
    }
    g->t->model.ignore_merges = rule->ignore_merges;
    g->add_bos = rule->add_bos;
    if (rule->nfc) add_plain(g, NORMALIZER, "NFC");
    for (size_t i = 0; i < COUNT_OF(rule->patterns) && rule->patterns[i]; i++)
        add_stage(g, PRE_TOKENIZER,
                  json_pack("{ss s{ss}}", "type", "Split", "pattern", "Regex", rule->patterns[i]));
    add_stage(g, PRE_TOKENIZER,
              json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space", false, "use_regex",
                        false));
    add_plain(g, DECODER, "ByteLevel");
}

static void choose_sentencepiece(gguf *g, model_kind kind) {
    bool add_space = key_number(g, KEY("add_space_prefix"), kind != MODEL_BPE);
    g->t->model.kind = kind;
    g->t->model.byte_fallback = g->t->model.fuse_unknown = true;
    g->add_bos = kind != MODEL_UNIGRAM;
    g->add_eos = kind == MODEL_UNIGRAM;
    add_plain(g, NORMALIZER, "Precompiled");
    if (key_number(g, KEY("remove_extra_whitespaces"), false)) {
        add_replace(g, NORMALIZER, "Regex", " {2,}", " ");
        add_replace(g, NORMALIZER, "Regex", "\\A | \\z", "");
    }
    if (add_space)
        add_stage(g, NORMALIZER, json_pack("{ss ss}", "type", "Prepend", "prepend", " "));
    add_replace(g, NORMALIZER, "String", " ", SPACE_MARK);
    add_replace(g, DECODER, "String", SPACE_MARK, " ");
    add_plain(g, DECODER, "ByteFallback");
    add_plain(g, DECODER, "Fuse");
    add_stage(g, DECODER,
              json_pack("{ss ss si}", "type", "Strip", "content", " ", "start", add_space));
}

static void choose_wordpiece(gguf *g) {
    bool lowercase = key_number(g, KEY("normalizer.lowercase"), true);
    bool strip_accents = key_number(g, KEY("normalizer.strip_accents"), lowercase);
    g->t->model = (model){.kind = MODEL_WORDPIECE, .prefix = slice_of("##"), .longest_word = 100};
    g->add_bos = g->add_eos = true;
    add_stage(g, NORMALIZER,
              json_pack("{ss sb sb}", "type", "BertNormalizer", "lowercase", lowercase,
                        "strip_accents", strip_accents));
    add_plain(g, PRE_TOKENIZER, "BertPreTokenizer");
    add_plain(g, DECODER, "WordPiece");
}

static void choose_stages(gguf *g) {
    slice name = key_text(g, KEY("model"));
    if (slice_is(name, "gpt2"))
        choose_byte_level(g);
    else if (slice_is(name, "llama"))
        choose_sentencepiece(g, MODEL_SCORED_BPE);
    else if (slice_is(name, "gemma4"))
        choose_sentencepiece(g, MODEL_BPE);
    else if (slice_is(name, "t5"))
        choose_sentencepiece(g, MODEL_UNIGRAM);
    else if (slice_is(name, "bert"))
        choose_wordpiece(g);
    else if (!name.length || slice_is(name, "none") || slice_is(name, "no_vocab"))
        tn_fail(g->s, TN_ERROR_FORMAT, "it holds no tokenizer");
    else
        tn_fail(g->s, TN_ERROR_UNSUPPORTED, "its kind of tokenizer, \"%.*s\", is not supported",
                SHOWN(name));
}

static void read_special_ids(const gguf *g) {
    tn_tokenizer *t = g->t;
    bool is_bert = t->model.kind == MODEL_WORDPIECE, is_llama = t->model.kind == MODEL_SCORED_BPE;
    t->model.unknown_id = t->model.byte_fallback || is_bert
                              ? key_id(g, KEY("unknown_token_id"), is_llama ? 0 : NO_TOKEN)
                              : NO_TOKEN;
    t->info.bos_id =
        key_id(g, KEY("bos_token_id"), key_id(g, KEY("cls_token_id"), is_llama ? 1 : NO_TOKEN));
    t->info.eos_id = key_id(g, KEY("eos_token_id"),
                            key_id(g, KEY("seperator_token_id"), is_llama ? 2 : NO_TOKEN));
    t->info.pad_id = key_id(g, KEY("padding_token_id"), NO_TOKEN);
}

/* bos A eos, and for a pair B eos after that. */
static void read_templates(const gguf *g) {
    tn_tokenizer *t = g->t;
    bool add_bos = key_number(g, KEY("add_bos_token"), g->add_bos) && t->info.bos_id != NO_TOKEN;
    bool add_eos = key_number(g, KEY("add_eos_token"), g->add_eos) && t->info.eos_id != NO_TOKEN;
    for (int8_t last = 0; last < 2; last++) {
        token_template *layout = &t->templates[last];
        layout->count = 0;
        if (add_bos && !PUSH(g->s, layout, (template_item){t->info.bos_id, -1, 0})) return;
        for (int8_t text = 0; text <= last; text++)
            if (!PUSH(g->s, layout, (template_item){NO_TOKEN, text, (uint8_t)text}) ||
                (add_eos &&
                 !PUSH(g->s, layout, (template_item){t->info.eos_id, -1, (uint8_t)text})))
                return;
    }
}

/* One end id is seldom enough, and files often name only that. An end token in brackets is
 * special, whatever its type. */
static void read_end_ids(const gguf *g) {
    static const char *const names[] = {"<|eot_id|>",    "<|eom_id|>",    "<|im_end|>",
                                        "<end_of_turn>", "<|endoftext|>", "<|end_of_text|>",
                                        "<turn|>",       "<|return|>",    "<|end|>"};
    tn_tokenizer *t = g->t;
    int32_t ids[COUNT_OF(names) + 3] = {t->info.eos_id, key_id(g, KEY("eot_token_id"), NO_TOKEN),
                                        key_id(g, KEY("eom_token_id"), NO_TOKEN)};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        ids[3 + i] = vocabulary_find(&t->vocabulary, slice_of(names[i]));

    /* A model that has <|return|> writes <|end|> in the middle of a reply. */
    size_t count = COUNT_OF(ids) - (ids[COUNT_OF(ids) - 2] != NO_TOKEN);
    for (size_t i = 0; i < count; i++) {
        if (ids[i] == NO_TOKEN || !PUSH(g->s, &t->end_ids, ids[i])) continue;
        slice text = vocabulary_text(&t->vocabulary, ids[i]);
        if (text.length > 2 && text.bytes[0] == '<')
            added_token_add(g->s, t, (added_token){.id = ids[i]}, true);
    }
}

static void read_chat(const gguf *g) {
    slice usual = key_text(g, "tokenizer.chat_template");
    slice for_tools = key_text(g, "tokenizer.chat_template.tool_use");
    if (usual.length) g->t->chat_template = tokenizer_keep(g->s, g->t, usual);
    g->t->tool_template = tokenizer_keep(g->s, g->t, for_tools);
    char key[128];
    snprintf(key, sizeof key, "%.*s.context_length", SHOWN(key_text(g, "general.architecture")));
    g->t->info.max_length = MAX(key_number(g, key, 0), 0);
}

/* On the host, whatever the scope's device. */
static tn_map *load_keys(tn_scope *s, const char *path) {
    tn_attr options[] = {tn_attr_string("format", "gguf"), tn_attr_int("metadata", 1),
                         tn_attr_int("map", 1)};
    tn_scope *host = tn_scope_new(s);
    tn_scope_set_device(host, "cpu");
    tn_map *keys = tn_load_map(host, path, options, COUNT_OF(options));
    keys = pass_error(s, host) ? tn_keep(s, keys) : NULL;
    tn_scope_free(host);
    return keys;
}

bool load_gguf(tn_scope *s, tn_tokenizer *t, const char *path) {
    gguf g = {s, t, load_keys(s, path), json_parse(s, slice_of("{}")), false, false};
    if (!is_ok(s)) return false;
    choose_stages(&g);
    const int32_t *types = is_ok(s) ? read_tokens(&g) : NULL;
    if (types && t->model.kind == MODEL_BPE) read_merges(&g);
    if (is_ok(s) && model_prepare(s, t) &&
        load_stages(s, t, g.stages, key_text(&g, KEY("precompiled_charsmap")))) {
        read_special_ids(&g);
        read_templates(&g);
        read_end_ids(&g);
        read_chat(&g);
    }
    for (int32_t id = 0; is_ok(s) && (size_t)id < t->vocabulary.tokens.count; id++)
        if (is_added(types[id]))
            added_token_add(s, t, (added_token){.id = id}, types[id] != TYPE_USER_DEFINED);
    return tn_fail_context(s, "%s", path) == TN_OK;
}
