/* Reading zip archives. The offsets of fields are those of PKWARE's APPNOTE, section 4.3. */
#include <string.h>

#include "plugins/common/zip.h"

enum { LOCAL_SIZE = 30, ENTRY_SIZE = 46, END_SIZE = 22, LOCATOR_SIZE = 20, END64_SIZE = 56 };

/* The record of at least `size` bytes at `offset`, if it is there and starts with `signature`. */
static const uint8_t *record_at(const tn_source *source, uint64_t offset, uint64_t size,
                                uint32_t signature) {
    if (offset > source->byte_count || size > source->byte_count - offset) return NULL;
    return little_endian(source->bytes + offset, 4) == signature ? source->bytes + offset : NULL;
}

static void *damaged(tn_scope *s, const char *why) {
    tn_fail(s, TN_ERROR_FORMAT, "the zip archive is damaged: %s", why);
    return NULL;
}

bool zip_first_name_ends(const tn_source *source, const char *ending) {
    const uint8_t *header = record_at(source, 0, LOCAL_SIZE, ZIP_LOCAL_HEADER);
    size_t length = header ? little_endian(header + 26, 2) : 0, wanted = strlen(ending);
    return header && length >= wanted && LOCAL_SIZE + length <= source->byte_count &&
           memcmp(header + LOCAL_SIZE + length - wanted, ending, wanted) == 0;
}

static bool find_directory(const tn_source *source, uint64_t *offset, uint64_t *count) {
    const uint8_t *end = NULL;
    uint64_t at = source->byte_count;
    for (size_t comment = 0; !end && comment <= 0xffff && at > 0; comment++)
        end = record_at(source, --at, END_SIZE, ZIP_END);
    if (!end) return false;
    *count = little_endian(end + 10, 2);
    *offset = little_endian(end + 16, 4);

    const uint8_t *locator = record_at(source, at - LOCATOR_SIZE, LOCATOR_SIZE, ZIP64_LOCATOR);
    if (locator) end = record_at(source, little_endian(locator + 8, 8), END64_SIZE, ZIP64_END);
    if (locator && end) {
        *count = little_endian(end + 32, 8);
        *offset = little_endian(end + 48, 8);
    }
    return end != NULL;
}

/* Fields that are all ones have their real values, in order, in the zip64 extra field. */
static void widen_fields(zip_entry *entry, const uint8_t *extra, size_t left) {
    uint64_t *fields[] = {&entry->size, &entry->packed_size, &entry->header_offset};
    while (left >= 4) {
        size_t length = little_endian(extra + 2, 2), used = 0;
        if (length > left - 4) return;
        for (int i = 0; i < COUNT_OF(fields) && little_endian(extra, 2) == ZIP64_EXTRA; i++) {
            if (*fields[i] != UINT32_MAX || used + 8 > length) continue;
            *fields[i] = little_endian(extra + 4 + used, 8);
            used += 8;
        }
        extra += 4 + length;
        left -= 4 + length;
    }
}

zip_entry *zip_list(tn_scope *s, const tn_source *source, size_t *count) {
    uint64_t offset, total, unclaimed = source->byte_count;
    *count = 0;
    if (!find_directory(source, &offset, &total)) {
        bool begins_well = source_starts_with(source, "PK", 2);
        tn_fail(s, TN_ERROR_FORMAT, "%s",
                begins_well ? "the file is cut off: it lacks the directory that ends a zip archive"
                            : "this is not a zip archive");
        return NULL;
    }
    if (total > source->byte_count / ENTRY_SIZE) return damaged(s, "it claims too many entries");
    zip_entry *entries = tn_scope_alloc(s, total + 1, sizeof *entries);
    for (size_t i = 0; entries && i < total; i++) {
        const uint8_t *record = record_at(source, offset, ENTRY_SIZE, ZIP_DIRECTORY_ENTRY);
        if (!record) return damaged(s, "an entry of its directory is missing");
        size_t name = little_endian(record + 28, 2), extra = little_endian(record + 30, 2);
        offset += ENTRY_SIZE + name + extra + little_endian(record + 32, 2);
        if (offset > source->byte_count) return damaged(s, "its directory runs past the end");
        entries[i] = (zip_entry){
            .name = string_of(s, record + ENTRY_SIZE, name),
            .encrypted = record[8] & 1,
            .method = (uint16_t)little_endian(record + 10, 2),
            .checksum = (uint32_t)little_endian(record + 16, 4),
            .packed_size = little_endian(record + 20, 4),
            .size = little_endian(record + 24, 4),
            .header_offset = little_endian(record + 42, 4),
        };
        if (!entries[i].name) return NULL;
        widen_fields(&entries[i], record + ENTRY_SIZE + name, extra);

        /* Entries that share their data could unpack to any size. */
        if (entries[i].packed_size > unclaimed)
            return damaged(s, "its entries are larger than the file");
        unclaimed -= entries[i].packed_size;
    }
    if (entries) *count = total;
    return entries;
}

/* Sets where the entry's data starts, or gives what is wrong. */
static const char *locate(const tn_source *source, const zip_entry *entry, uint64_t *start) {
    const uint8_t *header = record_at(source, entry->header_offset, LOCAL_SIZE, ZIP_LOCAL_HEADER);
    if (!header) return "an entry is not where the directory says";
    *start = entry->header_offset + LOCAL_SIZE + little_endian(header + 26, 2) +
             little_endian(header + 28, 2);
    return *start + entry->packed_size > source->byte_count ? "an entry runs past the end" : NULL;
}

void zip_verify(const tn_source *source, zip_entry *entry) {
    uint64_t start;
    if (entry->checksum && entry->method == ZIP_STORED && !locate(source, entry, &start) &&
        zip_checksum(0, source->bytes + start, entry->packed_size) == entry->checksum)
        entry->checksum = 0;
}

tn_tensor *zip_read(tn_scope *s, const tn_source *source, const zip_entry *entry) {
    uint64_t start;
    const char *problem = locate(source, entry, &start);
    if (problem) return damaged(s, problem);
    bool stored = entry->method == ZIP_STORED;
    if (entry->encrypted || (!stored && entry->method != ZIP_DEFLATED)) {
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "the entry is %s, and only stored or deflated ones are read",
                entry->encrypted ? "encrypted" : "compressed by an unusual method");
        return NULL;
    }
    if (stored ? entry->size != entry->packed_size
               : entry->size / DEFLATE_MAX_RATIO > entry->packed_size)
        return damaged(s, "an entry's two sizes disagree");

    tn_dims shape = TN_DIMS((int64_t)entry->size);
    tn_tensor *content = stored ? tn_from_bytes(s, source->content, start, TN_U8, shape, NULL)
                                : tn_empty_host(s, TN_U8, shape);
    if (content && !stored)
        zip_inflate(s, source->bytes + start, entry->packed_size, tn_data_ptr(content),
                    entry->size);
    if (tn_scope_status(s) != TN_OK) return NULL;

    /* PyTorch can be told to leave checksums out, and then writes 0. */
    if (entry->checksum && zip_checksum(0, tn_data_ptr(content), entry->size) != entry->checksum)
        return damaged(s, "an entry does not match its checksum");
    return content;
}
