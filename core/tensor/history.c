/* What a tensor's history says without the tape's help. */
#include "core/tensor/history.h"

bool tn_requires_grad(const tn_tensor *t) {
    if (t && tensor_is_behind_its_base(t)) return !t->detached && t->base->latest->history;
    if (t && t->latest) t = t->latest;
    return t && (t->history || (tensor_is_stale(t) && t->base->history));
}

tn_tensor *tape_copy(tn_scope *s, tn_tensor *copy, tn_tensor *source) {
    if (!copy || !scope_tapes(s) || !tn_requires_grad(source)) return copy;
    return tensor_tape(source)->copy(s, copy, source);
}
