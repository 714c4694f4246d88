/* Presets, a model's metadata, and what may be assumed without them. */
#include "tools/cli/preparation.h"

#include <string.h>
#include <strings.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Without a mean and a deviation, picture_prepare takes ImageNet's. */
static const picture_options presets[] = {
    {.source = "imagenet", .crop_fraction = 0.875, .side = 224},
    {.source = "inception", .mean = "0.5", .std = "0.5", .crop_fraction = 0.875, .side = 299},
    {.source = "vit", .mean = "0.5", .std = "0.5", .crop = "none", .side = 224},
    {.source = "clip",
     .mean = CLIP_MEAN,
     .std = CLIP_STD,
     .interpolation = "bicubic",
     .crop_fraction = 1,
     .side = 224},
    {.source = "caffe",
     .mean = "103.939/255,116.779/255,123.68/255",
     .std = "1/255",
     .bgr = true,
     .crop_fraction = 0.875,
     .side = 224},
    {.source = "unit", .mean = "0", .std = "1", .crop = "none"},
    {.source = "raw", .mean = "0", .std = "1/255", .crop = "none"},
};

static picture_options from_preset(tn_scope *s, const char *name) {
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        if (strcasecmp(name, presets[i].source) == 0) return presets[i];
    tn_fail(s, TN_ERROR_ARGUMENT, "--preset is '%s', and must be " PRESET_NAMES, name);
    return (picture_options){0};
}

/* ONNX's keys and values are in any case. */
static const char *metadata(const tn_graph *graph, const char *wanted) {
    const char *key;
    for (int i = 0; (key = tn_graph_metadata_key(graph, i)); i++)
        if (strcasecmp(key, wanted) == 0) return tn_graph_metadata(graph, key);
    return NULL;
}

/* The position of the key's value among `values`, which end with NULL; -1 without the key. */
static int metadata_choice(tn_scope *s, const tn_graph *graph, const char *key,
                           const char *const *values) {
    const char *value = metadata(graph, key);
    for (int i = 0; value && values[i]; i++)
        if (strcasecmp(value, values[i]) == 0) return i;
    if (value)
        tn_fail(s, TN_ERROR_UNSUPPORTED,
                "the model's %s is '%s', which tenon does not know; give --preset instead", key,
                value);
    return -1;
}

/* As ONNX's MetadataProps.md defines them. They say nothing of a margin, so none is cut off. */
static picture_options from_onnx_keys(tn_scope *s, const tn_graph *graph) {
    static const char *const formats[] = {"Gray8", "Rgb8", "Bgr8", "Rgba8", "Bgra8", NULL};
    static const int channels[] = {1, 3, 3, 4, 4};
    static const char *const gammas[] = {"SRGB", "Linear", NULL};
    static const char *const ranges[] = {"NominalRange_0_255", "Normalized_0_1", "Normalized_1_1",
                                         "NominalRange_16_235", NULL};
    static const char *const means[] = {"0", "0", "0.5", "-16/219"};
    static const char *const deviations[] = {"1/255", "1", "0.5", "1/219"};
    int format = metadata_choice(s, graph, "Image.BitmapPixelFormat", formats);
    int range = metadata_choice(s, graph, "Image.NominalPixelRange", ranges);
    picture_options found = {0};
    found.linear = metadata_choice(s, graph, "Image.ColorSpaceGamma", gammas) == 1;
    if (format >= 0) {
        found.channels = channels[format];
        found.bgr = *formats[format] == 'B';
    }
    if (range >= 0) {
        found.mean = means[range];
        found.std = deviations[range];
    }
    if (format >= 0 || range >= 0) {
        found.source = "the model's metadata";
        found.crop_fraction = 1;
        found.side = TN_UNKNOWN;
    }
    return found;
}

static picture_options from_own_keys(const tn_graph *graph) {
    const char *bgr = metadata(graph, "image.bgr");
    picture_options found = {.resize = metadata(graph, "image.resize"),
                             .crop = metadata(graph, "image.crop"),
                             .mean = metadata(graph, "image.mean"),
                             .std = metadata(graph, "image.std"),
                             .interpolation = metadata(graph, "image.interpolation"),
                             .bgr = bgr && (strcmp(bgr, "1") == 0 || strcasecmp(bgr, "true") == 0)};
    if (found.resize || found.crop || found.mean || found.std)
        found.source = "the model's metadata";
    return found;
}

