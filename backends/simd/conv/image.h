/* Images and the windows that slide over them, for convolution and pooling. */
#ifndef TENON_SIMD_CONV_IMAGE_H
#define TENON_SIMD_CONV_IMAGE_H

#include "backends/simd/gemm/gemm.h"

/* Always of three spatial dimensions: those that an operator lacks come first, with size 1. */
typedef struct geometry {
    int rank; /* the operator's own number of them */
    int64_t batch, channels, taps;
    int64_t in[3], out[3], kernel[3], stride[3], dilation[3], begin[3], end[3];
} geometry;

/* From input 0, the attributes and `pads`, which may be NULL. `out` is as without ceil_mode. */
void geometry_read(geometry *g, const tn_job *job, const int64_t *kernel, const tn_operand *pads);

bool geometry_is_padded(const geometry *g);

/* [batch, channels, out...], in the operator's own rank. */
tn_dims geometry_result(const geometry *g, int64_t channels);

/* The order of dimensions that puts channels last. */
const int32_t *channels_last(int spatial_rank);

/* An input whose pixels are runs of words: the operand itself if it will do, else a copy in
 * scratch. Bytes are unsigned there. Strides count words. */
typedef struct image {
    const float *data;
    gemm_type type;
    int64_t words; /* of a pixel */
    int64_t batch_stride, stride[3];
    int64_t ring; /* unless 0, it holds only so many rows, and row y is at y % ring */
    bool staged, padded;
    uint8_t flip, zero_point; /* for bytes: what makes them unsigned, and what then stands for 0 */
} image;

static inline int64_t image_size(const image *view, const geometry *g, int d) {
    return g->in[d] + (view->padded ? g->begin[d] + g->end[d] : 0);
}

/* With `padded`, the image has the zeros round it, and `data` shows the first of them. */
void image_lay_out(image *view, const geometry *g, const tn_operand *input, gemm_type kind,
                   bool padded, scratch *memory);
void image_fill(const image *view, const tn_job *job, const geometry *g, const tn_operand *input);

enum { MIN_SKIPPED = 128 }; /* channels, since each tap is then a pass over the output */

/* Whether there is so much padding, as with a wide dilation, that a product of f32 does better to
 * pass over the taps in it than to have a padded image. */
bool skips_padding(const geometry *g, int64_t groups);

/* Makes NaN of the outputs, which are channels-last, that have a weight that is not finite in the
 * padding. */
void propagate_padding_nans(float *out, const geometry *g, const tn_operand *weight);

/* Sets the sizes and the left-hand side of the product that convolves an image with packed filters:
 * its rows are pixels, and its segments the kernel's taps or rows. */
void describe_implicit_gemm(gemm_problem *p, const geometry *g, const image *in, int64_t groups,
                            int64_t filters, scratch *memory);

/* Windows that keep channels, or small groups of them, apart. The output is channels-last, without
 * gaps. */
typedef struct depthwise_op {
    window_kind kind;
    const geometry *geometry;
    const image *image;
    const float *weights, *bias; /* [group, taps, channels] and [channels] */
    int group;                   /* for WINDOW_GROUPED */
    bool padding_counts;         /* in the mean that WINDOW_SUM gives */
    float *out;
    float *
        in_gradient; /* for the gradients, as in a window; then there is one image, on one thread */
    bool one_row;    /* `out` holds only the latest */
    bound_epilogue epilogue; /* without an early residual */
    int64_t *tap_lists, pieces, tasks;
} depthwise_op;

void depthwise_lay_out(depthwise_op *work, int threads, scratch *memory);
void depthwise_run(const tn_job *job, const depthwise_op *work);

/* One row, counted over all the images, on the calling thread. */
void depthwise_row(const depthwise_op *work, int64_t row, int worker);

/* A 3 x 3 convolution of stride 1 by Winograd's method. The output is as for `depthwise`. */
typedef struct winograd {
    int tile_size;
    const geometry *geometry;
    const image *image;
    const float *weights, *bias;
    int64_t filters;
    float *out;
    bound_epilogue epilogue;
    const requantization *requantization; /* for an image of i16, which is padded; else NULL */

    /* Set by winograd_lay_out. A task has one block of squares and one of panels. */
    bool in_stages;
    int64_t tiles_y, tiles_x, blocks, column_blocks;
    int64_t input_row, output_row, input_plane, output_plane, worker_words;
    float *buffers; /* each worker's planes, of inputs and then outputs; in stages, everyone's */
    uint8_t *
        needs_direct; /* [squares, panels]: 1 where winograd_run has left the output to be redone */
} winograd;

/* The side of the squares that will be fastest for this convolution on f32, or 0 if the method does
 * not suit it or does not beat the direct one. */
int winograd_tile_size(const tn_job *job);
void winograd_lay_out(winograd *work, int threads, scratch *memory);
void winograd_run(const tn_job *job, const winograd *work);

/* On f32 the method would spread an outlier, an infinity or a NaN over its square. A run finds such
 * squares, and these compute them again, from filters that are packed as for a product. */
bool winograd_needs_direct(const winograd *work);
void winograd_run_directly(const tn_job *job, const winograd *work, const float *filters);

/* The number of squares; where one's inputs lie; where one panel of its outputs does, which is at
 * `offset` in the whole; and the rest of the epilogue on those. */
int64_t winograd_tile_count(const winograd *work);
winograd_tile winograd_input_tile(const winograd *work, int64_t number);
winograd_tile winograd_output_tile(const winograd *work, int64_t number, int64_t column,
                                   int64_t *offset);
void winograd_finish(const winograd *work, const winograd_tile *q, int64_t offset);

#endif
