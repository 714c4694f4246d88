/* Capture: a C function that is recorded once for each signature, and then run as a plan. */
#ifndef TENON_CAPTURE_H
#define TENON_CAPTURE_H

#include <tenon/base.h>

TN_BEGIN_DECLS

typedef struct tn_function tn_function;

/* Sets every output (TN_NONE is allowed) by calls on `s`, which is recording, and gives the status
 * of `s`. Whatever else it does, such as printing or reading `context`, happens only then. */
typedef tn_status tn_body(tn_scope *s, void *context, tn_tensor *const *inputs,
                          tn_tensor **outputs);

/* Nothing is traced yet. `context` must outlive the function, which a scope owns like
 * any object. */
TN_API tn_function *tn_capture(tn_scope *s, tn_body *body, void *context, int input_count,
                               int output_count);

/* Runs the plan for this signature, tracing the body first if there is none. A signature is each
 * input's dtype, shape and need of a gradient, with the scope's device, backends, gradient mode and
 * mixed precision. In a recording scope the body is simply called.
 *
 * The body's in-place writes reach the inputs and outside tensors. It finds the leaves' gradients
 * as they are, and its changes reach them; which leaves have one is part of the signature. An
 * outside tensor that was taken for a constant and has since been written by a call costs one more
 * trace, and is a variable from then on; one that is written through a pointer needs tn_variable.
 * The outputs are not taped, so a backward pass belongs inside the body.
 *
 * Threads may share a function whose body writes nothing. On failure every output is NULL. */
TN_API tn_status tn_function_call(tn_scope *s, tn_function *function, tn_tensor *const *inputs,
                                  int input_count, tn_tensor **outputs, int output_count);

/* The plan that such a call would run, to see its graph and its steps. */
TN_API tn_plan *tn_function_plan(tn_scope *s, tn_function *function, tn_tensor *const *inputs,
                                 int input_count);

TN_END_DECLS

#endif
