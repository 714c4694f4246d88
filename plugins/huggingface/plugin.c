/* The Hugging Face plugin: the folder of a language model, with its weights in one file or several.
 */
#include "plugins/huggingface/huggingface.h"

#include <string.h>

#include "plugins/safetensors/safetensors.h"

#define CONFIG "config.json"
#define WEIGHTS "model.safetensors"
#define INDEX WEIGHTS ".index.json"

static bool has_member(const tn_source *source, const char *name) {
    char path[4096];
    FILE *file = source->is_folder &&
                         snprintf(path, sizeof path, "%s/%s", source->path, name) < (int)sizeof path
                     ? fopen(path, "rb")
                     : NULL;
    if (file) fclose(file);
    return file != NULL;
}

static tn_match probe(const tn_source *source) {
    return has_member(source, CONFIG) ? TN_MATCH_LIKELY : TN_MATCH_NO;
}

/* An object, for json_decref; NULL on failure. */
static json_t *read_json(tn_scope *s, const tn_source *source, const char *name) {
    tn_tensor *content = tn_source_open(s, source, name);
    if (!content) return NULL;
    size_t length = (size_t)tn_numel(content);
    const char *text = length ? tn_data_ptr(content) : "";
    size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    json_error_t error = {0};
    json_t *json = json_loadb(text + mark, length - mark, 0, &error);
    if (json_is_object(json)) return json;
    tn_fail(s, TN_ERROR_FORMAT, "%s is damaged: line %d: %s", name, error.line,
            json ? "it is no JSON object" : excerpt_of(error.text, strlen(error.text)).text);
    json_decref(json);
    return NULL;
}

/* Old files keep RoPE's frequencies, and those of Gemma 3 its parts for pictures. */
static bool is_left_out(const char *name) {
    return strstr(name, "rotary_emb.inv_freq") || strstr(name, "vision_tower.") ||
           strstr(name, "multi_modal_projector.");
}

static void add_weights(tn_scope *s, const tn_source *source, const char *name, tn_map *weights) {
    tn_source part = {.size = sizeof part, .content = tn_source_open(s, source, name)};
    if (!part.content) return;
    part.bytes = tn_data_ptr(part.content);
    part.byte_count = (size_t)tn_numel(part.content);
    const tn_map *own = safetensors_load(s, &part);
    for (int i = 0; i < tn_map_count(own); i++)
        if (!is_left_out(tn_map_name(own, i)))
            tn_map_set(s, weights, tn_map_name(own, i), tn_map_tensor(own, i));
    tn_fail_context(s, "%s", excerpt_of(name, strlen(name)).text);
}

static tn_map *read_weights(tn_scope *s, const tn_source *source) {
    tn_map *weights = tn_map_new(s), *opened = tn_map_new(s);
    if (has_member(source, WEIGHTS)) {
        add_weights(s, source, WEIGHTS, weights);
        return weights;
    }
    if (!has_member(source, INDEX))
        tn_fail(s, TN_ERROR_FORMAT, "it has neither " WEIGHTS " nor " INDEX);
    json_t *index = read_json(s, source, INDEX), *files = json_object_get(index, "weight_map");
    if (!json_is_object(files)) tn_fail(s, TN_ERROR_FORMAT, INDEX " has no weight_map");
    for (void *at = json_object_iter(files); at && tn_scope_status(s) == TN_OK;
         at = json_object_iter_next(files, at)) {
        const char *name = json_string_value(json_object_iter_value(at));
        if (!name) tn_fail(s, TN_ERROR_FORMAT, INDEX " has a file name that is no string");
        if (!name || tn_map_metadata(opened, name)) continue;
        tn_map_set_metadata(s, opened, name, "");
        add_weights(s, source, name, weights);
    }
    json_decref(index);
    return weights;
}

/* The names depend on the class that was saved. */
static void find_names(decoder *d) {
    static const char *const names[][2] = {{"model.", "lm_head"},
                                           {"language_model.model.", "language_model.lm_head"},
                                           {"model.language_model.", "lm_head"},
                                           {"", "lm_head"}};
    int chosen = 0;
    for (int i = 0; i < COUNT_OF(names); i++) {
        char name[64];
        snprintf(name, sizeof name, "%sembed_tokens.weight", names[i][0]);
        if (tn_map_find(d->weights, name) >= 0) chosen = i;
    }
    d->prefix = names[chosen][0];
    d->output_name = names[chosen][1];
}

static tn_graph *load_graph(tn_scope *s, const tn_source *source) {
    decoder d = {.source = FROM_HUGGING_FACE};
    if (!source->is_folder) tn_fail(s, TN_ERROR_FORMAT, "it is no folder");
    json_t *config = read_json(s, source, CONFIG);
    if (!config) return NULL;
    huggingface_read_config(s, config, &d);
    json_decref(config);
    if (tn_fail_context(s, CONFIG) != TN_OK) return NULL;
    d.weights = read_weights(s, source);
    if (tn_scope_status(s) != TN_OK) return NULL;
    find_names(&d);
    tn_scope *recording = tn_record(s);
    decoder_record(s, recording, &d);
    return tn_graph_finish(s, recording);
}

static const tn_format huggingface = {
    .size = sizeof(tn_format),
    .name = "huggingface",
    .extensions = "",
    .probe = probe,
    .load_graph = load_graph,
};

const tn_plugin *tn_plugin_entry(void) {
    static const tn_format *const formats[] = {&huggingface, NULL};
    static const tn_plugin plugin = {TN_PLUGIN_HEAD, "huggingface", "1.0.0", .formats = formats};
    return &plugin;
}
