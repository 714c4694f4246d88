/* Finding the entries of PyTorch's zip archives by name. */
#include "plugins/pytorch/archive.h"

enum { MIB = 1 << 20, FREELY_UNPACKED_MIB = 32, MOST_GROWTH = 64 };

bool archive_lists(const tn_source *source, const char *ending) {
    enum { TAIL = 65536, NAME_LENGTH_AT = 28, NAME_AT = 46 };
    size_t count = source->byte_count, wanted = strlen(ending);
    if (!source_starts_with(source, "PK\3\4", 4)) return false;
    for (size_t at = count > TAIL ? count - TAIL : 0; at + NAME_AT <= count; at++) {
        const uint8_t *record = source->bytes + at;
        if (*record != 'P' || little_endian(record, 4) != ZIP_DIRECTORY_ENTRY) continue;
        size_t length = little_endian(record + NAME_LENGTH_AT, 2);
        if (length >= wanted && length <= count - at - NAME_AT &&
            memcmp(record + NAME_AT + length - wanted, ending, wanted) == 0)
            return true;
    }
    return false;
}

static bool list_entries(archive *a, tn_scope *s, const tn_source *source) {
    *a = (archive){.s = s, .source = source};
    import_arena arena = {.s = s};
    size_t count;
    zip_entry *entries = zip_list(s, source, &count);
    a->entries = tn_scope_alloc(s, count + 1, sizeof *a->entries);
    a->contents = tn_scope_alloc(s, count + 1, sizeof *a->contents);
    if (!names_init(&arena, &a->names, count + 1) || tn_scope_status(s) != TN_OK) return false;
    for (size_t i = 0; i < count; i++) {
        const char *slash = strchr(entries[i].name, '/');
        a->entries[names_add(&a->names, slash ? slash + 1 : entries[i].name)] = &entries[i];
    }
    return true;
}

static bool read_byte_order(archive *a) {
    tn_tensor *order = archive_read(a, "byteorder", "");
    a->is_big_endian = tn_numel(order) == 3 && memcmp(tn_data_ptr(order), "big", 3) == 0;
    return tn_scope_status(a->s) == TN_OK;
}

bool archive_open(archive *a, tn_scope *s, const tn_source *source) {
    return list_entries(a, s, source) && read_byte_order(a);
}

bool archive_open_program(archive *a, tn_scope *s, const tn_source *source) {
    if (!list_entries(a, s, source)) return false;
    uint64_t room =
        (uint64_t)FREELY_UNPACKED_MIB * MIB + (uint64_t)source->byte_count * MOST_GROWTH;
    for (int i = 0; i < a->names.count; i++) {
        /* Where the Python source was: never read, and very repetitive. */
        if (ends_with(a->names.names[i], ".debug_pkl")) continue;
        if (a->entries[i]->size > room) {
            tn_fail(s, TN_ERROR_FORMAT,
                    "the archive unpacks to more than the limit, %d MiB and %d times its own size",
                    FREELY_UNPACKED_MIB, MOST_GROWTH);
            return false;
        }
        room -= a->entries[i]->size;
    }
    return read_byte_order(a);
}

typedef struct verification {
    archive *archive;
    int other_count;
    tn_task *other;
    void *context;
} verification;

static void verify_one(void *context, int64_t index, int worker) {
    const verification *v = context;
    if (index < v->other_count)
        v->other(v->context, index, worker);
    else if (after(v->archive->names.names[index - v->other_count], "data/"))
        zip_verify(v->archive->source, v->archive->entries[index - v->other_count]);
}

void archive_verify(archive *a, int count, tn_task *other, void *context) {
    if (tn_scope_status(a->s) == TN_OK)
        tn_parallel(a->s, (int64_t)count + a->names.count, verify_one,
                    &(verification){a, count, other, context});
}

tn_tensor *archive_read(archive *a, const char *start, const char *rest) {
    char name[4096];
    if (tn_scope_status(a->s) != TN_OK) return NULL;
    bool fits = (size_t)snprintf(name, sizeof name, "%s%s", start, rest) < sizeof name;
    int index = fits ? names_find(&a->names, name) : -1;
    if (index < 0) return TN_NONE;
    if (!a->contents[index]) a->contents[index] = zip_read(a->s, a->source, a->entries[index]);
    return a->contents[index];
}
