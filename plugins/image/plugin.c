/* The image plugin: PNG and JPEG, each where its library was found, plots as PNG, and other
 * pictures through Leptonica. */
#include <inttypes.h>
#include <string.h>

#include "plugins/image/image.h"
#include "plugins/image/plot.h"

typedef tn_tensor *decoder(tn_scope *s, const tn_source *source, int *orientation);

static tn_map *load_picture(tn_scope *s, const tn_source *source, decoder *decode) {
    const char *mode = STRING_OPTION(source, "mode", NULL);
    int channels = 0, orientation = 1;
    if (mode && (strcmp(mode, "grey") == 0 || strcmp(mode, "gray") == 0)) channels = 1;
    if (mode && strcmp(mode, "rgb") == 0) channels = 3;
    if (mode && strcmp(mode, "rgba") == 0) channels = 4;
    if (mode && !channels) {
        tn_fail(s, TN_ERROR_ARGUMENT, "the mode is '%s', and must be grey, rgb or rgba", mode);
        return NULL;
    }
    tn_tensor *pixels = decode(s, source, &orientation);
    if (channels) pixels = pixels_with_channels(s, pixels, channels);
    if (INT_OPTION(source, "rotate", 1)) pixels = pixels_upright(s, pixels, orientation);
    return map_of_one(s, pixels);
}

/* What a format can hold. */
typedef struct limits {
    const char *what;
    tn_dtypes dtypes;
    const char *dtypes_text;
    unsigned channels; /* a bit for each number that is allowed */
    const char *channels_text;
    int64_t side;
} limits;

/* The tensor as [height, width, channels]; a matrix is grey. */
static tn_tensor *pixels_to_save(tn_scope *s, const tn_map *tensors, const limits *allowed) {
    tn_tensor *t = only_tensor(s, tensors, allowed->what);
    tn_dims shape = tn_shape(t);
    int64_t height = tn_size(t, 0), width = tn_size(t, 1);
    int64_t channels = shape.rank == 2 ? 1 : tn_size(t, 2);
    if (!tn_dtype_in(tn_dtype_of(t), allowed->dtypes))
        tn_fail(s, TN_ERROR_DTYPE, "%s holds %s, not %s: scale and convert the tensor, or plot it",
                allowed->what, allowed->dtypes_text, tn_dtype_name(tn_dtype_of(t)));
    if (shape.rank > 3 || channels > 4 || !(allowed->channels >> channels & 1))
        tn_fail(s, TN_ERROR_SHAPE, "%s is [height, width] or [height, width, %s], not %s",
                allowed->what, allowed->channels_text, tn_dims_text(&shape).text);
    if (height < 1 || width < 1 || height > allowed->side || width > allowed->side)
        tn_fail(s, TN_ERROR_SHAPE, "%s has sides of 1 to %" PRId64 " pixels, not %s", allowed->what,
                allowed->side, tn_dims_text(&shape).text);
    return tn_from_bytes(s, t, 0, tn_dtype_of(t), TN_DIMS(height, width, channels), NULL);
}

/* The last is JPEG's alone. */
static const tn_attr options[] = {
    {.name = "mode", .kind = TN_ATTR_STRING},
    {.name = "rotate", .kind = TN_ATTR_INT},
    {.name = "quality", .kind = TN_ATTR_INT},
};

#ifdef HAVE_PNG
static tn_match probe_png(const tn_source *source) {
    return source_starts_with(source, "\x89PNG", 4) ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

static tn_map *load_png(tn_scope *s, const tn_source *source) {
    return load_picture(s, source, decode_png);
}

static tn_status save_png(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    static const limits allowed = {"a PNG picture", TN_DTYPE_BIT(TN_U8) | TN_DTYPE_BIT(TN_U16),
                                   "u8 or u16",     0x1e,
                                   "1 to 4",        1000000};
    tn_tensor *pixels = pixels_to_save(s, tensors, &allowed);
    return pixels ? encode_png(s, sink->file, pixels) : tn_scope_status(s);
}

static const tn_format png = {
    .size = sizeof(tn_format),
    .name = "png",
    .extensions = "png",
    .options = options,
    .option_count = COUNT_OF(options) - 1,
    .probe = probe_png,
    .load = load_png,
    .save = save_png,
};

static tn_status save_plot(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    tn_tensor *t = only_tensor(s, tensors, "a plot");
    if (sink->extension && *sink->extension && strcmp(sink->extension, "png") != 0)
        return tn_fail(s, TN_ERROR_ARGUMENT, "a plot is a PNG picture, so end its name in .png");
    tn_tensor *pixels = t ? plot_draw(s, sink, t) : NULL;
    return pixels ? encode_png(s, sink->file, pixels) : tn_scope_status(s);
}

static const tn_attr plot_options[] = {
    {.name = "kind", .kind = TN_ATTR_STRING},    {.name = "width", .kind = TN_ATTR_INT},
    {.name = "height", .kind = TN_ATTR_INT},     {.name = "x_range", .kind = TN_ATTR_FLOATS},
    {.name = "y_range", .kind = TN_ATTR_FLOATS},
};

/* It has no extension of its own, and is asked for by name. */
static const tn_format plot_format = {
    .size = sizeof(tn_format),
    .name = "plot",
    .extensions = "",
    .options = plot_options,
    .option_count = COUNT_OF(plot_options),
    .save = save_plot,
};
#endif

#ifdef HAVE_JPEG
static tn_match probe_jpeg(const tn_source *source) {
    return source_starts_with(source, "\xff\xd8\xff", 3) ? TN_MATCH_CERTAIN : TN_MATCH_NO;
}

static tn_map *load_jpeg(tn_scope *s, const tn_source *source) {
    return load_picture(s, source, decode_jpeg);
}

static tn_status save_jpeg(tn_scope *s, const tn_sink *sink, const tn_map *tensors) {
    static const limits allowed = {
        "a JPEG picture", TN_DTYPE_BIT(TN_U8), "u8", 0x0a, "1 or 3", 65500};
    int64_t quality = INT_OPTION(sink, "quality", 90);
    if (quality < 1 || quality > 100)
        tn_fail(s, TN_ERROR_ARGUMENT, "the quality is %" PRId64 ", and must be 1 to 100", quality);
    tn_tensor *pixels = pixels_to_save(s, tensors, &allowed);
    return pixels ? encode_jpeg(s, sink->file, pixels, (int)quality) : tn_scope_status(s);
}

static const tn_format jpeg = {
    .size = sizeof(tn_format),
    .name = "jpeg",
    .extensions = "jpg jpeg",
    .options = options,
    .option_count = COUNT_OF(options),
    .probe = probe_jpeg,
    .load = load_jpeg,
    .save = save_jpeg,
};
#endif

static tn_map *load_by_leptonica(tn_scope *s, const tn_source *source) {
    return load_picture(s, source, decode_by_leptonica);
}

/* It is asked for by name, as ONNX's ImageDecoder does. */
static const tn_format leptonica = {
    .size = sizeof(tn_format),
    .name = "leptonica",
    .extensions = "",
    .options = options,
    .option_count = COUNT_OF(options) - 1,
    .load = load_by_leptonica,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {
#ifdef HAVE_PNG
        &png, &plot_format,
#endif
#ifdef HAVE_JPEG
        &jpeg,
#endif
        &leptonica, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "image", "1.0.0", .formats = formats};
    return &plugin;
}
