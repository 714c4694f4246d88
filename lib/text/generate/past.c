/* Running decoders as Optimum and ONNX Runtime's model builder export them: the outputs
 * present.N.key are the next run's past_key_values.N.key, [batch, heads, length, size].
 *
 * Each sequence has runs of its own, so there is no padding, and no sequence affects another. A
 * decoder without a cache is given the whole sequence each time.
 *
 * Under the importer's option "generate" the caches are buffers with room to spare, which are both
 * a run's inputs and its outputs. */
#include "lib/text/generate/generator.h"

enum { LENGTH_DIM = -2, GROWTH = 64 };

static bool has_buffers(const tn_generator *g) {
    return tn_graph_metadata(g->graph, "language_model.cache") != NULL;
}

typedef enum input_role {
    ROLE_IDS,
    ROLE_MASK,
    ROLE_POSITIONS,
    ROLE_TYPES,
    ROLE_USES_CACHE,
    ROLE_LOGIT_COUNT,
    ROLE_PAST
} input_role;

typedef struct decoder_input {
    input_role role;
    int present; /* the output that feeds it */
} decoder_input;

static const struct {
    const char *name;
    input_role role;
} roles[] = {{"input_ids", ROLE_IDS},
             {"attention_mask", ROLE_MASK},
             {"position_ids", ROLE_POSITIONS},
             {"cache_position", ROLE_POSITIONS},
             {"token_type_ids", ROLE_TYPES},
             {"use_cache_branch", ROLE_USES_CACHE},
             {"num_logits_to_keep", ROLE_LOGIT_COUNT},
             {"logits_to_keep", ROLE_LOGIT_COUNT}};

/* What follows "past_key_values", "past" or "present": the layer, and key or value. */
static const char *cache_suffix(const char *name, const char *start) {
    if (!slice_starts_with(slice_of(name), slice_of(start))) return NULL;
    name += strlen(start);
    return slice_starts_with(slice_of(name), slice_of("_key_values")) ? name + strlen("_key_values")
                                                                      : name;
}

static bool find_present(tn_scope *s, const tn_generator *g, const tn_value *past,
                         decoder_input *input) {
    int rank = past->shape.rank;
    if (rank < 3 || past->shape.size[rank + LENGTH_DIM] != TN_UNKNOWN)
        return FAIL(s, TN_ERROR_UNSUPPORTED,
                    "the cache \"%s\" is %s, and not [batch, heads, any length, size]", past->name,
                    tn_dims_text(&past->shape).text);
    if (past->shape.size[rank - 1] == TN_UNKNOWN && !g->head_size)
        return FAIL(s, TN_ERROR_FORMAT,
                    "the cache \"%s\" leaves a head's size open, and no genai_config.json or "
                    "config.json gives it",
                    past->name);
    for (int i = 0; i < tn_graph_output_count(g->graph); i++) {
        const char *suffix = cache_suffix(tn_graph_output(g->graph, i)->name, "present");
        if (!suffix || strcmp(suffix, cache_suffix(past->name, "past")) != 0) continue;
        *input = (decoder_input){ROLE_PAST, i};
        return true;
    }
    return FAIL(s, TN_ERROR_UNSUPPORTED, "no output \"present...\" feeds the cache \"%s\"",
                past->name);
}

static bool find_role(tn_scope *s, const tn_generator *g, const tn_value *value,
                      decoder_input *input) {
    if (cache_suffix(value->name, "past")) return find_present(s, g, value, input);
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        if (strcmp(value->name, roles[i].name) != 0) continue;
        input->role = roles[i].role;
        return true;
    }
    return FAIL(s, TN_ERROR_UNSUPPORTED, "it is no decoder of text: it has an input \"%s\"",
                value->name);
}

static int count_of_role(const tn_generator *g, input_role role) {
    int count = 0;
    for (int i = 0; i < tn_graph_input_count(g->graph); i++) count += g->inputs[i].role == role;
    return count;
}

static bool start(tn_scope *s, tn_generator *g) {
    int count = tn_graph_input_count(g->graph);
    if (!(g->inputs = tn_alloc(s, (size_t)count, sizeof *g->inputs))) return false;
    for (int i = 0; i < count; i++)
        if (!find_role(s, g, tn_graph_input(g->graph, i), &g->inputs[i])) return false;
    const tn_value *logits;
    while ((logits = tn_graph_output(g->graph, g->logits_output)) &&
           strcmp(logits->name, "logits") != 0)
        g->logits_output++;
    int rank = logits ? logits->shape.rank : 0;
    if (!count_of_role(g, ROLE_IDS) || rank == 0 || rank == 1 ||
        (rank == 2 && !count_of_role(g, ROLE_PAST)))
        return FAIL(
            s, TN_ERROR_UNSUPPORTED,
            "it is no decoder of text, which takes \"input_ids\" and gives \"logits\" for each");
    g->vocabulary_size = rank > 0 ? logits->shape.size[rank - 1] : TN_UNKNOWN;
    return true;
}

