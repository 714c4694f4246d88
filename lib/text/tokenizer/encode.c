/* The encoding calls: truncation, special tokens and padding round the tokens of one or two texts.
 */
#include "lib/text/tokenizer/encoder.h"

enum { ADDED = -1, PADDING = -2 };

/* A text's tokens among the encoder's. */
typedef struct token_range {
    size_t start, count;
} token_range;

static size_t special_count(const token_template *layout, const tn_encode_options *o) {
    size_t count = 0;
    for (size_t i = 0; !o->bare && i < layout->count; i++) count += layout->at[i].source == ADDED;
    return count;
}

static bool truncate_texts(tn_scope *s, token_range texts[2], size_t specials,
                           const tn_encode_options *o) {
    size_t kept[2] = {texts[0].count, texts[1].count};
    if (!o->max_length || kept[0] + kept[1] + specials <= (size_t)o->max_length) return true;
    if ((size_t)o->max_length < specials)
        return FAIL(s, TN_ERROR_ARGUMENT,
                    "a max_length of %" PRId64 " has no room for %zu special tokens", o->max_length,
                    specials);
    size_t room = (size_t)o->max_length - specials;
    if (o->truncation == TN_TRUNCATE_LONGEST) {
        int shorter = kept[0] > kept[1];
        kept[shorter] = MIN(kept[shorter], room / 2);
        kept[!shorter] = room - kept[shorter];
    } else {
        int cut = o->truncation == TN_TRUNCATE_SECOND;
        if (kept[!cut] >= room)
            return FAIL(s, TN_ERROR_ARGUMENT,
                        "a max_length of %" PRId64 " leaves nothing of the %s text", o->max_length,
                        cut ? "second" : "first");
        kept[cut] = room - kept[!cut];
    }
    for (int i = 0; i < 2; i++) {
        if (o->truncate_left) texts[i].start += texts[i].count - kept[i];
        texts[i].count = kept[i];
    }
    return true;
}

static size_t padded_length(size_t count, const tn_encode_options *o) {
    size_t multiple = o->multiple ? (size_t)o->multiple : 1;
    return (MAX(count, (size_t)o->min_length) + multiple - 1) / multiple * multiple;
}

/* The mask hides it, so any id serves where the tokenizer names none. */
static int32_t pad_id_of(const tn_tokenizer *t) { return MAX(t->info.pad_id, 0); }

/* In one block, so that tn_drop takes it all. */
static tn_encoding *lay_out(const encoder *e, const token_template *layout,
                            const token_range texts[2], const tn_encode_options *o) {
    size_t used = special_count(layout, o);
    for (size_t i = 0; i < layout->count; i++)
        if (layout->at[i].source != ADDED) used += texts[layout->at[i].source].count;
    size_t count = padded_length(used, o), span_count = o->offsets ? count : 0;
    tn_encoding *result = tn_scope_alloc(
        e->s, sizeof *result + span_count * sizeof(tn_span) + count * (sizeof(int32_t) + 2), 1);
    if (!result) return NULL;
    tn_span *offsets = (tn_span *)(result + 1);
    int32_t *ids = (int32_t *)(offsets + span_count);
    uint8_t *type_ids = (uint8_t *)(ids + count);
    int8_t *sources = (int8_t *)(type_ids + count);
    *result = (tn_encoding){sizeof *result, (int64_t)count, ids,
                            type_ids,       sources,        o->offsets ? offsets : NULL};

    for (size_t i = 0, at = o->pad_left ? 0 : used; i < count - used; i++, at++) {
        ids[at] = pad_id_of(e->t);
        type_ids[at] = e->t->pad_type_id;
        sources[at] = PADDING;
    }
    size_t at = o->pad_left ? count - used : 0;
    for (const template_item *item = layout->at; item < layout->at + layout->count; item++) {
        token_range range =
            item->source == ADDED ? (token_range){0, !o->bare} : texts[item->source];
        for (size_t i = range.start; i < range.start + range.count; i++, at++) {
            ids[at] = item->source == ADDED ? item->id : e->ids.at[i];
            type_ids[at] = item->type_id;
            sources[at] = item->source;
            if (o->offsets && item->source != ADDED) offsets[at] = e->offsets.at[i];
        }
    }
    return result;
}

