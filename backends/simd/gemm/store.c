/* Memory for packed weights. The layers of a large plan share a few blocks, so that small weights
 * lie on huge pages too, and so that each thread can have the system clear pages of its own. */
#include "backends/simd/gemm/layer.h"

enum { MIN_SHARED = 4 * TN_HUGE_PAGE };

typedef struct block {
    struct block *previous;
    char *memory;
    int64_t bytes, used;
    int64_t filled; /* huge pages */
} block;

/* One thread makes a plan. The graph's weights may then become owners too. */
struct weight_store {
    _Atomic int64_t owners;
    int64_t expected; /* bytes that are still to be packed, roughly */
    block *last;
    tn_page_supply supply;
};

weight_store *store_new(tn_scope *s) {
    weight_store *store = tn_alloc(s, 1, sizeof *store);
    if (store) store->owners = 1;
    return store;
}

weight_store *store_retain(weight_store *store) {
    store->owners++;
    return store;
}

void store_expect(weight_store *store, layer *l, int64_t bytes) {
    store->expected += bytes;
    l->store = store_retain(store);
    l->expected_bytes = bytes;
}

void store_release(weight_store *store) {
    if (!store || --store->owners > 0) return;
    for (block *b = store->last, *previous; b; b = previous) {
        previous = b->previous;
        tn_free(b->memory);
        tn_free(b);
    }
    tn_free(store);
}

static block *block_with_room(tn_scope *s, weight_store *store, int64_t bytes) {
    if (store->last && store->last->bytes - store->last->used >= bytes) return store->last;
    block *b = tn_alloc(s, 1, sizeof *b);
    if (!b) return NULL;
    *b = (block){.previous = store->last, .bytes = bytes + store->expected};
    b->memory = tn_alloc_aligned(s, (size_t)b->bytes, 1);
    if (b->memory) return store->last = b;
    tn_free(b);
    return NULL;
}

tn_status layer_allocate(const tn_job *job, layer *l, int64_t words) {
    weight_store *store = l->store;
    l->words = words;
    if (!store || (!store->last && store->expected < MIN_SHARED)) {
        store_release(store);
        l->store = NULL;
        l->weights = tn_alloc_aligned(job->scope, (size_t)words, sizeof(float));
        return tn_scope_status(job->scope);
    }
    const int64_t bytes = round_up(mul_sat(words, sizeof(float)), 64);
    store->expected -= l->expected_bytes;
    block *b = block_with_room(job->scope, store, bytes);
    if (!b) return tn_scope_status(job->scope);
    l->weights = (void *)(b->memory + b->used);
    b->used += bytes;
    const int64_t pages = min(b->bytes, b->used + store->expected) / TN_HUGE_PAGE;
    while (b->filled < min(pages, divide_up(b->used, TN_HUGE_PAGE)) && !tn_job_cancelled(job)) {
        b->filled += tn_prefault(job->scope, &store->supply, b->memory + b->filled * TN_HUGE_PAGE,
                                 pages - b->filled, NULL, NULL);
    }
    return TN_OK;
}

void layer_deallocate(layer *l) {
    weight_store *store = l->store;
    if (!store) {
        tn_free(l->weights);
        return;
    }
    block *b = store->last;
    b->used = (char *)l->weights - b->memory;
    if (b->used == 0) {
        store->last = b->previous;
        tn_free(b->memory);
        tn_free(b);
    }
    store_release(store);
}
