/* Zip archives, as NumPy and PyTorch use them: stored or deflated entries, with zip64. */
#ifndef TENON_PLUGINS_ZIP_H
#define TENON_PLUGINS_ZIP_H

#include "plugins/common/common.h"

enum {
    ZIP_LOCAL_HEADER = 0x04034b50,
    ZIP_DIRECTORY_ENTRY = 0x02014b50,
    ZIP_END = 0x06054b50,
    ZIP64_END = 0x06064b50,
    ZIP64_LOCATOR = 0x07064b50,
    ZIP64_EXTRA = 1,
    ZIP_STORED = 0,
    ZIP_DEFLATED = 8
};

typedef struct zip_entry {
    const char *name;
    uint64_t header_offset;
    uint64_t packed_size;
    uint64_t size;
    uint32_t checksum;
    uint16_t method;
    bool encrypted;
} zip_entry;

/* Whether the source is a zip archive whose first entry's name ends so. */
bool zip_first_name_ends(const tn_source *source, const char *ending);

/* The entries in the directory's order, owned by `s`; NULL if the archive is damaged. */
zip_entry *zip_list(tn_scope *s, const tn_source *source, size_t *count);

/* An entry as a u8 vector: a view of the file where it is stored, else a copy. */
tn_tensor *zip_read(tn_scope *s, const tn_source *source, const zip_entry *entry);

/* Checks a stored entry's checksum ahead of zip_read, on any thread. One that holds becomes 0. */
void zip_verify(const tn_source *source, zip_entry *entry);

/* An entry's content is given in pieces, so that a header need not be copied before its data. */
typedef struct zip_piece {
    const void *data;
    size_t size;
} zip_piece;

/* Writes the entry that has this `name` and `method`, and fills in the rest of it. Stored content
 * starts at a multiple of 64 bytes, so that it can be used in place. */
tn_status zip_write_entry(tn_scope *s, FILE *file, zip_entry *entry, const zip_piece *pieces,
                          int piece_count);
void zip_write_directory(FILE *file, const zip_entry *entries, size_t count);

/* The parts that need zlib. Without it there is still a checksum, and the other two fail. */
uint32_t zip_checksum(uint32_t so_far, const void *data, size_t size);
tn_status zip_inflate(tn_scope *s, const uint8_t *from, size_t from_size, uint8_t *to,
                      size_t to_size);
tn_status zip_deflate(tn_scope *s, FILE *file, const zip_piece *pieces, int piece_count);

#endif
