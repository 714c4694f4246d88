/* BMP, PNM, TIFF, WebP and JPEG 2000, through Leptonica. It is opened at need, since it brings a
 * dozen libraries with it. */
#include <tenon/system.h>

#include "plugins/image/image.h"

/* From its allheaders.h. A picture of 32 bits has a word 0xRRGGBBAA for each pixel. */
typedef struct pix pix;
typedef struct leptonica {
    int (*set_severity)(int severity);
    int (*read_header)(const uint8_t *data, size_t size, int *format, int *width, int *height,
                       int *bits, int *samples, int *has_palette);
    pix *(*read)(const uint8_t *data, size_t size);
    pix *(*to_32_bits)(pix *picture);
    int (*dimensions)(const pix *picture, int *width, int *height, int *depth);
    uint32_t *(*words)(pix *picture);
    void (*destroy)(pix **picture);
} leptonica;
enum { SEVERITY_NONE = 6 };

static bool open_library(tn_scope *s, leptonica *l) {
    void *library = tn_library_open("liblept.so.5", NULL);
    if (!library) library = tn_library_open("libleptonica.so.6", NULL);
    if (!library) {
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "pictures other than PNG and JPEG need Leptonica (Debian: liblept5)");
        return false;
    }
    *(void **)&l->set_severity = tn_library_symbol(library, "setMsgSeverity");
    *(void **)&l->read_header = tn_library_symbol(library, "pixReadHeaderMem");
    *(void **)&l->read = tn_library_symbol(library, "pixReadMem");
    *(void **)&l->to_32_bits = tn_library_symbol(library, "pixConvertTo32");
    *(void **)&l->dimensions = tn_library_symbol(library, "pixGetDimensions");
    *(void **)&l->words = tn_library_symbol(library, "pixGetData");
    *(void **)&l->destroy = tn_library_symbol(library, "pixDestroy");
    return true;
}

static pix *read_picture(tn_scope *s, const leptonica *l, const tn_source *source) {
    int width = 0, height = 0, unused;
    pix *stored = NULL;
    if (l->read_header(source->bytes, source->byte_count, &unused, &width, &height, &unused,
                       &unused, &unused) == 0 &&
        picture_size_is_allowed(s, height, width))
        stored = l->read(source->bytes, source->byte_count);
    pix *picture = stored ? l->to_32_bits(stored) : NULL;
    if (!picture) tn_fail(s, TN_ERROR_FORMAT, "the picture is damaged, or of an unknown format");
    l->destroy(&stored);
    return picture;
}

tn_tensor *decode_by_leptonica(tn_scope *s, const tn_source *source, int *orientation) {
    static tn_mutex quiet; /* it would print its errors, and the switch is the process's */
    leptonica l;
    *orientation = 1;
    if (!open_library(s, &l)) return NULL;
    tn_mutex_lock(&quiet);
    int severity = l.set_severity(SEVERITY_NONE), width, height;
    pix *picture = read_picture(s, &l, source);
    l.set_severity(severity);
    tn_mutex_unlock(&quiet);
    if (!picture) return NULL;

    l.dimensions(picture, &width, &height, NULL);
    tn_tensor *pixels = tn_empty_host(s, TN_U8, TN_DIMS(height, width, 3));
    const uint32_t *words = l.words(picture);
    uint8_t *bytes = tn_data_ptr(pixels);
    for (int64_t i = 0, count = tn_numel(pixels); i < count; i++)
        bytes[i] = (uint8_t)(words[i / 3] >> (24 - 8 * (i % 3)));
    l.destroy(&picture);
    return pixels;
}
