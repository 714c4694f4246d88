/* Scopes: ownership, errors, settings and cancellation. */
#include <stdlib.h>
#include <string.h>

#include <tenon/plugin.h>

#include "tests/tap.h"

static void count_release(void *counter) { ++*(int *)counter; }

/* A tensor whose release can be seen. */
static tn_tensor *watched(tn_scope *s, int *releases) {
    static float data[4];
    tn_blob_options options = {
        .size = sizeof options, .deleter = count_release, .context = releases};
    return tn_from_blob(s, data, TN_F32, TN_DIMS(4), &options);
}

static void test_ownership(tn_scope *s) {
    int releases = 0;
    tn_scope *child = tn_scope_new(s);
    tn_tensor *t = watched(tn_scope_new(child), &releases);
    tn_keep(s, t);
    tn_scope_reset(child);
    tap_int(releases, 0, "a kept tensor outlives the scope that made it");
    tn_tensor *view = tn_slice(child, t, 0, 1, 3, 1);
    tn_drop(s, t);
    tap_int(releases, 0, "a view keeps its storage alive");
    tn_drop(s, view);
    tap_int(releases, 0, "dropping what a scope does not own does nothing");
    tn_scope_free(child);
    tap_int(releases, 1, "the last owner releases the storage, once");

    releases = 0;
    watched(s, &releases);
    uint64_t mark = tn_mark(s);
    watched(s, &releases);
    tn_tensor *result = watched(s, &releases);
    tap_ok(tn_drop_since(s, mark, result) == result && releases == 1,
           "drop_since spares the result and what came before the mark");
    mark = tn_mark(s);
    char *text = tn_scope_alloc(s, 3, 1);
    text = tn_drop_since(s, mark, memcpy(text, "ok", 3));
    tap_text(text, "ok", "drop_since spares memory from scope_alloc too");
    tn_fail(s, TN_ERROR_STATE, "failed");
    tap_ok(!watched(s, &releases) && releases == 2, "a failing from_blob calls the deleter");
    tn_scope_reset(s);
    tap_ok(releases == 4 && tn_scope_status(s) == TN_OK,
           "reset releases everything and clears the error");

    child = s;
    for (int i = 0; i < 100000; i++) child = tn_scope_new(child);
    watched(child, &releases);
    tn_scope_reset(s);
    tap_int(releases, 5, "scopes nested 100,000 deep are freed");
}

static void test_errors(tn_scope *s) {
    tn_tensor *a = tn_zeros(s, TN_F32, TN_DIMS(2, 3)), *b = tn_zeros(s, TN_F32, TN_DIMS(4, 5));
    tn_scope *child = tn_scope_new(s);
    tap_ok(!tn_relu(child, tn_add(child, tn_matmul(child, a, b), a)),
           "calls after an error give NULL");
    tap_text(tn_scope_message(child), "matmul: [2, 3] and [4, 5] do not multiply: 3 != 4",
             "the first error is the one kept");
    tap_int(tn_scope_status(s), TN_OK, "a child's error stays in the child");
    tn_tensor *outputs[2] = {a, b};
    tap_ok(tn_call(child, tn_op_find("sort"), &a, 1, NULL, 0, outputs, 2) == TN_ERROR_SHAPE &&
               !outputs[0] && !outputs[1],
           "a call on a failed scope gives its code, and NULL in every output");
    tap_failed(tn_scope_new(child), TN_ERROR_SHAPE, "do not multiply",
               "a child of a failed scope starts with its error");
    tn_scope_clear_error(child);
    tap_ok(tn_neg(child, a) != NULL, "a cleared scope works again");

    tn_add(s, a, NULL);
    tap_failed(s, TN_ERROR_ARGUMENT, "is NULL", "a NULL from another scope is an error");
    tn_add(s, a, TN_NONE);
    tap_failed(s, TN_ERROR_ARGUMENT, "is missing", "a required input cannot be absent");
    tn_apply(s, "softmax", &a, 1, (tn_attr[]){tn_attr_int("axis", 0)}, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "the attributes are: dim",
               "an unknown attribute lists the known ones");
    tn_apply(s, "softmax", &a, 1, (tn_attr[]){tn_attr_string("dim", "0")}, 1);
    tap_failed(s, TN_ERROR_ARGUMENT, "must be an integer",
               "an attribute of the wrong kind is refused");
    tn_apply(s, "frobnicate", &a, 1, NULL, 0);
    tap_failed(s, TN_ERROR_UNSUPPORTED, "frobnicate", "an unknown operator is named");
    tap_ok(!tn_add(NULL, a, a) && tn_scope_status(NULL) != TN_OK,
           "a NULL scope acts as a failed one");

    char words[3000];
    memset(words, 'x', sizeof words - 1);
    words[sizeof words - 1] = '\0';
    tn_fail(s, TN_ERROR_IO, "%s", words);
    tn_fail_context(s, "file %d", 7);
    tap_int((int64_t)strlen(tn_scope_message(s)), 8 + 2999,
            "a long message survives whole, after its context");
    tn_scope_reset(s);
}

