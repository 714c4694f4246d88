/* From tokens to text. Each decoder takes strings one at a time and hands strings on, holding back
 * only what later ones may change, so that a stream and a whole text are the same work. */
#include "lib/text/tokenizer/tokenizer.h"

typedef struct decoder_state {
    buffer held, output;
    bool has_begun;
    int32_t stripped;
} decoder_state;

struct tn_decode_stream {
    tn_object object;
    tn_scope *holder; /* of the tokenizer */
    const tn_tokenizer *t;
    tn_scope *s; /* of the call in progress */
    bool keep_special;
    bool is_whole;  /* nobody waits for the text, so a run of bytes is judged at its end */
    int fused_from; /* from this decoder on, the strings are parts of one */
    decoder_state states[MOST_STEPS];
    matcher matcher;
    buffer text, spare;
};

static bool feed(tn_decode_stream *d, int index, slice text);

static bool replace_into(tn_decode_stream *d, buffer *out, slice text, const pattern *p,
                         slice with) {
    enum { LONGEST_GROWTH = 1 << 16 };
    size_t done = 0;
    out->count = 0;
    for (search found = {.text = text}; pattern_next(d->s, &d->matcher, p, &found);
         done = found.end) {
        if (out->count > 2 * text.length + LONGEST_GROWTH)
            return FAIL(d->s, TN_ERROR_FORMAT,
                        "the tokenizer's decoder makes the text far too long");
        buffer_append(d->s, out, (slice){text.bytes + done, found.start - done});
        buffer_append(d->s, out, with);
    }
    return buffer_append(d->s, out, slice_from(text, done)) && is_ok(d->s);
}

static bool replace_in(tn_decode_stream *d, buffer *text, slice old, const char *with) {
    if (slice_find(slice_of_buffer(text), old, 0) == NOT_FOUND) return true;
    if (!replace_into(d, &d->spare, slice_of_buffer(text), &(pattern){.string = old},
                      slice_of(with)))
        return false;
    buffer replaced = d->spare;
    d->spare = *text;
    *text = replaced;
    return true;
}

static bool clean_up(tn_decode_stream *d, buffer *text) {
    static const char *const changes[][2] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (!replace_in(d, text, slice_of(changes[i][0]), changes[i][1])) return false;
    return true;
}

/* How many bytes at the start of `text` could be the start of a character. */
static size_t partial_character(slice text) {
    unsigned char first = (unsigned char)text.bytes[0];
    if (first < 0xc2 || first > 0xf4) return 0;
    size_t width = utf8_width(text.bytes[0]), count = 1;
    char trial[4] = {text.bytes[0], '\x80', '\x80', '\x80'};
    for (; count < MIN(width, text.length); count++) {
        trial[count] = text.bytes[count];
        if (utf8_valid_length((slice){trial, width}) < width) break;
    }
    return count;
}

/* Hands on the held bytes, but for the start of a character that may still be completed. What is
 * no character becomes U+FFFD: each byte or, as Unicode advises, each start of a character. */
static bool release_bytes(tn_decode_stream *d, int index, bool is_last, bool each_byte) {
    buffer *held = &d->states[index].held;
    slice rest = slice_of_buffer(held);
    while (rest.length) {
        size_t taken = utf8_valid_length(rest);
        slice text = {rest.bytes, taken};
        if (!taken) {
            size_t partial = partial_character(rest);
            if (partial == rest.length && !is_last) break;
            taken = each_byte || !partial ? 1 : partial;
            text = slice_of(REPLACEMENT_CHARACTER);
        }
        if (!feed(d, index + 1, text)) return false;
        rest = slice_from(rest, taken);
    }
    if (rest.length) memmove(held->at, rest.bytes, rest.length);
    held->count = rest.length;
    return true;
}

/* A token with other characters than those that stand for bytes is taken as it is. */
static bool feed_byte_level(tn_decode_stream *d, int index, slice text) {
    buffer *held = &d->states[index].held;
    size_t before = held->count;
    if (!RESERVE(d->s, held, text.length)) return false;
    for (size_t at = 0; at < text.length;) {
        int32_t byte = byte_level_byte(utf8_next(text.bytes, &at));
        held->at[held->count++] = (char)byte;
        if (byte >= 0) continue;
        held->count = before;
        buffer_append(d->s, held, text);
        break;
    }
    return release_bytes(d, index, false, false);
}

/* In a whole text, one bad byte spoils its whole run, as in the `tokenizers` package. */
static bool end_byte_run(tn_decode_stream *d, int index) {
    buffer *held = &d->states[index].held;
    if (d->is_whole && utf8_valid_length(slice_of_buffer(held)) < held->count)
        memset(held->at, 0xff, held->count);
    return release_bytes(d, index, true, true);
}

