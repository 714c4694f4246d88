/* What the decoders share: a picture's largest size, and changing its channels. */
#include <string.h>

#include "plugins/image/image.h"

enum { MOST_PIXELS = 1 << 30 };

bool picture_size_is_allowed(tn_scope *s, int64_t height, int64_t width) {
    if (height * width <= MOST_PIXELS) return true;
    tn_fail(s, TN_ERROR_FORMAT, "the picture has %lld by %lld pixels, and the limit is %d in all",
            (long long)width, (long long)height, MOST_PIXELS);
    return false;
}

/* ITU-R 601 in 16-bit fixed point. */
static uint8_t luma(const uint8_t *rgb) {
    return (uint8_t)((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

tn_tensor *pixels_with_channels(tn_scope *s, tn_tensor *pixels, int channels) {
    int64_t height = tn_size(pixels, 0), width = tn_size(pixels, 1), had = tn_size(pixels, 2);
    int64_t sample = tn_dtype_bits(tn_dtype_of(pixels)) / 8;
    if (!pixels || (had == channels && sample == 1)) return pixels;

    tn_tensor *converted = tn_empty_host(s, TN_U8, TN_DIMS(height, width, channels));
    const uint8_t *high_bytes = (const uint8_t *)tn_data_ptr(pixels) + sample - 1;
    uint8_t *to = tn_data_ptr(converted);
    for (int64_t i = 0; to && i < height * width; i++, to += channels) {
        const uint8_t *from = high_bytes + i * had * sample;
        uint8_t rgba[4];
        for (int c = 0; c < 3; c++) rgba[c] = from[had >= 3 ? c * sample : 0];
        rgba[3] = had % 2 == 0 ? from[(had - 1) * sample] : 255;
        if (channels == 1)
            *to = luma(rgba);
        else
            memcpy(to, rgba, (size_t)channels);
    }
    return converted;
}
