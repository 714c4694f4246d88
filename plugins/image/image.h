/* Pictures as tensors: u8 or u16, [height, width, channels]. */
#ifndef TENON_PLUGINS_IMAGE_H
#define TENON_PLUGINS_IMAGE_H

#include "plugins/common/common.h"

/* Each decoder gives the pixels as they are stored, and sets `orientation` if the file has one. */
tn_tensor *decode_png(tn_scope *s, const tn_source *source, int *orientation);
tn_tensor *decode_jpeg(tn_scope *s, const tn_source *source, int *orientation);

/* Gives RGB, whatever is stored. */
tn_tensor *decode_by_leptonica(tn_scope *s, const tn_source *source, int *orientation);

/* The pixels are contiguous, and have a dtype and a number of channels that the format takes. */
tn_status encode_png(tn_scope *s, FILE *file, tn_tensor *pixels);
tn_status encode_jpeg(tn_scope *s, FILE *file, tn_tensor *pixels, int quality);

/* False, with the scope failed, for a picture too large to decode: a few bytes can claim
 * any size. */
bool picture_size_is_allowed(tn_scope *s, int64_t height, int64_t width);

/* What stands before the TIFF header of EXIF data in a JPEG file, and sometimes elsewhere. */
#define EXIF_PREFIX "Exif\0"
enum { EXIF_PREFIX_SIZE = sizeof EXIF_PREFIX };

/* The orientation, 1 to 8, in EXIF data or an XMP packet; 0 if there is none to be found. */
int exif_orientation(const uint8_t *tiff, size_t size);
int xmp_orientation(const char *packet, size_t size);

/* The picture as it is meant to be seen. */
tn_tensor *pixels_upright(tn_scope *s, tn_tensor *pixels, int orientation);

/* The picture as u8 grey (1 channel), RGB (3) or RGBA (4), by the rules of Pillow's convert. */
tn_tensor *pixels_with_channels(tn_scope *s, tn_tensor *pixels, int channels);

#endif
