/* Going back to a checkpoint: tensors, and the random generator. */
#include "core/base/recording.h"
#include "lib/api/train/optimizer.h"

static void check_entry(tn_scope *s, tn_tensor *own, tn_tensor *saved) {
    if (!check_writable(s, own) || !tensor_check_real(s, saved, NULL)) return;
    const tn_operand *to = &own->operand, *from = &saved->operand;
    bool same_shape = tn_dims_equal(&to->shape, &from->shape);
    if (!same_shape ||
        tn_dtype_in(to->dtype, TN_DTYPES_FLOAT) != tn_dtype_in(from->dtype, TN_DTYPES_FLOAT))
        tn_fail(s, same_shape ? TN_ERROR_DTYPE : TN_ERROR_SHAPE,
                "it is %s %s, but was saved as %s %s", tn_dtype_name(to->dtype),
                tn_dims_text(&to->shape).text, tn_dtype_name(from->dtype),
                tn_dims_text(&from->shape).text);
}

tn_status tn_restore(tn_scope *s, const tn_map *state, const tn_map *saved) {
    if (!scope_needs(s, state, "restore", "the state") ||
        !scope_needs(s, saved, "restore", "the saved map"))
        return tn_scope_status(s);
    pause_mark before = pause_tape(s);
    for (int i = 0; i < tn_map_count(state) && scope_ok(s); i++) {
        tn_tensor *from = tn_map_get(s, saved, tn_map_name(state, i));
        if (!from) break;
        check_entry(s, tn_map_tensor(state, i), from);
        tn_fail_context(s, "\"%s\"", tn_map_name(state, i));
    }
    for (int i = 0; i < tn_map_count(state) && scope_ok(s); i++)
        tn_copy_(s, tn_map_tensor(state, i), tn_map_get(s, saved, tn_map_name(state, i)));
    resume_tape(s, before, "restore", NULL);
    return s->status;
}

tn_tensor *tn_get_rng_state(tn_scope *s) {
    if (!scope_ok(s)) return NULL;
    trace_give_up(s, "it reads the state of the random generator");
    uint64_t seed, position;
    random_reserve(s, 0, &seed, &position);
    return tn_ints(s, (int64_t[]){(int64_t)seed, (int64_t)position}, 2);
}

tn_status tn_set_rng_state(tn_scope *s, tn_tensor *state) {
    if (!tensor_check_real(s, state, "set_rng_state")) return tn_scope_status(s);
    int64_t words[2] = {0};
    if (tn_dtype_of(state) != TN_I64 || tn_numel(state) != 2)
        tn_fail(s, TN_ERROR_ARGUMENT, "set_rng_state: expected the i64 [2] of tn_get_rng_state");
    tn_to_host(s, state, words, sizeof words, TN_I64);
    if (tn_manual_seed(s, (uint64_t)words[0]) == TN_OK)
        s->settings.generator->counter = (uint64_t)words[1];
    return s->status;
}
