/* Pictures [images, channels, pixels], whose spatial dimensions are one run. Both the host and the
 * kernels read this file. */
#ifndef TENON_GPU_KERNELS_PLANES_H
#define TENON_GPU_KERNELS_PLANES_H

/* The strides of such a tensor. A weight's are those of its filters, channels and taps. */
typedef struct gpu_planes {
    int32_t image, channel, pixel;
} gpu_planes;

/* How `count` work-items cover one: each takes WIDTH channels of a pixel. Neighbours take
 * neighbouring pixels or, if `channels_last`, neighbouring packs of channels. */
typedef struct gpu_items {
    gpu_divisor packs, pixels;
    uint32_t count;
    int32_t channels_last;
} gpu_items;

/* Makes channels of a window's taps along rows of `width` pixels: channel c * taps + t of place i
 * is channel c of pixel i * stride + t * dilation - begin. With no taps, nothing is unfolded. */
typedef struct gpu_unfolding {
    gpu_divisor taps, places;
    int32_t width, stride, dilation, begin;
} gpu_unfolding;

/* arrange: the output, the input, and perhaps f32 factors, which have strides too. The output has
 * zeros past the input's images and channels. */
typedef struct arrange_arguments {
    gpu_items items;
    gpu_planes to, from, factors;
    gpu_unfolding unfolding;
    int32_t images, channels, from_dtype, has_factors;
} arrange_arguments;

#endif
