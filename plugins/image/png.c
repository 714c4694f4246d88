/* PNG through libpng, which reports errors by longjmp. What must be freed afterwards therefore
 * belongs to the scope or to the function that called the one with the setjmp. */
#include <png.h>
#include <string.h>

#include "plugins/image/image.h"

typedef struct reading {
    const uint8_t *next;
    size_t left;
    tn_tensor *pixels;
    int orientation;
} reading;

static void on_read_error(png_structp png, png_const_charp message) {
    tn_fail(png_get_error_ptr(png), TN_ERROR_FORMAT, "cannot read the PNG picture: %s", message);
    png_longjmp(png, 1);
}

static void on_write_error(png_structp png, png_const_charp message) {
    tn_fail(png_get_error_ptr(png), TN_ERROR_ARGUMENT, "cannot write a PNG picture: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message) { (void)png, (void)message; }

static void read_bytes(png_structp png, png_bytep to, size_t count) {
    reading *r = png_get_io_ptr(png);
    if (count > r->left) png_error(png, "the file is cut off");
    memcpy(to, r->next, count);
    r->next += count;
    r->left -= count;
    /* libpng would allocate what a chunk claims before it finds the bytes missing. */
    if (png_get_io_state(png) & PNG_IO_CHUNK_HDR && png_get_uint_32(to) > r->left)
        png_error(png, "the file is cut off inside a chunk");
}

static const char *find_text(png_structp png, png_infop info, const char *key) {
    png_textp texts;
    for (int i = png_get_text(png, info, &texts, NULL); i-- > 0;)
        if (strcmp(texts[i].key, key) == 0) return texts[i].text;
    return NULL;
}

/* ImageMagick and GIMP keep EXIF data as text: an empty line, a name, a length, then hexadecimal.
 */
static int raw_profile_orientation(tn_scope *s, const char *text) {
    static const char digits[] = "0123456789abcdef";
    for (int i = 0; text && i < 3; i++) {
        text = strchr(text, '\n');
        if (text) text++;
    }
    uint8_t *bytes = text ? tn_scope_alloc(s, strlen(text) / 2 + 1, 1) : NULL;
    if (!bytes) return 0;
    size_t count = 0;
    for (; *text; text++) {
        const char *digit = strchr(digits, *text | 0x20);
        if (!digit) continue;
        bytes[count / 2] = (uint8_t)(bytes[count / 2] << 4 | (digit - digits));
        count++;
    }
    return exif_orientation(bytes, count / 2);
}

static int find_orientation(tn_scope *s, png_structp png, png_infop info) {
    int orientation = raw_profile_orientation(s, find_text(png, info, "Raw profile type exif"));
#ifdef PNG_READ_eXIf_SUPPORTED
    png_bytep exif;
    png_uint_32 size;
    if (png_get_eXIf_1(png, info, &size, &exif)) orientation = exif_orientation(exif, size);
#endif
    const char *xmp = find_text(png, info, "XML:com.adobe.xmp");
    return orientation || !xmp ? orientation : xmp_orientation(xmp, strlen(xmp));
}

static void read_picture(tn_scope *s, png_structp png, png_infop info, reading *r) {
    png_set_read_fn(png, r, read_bytes);
    png_read_info(png, info);
    int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
    if (png_get_rowbytes(png, info) * (size_t)height / DEFLATE_MAX_RATIO > r->left)
        png_error(png, "the file is cut off, or too short for the size that it claims");
    if (!picture_size_is_allowed(s, height, width)) return;
    png_set_expand(png); /* a palette to RGB, grey to 8 bits, a transparent colour to alpha */
    png_set_swap(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    r->pixels = tn_empty_host(s, png_get_bit_depth(png, info) == 16 ? TN_U16 : TN_U8,
                              TN_DIMS(height, width, png_get_channels(png, info)));
    uint8_t *rows = tn_data_ptr(r->pixels);
    if (!rows) return;
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < height; y++)
            png_read_row(png, rows + (size_t)y * png_get_rowbytes(png, info), NULL);
    png_read_end(png, info);
    r->orientation = find_orientation(s, png, info);
}

static void try_to_read(tn_scope *s, png_structp png, png_infop info, reading *r) {
    if (setjmp(png_jmpbuf(png)) == 0) read_picture(s, png, info, r);
}

tn_tensor *decode_png(tn_scope *s, const tn_source *source, int *orientation) {
    reading r = {source->bytes, source->byte_count, NULL, 1};
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, s, on_read_error, ignore_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (info)
        try_to_read(s, png, info, &r);
    else
        tn_fail(s, TN_ERROR_MEMORY, "out of memory for reading a PNG picture");
    png_destroy_read_struct(&png, &info, NULL);
    *orientation = r.orientation;
    return tn_scope_status(s) == TN_OK ? r.pixels : NULL;
}

/* A failed write stays in the stream, where the core finds it and its reason. */
static void write_bytes(png_structp png, png_bytep from, size_t count) {
    fwrite(from, 1, count, png_get_io_ptr(png));
}

static void write_picture(png_structp png, png_infop info, FILE *file, tn_tensor *pixels) {
    static const int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    png_set_write_fn(png, file, write_bytes, NULL);
    png_set_IHDR(png, info, (png_uint_32)tn_size(pixels, 1), (png_uint_32)tn_size(pixels, 0),
                 tn_dtype_bits(tn_dtype_of(pixels)), colour_types[tn_size(pixels, 2) - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_set_swap(png);
    const uint8_t *rows = tn_data_ptr(pixels);
    for (int64_t y = 0; y < tn_size(pixels, 0); y++)
        png_write_row(png, rows + (size_t)y * png_get_rowbytes(png, info));
    png_write_end(png, NULL);
}

static void try_to_write(png_structp png, png_infop info, FILE *file, tn_tensor *pixels) {
    if (setjmp(png_jmpbuf(png)) == 0) write_picture(png, info, file, pixels);
}

tn_status encode_png(tn_scope *s, FILE *file, tn_tensor *pixels) {
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, s, on_write_error, ignore_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    if (info)
        try_to_write(png, info, file, pixels);
    else
        tn_fail(s, TN_ERROR_MEMORY, "out of memory for writing a PNG picture");
    png_destroy_write_struct(&png, &info);
    return tn_scope_status(s);
}
