/* The loop of generation. Each run of the model takes what the unfinished sequences have yet to
 * run, be that a piece of a prompt or one new token. */
#include "lib/text/generate/generator.h"
#include "lib/text/tokenizer/tokenizer.h"

/* A request as it is being served. */
typedef struct job {
    const tn_request *request;
    sequence *sequence;
    uint64_t random;
    device_sampler sampler;
    size_t reused;
    tn_decode_stream *stream; /* NULL without a tokenizer */
    buffer text;
    size_t sent; /* the rest of the text may yet become a stop string */
    tn_finish finish;
} job;

/* Where the first stop string starts, or NOT_FOUND. */
static size_t find_stop(const job *j) {
    size_t first = NOT_FOUND;
    for (int i = 0; i < j->request->stop_count; i++) {
        size_t at = slice_find(slice_of_buffer(&j->text), slice_of(j->request->stops[i]), j->sent);
        first = MIN(first, at);
    }
    return first;
}

static size_t certain_length(const job *j) {
    slice text = slice_of_buffer(&j->text);
    for (size_t at = j->sent; j->request->stop_count && at < text.length; at++)
        for (int i = 0; i < j->request->stop_count; i++)
            if (slice_starts_with(slice_of(j->request->stops[i]), slice_from(text, at))) return at;
    return text.length;
}

/* Adds the text of a token, unless that is NO_TOKEN, and what was held back if the job has ended. A
 * model may have more logits than its tokenizer has tokens. */
static bool send_text(tn_scope *s, const tn_generator *g, job *j, int32_t id) {
    slice more = slice_of("");
    if (j->stream && id != NO_TOKEN && id < g->tokenizer->info.token_count)
        more.bytes = tn_decode_next(s, j->stream, id, &more.length);
    if (!buffer_append(s, &j->text, more)) return false;
    if (j->stream && j->finish) {
        more.bytes = tn_decode_finish(s, j->stream, &more.length);
        buffer_append(s, &j->text, more);
    }
    if (!is_ok(s)) return false;
    size_t stop = find_stop(j), start = j->sent;
    if (stop != NOT_FOUND) {
        j->text.count = stop;
        j->finish = TN_FINISH_STOP_STRING;
    }
    j->sent = j->finish ? j->text.count : certain_length(j);
    const tn_request *r = j->request;
    if (r->on_text && !r->on_text(r->context, j->text.at + start, j->sent - start) && !j->finish) {
        j->finish = TN_FINISH_CALLBACK;
        j->text.count = j->sent;
    }
    return true;
}

static bool is_end(const tn_generator *g, int32_t id) {
    for (size_t i = 0; i < g->end_ids.count; i++)
        if (g->end_ids.at[i] == id) return true;
    return false;
}

static bool advance(tn_scope *s, tn_generator *g, job *j, int32_t id) {
    const tn_request *r = j->request;
    sequence *q = j->sequence;
    if (!r->ignore_end && is_end(g, id)) {
        j->finish = TN_FINISH_END_TOKEN;
        return send_text(s, g, j, NO_TOKEN);
    }
    if (!PUSH(s, &q->tokens, id)) return false;
    if ((int64_t)q->tokens.count > g->context_length) j->finish = TN_FINISH_CONTEXT_FULL;
    if ((int64_t)q->tokens.count - r->prompt_length == r->max_tokens)
        j->finish = TN_FINISH_MAX_TOKENS;
    return send_text(s, g, j, id) && (j->finish || g->cache->reserve(s, g, q));
}

/* New tokens go first, so that a long prompt does not hold up the others' text. */
static int choose_batch(const tn_generator *g, job *jobs, int count, job **chosen,
                        sequence **batch) {
    size_t rows = 0;
    int size = 0;
    for (int prompts = 0; prompts < 2; prompts++)
        for (int i = 0; i < count && rows < MOST_ROWS; i++) {
            sequence *q = jobs[i].sequence;
            size_t pending = q->tokens.count - q->cached;
            if (jobs[i].finish || (pending > 1) != prompts) continue;
            q->taken = MIN(pending, g->cache->shares_rows ? MOST_ROWS - rows : MOST_ROWS);
            rows += g->cache->shares_rows ? q->taken : 1;
            chosen[size] = &jobs[i];
            batch[size++] = q;
        }
    return size;
}

