/* Turning a picture into a model's input. */
#include "tools/cli/picture.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/cli/resample.h"

enum { USUAL_SIDE = 224, MAX_SIDE = 1 << 16, MAX_CHANNELS = 4 };

/* What ImageNet's classifiers were trained with. */
#define CROP_FRACTION 0.875

typedef struct extent {
    int64_t height;
    int64_t width;
} extent;

typedef struct recipe {
    tn_dims shape; /* the input's */
    int height_dim;
    bool channels_last;
    int channels;
    extent original;
    extent resized;
    extent cropped;
    const resample_filter *filter;
    bool scaled; /* to [0, 1], then normalised; integers are not */
    double mean[MAX_CHANNELS];
    double std[MAX_CHANNELS];
    bool bgr;
    bool linear;
} recipe;

static bool is_word(const char *text, const char *word) {
    return text && strcasecmp(text, word) == 0;
}

static bool is_channel_count(int64_t size) { return size == 1 || size == 3 || size == 4; }

/* Finds the channels, the height and the width among the input's dimensions. */
static tn_status read_input(tn_scope *s, const tn_value *input, const picture_options *options,
                            recipe *r) {
    const char *layout = options->layout;
    bool last = is_word(layout, "nhwc") || is_word(layout, "hwc");
    if (layout && !last && !is_word(layout, "nchw") && !is_word(layout, "chw"))
        return tn_fail(s, TN_ERROR_ARGUMENT, "--layout is '%s', and must be nchw or nhwc", layout);
    r->shape = input->shape;
    if (r->shape.rank < 0) r->shape = TN_DIMS(TN_UNKNOWN, TN_UNKNOWN, TN_UNKNOWN, TN_UNKNOWN);
    int rank = r->shape.rank;
    int64_t channels = rank == 2 ? 1 : 0;
    if (rank == 3 || rank == 4) {
        int64_t before = r->shape.size[rank - 3], after = r->shape.size[rank - 1];
        if (!layout)
            last = (!is_channel_count(before) || (before == 4 && after == 3)) &&
                   (is_channel_count(after) || (after == TN_UNKNOWN && before != TN_UNKNOWN));
        channels = last ? after : before;
        if (channels == TN_UNKNOWN && options->channels) channels = options->channels;

        /* [?, 28, 28] is a batch of grey pictures more often than one of unknown channels. */
        if (channels == TN_UNKNOWN) channels = rank == 3 && !layout && after > 0 ? 1 : 3;
        r->shape.size[last ? rank - 1 : rank - 3] = channels;
        r->channels_last = last;
        r->height_dim = last ? rank - 3 : rank - 2;
    }
    if (rank == 4 && r->shape.size[0] == TN_UNKNOWN) r->shape.size[0] = 1;
    r->channels = (int)channels;
    bool empty = false;
    for (int i = 0; i < rank; i++) empty = empty || r->shape.size[i] == 0;
    if (!is_channel_count(channels) || empty || (input->flags & TN_VALUE_SEQUENCE) ||
        !tn_dtype_in(input->dtype, TN_DTYPES_NUMBER))
        return tn_fail(s, TN_ERROR_SHAPE,
                       "input '%s' is %s %s, but a picture is numbers of shape [batch, channels, "
                       "height, width] or [batch, height, width, channels], with 1 or 3 channels, "
                       "or 4 with alpha%s",
                       input->name, tn_dtype_name(input->dtype), tn_dims_text(&input->shape).text,
                       layout ? "; check --layout" : "");
    if (options->channels && options->channels != channels)
        return tn_fail(s, TN_ERROR_SHAPE, "%s gives a picture %d channels, but input '%s' is %s",
                       options->source, options->channels, input->name,
                       tn_dims_text(&input->shape).text);
    return TN_OK;
}

int picture_channels(tn_scope *s, const tn_value *input, const picture_options *options) {
    recipe r = {0};
    return read_input(s, input, options, &r) == TN_OK ? r.channels : 0;
}

