/* The text and JSON files that come with a model. */
#ifndef TENON_LIB_TEXT_FILES_H
#define TENON_LIB_TEXT_FILES_H

#include <jansson.h>

#include "lib/text/base.h"

/* Paths, owned by the scope; "" after an error. */
const char *path_join(tn_scope *s, const char *folder, const char *name);
const char *path_folder(tn_scope *s, const char *path);

bool file_exists(const char *path);
bool file_starts_with(const char *path, const char *magic);

/* The file of that name which belongs to a model: in it if it is a folder, beside it, or one folder
 * up, as for onnx/model.onnx. NULL if there is none. */
const char *file_beside(tn_scope *s, const char *model, const char *name);

/* The name of the file that has a model's end tokens, as transformers chooses it. */
const char *generation_config_name(tn_scope *s, const char *model);

/* The whole of a UTF-8 file, without a byte-order mark. The scope owns it. */
slice file_text(tn_scope *s, const char *path);

/* An object, which the scope owns. Errors give the line and, of a file, the path. */
json_t *json_parse(tn_scope *s, slice text);
json_t *json_file(tn_scope *s, const char *path);

static inline slice json_slice(const json_t *string) {
    return json_is_string(string) ? (slice){json_string_value(string), json_string_length(string)}
                                  : slice_of("");
}

/* A member of the given type, or NULL; JSON_TRUE stands for either truth value. One of another type
 * is an error, and so is one that is null or missing if it is `required`. */
json_t *json_member(tn_scope *s, const json_t *object, const char *key, json_type type,
                    bool required);

bool json_flag(tn_scope *s, const json_t *object, const char *key, bool otherwise);
slice json_text(tn_scope *s, const json_t *object, const char *key, const char *otherwise);

/* A member from 0 to INT32_MAX. */
int32_t json_count(tn_scope *s, const json_t *object, const char *key, int32_t otherwise);

/* Adds the `eos_token_id` of a configuration, which is a number or a list. */
bool json_end_ids(tn_scope *s, const json_t *config, id_vector *ids);

#endif
