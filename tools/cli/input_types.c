/* The dtypes and shapes of the tensors that a command is given, for a model that states none. */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/cli/model.h"

enum { CAPACITY = 65536 };

static void describe(FILE *text, const char *name, size_t length, const tn_tensor *t) {
    fprintf(text, "%.*s%s%s[", (int)length, name, length ? "=" : "", tn_dtype_name(tn_dtype_of(t)));
    for (int dim = 0; dim < tn_ndim(t); dim++) fprintf(text, "%" PRId64 ",", tn_size(t, dim));
    fputs("] ", text);
}

/* Gives false for a pipe, which can be read only once, and for what takes the input's own dtype. */
static bool describe_word(tn_scope *s, FILE *text, const char *word) {
    struct stat status;
    size_t length = strchr(word, '=') && stat(word, &status) != 0 ? strcspn(word, "=") : 0;
    const char *path = length ? word + length + 1 : word;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return false;
    const tn_format_info *format = tn_format_of(s, path);
    if (!format || strstr("png jpeg text", format->name)) return false;
    const tn_map *tensors = tn_load_map(s, path, NULL, 0);
    for (int i = 0; i < tn_map_count(tensors); i++) {
        const char *own = tn_map_name(tensors, i);
        if (!length)
            describe(text, own, strncmp(own, "arr_", 4) ? strlen(own) : 0,
                     tn_map_tensor(tensors, i));
        else if (tn_map_count(tensors) == 1 ||
                 (strlen(own) == length && !strncmp(own, word, length)))
            describe(text, word, length, tn_map_tensor(tensors, i));
    }
    return tensors != NULL;
}

const char *model_input_types(tn_scope *s, const cli_arguments *arguments) {
    char *buffer = tn_scope_alloc(s, CAPACITY, 1);
    FILE *text = buffer ? fmemopen(buffer, CAPACITY - 1, "w") : NULL;
    if (!text) return NULL;
    tn_scope *trial = tn_scope_new(s); /* whatever is wrong, feeding the model will say */
    bool is_whole = arguments->word_count > 1;
    for (int i = 1; is_whole && i < arguments->word_count; i++)
        is_whole = describe_word(trial, text, arguments->words[i]);
    tn_scope_free(trial);
    return fclose(text) == 0 && is_whole ? buffer : NULL;
}
