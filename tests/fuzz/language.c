/* The targets of libtenon-text: tokenizers, as JSON or in GGUF, and chat templates. */
#include <stdio.h>
#include <string.h>

#include <tenon/plugin.h>
#include <tenon/text.h>

#include "tests/fuzz/targets.h"

static const char sample[] = " Hello,  wörld e\u0301\u0323ﬁ\n<s>the 語 12😀 </s><|im_end|>";

static tn_tokenizer *load_tokenizer(tn_scope *s, pb_bytes input) {
    if (input.size < 4 || memcmp(input.data, "GGUF", 4) != 0)
        return tn_tokenizer_load_memory(s, input.data, input.size);
    char path[4096];
    snprintf(path, sizeof path, "%s/vocabulary.gguf", fuzz_scratch);
    fuzz_write(fuzz_scratch, "vocabulary.gguf", input);
    return tn_tokenizer_load(s, path);
}

void fuzz_tokenizer(tn_scope *s, pb_bytes input) {
    tn_tokenizer *t = load_tokenizer(s, input);
    if (!t) return;
    tn_decode_stream *stream = tn_decode_start(s, t, true);
    for (int32_t id = 0; id < tn_tokenizer_describe(t)->token_count && id < 300; id++)
        tn_decode_next(s, stream, id, NULL);
    tn_decode_finish(s, stream, NULL);
    tn_encode_options o = {.size = sizeof o,
                           .offsets = input.size % 2,
                           .plain_text = input.size % 3 == 0,
                           .max_length = 60};
    tn_encoding *e = tn_encode_pair(s, t, sample, sizeof sample, "a", 1, &o);
    if (e) tn_decode(s, t, e->ids, e->count, true, NULL);
    tn_chat_options chat = {.size = sizeof chat, .chat_template = "<s> {{ messages }}"};
    tn_chat_encode(s, t, &(tn_message){"user", sample}, 1, &chat);
}

void fuzz_template(tn_scope *s, pb_bytes input) {
    static const char tokenizer[] = "{\"model\": {\"vocab\": [[\"<s>\", 0]], \"unk_id\": 0}, "
                                    "\"added_tokens\": [{\"content\": \"<s>\"}]}";
    char *source = tn_scope_alloc(s, input.size + 1, 1);
    if (source && input.size) memcpy(source, input.data, input.size);
    tn_chat_options o = {.size = sizeof o,
                         .chat_template = source,
                         .variables =
                             "{\"tool\": {\"name\": \"é\", \"items\": [1, 2.5, null, {}]}}"};
    tn_message messages[] = {{"system", ""}, {"user", sample}, {"assistant", "a"}};
    tn_chat_encode(s, tn_tokenizer_load_memory(s, tokenizer, strlen(tokenizer)), messages, 3, &o);
}
