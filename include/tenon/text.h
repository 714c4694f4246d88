/* libtenon-text: tokenizers, chat templates and generation. Link with `pkg-config tenon-text`.
 *
 * Text is UTF-8, and anything else is an error. It comes with its length in bytes, and may hold
 * NUL; text that a call gives also ends with one. The scope owns all that a call gives. Options
 * may be NULL, and a zero in them means the default. */
#ifndef TENON_TEXT_H
#define TENON_TEXT_H

#include <tenon/tenon.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* A tokenizer never changes, and any number of threads may use it at a time. */
typedef struct tn_tokenizer tn_tokenizer;

/* `path` is a tokenizer.json, a GGUF file, a folder with a tokenizer.json, or a model's file in
 * such a folder or in one just below it. The chat template and the end tokens come from the files
 * beside a tokenizer.json. Fails on a damaged file, and names any stage that it does not know. */
TN_API tn_tokenizer *tn_tokenizer_load(tn_scope *s, const char *path);

/* The same from the content of a tokenizer.json, of which it keeps nothing. */
TN_API tn_tokenizer *tn_tokenizer_load_memory(tn_scope *s, const void *json, size_t bytes);

typedef struct tn_tokenizer_info {
    size_t size;
    int32_t token_count;            /* one more than the highest id */
    int32_t bos_id, eos_id, pad_id; /* -1 where the files name none */
    int64_t max_length;             /* the most tokens that its model takes; 0 if unknown */
    const char *chat_template;      /* or NULL */
} tn_tokenizer_info;

/* These three borrow from the tokenizer. They give NULL or -1 for NULL, and for an unknown token. A
 * token's text is as the vocabulary spells it, such as "##ing"; `length` may be NULL. */
TN_API const tn_tokenizer_info *tn_tokenizer_describe(const tn_tokenizer *tokenizer);
TN_API const char *tn_token_text(const tn_tokenizer *tokenizer, int32_t id, size_t *length);
TN_API int32_t tn_token_id(const tn_tokenizer *tokenizer, const char *text, size_t length);

typedef enum tn_truncation {
    TN_TRUNCATE_LONGEST = 0, /* of a pair, the longer text loses tokens first */
    TN_TRUNCATE_FIRST = 1,   /* only that text loses any; it is an error if none would be left */
    TN_TRUNCATE_SECOND = 2
} tn_truncation;

/* Nothing is truncated or padded unless it is asked for here, whatever the file stores. */
typedef struct tn_encode_options {
    size_t size;
    bool bare;       /* adds no special tokens, such as [CLS] and [SEP] */
    bool plain_text; /* "</s>" in the text is spelt out, and never becomes that special token */
    bool offsets;    /* fills in tn_encoding's `offsets` */
    bool truncate_left;
    bool pad_left;
    tn_truncation truncation;
    int64_t max_length; /* truncates to so many tokens, the special ones included */
    int64_t min_length; /* pads to so many */
    int64_t multiple;   /* and on to a multiple of this */
} tn_encode_options;

/* The bytes [start, end) of a text. They are whole characters. */
typedef struct tn_span {
    uint32_t start, end;
} tn_span;

/* Each array has `count` entries. */
typedef struct tn_encoding {
    size_t size;
    int64_t count;
    const int32_t *ids;
    const uint8_t *type_ids;
    const int8_t *sources;  /* 0 or 1: of that text; -1: an added special token; -2: padding */
    const tn_span *offsets; /* NULL unless asked for; empty where the source is negative */
} tn_encoding;

/* The tokens of a text of under 2 GiB, or of a pair such as a question and a passage. Fails if
 * `max_length` leaves no room for the special tokens. */
TN_API tn_encoding *tn_encode(tn_scope *s, const tn_tokenizer *tokenizer, const char *text,
                              size_t length, const tn_encode_options *options);
TN_API tn_encoding *tn_encode_pair(tn_scope *s, const tn_tokenizer *tokenizer, const char *first,
                                   size_t first_length, const char *second, size_t second_length,
                                   const tn_encode_options *options);

/* The inputs of an encoder for `count` C strings, each paired with one of `pairs` unless that is
 * NULL: "input_ids", "attention_mask" and "token_type_ids", new i64 [count, length] on `cpu`,
 * padded to the longest. With a `graph`, only those that it takes, in its dtypes and padded to its
 * length if it fixes one: ready for tn_plan_run_map. Fails on a text that is longer than the model
 * takes. */
TN_API tn_map *tn_encode_batch(tn_scope *s, const tn_tokenizer *tokenizer, const char *const *texts,
                               const char *const *pairs, int count, const tn_graph *graph,
                               const tn_encode_options *options);

/* The text of some tokens. Bytes that make no character become U+FFFD. `length`, unless NULL, gets
 * the text's. Fails on an id that is out of range. */
TN_API char *tn_decode(tn_scope *s, const tn_tokenizer *tokenizer, const int32_t *ids,
                       int64_t count, bool keep_special, size_t *length);

/* The same, a token at a time and for one thread at a time. Each call gives the text that has
 * become certain, in whole characters: perhaps "", and borrowed until the next call.
 * tn_decode_finish gives the rest, and starts a new text. */
typedef struct tn_decode_stream tn_decode_stream;
TN_API tn_decode_stream *tn_decode_start(tn_scope *s, tn_tokenizer *tokenizer, bool keep_special);
TN_API const char *tn_decode_next(tn_scope *s, tn_decode_stream *stream, int32_t id,
                                  size_t *length);
