/* Checks on models that are written as text (text.h). */
#ifndef TENON_TESTS_ONNX_CASES_H
#define TENON_TESTS_ONNX_CASES_H

#include "tests/onnx/text.h"
#include "tests/tap.h"

tn_graph *load_text(tn_scope *s, const char *model);

/* Plans the graph and runs it on a list of tensors. Gives the first output. */
tn_tensor *run_text(tn_scope *s, tn_graph *graph, const char *inputs);

/* The model gives these outputs: with the default backends and passes, with a plan that knows
 * the inputs' shapes, and on `reference` without any pass. Floats may differ by 1e-5 of their size.
 */
void gives(const char *name, const char *model, const char *inputs, const char *outputs);

/* Loading the model, or running it if there are `inputs`, fails with a message that has `words`. */
void refuses(const char *name, const char *model, const char *inputs, tn_status code,
             const char *words);

#endif
