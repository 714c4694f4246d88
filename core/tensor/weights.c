/* Giving up the pages of weights that a packed form stands for, and getting them back. */
#include "core/tensor/weights.h"

#include <string.h>

#include "core/os/memory.h"

/* Each replacement splits a mapping, and Linux allows a process 65,530 of those. */
enum { SMALLEST_REPLACED = 64 << 10, MOST_REPLACED = 8192 };

/* The pages [first, end) of a file, by their numbers. */
typedef struct page_range {
    size_t first, end;
} page_range;

typedef struct replacement {
    page_range pages;  /* those that lie wholly within the weight */
    char *start, *end; /* of the weight */
    tn_packing packing;
} replacement;

typedef struct file_weights {
    fork_safe_lock lock;
    size_t page_bytes;
    int readers;
    LIST(replacement) replaced;
    bool pinned[]; /* for each page: it must stay */
} file_weights;

static size_t offset_in(const storage *file, const void *address) {
    return (size_t)((const char *)address - (const char *)file->buffer);
}

static page_range pages_under(const storage *file, const void *start, size_t bytes) {
    size_t page = file->weights->page_bytes, offset = offset_in(file, start);
    return (page_range){offset / page, (offset + bytes + page - 1) / page};
}

static page_range pages_within(const storage *file, const void *start, size_t bytes) {
    size_t page = file->weights->page_bytes, offset = offset_in(file, start);
    return (page_range){(offset + page - 1) / page, (offset + bytes) / page};
}

static char *address_of(const storage *file, page_range pages) {
    return (char *)file->buffer + pages.first * file->weights->page_bytes;
}

static size_t bytes_of(const storage *file, page_range pages) {
    return (pages.end - pages.first) * file->weights->page_bytes;
}

void weights_track(tn_scope *s, storage *file) {
    if (file->kind != STORAGE_READ || !file->read_only || file->weights) return;
    size_t page_bytes = os_page_bytes();
    file->weights = tn_alloc(s, 1, sizeof(file_weights) + file->bytes / page_bytes + 1);
    if (!file->weights) return;
    lock_init(&file->weights->lock);
    file->weights->page_bytes = page_bytes;
}

static void drop_replacement(storage *file, size_t index) {
    file_weights *weights = file->weights;
    replacement old = weights->replaced.at[index];
    weights->replaced.at[index] = weights->replaced.at[--weights->replaced.count];
    cpu_device.bytes_in_use += bytes_of(file, old.pages);
    old.packing.release(old.packing.context);
}

void weights_forget(storage *file) {
    if (!file->weights) return;
    while (file->weights->replaced.count) drop_replacement(file, 0);
    tn_free(file->weights->replaced.at);
    tn_free(file->weights);
}

static bool overlaps(const replacement *r, const char *start, const char *end) {
    return r->start < end && start < r->end;
}

static void restore(storage *file, const char *start, size_t bytes) {
    file_weights *weights = file->weights;
    for (size_t i = weights->replaced.count; i-- > 0;) {
        const replacement *r = &weights->replaced.at[i];
        if (!overlaps(r, start, start + bytes)) continue;
        os_protect_pages(address_of(file, r->pages), bytes_of(file, r->pages), true);
        r->packing.unpack(r->packing.context, r->start);
        drop_replacement(file, i);
    }
}

/* Whether `file` is now among the reader's. */
static bool join_readers(tn_scope *s, storage *file) {
    weight_reader *reader = s ? s->activity.weight_reader : NULL;
    if (!reader) return false;
    for (size_t i = reader->files.count; i-- > 0;)
        if (reader->files.at[i] == file) return true;
    if (!LIST_ADD(s, reader->files, file)) return false;
    object_retain(file);
    file->weights->readers++;
    return true;
}

void weight_reader_finish(weight_reader *reader) {
    for (size_t i = 0; i < reader->files.count; i++) {
        file_weights *weights = reader->files.at[i]->weights;
        lock_take(&weights->lock);
        weights->readers--;
        lock_release(&weights->lock);
        object_release(reader->files.at[i]);
    }
    tn_free(reader->files.at);
}

void weights_expose_tracked(tn_scope *s, storage *part) {
    storage *file = storage_root(part);
    page_range pages = pages_under(file, part->buffer, part->bytes);
    lock_take(&file->weights->lock);
    restore(file, part->buffer, part->bytes);
    if (!join_readers(s, file)) {
        memset(file->weights->pinned + pages.first, true, pages.end - pages.first);
        atomic_store_explicit(&part->is_pinned, true, memory_order_release);
    }
    lock_release(&file->weights->lock);
}

static bool give_up_pages(storage *file, const replacement *r) {
    file_weights *weights = file->weights;
    if (weights->readers != 1 || weights->replaced.count == MOST_REPLACED ||
        r->pages.first >= r->pages.end ||
        memchr(weights->pinned + r->pages.first, true, r->pages.end - r->pages.first))
        return false;
    for (size_t i = 0; i < weights->replaced.count; i++)
        if (overlaps(&weights->replaced.at[i], r->start, r->end)) return false;
    if (!LIST_ADD(NULL, weights->replaced, *r)) return false;
    char *start = address_of(file, r->pages);
    size_t bytes = bytes_of(file, r->pages);
    /* The huge pages at the two ends are freed only when memory runs short. Splitting them here
     * would make a load a fifth slower. */
    os_discard_pages(start, bytes);
    os_protect_pages(start, bytes, false);
    cpu_device.bytes_in_use -= bytes;
    return true;
}

void weights_replace(tn_scope *s, storage *part, void *start, size_t bytes,
                     const tn_packing *packing) {
    storage *file = storage_root(part);
    bool replaces = file->weights && bytes >= SMALLEST_REPLACED && scope_ok(s);
    if (replaces) {
        replacement r = {pages_within(file, start, bytes), start, (char *)start + bytes, *packing};
        lock_take(&file->weights->lock);
        replaces = join_readers(s, file) && give_up_pages(file, &r);
        lock_release(&file->weights->lock);
    }
    if (!replaces) packing->release(packing->context);
}
