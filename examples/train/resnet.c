/* Fine-tunes a classifier that PyTorch exported, and saves a state dict for PyTorch to load.
 *
 *     torch.export.save(torch.export.export(model.train(), (pictures[:8],)), "resnet18.pt2")
 *     resnet resnet18.pt2 data.npz tuned.pt [EPOCHS]
 *     model.load_state_dict(torch.load("tuned.pt"))
 *
 * The data has `pictures` [count, 3, height, width] and `classes` [count]. */
#include <stdio.h>
#include <stdlib.h>
#include <tenon/tenon.h>

enum { BATCH = 8 };

typedef struct tuner {
    tn_graph *model;
    tn_optimizer *optimizer;
} tuner;

static tn_status step(tn_scope *s, void *context, tn_tensor *const *batch, tn_tensor **loss) {
    const tuner *t = context;
    tn_tensor *logits;
    tn_graph_call(s, t->model, &batch[0], 1, &logits, 1);
    *loss = tn_cross_entropy(s, logits, batch[1], TN_NONE, -100, "mean");
    tn_backward(s, *loss);
    return tn_optimizer_step(s, t->optimizer);
}

/* The model computes with the state dict's own tensors, so that holds all that it learns, batch
 * norm's running statistics included. To freeze a weight, do not require its gradient. */
static tuner prepare(tn_scope *s, tn_graph *exported, const tn_map *state) {
    const tn_map *weights = tn_graph_weights(s, exported);
    for (int i = 0; i < tn_map_count(weights); i++)
        tn_require_grad(s, tn_map_get(s, state, tn_map_name(weights, i)));
    const tn_attr options[] = {tn_attr_float("lr", 1e-3), tn_attr_float("momentum", 0.9)};
    return (tuner){tn_graph_bind(s, exported, state),
                   tn_optimizer_new(s, "sgd", state, options, 2)};
}

static void train(tn_scope *s, tuner t, const tn_map *data, long epochs) {
    tn_tensor *pictures = tn_map_get(s, data, "pictures"),
              *classes = tn_map_get(s, data, "classes");
    tn_function *captured = tn_capture(s, step, &t, 2, 1);
    const int64_t batches = tn_numel(classes) / BATCH;
    for (long i = 0; i < epochs * batches && !tn_scope_status(s); i++) {
        const uint64_t mark = tn_mark(s);
        const int64_t first = i % batches * BATCH;
        tn_tensor *batch[] = {tn_narrow(s, pictures, 0, first, BATCH),
                              tn_narrow(s, classes, 0, first, BATCH)};
        tn_tensor *loss;
        if (tn_function_call(s, captured, batch, 2, &loss, 1) == TN_OK)
            printf("step %ld: loss %.6f\n", i + 1, tn_item_as_double(s, loss));
        tn_drop_since(s, mark, NULL);
    }
}

int main(int argc, char **argv) {
    const long epochs = argc > 4 ? strtol(argv[4], NULL, 10) : 1;
    if (argc < 4 || argc > 5 || epochs < 1) {
        fputs("usage: resnet MODEL.pt2 DATA.npz OUT.pt [EPOCHS]\n", stderr);
        return 2;
    }
    tn_scope *s = tn_scope_new(NULL);
    tn_graph *exported = tn_graph_load(s, argv[1]);
    const tn_map *state = tn_load_map(s, argv[1], NULL, 0);
    train(s, prepare(s, exported, state), tn_load_map(s, argv[2], NULL, 0), epochs);
    tn_save_map(s, argv[3], state, NULL, 0);

    const int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "%s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
