/* The files in which transformers and timm describe how a model's pictures are prepared. */
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/cli.h"
#include "tools/cli/preparation.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Owned by the scope; "" after an error. */
TN_PRINTF(2, 3) static const char *text_of(tn_scope *s, const char *format, ...) {
    char *text = tn_scope_alloc(s, PATH_MAX, 1);
    va_list values;
    va_start(values, format);
    if (text) vsnprintf(text, PATH_MAX, format, values);
    va_end(values);
    return text ? text : "";
}

/* The hub keeps a model in onnx/, below its configuration. NULL if there is no such file. */
static const char *find_beside(tn_scope *s, const char *model_path, const char *name) {
    struct stat status;
    const char *slash = strrchr(model_path, '/');
    const char *folder =
        stat(model_path, &status) == 0 && S_ISDIR(status.st_mode)
            ? text_of(s, "%s/", model_path)
            : text_of(s, "%.*s", slash ? (int)(slash + 1 - model_path) : 0, model_path);
    const char *path = text_of(s, "%s%s", folder, name);
    if (access(path, F_OK) == 0) return path;

    char real[PATH_MAX];
    bool in_onnx =
        realpath(text_of(s, "%s.", folder), real) && strcmp(strrchr(real, '/'), "/onnx") == 0;
    path = text_of(s, "%s../%s", folder, name);
    return in_onnx && access(path, F_OK) == 0 ? path : NULL;
}

#ifdef HAVE_JANSSON

#include <jansson.h>

typedef enum sizing {
    SIZE_UNKNOWN,
    SIZE_SQUARE,
    SIZE_SHORTEST,
    SIZE_CONVNEXT, /* the shortest edge over crop_pct, then cropped; from 384 on, a square */
    SIZE_LEVIT     /* the shortest edge over 0.875 */
} sizing;

enum { PILLOW_BILINEAR = 2, PILLOW_BICUBIC = 3 };

/* What each of transformers' image processors does where its file is silent. */
typedef struct processor {
    const char *name;
    sizing sizing; /* of a size that is one number */
    int resample;
    bool crops;
    const char *mean; /* NULL if it does not normalise */
    const char *std;
} processor;

static const processor processors[] = {
    {"ViT", SIZE_SQUARE, PILLOW_BILINEAR, false, "0.5", "0.5"},
    {"DeiT", SIZE_SQUARE, PILLOW_BICUBIC, true, "0.5", "0.5"},
    {"Beit", SIZE_SQUARE, PILLOW_BICUBIC, true, "0.5", "0.5"},
    {"Siglip", SIZE_SQUARE, PILLOW_BICUBIC, false, "0.5", "0.5"},
    {"Blip", SIZE_SQUARE, PILLOW_BICUBIC, false, CLIP_MEAN, CLIP_STD},
    {"Segformer", SIZE_SQUARE, PILLOW_BILINEAR, false, IMAGENET_MEAN, IMAGENET_STD},
    {"CLIP", SIZE_SHORTEST, PILLOW_BICUBIC, true, CLIP_MEAN, CLIP_STD},
    {"Bit", SIZE_SHORTEST, PILLOW_BICUBIC, true, CLIP_MEAN, CLIP_STD},
    {"MobileNetV1", SIZE_SHORTEST, PILLOW_BILINEAR, true, "0.5", "0.5"},
    {"MobileNetV2", SIZE_SHORTEST, PILLOW_BILINEAR, true, "0.5", "0.5"},
    {"MobileViT", SIZE_SHORTEST, PILLOW_BILINEAR, true, NULL, NULL},
    {"Detr", SIZE_SHORTEST, PILLOW_BILINEAR, false, IMAGENET_MEAN, IMAGENET_STD},
    {"ConvNext", SIZE_CONVNEXT, PILLOW_BILINEAR, false, "0.5", "0.5"},
    {"Levit", SIZE_LEVIT, PILLOW_BICUBIC, true, IMAGENET_MEAN, IMAGENET_STD},
};

static void refuse(tn_scope *s, const char *key) {
    tn_fail(s, TN_ERROR_UNSUPPORTED, "tenon cannot follow its \"%s\"", key);
}

