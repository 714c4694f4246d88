/* The stages of a tokenizer.json round its model, as steps, templates and decoders. */
#include "lib/text/tokenizer/encoder.h"
#include "lib/text/tokenizer/unicode.h"

typedef struct loading {
    tn_scope *s;
    tn_tokenizer *t;
    slice charsmap;
} loading;

/* Reads a stage of the given type; false if it does not know that. */
typedef bool stage_reader(const loading *l, const json_t *stage, slice type);

/* Takes over the step's pattern. */
static void add_step(const loading *l, step new_step) {
    if (l->t->step_count < MOST_STEPS) {
        l->t->steps[l->t->step_count++] = new_step;
        return;
    }
    pattern_free(&new_step.pattern);
    tn_fail(l->s, TN_ERROR_UNSUPPORTED, "there are over %d steps", MOST_STEPS);
}

static void add_map(const loading *l, character_map *map) {
    add_step(l, (step){.kind = STEP_MAP, .map = map});
}

static void add_split(const loading *l, pattern delimiter, split_behavior behavior, bool invert) {
    add_step(
        l,
        (step){.kind = STEP_SPLIT, .pattern = delimiter, .behavior = behavior, .invert = invert});
}

static slice kept_text(const loading *l, const json_t *stage, const char *key,
                       const char *otherwise) {
    return tokenizer_keep(l->s, l->t, json_text(l->s, stage, key, otherwise));
}

static slice kept_character(const loading *l, const json_t *stage, const char *key) {
    slice text = kept_text(l, stage, key, NULL);
    if (utf8_count(text) != 1) tn_fail(l->s, TN_ERROR_FORMAT, "\"%s\" is not one character", key);
    return text;
}

static pattern regex_of(const loading *l, slice source) {
    pattern p = {0};
    pattern_compile(l->s, &p, source);
    return p;
}

static pattern read_pattern(const loading *l, const json_t *stage) {
    json_t *given = json_member(l->s, stage, "pattern", JSON_OBJECT, true);
    if (json_object_get(given, "Regex")) return regex_of(l, json_text(l->s, given, "Regex", NULL));
    return (pattern){.string = kept_text(l, given, "String", NULL)};
}