/* "224" or "224x320". Gives how many numbers there were, or 0 after failing. */
static int parse_extent(tn_scope *s, const char *flag, const char *text, extent *out) {
    char *end;
    out->height = out->width = strtoll(text, &end, 10);
    bool two = *end == 'x' || *end == ',';
    if (two) out->width = strtoll(end + 1, &end, 10);
    if (!*end && out->height > 0 && out->width > 0 && out->height <= MAX_SIDE &&
        out->width <= MAX_SIDE)
        return 1 + two;
    tn_fail(s, TN_ERROR_ARGUMENT, "%s is '%s', and must be SIDE, HEIGHTxWIDTH (1 to %d) or none",
            flag, text, MAX_SIDE);
    return 0;
}

/* The smallest picture of the same proportions that covers `least`; the other side rounds down. */
static extent covering(extent picture, extent least) {
    if (least.height * picture.width >= least.width * picture.height)
        return (extent){least.height, least.height * picture.width / picture.height};
    return (extent){least.width * picture.height / picture.width, least.width};
}

/* With the shorter side at `side`, unless the longer would then pass `longest`. */
static extent by_shorter_side(extent picture, int64_t side, int64_t longest) {
    bool wide = picture.width >= picture.height;
    double shorter = (double)(wide ? picture.height : picture.width);
    double longer = (double)(wide ? picture.width : picture.height);
    if (!longest || longer / shorter * (double)side <= (double)longest)
        return covering(picture, (extent){side, side});

    /* The roundings are those of transformers' DETR. */
    double exact = (double)longest * shorter / longer;
    int64_t low = llrint(fmax(exact, 1)), high = (int64_t)(exact * longer / shorter);
    if ((double)low == shorter) return picture;
    return wide ? (extent){low, high} : (extent){high, low};
}

/* `size`, with its unknown sides taken from `otherwise`. */
static extent filled(extent size, extent otherwise) {
    return (extent){size.height > 0 ? size.height : otherwise.height,
                    size.width > 0 ? size.width : otherwise.width};
}

static extent default_resize(const recipe *r, extent crop, bool uncropped, double fraction) {
    if (crop.height < 0 && crop.width < 0) return r->original;
    if (crop.height < 0 || crop.width < 0) return filled(crop, covering(r->original, crop));
    if (uncropped) return crop;
    if (fraction == 0) fraction = r->channels == 3 ? CROP_FRACTION : 1;
    fraction = fmax(fraction, 1.0 / MAX_SIDE);
    extent least = {(int64_t)((double)crop.height / fraction),
                    (int64_t)((double)crop.width / fraction)};
    return covering(r->original, filled(least, (extent){1, 1}));
}

static tn_status choose_sizes(tn_scope *s, const tn_value *input, const picture_options *options,
                              recipe *r) {
    int64_t *sides = &r->shape.size[r->height_dim];
    extent wanted = {sides[0], sides[1]}, crop = wanted;
    if (wanted.height > MAX_SIDE || wanted.width > MAX_SIDE || options->side > MAX_SIDE)
        return tn_fail(s, TN_ERROR_SHAPE, "input '%s' has a side of over %d pixels", input->name,
                       MAX_SIDE);
    bool uncropped = is_word(options->crop, "none");
    if (options->crop && !uncropped && !parse_extent(s, "--crop", options->crop, &crop))
        return tn_scope_status(s);
    int64_t side = options->side;
    if (!side) side = r->channels == 3 && !uncropped ? USUAL_SIDE : TN_UNKNOWN;
    if (!options->resize && crop.height < 0 && crop.width < 0) crop = (extent){side, side};

    if (!options->resize)
        r->resized = default_resize(r, crop, uncropped, options->crop_fraction);
    else if (is_word(options->resize, "none"))
        r->resized = r->original;
    else if (parse_extent(s, "--resize", options->resize, &r->resized) == 1)
        r->resized = by_shorter_side(r->original, r->resized.height, options->longest_side);
    r->cropped = uncropped ? r->resized : filled(crop, r->resized);

    wanted = filled(wanted, r->cropped);
    if (wanted.height != r->cropped.height || wanted.width != r->cropped.width)
        return tn_fail(s, TN_ERROR_SHAPE,
                       "--resize and --crop%s%s give a picture of %" PRId64 "x%" PRId64
                       ", but input '%s' is %s",
                       options->source ? ", which default to those of " : "",
                       options->source ? options->source : "", r->cropped.height, r->cropped.width,
                       input->name, tn_dims_text(&input->shape).text);
    sides[0] = wanted.height;
    sides[1] = wanted.width;
    return tn_scope_status(s);
}