static void test_cancelling(tn_scope *s) {
    tn_scope *request = tn_scope_new(s), *inner = tn_scope_new(request);
    tn_scope_cancel(request);
    tn_scalar(inner, 1, TN_F32);
    tap_failed(inner, TN_ERROR_CANCELLED, "cancelled", "cancelling reaches a scope's children");
    tap_ok(tn_scalar(s, 1, TN_F32) != NULL, "but not its parent");
    tn_scope_reset(request);
    tap_ok(tn_scalar(request, 1, TN_F32) != NULL, "reset forgets a cancellation");
}

static void test_settings(tn_scope *s) {
    tn_scope *parent = tn_scope_new(s);
    tn_scope_set_threads(parent, 3);
    tn_scope *child = tn_scope_new(parent);
    tn_scope_set_threads(parent, 5);
    tn_scope_reset(child);
    tap_int(tn_scope_threads(child), 3,
            "a child copies its settings, and keeps them through a reset");

    tn_manual_seed(parent, 1);
    tn_tensor *first = tn_rand(tn_scope_new(parent), TN_F32, TN_DIMS(8));
    tn_tensor *second = tn_rand(tn_scope_new(parent), TN_F32, TN_DIMS(8));
    tap_ok(first && second && !tn_equal(s, first, second),
           "two children do not repeat each other's random numbers");
    tn_manual_seed(child, 1);
    tap_ok(tn_equal(s, first, tn_rand(child, TN_F32, TN_DIMS(8))),
           "the same seed gives the same numbers");
}

static tn_scope *root_with(const char *variable, const char *text) {
    setenv(variable, text, 1);
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_device(s);
    unsetenv(variable);
    return s;
}

static void test_environment(void) {
    static const struct {
        const char *variable, *text, *words;
        tn_status code;
    } bad[] = {
        {"TENON_THREADS", "many", "from 1 to", TN_ERROR_ARGUMENT},
        {"TENON_THREADS", "0", "from 1 to", TN_ERROR_ARGUMENT},
        {"TENON_STRICT", "yes", "0 or 1", TN_ERROR_ARGUMENT},
        {"TENON_PRECISION", "half", "exact or fast", TN_ERROR_ARGUMENT},
        {"TENON_LOG", "loud", "error, warn, info or debug", TN_ERROR_ARGUMENT},
        {"TENON_MEMORY_LIMIT", "2X", "such as 512M", TN_ERROR_ARGUMENT},
        {"TENON_MEMORY_LIMIT", "150%", "such as 512M", TN_ERROR_ARGUMENT},
        {"TENON_BACKEND", "warp", "reference", TN_ERROR_PLUGIN},
        {"TENON_BACKEND", "warp:0=reference", "the devices are: cpu", TN_ERROR_DEVICE},
        {"TENON_DEVICE", "cpu:7", "the devices are: cpu", TN_ERROR_DEVICE},
    };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        tn_scope *s = root_with(bad[i].variable, bad[i].text);
        tap_failed(s, bad[i].code, bad[i].words, "%s=%s is an error that says what is right",
                   bad[i].variable, bad[i].text);
        tn_scope_free(s);
    }
    tn_scope *s = root_with("TENON_THREADS", "7");
    tap_int(tn_scope_threads(s), 7, "TENON_THREADS sets the threads");
    tn_scope_free(s);

    s = root_with("TENON_PRECISION", "fast");
    tap_int(tn_scope_precision(tn_scope_new(s)), TN_PRECISION_FAST,
            "TENON_PRECISION reaches a root's children");
    tn_scope_free(s);

    s = root_with("TENON_MEMORY_LIMIT", "1.5M");
    tn_tensor *first = tn_empty(s, TN_U8, TN_DIMS(1 << 20));
    tn_empty(s, TN_U8, TN_DIMS(1 << 20));
    tap_failed(s, TN_ERROR_MEMORY, "TENON_MEMORY_LIMIT", "the memory limit counts what is in use");
    tn_drop(s, first);
    tap_ok(first && tn_empty(s, TN_U8, TN_DIMS(1 << 20)), "and what is released no longer counts");
    tn_scope_alloc(s, 2, 1 << 20);
    tap_failed(s, TN_ERROR_MEMORY, "TENON_MEMORY_LIMIT", "no block of working memory may pass it");
    tn_scope_free(s);

    s = root_with("TENON_BACKEND", "warp");
    tn_scope_clear_error(s);
    tn_scope_set_backends(s, "cpu=reference");
    tap_text(tn_scope_device(s), "cpu", "a call wins over a bad variable");
    tn_scope_free(s);
}

static void keep_line(void *context, tn_log_level level, const char *line) {
    snprintf(context, 80, "%d %s", level, line);
}

static void test_log(void) {
    char last[80] = "";
    tn_set_logger(TN_LOG_WARN, keep_line, last);
    tn_scope *s = tn_scope_new(NULL);
    tn_log_message(tn_scope_new(s), TN_LOG_WARN, "a %s name", "\033[1mloud");
    tn_log_message(s, TN_LOG_INFO, "chatter");
    tap_text(last, "2 a ?[1mloud name", "a logger gets plain lines up to its level");
    tn_set_logger(TN_LOG_DEFAULT, NULL, NULL);
    tn_scope_free(s);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    test_ownership(s);
    test_errors(s);
    test_cancelling(s);
    test_settings(s);
    tn_scope_free(s);
    test_environment();
    test_log();
    return tap_done();
}
