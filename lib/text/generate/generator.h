/* A generator, and the two ways in which a model's graph may keep its keys and values. */
#ifndef TENON_LIB_TEXT_GENERATE_GENERATOR_H
#define TENON_LIB_TEXT_GENERATE_GENERATOR_H

#include "lib/text/base.h"

/* The most tokens in one run of the model. */
enum { MOST_ROWS = 256 };

typedef struct sequence {
    id_vector tokens;
    size_t cached; /* the first so many are in the cache */
    size_t taken;  /* and so many more are in the run that is being made */

    id_vector pages; /* paged */

    tn_scope *holder; /* past: of the tensors, one for each input of the graph that is a cache */
    tn_tensor **past;
} sequence;

static inline bool wants_logits(const sequence *q) {
    return q->cached + q->taken == q->tokens.count;
}

typedef struct cache_kind {
    /* Checks the graph, and readies the generator for it. */
    bool (*start)(tn_scope *s, tn_generator *g);

    /* Gives a new sequence up to `count` of another's cached tokens. */
    bool (*share)(tn_scope *s, tn_generator *g, sequence *to, const sequence *from, size_t count);
    void (*release)(tn_generator *g, sequence *q);

    /* Readies a sequence for the tokens that it has yet to run, which may lower `cached`. */
    bool (*reserve)(tn_scope *s, tn_generator *g, sequence *q);

    /* Runs each one's `taken` tokens and calls them cached. Gives f32 [wanted, vocabulary], on
     * `cpu` or on the generator's device, with a row for each that wants_logits. */
    tn_tensor *(*run)(tn_scope *s, tn_generator *g, sequence *const *batch, int count);

    /* Whether sequences share a run's rows. If not, a prompt is cut in the same places in any
     * batch, since the graph's bits may depend on those. */
    bool shares_rows;
} cache_kind;

/* Pages that are written in place, as in tenon's own graphs. */
extern const cache_kind paged_cache;

/* Outputs that become the next run's inputs, as in ONNX. */
extern const cache_kind past_cache;

/* A small input that stays on a device from step to step, and its values on the host. */
typedef struct resident_input {
    tn_tensor *on_device, *on_host; /* both or neither; the generator's holder has them */
} resident_input;

enum { TOKENS, POSITIONS, SEQUENCES, PAGE_TABLE, LOGIT_ROWS, FIRST_CACHE };

struct tn_generator {
    tn_object object;
    tn_scope *holder;
    tn_plan *plan;
    const tn_graph *graph;
    tn_tokenizer *tokenizer;
    const char *device;
    const cache_kind *cache;
    int64_t context_length;
    int64_t vocabulary_size; /* or TN_UNKNOWN */
    id_vector end_ids;
    sequence *sequences;
    int sequence_count;

    /* paged */
    size_t page_size;
    id_vector page_users;
    tn_tensor **caches;
    resident_input resident[FIRST_CACHE];

    /* past */
    int64_t head_size; /* from the configuration, where the graph leaves it open */
    int logits_output;
    struct decoder_input *inputs;
};

/* For a paged cache on a device: an input may have these values in the next run. */
bool keep_resident(tn_scope *s, tn_generator *g, int input, tn_tensor *on_device,
                   tn_tensor *on_host);

/* Makes the generator's sequences those of the requests' prompts, with what they share of the old
 * ones in the cache. */
bool generator_begin(tn_scope *s, tn_generator *g, const tn_request *requests, int count);

/* Draws the token that follows `history` from f32 [vocabulary] on `cpu`, which it may change.
 * `random` is the state of the sequence's random numbers. */
int32_t sample_token(tn_scope *s, tn_tensor *logits, const tn_request *request,
                     const id_vector *history, uint64_t *random);
bool check_sampling(tn_scope *s, const tn_request *request);
bool is_greedy(const tn_request *request);

/* Fails the scope for logits that are not finite, and gives 0. */
int32_t refuse_logits(tn_scope *s);

/* What a request keeps on the device between its tokens. It starts zeroed but for the request. */
typedef struct device_sampler {
    const tn_request *request;
    tn_tensor *numbers; /* the request's */
    tn_tensor *recent;  /* the tokens that are penalised, if any are */
    int64_t drawn;      /* random numbers */
} device_sampler;

/* Draws a token for each row of f32 [count, vocabulary] on the scope's device. Gives them as i64
 * there, and in `ids`. The samplers' tensors belong to `kept`. */
tn_tensor *sample_on_device(tn_scope *s, tn_scope *kept, tn_tensor *logits,
                            device_sampler *const *samplers, int count, int64_t *ids);

#endif
