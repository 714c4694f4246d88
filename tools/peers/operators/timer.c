/* tenon's side of benchmark_operators.py. The timed loops are in C, so that ctypes is not timed. */
#include <stdio.h>
#include <string.h>
#include <tenon/plugin.h>
#include <tenon/system.h>
#include <tenon/tenon.h>

enum { MAX_OUTPUTS = 16, TEXT_BYTES = 512 };

/* One call: of `plan` if that is set, else of `op` if that is, else of einsum with `attrs[0]`. */
typedef struct timed_call {
    const tn_op *op;
    tn_plan *plan;
    tn_tensor **inputs;
    const tn_attr *attrs;
    int input_count, attr_count, output_count;
    tn_tensor *outputs[MAX_OUTPUTS];
    char kernels[TEXT_BYTES];
} timed_call;

void make_call(tn_scope *s, timed_call *c);
void observe_call(tn_scope *s, timed_call *c);
double time_calls(tn_scope *s, timed_call *c, int repeats);

void make_call(tn_scope *s, timed_call *c) {
    if (c->plan)
        tn_plan_run(s, c->plan, c->inputs, c->input_count, c->outputs, c->output_count);
    else if (c->op)
        tn_call(s, c->op, c->inputs, c->input_count, c->attrs, c->attr_count, c->outputs,
                c->output_count);
    else
        c->outputs[0] = tn_einsum(s, c->attrs[0].as.string, c->inputs, c->input_count);
}

static void note_kernel(void *context, const tn_event *event) {
    char *kernels = context, name[128];
    snprintf(name, sizeof name, "%s.%s ", event->backend, event->kernel);
    size_t used = strlen(kernels);
    if (!strstr(kernels, name)) snprintf(kernels + used, TEXT_BYTES - used, "%s", name);
}

/* Makes the call, and lists the kernels that ran in `c->kernels`. */
void observe_call(tn_scope *s, timed_call *c) {
    tn_scope_set_observer(s, note_kernel, c->kernels);
    make_call(s, c);
    tn_scope_set_observer(s, NULL, NULL);
}

/* Seconds for one call. Making and releasing the results is part of the time. */
double time_calls(tn_scope *s, timed_call *c, int repeats) {
    const uint64_t mark = tn_mark(s);
    const int64_t start = tn_clock_ns();
    for (int i = 0; i < repeats; i++) {
        make_call(s, c);
        tn_drop_since(s, mark, NULL);
    }
    tn_synchronize(s);
    return (double)(tn_clock_ns() - start) * 1e-9 / repeats;
}
