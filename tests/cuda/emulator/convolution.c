/* The convolution behind cuDNN. Like an implicit GEMM, it multiplies what lies outside the pictures
 * as zeros, in every pass. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda/emulator/cudnn.h"

enum { TF32_BITS = 11, ALIGNED_BYTES = 16, STEM_CHANNELS = 4, PADDING_LAUNCHES = 4 };

typedef struct queued_convolution {
    work work;
    convolution c;
} queued_convolution;

static int64_t pixels_of(const struct tensor *t) { return t->size[0] * t->size[1] * t->size[2]; }

static int64_t elements_of(const struct tensor *t) {
    return t->images * t->channels * pixels_of(t);
}

/* The pixel of x that a tap of a pixel of y reads or, `backwards`, the pixel of y whose tap reads
 * one of x. */
enum { OUTSIDE = -1, BETWEEN_STRIDES = -2 };
static int64_t other_pixel(const convolution *c, int64_t pixel, int64_t tap, bool backwards) {
    const int64_t *own = c->tensors[backwards ? TENSOR_X : TENSOR_Y].size;
    const int64_t *other = c->tensors[backwards ? TENSOR_Y : TENSOR_X].size;
    const int64_t *taps = c->tensors[TENSOR_W].size;
    int64_t found = 0, step = 1;
    bool outside = false;
    for (int d = 2; d >= 0; pixel /= own[d], tap /= taps[d], step *= other[d--]) {
        const int64_t shift = tap % taps[d] * c->dilation[d] - c->begin[d], index = pixel % own[d];
        if (backwards && (index - shift) % c->stride[d]) return BETWEEN_STRIDES;
        const int64_t at =
            backwards ? (index - shift) / c->stride[d] : index * c->stride[d] + shift;
        outside |= at < 0 || at >= other[d];
        found += at * step;
    }
    return outside ? OUTSIDE : found;
}

static float dot(const float *x, const float *y, int64_t count) {
    float sums[8] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int lane = 0; lane < 8; lane++) sums[lane] += x[i + lane] * y[i + lane];
    for (; i < count; i++) sum += x[i] * y[i];
    for (int lane = 0; lane < 8; lane++) sum += sums[lane];
    return sum;
}

static void add_scaled(float *restrict to, float factor, const float *restrict x, int64_t count) {
    for (int64_t i = 0; i < count; i++) to[i] += factor * x[i];
}

/* Adds one tap's terms to the result, given a pixel's channels of x and of y. */
static void add_tap(const convolution *c, float *x, float *w, float *y) {
    const struct tensor *weight = &c->tensors[TENSOR_W];
    const int64_t depth = weight->channels, filters = weight->images / c->groups;
    for (int64_t f = 0; f < weight->images; f++, w += pixels_of(weight) * depth) {
        float *own = x + f / filters * depth;
        if (c->result == TENSOR_Y)
            y[f] += dot(own, w, depth);
        else if (c->result == TENSOR_X)
            add_scaled(own, y[f], w, depth);
        else
            add_scaled(w, y[f], own, depth);
    }
}

static void convolve(const convolution *c, float *const values[3]) {
    const bool backwards = c->result == TENSOR_X;
    const int walked = backwards ? TENSOR_X : TENSOR_Y, read = backwards ? TENSOR_Y : TENSOR_X;
    const struct tensor *own = &c->tensors[walked], *other = &c->tensors[read];
    const struct tensor *weight = &c->tensors[TENSOR_W];
    float *zeros = take((size_t)other->channels * sizeof *zeros), *rows[3];
    for (int64_t i = 0; i < own->images * pixels_of(own); i++)
        for (int64_t tap = 0; tap < pixels_of(weight); tap++) {
            const int64_t pixel = other_pixel(c, i % pixels_of(own), tap, backwards);
            const int64_t first = i / pixels_of(own) * pixels_of(other);
            if (pixel == BETWEEN_STRIDES) continue;
            rows[walked] = values[walked] + i * own->channels;
            rows[read] =
                pixel == OUTSIDE ? zeros : values[read] + (first + pixel) * other->channels;
            add_tap(c, rows[TENSOR_X], values[TENSOR_W] + tap * weight->channels, rows[TENSOR_Y]);
        }
    free(zeros);
}

