/* Generation: sampling against its definition, stops, the cache, batches, and transformers' text.
 */
#include <math.h>

#include "tests/text/toy.h"

#define REQUEST(...) (&(tn_request){.size = sizeof(tn_request), __VA_ARGS__})

static const char *completion_text(tn_scope *s, const tn_completion *c) {
    return c ? ids_text(s, c->ids, c->count) : tn_scope_message(s);
}

static tn_plan *toy_plan(tn_scope *s, tn_tensor *table) {
    return tn_plan_new(s, toy_decoder(s, table), NULL);
}

static tn_generator *with_fixed_logits(tn_scope *s, const float *logits, int count) {
    return tn_generator_new(s, toy_plan(s, tn_from_data(s, logits, TN_F32, TN_DIMS(1, count))),
                            NULL, NULL);
}

/* Each token's share is within 4.5 standard deviations of its weight's. */
static void check_shares(tn_scope *s, tn_generator *g, tn_request r, const double weights[5],
                         const char *name) {
    enum { DRAWS = 1500 };
    r.size = sizeof r;
    r.prompt = (const int32_t[]){0};
    r.prompt_length = 1;
    r.max_tokens = DRAWS;
    tn_completion *c = tn_generate(s, g, &r);
    double counts[5] = {0}, total = weights[0] + weights[1] + weights[2] + weights[3] + weights[4];
    for (int i = 0; c && i < c->count; i++) counts[c->ids[i]]++;
    bool fits = c != NULL;
    for (int i = 0; i < 5; i++) {
        double p = weights[i] / total;
        if (fabs(counts[i] - DRAWS * p) <= 4.5 * sqrt(DRAWS * p * (1 - p))) continue;
        tap_note("token %d came %g times, not about %g", i, counts[i], DRAWS * p);
        fits = false;
    }
    tap_ok(fits, "%s", name);
}

static void check_sampling(tn_scope *s) {
    float logits[5] = {logf(.15F), logf(.5F), -INFINITY, logf(.1F), logf(.25F)};
    tn_generator *g = with_fixed_logits(s, logits, 5);
    check_shares(s, g, (tn_request){.temperature = 1}, VALUES(15, 50, 0, 10, 25),
                 "tokens come by their probabilities");
    check_shares(s, g, (tn_request){.temperature = .5}, VALUES(225, 2500, 0, 100, 625),
                 "a temperature of a half squares those");
    check_shares(s, g, (tn_request){.temperature = 1e-30}, VALUES(0, 1, 0, 0, 0),
                 "a tiny one is greedy");
    check_shares(s, g, (tn_request){.temperature = 1, .top_k = 3}, VALUES(15, 50, 0, 0, 25),
                 "top-k keeps the best");
    check_shares(s, g, (tn_request){.temperature = 1, .top_p = .8}, VALUES(15, 50, 0, 0, 25),
                 "top-p keeps the fewest that reach it");
    check_shares(s, g, (tn_request){.temperature = 1, .top_k = 3, .top_p = .8},
                 VALUES(0, 50, 0, 0, 25), "of what top-k has left");
    check_shares(s, g, (tn_request){.temperature = 1, .min_p = .4}, VALUES(0, 50, 0, 0, 25),
                 "min-p goes by the best");

    tn_request *r = REQUEST(.prompt = (int32_t[]){2}, .prompt_length = 1, .max_tokens = 30,
                            .temperature = 1, .seed = 7);
    const char *first = completion_text(s, tn_generate(s, g, r));
    tap_text(completion_text(s, tn_generate(s, g, r)), first, "a seed repeats its draws");
    r->seed++;
    tap_ok(strcmp(completion_text(s, tn_generate(s, g, r)), first) != 0, "and another has its own");
    r = REQUEST(.prompt = (int32_t[]){2}, .prompt_length = 1, .max_tokens = 6,
                .repetition_penalty = 9);
    tap_text(completion_text(s, tn_generate(s, g, r)), "1 4 0 3 1 1",
             "a penalty counts once for each token");
    r->repetition_window = 1;
    tap_text(completion_text(s, tn_generate(s, g, r)), "1 4 1 4 1 4", "and only within its window");

    /* Among equals the lower id goes first, so this nucleus is the first 750. */
    r = REQUEST(.prompt = (int32_t[]){0}, .prompt_length = 1, .max_tokens = 300, .temperature = 1,
                .top_p = .4999);
    tn_completion *c = tn_generate(s, with_fixed_logits(s, (float[1500]){0}, 1500), r);
    int highest = 0;
    for (int i = 0; c && i < c->count; i++) highest = c->ids[i] > highest ? c->ids[i] : highest;
    tap_ok(highest > 700 && highest < 750, "a large nucleus is found too");

    r->top_p = 2;
    tn_generate(s, g, r);
    tap_failed(s, TN_ERROR_ARGUMENT, "top-p is 2", "a setting out of range is named");
    for (int i = 0; i < 3; i++) {
        r->temperature = i;
        r->top_k = i == 2 ? 2 : 0;
        r->top_p = 0;
        tn_generate(s, with_fixed_logits(s, (float[]){1, NAN, 2}, 3), r);
        tap_failed(s, TN_ERROR_FORMAT, "NaN", "logits that are NaN are an error (%d)", i);
    }
}