/* A token for each row of the logits. On a device they stay there, to be the next run's input. */
static bool choose_tokens(tn_scope *s, tn_scope *kept, tn_generator *g, job *const *batch, int size,
                          tn_tensor *logits, int64_t *ids) {
    const bool is_on_host = strcmp(tn_device_of(logits), "cpu") == 0;
    device_sampler *samplers[MOST_ROWS];
    int rows = 0;
    for (int i = 0; i < size; i++) {
        job *j = batch[i];
        const id_vector *history = &j->sequence->tokens;
        if (j->sequence->cached < history->count) continue;
        if (is_on_host)
            ids[rows] =
                sample_token(s, tn_select(s, logits, 0, rows), j->request, history, &j->random);
        samplers[rows++] = &j->sampler;
    }
    if (is_on_host || !rows) return is_ok(s);
    tn_tensor *tokens = sample_on_device(s, kept, logits, samplers, rows, ids);
    return tokens && keep_resident(s, g, TOKENS, tokens, tn_ints(s, ids, rows));
}

/* One run, and a token for each sequence that it brings up to date. False when none is left. */
static bool step_jobs(tn_scope *s, tn_scope *kept, tn_generator *g, job *jobs, int count) {
    int64_t ids[MOST_ROWS];
    job *chosen[MOST_ROWS];
    sequence *batch[MOST_ROWS];
    int size = choose_batch(g, jobs, count, chosen, batch);
    tn_tensor *logits = size ? g->cache->run(s, g, batch, size) : NULL;
    if (!logits || !choose_tokens(s, kept, g, chosen, size, logits, ids)) return false;
    for (int i = 0, row = 0; i < size; i++) {
        const tn_request *r = chosen[i]->request;
        size_t reused = chosen[i]->reused, cached = batch[i]->cached,
               total = batch[i]->tokens.count;
        if (cached == total) {
            if (!advance(s, g, chosen[i], (int32_t)ids[row++])) return false;
        } else if (r->on_progress) {
            r->on_progress(r->context, (double)(cached - reused) / (double)(total - reused));
        }
    }
    return true;
}

static tn_scope *scope_for_runs(tn_scope *s, const tn_generator *g) {
    tn_scope *runs = tn_scope_new(s);
    tn_scope_set_device(runs, g->device);
    tn_scope_set_grad_enabled(runs, false);
    return runs;
}

static bool read_request(tn_scope *s, const tn_generator *g, tn_request *r,
                         const tn_request *given) {
    if (!needs(s, given, "generate", "the request") ||
        !read_options(s, r, sizeof *r, given, "tn_request"))
        return false;
    if (r->max_tokens < 0) return FAIL(s, TN_ERROR_ARGUMENT, "max_tokens is negative");
    if (r->stop_count && !g->tokenizer)
        return FAIL(s, TN_ERROR_ARGUMENT, "stop strings need a tokenizer");
    for (int i = 0; i < r->stop_count; i++) {
        if (!r->stops || !r->stops[i] || !*r->stops[i])
            return FAIL(s, TN_ERROR_ARGUMENT, "a stop string is empty");
        if (!utf8_check(s, slice_of(r->stops[i]), "a stop string")) return false;
    }
    return check_sampling(s, r);
}

/* Whether a space may stand between the prompt and the first new token. */
static bool has_text(const tn_generator *g, const tn_request *r) {
    for (int64_t i = 0; i < r->prompt_length; i++)
        if (r->prompt[i] < g->tokenizer->info.token_count &&
            !g->tokenizer->vocabulary.tokens.at[r->prompt[i]].is_special)
            return true;
    return false;
}

