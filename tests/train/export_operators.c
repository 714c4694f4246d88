/* Each operator's cases, saved as ONNX and loaded again, still give what the reference does.
 *
 * Given a folder, it writes them there in every dtype, as ONNX's own tests are laid out, for
 * tools/peers/check_export.py to run in ONNX Runtime. With one more argument it leaves out their
 * data, for tools/peers/check_saved.py. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "conformance/experiment.h"
#include "tests/tap.h"

static const char *kept_folder;
static bool keeps_data;

/* What is hidden of the first input. */
enum { CLOSED, OPEN_SIZE, OPEN_RANK, OPENNESSES };

/* Host inputs are constants. With `open`, so are all but the first. */
static tn_graph *record(tn_scope *s, const experiment *e, int open, tn_tensor **feeds, int *count) {
    const recipe *r = e->trial->recipe;
    tn_scope *recording = tn_record(s);
    tn_tensor *arguments[MAX_ARGUMENTS], *steps[MAX_STEPS], *outputs[MAX_OUTPUTS];
    char name[24];
    for (int i = 0; i < r->argument_count; i++) {
        arguments[i] = e->arguments[i];
        if (r->arguments[i].host || (open && *count && tn_numel(arguments[i]))) continue;
        tn_dims shape = tn_shape(arguments[i]);
        if (open && shape.size[0] > 1) shape.size[0] = TN_UNKNOWN;
        if (open == OPEN_RANK) shape.rank = TN_UNKNOWN;
        snprintf(name, sizeof name, "input%d", i);
        feeds[(*count)++] = arguments[i];
        arguments[i] = tn_input(recording, name, tn_dtype_of(arguments[i]), shape, 0);
    }
    for (int i = 0, end = follow_recipe(recording, r, arguments, 0, steps, outputs); i < end; i++) {
        snprintf(name, sizeof name, "output%d", i);
        tn_output(recording, name, outputs[i]);
    }
    return tn_graph_finish(s, recording);
}

static void keep_tensors(tn_scope *s, const char *folder, const char *kind,
                         tn_tensor *const *tensors, int count) {
    char path[4400];
    snprintf(path, sizeof path, "%s/test_data_set_0", folder);
    mkdir(path, 0777);
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof path, "%s/test_data_set_0/%s_%d.pb", folder, kind, i);
        tn_save(s, path, tensors[i]);
    }
}

static void keep_case(tn_scope *s, const experiment *e, const char *name, tn_graph *graph,
                      tn_tensor *const *feeds, int count) {
    char folder[4200], path[4300];
    snprintf(folder, sizeof folder, "%s/%s", kept_folder, name);
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    mkdir(folder, 0777);
    if (tn_graph_save(s, path, graph) != TN_OK) remove(folder);
    if (!keeps_data) return;
    keep_tensors(s, folder, "input", feeds, count);
    keep_tensors(s, folder, "output", e->expected, e->output_count);
}

static void run_again(tn_scope *s, const experiment *e, tn_graph *graph, tn_tensor *const *feeds,
                      int count) {
    tn_tensor *got[MAX_OUTPUTS];
    tn_graph_save(s, tap_scratch_path("case.onnx"), graph);
    tn_graph_call(s, tn_graph_load(s, tap_scratch_path("case.onnx")), feeds, count, got,
                  e->output_count);
    for (int i = 0; i < e->output_count && tn_scope_status(s) == TN_OK; i++) {
        tn_dims shape = tn_shape(got[i]), expected = tn_shape(e->expected[i]);
        if (tn_dtype_of(got[i]) != tn_dtype_of(e->expected[i]) ||
            !tn_dims_equal(&shape, &expected) ||
            !tn_allclose(s, tn_to(s, got[i], TN_F64, NULL), tn_to(s, e->expected[i], TN_F64, NULL),
                         1e-4, 1e-5, true))
            tn_fail(s, TN_ERROR_STATE, "output %d differs", i);
    }
}

static bool is_among(const char *name, const char *names) {
    char word[100];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(names, word) != NULL;
}

/* What has no form in ONNX is a part of a gradient, a scalar where a dimension is needed, or a
 * dtype of a later opset. Unknown sizes may stop any decomposition, but not the usual layers. */
