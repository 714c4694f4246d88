/* The text and JSON files that come with a model. */
#include "lib/text/files.h"

#include <errno.h>

enum { LONGEST_FILE = 256 << 20 };

const char *path_join(tn_scope *s, const char *folder, const char *name) {
    size_t length = strlen(folder), bytes = length + strlen(name) + 2;
    char *path = tn_scope_alloc(s, bytes, 1);
    if (!path) return "";
    snprintf(path, bytes, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

const char *path_folder(tn_scope *s, const char *path) {
    const char *slash = strrchr(path, '/');
    const char *folder = slash ? scope_copy(s, path, (size_t)(slash - path) + 1) : ".";
    return folder ? folder : "";
}

bool file_starts_with(const char *path, const char *magic) {
    FILE *file = fopen(path, "rb");
    if (!file) return false;
    while (*magic && fgetc(file) == *magic) magic++;
    fclose(file);
    return !*magic;
}

bool file_exists(const char *path) { return file_starts_with(path, ""); }

const char *file_beside(tn_scope *s, const char *model, const char *name) {
    const char *path = path_join(s, model, name);
    if (file_exists(path)) return path;
    if (file_exists(path_join(s, model, "."))) return NULL;
    const char *folder = path_folder(s, model);
    if (file_exists(path = path_join(s, folder, name))) return path;

    /* Any other folder's parent may hold the files of some other model. */
    slice whole = slice_of(folder);
    if (!slice_is(whole, "onnx/") && !slice_ends_with(whole, slice_of("/onnx/"))) return NULL;
    path = path_join(s, path_join(s, folder, ".."), name);
    return file_exists(path) ? path : NULL;
}

static slice without_mark(slice text) {
    return slice_starts_with(text, slice_of("\xef\xbb\xbf")) ? slice_from(text, 3) : text;
}

static slice file_bytes(tn_scope *s, const char *path) {
    FILE *file = fopen(path, "rb");
    long size = file && fgetc(file) != EOF && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    if (!file || ferror(file) || size < 0) tn_fail(s, TN_ERROR_IO, "%s", strerror(errno));
    if (size > LONGEST_FILE) tn_fail(s, TN_ERROR_FORMAT, "it is longer than 256 MiB");
    char *bytes = tn_scope_alloc(s, (size_t)size + 1, 1);
    if (bytes && (fseek(file, 0, SEEK_SET) || fread(bytes, 1, (size_t)size, file) != (size_t)size))
        tn_fail(s, TN_ERROR_IO, "it cannot be read to its end");
    if (file) fclose(file);
    return is_ok(s) ? (slice){bytes, (size_t)size} : slice_of("");
}

slice file_text(tn_scope *s, const char *path) {
    slice text = file_bytes(s, path);
    if (utf8_check(s, text, "the file") && memchr(text.bytes, 0, text.length))
        tn_fail(s, TN_ERROR_FORMAT, "it has a zero byte, so it is not text in UTF-8");
    return tn_fail_context(s, "%s", path) == TN_OK ? without_mark(text) : slice_of("");
}

/* Jansson's parser refuses NUL in a key, which a vocabulary may have. Such a file is parsed with
 * the noncharacter U+FDD7 in its place, which is then changed back. */
#define STAND_IN "\xef\xb7\x97"

static slice with_nul(tn_scope *s, slice text, buffer *room) {
    room->count = 0;
    for (size_t at; (at = slice_find(text, slice_of(STAND_IN), 0)) != NOT_FOUND;) {
        buffer_append(s, room, (slice){text.bytes, at});
        buffer_append(s, room, (slice){"", 1});
        text = slice_from(text, at + strlen(STAND_IN));
    }
    buffer_append(s, room, text);
    return slice_of_buffer(room);
}

static json_t *restore_nul(tn_scope *s, json_t *value, buffer *room) {
    if (json_is_string(value)) {
        slice text = with_nul(s, json_slice(value), room);
        return json_stringn_nocheck(text.bytes, text.length);
    }
    if (!json_is_array(value) && !json_is_object(value)) return json_incref(value);
    json_t *copy = json_is_array(value) ? json_array() : json_object(), *item;
    const char *key;
    size_t i;
    int failed = 0;
    json_array_foreach(value, i, item) {
        failed |= json_array_append_new(copy, restore_nul(s, item, room));
    }
    json_object_foreach(value, key, item) {
        json_t *restored = restore_nul(s, item, room);
        slice name = with_nul(s, slice_of(key), room);
        failed |= json_object_setn_new_nocheck(copy, name.bytes, name.length, restored);
    }
    if (failed || !copy) tn_fail(s, TN_ERROR_MEMORY, "out of memory for JSON");
    return copy;
}

static json_t *parse_with_nul_in_keys(tn_scope *s, slice text, json_error_t *error) {
    char *changed = scope_copy(s, text.bytes, text.length);
    if (!changed || strstr(changed, STAND_IN) || strstr(changed, "\\ufdd7") ||
        strstr(changed, "\\uFDD7"))
        return NULL;
    for (char *at = changed; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (strncmp(at, "\\u0000", 6) == 0) memcpy(at + 2, (const char[]){'f', 'd', 'd', '7'}, 4);
    buffer room = {0};
    json_t *parsed = json_loadb(changed, text.length, 0, error);
    json_t *restored = parsed ? restore_nul(s, parsed, &room) : NULL;
    json_decref(parsed);
    tn_free(room.at);
    return restored;
}

typedef struct document {
    tn_object object;
    json_t *root;
} document;

static void finish_document(void *self) { json_decref(((document *)self)->root); }

/* A configuration's model_max_length is often 10^30, for which all numbers are read as reals. */
static json_t *parse(tn_scope *s, slice text, bool allows_huge) {
    document *owner = tn_object_new(s, sizeof *owner, finish_document);
    if (!owner) return NULL;
    text = without_mark(text);
    json_error_t error = {0};
    json_t *root = json_loadb(text.bytes, text.length, JSON_ALLOW_NUL, &error);
    if (!root && json_error_code(&error) == json_error_null_byte_in_key)
        root = parse_with_nul_in_keys(s, text, &error);
    if (!root && allows_huge && json_error_code(&error) == json_error_numeric_overflow)
        root =
            json_loadb(text.bytes, text.length, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    owner->root = root;
    if (!root && (!*error.text || json_error_code(&error) == json_error_out_of_memory))
        tn_fail(s, TN_ERROR_MEMORY, "out of memory for JSON");
    else if (!root && json_error_code(&error) == json_error_premature_end_of_input)
        tn_fail(s, TN_ERROR_FORMAT, "the JSON is cut short, on line %d", error.line);
    else if (!root && slice_starts_with(text, slice_of("version https://git-lfs")))
        tn_fail(s, TN_ERROR_FORMAT, "it is a pointer of Git LFS; `git lfs pull` fetches the file");
    else if (!root)
        tn_fail(s, TN_ERROR_FORMAT, "bad JSON on line %d, column %d: %s", error.line, error.column,
                error.text);
    else if (!json_is_object(root))
        tn_fail(s, TN_ERROR_FORMAT, "the JSON is not an object");
    return is_ok(s) ? root : NULL;
}

json_t *json_parse(tn_scope *s, slice text) { return parse(s, text, false); }

json_t *json_file(tn_scope *s, const char *path) {
    slice text = file_text(s, path);
    if (!is_ok(s)) return NULL;
    json_t *root = parse(s, text, true);
    tn_fail_context(s, "%s", path);
    return root;
}

json_t *json_member(tn_scope *s, const json_t *object, const char *key, json_type type,
                    bool required) {
    static const char *const kinds[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "a list",
                                        [JSON_STRING] = "a string",
                                        [JSON_TRUE] = "true or false"};
    json_t *member = json_object_get(object, key);
    if (!member || json_is_null(member)) {
        if (required) tn_fail(s, TN_ERROR_FORMAT, "\"%s\" is missing", key);
        return NULL;
    }
    if (json_typeof(member) == type || (type == JSON_TRUE && json_is_false(member))) return member;
    tn_fail(s, TN_ERROR_FORMAT, "\"%s\" is not %s", key, kinds[type]);
    return NULL;
}

bool json_flag(tn_scope *s, const json_t *object, const char *key, bool otherwise) {
    json_t *member = json_member(s, object, key, JSON_TRUE, false);
    return member ? json_is_true(member) : otherwise;
}

slice json_text(tn_scope *s, const json_t *object, const char *key, const char *otherwise) {
    json_t *member = json_member(s, object, key, JSON_STRING, !otherwise);
    return member || !otherwise ? json_slice(member) : slice_of(otherwise);
}

/* -1 unless it is a whole number from 0 to INT32_MAX. */
static int32_t count_of(const json_t *number) {
    double value = json_is_number(number) ? json_number_value(number) : -1;
    return value >= 0 && value <= INT32_MAX && value == (int32_t)value ? (int32_t)value : -1;
}

int32_t json_count(tn_scope *s, const json_t *object, const char *key, int32_t otherwise) {
    json_t *member = json_object_get(object, key);
    if (count_of(member) >= 0) return count_of(member);
    if (member && !json_is_null(member))
        tn_fail(s, TN_ERROR_FORMAT, "\"%s\" is not a whole number from 0 to %d", key, INT32_MAX);
    return otherwise;
}

bool json_end_ids(tn_scope *s, const json_t *config, id_vector *ids) {
    json_t *given = json_object_get(config, "eos_token_id");
    for (size_t i = 0; i < (json_is_array(given) ? json_array_size(given) : 1); i++) {
        int32_t id = count_of(json_is_array(given) ? json_array_get(given, i) : given);
        if (id >= 0 && !PUSH(s, ids, id)) return false;
    }
    return true;
}

const char *generation_config_name(tn_scope *s, const char *model) {
    return file_beside(s, model, "generation_config.json") ? "generation_config.json"
                                                           : "config.json";
}
