/* What convolution and pooling share: a window's geometry, the input as a channels-last (NHWC)
 * image, and the three algorithms: implicit GEMM, depthwise and Winograd. */
#ifndef TENON_SIMD_CONV_IMAGE_H
#define TENON_SIMD_CONV_IMAGE_H

#include "backends/simd/gemm/gemm.h"

/* Always has three spatial dimensions: those that an operator lacks come first, with size 1. */
typedef struct geometry {
    int rank; /* the operator's own number of them */
    int64_t batch, channels, taps;
    int64_t in[3], out[3], kernel[3], stride[3], dilation[3];
    int64_t begin[3], end[3]; /* the padding */
} geometry;

/* From input 0, the attributes and `pads`, which may be NULL. `out` is as without ceil_mode. */
void geometry_read(geometry *g, const tn_job *job, const int64_t *kernel, const tn_operand *pads);

/* The same for a pool, whose `out` is its output's. */
void pool_geometry_read(geometry *g, const tn_job *job);

bool geometry_is_padded(const geometry *g);

/* [batch, channels, out...], in the operator's own rank. */
tn_dims geometry_result(const geometry *g, int64_t channels);

/* The order of dimensions that puts channels last. */
const int32_t *channels_last(int spatial_rank);

/* An input as [batch, depth, height, width, words]: the operand itself if its layout will do, else
 * a copy in scratch. Bytes are unsigned here, and a scaled pixel has the room of an f32 one.
 * Strides count words. */
typedef struct image {
    const float *data;
    gemm_type type;
    int64_t words; /* of a pixel */
    int64_t batch_stride, stride[3];
    int64_t ring;       /* unless 0, a ring buffer of so many rows, with row y at y % ring */
    int64_t repeats;    /* unless 0, the copy has each of the operand's channels so many times */
    bool staged;        /* it is a copy, which image_fill makes */
    bool padded;        /* the padding is in memory, and `data` points to its first element */
    uint8_t flip;       /* for bytes: XORed in to make them unsigned */
    uint8_t zero_point; /* for bytes: after the flip; fills the padding */
} image;

static inline int64_t image_size(const image *view, const geometry *g, int d) {
    return g->in[d] + (view->padded ? g->begin[d] + g->end[d] : 0);
}

void image_lay_out(image *view, const geometry *g, const tn_operand *input, gemm_type type,
                   bool padded, scratch *memory);
void image_fill(const image *view, const tn_job *job, const geometry *g, const tn_operand *input);

/* Skipping makes each tap a separate pass over the output, which only a long k repays. */
enum { MIN_CHANNELS_TO_SKIP_PADDING = 128 };

/* Whether there is so much padding, as with a wide dilation, that an f32 GEMM should skip the taps
 * that fall in it, and not read a padded copy of the input. */
bool skips_padding(const geometry *g, int64_t groups);

/* Sets to NaN each output, of [pixels, filters], whose window has a weight that is not finite over
 * the padding. */
void propagate_padding_nans(float *out, const geometry *g, const tn_operand *weight);

/* Sets the sizes and A of a convolution's implicit GEMM, with one batch for each group: m is the
 * output's pixels, n the group's filters, and k its channels. The segments are the filter's taps
 * or, where those lie side by side in memory, its rows. */
void describe_implicit_gemm(gemm_problem *p, const geometry *g, const image *in, int64_t groups,
                            int64_t filters, scratch *memory);

/* A convolution's layer_sums, and the scratch memory that it takes. */
void convolution_sums(const tn_job *job, scratch memory, target *result);
void convolution_measure(const tn_job *job, scratch *memory);

/* Methods with a kernel's callbacks of their own, to which a convolution hands its job: Winograd's
 * along one axis, if winograd_line_choose has noted that in the layer, and the transposed
 * convolution's, which fills its vectors with taps where there are too few filters. */
extern const tn_kernel winograd_line_method, narrow_method;
bool winograd_line_choose(const tn_job *job, layer *l);
bool has_narrow_filters(const tn_job *job);

/* The job's filters, packed for the implicit GEMM in memory from tn_alloc; NULL on failure. */
float *pack_direct_filters(const tn_job *job);