/* NULL also for null. */
static json_t *get(json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static bool get_flag(tn_scope *s, json_t *object, const char *key, bool otherwise) {
    json_t *value = get(object, key);
    if (value && !json_is_boolean(value)) refuse(s, key);
    return value ? json_is_true(value) : otherwise;
}

static double get_positive(tn_scope *s, json_t *object, const char *key, double otherwise) {
    json_t *value = get(object, key);
    double number = json_number_value(value);
    if (number >= 1e-9 && number <= 1e9) return number;
    if (value) refuse(s, key);
    return otherwise;
}

/* A number or a list of them, each divided by `divisor`, in the notation of --mean. */
static const char *get_channels(tn_scope *s, json_t *object, const char *key, double divisor) {
    json_t *value = get(object, key);
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    const char *text = NULL;
    for (size_t i = 0; i < count && tn_scope_status(s) == TN_OK; i++) {
        json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        if (!json_is_number(item) || count > 4) refuse(s, key);
        text =
            text_of(s, "%s%s%.17g", i ? text : "", i ? "," : "", json_number_value(item) / divisor);
    }
    return text;
}

static const char *get_class(json_t *config) {
    const char *name = json_string_value(get(config, "image_processor_type"));
    return name ? name : json_string_value(get(config, "feature_extractor_type"));
}

/* For a class that is not listed, the file's own keys say which steps there are. */
static processor find_processor(json_t *config) {
    const char *name = get_class(config);
    if (!name && get(config, "crop_pct")) name = "ConvNextImageProcessor";
    for (size_t i = 0; name && i < COUNT_OF(processors); i++) {
        size_t length = strlen(processors[i].name);
        if (strncmp(name, processors[i].name, length) == 0 &&
            (strncmp(name + length, "ImageProcessor", 14) == 0 ||
             strcmp(name + length, "FeatureExtractor") == 0))
            return processors[i];
    }
    bool crops = get(config, "crop_size") != NULL;
    return (processor){
        "", name || crops ? SIZE_UNKNOWN : SIZE_SQUARE, PILLOW_BILINEAR, crops, NULL, NULL};
}

/* Any other key that is switched on is a step that would be missed. */
static void refuse_unknown_steps(tn_scope *s, json_t *config, const processor *p) {
    static const char known[] =
        " do_resize size max_size resample do_center_crop crop_size do_rescale rescale_factor "
        "do_normalize image_mean image_std do_flip_channel_order do_convert_rgb "
        "image_processor_type feature_extractor_type processor_class format do_reduce_labels "
        "reduce_labels do_convert_annotations data_format default_to_square return_tensors "
        "image_seq_length transformers_version ";
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
        const char *key = json_object_iter_key(at);
        if (*key == '_' || !get(config, key) || json_is_false(get(config, key))) continue;
        char word[64];
        snprintf(word, sizeof word, " %s ", key);
        bool is_own = (p->sizing == SIZE_CONVNEXT && strcmp(key, "crop_pct") == 0) ||
                      (strcmp(p->name, "Detr") == 0 && strcmp(key, "do_pad") == 0); /* of a batch */
        if (!is_own && !strstr(known, word)) refuse(s, key);
    }

    /* With the usual keys, Perceiver means a crop that comes before the resize. */
    const char *name = get_class(config);
    if (name && strncmp(name, "Perceiver", 9) == 0 && get_flag(s, config, "do_center_crop", true))
        refuse(s, "do_center_crop");
    /* And DepthPro a resize that comes last, without Pillow's antialiasing. */
    if (name && strncmp(name, "DepthPro", 8) == 0 && get_flag(s, config, "do_resize", true))
        refuse(s, "do_resize");
}

/* From {"height", "width"} or a list of the two; NULL for any other value. */
static const char *both_sides(tn_scope *s, json_t *size) {
    json_int_t height, width;
    if (json_unpack(size, "{s:I, s:I}", "height", &height, "width", &width) != 0 &&
        json_unpack(size, "[II!]", &height, &width) != 0)
        return NULL;
    return text_of(s, "%" PRId64 "x%" PRId64, (int64_t)height, (int64_t)width);
}

static void read_size(tn_scope *s, json_t *config, const processor *p, picture_options *found) {
    json_t *size = get(config, "size");
    if ((found->resize = both_sides(s, size))) return;
    bool is_number = json_is_number(size);
    double side =
        is_number ? get_positive(s, config, "size", 0) : get_positive(s, size, "shortest_edge", 0);
    if (side == 0 || (is_number && p->sizing == SIZE_UNKNOWN)) refuse(s, "size");
    found->longest_side =
        (int64_t)get_positive(s, size, "longest_edge", get_positive(s, config, "max_size", 0));

    bool square = p->sizing == SIZE_CONVNEXT ? side >= 384 : is_number && p->sizing == SIZE_SQUARE;
    if (square) {
        found->resize = text_of(s, "%.0fx%.0f", side, side);
        return;
    }
    if (p->sizing == SIZE_CONVNEXT) found->crop = text_of(s, "%.0f", side);
    if (p->sizing == SIZE_CONVNEXT || p->sizing == SIZE_LEVIT)
        side /= get_positive(s, config, "crop_pct", 0.875);
    found->resize = text_of(s, "%" PRId64, (int64_t)side);
}

static const char *read_crop(tn_scope *s, json_t *config) {
    const char *sides = both_sides(s, get(config, "crop_size"));
    if (!get(config, "crop_size")) return NULL; /* the input's own */
    return sides ? sides : text_of(s, "%.0f", get_positive(s, config, "crop_size", 0));
}

static const char *read_filter(tn_scope *s, json_t *config, int otherwise) {
    static const char *const pillow[] = {"nearest", "lanczos", "bilinear", "bicubic", "box"};
    json_t *value = get(config, "resample");
    json_int_t code = value ? json_integer_value(value) : otherwise;
    if ((!value || json_is_integer(value)) && code >= 0 && code < (json_int_t)COUNT_OF(pillow))
        return pillow[code];
    refuse(s, "resample");
    return NULL;
}

