/* Images in any layout, such as planar (NCHW), read and written a block of channels-last pixels at
 * a time. A block stays in the cache, whereas reordering the whole tensor would be another pass
 * over memory. */
#ifndef TENON_SIMD_CONV_PLANES_H
#define TENON_SIMD_CONV_PLANES_H

#include "backends/simd/conv/image.h"

/* An operand [batch, channels, spatial...] whose pixels have one stride: the operand itself if it
 * will do, else a copy in scratch. */
typedef struct planes {
    float *data;
    int64_t channels, pixels; /* of one image */
    int64_t batch_stride, channel_stride, pixel_stride;
    bool staged;
} planes;

void planes_lay_out(planes *view, const tn_operand *operand, scratch *memory);
void planes_fill(const planes *view, const tn_job *job, const tn_operand *operand);

static inline float *planes_at(const planes *view, int64_t batch, int64_t channel, int64_t pixel) {
    return view->data + batch * view->batch_stride + channel * view->channel_stride +
           pixel * view->pixel_stride;
}

/* Whether each image is channels-last, without gaps. */
static inline bool planes_are_interleaved(const planes *view) {
    return view->channel_stride == 1 && view->pixel_stride == view->channels;
}

/* Copies into rows[count, width] the `channels` from `channel` on, followed by zeros, of the pixels
 * from `first` on. Pixels are counted through the whole batch. */
void planes_read(const planes *view, float *rows, int64_t width, int64_t first, int64_t count,
                 int64_t channel, int64_t channels);

/* Writes rows[pixels, channels] to one whole image, from `channel` on. */
void planes_write(const planes *view, const float *rows, int64_t batch, int64_t channel,
                  int64_t channels);

#endif
