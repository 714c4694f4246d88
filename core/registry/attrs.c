/* Attributes: checking those of a call, and reading them from a job. */
#include <math.h>
#include <string.h>

#include "core/registry/call.h"

const tn_attr *tn_attr_find(const tn_attr *attrs, int count, const char *name) {
    for (int i = 0; attrs && name && i < count; i++)
        if (attrs[i].name && strcmp(attrs[i].name, name) == 0) return &attrs[i];
    return NULL;
}

static const char *kind_name(tn_attr_kind kind) {
    static const char *const names[] = {
        "nothing",           "an integer", "a number", "a text", "a list of integers",
        "a list of numbers", "bytes",      "a graph"};
    return names[(unsigned)kind <= TN_ATTR_GRAPH ? kind : 0];
}

static size_t attr_element_size(tn_attr_kind kind) {
    if (kind == TN_ATTR_INTS || kind == TN_ATTR_FLOATS) return 8;
    return kind == TN_ATTR_BYTES ? 1 : 0;
}

static size_t payload_bytes(const tn_attr *attr) {
    return attr->kind == TN_ATTR_STRING ? strlen(attr->as.string) + 1
                                        : (size_t)attr->count * attr_element_size(attr->kind);
}

static size_t padded(size_t bytes) { return (bytes + 7) / 8 * 8; }

size_t attrs_bytes(const tn_attr *attrs, int count) {
    size_t bytes = (size_t)count * sizeof *attrs;
    for (int i = 0; i < count; i++) bytes += padded(payload_bytes(&attrs[i]));
    return bytes;
}

const tn_attr *attrs_copy(void *memory, const tn_attr *attrs, int count) {
    tn_attr *copies = memory;
    char *next = memory ? (char *)(copies + count) : NULL;
    for (int i = 0; memory && i < count; i++) {
        size_t bytes = payload_bytes(&attrs[i]);
        copies[i] = attrs[i];
        if (bytes) copies[i].as.bytes = memcpy(next, attrs[i].as.bytes, bytes);
        next += padded(bytes);
    }
    return copies;
}

bool attr_equal(const tn_attr *a, const tn_attr *b) {
    if (a->kind != b->kind) return false;
    switch (a->kind) {
    case TN_ATTR_INT: return a->as.integer == b->as.integer;
    case TN_ATTR_FLOAT:
        return a->as.integer == b->as.integer || (isnan(a->as.real) && isnan(b->as.real));
    case TN_ATTR_STRING: return strcmp(a->as.string, b->as.string ? b->as.string : "") == 0;
    case TN_ATTR_GRAPH: return a->as.graph == b->as.graph;
    default:
        return a->count == b->count &&
               (!a->count || memcmp(a->as.bytes, b->as.bytes,
                                    (size_t)a->count * attr_element_size(a->kind)) == 0);
    }
}

const tn_attr *attr_accept(tn_scope *s, tn_attr *given, const tn_attr *known, int known_count,
                           const char *noun) {
    const tn_attr *match = tn_attr_find(known, known_count, given->name);
    if (!match) {
        comma_list names = {""};
        for (int i = 0; i < known_count; i++) comma_list_add(&names, "%s", known[i].name);
        tn_fail(s, TN_ERROR_ARGUMENT, "there is no %s \"%s\"; the %ss are: %s", noun,
                given->name ? given->name : "", noun, comma_list_text(&names));
        return NULL;
    }
    if (given->kind == TN_ATTR_INT && match->kind == TN_ATTR_FLOAT)
        *given = tn_attr_float(given->name, (double)given->as.integer);
    bool is_list = attr_element_size(given->kind) != 0;
    bool needs_pointer = is_list ? given->count != 0 : given->kind > TN_ATTR_FLOAT;
    if (given->kind != match->kind)
        tn_fail(s, TN_ERROR_ARGUMENT, "the %s %s must be %s, not %s", noun, match->name,
                kind_name(match->kind), kind_name(given->kind));
    else if ((is_list && given->count < 0) || (needs_pointer && !given->as.bytes))
        tn_fail(s, TN_ERROR_ARGUMENT, "the %s %s has no value", noun, match->name);
    given->name = match->name;
    return s->status == TN_OK ? match : NULL;
}

bool call_take_attrs(call *c, const tn_attr *attrs, int count) {
    const tn_op_def *def = &c->job.op->def;
    for (int i = 0; i < count; i++) {
        tn_attr given = attrs[i];
        const tn_attr *standard =
            attr_accept(c->job.scope, &given, def->attrs, def->attr_count, "attribute");
        if (!standard) return false;
        int index = (int)(standard - def->attrs);
        c->attrs[index] = given;
        c->attributes &= ~(1U << index);
        if (!attr_equal(&given, standard)) c->attributes |= 1U << index;
    }
    for (int i = 0; i < def->attr_count; i++)
        if (c->attributes >> i & 1) c->attrs[c->job.attr_count++] = c->attrs[i];
    return true;
}

const tn_attr *tn_job_attr(const tn_job *job, const char *name) {
    const tn_attr *attr = tn_attr_find(job->attrs, job->attr_count, name);
    return attr || !job->op ? attr
                            : tn_attr_find(job->op->def.attrs, job->op->def.attr_count, name);
}

int64_t tn_job_int(const tn_job *job, const char *name) {
    const tn_attr *attr = tn_job_attr(job, name);
    return attr && attr->kind == TN_ATTR_INT ? attr->as.integer : 0;
}

double tn_job_float(const tn_job *job, const char *name) {
    const tn_attr *attr = tn_job_attr(job, name);
    return attr && attr->kind == TN_ATTR_FLOAT ? attr->as.real : 0;
}

const char *tn_job_string(const tn_job *job, const char *name) {
    const tn_attr *attr = tn_job_attr(job, name);
    return attr && attr->kind == TN_ATTR_STRING && attr->as.string ? attr->as.string : "";
}

/* No operator has a use for more values than a tensor has dimensions. */
tn_dims tn_job_dims(const tn_job *job, const char *name) {
    const tn_attr *attr = tn_job_attr(job, name);
    if (!attr || attr->kind != TN_ATTR_INTS) return TN_DIMS();
    if (attr->count <= TN_MAX_RANK) return tn_dims_of(attr->count, attr->as.ints);
    tn_fail(job->scope, TN_ERROR_ARGUMENT, "%s has %d values; the most is %d", name, attr->count,
            TN_MAX_RANK);
    return TN_DIMS();
}