/* A depthwise convolution, a convolution with small groups, or a pool. See `window` in isa.h. */
typedef struct depthwise_op {
    window_kind kind;
    const geometry *geometry;
    const image *image;
    const float *weights;    /* [group, taps, channels] */
    const float *bias;       /* [channels], or NULL */
    int group;               /* channels in a group, for WINDOW_GROUPED */
    bool padding_counts;     /* in the mean that WINDOW_SUM gives */
    float *out;              /* [batch, out..., channels], without gaps */
    float *in_gradient;      /* for the gradients, which take one image on one thread */
    bool one_row;            /* `out` has room only for the row being computed */
    bound_epilogue epilogue; /* without an early residual */
    float *wide_weights; /* NULL, or room for [taps + 1, MAX_LANES, channels] in depthwise_run */

    /* Set by depthwise_lay_out. */
    int64_t *tap_lists; /* [threads, 2, taps]: offsets into the input and into the weights */
    int64_t pieces;     /* of each row */
    int64_t tasks;
} depthwise_op;

void depthwise_lay_out(depthwise_op *work, int threads, scratch *memory);
void depthwise_run(const tn_job *job, const depthwise_op *work);

/* In a pool's `reshape`: whether it has channels enough for vectors, and either an input that is
 * channels-last or, inside a plan, leave to make its output so. */
bool takes_channels_last(tn_job *job);

/* One row, counted over all the images, on the calling thread. */
void depthwise_row(const depthwise_op *work, int64_t row, int worker);

/* A 3 x 3 convolution of stride 1 by Winograd's method, in tile_size^2 planes. In a volume, each
 * slice of the output is such a picture, whose channels are those of all its taps along z. */
typedef struct winograd {
    int tile_size;  /* 4 for F(2 x 2, 3 x 3), or 6 for F(4 x 4, 3 x 3) */
    gemm_type type; /* that the planes are multiplied as */
    const geometry *geometry;
    const image *image;
    const float *weights; /* transformed: a packed B of [planes * channels, filters] */
    const float *bias;    /* [filters], or NULL */
    int64_t filters;
    float *out; /* [batch, height, width, filters], without gaps */
    bound_epilogue epilogue;
    const requantization *requantization; /* for an image of i16, which is padded; else NULL */

    /* Set by winograd_lay_out. A task has one block of tiles and one of panels. */
    bool in_stages; /* see winograd.c */
    int64_t tiles_y, tiles_x, blocks, column_blocks;
    int64_t input_row, output_row;     /* strides from tile to tile in a plane */
    int64_t input_plane, output_plane; /* and from plane to plane */
    int64_t worker_words;

    /* Transformed inputs [planes, tiles, channels], and then products [planes, tiles, columns].
     * There is one such set for each worker or, in stages, one for all. */
    float *buffers;
    uint8_t *needs_direct; /* [tiles, panels]: 1 where the output must be computed again */
} winograd;

/* The tile size that will be fastest for this convolution on f32, or 0 if Winograd's method does
 * not apply or does not beat the implicit GEMM. */
int winograd_tile_size(const tn_job *job);
void winograd_lay_out(winograd *work, int threads, scratch *memory);
void winograd_run(const tn_job *job, const winograd *work);

/* On f32 the method would spread a huge value, an infinity or a NaN over its whole tile.
 * winograd_run marks such tiles, and winograd_run_directly computes them again, from filters that
 * are packed for the implicit GEMM. */
bool winograd_needs_direct(const winograd *work);
void winograd_run_directly(const tn_job *job, const winograd *work, const float *filters);

/* Tiles are numbered row by row, through the whole batch. */
int64_t winograd_tile_count(const winograd *work);
winograd_tile winograd_input_tile(const winograd *work, int64_t index, int64_t z_tap);

/* The tile's outputs for the panel at `column`. Sets `offset` to their place in the whole output.
 */
winograd_tile winograd_output_tile(const winograd *work, int64_t index, int64_t column,
                                   int64_t *offset);

/* Applies the part of the epilogue that the output transform does not. */
void winograd_finish(const winograd *work, const winograd_tile *tile, int64_t offset);

#endif
