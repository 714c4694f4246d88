/* Which shapes are bound, and which binding a run takes.
 *
 * Shapes are bound when they come a second time, so that a first run, and a stream of lengths that
 * seldom repeat, pay nothing. To displace another binding they must have come more often, and more
 * often still while those that are displaced have hardly been used. */
#include <string.h>

#include "lib/plan/binding.h"

enum {
    SIGHTINGS_TO_BIND = 2,
    SIGHTINGS_TO_DISPLACE = 4,
    MOST_DOUBLINGS = 4,
    RUNS_TO_REPAY = 4,
    LAYOUT_WORDS = 4
};

bool signature_add_layout(signature *words, const tn_tensor *t) {
    const tn_operand *o = &t->operand;
    size_t rank = t->storage ? (size_t)o->shape.rank : 0;
    size_t count = words->count + LAYOUT_WORDS + 2 * rank;
    if (!memory_reserve(NULL, &words->at, &words->capacity, count, sizeof *words->at)) return false;
    int64_t *next = words->at + words->count;
    *next++ = (int64_t)o->dtype << 32 | o->flags;
    *next++ = (intptr_t)tensor_device(t);
    *next++ = !t->storage || tensor_is_aligned(t);
    *next++ = (int64_t)rank;
    for (size_t i = 0; i < rank; i++) {
        *next++ = o->shape.size[i];
        *next++ = o->strides[i];
    }
    words->count = count;
    return true;
}

bool signatures_equal(const signature *a, const signature *b) {
    return a->count == b->count && memcmp(a->at, b->at, a->count * sizeof *a->at) == 0;
}

static bool add_word(signature *key, int64_t next) { return LIST_ADD(NULL, *key, next); }

/* All that the choice of kernels and their operands may depend on. */
static bool make_key(const tn_scope *s, const tn_plan *plan, const workspace *w, signature *key) {
    const tn_graph *graph = plan->graph;
    key->count = 0;
    bool is_whole = add_word(key, tn_scope_threads(s)) && add_word(key, s->settings.fallback) &&
                    add_word(key, s->activity.finishing) && add_word(key, loader_generation);
    for (size_t i = 0; is_whole && i < graph->inputs.count; i++) {
        const tn_value *port = &graph->inputs.at[i];
        const tn_tensor *input = w->values[port->index];
        is_whole = signature_add_layout(key, input) &&
                   add_word(key, plan->writes_in_place && is_sole_target(&w->targets, port, input));
    }
    for (size_t i = 0; is_whole && i < graph->outputs.count; i++)
        is_whole = add_word(key, w->ports.targets[i] != NULL);
    return is_whole;
}

/* Leaves only the key. */
static void binding_clear(plan_binding *b) {
    for (size_t i = 0; i < b->states.count; i++) {
        const kernel_state *state = &b->states.at[i];
        launch_release(state->backend, state->device, state->release, state->shaped);
    }
    for (size_t i = 0; i < b->regions.count; i++) {
        output_pool_close(b->regions.at[i].pool);
        tn_free(b->regions.at[i].layout.at);
    }
    for (size_t i = 0; i < b->constants.count; i++) object_release(b->constants.at[i]);
    tn_free(b->hazards.at);
    tn_free(b->states.at);
    tn_free(b->constants.at);
    tn_free(b->regions.at);
    tn_free(b->commands.at);
    bump_free(&b->memory);
    *b = (plan_binding){.key = b->key};
}

static void binding_free(plan_binding *b) {
    binding_clear(b);
    tn_free(b->key.at);
    tn_free(b);
}

static void put_first(binding_cache *cache, plan_binding *b, int from) {
    memmove(&cache->recent[1], &cache->recent[0], (size_t)from * sizeof *cache->recent);
    cache->recent[0] = b;
}

static void drop_first(binding_cache *cache) {
    binding_free(cache->recent[0]);
    memmove(&cache->recent[0], &cache->recent[1], (size_t)--cache->count * sizeof *cache->recent);
}

static plan_binding *find(binding_cache *cache, const signature *key) {
    for (int i = 0; i < cache->count; i++) {
        plan_binding *b = cache->recent[i];
        if (!signatures_equal(&b->key, key)) continue;
        if (i) put_first(cache, b, i);
        return b;
    }
    return NULL;
}

static bool has_room(const binding_cache *cache, const tn_plan *plan, size_t more) {
    for (int i = 0; i < cache->count; i++) more += cache->recent[i]->bytes;
    return cache->count < MOST_BINDINGS && more <= binding_budget(plan);
}