static void release(tn_generator *g, sequence *q) {
    (void)g;
    tn_scope_free(q->holder);
    q->holder = NULL;
    q->past = NULL;
}

/* Makes `past`, by input, the sequence's cache of `count` tokens. */
static bool hold(tn_scope *s, tn_generator *g, sequence *q, tn_tensor *const *past, size_t count) {
    size_t inputs = (size_t)tn_graph_input_count(g->graph);
    tn_scope *holder = tn_scope_new(NULL);
    tn_tensor **kept = tn_scope_alloc(holder, inputs, sizeof *kept);
    for (size_t i = 0; kept && is_ok(s) && i < inputs; i++)
        if (past[i]) kept[i] = tn_keep(holder, past[i]);
    if (!pass_error(s, holder)) {
        tn_scope_free(holder);
        return false;
    }
    release(g, q);
    q->holder = holder;
    q->past = kept;
    q->cached = count;
    return true;
}

/* A cache that holds only a window of the latest tokens cannot be cut short. */
static bool share(tn_scope *s, tn_generator *g, sequence *to, const sequence *from, size_t count) {
    int inputs = tn_graph_input_count(g->graph);
    tn_tensor **past = tn_scope_alloc(s, (size_t)inputs, sizeof *past);
    for (int i = 0; past && i < inputs; i++) {
        past[i] = from->past[i];
        if (!past[i] || count == from->cached || has_buffers(g)) continue;
        if ((size_t)tn_size(past[i], LENGTH_DIM) != from->cached) return true;
        past[i] = tn_slice(s, past[i], LENGTH_DIM, 0, (int64_t)count, 1);
    }
    return hold(s, g, to, past, count);
}

static bool reserve(tn_scope *s, tn_generator *g, sequence *q) {
    (void)g;
    (void)q;
    return is_ok(s);
}

static tn_tensor *empty_past(tn_scope *s, const tn_generator *g, const tn_value *value,
                             size_t length) {
    tn_dims shape = value->shape;
    for (int i = 0; i < shape.rank; i++)
        if (shape.size[i] == TN_UNKNOWN) shape.size[i] = i == shape.rank - 1 ? g->head_size : 1;
    shape.size[shape.rank + LENGTH_DIM] = (int64_t)length;
    return tn_empty(s, value->dtype, shape);
}

static bool is_shared(const tn_generator *g, const sequence *q, int input) {
    for (const sequence *other = g->sequences; other < g->sequences + g->sequence_count; other++)
        if (other != q && other->past && other->past[input] == q->past[input]) return true;
    return false;
}

/* Gives the sequence buffers of its own, with room for all its tokens. They are replaced one at a
 * time, so that little is held twice. */
static bool make_room(tn_scope *s, tn_generator *g, sequence *q) {
    int inputs = tn_graph_input_count(g->graph);
    if (!q->past && !hold(s, g, q, tn_scope_alloc(s, (size_t)inputs, sizeof *q->past), 0))
        return false;
    for (int i = 0; i < inputs; i++) {
        tn_tensor *old = q->past[i];
        size_t room = old ? (size_t)tn_size(old, LENGTH_DIM) : 0, needed = q->tokens.count;
        if (g->inputs[i].role != ROLE_PAST || (room >= needed && !is_shared(g, q, i))) continue;
        if (room < needed) needed = MAX(needed, room + room / 2);
        uint64_t mark = tn_mark(s);
        tn_tensor *fresh =
            empty_past(s, g, tn_graph_input(g->graph, i), (needed / GROWTH + 1) * GROWTH);
        if (q->cached)
            tn_copy_(s, tn_slice(s, fresh, LENGTH_DIM, 0, (int64_t)q->cached, 1),
                     tn_slice(s, old, LENGTH_DIM, 0, (int64_t)q->cached, 1));
        if (!is_ok(s) || !keep_in(s, &q->holder, fresh)) return false;
        tn_drop_since(s, mark, NULL);
        tn_drop(q->holder, old);
        q->past[i] = fresh;
    }
    return true;
}

/* Needs every output beforehand, and so the shape of the logits. */
static bool can_run_in_place(const tn_generator *g) {
    const tn_dims *logits = &tn_graph_output(g->graph, g->logits_output)->shape;
    return has_buffers(g) && logits->rank == 3 && logits->size[1] == 1 && g->vocabulary_size > 0;
}

