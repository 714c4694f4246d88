/* JPEG through libjpeg-turbo, whose errors must end in a longjmp. What must be freed afterwards
 * therefore belongs to the scope or to the function that called the one with the setjmp. */
#include <errno.h>
#include <setjmp.h>
#include <string.h>

#include "plugins/image/image.h"

#include <jpeglib.h>
/* This one needs the one above. */
#include <jerror.h>

/* Each scan of a progressive picture costs a pass over all of it. Real ones have about ten. */
enum { MAX_SCANS = 500 };

typedef struct handler {
    struct jpeg_error_mgr errors; /* first, so that libjpeg's pointer to it is one to the whole */
    struct jpeg_progress_mgr progress;
    jmp_buf way_out;
    tn_scope *s;
} handler;

static void on_error(j_common_ptr codec) {
    handler *h = (handler *)codec->err;
    int code = h->errors.msg_code;
    char message[JMSG_LENGTH_MAX] = "the file is cut off";
    if (code == JERR_FILE_WRITE) tn_fail(h->s, TN_ERROR_IO, "cannot write: %s", strerror(errno));
    if (code != JWRN_JPEG_EOF) h->errors.format_message(codec, message);
    tn_fail(h->s, code == JERR_OUT_OF_MEMORY ? TN_ERROR_MEMORY : TN_ERROR_FORMAT,
            "cannot %s the JPEG picture: %s", codec->is_decompressor ? "read" : "write", message);
    longjmp(h->way_out, 1);
}

/* libjpeg only warns where it makes pixels up. Those warnings are errors here. */
static void on_message(j_common_ptr codec, int level) {
    int code = codec->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                    code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(codec);
}

static void on_progress(j_common_ptr codec) {
    handler *h = (handler *)codec->err;
    if (((j_decompress_ptr)codec)->input_scan_number <= MAX_SCANS) return;
    tn_fail(h->s, TN_ERROR_FORMAT, "the JPEG picture has over %d scans", MAX_SCANS);
    longjmp(h->way_out, 1);
}

static struct jpeg_error_mgr *handler_start(handler *h, tn_scope *s) {
    jpeg_std_error(&h->errors);
    h->errors.error_exit = on_error;
    h->errors.emit_message = on_message;
    h->progress.progress_monitor = on_progress;
    h->s = s;
    return &h->errors;
}

static jpeg_saved_marker_ptr find_marker(j_decompress_ptr codec, const char *prefix, size_t size) {
    jpeg_saved_marker_ptr marker = codec->marker_list;
    while (marker && (marker->data_length < size || memcmp(marker->data, prefix, size) != 0))
        marker = marker->next;
    return marker;
}

static int find_orientation(j_decompress_ptr codec) {
    static const char xmp_prefix[] = "http://ns.adobe.com/xap/1.0/";
    jpeg_saved_marker_ptr exif = find_marker(codec, EXIF_PREFIX, EXIF_PREFIX_SIZE);
    jpeg_saved_marker_ptr xmp = find_marker(codec, xmp_prefix, sizeof xmp_prefix);
    int orientation = exif ? exif_orientation(exif->data, exif->data_length) : 0;
    if (orientation || !xmp) return orientation;
    return xmp_orientation((const char *)xmp->data, xmp->data_length);
}

/* Adobe's programs, and so everyone's, store the inks inverted. */
static void rgb_from_inks(uint8_t *rgb, const uint8_t *inks, int64_t width) {
    for (int64_t x = 0; x < width; x++, inks += 4)
        for (int c = 0; c < 3; c++) *rgb++ = inks[3] - ((255 - inks[c]) * inks[3] + 127) / 255;
}

static tn_tensor *read_picture(j_decompress_ptr codec, const tn_source *source, int *orientation) {
    handler *h = (handler *)codec->err;
    jpeg_create_decompress(codec);
    codec->progress = &h->progress;
    jpeg_mem_src(codec, source->bytes, source->byte_count);
    jpeg_save_markers(codec, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(codec, TRUE);
    *orientation = find_orientation(codec);

    /* Huffman coding spends at least a bit on each block of 8 x 8. */
    int64_t height = codec->image_height, width = codec->image_width;
    if (!codec->arith_code && (uint64_t)(height * width) / 64 / 8 / 4 > source->byte_count)
        ERREXIT(codec, JWRN_JPEG_EOF);
    if (!picture_size_is_allowed(h->s, height, width)) return NULL;
    bool inks = codec->out_color_space == JCS_CMYK;
    int channels = inks ? 3 : codec->num_components;
    if (channels != 1 && channels != 3) ERREXIT(codec, JERR_BAD_J_COLORSPACE);
    tn_tensor *pixels = tn_empty_host(h->s, TN_U8, TN_DIMS(height, width, channels));
    uint8_t *ink_row = tn_scope_alloc(h->s, (size_t)width, 4), *row = tn_data_ptr(pixels);
    if (!ink_row) return NULL;

    jpeg_start_decompress(codec);
    for (int64_t y = 0; y < height; y++, row += width * channels) {
        jpeg_read_scanlines(codec, inks ? &ink_row : &row, 1);
        if (inks) rgb_from_inks(row, ink_row, width);
    }
    jpeg_finish_decompress(codec);
    return pixels;
}

static tn_tensor *try_to_read(j_decompress_ptr codec, const tn_source *source, int *orientation) {
    if (setjmp(((handler *)codec->err)->way_out) != 0) return NULL;
    return read_picture(codec, source, orientation);
}

tn_tensor *decode_jpeg(tn_scope *s, const tn_source *source, int *orientation) {
    handler h = {0};
    struct jpeg_decompress_struct codec = {.err = handler_start(&h, s)};
    tn_tensor *pixels = try_to_read(&codec, source, orientation);
    jpeg_destroy_decompress(&codec);
    return pixels;
}

static void write_picture(j_compress_ptr codec, FILE *file, tn_tensor *pixels, int quality) {
    jpeg_create_compress(codec);
    jpeg_stdio_dest(codec, file);
    codec->image_height = (JDIMENSION)tn_size(pixels, 0);
    codec->image_width = (JDIMENSION)tn_size(pixels, 1);
    codec->input_components = (int)tn_size(pixels, 2);
    codec->in_color_space = codec->input_components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, quality, TRUE);
    jpeg_start_compress(codec, TRUE);
    for (uint8_t *row = tn_data_ptr(pixels); codec->next_scanline < codec->image_height;
         row += tn_size(pixels, 1) * tn_size(pixels, 2))
        jpeg_write_scanlines(codec, &row, 1);
    jpeg_finish_compress(codec);
}

static void try_to_write(j_compress_ptr codec, FILE *file, tn_tensor *pixels, int quality) {
    if (setjmp(((handler *)codec->err)->way_out) == 0) write_picture(codec, file, pixels, quality);
}

tn_status encode_jpeg(tn_scope *s, FILE *file, tn_tensor *pixels, int quality) {
    handler h = {0};
    struct jpeg_compress_struct codec = {.err = handler_start(&h, s)};
    try_to_write(&codec, file, pixels, quality);
    jpeg_destroy_compress(&codec);
    return tn_scope_status(s);
}
