/* Greedy text generation with a decoder that has a key-value cache, such as distilgpt2.
 *
 *     generate MODEL.onnx COUNT TOKEN...
 *
 * prints the COUNT tokens that follow the prompt. The model's first input is the new tokens, and
 * its first output the logits. The inputs whose names start with "past" are the cache, [batch,
 * heads, length, size]; the other outputs, in the same order, are fed back to them without
 * a copy. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tenon/tenon.h>

enum { MOST_VALUES = 256, LONGEST_PROMPT = 1024 };

static bool is_cache(const tn_value *input) { return strncmp(input->name, "past", 4) == 0; }

static tn_tensor *empty_cache(tn_scope *s, const tn_value *input) {
    return tn_zeros(s, input->dtype, TN_DIMS(1, input->shape.size[1], 0, input->shape.size[3]));
}

/* One step: `tokens` [1, count] follow the `seen` that `outputs` remember, and replace them. */
static void step(tn_scope *s, tn_plan *plan, tn_tensor *tokens, int64_t seen, tn_tensor **outputs) {
    const tn_graph *graph = tn_plan_graph(plan);
    int64_t total = seen + tn_size(tokens, 1);
    tn_tensor *inputs[MOST_VALUES] = {tokens};
    for (int i = 1, present = 1; i < tn_graph_input_count(graph); i++) {
        const tn_value *input = tn_graph_input(graph, i);
        if (is_cache(input))
            inputs[i] = seen ? outputs[present++] : empty_cache(s, input);
        else if (strcmp(input->name, "attention_mask") == 0)
            inputs[i] = tn_ones(s, input->dtype, TN_DIMS(1, total));
        else if (strcmp(input->name, "position_ids") == 0)
            inputs[i] = tn_unsqueeze(s, tn_arange(s, (double)seen, (double)total, 1, TN_I64), 0);
        else
            tn_fail(s, TN_ERROR_ARGUMENT, "the model has an input '%s' of unknown use",
                    input->name);
    }
    tn_plan_run(s, plan, inputs, tn_graph_input_count(graph), outputs,
                tn_graph_output_count(graph));
}

static void generate(tn_scope *s, tn_plan *plan, const int64_t *prompt, int length, long count) {
    /* Two scopes take turns: each step reads the other's cache, which is then released. */
    tn_scope *turns[2] = {tn_scope_new(s), tn_scope_new(s)};
    tn_tensor *outputs[MOST_VALUES] = {NULL};
    int64_t seen = 0, token;
    for (long i = 0; i < count; i++) {
        tn_scope *turn = turns[i % 2];
        tn_scope_reset(turn);
        step(turn, plan, tn_from_data(turn, prompt, TN_I64, TN_DIMS(1, length)), seen, outputs);
        tn_tensor *best = tn_argmax(turn, tn_select(turn, outputs[0], 1, -1), -1, false);
        if (tn_to_host(turn, best, &token, sizeof token, TN_I64) != TN_OK) {
            tn_fail(s, tn_scope_status(turn), "%s", tn_scope_message(turn));
            return;
        }
        printf("%" PRId64 "%c", token, i + 1 < count ? ' ' : '\n');
        fflush(stdout);
        seen += length;
        prompt = &token;
        length = 1;
    }
}

int main(int argc, char **argv) {
    int length = argc - 3;
    if (length < 1 || length > LONGEST_PROMPT) {
        fprintf(stderr, "usage: generate MODEL.onnx COUNT TOKEN...\n");
        return 2;
    }
    int64_t prompt[LONGEST_PROMPT];
    for (int i = 0; i < length; i++) prompt[i] = strtoll(argv[3 + i], NULL, 10);

    tn_scope *s = tn_scope_new(NULL);
    tn_graph *graph = tn_graph_load(s, argv[1]);
    if (tn_graph_input_count(graph) > MOST_VALUES || tn_graph_output_count(graph) > MOST_VALUES)
        tn_fail(s, TN_ERROR_UNSUPPORTED, "the model has over %d inputs or outputs", MOST_VALUES);
    tn_plan *plan = tn_plan_new(s, graph, NULL);
    if (plan) generate(s, plan, prompt, length, strtol(argv[2], NULL, 10));

    int failed = tn_scope_status(s) != TN_OK;
    if (failed) fprintf(stderr, "generate: %s\n", tn_scope_message(s));
    tn_scope_free(s);
    return failed;
}
