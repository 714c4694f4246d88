/* Which way up a picture is meant to be seen: as EXIF says or, where it does not, as XMP does. */
#include <string.h>

#include "plugins/image/image.h"

static int valid(uint64_t orientation) {
    return orientation >= 1 && orientation <= 8 ? (int)orientation : 1;
}

int exif_orientation(const uint8_t *tiff, size_t size) {
    enum { ENTRY_SIZE = 12, ORIENTATION = 0x0112, LONG = 4 };
    if (size >= EXIF_PREFIX_SIZE && memcmp(tiff, EXIF_PREFIX, EXIF_PREFIX_SIZE) == 0) {
        tiff += EXIF_PREFIX_SIZE;
        size -= EXIF_PREFIX_SIZE;
    }
    if (size < 8 || (memcmp(tiff, "II", 2) != 0 && memcmp(tiff, "MM", 2) != 0)) return 0;
    uint64_t (*number)(const uint8_t *, int) = tiff[0] == 'I' ? little_endian : big_endian;
    uint64_t directory = number(tiff + 4, 4);
    uint64_t count = directory + 2 <= size ? number(tiff + directory, 2) : 0;
    for (uint64_t at = directory + 2; count-- && at + ENTRY_SIZE <= size; at += ENTRY_SIZE)
        if (number(tiff + at, 2) == ORIENTATION)
            return valid(number(tiff + at + 8, number(tiff + at + 2, 2) == LONG ? 4 : 2));
    return 0;
}

/* RDF lets the property be an attribute, tiff:Orientation="6", or an element. */
int xmp_orientation(const char *packet, size_t size) {
    static const char property[] = "tiff:Orientation";
    const char *at = memmem(packet, size, property, sizeof property - 1), *end = packet + size;
    if (!at) return 0;
    at += sizeof property - 1;
    while (at < end && *at && strchr(" \t\r\n=\"'>", *at)) at++;
    return at < end && *at >= '0' && *at <= '9' ? valid((uint64_t)(*at - '0')) : 0;
}

tn_tensor *pixels_upright(tn_scope *s, tn_tensor *pixels, int orientation) {
    if (!pixels || orientation <= 1) return pixels;
    bool transposed = orientation >= 5;
    bool rows_reversed =
        orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    bool columns_reversed =
        orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    int64_t rows = tn_size(pixels, 0), columns = tn_size(pixels, 1), channels = tn_size(pixels, 2);
    int64_t height = transposed ? columns : rows, width = transposed ? rows : columns;
    size_t pixel_size = (size_t)channels * (size_t)(tn_dtype_bits(tn_dtype_of(pixels)) / 8);

    tn_tensor *upright = tn_empty_host(s, tn_dtype_of(pixels), TN_DIMS(height, width, channels));
    const uint8_t *from = tn_data_ptr(pixels);
    uint8_t *to = tn_data_ptr(upright);
    for (int64_t y = 0; to && y < height; y++) {
        for (int64_t x = 0; x < width; x++, to += pixel_size) {
            int64_t row = transposed ? x : y, column = transposed ? y : x;
            if (rows_reversed) row = rows - 1 - row;
            if (columns_reversed) column = columns - 1 - column;
            memcpy(to, from + (size_t)(row * columns + column) * pixel_size, pixel_size);
        }
    }
    return upright;
}
