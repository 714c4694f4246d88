/* A decoder with ONNX's inputs and outputs, whose logits are plain to see. */
#ifndef TENON_TESTS_TEXT_TOY_H
#define TENON_TESTS_TEXT_TOY_H

#include "tests/text/common.h"

/* `table` is [rows, vocabulary]. The cache holds the ids, and a token's logits are the row at the
 * sum of those, its position and the mask, modulo the rows. */
static inline tn_graph *toy_decoder(tn_scope *s, tn_tensor *table) {
    const tn_dims any = TN_DIMS(TN_UNKNOWN, TN_UNKNOWN);
    tn_scope *r = tn_record(s);
    tn_tensor *ids = tn_input(r, "input_ids", TN_I64, any, 0);
    tn_tensor *mask = tn_input(r, "attention_mask", TN_I32, any, 0);
    tn_tensor *positions = tn_input(r, "position_ids", TN_I64, any, 0);
    tn_tensor *past =
        tn_input(r, "past_key_values.0.key", TN_I64, TN_DIMS(TN_UNKNOWN, 1, TN_UNKNOWN, 1), 0);
    tn_tensor *uses_cache = tn_input(r, "use_cache_branch", TN_BOOL, TN_DIMS(1), 0);
    tn_tensor *one = tn_input(r, "num_logits_to_keep", TN_I64, TN_DIMS(), 0);
    past = tn_mul(r, past, tn_mul(r, uses_cache, one));
    tn_tensor *present =
        tn_cat(r, (tn_tensor *[]){past, tn_reshape(r, ids, TN_DIMS(1, 1, -1, 1))}, 2, 2);
    tn_tensor *sums = tn_add(r, tn_sum(r, present, TN_DIMS(0, 1, 2, 3), false),
                             tn_sum(r, mask, TN_DIMS(0, 1), false));
    tn_tensor *rows = tn_remainder(r, tn_add(r, sums, positions), tn_int(r, tn_size(table, 0)));
    tn_output(r, "present.0.key", present);
    tn_output(r, "logits", tn_embedding(r, rows, table));
    return tn_graph_finish(s, r);
}

#endif