typedef struct listener {
    tn_scope *cancels;
    int calls_left;
    char heard[128];
} listener;

static bool hear(void *context, const char *text, size_t length) {
    listener *l = context;
    size_t used = strlen(l->heard);
    snprintf(l->heard + used, sizeof l->heard - used, "%.*s|", (int)(length < 8 ? length : 8),
             text);
    if (l->cancels && l->calls_left == 1) tn_scope_cancel(l->cancels);
    return --l->calls_left != 0 || l->cancels;
}

/* After the prompt {0}, its tokens are 1, 2, 3 and so on, to the end token 7. */
static tn_generator *counting_generator(tn_scope *s, int64_t context_length) {
    enum { ROWS = 64, SIZE = 8 };
    float table[ROWS][SIZE] = {{0}};
    for (int last = 0; last < SIZE - 1; last++)
        table[last * (last + 1) / 2 + 2 * last + 1][last + 1] = 1;
    FILE *config = fopen(tap_scratch_path("config.json"), "w");
    fputs("{\"eos_token_id\": [7], \"n_positions\": 50}", config);
    fclose(config);
    tn_tokenizer *t =
        tokenizer_of(s, "{'model': {'vocab': {'▁go': 0, '▁a': 1, '<0xC3>': 2, '<0xA9>': 3, 'xy': "
                        "4, 'z': 5, '<b>': 6}},"
                        " 'added_tokens': [{'content': '<b>', 'special': true}], 'decoder': "
                        "{'type': 'Sequence', 'decoders':"
                        " [{'type': 'Metaspace', 'replacement': '▁'}, {'type': 'ByteFallback'}]}}");
    tn_generator_options o = {
        .size = sizeof o, .context_length = context_length, .model_path = tap_scratch_path("")};
    return tn_generator_new(s, toy_plan(s, tn_from_data(s, table, TN_F32, TN_DIMS(ROWS, SIZE))), t,
                            &o);
}

static void check_ending(tn_scope *s, tn_generator *g, tn_request r, int calls, const char *heard,
                         const char *text, tn_finish finish, const char *name) {
    listener l = {.calls_left = calls};
    r.size = sizeof r;
    r.prompt = (const int32_t[]){0};
    r.prompt_length = 1;
    r.on_text = hear;
    r.context = &l;
    tn_completion *c = tn_generate(s, g, &r);
    tap_text(l.heard, heard, "%s", name);
    tap_ok(c && strcmp(c->text, text) == 0 && c->finish == finish,
           "the completion has that text, and the cause");
}