/* (pixel * factor - mean) / std is put in terms of pixel / 255. */
static void read_values(tn_scope *s, json_t *config, const processor *p, picture_options *found) {
    bool rescales = get_flag(s, config, "do_rescale", true);
    double range = 255 * (rescales ? get_positive(s, config, "rescale_factor", 1 / 255.0) : 1);
    found->mean = "0";
    found->std = text_of(s, "1/%.17g", range);
    if (!get_flag(s, config, "do_normalize", p->mean || get(config, "image_mean"))) return;
    found->mean = get_channels(s, config, "image_mean", range);
    found->std = get_channels(s, config, "image_std", range);
    if (!found->mean && range == 1) found->mean = p->mean;
    if (!found->std && range == 1) found->std = p->std;
    if (!found->mean || !found->std) refuse(s, "do_normalize");
}

static picture_options from_transformers(tn_scope *s, json_t *config) {
    processor p = find_processor(config);
    refuse_unknown_steps(s, config, &p);
    picture_options found = {.resize = "none", .crop = "none", .crop_rounds_down = true};
    if (get_flag(s, config, "do_resize", true)) read_size(s, config, &p, &found);
    if (get_flag(s, config, "do_center_crop", p.crops)) found.crop = read_crop(s, config);
    found.interpolation = read_filter(s, config, p.resample);
    found.bgr = get_flag(s, config, "do_flip_channel_order", strcmp(p.name, "MobileViT") == 0);
    read_values(s, config, &p, &found);
    return found;
}

static int64_t timm_side(json_t *config, const char *key) {
    return json_integer_value(json_array_get(get(config, key), 1));
}

/* timm's sizes follow the model's input, which may have been exported at its test size. */
static picture_options from_timm(tn_scope *s, json_t *config, const tn_value *input) {
    int64_t side = input->shape.rank > 2 ? input->shape.size[input->shape.rank - 2] : TN_UNKNOWN;
    const char *mode = json_string_value(get(config, "crop_mode"));
    const char *filter = json_string_value(get(config, "interpolation"));
    picture_options found = {.mean = get_channels(s, config, "mean", 1),
                             .std = get_channels(s, config, "std", 1),
                             .interpolation = text_of(s, "%s", filter ? filter : "bicubic"),
                             .crop_fraction = get_positive(s, config, "crop_pct", 0.875),
                             .side = side > 0 ? side : timm_side(config, "input_size")};
    if (side != timm_side(config, "input_size") && side == timm_side(config, "test_input_size"))
        found.crop_fraction = get_positive(s, config, "test_crop_pct", found.crop_fraction);
    if (found.side < 0 || found.side > INT32_MAX) refuse(s, "input_size");
    if (!mode || strcmp(mode, "center") == 0 || tn_scope_status(s) != TN_OK) return found;
    if (strcmp(mode, "squash") != 0) refuse(s, "crop_mode");
    int64_t squashed = (int64_t)((double)found.side / found.crop_fraction);
    found.resize = text_of(s, "%" PRId64 "x%" PRId64, squashed, squashed);
    found.crop = text_of(s, "%" PRId64, found.side);
    return found;
}

static json_t *read_object(tn_scope *s, const char *path) {
    const char *text = cli_read_text(s, path);
    json_error_t error;
    json_t *config = text ? json_loads(text, 0, &error) : NULL;
    if (text && !config) tn_fail(s, TN_ERROR_FORMAT, "line %d: %s", error.line, error.text);
    if (config && !json_is_object(config)) tn_fail(s, TN_ERROR_FORMAT, "it is no JSON object");
    return config;
}

/* A config.json may be anything else, and is then passed over. */
static picture_options read_config(tn_scope *s, const char *path, bool is_processor,
                                   const tn_value *input) {
    json_t *config = read_object(s, path), *timm = get(config, "pretrained_cfg");
    if (!is_processor && tn_scope_status(s) == TN_ERROR_FORMAT) tn_scope_clear_error(s);
    picture_options found = {0};
    if (tn_scope_status(s) == TN_OK && (is_processor || timm)) {
        found = is_processor ? from_transformers(s, config) : from_timm(s, timm, input);
        found.source = path;
    }
    json_decref(config);
    return found;
}

#else

static picture_options read_config(tn_scope *s, const char *path, bool is_processor,
                                   const tn_value *input) {
    (void)path, (void)input;
    if (is_processor)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "this build lacks Jansson (Debian: libjansson-dev)");
    return (picture_options){0};
}

#endif

picture_options preparation_from_config(tn_scope *s, const char *model_path,
                                        const tn_value *input) {
    const char *processor_path = find_beside(s, model_path, "preprocessor_config.json");
    const char *path = processor_path ? processor_path : find_beside(s, model_path, "config.json");
    if (!path || tn_scope_status(s) != TN_OK) return (picture_options){0};
    picture_options found = read_config(s, path, path == processor_path, input);
    tn_fail_context(s, "%s (--preset, or all of --mean, --std, --resize and --crop, replaces it)",
                    path);
    return found;
}
