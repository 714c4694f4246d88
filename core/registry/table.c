/* The table of operators. It only grows, and is read without a lock. */
#include "core/registry/table.h"

#include <string.h>

#include "core/base/process.h"

enum { BUCKETS = 512 };

static _Atomic(tn_op *) buckets[BUCKETS], all;

static tn_op *look_up(const char *name) {
    tn_op *op = atomic_load_explicit(&buckets[text_hash(name) % BUCKETS], memory_order_acquire);
    while (op && strcmp(op->def.name, name) != 0) op = op->next_in_bucket;
    return op;
}

static bool define(const tn_op_def *def) {
    static _Atomic(tn_op *) *last = &all;
    if (look_up(def->name)) return true;
    tn_op *op = tn_alloc(NULL, 1, sizeof *op);
    if (!op) return false;
    op->def = *def;
    if (!op->def.inputs) op->def.inputs = "";
    if (!op->def.summary) op->def.summary = "";
    if (!op->def.output_count) op->def.output_count = 1;
    if (!op->def.dtypes) op->def.dtypes = TN_DTYPES_COMPUTE;
    if (op->def.flags & TN_OP_IMPURE) op->def.flags |= TN_OP_NEVER_FOLD;
    const char *names = op->def.inputs;
    for (word name; word_next(&names, ' ', &name); op->named_inputs++) {
        size_t length = (size_t)name.length;
        if (memchr(name.text, '?', length)) op->optional_inputs |= 1U << op->named_inputs;
        if (memchr(name.text, '#', length)) op->host_inputs |= 1U << op->named_inputs;
        op->has_list = memchr(name.text, '*', length) != NULL;
    }
    op->generation = -1;
    _Atomic(tn_op *) *bucket = &buckets[text_hash(def->name) % BUCKETS];
    op->next_in_bucket = *bucket;
    *bucket = *last = op;
    last = &op->next;
    return true;
}

static bool define_family(const tn_op_def *const *family) {
    while (*family && define(*family)) family++;
    return !*family;
}

static atomic_bool all_built_in;

/* Without memory it stops short, and goes on at the next call. */
static void define_missing(bool from_plugins) {
    static int generation = -1;
    process_lock();
    if (!all_built_in) {
        bool built_in = true;
        for (int i = 0; builtin_operators[i]; i++) built_in &= define_family(builtin_operators[i]);
        all_built_in = built_in;
    }
    if (from_plugins && generation != loader_generation) {
        bool complete = true;
        for (plugin *p = loader_plugins(); p; p = p->next)
            for (int i = 0; i < p->op_count; i++) complete &= define(&p->ops[i]);
        if (complete) generation = loader_generation;
    }
    process_unlock();
}

const tn_op *tn_op_find(const char *name) {
    const tn_op *op = name ? look_up(name) : NULL;
    if (op || !name) return op;
    define_missing(strchr(name, '.') != NULL);
    return look_up(name);
}

const tn_op *tn_op_at(int index) {
    define_missing(true);
    const tn_op *op = index < 0 ? NULL : all;
    while (op && index--) op = op->next;
    return op;
}

const char *tn_op_name(const tn_op *op) { return op ? op->def.name : NULL; }

const tn_op_def *tn_op_definition(const tn_op *op) { return op ? &op->def : NULL; }

const tn_op *op_require(tn_scope *s, const char *name) {
    const tn_op *op = tn_op_find(name);
    if (!op && !all_built_in) tn_fail(s, TN_ERROR_MEMORY, "out of memory for the operators");
    if (!op) tn_fail(s, TN_ERROR_UNSUPPORTED, "there is no operator \"%s\"", name ? name : "");
    return op;
}

word op_input_name(const tn_op *op, int input) {
    const char *names = op->def.inputs;
    word name = {"", 0};
    for (int i = 0; i <= op_slot(op, input); i++) word_next(&names, ' ', &name);
    while (name.length && strchr("?#*", name.text[name.length - 1])) name.length--;
    return name;
}

static bool bind_backend(tn_scope *s, tn_op *op, backend *b) {
    for (int i = 0; i < b->kernel_count; i++) {
        const tn_kernel *kernel = &b->kernels[i];
        if (strcmp(kernel->op, op->def.name) != 0) continue;
        _Atomic(binding *) *last = &op->bindings;
        while (*last && (*last)->kernel != kernel) last = &(*last)->next;
        if (*last) continue;
        binding *fresh = tn_alloc(s, 1, sizeof *fresh);
        if (!fresh) return false;
        fresh->backend = b;
        fresh->kernel = kernel;
        for (int j = 0; j < op->def.attr_count; j++)
            if (words_contain(kernel->attributes, word_of(op->def.attrs[j].name)))
                fresh->attributes |= 1U << j;
        *last = fresh;
    }
    return true;
}

const binding *op_bindings(tn_scope *s, const tn_op *shared) {
    tn_op *op = (tn_op *)shared;
    if (op->generation == loader_generation) return op->bindings;
    process_lock();
    bool complete = true;
    for (backend *b = loader_backends(); b && complete; b = b->next)
        complete = bind_backend(s, op, b);
    if (complete) op->generation = loader_generation;
    process_unlock();
    return complete ? op->bindings : NULL;
}
