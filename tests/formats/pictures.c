/* Preparing pictures for a model, against torchvision, transformers and timm as recorded by
 * tools/peers/record_files.py and record_processors.py. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/formats/support.h"
#include "tools/cli/preparation.h"

static tn_tensor *prepare(tn_scope *s, const char *path, const char *flags, tn_dtype dtype,
                          tn_dims shape, FILE *report) {
    picture_options options = {0};
    const char *const names[] = {"resize", "crop", "mean", "std", "layout", "interpolation"};
    const char **fields[] = {&options.resize, &options.crop,   &options.mean,
                             &options.std,    &options.layout, &options.interpolation};
    char copy[256], *rest = copy;
    snprintf(copy, sizeof copy, "%s", flags);
    while (rest && *rest) {
        const char *name = strsep(&rest, "="), *value = strsep(&rest, " ");
        for (int i = 0; i < COUNT_OF(names); i++)
            if (strcmp(name, names[i]) == 0) *fields[i] = value;
        options.bgr = options.bgr || strcmp(name, "bgr") == 0;
    }
    tn_value input = {.size = sizeof input, .name = "x", .dtype = dtype, .shape = shape};
    return picture_prepare(s, path, &input, &options, report);
}

static void check_recorded(tn_scope *s) {
    char *all = read_whole(tap_source_path("tests/formats/pictures.txt"), NULL);
    for (char *rest = all; *rest; tn_scope_reset(s)) {
        char *line = strsep(&rest, "\n");
        const char *file = strsep(&line, "|"), *flags = strsep(&line, "|");
        const char *declared = strsep(&line, "|"), *expected = recorded_summary(line);
        tn_tensor *t =
            prepare(s, fixture(file), flags, tn_dtype_from_name(line), parse_dims(declared), NULL);
        tap_text(summary_of(s, t), expected, "%s for [%s] with '%s' has torchvision's bits", file,
                 declared, flags);
    }
    free(all);
}

static void check_refusals(tn_scope *s) {
    static const char *const cases[][2] = {{"resize=big", "--resize is 'big'"},
                                           {"resize=0", "--resize is '0'"},
                                           {"crop=7x", "--crop is '7x'"},
                                           {"crop=99999999999999999999", "1 to 65536"},
                                           {"mean=1,2", "three with commas"},
                                           {"mean=1,2,3,4", "three with commas"},
                                           {"mean=nan", "--mean is 'nan'"},
                                           {"std=1/0", "--std is '1/0'"},
                                           {"std=0", "must not be 0"},
                                           {"layout=cwh", "nchw or nhwc"},
                                           {"interpolation=best", "bilinear, bicubic"}};
    const char *path = fixture("wide.png");
    tn_dims shape = TN_DIMS(1, 3, 7, 7);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        prepare(s, path, cases[i][0], TN_F32, shape, NULL);
        tap_failed(s, TN_ERROR_ARGUMENT, cases[i][1], "%s is refused", cases[i][0]);
    }
    prepare(s, path, "crop=5", TN_F32, shape, NULL);
    tap_failed(s, TN_ERROR_SHAPE, "5x5, but input 'x' is [1, 3, 7, 7]",
               "a crop must fit the input");
    prepare(s, path, "", TN_F32, TN_DIMS(1, 5, 7, 7), NULL);
    tap_failed(s, TN_ERROR_SHAPE, "1 or 3 channels", "an input of five channels takes no picture");
    prepare(s, path, "mean=1", TN_U8, shape, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "floats", "integers are not normalised");
}

static void check_report(tn_scope *s) {
    char said[1024] = "";
    FILE *report = fmemopen(said, sizeof said, "w");
    prepare(s, fixture("wide.png"), "", TN_F32, TN_DIMS(1, 3, 14, 14), report);
    fclose(report);
    tap_text(
        strstr(said, "wide.png"),
        "wide.png: 75x131 as RGB, resized to 16x27 (bilinear), centre-cropped to 14x14, scaled to "
        "[0, 1], mean 0.485,0.456,0.406, std 0.229,0.224,0.225, giving f32 [1, 3, 14, 14]\n",
        "one line says what was done");

    char expected[256];
    snprintf(expected, sizeof expected, "%s",
             summary_of(s, tn_load(s, tap_source_path("examples/fashion/input.npy"))));
    tn_tensor *t = prepare(s, tap_source_path("examples/fashion/picture.png"), "", TN_F32,
                           TN_DIMS(TN_UNKNOWN, 1, 28, 28), NULL);
    tap_text(summary_of(s, t), expected, "the bundled picture becomes the bundled input");
}

/* `metadata` is keys and values in turn. With `convolutions`, it classifies into 1000. */
static tn_graph *model_of(tn_scope *s, tn_dims shape, const char *const *metadata,
                          int convolutions) {
    tn_scope *r = tn_record(s);
    tn_tensor *x = tn_input(r, "x", TN_F32, shape, 0);
    for (int i = 0; i < convolutions; i++) {
        tn_dims filters = TN_DIMS(i + 1 == convolutions ? 1000 : 3, 3, 1, 1);
        x = tn_conv2d(r, x, tn_ones(s, TN_F32, filters), TN_NONE, TN_DIMS(1), TN_DIMS(0),
                      TN_DIMS(1), 1);
    }
    tn_output(r, "y", x);
    for (; metadata && *metadata; metadata += 2) tn_set_metadata(r, metadata[0], metadata[1]);
    return tn_graph_finish(s, r);
}

