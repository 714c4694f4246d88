/* Batches of the rows of some tensors, in order or shuffled. */
#include <string.h>

#include "lib/api/train/optimizer.h"

struct tn_loader {
    object object;
    int64_t rows, batch_size;
    bool shuffle, drop_last;
    tn_tensor *order;    /* i64 [rows] on the host: this epoch's */
    tn_tensor *position; /* i64 on the host: how many of those have been given */
    int count;
    tn_tensor *tensors[];
};

static void destroy(void *self) {
    tn_loader *l = self;
    for (int i = 0; i < l->count; i++) object_release(l->tensors[i]);
    object_release(l->order);
    object_release(l->position);
    tn_free(l);
}

tn_loader *tn_loader_new(tn_scope *s, tn_tensor *const *tensors, int count, int64_t batch_size,
                         bool shuffle, bool drop_last) {
    const char *caller = "loader_new";
    if (!scope_needs(s, tensors, caller, "the list") || !check_not_recording(s, caller))
        return NULL;
    if (count < 1 || batch_size < 1)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: it needs a tensor, and a batch_size of at least 1",
                caller);
    for (int i = 0; i < count && scope_ok(s); i++) {
        check_rank(s, caller, tensors[i], 1, TN_MAX_RANK, "a tensor with rows");
        if (tn_size(tensors[i], 0) != tn_size(tensors[0], 0))
            tn_fail(s, TN_ERROR_SHAPE, "%s: tensor 0 has %lld rows, but tensor %d has %lld", caller,
                    (long long)tn_size(tensors[0], 0), i, (long long)tn_size(tensors[i], 0));
    }
    tn_loader *l =
        scope_ok(s) ? tn_alloc(s, 1, sizeof *l + (size_t)count * sizeof(tn_tensor *)) : NULL;
    if (!l) return NULL;
    object_init(&l->object, destroy);
    l->rows = tn_size(tensors[0], 0);
    l->batch_size = batch_size;
    l->shuffle = shuffle;
    l->drop_last = drop_last;
    l->count = count;
    for (int i = 0; i < count; i++) l->tensors[i] = object_retain(tensors[i]);
    const uint64_t mark = tn_mark(s);
    l->order = object_retain(tn_empty_host(s, TN_I64, TN_DIMS(l->rows)));
    int64_t *order = tn_data_ptr(l->order);
    for (int64_t i = 0; order && i < l->rows; i++) order[i] = i;
    l->position = object_retain(tn_zero_(s, tn_empty_host(s, TN_I64, TN_DIMS())));
    return tn_drop_since(s, mark, scope_adopt(s, l));
}

/* Gives false at the end of the epoch. */
static bool take_batch(tn_scope *s, tn_loader *l, tn_tensor **batch) {
    const int64_t position = tn_item_as_int64(s, l->position);
    if (position < 0 || position > l->rows) {
        tn_fail(s, TN_ERROR_STATE, "loader_next: the restored position is not among the rows");
        return false;
    }
    const int64_t left = l->rows - position, size = left < l->batch_size ? left : l->batch_size;
    if (size == 0 || (l->drop_last && size < l->batch_size)) {
        tn_zero_(s, l->position);
        return false;
    }
    if (position == 0 && l->shuffle) tn_copy_(s, l->order, tn_randperm(s, l->rows, TN_I64));
    /* A copy, since the tape may hold it when the next epoch rewrites the order. */
    tn_tensor *rows = tn_empty_host(s, TN_I64, TN_DIMS(size));
    if (!rows) return false;
    memcpy(tn_data_ptr(rows), (int64_t *)tn_data_ptr(l->order) + position,
           (size_t)size * sizeof(int64_t));
    for (int i = 0; i < l->count; i++)
        batch[i] = tn_index_select(s, l->tensors[i], 0, beside(s, rows, l->tensors[i]));
    if (scope_ok(s)) *(int64_t *)tn_data_ptr(l->position) = position + size;
    return true;
}

bool tn_loader_next(tn_scope *s, tn_loader *l, tn_tensor **batch, int count) {
    const char *caller = "loader_next";
    for (int i = 0; batch && i < count; i++) batch[i] = NULL;
    if (!scope_needs(s, l, caller, "the loader") || !scope_needs(s, batch, caller, "the batch") ||
        !check_not_recording(s, caller))
        return false;
    if (count != l->count) {
        tn_fail(s, TN_ERROR_ARGUMENT, "%s: a batch has %d tensors, not %d", caller, l->count,
                count);
        return false;
    }
    const uint64_t mark = tn_mark(s);
    const bool has_more = take_batch(s, l, batch);
    return scope_drop_since(s, mark, batch, count) == TN_OK && has_more;
}

int64_t tn_loader_length(const tn_loader *l) {
    if (!l) return 0;
    return l->rows / l->batch_size + (!l->drop_last && l->rows % l->batch_size != 0);
}

tn_map *tn_loader_state(tn_scope *s, tn_loader *l) {
    if (!scope_needs(s, l, "loader_state", "the loader")) return NULL;
    tn_map *state = tn_map_new(s);
    tn_map_set(s, state, "loader.order", l->order);
    tn_map_set(s, state, "loader.position", l->position);
    return scope_ok(s) ? state : NULL;
}
