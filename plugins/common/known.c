/* What is known of values and attributes while a model is being recorded. */
#include <inttypes.h>
#include <string.h>

#include "plugins/common/importer.h"

bool knows_rank(const tn_tensor *t) { return t == TN_NONE || tn_ndim(t) != TN_UNKNOWN; }

bool knows_shape(const tn_tensor *t) {
    if (t == TN_NONE) return true;
    tn_dims shape = tn_shape(t);
    for (int dim = 0; dim < shape.rank; dim++)
        if (shape.size[dim] == TN_UNKNOWN) return false;
    return shape.rank != TN_UNKNOWN;
}

tn_dims unknown_shape(int rank) {
    tn_dims shape = {rank >= 0 && rank <= TN_MAX_RANK ? rank : TN_UNKNOWN, {0}};
    for (int dim = 0; dim < shape.rank; dim++) shape.size[dim] = TN_UNKNOWN;
    return shape;
}

int read_known(tn_scope *s, tn_tensor *t, int input, void *values, tn_dtype dtype, int least,
               int most) {
    tn_tensor *known = tn_known_value(s, t);
    if (!known || known == TN_NONE) return -1;
    int64_t count = tn_numel(known);
    if (count < least || count > most)
        tn_fail(s, TN_ERROR_SHAPE, "input %d has %" PRId64 " elements, and takes %s%d", input,
                count, least < most ? "at most " : "", most);
    return tn_to_host(s, known, values, (size_t)most * 8, dtype) == TN_OK ? (int)count : -1;
}

int position_among(const char *word, const char *words) {
    for (int position = 0; *words; position++) {
        size_t length = strcspn(words, " ");
        if (strlen(word) == length && memcmp(word, words, length) == 0) return position;
        words += length + (words[length] == ' ');
    }
    return -1;
}

int choice_among(tn_scope *s, const char *name, const char *value, const char *choices) {
    int position = value ? position_among(value, choices) : 0;
    if (position >= 0) return position;
    tn_fail(s, TN_ERROR_FORMAT, "%s is '%s', not one of: %s", name, value, choices);
    return 0;
}
