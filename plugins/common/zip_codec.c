/* Zip's checksum and compression: through zlib, or as much as can be had without it. */
#include "plugins/common/zip.h"

#ifdef HAVE_ZLIB
#define ZLIB_CONST
#include <zlib.h>
#endif

#ifdef HAVE_LIBDEFLATE

#include <libdeflate.h>

/* It has the CPU's carry-less multiplication, and so keeps up with reading the file. */
uint32_t zip_checksum(uint32_t so_far, const void *data, size_t size) {
    return size ? libdeflate_crc32(so_far, data, size) : so_far;
}

#elif defined HAVE_ZLIB

uint32_t zip_checksum(uint32_t so_far, const void *data, size_t size) {
    return size ? (uint32_t)crc32_z(so_far, data, size) : so_far;
}

#else

uint32_t zip_checksum(uint32_t so_far, const void *data, size_t size) {
    uint32_t table[256], checksum = ~so_far;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xedb88320U;
    }
    for (size_t i = 0; i < size; i++)
        checksum = checksum >> 8 ^ table[(checksum ^ ((const uint8_t *)data)[i]) & 0xff];
    return ~checksum;
}

#endif

#ifdef HAVE_ZLIB

/* zlib counts in 32 bits, so it is given large buffers a part at a time. */
static void refill(uInt *available, size_t *left) {
    if (*available) return;
    *available = *left < (1U << 30) ? (uInt)*left : 1U << 30;
    *left -= *available;
}

tn_status zip_inflate(tn_scope *s, const uint8_t *from, size_t from_size, uint8_t *to,
                      size_t to_size) {
    uint8_t nowhere;
    z_stream stream = {.next_in = from, .next_out = to ? to : &nowhere};
    int result = inflateInit2(&stream, -MAX_WBITS);
    while (result == Z_OK) {
        refill(&stream.avail_in, &from_size);
        refill(&stream.avail_out, &to_size);
        result = inflate(&stream, Z_NO_FLUSH);
    }
    if (result == Z_MEM_ERROR) tn_fail(s, TN_ERROR_MEMORY, "out of memory for decompressing");
    if (result != Z_STREAM_END || stream.avail_out || to_size)
        tn_fail(s, TN_ERROR_FORMAT, "the compressed data is damaged: %s",
                stream.msg ? stream.msg : "it does not have the stated size");
    inflateEnd(&stream);
    return tn_scope_status(s);
}

static void drain(z_stream *stream, int flush, FILE *file) {
    uint8_t packed[1 << 14];
    do {
        stream->next_out = packed;
        stream->avail_out = sizeof packed;
        deflate(stream, flush);
        fwrite(packed, 1, sizeof packed - stream->avail_out, file);
    } while (stream->avail_out == 0);
}

tn_status zip_deflate(tn_scope *s, FILE *file, const zip_piece *pieces, int piece_count) {
    z_stream stream = {0};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, -MAX_WBITS, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return tn_fail(s, TN_ERROR_MEMORY, "out of memory for compressing");
    for (int i = 0; i < piece_count; i++) {
        stream.next_in = pieces[i].data;
        for (size_t left = pieces[i].size; left;) {
            refill(&stream.avail_in, &left);
            drain(&stream, Z_NO_FLUSH, file);
        }
    }
    drain(&stream, Z_FINISH, file);
    deflateEnd(&stream);
    return TN_OK;
}

#else

static tn_status lacks_zlib(tn_scope *s) {
    return tn_fail(s, TN_ERROR_UNSUPPORTED,
                   "compression needs zlib, which this build lacks (Debian: zlib1g-dev)");
}

tn_status zip_inflate(tn_scope *s, const uint8_t *from, size_t from_size, uint8_t *to,
                      size_t to_size) {
    (void)from, (void)from_size, (void)to, (void)to_size;
    return lacks_zlib(s);
}

tn_status zip_deflate(tn_scope *s, FILE *file, const zip_piece *pieces, int piece_count) {
    (void)file, (void)pieces, (void)piece_count;
    return lacks_zlib(s);
}

#endif
