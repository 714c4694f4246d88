/* The samples of docs/training.md. */
#include "tests/docs/sample.h"

/* Two classes, by which of two features is the larger. */
typedef struct model {
    tn_map *parameters;
    tn_optimizer *optimizer;
} model;

static tn_tensor *forward(tn_scope *s, const model *m, tn_tensor *x) {
    return tn_linear(s, x, tn_map_tensor(m->parameters, 0), TN_NONE);
}

static tn_map *new_parameters(tn_scope *s) {
    tn_map *parameters = tn_map_new(s);
    tn_map_set(s, parameters, "w", tn_require_grad(s, tn_zeros(s, TN_F32, TN_DIMS(2, 2))));
    return parameters;
}

static int batches_left = 10;

static bool next_batch(tn_scope *s, tn_tensor **batch) {
    batch[0] = tn_eye(s, 2, 2, TN_F32);
    batch[1] = tn_arange(s, 0, 2, 1, TN_I64);
    return batches_left-- > 0;
}

void layers(tn_scope *s) {
    tn_tensor *x = tn_randn(s, TN_F32, TN_DIMS(5, 4));
#include "layers.sample"
    EXPECT(tn_size(y, 1) == 8 && tn_map_count(parameters) == 4 && !tn_module_is_training(s, norm));
    EXPECT(HOLDS(s, tn_module_tensor(s, net, "norm.num_batches_tracked"), 1));
}

/* Four batches are four tenths of the warm-up. */
void schedules_and_batches(tn_scope *s) {
    tn_optimizer *optimizer = tn_optimizer_new(s, "sgd", new_parameters(s), NULL, 0);
    tn_tensor *pictures = tn_eye(s, 100, 2, TN_F32), *classes = tn_zeros(s, TN_I64, TN_DIMS(100));
#include "schedules_and_batches.sample"
    EXPECT(fabs(tn_optimizer_lr(s, optimizer) - 4e-4) < 1e-9);
}

#include "a_step.functions"

/* While its gradient stays the same, Adam moves a weight by the learning rate in each step. */
void a_step(tn_scope *s) {
    model *m = &(model){new_parameters(s), NULL};
#include "a_step.sample"
    EXPECT(tn_scope_status(each) == TN_OK);
    EXPECT(HOLDS(s, tn_map_tensor(m->parameters, 0), 3e-3f, -3e-3f, -3e-3f, 3e-3f));
}

void mixed_precision(tn_scope *s) {
    model *m = &(model){new_parameters(s), NULL};
    const tn_attr options[] = {tn_attr_float("lr", 1), tn_attr_float("loss_scale", 65536)};
    m->optimizer = tn_optimizer_new(s, "sgd", m->parameters, options, 2);
    tn_tensor *pictures = tn_eye(s, 2, 2, TN_F32), *classes = tn_arange(s, 0, 2, 1, TN_I64);
#include "mixed_precision.sample"
    tn_tensor *w = tn_map_tensor(m->parameters, 0);
    EXPECT(tn_dtype_of(forward(s, m, pictures)) == TN_F16);
    EXPECT(tn_dtype_of(loss) == TN_F32 && tn_dtype_of(w) == TN_F32);
    EXPECT(HOLDS(s, w, 0.25f, -0.25f, -0.25f, 0.25f));
}

void checkpoints(tn_scope *s) {
    need_format(s, "safetensors");
    tn_map *parameters = new_parameters(s);
    tn_optimizer *optimizer = tn_optimizer_new(s, "adam", parameters, NULL, 0);
    tn_tensor *w = tn_fill_(tn_no_grad(s), tn_map_tensor(parameters, 0), 3);
#include "checkpoints.sample"
    tn_zero_(tn_no_grad(s), w);
    tn_map *saved = tn_load_map(s, "state.safetensors", NULL, 0);
    tn_restore(s, state, saved);
    EXPECT(HOLDS(s, w, 3, 3, 3, 3) && tn_map_get(s, saved, "optimizer.w.exp_avg_sq"));
}

void fine_tuning(tn_scope *s) {
    need_format(s, "onnx");
#include "fine_tuning.sample"
    tn_tensor *x = tn_rand(s, TN_F32, TN_DIMS(2, 1, 28, 28)), *before, *after;
    tn_graph_call(s, model, &x, 1, &before, 1);
    EXPECT(tn_allclose(s, run(s, plan_of(s, "tuned.onnx"), x), before, 1e-4, 1e-4, false));
    tn_backward(s, tn_sum(s, before, TN_DIMS(), false));
    tn_optimizer_step(s, tn_optimizer_new(s, "sgd", weights, NULL, 0));
    tn_graph_call(s, model, &x, 1, &after, 1);
    EXPECT(tn_item_as_double(s, tn_sum(s, tn_sub(s, after, before), TN_DIMS(), false)) < 0);
    tn_graph_save(s, "tuned.onnx", model);
    EXPECT(tn_allclose(s, run(s, plan_of(s, "tuned.onnx"), x), after, 1e-4, 1e-4, false));
}

/* The two ranks' gradients are 0 and 1. */
void several_processes(tn_scope *s) {
    tn_map *parameters = new_parameters(s);
    tn_optimizer *optimizer =
        tn_optimizer_new(s, "sgd", parameters, (tn_attr[]){tn_attr_float("lr", 1)}, 1);
    tn_tensor *w = tn_map_tensor(parameters, 0);
    tn_tensor *rank = tn_int(s, tn_group_rank(tn_group_join(s, "mpi")));
    tn_tensor *loss = tn_sum(s, tn_mul(s, w, rank), TN_DIMS(), false);
#include "several_processes.sample"
    EXPECT(HOLDS(s, w, -0.5f, -0.5f, -0.5f, -0.5f));
}