static tn_tensor *prepare_for(tn_scope *s, const tn_graph *model, const char *path,
                              const char *preset, picture_options flags, FILE *report) {
    const tn_value *input = tn_graph_input(model, 0);
    if (!input) return NULL;
    picture_options options =
        preparation_for(s, model, input, tap_scratch_path("model.onnx"), preset, flags, report);
    return picture_prepare(s, path, input, &options, NULL);
}

static void check_declared_values(tn_scope *s) {
    const char *format = "Image.BitmapPixelFormat", *range = "image.nominalpixelrange";
    const struct {
        const char *metadata[7];
        const char *preset;
        picture_options flags;
        double expected[4];
    } cases[] = {
        {{format, "Bgr8", range, "NominalRange_0_255"}, .expected = {255, 51, 0}},
        {{format, "rgb8", range, "Normalized_0_1"}, .expected = {0, 0.2, 1}},
        {{range, "Normalized_1_1"}, .expected = {-1, -0.6, 1}},
        {{range, "NominalRange_16_235"}, .expected = {16, 59.8, 235}},
        {{format, "Bgra8", range, "Normalized_0_1"}, .expected = {1, 0.2, 0, 1}},
        {{range, "Normalized_0_1", "Image.ColorSpaceGamma", "Linear"},
         .expected = {0, 0.0331048, 1}},
        {{"image.mean", "1", "image.std", "2"}, .flags.std = "4", .expected = {-0.25, -0.2, 0}},
        {.flags.std = "1/255", .expected = {0, 51, 255}},
        {{format, "Bgr8", range, "Normalized_0_1"}, "vit", .expected = {-1, -0.6, 1}},
        {.preset = "caffe", .expected = {255 - 103.939, 51 - 116.779, -123.68}},
        {.preset = "imagenet", .expected = {-0.485 / 0.229, -0.256 / 0.224, 0.594 / 0.225}},
        {.preset = "raw", .expected = {0, 51, 255}},
    };
    char path[4096];
    snprintf(path, sizeof path, "%s", tap_scratch_path("pixel.png"));
    tn_save(s, path, tn_from_data(s, (uint8_t[]){0, 51, 255}, TN_U8, TN_DIMS(1, 1, 3)));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        tn_dims shape = TN_DIMS(1, cases[i].expected[3] != 0 ? 4 : 3, 1, 1);
        tn_graph *model = model_of(s, shape, cases[i].metadata, 0);
        tap_tensor(s, prepare_for(s, model, path, cases[i].preset, cases[i].flags, NULL), shape,
                   cases[i].expected, 1e-4, "declaration or preset %d gives its values", i + 1);
    }
    const char *const unknown[] = {range, "Normalized_0_2", NULL};
    prepare_for(s, model_of(s, TN_DIMS(1, 3, 1, 1), unknown, 0), path, NULL, (picture_options){0},
                NULL);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "Normalized_0_2", "an unknown range is refused");
}