/* "0.5", "0.485,0.456,0.406" or "1/255", with or without Python's brackets. */
static void parse_channels(tn_scope *s, const char *flag, const char *text, int channels,
                           double *values) {
    const char *at = text + strspn(text, "[( ");
    int count = 0;
    for (bool valid = true; valid && count < channels;) {
        char *end;
        double value = strtod(at, &end);
        valid = end != at;
        if (*end == '/') value /= strtod(end + 1, &end);
        valid = valid && isfinite((float)value);
        if (valid) values[count++] = value;
        if (valid) at = end + strspn(end, ", ");
    }
    if (at[strspn(at, "]) ")] || (count != 1 && count != channels))
        tn_fail(s, TN_ERROR_ARGUMENT, "%s is '%s', and must be one number%s", flag, text,
                channels == 3 ? ", or three with commas between" : ", or one for each channel");
    for (int c = 1; count == 1 && c < channels; c++) values[c] = values[0];
}

/* The picture's channel that the input has at this place. */
static int source_channel(const recipe *r, int channel) {
    return r->bgr && channel < 3 ? 2 - channel : channel;
}

static tn_status choose_values(tn_scope *s, const tn_value *input, const picture_options *options,
                               recipe *r) {
    const char *filter = options->interpolation ? options->interpolation : "bilinear";
    r->filter = resample_filter_named(filter);
    if (!r->filter)
        tn_fail(s, TN_ERROR_ARGUMENT, "--interpolation is '%s', and must be " RESAMPLE_FILTER_NAMES,
                filter);
    r->bgr = options->bgr && r->channels >= 3;
    r->linear = options->linear;
    r->scaled = tn_dtype_in(input->dtype, TN_DTYPES_FLOAT);
    if (!r->scaled && (options->mean || options->std))
        tn_fail(s, TN_ERROR_ARGUMENT, "--mean and --std need an input of floats, and '%s' is %s",
                input->name, tn_dtype_name(input->dtype));
    double mean[MAX_CHANNELS] = {0}, std[MAX_CHANNELS] = {0};
    parse_channels(s, "--mean", r->channels == 3 ? IMAGENET_MEAN : "0", r->channels, mean);
    parse_channels(s, "--std", r->channels == 3 ? IMAGENET_STD : "1", r->channels, std);
    for (int c = 0; c < r->channels; c++) {
        r->mean[c] = mean[source_channel(r, c)];
        r->std[c] = std[source_channel(r, c)];
    }
    if (options->mean) parse_channels(s, "--mean", options->mean, r->channels, r->mean);
    if (options->std) parse_channels(s, "--std", options->std, r->channels, r->std);
    for (int c = 0; c < r->channels; c++)
        if ((float)r->std[c] == 0) tn_fail(s, TN_ERROR_ARGUMENT, "--std must not be 0");
    return tn_scope_status(s);
}

/* torchvision's CenterCrop rounds a half to even. A picture that is too small is padded. */
static resample_window centred(int64_t resized, int64_t count, bool rounds_down) {
    int64_t spare = resized - count, start = spare < 0 ? spare / 2 : llrint((double)spare / 2);
    if (rounds_down) start = (int64_t)floor((double)spare / 2);
    return (resample_window){resized, start, count};
}

/* IEC 61966-2-1 */
static float linear_from_srgb(float value) {
    return value <= 0.04045f ? value / 12.92f : powf((value + 0.055f) / 1.055f, 2.4f);
}

static float element_for(const recipe *r, tn_dtype dtype, int channel, float pixel) {
    if (r->linear && channel < 3) pixel = 255 * linear_from_srgb(pixel / 255);
    if (!r->scaled) return rintf(pixel) - (dtype == TN_I8 ? 128.0f : 0.0f);
    if (r->mean[channel] == 0 && r->std[channel] == 1 / 255.0) return pixel; /* exactly */
    return (pixel / 255 - (float)r->mean[channel]) / (float)r->std[channel];
}