static tn_encoding *encode_texts(tn_scope *s, const tn_tokenizer *t, const slice *texts, int count,
                                 const chat_text *chat, const tn_encode_options *o) {
    encoder e = {
        .s = s, .t = t, .keeps_offsets = o->offsets, .plain_text = o->plain_text, .chat = chat};
    token_range ranges[2] = {{0}};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        ranges[i].start = e.ids.count;
        ok = encoder_run(&e, texts[i], i ? "the second text" : "the text");
        ranges[i].count = e.ids.count - ranges[i].start;
    }
    const token_template *layout = &t->templates[count - 1];
    ok = ok && truncate_texts(s, ranges, special_count(layout, o), o);
    tn_encoding *result = ok ? lay_out(&e, layout, ranges, o) : NULL;
    encoder_free(&e);
    return result;
}

static bool read_encode_options(tn_scope *s, const tn_tokenizer *t, tn_encode_options *o,
                                const tn_encode_options *given) {
    if (!needs(s, t, "encode", "the tokenizer") ||
        !read_options(s, o, sizeof *o, given, "tn_encode_options"))
        return false;
    if (MIN(o->max_length, MIN(o->min_length, o->multiple)) < 0 ||
        MAX(o->min_length, o->multiple) > INT32_MAX)
        return FAIL(s, TN_ERROR_ARGUMENT, "encode: a length in the options is out of range");
    return (unsigned)o->truncation <= TN_TRUNCATE_SECOND ||
           FAIL(s, TN_ERROR_ARGUMENT, "encode: the truncation is no tn_truncation");
}

static tn_encoding *encode_given(tn_scope *s, const tn_tokenizer *t, const slice *texts, int count,
                                 const tn_encode_options *options) {
    tn_encode_options o;
    if (!read_encode_options(s, t, &o, options)) return NULL;
    for (int i = 0; i < count; i++)
        if (!needs(s, texts[i].bytes, "encode", "the text")) return NULL;
    return encode_texts(s, t, texts, count, NULL, &o);
}

tn_encoding *tn_encode(tn_scope *s, const tn_tokenizer *tokenizer, const char *text, size_t length,
                       const tn_encode_options *options) {
    return encode_given(s, tokenizer, &(slice){text, length}, 1, options);
}

tn_encoding *tn_encode_pair(tn_scope *s, const tn_tokenizer *tokenizer, const char *first,
                            size_t first_length, const char *second, size_t second_length,
                            const tn_encode_options *options) {
    slice texts[] = {{first, first_length}, {second, second_length}};
    return encode_given(s, tokenizer, texts, 2, options);
}

/* A template writes its own special tokens. */
tn_encoding *encode_chat(tn_scope *s, const tn_tokenizer *t, const chat_text *chat) {
    return encode_texts(s, t, &chat->text, 1, chat, &(tn_encode_options){.bare = true});
}

enum { INPUT_IDS, ATTENTION_MASK, TOKEN_TYPE_IDS, POSITION_IDS, INPUT_KINDS };
static const char *const input_names[INPUT_KINDS] = {"input_ids", "attention_mask",
                                                     "token_type_ids", "position_ids"};

static const tn_value *graph_input(const tn_graph *graph, int kind) {
    for (int i = 0; i < tn_graph_input_count(graph); i++)
        if (strcmp(tn_graph_input(graph, i)->name, input_names[kind]) == 0)
            return tn_graph_input(graph, i);
    return NULL;
}