static bool feed_byte_fallback(tn_decode_stream *d, int index, slice text) {
    static const char digits[32] = {"0123456789ABCDEF0123456789abcdef"};
    bool is_byte =
        text.length == 6 && slice_starts_with(text, slice_of("<0x")) && text.bytes[5] == '>';
    const char *high = is_byte ? memchr(digits, text.bytes[3], sizeof digits) : NULL;
    const char *low = is_byte ? memchr(digits, text.bytes[4], sizeof digits) : NULL;
    if (!high || !low) return end_byte_run(d, index) && feed(d, index + 1, text);
    char byte = (char)((high - digits) % 16 * 16 + (low - digits) % 16);
    return PUSH(d->s, &d->states[index].held, byte) &&
           (d->is_whole || release_bytes(d, index, false, true));
}

/* `*stripped` counts those that have gone from the start, over the parts of one string. */
static slice strip(const decoder *how, slice text, int32_t *stripped) {
    slice mark = how->pattern.string;
    for (; *stripped < how->start && slice_starts_with(text, mark); ++*stripped)
        text = slice_from(text, mark.length);
    if (text.length) *stripped = how->start;
    for (int32_t i = 0; i < how->stop && slice_ends_with(text, mark); i++)
        text.length -= mark.length;
    return text;
}

/* The decoders that make one string of each. `is_last` is known only to BPE's. */
static bool convert(tn_decode_stream *d, int index, slice text, bool is_last) {
    const decoder *how = &d->t->decoders[index];
    decoder_state *state = &d->states[index];
    buffer *out = &state->output;
    bool is_first = !state->has_begun, ok;
    state->has_begun = true;
    out->count = 0;
    switch (how->kind) {
    case DECODER_STRIP: return feed(d, index + 1, strip(how, text, &(int32_t){0}));
    case DECODER_REPLACE: ok = replace_into(d, out, text, &how->pattern, how->text); break;
    case DECODER_BPE:
        ok = replace_into(d, out, text, &how->pattern, slice_of(is_last ? "" : " "));
        break;
    case DECODER_METASPACE:
        ok = replace_into(d, out, text, &how->pattern,
                          slice_of(is_first && how->drops_first ? "" : " "));
        break;
    case DECODER_CTC:
        ok = replace_into(d, out, text, &(pattern){.string = how->text}, slice_of("")) &&
             (!how->cleanup || (clean_up(d, out) && replace_in(d, out, how->pattern.string, " ")));
        if (ok && !out->count) return true;
        break;
    default: {
        bool joins = !is_first && how->kind == DECODER_WORDPIECE &&
                     slice_starts_with(text, how->pattern.string);
        ok = buffer_append(d->s, out, slice_of(is_first || joins ? "" : " ")) &&
             buffer_append(d->s, out, slice_from(text, joins ? how->pattern.string.length : 0)) &&
             (!how->cleanup || clean_up(d, out));
    }
    }
    return ok && feed(d, index + 1, slice_of_buffer(out));
}

static bool hold(tn_decode_stream *d, int index, slice text) {
    d->states[index].held.count = 0;
    return buffer_append(d->s, &d->states[index].held, text);
}

static bool feed_string(tn_decode_stream *d, int index, slice text) {
    decoder_state *state = &d->states[index];
    slice previous = slice_of_buffer(&state->held);
    switch (d->t->decoders[index].kind) {
    case DECODER_FUSE: return feed(d, index + 1, text);
    case DECODER_BYTE_LEVEL: return feed_byte_level(d, index, text);
    case DECODER_BYTE_FALLBACK: return feed_byte_fallback(d, index, text);
    case DECODER_BPE:
        return (!previous.length || convert(d, index, previous, false)) && hold(d, index, text);
    case DECODER_CTC:
        return slice_equal(previous, text) ||
               (convert(d, index, text, false) && hold(d, index, text));
    default: return convert(d, index, text, false);
    }
}

/* After strings are fused, most decoders can only wait for the whole. */
static bool waits_for_all(const tn_decode_stream *d, int index) {
    const decoder *how = &d->t->decoders[index];
    return index >= d->fused_from && how->kind != DECODER_FUSE &&
           (how->kind != DECODER_STRIP || how->stop);
}

static bool feed(tn_decode_stream *d, int index, slice text) {
    if (index == d->t->decoder_count) return buffer_append(d->s, &d->text, text);
    decoder_state *state = &d->states[index];
    if (waits_for_all(d, index)) return buffer_append(d->s, &state->held, text);
    if (index >= d->fused_from && d->t->decoders[index].kind == DECODER_STRIP)
        return feed(d, index + 1, strip(&d->t->decoders[index], text, &state->stripped));
    return feed_string(d, index, text);
}

