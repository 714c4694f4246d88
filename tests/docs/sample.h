/* The frame for a page's samples. Each is a function that takes a fresh scope and includes the
 * sample's text; samples.sh picks one by SAMPLE. It passes if every expectation holds and the scope
 * has not failed. */
#ifndef TENON_TESTS_DOCS_SAMPLE_H
#define TENON_TESTS_DOCS_SAMPLE_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/tenon.h>

enum { SKIPPED = 77 };

static int unmet;

#define EXPECT(condition) ((condition) || (printf("expected %s\n", #condition), unmet++))
#define FLOATS(s, shape, ...) tn_from_data(s, (float[]){__VA_ARGS__}, TN_F32, shape)

/* Whether it has these values, row by row. */
#define HOLDS(s, t, ...) holds(s, t, (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}))

static inline bool holds(tn_scope *s, tn_tensor *t, const float *values, size_t bytes) {
    float got[64];
    size_t count = bytes / sizeof *values;
    bool same = (size_t)tn_numel(t) == count && tn_to_host(s, t, got, sizeof got, TN_F32) == TN_OK;
    for (size_t i = 0; same && i < count; i++) same = fabsf(got[i] - values[i]) < 1e-5f;
    return same;
}

/* Whether the sample has written this to either standard stream. */
static inline bool printed(const char *text) {
    static char all[1 << 16];
    fflush(NULL);
    FILE *file = fopen("printed", "r");
    if (!file) return false;
    all[fread(all, 1, sizeof all - 1, file)] = 0;
    fclose(file);
    return strstr(all, text) != NULL;
}

static inline void skip(tn_scope *s, const char *what) {
    printf("it needs %s\n", what);
    tn_scope_free(s);
    exit(SKIPPED);
}

static inline void need_format(tn_scope *s, const char *name) {
    for (int i = 0; tn_format_at(i); i++)
        if (strcmp(tn_format_at(i)->name, name) == 0) return;
    skip(s, name);
}

static inline void need_device(tn_scope *s, const char *name) {
    tn_scope *there = tn_scope_new(s);
    if (tn_scope_set_device(there, name) != TN_OK) skip(s, name);
    tn_scope_free(there);
}

/* The one output of a plan that takes one input. */
static inline tn_tensor *run(tn_scope *s, tn_plan *plan, tn_tensor *x) {
    tn_tensor *y;
    tn_plan_run(s, plan, &x, 1, &y, 1);
    return y;
}

static inline tn_plan *plan_of(tn_scope *s, const char *path) {
    return tn_plan_new(s, tn_graph_load(s, path), NULL);
}

void SAMPLE(tn_scope *s);

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    SAMPLE(s);
    if (tn_scope_status(s) != TN_OK) printf("%s\n", tn_scope_message(s));
    int failed = unmet || tn_scope_status(s) != TN_OK;
    tn_scope_free(s);
    return failed;
}

#endif
