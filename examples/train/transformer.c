/* Teaches a small transformer to reverse strings of digits, and saves its state dict if given a
 * path. The names are those of PyTorch's nn.TransformerEncoderLayer. */
#include <stdio.h>
#include <tenon/tenon.h>

enum { DIGITS = 10, LENGTH = 8, WIDTH = 32, HEADS = 4, BLOCKS = 2, BATCH = 64, EPOCHS = 4 };

static tn_module *new_model(tn_scope *s) {
    tn_module *model = tn_module_new(s, NULL, NULL);
    tn_embedding_new(s, model, "tokens", DIGITS, WIDTH, TN_NO_PADDING_IDX);
    tn_module_register_parameter(s, model, "places", tn_randn(s, TN_F32, TN_DIMS(LENGTH, WIDTH)));
    tn_module *layers = tn_module_new(s, model, "layers");
    for (int i = 0; i < BLOCKS; i++) {
        tn_module *block = tn_module_new(s, layers, NULL); /* "0", "1", ... */
        tn_multihead_attention_new(s, block, "self_attn", WIDTH, HEADS, 0, true, 0, 0, true);
        tn_linear_new(s, block, "linear1", WIDTH, 2L * WIDTH, true);
        tn_dropout_new(s, block, "dropout", 0.1);
        tn_linear_new(s, block, "linear2", 2L * WIDTH, WIDTH, true);
        tn_layer_norm_new(s, block, "norm1", TN_DIMS(WIDTH), 1e-5, true, true);
        tn_layer_norm_new(s, block, "norm2", TN_DIMS(WIDTH), 1e-5, true, true);
    }
    tn_linear_new(s, model, "head", WIDTH, DIGITS, true);
    return model;
}

static tn_tensor *run(tn_scope *s, tn_module *parent, const char *name, tn_tensor *x) {
    return tn_forward(s, tn_module_child(s, parent, name), x);
}

/* From digits [N, LENGTH] to scores [N, DIGITS, LENGTH]. */
static tn_tensor *forward(tn_scope *s, tn_module *model, tn_tensor *digits) {
    tn_tensor *x = tn_add(s, run(s, model, "tokens", digits), tn_module_tensor(s, model, "places"));
    for (int i = 0; i < BLOCKS; i++) {
        char path[32];
        snprintf(path, sizeof path, "layers.%d", i);
        tn_module *block = tn_module_child(s, model, path);
        x = tn_add(s, x, run(s, block, "self_attn", run(s, block, "norm1", x)));
        tn_tensor *wide = tn_relu(s, run(s, block, "linear1", run(s, block, "norm2", x)));
        x = tn_add(s, x, run(s, block, "linear2", run(s, block, "dropout", wide)));
    }
    return tn_transpose(s, run(s, model, "head", x), 1, 2);
}

typedef struct learner {
    tn_module *model;
    tn_optimizer *optimizer;
} learner;

static tn_status step(tn_scope *s, void *context, tn_tensor *const *batch, tn_tensor **loss) {
    const learner *l = context;
    *loss = tn_cross_entropy(s, forward(s, l->model, batch[0]), batch[1], TN_NONE, -100, "mean");
    tn_backward(s, *loss);
    return tn_optimizer_step(s, l->optimizer);
}

int main(int argc, char **argv) {
    tn_scope *s = tn_scope_new(NULL);
    tn_manual_seed(s, 0);
    tn_tensor *digits = tn_randint(s, 0, DIGITS, TN_I64, TN_DIMS(2048, LENGTH));
    tn_tensor *data[] = {digits, tn_flip(s, digits, TN_DIMS(1))};
    tn_loader *loader = tn_loader_new(s, data, 2, BATCH, true, true);

    learner l = {.model = new_model(s)};
    l.optimizer = tn_optimizer_new(s, "adamw", tn_module_parameters(s, l.model), NULL, 0);
    const tn_attr cycle[] = {tn_attr_float("max_lr", 0.01),
                             tn_attr_int("total_steps", EPOCHS * tn_loader_length(loader))};
    tn_scheduler *scheduler = tn_scheduler_new(s, "one_cycle", l.optimizer, cycle, 2);
    tn_function *captured = tn_capture(s, step, &l, 2, 1);

    for (int epoch = 1; epoch <= EPOCHS && tn_scope_status(s) == TN_OK; epoch++) {
        const uint64_t mark = tn_mark(s);
        double total = 0;
        for (tn_tensor *batch[2], *loss; tn_loader_next(s, loader, batch, 2);) {
            tn_function_call(s, captured, batch, 2, &loss, 1);
            tn_scheduler_step(s, scheduler);
            total += tn_item_as_double(s, loss);
            tn_drop_since(s, mark, NULL);
        }
        printf("epoch %d: loss %.4f\n", epoch, total / (double)tn_loader_length(loader));
    }

    tn_module_train(s, l.model, false);
    tn_tensor *unseen = tn_randint(s, 0, DIGITS, TN_I64, TN_DIMS(256, LENGTH));
    tn_tensor *guesses = tn_argmax(s, forward(s, l.model, unseen), 1, false);
    tn_tensor *right = tn_to(s, tn_eq(s, guesses, tn_flip(s, unseen, TN_DIMS(1))), TN_F32, NULL);
    printf("right: %.1f%%\n", 100 * tn_item_as_double(s, tn_mean(s, right, TN_DIMS(), false)));
    if (argc > 1) tn_save_map(s, argv[1], tn_module_state_dict(s, l.model), NULL, 0);

    const bool failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "%s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