static void check_assumptions(tn_scope *s) {
    const char *const from_keras[] = {"producer_name", "tf2onnx", NULL};
    const tn_dims usual = TN_DIMS(1, 3, 224, 224);
    const struct {
        const char *name;
        tn_graph *model;
    } unclear[] = {{"a model of one convolution", model_of(s, usual, NULL, 1)},
                   {"one from TensorFlow", model_of(s, usual, from_keras, 2)},
                   {"one of another size", model_of(s, TN_DIMS(1, 3, 299, 299), NULL, 2)},
                   {"one that is no classifier", model_of(s, usual, NULL, 0)}};
    const picture_options none = {0};
    for (int i = 0; i < COUNT_OF(unclear); i++) {
        prepare_for(s, unclear[i].model, fixture("wide.png"), NULL, none, NULL);
        tap_failed(s, TN_ERROR_ARGUMENT, "Give --preset", "nothing is guessed for %s",
                   unclear[i].name);
    }
    char said[1024] = "", expected[256];
    snprintf(expected, sizeof expected, "%s",
             summary_of(s, prepare(s, fixture("wide.png"), "", TN_F32, usual, NULL)));
    FILE *report = fmemopen(said, sizeof said, "w");
    tn_tensor *t =
        prepare_for(s, model_of(s, usual, NULL, 2), fixture("wide.png"), NULL, none, report);
    fclose(report);
    tap_text(summary_of(s, t), expected, "an ImageNet CNN gets torchvision's preparation");
    tap_ok(strstr(said, "assuming --preset imagenet") && strstr(said, "--mean"),
           "and the assumption is stated, with the flags");
}

#ifdef HAVE_JANSSON
static tn_tensor *prepare_beside(tn_scope *s, const char *name, const char *config,
                                 const char *picture, tn_dims shape) {
    write_whole(tap_scratch_path(name), config, strlen(config));
    tn_tensor *t = prepare_for(s, model_of(s, shape, NULL, 0), fixture(picture), NULL,
                               (picture_options){0}, NULL);
    unlink(tap_scratch_path(name));
    return t;
}

static void check_configurations(tn_scope *s) {
    char *all = read_whole(tap_source_path("tests/formats/processors.txt"), NULL);
    for (char *rest = all; *rest; tn_scope_reset(s)) {
        char *line = strsep(&rest, "\n");
        const char *name = strsep(&line, "|"), *config = strsep(&line, "|");
        const char *picture = strsep(&line, "|"), *declared = strsep(&line, "|");
        tap_text(summary_of(s, prepare_beside(s, name, config, picture, parse_dims(declared))),
                 recorded_summary(line), "%s has the peer's bits with %s", picture, config);
    }
    free(all);

    static const char *const refused[][2] = {
        {"{\"size\": 7, \"do_pad\": true}", "\"do_pad\""},
        {"{\"size\": [7, 7], \"crop_size\": 8, \"image_processor_type\": "
         "\"PerceiverImageProcessor\"}",
         "\"do_center_crop\""},
        {"{\"size\": [7, 7], \"image_processor_type\": \"DepthProImageProcessor\"}",
         "\"do_resize\""},
        {"{\"size\": 7, \"resample\": 5}", "\"resample\""},
        {"{\"size\": 7, \"image_processor_type\": \"NewImageProcessor\"}", "\"size\""},
        {"{\"size\": 7, \"do_normalize\": true}", "\"do_normalize\""}};
    for (int i = 0; i < COUNT_OF(refused); i++) {
        prepare_beside(s, "preprocessor_config.json", refused[i][0], "wide.png",
                       TN_DIMS(1, 3, 7, 7));
        tap_failed(s, TN_ERROR_UNSUPPORTED, refused[i][1], "%s is refused", refused[i][0]);
    }
    prepare_beside(s, "preprocessor_config.json", "{\n\"size", "wide.png", TN_DIMS(1, 3, 7, 7));
    tap_failed(s, TN_ERROR_FORMAT, "line 2", "a damaged configuration is an error");
}
#else
static void check_configurations(tn_scope *s) {
    (void)s;
    tap_skip("configuration files", "Jansson was not found");
}
#endif

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    if (can_test("wide.png")) {
        check_recorded(s);
        check_refusals(s);
        check_report(s);
        check_declared_values(s);
        check_assumptions(s);
        check_configurations(s);
    }
    tn_scope_free(s);
    return tap_done();
}