static bool may_be_refused(const char *name, tn_dtype dtype, int open) {
    if (open == OPEN_RANK)
        return dtype == TN_BF16 || !is_among(name, " add matmul relu reshape softmax sum ");
    if (open && !tn_dtype_in(dtype, TN_DTYPES_FLOAT) && strcmp(name, "max_pool") == 0) return true;
    if (open)
        return !is_among(name,
                         " add avg_pool batch_norm cat conv_transpose convolution flatten gelu "
                         "index_select layer_norm linear matmul max_pool mean recurrent reshape "
                         "scaled_dot_product_attention slice softmax sum transpose ");
    return strstr(name, "_backward") ||
           is_among(
               name,
               " bincount cholesky eigh inv lstsq pinv qr slogdet solve solve_triangular svd ") ||
           is_among(name, " gather nonzero quantize quantized_linear sort sum_to_size topk ");
}

typedef struct tally {
    int right, refused, wrong;
} tally;

static void try_case(const subject *sides, const char *suite_name, int number, const trial *t,
                     tn_dtype dtype, tally *sum) {
    experiment e;
    experiment_begin(&e, sides, t, dtype, 0, NULL);
    for (int open = 0; open < OPENNESSES && (open || experiment_consult(&e)); open++) {
        /* ONNX sorts and flips no scalar, and transforms nothing empty. */
        if (open == OPEN_RANK && (tn_ndim(e.arguments[0]) == 0 || tn_numel(e.arguments[0]) == 0))
            break;
        tn_scope *s = e.tested;
        tn_tensor *feeds[MAX_ARGUMENTS];
        int count = 0;
        char name[200];
        snprintf(name, sizeof name, "%s-%d-%s%s", suite_name, number, tn_dtype_name(dtype),
                 (const char *[]){"", "-open", "-unranked"}[open]);
        tn_graph *graph = record(s, &e, open, feeds, &count);
        if (kept_folder)
            keep_case(s, &e, name, graph, feeds, count);
        else
            run_again(s, &e, graph, feeds, count);
        tn_status status = tn_scope_status(s);
        bool is_refused = status == TN_ERROR_UNSUPPORTED && strstr(tn_scope_message(s), "ONNX") &&
                          may_be_refused(suite_name, dtype, open);
        ++*(status == TN_OK ? &sum->right : is_refused ? &sum->refused : &sum->wrong);
        if (status != TN_OK && !is_refused) tap_note("%s: %s", name, tn_scope_message(s));
        tn_scope_clear_error(s);
    }
    experiment_end(&e);
}

/* Without a folder, in the first of these that the case takes. */
static void try_recipe(const subject *sides, const char *suite_name, int number, const recipe *r,
                       tally *sum) {
    static const tn_dtype dtypes[] = {TN_F32,  TN_I64, TN_U8,  TN_BOOL, TN_F16, TN_F64, TN_I32,
                                      TN_BF16, TN_I8,  TN_I16, TN_U16,  TN_U32, TN_U64};
    const trial t = {.recipe = r, .n = 5, .route = ROUTE_PLAN};
    const tally before = *sum;
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++)
        if (trial_takes(&t, dtypes[i]) && (kept_folder || memcmp(sum, &before, sizeof before) == 0))
            try_case(sides, suite_name, number, &t, dtypes[i], sum);
}

/* Another runtime has a generator of its own. */
static bool is_random(const suite *u) { return strstr(u->name, "rand") != NULL; }

int main(int argc, char **argv) {
    kept_folder = argc > 1 ? argv[1] : NULL;
    keeps_data = argc == 2;
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_backends(s, "reference");
    const subject sides = {.precision_bits = 24, .device = "cpu", .tested = s, .oracle = s};
    suite u;
    for (int i = 0; suite_at(i, &u); i++) {
        /* Views have no suite but that of their gradient. */
        if ((u.of_gradient && has_kernels(u.op)) || (is_random(&u) && (!kept_folder || keeps_data)))
            continue;
        tally sum = {0};
        suite_fill(s, &u);
        for (int j = 0, number = 0; j < u.count; j++) {
            bool is_new = u.trials[j].tier <= TIER_VARIED;
            for (int k = 0; k < j; k++) is_new &= u.trials[k].recipe != u.trials[j].recipe;
            if (is_new && (u.trials[j].recipe->text || !number))
                try_recipe(&sides, u.op ? tn_op_name(u.op) : u.name, number++, u.trials[j].recipe,
                           &sum);
        }
        if (sum.right || sum.wrong || sum.refused)
            tap_int(sum.wrong, 0, "%s: %d cases are saved rightly, and %d refused clearly",
                    u.op ? tn_op_name(u.op) : u.name, sum.right, sum.refused);
        tn_scope_reset(s);
    }
    tn_scope_free(s);
    return tap_done();
}
