/* A pool of outputs. It keeps a dropped tensor's handle and storage, and its buffer if that is a
 * small one on the host; the device's own cache keeps any other. */
#include "lib/plan/output_pool.h"

/* Two serve a loop that feeds a run's output to the next. */
enum { SPARES = 2, LARGEST_KEPT = 64 << 10 };

typedef struct pooled_tensor {
    tn_tensor tensor;
    output_pool *pool; /* retained */
    storage *memory;   /* while it is spare */
} pooled_tensor;

struct output_pool {
    object object;
    device *device;
    size_t bytes;
    _Atomic(pooled_tensor *) spares[SPARES];
};

static pooled_tensor closed; /* fills the places of a closed pool */

output_pool *output_pool_new(device *d, size_t bytes) {
    output_pool *pool = tn_alloc(NULL, 1, sizeof *pool);
    if (!pool) return NULL;
    object_init(&pool->object, tn_free);
    pool->device = d;
    pool->bytes = bytes;
    return pool;
}

size_t output_pool_most_bytes(size_t bytes) {
    return SPARES * (sizeof(pooled_tensor) + sizeof(storage) + (bytes < LARGEST_KEPT ? bytes : 0));
}

static void free_spare(pooled_tensor *spare) {
    object_release(spare->memory);
    object_release(spare->pool);
    tn_free(spare);
}

/* The caller may have made views of it, or made the handle a view of something else. */
static bool is_reusable(const output_pool *pool, const storage *memory) {
    return memory && object_is_unshared(memory) && memory->device == pool->device &&
           memory->bytes == pool->bytes && !memory->deleter &&
           (memory->kind == STORAGE_INLINE || memory->kind == STORAGE_OWNED) &&
           !(memory->lent && pool->device->owner);
}

static void free_large_buffer(storage *memory) {
    if (memory->kind != STORAGE_OWNED || (!memory->device->owner && memory->bytes < LARGEST_KEPT))
        return;
    device_free(memory->device, memory->buffer, memory->bytes, memory->use);
    memory->own_use = (buffer_use){0};
    memory->kind = STORAGE_INLINE;
    memory->buffer = NULL;
}

static void give_back(void *self) {
    pooled_tensor *old = self;
    output_pool *pool = old->pool;
    old->memory = old->tensor.storage;
    old->tensor.storage = NULL;
    tensor_release_parts(&old->tensor);
    if (is_reusable(pool, old->memory)) {
        object_release(atomic_exchange(&old->memory->taint, NULL));
        free_large_buffer(old->memory);
        for (int i = 0; i < SPARES; i++)
            if (atomic_compare_exchange_strong(&pool->spares[i], &(pooled_tensor *){NULL}, old))
                return;
    }
    free_spare(old);
}

static pooled_tensor *make(tn_scope *s, output_pool *pool) {
    pooled_tensor *fresh = memory_new(s, sizeof *fresh);
    if (!fresh) return NULL;
    struct arena *outer = s->activity.arena;
    s->activity.arena = NULL;
    fresh->memory = storage_new(s, pool->device, pool->bytes);
    s->activity.arena = outer;
    fresh->pool = object_retain(pool);
    return fresh;
}

static bool renew(tn_scope *s, storage *memory) {
    atomic_store_explicit(&memory->version, 0, memory_order_relaxed);
    atomic_store_explicit(&memory->lent, false, memory_order_relaxed);
    memory->recording = s->recording;
    memory->read_only = false;
    if (memory->buffer || !memory->bytes) return true;
    memory->buffer = device_allocate(s, memory->device, memory->bytes, memory->use);
    if (memory->buffer) memory->kind = STORAGE_OWNED;
    return memory->buffer != NULL;
}

tn_tensor *output_pool_take(tn_scope *s, output_pool *pool, const tn_operand *like) {
    pooled_tensor *t = NULL;
    for (int i = 0; i < SPARES && !t; i++) t = atomic_exchange(&pool->spares[i], NULL);
    if (!t && !(t = make(s, pool))) return NULL;
    if (!t->memory || !renew(s, t->memory)) {
        free_spare(t);
        return NULL;
    }
    t->tensor = (tn_tensor){.value = -1, .operand = *like};
    object_init(&t->tensor.object, give_back);
    tensor_point_at(&t->tensor, t->memory, 0);
    return &t->tensor;
}

static void replace_spares(output_pool *pool, pooled_tensor *by) {
    for (int i = 0; pool && i < SPARES; i++) {
        pooled_tensor *spare = atomic_exchange(&pool->spares[i], by);
        if (spare) free_spare(spare);
    }
}

void output_pool_empty(output_pool *pool) { replace_spares(pool, NULL); }

void output_pool_close(output_pool *pool) {
    replace_spares(pool, &closed);
    object_release(pool);
}
