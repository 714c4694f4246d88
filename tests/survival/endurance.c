/* Memory stays flat over very many runs, failing ones and ones of ever new shapes among them. */
#include <stdlib.h>

#include "tests/onnx/text.h"
#include "tests/survival/hazards.h"
#include "tests/tap.h"

enum { WIDEST = 499, WARM_UP = 2 * WIDEST };

typedef bool turn(tn_scope *s, void *subject, int number);

/* One run in eight looks up an index that is out of range. */
static const char *const model_text =
    "opset 20; in x f32[?,2]; in i i64[]; const w f32[2,2]{1,1,1,1};"
    "p = MatMul(x, w); r = Relu(p); y = Gather(r, i); out y";

static bool run_plan(tn_scope *s, void *plan, int number) {
    bool fails = number % 8 == 7;
    tn_tensor *inputs[] = {tn_ones(s, TN_F32, TN_DIMS(1 + number % WIDEST / 8, 2)),
                           tn_scalar(s, fails ? WIDEST : 0, TN_I64)},
              *y;
    return tn_plan_run(s, plan, inputs, 2, &y, 1) == (fails ? TN_ERROR_INDEX : TN_OK);
}

typedef struct learner {
    tn_tensor *weights;
    tn_optimizer *optimizer;
} learner;

static bool train(tn_scope *s, void *subject, int number) {
    learner *l = subject;
    tn_tensor *error = tn_sub(s, l->weights, tn_int(s, number % 3));
    tn_backward(s, tn_sum(s, tn_mul(s, error, error), TN_DIMS(), false));
    return tn_optimizer_step(s, l->optimizer) == TN_OK;
}

static bool load_and_plan(tn_scope *s, void *subject, int number) {
    const pb_bytes *model = subject;
    tn_graph *graph = tn_graph_load_memory(s, model->data, model->size, NULL, 0);
    return run_plan(s, tn_plan_new(s, graph, NULL), number);
}

static void stays_flat(tn_scope *s, turn *take, void *subject, int count, const char *name) {
    long before = 0;
    bool right = true;
    for (int i = -WARM_UP; i < count && right; i++) {
        if (i == 0) before = hazard_live_bytes();
        tn_scope *request = tn_scope_new(s);
        if (!(right = take(request, subject, i + WARM_UP)))
            tap_note("turn %d: %s", i, tn_scope_message(request));
        tn_scope_free(request);
    }
    /* A leak of one byte a turn would pass the bound; what is cached for the last shape
     * may vary. */
    long growth = hazard_live_bytes() - before;
    tap_ok(right && growth < count, "%d %s leave memory flat (%ld bytes more)", count, name,
           growth);
}

int main(void) {
    tn_scope *s = tn_scope_new(NULL);
    tn_scope_set_threads(s, 1);
    pb_bytes model = text_model(s, model_text);
    tn_graph *graph = tn_graph_load_memory(s, model.data, model.size, NULL, 0);
    stays_flat(s, run_plan, tn_plan_new(s, graph, NULL), 100000, "runs of a plan");
    stays_flat(s, load_and_plan, &model, 1000, "loads, plans and runs");

    learner l = {tn_require_grad(s, tn_zeros(s, TN_F32, TN_DIMS(4))), NULL};
    tn_map *parameters = tn_map_new(s);
    tn_map_set(s, parameters, "weights", l.weights);
    l.optimizer = tn_optimizer_new(s, "adam", parameters, NULL, 0);
    stays_flat(s, train, &l, 10000, "training steps");
    tn_scope_free(s);
    return tap_done();
}