static void start_job(tn_scope *s, tn_generator *g, job *j, const tn_request *r, sequence *q) {
    *j = (job){.request = r,
               .sequence = q,
               .random = r->seed,
               .sampler = {.request = r},
               .reused = q->cached};
    if (g->tokenizer) j->stream = tn_decode_start(s, g->tokenizer, r->keep_special);
    if (j->stream && !r->is_reply && has_text(g, r)) decode_stream_continue(j->stream);
}

/* In one block, so that tn_drop takes it all. */
static tn_completion *complete(tn_scope *s, const job *j) {
    size_t first = (size_t)j->request->prompt_length, count = j->sequence->tokens.count - first;
    tn_completion *done =
        tn_scope_alloc(s, sizeof *done + count * sizeof(int32_t) + j->text.count + 1, 1);
    if (!done) return NULL;
    int32_t *ids = memcpy(done + 1, j->sequence->tokens.at + first, count * sizeof *ids);
    char *text = memcpy(ids + count, j->text.at, j->text.count);
    *done = (tn_completion){sizeof *done,  ids,       (int64_t)count,    text,
                            j->text.count, j->finish, (int64_t)j->reused};
    return done;
}

tn_status tn_generate_batch(tn_scope *s, tn_generator *generator, const tn_request *const *requests,
                            int count, tn_completion **completions) {
    for (int i = 0; completions && i < count; i++) completions[i] = NULL;
    if (count < 0) tn_fail(s, TN_ERROR_ARGUMENT, "generate: the count is negative");
    if (!needs(s, generator, "generate", "the generator") || !count ||
        !needs(s, requests, "generate", "the list of requests") ||
        !needs(s, completions, "generate", "the list of completions"))
        return tn_scope_status(s);

    tn_scope *runs = scope_for_runs(s, generator);
    tn_request *copies = tn_scope_alloc(runs, (size_t)count, sizeof *copies);
    job *jobs = tn_scope_alloc(runs, (size_t)count, sizeof *jobs);
    for (int i = 0; i < count && is_ok(runs); i++)
        read_request(runs, generator, &copies[i], requests[i]);
    bool goes_on = is_ok(runs) && generator_begin(runs, generator, copies, count);
    for (int i = 0; goes_on && i < count; i++)
        start_job(runs, generator, &jobs[i], &copies[i], &generator->sequences[i]);
    tn_scope *kept = tn_scope_new(runs);
    for (uint64_t mark = tn_mark(runs); goes_on && is_ok(runs); tn_drop_since(runs, mark, NULL))
        goes_on = step_jobs(runs, kept, generator, jobs, count);

    pass_error(s, runs);
    for (int i = 0; i < count && is_ok(s); i++) completions[i] = complete(s, &jobs[i]);
    for (int i = 0; jobs && i < count; i++) {
        tn_free(jobs[i].text.at);
        if (tn_scope_status(s) != TN_OK) completions[i] = NULL;
    }
    tn_scope_free(runs);
    return tn_scope_status(s);
}

tn_completion *tn_generate(tn_scope *s, tn_generator *generator, const tn_request *request) {
    tn_completion *done;
    tn_generate_batch(s, generator, &request, 1, &done);
    return done;
}

tn_tensor *tn_generator_logits(tn_scope *s, tn_generator *generator, const int32_t *ids,
                               int64_t count) {
    if (!needs(s, generator, "generator_logits", "the generator")) return NULL;
    tn_scope *runs = scope_for_runs(s, generator);
    tn_tensor *logits = NULL;
    if (is_ok(runs) &&
        generator_begin(runs, generator, &(tn_request){.prompt = ids, .prompt_length = count}, 1)) {
        sequence *q = generator->sequences;
        for (uint64_t mark = tn_mark(runs); q->cached < q->tokens.count && is_ok(runs);) {
            tn_drop_since(runs, mark, NULL);
            q->taken = MIN(q->tokens.count - q->cached, MOST_ROWS);
            logits = generator->cache->run(runs, generator, &q, 1);
        }
    }
    logits = tn_to(runs, tn_select(runs, logits, 0, 0), TN_F32, "cpu");
    logits = pass_error(s, runs) ? tn_keep(s, logits) : NULL;
    tn_scope_free(runs);
    return logits;
}
