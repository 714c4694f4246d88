/* Capture: a C function that is recorded once for each signature, and then run as a plan. */
#ifndef TENON_CAPTURE_H
#define TENON_CAPTURE_H

#include <tenon/base.h>

TN_BEGIN_DECLS

typedef struct tn_function tn_function;

/* Sets every output (TN_NONE is allowed) by calls on `s`, and gives the status of `s`. Whatever
 * else it does, such as printing or reading `context`, does not happen when a plan runs in its
 * place. A gradient mode or mixed precision that it sets ends with it. */
typedef tn_status tn_body(tn_scope *s, void *context, tn_tensor *const *inputs,
                          tn_tensor **outputs);

/* Nothing is traced yet. `context` must outlive the function, which a scope owns like
 * any object. */
TN_API tn_function *tn_capture(tn_scope *s, tn_body *body, void *context, int input_count,
                               int output_count);

/* Does what calling the body would: the same values, dtypes, writes, aliases, gradients, random
 * numbers and errors. It runs the plan for this signature, tracing the body first if there is none.
 * A signature is each input's dtype, shape, strides and need of a gradient, which leaves have a
 * gradient, and the scope's device, backends, gradient mode and mixed precision. An outside tensor
 * that was taken for a constant and has changed since costs one more trace.
 *
 * Where a plan could differ from the calls, as when an input that is written overlaps another, the
 * body is simply called; so it is in a recording scope. It is an error for the body to read a value
 * that depends on an input tensor. An output that shares memory with nothing else is on the
 * scope's device.
 *
 * Threads may share a function. If it writes to outside tensors or to gradients, their calls take
 * turns. On failure every output is NULL. */
TN_API tn_status tn_function_call(tn_scope *s, tn_function *function, tn_tensor *const *inputs,
                                  int input_count, tn_tensor **outputs, int output_count);

/* The plan for this signature, to see its graph and its steps. If the body has to be called
 * instead, this fails and says why. */
TN_API tn_plan *tn_function_plan(tn_scope *s, tn_function *function, tn_tensor *const *inputs,
                                 int input_count);

TN_END_DECLS

#endif
