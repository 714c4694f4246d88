/* A workspace's bindings (binding.h), for the shapes that it has met lately. */
#ifndef TENON_LIB_PLAN_BINDING_CACHE_H
#define TENON_LIB_PLAN_BINDING_CACHE_H

#include "core/registry/call.h"

enum { MOST_BINDINGS = 16 };

struct workspace;

/* Keys that have nothing made for them yet. Starts zeroed. */
typedef struct key_sightings {
    struct sighted_key {
        uint64_t hash;
        int count;
    } ring[MOST_BINDINGS];
    unsigned count;
    int wasted; /* how many in a row were displaced before they had repaid their making */
} key_sightings;

/* Counts a run with this key, and says whether it is time to make something for it. */
bool key_has_recurred(key_sightings *seen, const signature *key, bool fits);

/* What was made for some key has had to go, after so many runs. */
void key_note_displaced(key_sightings *seen, uint64_t runs);

bool signatures_equal(const signature *a, const signature *b);

/* Starts zeroed. */
typedef struct binding_cache {
    struct plan_binding *recent[MOST_BINDINGS]; /* the last one used first */
    int count;
    key_sightings sightings;
    signature scratch;
    bool *varies; /* for each value: its layout has changed while the inputs' did not */

    storage *block;      /* one piece of the arena serves all, until a run is not bound */
    size_t unused_bytes; /* of that, in the last run */
} binding_cache;

/* Runs the plan from the inputs among the workspace's values, by a binding or while making one.
 * Gives the first step that is still to be run in the ordinary way. */
int bindings_run(tn_scope *s, tn_plan *plan, struct workspace *w, bool nested);

/* Gives up the block and the spare outputs. The bindings stay. */
void bindings_release_buffers(binding_cache *cache);

void bindings_free(binding_cache *cache);

#endif
