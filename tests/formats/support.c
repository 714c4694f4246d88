/* What the tests of printing and files share. */
#include "tests/formats/support.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

static void require(bool done, const char *path) {
    if (done) return;
    printf("Bail out! cannot read or write %s\n", path);
    exit(1);
}

char *read_whole(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0, path);
    size_t length = (size_t)ftell(file);
    char *content = calloc(length + 1, 1);
    rewind(file);
    require(content && fread(content, 1, length, file) == length && fclose(file) == 0, path);
    if (size) *size = length;
    return content;
}

void write_whole(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0, path);
}

const char *fixture(const char *name) {
    char relative[512];
    snprintf(relative, sizeof relative, "tests/formats/files/%s", name);
    return tap_source_path(relative);
}

tn_dims parse_dims(const char *text) {
    tn_dims dims = {0};
    for (char *end; *text && strcmp(text, "-") != 0; text = end + (*end == ','))
        dims.size[dims.rank++] = strtoll(text, &end, 10);
    return dims;
}

tn_attr parse_option(char *text) {
    const char *name = strsep(&text, "=");
    if (text[strspn(text, "0123456789")]) return tn_attr_string(name, text);
    return tn_attr_int(name, strtoll(text, NULL, 10));
}

const char *summary_of(tn_scope *s, tn_tensor *t) {
    static char text[1024];
    tn_dims shape = tn_shape(t);
    size_t size = ((size_t)tn_numel(t) * (size_t)tn_dtype_bits(tn_dtype_of(t)) + 7) / 8;
    uint8_t *bytes = calloc(size + 1, 1);
    uint64_t digest = 0xcbf29ce484222325;
    if (tn_to_host(s, t, bytes, size, tn_dtype_of(t)) == TN_OK) {
        for (size_t i = 0; i < size; i++) digest = (digest ^ bytes[i]) * 0x100000001b3;
        snprintf(text, sizeof text, "%s %s %016" PRIx64, tn_dtype_name(tn_dtype_of(t)),
                 tn_dims_text(&shape).text, digest);
    } else {
        snprintf(text, sizeof text, "%s", tn_scope_message(s));
    }
    free(bytes);
    tn_scope_clear_error(s);
    return text;
}

const char *recorded_summary(char *fields) {
    static char text[1024];
    tn_dtype dtype = tn_dtype_from_name(strsep(&fields, "|"));
    tn_dims shape = parse_dims(strsep(&fields, "|"));
    snprintf(text, sizeof text, "%s %s %s", tn_dtype_name(dtype), tn_dims_text(&shape).text,
             fields);
    return text;
}

bool can_test(const char *file) {
    const char *extension = strrchr(file, '.') + 1;
    bool optional = strstr("png jpg safetensors wav", extension) != NULL;
    for (int i = 0; optional && tn_format_at(i); i++)
        if (strstr(tn_format_at(i)->extensions, extension)) return true;
    if (optional) tap_skip(file, "this format's library was not found");
    return !optional;
}

bool skipped_for_zlib(tn_scope *s) {
    if (!strstr(tn_scope_message(s), "needs zlib")) return false;
    tap_skip("a compressed archive", "zlib was not found");
    tn_scope_clear_error(s);
    return true;
}

bool use_comma_locale(void) {
    const char *const names[] = {"", "de_DE.UTF-8", "fr_FR.UTF-8", "de_DE", "ru_RU.UTF-8"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (setlocale(LC_NUMERIC, names[i]) && strcmp(localeconv()->decimal_point, ".") != 0)
            return true;
    tap_skip("the locale changes nothing", "no locale with a decimal comma is installed");
    return false;
}
