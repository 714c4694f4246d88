/* What is known of values and attributes while a model is being recorded. */
#include <inttypes.h>
#include <string.h>

#include "plugins/common/importer.h"

/* The attribute "results" has this much for each output: dtype, rank, then the sizes. */
enum { RESULT_LENGTH = 2 + TN_MAX_RANK };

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

tn_attr promises_attr(tn_scope *s, const promise *promises, int count, int outputs) {
    if (outputs > INT32_MAX / RESULT_LENGTH)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the node has too many outputs");
    int64_t *list = tn_scope_alloc(s, (size_t)outputs + 1, RESULT_LENGTH * sizeof *list);
    for (int i = 0; list && i < outputs; i++) {
        const promise *result = &promises[i < count ? i : count - 1];
        int64_t *entry = list + i * RESULT_LENGTH;
        entry[0] = result->dtype;
        entry[1] = result->shape.rank;
        for (int dim = 0; dim < entry[1]; dim++) entry[2 + dim] = result->shape.size[dim];
    }
    return tn_attr_ints("results", list, list ? outputs * RESULT_LENGTH : 0);
}

tn_status describe_promises(tn_job *job) {
    const tn_attr *results = tn_job_attr(job, "results");
    if (results->count != (int64_t)job->output_count * RESULT_LENGTH)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "results must describe each output");
    for (int i = 0; i < job->output_count; i++) {
        const int64_t *entry = results->as.ints + i * RESULT_LENGTH;
        if (entry[1] < RANK_OF_SEQUENCE || entry[1] > TN_MAX_RANK)
            return tn_fail(job->scope, TN_ERROR_ARGUMENT, "results has an impossible rank");
        job->outputs[i]->dtype = (tn_dtype)entry[0];
        job->outputs[i]->shape = tn_dims_of(entry[1] < 0 ? TN_UNKNOWN : (int)entry[1], entry + 2);
        if (entry[1] == RANK_OF_SEQUENCE) job->outputs[i]->flags |= TN_OPERAND_SEQUENCE;
    }
    if (job->output_count) job->dtype = job->outputs[0]->dtype;
    return TN_OK;
}
