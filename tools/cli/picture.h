/* Turning a picture into a model's input, as torchvision's Resize, CenterCrop, ToTensor and
 * Normalize do. */
#ifndef TENON_CLI_PICTURE_H
#define TENON_CLI_PICTURE_H

#include <stdio.h>

#include <tenon/tenon.h>

#define IMAGENET_MEAN "0.485,0.456,0.406"
#define IMAGENET_STD "0.229,0.224,0.225"
#define CLIP_MEAN "0.48145466,0.4578275,0.40821073"
#define CLIP_STD "0.26862954,0.26130258,0.27577711"

/* The texts of the flags, then what only a preset or a model can say. Zero is the default. */
typedef struct picture_options {
    const char *resize;        /* the shorter side, "HEIGHTxWIDTH" or "none" */
    const char *crop;          /* a side, "HEIGHTxWIDTH" or "none" */
    const char *mean;          /* one number, or one for each channel, of pixels in [0, 1] */
    const char *std;           /* likewise; "1/255" gives pixels in [0, 255] */
    const char *layout;        /* "nchw" or "nhwc" */
    const char *interpolation; /* "bilinear", "bicubic", "lanczos", "box" or "nearest" */
    bool bgr;

    const char *source;    /* who said so, for messages */
    int channels;          /* that the input must have */
    int64_t side;          /* for an input that leaves it open; TN_UNKNOWN keeps the picture's */
    double crop_fraction;  /* the crop's share of the resized shorter side, without `resize` */
    int64_t longest_side;  /* a bound on the longer side, where `resize` gives the shorter */
    bool crop_rounds_down; /* as transformers' does */
    bool linear;           /* undo sRGB's gamma */
} picture_options;

/* How many channels the input takes: 1, 3 or 4. Fails if it does not take pictures. */
int picture_channels(tn_scope *s, const tn_value *input, const picture_options *options);

/* The picture in the file, in the dtype and shape of `input`. Says in one line on `report` (unless
 * that is NULL) what it did. Fails on a bad flag, or if the input does not take pictures. */
tn_tensor *picture_prepare(tn_scope *s, const char *path, const tn_value *input,
                           const picture_options *options, FILE *report);

#endif