static void check_endings(tn_scope *s) {
    const char *stops[] = {"éq", "z", "yz"};
    tn_generator *g = counting_generator(s, 0);
    check_ending(s, g, (tn_request){0}, 0, " a||é|xy|z|||", " aéxyz", TN_FINISH_END_TOKEN,
                 "text streams in whole characters");
    check_ending(s, g, (tn_request){.is_reply = true, .keep_special = true}, 0, "a||é|xy|z|<b>||",
                 "aéxyz<b>", TN_FINISH_END_TOKEN,
                 "a reply has no leading space, and may show special tokens");
    check_ending(s, g, (tn_request){.stops = stops, .stop_count = 3}, 0, " a|||éx||", " aéx",
                 TN_FINISH_STOP_STRING,
                 "what may start a stop string waits, and the earliest stop counts");
    check_ending(s, g, (tn_request){.stops = stops, .stop_count = 1, .max_tokens = 3}, 0, " a||é|",
                 " aé", TN_FINISH_MAX_TOKENS, "at the end nothing stays held back");
    check_ending(s, g, (tn_request){0}, 1, " a|", " a", TN_FINISH_CALLBACK,
                 "the callback can stop it");
    check_ending(s, counting_generator(s, 2), (tn_request){0}, 0, " a|\ufffd|", " a\ufffd",
                 TN_FINISH_CONTEXT_FULL, "so does a full context");

    tn_completion *c = tn_generate(s, g,
                                   REQUEST(.prompt = (int32_t[]){0, 1, 2}, .prompt_length = 3,
                                           .max_tokens = 5, .ignore_end = true));
    tap_text(completion_text(s, c), "3 4 5 6 7", "the end token can be ignored");
    c = tn_generate(s, g, REQUEST(.prompt = (int32_t[]){0, 1, 2, 3}, .prompt_length = 4));
    tap_ok(c && c->reused == 3 && strcmp(completion_text(s, c), "4 5 6") == 0,
           "a cache of past outputs is cut to the shared prefix");
    tn_generate(s, g, REQUEST(.prompt = (int32_t[51]){0}, .prompt_length = 51));
    tap_failed(s, TN_ERROR_SHAPE, "51 tokens, which is longer than the context of 50",
               "a prompt must fit the context");
    tn_generate(s, g, REQUEST(.prompt = (int32_t[]){8}, .prompt_length = 1));
    tap_failed(s, TN_ERROR_INDEX, "the id 8", "and the vocabulary");
    tn_generate(s, g, REQUEST(.prompt_length = 0));
    tap_failed(s, TN_ERROR_ARGUMENT, "no tokens", "and not be empty");
    counting_generator(s, 51);
    tap_failed(s, TN_ERROR_ARGUMENT, "longer than the model's 50",
               "a context cannot pass the model's");
    tn_generator_new(
        s, tn_plan_new(s, tn_graph_load(s, tap_source_path("examples/fashion/model.onnx")), NULL),
        NULL, NULL);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "no decoder of text", "another kind of model is refused");
}

static void count_progress(void *context, double share) {
    *(int *)context += share > 0 && share < 1;
}

static void check_greedy(tn_scope *s, tn_generator *g, const char *file, const char *peer) {
    json_t *recorded = json_load_file(data_path(file), 0, NULL), *one;
    size_t i;
    int reports = 0;
    json_array_foreach(json_object_get(recorded, "cases"), i, one) {
        const char *text = text_at(one, "prompt");
        tn_encoding *prompt = tn_encode(s, tn_generator_tokenizer(g), text, strlen(text), NULL);
        tn_request *r =
            REQUEST(.prompt = prompt->ids, .prompt_length = prompt->count, .max_tokens = 24,
                    .repetition_penalty = json_real_value(json_object_get(one, "penalty")),
                    .on_progress = count_progress, .context = &reports);
        tap_text(completion_text(s, tn_generate(s, g, r)), text_at(one, "ids"),
                 "greedy tokens are those of %s (%s)", peer, text_at(one, "name"));
    }
    tap_ok(reports > 0, "a long prompt tells its progress");
    json_decref(recorded);
}

enum { LONGEST = 600, BATCH = 5 };