static tn_tensor *batch_input(tn_scope *s, const tn_tokenizer *t, int kind, tn_encoding **rows,
                              int count, int64_t length, bool pad_left) {
    tn_tensor *input = tn_empty_host(s, TN_I64, TN_DIMS(count, length));
    int64_t *out = tn_data(s, input, TN_I64);
    const int64_t padding[INPUT_KINDS] = {pad_id_of(t), 0, t->pad_type_id, 0};
    for (int r = 0; out && r < count; r++) {
        const tn_encoding *row = rows[r];
        int64_t first = pad_left ? row->count - length : 0;
        for (int64_t i = first; i < first + length; i++) {
            if (i < 0 || i >= row->count)
                *out++ = padding[kind];
            else
                *out++ = (const int64_t[]){row->ids[i], 1, row->type_ids[i], i}[kind];
        }
    }
    return input;
}

/* The length of the longest row, none of which may pass `limit`, unless that is 0. */
static int64_t encode_rows(tn_scope *s, const tn_tokenizer *t, const char *const *texts,
                           const char *const *pairs, int count, int64_t limit, tn_encode_options o,
                           tn_encoding **rows) {
    int64_t longest = 0;
    o.min_length = o.multiple = 0;
    o.offsets = false;
    for (int i = 0; i < count && is_ok(s); i++) {
        if (needs(s, texts[i], "encode_batch", "it") &&
            (!pairs || needs(s, pairs[i], "encode_batch", "its pair"))) {
            slice both[] = {slice_of(texts[i]), slice_of(pairs ? pairs[i] : "")};
            rows[i] = encode_texts(s, t, both, pairs ? 2 : 1, NULL, &o);
        }
        if (rows[i] && limit && rows[i]->count > limit)
            tn_fail(s, TN_ERROR_SHAPE,
                    "it has %" PRId64 " tokens, and the model takes at most %" PRId64
                    "; a maximum length would truncate it",
                    rows[i]->count, limit);
        if (tn_fail_context(s, "text %d", i + 1) == TN_OK) longest = MAX(longest, rows[i]->count);
    }
    return longest;
}

tn_map *tn_encode_batch(tn_scope *s, const tn_tokenizer *tokenizer, const char *const *texts,
                        const char *const *pairs, int count, const tn_graph *graph,
                        const tn_encode_options *options) {
    tn_encode_options o;
    if (!read_encode_options(s, tokenizer, &o, options) ||
        !needs(s, texts, "encode_batch", "the list of texts"))
        return NULL;
    const tn_value *ids = graph_input(graph, INPUT_IDS);
    if (count < 0) tn_fail(s, TN_ERROR_ARGUMENT, "encode_batch: the count is negative");
    if (graph && !ids)
        tn_fail(s, TN_ERROR_ARGUMENT, "the model has no input \"input_ids\" for text");
    int64_t fixed = ids && ids->shape.rank == 2 ? MAX(ids->shape.size[1], 0) : 0;
    int64_t limit = fixed || !graph ? fixed : tokenizer->info.max_length;

    uint64_t mark = tn_mark(s);
    tn_encoding **rows = tn_scope_alloc(s, (size_t)count, sizeof *rows);
    int64_t longest = encode_rows(s, tokenizer, texts, pairs, count, limit, o, rows);
    int64_t length = fixed ? fixed : (int64_t)padded_length((size_t)longest, &o);
    tn_map *inputs = tn_map_new(s);
    for (int kind = 0; kind < INPUT_KINDS && is_ok(s); kind++) {
        const tn_value *wanted = graph_input(graph, kind);
        if (graph ? !wanted : kind == POSITION_IDS) continue;
        tn_tensor *input = batch_input(s, tokenizer, kind, rows, count, length, o.pad_left);
        tn_map_set(s, inputs, input_names[kind],
                   tn_to(s, input, wanted ? wanted->dtype : TN_I64, NULL));
    }
    return tn_drop_since(s, mark, inputs);
}