/* Fills what `options` lacks. */
static void complete(picture_options *options, picture_options from) {
    if (!options->resize) {
        options->resize = from.resize;
        options->longest_side = from.longest_side;
    }
    if (!options->crop) options->crop = from.crop;
    if (!options->mean) options->mean = from.mean;
    if (!options->std) options->std = from.std;
    if (!options->interpolation) options->interpolation = from.interpolation;
    if (!options->source) options->source = from.source;
    if (!options->channels) options->channels = from.channels;
    if (!options->side) options->side = from.side;
    if (options->crop_fraction == 0) options->crop_fraction = from.crop_fraction;
    options->bgr = options->bgr || from.bgr;
    options->linear = options->linear || from.linear;
    options->crop_rounds_down = options->crop_rounds_down || from.crop_rounds_down;
}

static bool is_from_another_tradition(const tn_graph *graph) {
    static const char *const producers[] = {"tf", "tensorflow", "keras", "caffe", "cntk"};
    const char *producer = metadata(graph, "producer_name");
    for (size_t i = 0; producer && i < COUNT_OF(producers); i++)
        if (strcasestr(producer, producers[i])) return true;
    return metadata(graph, "tensorflow_version") != NULL;
}

static bool normalises_its_input(const tn_graph *graph, const tn_value *input) {
    static const char *const arithmetic[] = {"add", "sub", "mul", "div"};
    for (int i = 0; i < input->user_count; i++)
        for (size_t j = 0; j < COUNT_OF(arithmetic); j++)
            if (strcmp(tn_op_name(tn_graph_node(graph, input->users[i])->op), arithmetic[j]) == 0)
                return true;
    return false;
}

/* Convolutional classifiers of ImageNet's 1000 classes, channels first at 224 pixels, follow
 * torchvision with few exceptions. Vision transformers, which have one convolution, are split
 * between two conventions, and TensorFlow's and Caffe's models among several. */
static bool follows_torchvision(const tn_graph *graph, const tn_value *input) {
    const tn_dims *in = &input->shape, *out = &tn_graph_output(graph, 0)->shape;
    if (in->rank != 4 || in->size[1] != 3 || out->rank < 2 || out->size[1] != 1000) return false;
    for (int dim = 2; dim < 4; dim++)
        if (in->size[dim] != 224 && in->size[dim] != TN_UNKNOWN) return false;
    int convolutions = 0;
    for (int i = 0; i < tn_graph_node_count(graph); i++)
        convolutions += strstr(tn_op_name(tn_graph_node(graph, i)->op), "conv") != NULL;
    return convolutions > 1 && !normalises_its_input(graph, input) &&
           !is_from_another_tradition(graph);
}

#define REMEDY "--preset (" PRESET_NAMES "), or --mean, --std, --bgr, --resize and --crop"

/* For an input whose values nothing describes. picture_prepare's defaults are what is assumed. */
static void assume_or_refuse(tn_scope *s, const tn_graph *graph, const tn_value *input,
                             const picture_options *options, FILE *report) {
    int channels = picture_channels(s, input, options);
    const char *assumed = NULL;
    if (!tn_dtype_in(input->dtype, TN_DTYPES_FLOAT))
        assumed = "plain pixels";
    else if (channels == 1)
        assumed = "pixels in [0, 1]";
    else if (tn_graph_output_count(graph) > 0 && follows_torchvision(graph, input))
        assumed = "--preset imagenet";
    if (!assumed)
        tn_fail(s, TN_ERROR_ARGUMENT,
                "how to prepare a picture for input '%s' is ambiguous: neither the model nor a "
                "preprocessor_config.json beside it says, and a wrong guess gives wrong results. "
                "Give " REMEDY,
                input->name);
    else if (report && tn_scope_status(s) == TN_OK)
        fprintf(report,
                "warning: assuming %s, as the model does not say how to prepare a picture. If it "
                "was trained otherwise, give " REMEDY "\n",
                assumed);
}

picture_options preparation_for(tn_scope *s, const tn_graph *graph, const tn_value *input,
                                const char *model_path, const char *preset, picture_options flags,
                                FILE *report) {
    picture_options declared = preset ? from_preset(s, preset) : from_own_keys(graph);
    if (!preset) {
        complete(&declared, from_onnx_keys(s, graph));
        bool flags_say_all = flags.mean && flags.std && flags.resize && flags.crop;
        if (!flags_say_all) complete(&declared, preparation_from_config(s, model_path, input));
    }
    bool takes_floats = tn_dtype_in(input->dtype, TN_DTYPES_FLOAT);
    if (!takes_floats) declared.mean = declared.std = NULL;
    picture_options options = flags;
    complete(&options, declared);
    if (!options.layout) options.layout = metadata(graph, "image.layout");
    if (preset) return options;

    if (options.mean || options.std)
        complete(&options, (picture_options){.mean = "0", .std = "1"});
    else if (takes_floats || !options.source)
        assume_or_refuse(s, graph, input, &options, report);
    return options;
}