static tn_status run_in_place(tn_scope *s, tn_generator *g, tn_tensor *const *inputs,
                              tn_tensor **outputs) {
    int input_count = tn_graph_input_count(g->graph);
    tn_dtype dtype = tn_graph_output(g->graph, g->logits_output)->dtype;
    outputs[g->logits_output] = tn_empty(s, dtype, TN_DIMS(1, 1, g->vocabulary_size));
    for (int i = 0; i < input_count; i++)
        if (g->inputs[i].role == ROLE_PAST) outputs[g->inputs[i].present] = inputs[i];
    return tn_plan_run_into(s, g->plan, inputs, input_count, outputs,
                            tn_graph_output_count(g->graph));
}

/* An input for the tokens [first, end). */
static tn_tensor *make_input(tn_scope *s, const tn_generator *g, const sequence *q, int index,
                             size_t first, size_t end) {
    const tn_value *value = tn_graph_input(g->graph, index);
    input_role role = g->inputs[index].role;
    if (role == ROLE_PAST)
        return first || has_buffers(g) ? q->past[index] : empty_past(s, g, value, 0);
    bool is_scalar = role == ROLE_USES_CACHE || role == ROLE_LOGIT_COUNT;
    size_t count = is_scalar ? 1 : role == ROLE_MASK ? end : end - first;
    int64_t *numbers = tn_scope_alloc(s, count, sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++) {
        switch (role) {
        case ROLE_IDS: numbers[i] = q->tokens.at[first + i]; break;
        case ROLE_POSITIONS: numbers[i] = (int64_t)(first + i); break;
        case ROLE_TYPES: numbers[i] = 0; break;
        case ROLE_USES_CACHE: numbers[i] = first > 0; break;
        default: numbers[i] = 1;
        }
    }
    int rank = value->shape.rank;
    tn_dims shape = rank == 0 && is_scalar ? TN_DIMS()
                    : rank == 1            ? TN_DIMS(count)
                                           : TN_DIMS(1, count);
    tn_tensor *input = tn_empty_host(s, value->dtype, shape);
    if (input) tn_convert(tn_data_ptr(input), value->dtype, numbers, TN_I64, (int64_t)count);
    return input;
}

/* The logits of its last token. */
static tn_tensor *run_one(tn_scope *s, tn_generator *g, sequence *q) {
    int input_count = tn_graph_input_count(g->graph),
        output_count = tn_graph_output_count(g->graph);
    size_t end = q->cached + q->taken, first = count_of_role(g, ROLE_PAST) ? q->cached : 0;
    uint64_t mark = tn_mark(s);
    tn_tensor **inputs = tn_scope_alloc(s, (size_t)input_count, sizeof *inputs);
    tn_tensor **outputs = tn_scope_alloc(s, (size_t)output_count, sizeof *outputs);
    if (!outputs || (has_buffers(g) && !make_room(s, g, q))) return NULL;
    for (int i = 0; i < input_count; i++) inputs[i] = make_input(s, g, q, i, first, end);
    tn_status status = can_run_in_place(g)
                           ? run_in_place(s, g, inputs, outputs)
                           : tn_plan_run(s, g->plan, inputs, input_count, outputs, output_count);
    if (status != TN_OK) return NULL;

    tn_tensor *all = outputs[g->logits_output];
    tn_tensor *last = tn_select(s, tn_reshape(s, all, TN_DIMS(-1, tn_size(all, -1))), 0, -1);
    tn_tensor *logits = tn_to(s, tn_clone(s, last), TN_F32, NULL);
    for (int i = 0; i < input_count; i++)
        inputs[i] = g->inputs[i].role == ROLE_PAST ? outputs[g->inputs[i].present] : NULL;
    hold(s, g, q, inputs, end);
    return tn_drop_since(s, mark, logits);
}

static tn_tensor *run(tn_scope *s, tn_generator *g, sequence *const *batch, int count) {
    tn_tensor **rows = tn_scope_alloc(s, (size_t)count, sizeof *rows);
    int wanted = 0;
    for (int i = 0; i < count && is_ok(s); i++) {
        bool is_wanted = wants_logits(batch[i]);
        rows[wanted] = run_one(s, g, batch[i]);
        wanted += is_wanted;
    }
    return wanted ? tn_stack(s, rows, wanted, 0) : tn_empty_host(s, TN_F32, TN_DIMS(0, 0));
}

const cache_kind past_cache = {start, share, release, reserve, run, false};
