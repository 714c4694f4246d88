/* Opening the files that belong to a source, such as a model's external weights, and no others. */
#include <stdio.h>
#include <string.h>

#include "lib/api/files/file.h"

static bool climbs_out(const char *name) {
    int depth = 0;
    if (*name == '/') return true;
    for (word part; depth >= 0 && word_next(&name, '/', &part);)
        depth += word_is(part, "..") ? -1 : !word_is(part, ".");
    return depth < 0;
}

static void cut_to_folder(char *path) {
    char *slash = strrchr(path, '/');
    if (slash)
        slash[slash == path] = '\0';
    else
        memcpy(path, ".", 2);
}

static bool is_inside(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

/* A download cache, as Hugging Face lays it out, has links in <cache>/<repository>/snapshots/.
 * They lead to <cache>/<repository>/blobs/<hash>, or on to <cache>/blobs/<xx>/<hash>. */

/* The length of <cache> if `path` is a file of the cache-wide store, else -1. */
static ptrdiff_t cache_of_blob(const char *path) {
    static const char digits[] = "0123456789abcdef", store[] = "/blobs/";
    const char *hash = strrchr(path, '/') + 1;
    ptrdiff_t length = hash - path - (ptrdiff_t)strlen("/blobs/xx/");
    bool is_blob = length >= 0 && strncmp(path + length, store, strlen(store)) == 0 &&
                   strspn(hash - 3, digits) == 2 && !hash[strspn(hash, digits)];
    return is_blob ? length : -1;
}

static bool is_blob_of(const char *path, const char *cache, ptrdiff_t length) {
    return length >= 0 && cache_of_blob(path) == length && !strncmp(path, cache, (size_t)length);
}

/* Whether `folder` lies in a snapshot, and `path` in a store of its repository or its cache. */
static bool is_blob_for_snapshot(const char *path, const char *folder) {
    for (const char *at = folder; (at = strstr(at, "/snapshots/")); at++) {
        size_t length = (size_t)(at - folder);
        const char *repository = at == folder ? at : at - 1;
        while (repository > folder && *repository != '/') repository--;
        const char *dashes = strstr(repository, "--");
        if (!dashes || dashes >= at) continue;
        if (is_blob_of(path, folder, repository - folder) ||
            (!strncmp(path, folder, length) && is_inside(path + length, "/blobs")))
            return true;
    }
    return false;
}

/* Resolves `name` beside the source, and checks where that really is. */
static bool resolve_member(tn_scope *s, const tn_source *source, const char *name,
                           char real[OS_PATH_BYTES]) {
    char named[OS_PATH_BYTES], folder[OS_PATH_BYTES], store[OS_PATH_BYTES],
        joined[2 * OS_PATH_BYTES];
    snprintf(named, sizeof named, "%s", source->path);
    if (!source->is_folder) cut_to_folder(named);
    snprintf(joined, sizeof joined, "%s/%s", named, name);
    if (!os_real_path(named, folder) || !os_real_path(source->path, store) ||
        !os_real_path(joined, real))
        return fail_with_errno(s);
    if (is_blob_for_snapshot(real, folder) || is_blob_of(real, store, cache_of_blob(store)))
        return true;
    if (!source->is_folder) cut_to_folder(store);
    if (is_inside(real, folder) || is_inside(real, store)) return true;
    tn_fail(s, TN_ERROR_IO, "it is a link that leads outside the model's folder");
    return false;
}

static tn_tensor *read_member(tn_scope *s, const char *real) {
    os_file_status status;
    os_file file = os_file_open(real, OS_OPEN_NO_LINK | OS_OPEN_NO_WAIT, &status);
    if (file == OS_NO_FILE) return fail_with_errno(s);
    tn_tensor *content = NULL;
    if (status.is_regular)
        content = file_content(s, file, real, &status, true);
    else
        tn_fail(s, TN_ERROR_IO, "not a regular file");
    os_file_close(file);
    return content;
}

tn_tensor *tn_source_open(tn_scope *s, const tn_source *source, const char *name) {
    if (!scope_needs(s, source, "source_open", "the source") ||
        !scope_needs(s, name, "source_open", "the name"))
        return NULL;
    char real[OS_PATH_BYTES];
    tn_tensor *content = NULL;
    if (!source->path) {
        tn_fail(s, TN_ERROR_IO, "a model that is loaded from memory has no folder to read it from");
    } else if (climbs_out(name) || strlen(name) >= OS_PATH_BYTES) {
        tn_fail(s, TN_ERROR_IO, "it lies outside the model's folder");
    } else if (resolve_member(s, source, name, real)) {
        content = read_member(s, real);
    }
    return tn_fail_context(s, "%s", name) == TN_OK ? content : NULL;
}