/* The prompts share their starts, within a page and beyond, and then part. */
static void check_batch(tn_scope *s, tn_generator *g, const int32_t *ids, const char *kind) {
    static const int lengths[BATCH] = {300, 1, 130, 300, 63},
                     shared[BATCH] = {300, 1, 100, 290, 10};
    int32_t prompts[BATCH][LONGEST];
    tn_request requests[BATCH];
    const tn_request *list[BATCH];
    const char *alone[BATCH];
    for (int i = BATCH; i-- > 0;) {
        for (int k = 0; k < lengths[i]; k++) prompts[i][k] = k < shared[i] ? ids[k] : ids[k + i];
        requests[i] =
            *REQUEST(.prompt = prompts[i], .prompt_length = lengths[i], .max_tokens = 5 + 3 * i,
                     .temperature = i % 2, .seed = (uint64_t)i, .ignore_end = true);
        list[i] = &requests[i];
        tn_generator_reset(g);
        alone[i] = completion_text(s, tn_generate(s, g, list[i]));
    }
    for (int round = 0; round < 3; round++) {
        tn_completion *done[BATCH];
        if (round == 2) tn_generator_reset(g);
        bool same = tn_generate_batch(s, g, list, BATCH, done) == TN_OK;
        for (int i = 0; same && i < BATCH; i++)
            same = strcmp(completion_text(s, done[i]), alone[i]) == 0;
        tap_ok(same && (done[3]->reused >= 256) == (round < 2),
               "with %s, a batch gives each its tokens alone, %s", kind,
               (const char *[]){"from one shared prefix", "from their own",
                                "from an empty cache"}[round]);
    }

    tn_scope *doomed = tn_scope_new(s);
    listener l = {.cancels = doomed, .calls_left = 2};
    tn_request cancelled = requests[4];
    cancelled.on_text = hear;
    cancelled.context = &l;
    tn_generate(doomed, g, &cancelled);
    tap_failed(doomed, TN_ERROR_CANCELLED, "", "with %s, generation can be cancelled", kind);
    tap_text(completion_text(s, tn_generate(s, g, list[4])), alone[4],
             "and the cache is still good");
}

static void check_same_bits(tn_scope *s, tn_generator *g, const int32_t *ids) {
    tn_generator_reset(g);
    const float *whole = tn_data(s, tn_generator_logits(s, g, ids, LONGEST), TN_F32);
    tn_generator_reset(g);
    tn_scope *single = tn_scope_new(s);
    tn_scope_set_threads(single, 1);
    for (int done = 1; done < LONGEST; done += 1 + done / 2)
        tn_generator_logits(single, g, ids, done);
    tn_generator_logits(single, g, ids, LONGEST - 1);
    tn_tensor *pieced = tn_generator_logits(single, g, ids, LONGEST);
    tap_ok(whole && pieced &&
               !memcmp((const void *)whole, tn_data_ptr(pieced),
                       (size_t)tn_numel(pieced) * sizeof *whole),
           "logits have the same bits however the prompt is split, on any threads");
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    check_sampling(s);
    check_endings(s);
    int32_t ids[LONGEST];
    for (int i = 0; i < LONGEST; i++) ids[i] = (i * i + 7 * i) % 311;
    check_batch(s,
                tn_generator_new(s, toy_plan(s, tn_randn(s, TN_F32, TN_DIMS(97, 320))), NULL, NULL),
                ids, "past outputs");

    tn_generator *g = tn_generator_load(s, data_path("model"), NULL);
    if (tap_succeeded(s, "a Hugging Face folder loads")) {
        check_greedy(s, g, "greedy.json", "transformers");
        check_batch(s, g, ids, "pages");
        check_same_bits(s, g, ids);
    }
    char tokenizer[4096];
    snprintf(tokenizer, sizeof tokenizer, "%s", data_path("model"));
    tn_generator_options options = {.size = sizeof options, .tokenizer_path = tokenizer};
    g = tn_generator_load(s, data_path("int4"), &options);
    if (tap_succeeded(s, "a 4-bit ONNX decoder loads")) {
        check_greedy(s, g, "int4/greedy.json", "ONNX Runtime");
        check_batch(s, g, ids, "buffers");
    }
    tn_scope_free(s);
    return tap_done();
}
