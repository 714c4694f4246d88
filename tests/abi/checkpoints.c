/* A checkpoint that a release wrote resumes today as the run that never stopped. Given a folder,
 * this writes today's there instead, for packaging/freeze-abi. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "tests/tap.h"

enum { STEPS_SAVED = 3, STEPS = 6 };

static const char *const kinds[] = {"sgd", "adam", "adamw"};

typedef struct run {
    tn_tensor *weight;
    tn_optimizer *optimizer;
} run;

static run start(tn_scope *s, const char *kind) {
    const tn_attr options[] = {tn_attr_float("lr", 0.1), tn_attr_float("loss_scale", 64),
                               tn_attr_int("growth_interval", 2), tn_attr_float("momentum", 0.9)};
    tn_map *parameters = tn_map_new(s);
    run r = {tn_require_grad(s, tn_linspace(s, -1, 1, 5, TN_F32)), NULL};
    tn_map_set(s, parameters, "weight", r.weight);
    r.optimizer = tn_optimizer_new(s, kind, parameters, options, strcmp(kind, "sgd") == 0 ? 4 : 3);
    tn_manual_seed(s, 7);
    return r;
}

static void train(tn_scope *s, const run *r, int steps) {
    for (int i = 0; i < steps; i++) {
        tn_tensor *loss = tn_mse_loss(s, r->weight, tn_rand(s, TN_F32, TN_DIMS(5)), "sum");
        tn_optimizer_backward(s, r->optimizer, loss);
        tn_optimizer_step(s, r->optimizer);
    }
}

static void write_checkpoint(tn_scope *s, const char *kind, const char *path) {
    const run r = start(s, kind);
    train(s, &r, STEPS_SAVED);
    tn_map *state = tn_optimizer_state(s, r.optimizer);
    tn_map_set(s, state, "generator", tn_get_rng_state(s));
    tn_save_map(s, path, state, NULL, 0);
}

static void check_checkpoint(tn_scope *s, const char *kind, const char *path) {
    const run whole = start(s, kind);
    train(s, &whole, STEPS);
    const run resumed = start(s, kind);
    tn_map *saved = tn_load_map(s, path, NULL, 0);
    tn_restore(s, tn_optimizer_state(s, resumed.optimizer), saved);
    tn_set_rng_state(s, tn_map_get(s, saved, "generator"));
    train(s, &resumed, STEPS - STEPS_SAVED);
    const bool same = tn_allclose(s, resumed.weight, whole.weight, 1e-5, 1e-6, false);
    if (!tap_ok(same, "%s resumes", strstr(path, "tests/abi/")))
        tap_note("%s", tn_scope_message(s));
    tn_scope_reset(s);
}

int main(int count, char **arguments) {
    tn_scope *s = tn_scope_new(NULL);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/%s.npz",
                 count > 1 ? arguments[1] : tap_source_path("tests/abi/[0-9]*"), kinds[i]);
        if (count > 1) write_checkpoint(s, kinds[i], path);
        glob_t found;
        if (!tap_ok(glob(path, 0, NULL, &found) == 0, "there is a checkpoint of %s", kinds[i]))
            continue;
        for (size_t j = 0; j < found.gl_pathc; j++)
            check_checkpoint(s, kinds[i], found.gl_pathv[j]);
        globfree(&found);
    }
    tn_scope_free(s);
    return tap_done();
}
