/* Running a language model's graph by hand, as docs/language-models.md describes it. */
#ifndef TENON_TESTS_LANGUAGE_SUPPORT_H
#define TENON_TESTS_LANGUAGE_SUPPORT_H

#include "tests/tap.h"

enum { TOKENS, POSITIONS, SEQUENCES, PAGE_TABLE, LOGIT_ROWS, CACHES, MAX_PORTS = 20 };

/* What a run takes and gives. The caches are among both. */
typedef struct session {
    tn_plan *plan;
    int cache_count;
    tn_tensor *inputs[MAX_PORTS], *outputs[MAX_PORTS];
} session;

/* A path in tests/language/files. */
const char *language_file(const char *name);

/* A tensor that record_language.py recorded. */
tn_tensor *recorded(tn_scope *s, const char *name);

/* With caches of four pages that are full of NaN, and two sequences of two pages each. */
session session_new(tn_scope *s, tn_plan *plan);

/* Sets up a run of these rows, with logits for all. */
void session_feed(tn_scope *s, session *own, tn_tensor *tokens, tn_tensor *positions,
                  tn_tensor *sequences);

/* Gives the logits. */
tn_tensor *session_run(tn_scope *s, session *own);

/* Runs `tokens` as the first sequence, from position `first`. */
tn_tensor *session_continue(tn_scope *s, session *own, tn_tensor *tokens, int64_t first);

/* The largest difference over the largest expected magnitude; NaN after a failure. */
double relative_error(tn_scope *s, tn_tensor *got, tn_tensor *expected);

/* One check of that, which clears the scope's error. */
void is_near(tn_scope *s, tn_tensor *got, tn_tensor *expected, double tolerance,
             const char *subject, const char *claim);

bool have_same_bits(tn_scope *s, tn_tensor *a, tn_tensor *b);

#endif