static slice from_base64(const loading *l, slice text) {
    static const char digits[64] = {
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"};
    char *bytes = tn_scope_alloc(l->s, text.length, 1);
    size_t count = 0;
    uint32_t bits = 0;
    for (size_t i = 0; bytes && i < text.length && text.bytes[i] != '='; i++) {
        const char *digit = memchr(digits, text.bytes[i], sizeof digits);
        if (!digit) tn_fail(l->s, TN_ERROR_FORMAT, "the precompiled charsmap is not base64");
        if (!digit) break;
        bits = bits << 6 | (uint32_t)(digit - digits);
        if (i % 4) bytes[count++] = (char)(bits >> (6 - i % 4 * 2));
    }
    return (slice){bytes ? bytes : "", count};
}

static void read_charsmap(const loading *l, const json_t *stage) {
    slice table = l->charsmap;
    if (!table.length) table = from_base64(l, json_text(l->s, stage, "precompiled_charsmap", ""));
    if (table.length && charsmap_check(l->s, table))
        add_step(l, (step){.kind = STEP_CHARSMAP, .text = tokenizer_keep(l->s, l->t, table)});
}

static void read_bert_normalizer(const loading *l, const json_t *stage) {
    bool lowercase = json_flag(l->s, stage, "lowercase", true);
    if (json_flag(l->s, stage, "clean_text", true)) add_map(l, map_clean);
    if (json_flag(l->s, stage, "handle_chinese_chars", true)) add_map(l, map_space_ideographs);
    if (json_flag(l->s, stage, "strip_accents", lowercase)) {
        add_step(l, (step){.kind = STEP_NORMAL_FORM});
        add_map(l, map_drop_nonspacing_marks);
    }
    if (lowercase) add_map(l, map_lowercase);
}

static bool read_normalizer(const loading *l, const json_t *stage, slice type) {
    if (slice_is(type, "NFC") || slice_is(type, "NFD") || slice_is(type, "NFKC") ||
        slice_is(type, "NFKD"))
        add_step(l, (step){.kind = STEP_NORMAL_FORM,
                           .compatibility = type.bytes[2] == 'K',
                           .compose = type.bytes[type.length - 1] == 'C'});
    else if (slice_is(type, "Lowercase"))
        add_map(l, map_lowercase);
    else if (slice_is(type, "StripAccents"))
        add_map(l, map_drop_marks);
    else if (slice_is(type, "Nmt"))
        add_map(l, map_nmt);
    else if (slice_is(type, "Strip"))
        add_step(l, (step){.kind = STEP_STRIP,
                           .left = json_flag(l->s, stage, "strip_left", true),
                           .right = json_flag(l->s, stage, "strip_right", true)});
    else if (slice_is(type, "Replace"))
        add_step(l, (step){.kind = STEP_REPLACE,
                           .pattern = read_pattern(l, stage),
                           .text = kept_text(l, stage, "content", NULL)});
    else if (slice_is(type, "Prepend"))
        add_step(l, (step){.kind = STEP_PREPEND, .text = kept_text(l, stage, "prepend", NULL)});
    else if (slice_is(type, "ByteLevel"))
        add_step(l, (step){.kind = STEP_BYTE_LEVEL});
    else if (slice_is(type, "BertNormalizer"))
        read_bert_normalizer(l, stage);
    else if (slice_is(type, "Precompiled"))
        read_charsmap(l, stage);
    else
        return false;
    return true;
}

static bool is_space(int32_t c) { return is_white_space(c); }

static bool is_number(int32_t c) {
    return c < 0x80 ? c >= '0' && c <= '9' : is_in_class(c, CLASS_NUMBER);
}

/* Of ASCII, the symbols too. */
static bool is_punctuation(int32_t c) {
    if (c >= 0x80) return is_in_class(c, CLASS_PUNCTUATION);
    return c > ' ' && c < 0x7f && !is_number(c) && !((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static split_behavior read_behavior(const loading *l, const json_t *stage) {
    static const char *const names[] = {"Removed", "Isolated", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};
    slice name = json_text(l->s, stage, "behavior", "Isolated");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (slice_is(name, names[i])) return (split_behavior)i;
    tn_fail(l->s, TN_ERROR_FORMAT, "the behavior \"%.*s\" is unknown", SHOWN(name));
    return SPLIT_ISOLATED;
}

/* "always", "first" or "never". */
static slice read_prepend_scheme(const loading *l, const json_t *stage) {
    bool adds = json_flag(l->s, stage, "add_prefix_space", true);
    slice scheme = adds ? json_text(l->s, stage, "prepend_scheme", "always") : slice_of("never");
    if (!slice_is(scheme, "always") && !slice_is(scheme, "first") && !slice_is(scheme, "never"))
        tn_fail(l->s, TN_ERROR_FORMAT, "the prepend_scheme \"%.*s\" is unknown", SHOWN(scheme));
    return scheme;
}

static void read_metaspace(const loading *l, const json_t *stage) {
    slice mark = kept_character(l, stage, "replacement"), scheme = read_prepend_scheme(l, stage);
    bool only_first = slice_is(scheme, "first");
    l->t->needs_origins |= only_first;
    add_step(l, (step){.kind = STEP_REPLACE, .pattern.string = slice_of(" "), .text = mark});
    if (!slice_is(scheme, "never"))
        add_step(l, (step){.kind = STEP_PREPEND,
                           .text = mark,
                           .unless_there = true,
                           .only_first = only_first});
    if (json_flag(l->s, stage, "split", true))
        add_split(l, (pattern){.string = mark}, SPLIT_MERGED_WITH_NEXT, false);
}

static void read_byte_level(const loading *l, const json_t *stage) {
    static const char words[] =
        "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
    if (json_flag(l->s, stage, "add_prefix_space", true))
        add_step(l, (step){.kind = STEP_PREPEND, .text = slice_of(" "), .unless_there = true});
    if (json_flag(l->s, stage, "use_regex", true))
        add_split(l, regex_of(l, slice_of(words)), SPLIT_ISOLATED, false);
    add_step(l, (step){.kind = STEP_BYTE_LEVEL});
}

static void read_fixed_length(const loading *l, const json_t *stage) {
    char source[32];
    snprintf(source, sizeof source, "(?s).{1,%d}", json_count(l->s, stage, "length", 5));
    add_split(l, regex_of(l, slice_of(source)), SPLIT_ISOLATED, false);
}

static bool read_pre_tokenizer(const loading *l, const json_t *stage, slice type) {
    static const char words[] = "[\\w\\x{200c}\\x{200d}]+|[^\\w\\x{200c}\\x{200d}\\s]+";
    const pattern spaces = {.has_character = is_space}, digits = {.has_character = is_number},
                  punctuation = {.has_character = is_punctuation};
    if (slice_is(type, "ByteLevel")) {
        read_byte_level(l, stage);
    } else if (slice_is(type, "Metaspace")) {
        read_metaspace(l, stage);
    } else if (slice_is(type, "Split")) {
        add_split(l, read_pattern(l, stage), read_behavior(l, stage),
                  json_flag(l->s, stage, "invert", false));
    } else if (slice_is(type, "BertPreTokenizer")) {
        add_split(l, spaces, SPLIT_REMOVED, false);
        add_split(l, punctuation, SPLIT_ISOLATED, false);
    } else if (slice_is(type, "Whitespace")) {
        add_split(l, regex_of(l, slice_of(words)), SPLIT_REMOVED, true);
    } else if (slice_is(type, "WhitespaceSplit")) {
        add_split(l, spaces, SPLIT_REMOVED, false);
    } else if (slice_is(type, "Punctuation")) {
        add_split(l, punctuation, read_behavior(l, stage), false);
    } else if (slice_is(type, "Digits")) {
        bool each = json_flag(l->s, stage, "individual_digits", false);
        add_split(l, digits, each ? SPLIT_ISOLATED : SPLIT_CONTIGUOUS, false);
    } else if (slice_is(type, "CharDelimiterSplit")) {
        add_split(l, (pattern){.string = kept_character(l, stage, "delimiter")}, SPLIT_REMOVED,
                  false);
    } else if (slice_is(type, "FixedLength")) {
        read_fixed_length(l, stage);
    } else {
        return false;
    }
    return true;
}

static bool add_item(const loading *l, token_template *layout, template_item item) {
    enum { MOST_ITEMS = 256 };
    if (layout->count < MOST_ITEMS) return PUSH(l->s, layout, item);
    return FAIL(l->s, TN_ERROR_UNSUPPORTED, "it adds over %d tokens", MOST_ITEMS);
}

static void add_special(const loading *l, token_template *layout, const json_t *id,
                        uint8_t type_id) {
    json_int_t value = json_is_integer(id) ? json_integer_value(id) : -1;
    if (value < 0 || value > INT32_MAX) tn_fail(l->s, TN_ERROR_FORMAT, "a special token has no id");
    add_item(l, layout, (template_item){(int32_t)value, -1, type_id});
}

static uint8_t read_type_id(const loading *l, const json_t *item) {
    int32_t type_id = json_count(l->s, item, "type_id", 0);
    if (type_id > UINT8_MAX) tn_fail(l->s, TN_ERROR_UNSUPPORTED, "a type_id is over 255");
    return (uint8_t)type_id;
}

static void read_template(const loading *l, const json_t *stage, bool is_pair) {
    token_template *layout = &l->t->templates[is_pair];
    json_t *specials = json_member(l->s, stage, "special_tokens", JSON_OBJECT, false);
    json_t *items = json_member(l->s, stage, is_pair ? "pair" : "single", JSON_ARRAY, true);
    layout->count = 0;
    for (size_t i = 0; i < json_array_size(items) && is_ok(l->s); i++) {
        json_t *text = json_member(l->s, json_array_get(items, i), "Sequence", JSON_OBJECT, false);
        json_t *item =
            text ? text
                 : json_member(l->s, json_array_get(items, i), "SpecialToken", JSON_OBJECT, true);
        slice name = json_text(l->s, item, "id", NULL);
        uint8_t type_id = read_type_id(l, item);
        if (text) {
            add_item(l, layout, (template_item){NO_TOKEN, slice_is(name, "B") ? 1 : 0, type_id});
            continue;
        }
        json_t *special = json_member(l->s, specials, name.bytes, JSON_OBJECT, true);
        json_t *ids = json_member(l->s, special, "ids", JSON_ARRAY, true);
        for (size_t j = 0; j < json_array_size(ids); j++)
            add_special(l, layout, json_array_get(ids, j), type_id);
    }
}

/* In `spelling`, c and s are the two special tokens and A and B the texts; | starts type 1. */
static void spell_template(const loading *l, const json_t *stage, bool is_pair,
                           const char *spelling) {
    token_template *layout = &l->t->templates[is_pair];
    layout->count = 0;
    for (uint8_t type_id = 0; *spelling; spelling++) {
        const char *key = *spelling == 'c' ? "cls" : "sep";
        if (*spelling == '|')
            type_id = 1;
        else if (*spelling == 'A' || *spelling == 'B')
            add_item(l, layout, (template_item){NO_TOKEN, (int8_t)(*spelling - 'A'), type_id});
        else
            add_special(l, layout,
                        json_array_get(json_member(l->s, stage, key, JSON_ARRAY, true), 1),
                        type_id);
    }
}

static bool read_post_processor(const loading *l, const json_t *stage, slice type) {
    bool is_roberta = slice_is(type, "RobertaProcessing");
    if (is_roberta || slice_is(type, "ByteLevel")) {
        l->t->trims_offsets = json_flag(l->s, stage, "trim_offsets", true);
        l->t->keeps_prefix_space = json_flag(l->s, stage, "add_prefix_space", true);
    }
    if (is_roberta || slice_is(type, "BertProcessing")) {
        spell_template(l, stage, false, "cAs");
        spell_template(l, stage, true, is_roberta ? "cAssBs" : "cAs|Bs");
    } else if (slice_is(type, "TemplateProcessing")) {
        read_template(l, stage, false);
        read_template(l, stage, true);
    } else {
        return slice_is(type, "ByteLevel");
    }
    return true;
}

static bool read_decoder(const loading *l, const json_t *stage, slice type) {
    static const char *const names[] = {"",          "ByteLevel", "ByteFallback", "Fuse",
                                        "Metaspace", "WordPiece", "BPEDecoder",   "CTC",
                                        "Replace",   "Strip"};
    size_t kind = DECODER_BYTE_LEVEL;
    while (kind < COUNT_OF(names) && !slice_is(type, names[kind])) kind++;
    if (kind == COUNT_OF(names)) return false;
    if (l->t->decoder_count == MOST_STEPS)
        return FAIL(l->s, TN_ERROR_UNSUPPORTED, "there are over %d", MOST_STEPS);
    decoder *d = &l->t->decoders[l->t->decoder_count++];
    d->kind = (decoder_kind)kind;
    d->cleanup = json_flag(l->s, stage, "cleanup", true);
    switch (d->kind) {
    case DECODER_METASPACE:
        d->pattern.string = kept_character(l, stage, "replacement");
        d->drops_first = !slice_is(read_prepend_scheme(l, stage), "never");
        break;
    case DECODER_WORDPIECE: d->pattern.string = kept_text(l, stage, "prefix", "##"); break;
    case DECODER_BPE: d->pattern.string = kept_text(l, stage, "suffix", "</w>"); break;
    case DECODER_CTC:
        d->pattern.string = kept_text(l, stage, "word_delimiter_token", "|");
        d->text = kept_text(l, stage, "pad_token", "<pad>");
        break;
    case DECODER_REPLACE:
        d->pattern = read_pattern(l, stage);
        d->text = kept_text(l, stage, "content", NULL);
        break;
    case DECODER_STRIP:
        d->pattern.string = kept_character(l, stage, "content");
        d->start = json_count(l->s, stage, "start", 0);
        d->stop = json_count(l->s, stage, "stop", 0);
        break;
    default: break;
    }
    return true;
}

/* A Sequence lists others under `list`. */
static void read_nested(const loading *l, const json_t *stage, const char *list,
                        stage_reader *read) {
    slice type = json_text(l->s, stage, "type", NULL);
    if (!is_ok(l->s)) return;
    if (slice_is(type, "Sequence")) {
        json_t *stages = json_member(l->s, stage, list, JSON_ARRAY, true);
        for (size_t i = 0; i < json_array_size(stages); i++)
            read_nested(l, json_array_get(stages, i), list, read);
    } else if (!read(l, stage, type)) {
        tn_fail(l->s, TN_ERROR_UNSUPPORTED, "the type \"%.*s\" is not supported", SHOWN(type));
    } else {
        tn_fail_context(l->s, "%s", type.bytes);
    }
}

static bool read_stage(const loading *l, const json_t *root, const char *key, const char *list,
                       stage_reader *read) {
    json_t *stage = json_member(l->s, root, key, JSON_OBJECT, false);
    if (!stage || !is_ok(l->s)) return false;
    read_nested(l, stage, list, read);
    tn_fail_context(l->s, "%s", key);
    return true;
}

bool load_stages(tn_scope *s, tn_tokenizer *t, const json_t *root, slice charsmap) {
    const loading l = {s, t, charsmap};
    add_step(&l, (step){.kind = STEP_ADDED_TOKENS});
    read_stage(&l, root, "normalizer", "normalizers", read_normalizer);
    t->normalizers_end = t->step_count;
    add_step(&l, (step){.kind = STEP_ADDED_TOKENS, .normalized = true});
    read_stage(&l, root, "pre_tokenizer", "pretokenizers", read_pre_tokenizer);
    spell_template(&l, NULL, false, "A");
    spell_template(&l, NULL, true, "A|B");
    read_stage(&l, root, "post_processor", "processors", read_post_processor);
    if (!read_stage(&l, root, "decoder", "decoders", read_decoder))
        t->decoders[t->decoder_count++].kind = DECODER_JOIN;
    return is_ok(s);
}