/* Two keys with one hash only have one of them served early. */
bool key_has_recurred(key_sightings *seen, const signature *key, bool fits) {
    uint64_t hash = 0;
    for (size_t i = 0; i < key->count; i++)
        hash = (hash ^ (uint64_t)key->at[i]) * UINT64_C(0x100000001b3);
    int needed = fits ? SIGHTINGS_TO_BIND : SIGHTINGS_TO_DISPLACE << seen->wasted;
    for (struct sighted_key *old = seen->ring; old < seen->ring + MOST_BINDINGS; old++) {
        if (!old->count || old->hash != hash) continue;
        if (++old->count < needed) return false;
        old->count = 0;
        return true;
    }
    seen->ring[seen->count++ % MOST_BINDINGS] = (struct sighted_key){hash, 1};
    return false;
}

void key_note_displaced(key_sightings *seen, uint64_t runs) {
    if (runs >= RUNS_TO_REPAY)
        seen->wasted = 0;
    else if (seen->wasted < MOST_DOUBLINGS)
        seen->wasted++;
}

static bool is_time_to_bind(binding_cache *cache, const tn_plan *plan, const signature *key) {
    bool fits = has_room(cache, plan, cache->count ? cache->recent[0]->bytes : 0);
    return key_has_recurred(&cache->sightings, key, fits);
}

static void displace_last(binding_cache *cache) {
    plan_binding *last = cache->recent[--cache->count];
    key_note_displaced(&cache->sightings, last->runs);
    binding_free(last);
}

/* Gives how many steps it has run. */
static int bind_key(tn_scope *s, tn_plan *plan, workspace *w, bool nested) {
    binding_cache *cache = &w->bindings;
    if (!cache->varies) cache->varies = tn_alloc(NULL, plan->graph->values.count, sizeof(bool));
    plan_binding *b = cache->varies ? tn_alloc(NULL, 1, sizeof *b) : NULL;
    if (!b) return 0;
    b->key = cache->scratch;
    cache->scratch = (signature){0};
    if (!bind_by_running(s, plan, w, b, nested)) {
        binding_free(b);
        return (int)plan->steps.count;
    }
    if (!b->is_usable) binding_clear(b);
    while (cache->count && !has_room(cache, plan, b->bytes)) displace_last(cache);
    put_first(cache, b, cache->count++);
    return (int)plan->steps.count;
}

static void release_block(binding_cache *cache) {
    object_release(cache->block);
    cache->block = NULL;
    cache->unused_bytes = 0;
}

/* A subplan's block comes from its parent's arena, and so is not kept between its runs. */
static void take_block(tn_scope *s, const tn_plan *plan, workspace *w, size_t bytes, bool nested) {
    binding_cache *cache = &w->bindings;
    if (bytes > (cache->block ? cache->block->bytes : 0)) {
        release_block(cache);
        if (!nested) arena_make_way(&w->arena, bytes);
        cache->block = storage_new(s, plan->device, bytes);
    }
    if (!cache->block) return;
    if (cache->block->taint) taint_clear(plan->device, &cache->block->taint);
    if (cache->block->kind == STORAGE_ARENA) cache->unused_bytes = cache->block->bytes - bytes;
}

static int run_bound(tn_scope *s, tn_plan *plan, workspace *w, plan_binding *b, bool nested) {
    take_block(s, plan, w, b->block_bytes, nested);
    if (s->status == TN_ERROR_MEMORY) {
        /* Smaller pieces may still be had. */
        scope_forget_error(s);
        binding_clear(b);
        return 0;
    }
    b->runs++;
    int done = scope_ok(s) ? binding_run(s, plan, w, b, w->bindings.block, nested) : 0;
    if (b->is_outdated) drop_first(&w->bindings);
    if (nested || !done) release_block(&w->bindings);
    return done;
}

int bindings_run(tn_scope *s, tn_plan *plan, workspace *w, bool nested) {
    binding_cache *cache = &w->bindings;
    bool has_key = scope_ok(s) && plan_runs_pass(plan, PASS_REUSE) && !scope_is_watched(s) &&
                   !s->activity.stream_capture && make_key(s, plan, w, &cache->scratch);
    plan_binding *b = has_key ? find(cache, &cache->scratch) : NULL;
    if (b && b->is_usable) return run_bound(s, plan, w, b, nested);
    release_block(cache);
    bool binds = has_key && !b && is_time_to_bind(cache, plan, &cache->scratch);
    return binds ? bind_key(s, plan, w, nested) : 0;
}

void bindings_release_buffers(binding_cache *cache) {
    release_block(cache);
    for (int i = 0; i < cache->count; i++)
        for (size_t j = 0; j < cache->recent[i]->regions.count; j++)
            output_pool_empty(cache->recent[i]->regions.at[j].pool);
}

void bindings_free(binding_cache *cache) {
    release_block(cache);
    while (cache->count) binding_free(cache->recent[--cache->count]);
    tn_free(cache->scratch.at);
    tn_free(cache->varies);
}