static bool flush(tn_decode_stream *d, int index) {
    decoder_state *state = &d->states[index];
    if (waits_for_all(d, index)) {
        buffer all = state->held;
        state->held = (buffer){0};
        bool ok = feed_string(d, index, slice_of_buffer(&all));
        tn_free(all.at);
        if (!ok) return false;
    }
    switch (d->t->decoders[index].kind) {
    case DECODER_BYTE_LEVEL: return release_bytes(d, index, true, false);
    case DECODER_BYTE_FALLBACK: return end_byte_run(d, index);
    case DECODER_BPE: return convert(d, index, slice_of_buffer(&state->held), true);
    default: return true;
    }
}

static bool flush_all(tn_decode_stream *d) {
    bool ok = true;
    for (int i = 0; i < d->t->decoder_count; i++) {
        ok = ok && flush(d, i);
        d->states[i].held.count = 0;
        d->states[i].has_begun = false;
        d->states[i].stripped = 0;
    }
    return ok;
}

static bool feed_token(tn_decode_stream *d, int32_t id) {
    const vocabulary *v = &d->t->vocabulary;
    if (id < 0 || id >= d->t->info.token_count)
        return FAIL(d->s, TN_ERROR_INDEX, "decode: %d is not among the tokenizer's %d tokens", id,
                    d->t->info.token_count);
    const token *t = &v->tokens.at[id];
    return !t->exists || (t->is_special && !d->keep_special) || feed(d, 0, vocabulary_text(v, id));
}

static void finish_stream(void *self) {
    tn_decode_stream *d = self;
    for (int i = 0; i < MOST_STEPS; i++) {
        tn_free(d->states[i].held.at);
        tn_free(d->states[i].output.at);
    }
    matcher_free(&d->matcher);
    tn_free(d->text.at);
    tn_free(d->spare.at);
    tn_scope_free(d->holder);
}

static void start_stream(tn_decode_stream *d, const tn_tokenizer *t, bool keep_special) {
    d->t = t;
    d->keep_special = keep_special;
    while (d->fused_from < t->decoder_count) {
        decoder_kind kind = t->decoders[d->fused_from++].kind;
        if (kind == DECODER_FUSE || kind == DECODER_BYTE_LEVEL) break;
    }
}

char *tn_decode(tn_scope *s, const tn_tokenizer *tokenizer, const int32_t *ids, int64_t count,
                bool keep_special, size_t *length) {
    if (length) *length = 0;
    if (!needs(s, tokenizer, "decode", "the tokenizer") ||
        (count && !needs(s, ids, "decode", "the list of ids")))
        return NULL;
    tn_decode_stream d = {.s = s, .is_whole = true};
    start_stream(&d, tokenizer, keep_special);
    bool ok = count >= 0 || FAIL(s, TN_ERROR_ARGUMENT, "decode: the count is negative");
    for (int64_t i = 0; ok && i < count; i++) ok = feed_token(&d, ids[i]);
    char *text = ok && flush_all(&d) ? scope_copy(s, d.text.at, d.text.count) : NULL;
    if (text && length) *length = d.text.count;
    finish_stream(&d);
    return text;
}

tn_decode_stream *tn_decode_start(tn_scope *s, tn_tokenizer *tokenizer, bool keep_special) {
    if (!needs(s, tokenizer, "decode_start", "the tokenizer")) return NULL;
    tn_decode_stream *d = tn_object_new(s, sizeof *d, finish_stream);
    if (!d || !keep_in(s, &d->holder, tokenizer)) return NULL;
    start_stream(d, tokenizer, keep_special);
    return d;
}

void decode_stream_continue(tn_decode_stream *stream) {
    for (int i = 0; i < stream->t->decoder_count; i++) {
        stream->states[i].has_begun = true;
        stream->states[i].stripped = INT32_MAX;
    }
}

/* Without an id, the text ends. */
static const char *advance(tn_scope *s, tn_decode_stream *d, const int32_t *id, size_t *length) {
    if (length) *length = 0;
    if (!needs(s, d, "decode", "the stream")) return NULL;
    d->s = s;
    d->text.count = 0;
    if (!buffer_append(s, &d->text, slice_of("")) || !(id ? feed_token(d, *id) : flush_all(d)))
        return NULL;
    if (length) *length = d->text.count;
    return d->text.at;
}

const char *tn_decode_next(tn_scope *s, tn_decode_stream *stream, int32_t id, size_t *length) {
    return advance(s, stream, &id, length);
}

const char *tn_decode_finish(tn_scope *s, tn_decode_stream *stream, size_t *length) {
    return advance(s, stream, NULL, length);
}
