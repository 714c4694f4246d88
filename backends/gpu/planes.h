/* Pictures [images, channels, spatial...] in either layout: planar, which is contiguous, or
 * channels last. Kernels read both, and slices of both, through three strides. */
#ifndef TENON_GPU_PLANES_H
#define TENON_GPU_PLANES_H

#include "backends/gpu/steps.h"

#include "backends/gpu/kernels/planes.h"

typedef struct planes {
    gpu_memory memory;
    tn_dtype dtype;
    int64_t images, channels, pixels;
    gpu_planes strides;
    gpu_unfolding unfolding; /* of a form that is wanted: how it is made from its source */
} planes;

/* Without gaps, and without memory. */
planes dense_planes(tn_dtype dtype, int64_t images, int64_t channels, int64_t pixels,
                    bool channels_last);

static inline size_t planes_bytes(const planes *p) {
    return (size_t)(p->images * p->channels * p->pixels) * bytes_of(p->dtype);
}

/* Whether an operand's channels lie nearer to each other than its pixels. */
bool is_channels_last(const tn_operand *x);

/* False unless the spatial dimensions are one run. */
bool planes_describe(const tn_operand *x, planes *p);

/* An operand of rank 2 or more where it lies or, if its spatial dimensions are not one run, a copy
 * in the same layout. Outputs always are. */
planes planes_of(gpu_stages *st, const tn_operand *x);

/* Whether they have the same dtype and sizes, and each element at the same offset. */
bool same_planes(const planes *a, const planes *b);

/* An operand in the `wanted` form, which is dense: where it lies, or else in scratch. That may have
 * another dtype, and more images and channels, which are zeros. */
planes planes_as(gpu_stages *st, const tn_operand *x, planes wanted);

/* The way back: copies as much of `from` as the operand has room for. */
void planes_deliver(gpu_stages *st, const tn_operand *to, const planes *from);

/* Copies into dense planes as planes_as does, times f32 factors with the given strides unless those
 * are absent. */
void planes_arrange(gpu_stages *st, const planes *to, const planes *from, gpu_memory factors,
                    gpu_planes factor_strides);

/* In a plan, where no caller can tell, this makes an output channels last. */
void ask_for_channels_last(gpu_stages *st, int output);

/* Whether work-items can take `width` channels in one aligned access. */
bool takes_packs(const planes *p, int width);

/* The work-items that cover `p` in the order of its memory, with so many pixels in a plane. */
gpu_items items_of(const planes *p, int64_t pixels, int width);

#endif