static tn_tensor *arrange(tn_scope *s, tn_tensor *pixels, tn_dtype dtype, const recipe *r) {
    size_t width = (size_t)tn_dtype_bits(dtype) / 8;
    /* Each channel's element for each pixel value. */
    uint8_t table[MAX_CHANNELS][256 * sizeof(double)];
    for (int c = 0; c < r->channels; c++) {
        float values[256];
        for (int i = 0; i < 256; i++) values[i] = element_for(r, dtype, c, (float)i);
        tn_convert(table[c], dtype, values, TN_F32, 256);
    }

    tn_tensor *result = tn_empty_host(s, dtype, r->shape);
    const uint8_t *from = tn_data_ptr(pixels);
    uint8_t *to = tn_data_ptr(result);
    int64_t area = r->cropped.height * r->cropped.width, count = area * r->channels;
    for (int64_t i = 0; to && i < area; i++) {
        for (int c = 0; c < r->channels; c++) {
            int64_t place = r->channels_last ? i * r->channels + c : c * area + i;
            uint8_t pixel = from[i * r->channels + source_channel(r, c)];
            memcpy(to + place * width, table[c] + pixel * width, width);
        }
    }
    for (int64_t done = count; done < tn_numel(result); done += count) /* a fixed batch */
        memcpy(to + done * width, to, count * width);
    return result;
}

static void tell_values(FILE *report, const char *name, const double *values, int count) {
    fprintf(report, ", %s ", name);
    for (int c = 0; c < count; c++) fprintf(report, "%s%g", c ? "," : "", values[c]);
}

static void tell(FILE *report, const char *path, tn_dtype dtype, const recipe *r,
                 const char *source) {
    fprintf(report, "%s: %" PRId64 "x%" PRId64 " as %s%s", path, r->original.height,
            r->original.width, r->channels == 1 ? "grey" : (r->bgr ? "BGR" : "RGB"),
            r->channels == 4 ? "A" : "");
    if (r->resized.height != r->original.height || r->resized.width != r->original.width)
        fprintf(report, ", resized to %" PRId64 "x%" PRId64 " (%s)", r->resized.height,
                r->resized.width, r->filter->name);
    if (r->cropped.height != r->resized.height || r->cropped.width != r->resized.width)
        fprintf(report, ", centre-cropped to %" PRId64 "x%" PRId64, r->cropped.height,
                r->cropped.width);
    if (r->linear) fputs(", made linear", report);
    if (r->scaled) fputs(", scaled to [0, 1]", report);
    if (r->scaled && (r->channels == 3 || r->mean[0] != 0 || r->std[0] != 1)) {
        tell_values(report, "mean", r->mean, r->channels);
        tell_values(report, "std", r->std, r->channels);
    }
    if (dtype == TN_I8) fputs(", less 128", report);
    fprintf(report, ", giving %s %s", tn_dtype_name(dtype), tn_dims_text(&r->shape).text);
    if (source) fprintf(report, " (following %s)", source);
    fputc('\n', report);
}

tn_tensor *picture_prepare(tn_scope *s, const char *path, const tn_value *input,
                           const picture_options *options, FILE *report) {
    recipe r = {0};
    if (read_input(s, input, options, &r) != TN_OK || choose_values(s, input, options, &r) != TN_OK)
        return NULL;

    uint64_t mark = tn_mark(s);
    static const char *const modes[] = {[1] = "grey", [3] = "rgb", [4] = "rgba"};
    tn_attr mode = tn_attr_string("mode", modes[r.channels]);
    tn_tensor *pixels = tn_to(s, tn_load_with(s, path, &mode, 1), TN_DTYPE_DEFAULT, "cpu");
    r.original = (extent){tn_size(pixels, 0), tn_size(pixels, 1)};
    if (!pixels || choose_sizes(s, input, options, &r) != TN_OK)
        return tn_drop_since(s, mark, NULL);
    pixels = resample(s, pixels, r.filter,
                      centred(r.resized.height, r.cropped.height, options->crop_rounds_down),
                      centred(r.resized.width, r.cropped.width, options->crop_rounds_down));
    tn_tensor *result = arrange(s, pixels, input->dtype, &r);
    if (result && report) tell(report, path, input->dtype, &r, options->source);
    return tn_drop_since(s, mark, result);
}