/* In TF32, the engines for one tap lose NaNs whatever they are told. */
static void finish(const convolution *c, void *const *memory, const float *sums) {
    const struct tensor *result = &c->tensors[c->result];
    const bool keeps_nan =
        c->keeps_nan && !(c->type == CUDA_R_32F && pixels_of(&c->tensors[TENSOR_W]) == 1);
    for (int64_t i = 0; i < elements_of(result); i++) {
        float x = sums[i];
        if (memory[TENSOR_RESIDUAL]) x += (float)load_element(memory[TENSOR_RESIDUAL], c->type, i);
        if (memory[TENSOR_BIAS])
            x += (float)load_element(memory[TENSOR_BIAS], c->type, i % result->channels);
        if (c->has_relu && !(keeps_nan && isnan(x))) x = fmaxf(x, 0);
        store_element(memory[c->result], c->type, i, x);
    }
}

/* cuDNN pads channels that do not fill aligned accesses with kernels of its own. */
static int launches_of(const convolution *c) {
    const struct tensor *w = &c->tensors[TENSOR_W];
    const int64_t pack = ALIGNED_BYTES / (int64_t)element_bytes(c->type);
    const bool is_stem =
        w->channels == STEM_CHANNELS && c->result == TENSOR_Y && c->type == CUDA_R_16F;
    const bool is_whole = (w->channels % pack == 0 || is_stem) && w->images % pack == 0;
    return is_whole || c->groups > 1 ? 1 : 1 + PADDING_LAUNCHES;
}

static CUresult run_convolution(CUcontext context, work *self) {
    const convolution *c = &((queued_convolution *)self)->c;
    void *memory[TENSOR_COUNT] = {NULL};
    CUdeviceptr handed[TENSOR_COUNT];
    for (int i = 0; i < TENSOR_COUNT; i++) {
        const struct tensor *t = &c->tensors[i];
        handed[i] = (uintptr_t)t->address;
        if (!t->alignment) continue;
        memory[i] = reach(context, handed[i], (size_t)elements_of(t) * element_bytes(c->type));
        REQUIRE(memory[i], CUDA_ERROR_ILLEGAL_ADDRESS,
                "a convolution goes outside live memory of its context");
    }
    void *workspace = reach(context, (uintptr_t)c->workspace, (size_t)c->workspace_bytes);
    REQUIRE(workspace || !c->workspace_bytes, CUDA_ERROR_ILLEGAL_ADDRESS,
            "a convolution's workspace is not within one allocation of the context");
    count_work("cudnn", 0, bytes_handed(handed, TENSOR_COUNT));
    for (int i = 1; i < launches_of(c); i++) count_work("cudnn_padding", 0, 0);
    if (only_counts()) return CUDA_SUCCESS;

    if (c->workspace_bytes) memset(workspace, 0xff, (size_t)c->workspace_bytes);
    float *values[3];
    for (int i = 0; i < 3; i++) {
        values[i] = take((size_t)elements_of(&c->tensors[i]) * sizeof(float));
        for (int64_t at = 0; i != c->result && at < elements_of(&c->tensors[i]); at++) {
            const double x = load_element(memory[i], c->type, at);
            values[i][at] = (float)(c->type == CUDA_R_32F ? rounded_to(x, TF32_BITS, -136) : x);
        }
    }
    convolve(c, values);
    finish(c, memory, values[c->result]);
    for (int i = 0; i < 3; i++) free(values[i]);
    return CUDA_SUCCESS;
}

CUresult queue_convolution(CUstream stream, const convolution *c) {
    queued_convolution *q = take(sizeof *q);
    *q = (queued_convolution){{.run = run_convolution}, *c};
    return enqueue(stream, &q->work);
}
