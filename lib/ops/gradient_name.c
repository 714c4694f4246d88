/* PyTorch's names for the gradient functions of results. */
#include <stdarg.h>
#include <stdio.h>

#include "core/base/process.h"
#include "core/tensor/history.h"
#include "lib/ops/gradient.h"

const char *tn_grad_fn_name(const tn_tensor *t) {
    if (!tn_requires_grad(t)) return NULL;
    if (tensor_is_behind_its_base(t) || tensor_is_stale(t)) return "AsStridedBackward0";
    if (t->latest) t = t->latest;
    return tape_name_of(t->history->op, t->history->name);
}

const char *tape_name_of(const tn_op *op, const char *given) {
    if (given) return given;
    const tn_op_def *def = tn_op_definition(op);
    if (!def || def->gradient_name) return def ? def->gradient_name : NULL;
    char name[128];
    size_t length = 0;
    for (const char *c = def->name; *c && length < sizeof name - 16; c++) {
        bool starts_word = (c == def->name || c[-1] == '_') && *c >= 'a' && *c <= 'z';
        if (*c != '_') name[length++] = (char)(starts_word ? *c - 'a' + 'A' : *c);
    }
    snprintf(name + length, sizeof name - length, "Backward0");
    return intern(NULL, name);
}

tn_tensor *with_gradient_name(tn_scope *s, tn_tensor *result, const char *name) {
    const tn_tensor *t = result && result->latest ? result->latest : result;
    if (t && t->history && t->history->op && scope_tapes(s) && !tensor_is_stale(t) &&
        !t->history->keeps_name)
        t->history->name = name;
    return result;
}

tn_tensor *with_formatted_name(tn_scope *s, tn_tensor *result, const char *pattern, ...) {
    if (!is_taped(s, result)) return result;
    char name[64];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(name, sizeof name, pattern, arguments);
    va_end(arguments);
    return with_gradient_name(s, result, intern(NULL, name));
}
