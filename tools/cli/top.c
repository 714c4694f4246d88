/* --top: the likeliest classes of a classifier's output, by name. */
#include "tools/cli/top.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A blank line within the list is a class without a name; those at the end are nothing. */
static const char *const *split_lines(tn_scope *s, char *text) {
    size_t count = 0, most = 2;
    for (const char *c = text; c && *c; c++) most += *c == '\n' || *c == '\r';
    const char **lines = tn_scope_alloc(s, most, sizeof *lines);
    while (lines && text && *text) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        while (end > text && (end[-1] == ' ' || end[-1] == '\t')) end--;
        *end = '\0';
        lines[count++] = text + strspn(text, " \t");
        text = next;
    }
    while (count && !*lines[count - 1]) lines[--count] = NULL;
    return lines;
}

const char *const *top_labels(tn_scope *s, const char *path, const tn_graph *graph) {
    const char *stored = tn_graph_metadata(graph, "labels");
    size_t length = stored ? strlen(stored) : 0;
    char *text = path ? cli_read_text(s, path) : tn_scope_alloc(s, length + 1, 1);
    if (text && !path && stored) memcpy(text, stored, length + 1);
    const char *const *labels = text ? split_lines(s, text) : NULL;
    if (labels && path && !*labels)
        tn_fail(s, TN_ERROR_FORMAT, "it has no labels; expected one a line");
    return tn_fail_context(s, "%s", path ? path : "labels") == TN_OK ? labels : NULL;
}

typedef struct ranked {
    double score;
    int64_t index;
} ranked;

/* NaN comes first, as in torch.topk, so that a broken result shows. */
static int by_falling_score(const void *left, const void *right) {
    const ranked *a = left, *b = right;
    if (!isnan(a->score) != !isnan(b->score)) return isnan(a->score) ? -1 : 1;
    if (a->score < b->score || a->score > b->score) return a->score < b->score ? 1 : -1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Scores that are not already probabilities are taken as logits. */
static void print_row(const double *scores, ranked *order, int64_t classes, int64_t count,
                      const char *const *labels) {
    double sum = 0, exponentials = 0;
    for (int64_t i = 0; i < classes; i++) order[i] = (ranked){scores[i], i};
    qsort(order, (size_t)classes, sizeof *order, by_falling_score);
    for (int64_t i = 0; i < classes; i++) {
        sum += scores[i];
        exponentials += exp(scores[i] - order[0].score);
    }
    bool are_probabilities = order[classes - 1].score >= 0 && fabs(sum - 1) < 1e-2;
    for (int64_t i = 0; i < count && i < classes; i++) {
        double score = order[i].score,
               share = are_probabilities ? score : exp(score - order[0].score) / exponentials;
        printf("%5" PRId64 "  %6.2f%%  %9.4f%s", order[i].index, 100 * share, score,
               *labels ? "  " : "");
        if (*labels) cli_write_plain(stdout, labels[order[i].index]);
        putchar('\n');
    }
}

tn_status top_print(tn_scope *s, tn_tensor *scores, int64_t count, const char *const *labels) {
    /* A convolutional classifier may end in [batch, classes, 1, 1]. */
    int dim = tn_ndim(scores) - 1;
    while (dim > 1 && tn_size(scores, dim) == 1) dim--;
    int64_t total = tn_numel(scores), classes = dim < 0 ? 1 : tn_size(scores, dim), named = 0;
    if (!labels || !scores) return tn_scope_status(s);
    while (labels[named]) named++;
    if (total <= 0)
        return tn_fail(s, TN_ERROR_SHAPE, "--top: the model's first output has no scores");
    if (named && named != classes)
        return tn_fail(s, TN_ERROR_SHAPE,
                       "there are %" PRId64 " labels, but the model gives %" PRId64 " classes",
                       named, classes);
    double *values = tn_scope_alloc(s, (size_t)total, sizeof *values);
    ranked *order = tn_scope_alloc(s, (size_t)classes, sizeof *order);
    if (tn_to_host(s, scores, values, (size_t)total * sizeof *values, TN_F64) != TN_OK)
        return tn_scope_status(s);
    for (int64_t row = 0; row < total / classes; row++) {
        if (total > classes) printf("row %" PRId64 ":\n", row);
        print_row(values + row * classes, order, classes, count, labels);
    }
    return TN_OK;
}