TN_API const char *tn_decode_finish(tn_scope *s, tn_decode_stream *stream, size_t *length);

/* Chat. This struct never grows, so lists of it are plain arrays. */
typedef struct tn_message {
    const char *role; /* "system", "user", "assistant" */
    const char *content;
} tn_message;

typedef struct tn_chat_options {
    size_t size;
    const char *chat_template; /* Jinja, in place of the tokenizer's */
    const char *variables; /* a JSON object of more for the template, such as "tools". It may give
                              "messages" too, in any form, if the call gives none */
    bool closed;           /* does not open the assistant's next turn */
} tn_chat_options;

/* A conversation as the model expects it: as tokens, or as text to look at. Only tn_chat_encode
 * knows which of the text came from messages and variables, and makes no special token of that.
 * They fail without a template, and on one that is damaged, raises an error or passes its limits.
 */
TN_API tn_encoding *tn_chat_encode(tn_scope *s, const tn_tokenizer *tokenizer,
                                   const tn_message *messages, int count,
                                   const tn_chat_options *options);
TN_API char *tn_chat_render(tn_scope *s, const tn_tokenizer *tokenizer, const tn_message *messages,
                            int count, const tn_chat_options *options);

/* A language model with the key-value cache of its latest call, from which the next call takes any
 * prefix that it shares. One thread at a time uses a generator; several may share a plan. */
typedef struct tn_generator tn_generator;

typedef struct tn_generator_options {
    size_t size;
    int64_t context_length; /* the most tokens in a sequence, if that is less than the model's */
    const char *model_path; /* for tn_generator_new: an ONNX model's sizes and end tokens are in the
                               configuration files beside it */

    /* For tn_generator_load. */
    const char *tokenizer_path; /* in place of the model's own; "" for none */
    const tn_attr *load_options;
    int32_t load_option_count;
    const tn_plan_options *plan_options;
} tn_generator_options;

/* Loads and plans a GGUF file, a Hugging Face folder, or a decoder in ONNX or its folder, with its
 * tokenizer. Fails as tn_graph_load, tn_tokenizer_load and tn_generator_new do. */
TN_API tn_generator *tn_generator_load(tn_scope *s, const char *path,
                                       const tn_generator_options *options);

/* The same from a plan that was made for the scope's device. It holds on to the plan and the
 * tokenizer; without one, it makes ids and no text. Fails if the plan is no language model. */
TN_API tn_generator *tn_generator_new(tn_scope *s, tn_plan *plan, tn_tokenizer *tokenizer,
                                      const tn_generator_options *options);

/* Borrowed from the generator, or NULL. */
TN_API tn_tokenizer *tn_generator_tokenizer(const tn_generator *generator);

/* Empties the cache, and keeps its memory. NULL is allowed. */
TN_API void tn_generator_reset(tn_generator *generator);

/* The logits of the token that follows `ids`: a new f32 vector on `cpu`. Fails as tn_generate. */
TN_API tn_tensor *tn_generator_logits(tn_scope *s, tn_generator *generator, const int32_t *ids,
                                      int64_t count);

/* The penalty comes first, then the temperature, top-k, top-p and min-p, as in transformers. */
typedef struct tn_request {
    size_t size;
    const int32_t *prompt;
    int64_t prompt_length;
    int64_t max_tokens; /* 0: until an end token, a stop string or a full context */
    double temperature; /* 0 is greedy */
    int64_t top_k;
    double top_p;
    double min_p;
    double repetition_penalty; /* above 1, makes the tokens so far less likely */
    int64_t repetition_window; /* only so many of the latest */
    uint64_t seed;
    const char *const *stops; /* strings that end the text, and are left out of it */
    int32_t stop_count;
    bool ignore_end;   /* goes on past end tokens */
    bool keep_special; /* special tokens appear in the text */
    bool is_reply;     /* the text stands alone, so no space joins it to the prompt */

    /* Called on the calling thread, after each token, with the whole characters that are certain to
     * be in the text: perhaps none, and with no NUL after them. False stops this sequence. */
    bool (*on_text)(void *context, const char *text, size_t length);

    /* Called as a long prompt is read, with the share that is done. */
    void (*on_progress)(void *context, double share);
    void *context;
} tn_request;

typedef enum tn_finish {
    TN_FINISH_END_TOKEN = 1,
    TN_FINISH_STOP_STRING = 2,
    TN_FINISH_MAX_TOKENS = 3,
    TN_FINISH_CONTEXT_FULL = 4,
    TN_FINISH_CALLBACK = 5
} tn_finish;

typedef struct tn_completion {
    size_t size;
    const int32_t *ids; /* the new tokens, without the end token */
    int64_t count;
    const char *text;
    size_t length;
    tn_finish finish;
    int64_t reused; /* the prompt's tokens that came from the cache */
} tn_completion;

/* Continues a prompt. Fails on one that is empty, longer than the context or has an unknown id, and
 * on logits that are NaN. After that, or tn_scope_cancel, the generator can be used again. */
TN_API tn_completion *tn_generate(tn_scope *s, tn_generator *generator, const tn_request *request);

/* Several at once, each with the tokens that it would get alone. On failure all are NULL. */
TN_API tn_status tn_generate_batch(tn_scope *s, tn_generator *generator,
                                   const tn_request *const *requests, int count,
                                   tn_completion **completions);

TN_END_DECLS
#endif

#endif
