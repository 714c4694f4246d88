/* One copy of equal packed weights for all plans. They are found by their content, so it does not
 * matter how a plan came by them: from a graph's constant, by folding, or from a trace. */
#include <pthread.h>

#include "backends/simd/gemm/layer.h"

enum { MIN_WORDS = 256, BUCKETS = 1024, SAMPLES = 32 };

struct shared_weights {
    shared_weights *next;
    int64_t users; /* layers */
    uint64_t hash;
    int64_t words;
    float *weights;
    weight_store *store; /* owns `weights`, unless it is NULL */
};

static shared_weights *buckets[BUCKETS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&mutex); }

static void unlock(void) { pthread_mutex_unlock(&mutex); }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(lock, unlock, unlock); }

/* Of a few words only, so that weights without a twin are not read again. */
static uint64_t hash_of(const float *weights, int64_t words) {
    uint64_t hash = (uint64_t)words;
    for (int64_t i = 0; i < SAMPLES; i++) {
        uint32_t bits;
        memcpy(&bits, weights + (words - 1) / SAMPLES * i + i % 7, sizeof bits);
        hash = (hash ^ bits) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static shared_weights **bucket_of(uint64_t hash) { return &buckets[(hash >> 32) % BUCKETS]; }

static shared_weights *find_twin(const layer *l, uint64_t hash) {
    for (shared_weights *twin = *bucket_of(hash); twin; twin = twin->next) {
        if (twin->hash == hash && twin->words == l->words &&
            memcmp(twin->weights, l->weights, (size_t)l->words * sizeof(float)) == 0) {
            return twin;
        }
    }
    return NULL;
}

void layer_share(const tn_job *job, layer *l) {
    if (l->words < MIN_WORDS || tn_job_cancelled(job)) return;
    shared_weights *own = tn_alloc(job->scope, 1, sizeof *own);
    if (!own) return;
    const uint64_t hash = hash_of(l->weights, l->words);
    lock();
    shared_weights *shared = find_twin(l, hash);
    if (!shared) {
        *own = (shared_weights){*bucket_of(hash), 0, hash, l->words, l->weights, l->store};
        *bucket_of(hash) = shared = own;
    }
    shared->users++;
    if (shared != own && shared->store) store_retain(shared->store);
    unlock();
    l->shared = shared;
    if (shared == own) return;
    tn_free(own);
    layer_deallocate(l);
    l->weights = shared->weights;
    l->store = shared->store;
}

void layer_free_weights(layer *l) {
    shared_weights *shared = l->shared;
    bool is_last = true;
    if (shared) {
        lock();
        is_last = --shared->users == 0;
        shared_weights **link = bucket_of(shared->hash);
        while (*link != shared) link = &(*link)->next;
        if (is_last) *link = shared->next;
        unlock();
    }
    if (is_last && !l->store) tn_free(l->weights);
    if (is_last) tn_free(shared);
    store_release(l->store);
}
