/* Recording a gradient as a late-bound node, which carries the call that it differentiates. */
#include "lib/ops/gradient.h"

#include <string.h>

#include "lib/ops/late/late.h"

/* The call's attributes travel as one list of words. Each has its number among the operator's, its
 * `count`, its number of words, and then those. */
enum { NUMBER, COUNT, WORDS, HEAD };

static const void *payload_of(const tn_attr *attr, size_t *bytes) {
    switch (attr->kind) {
    case TN_ATTR_STRING: *bytes = strlen(attr->as.string) + 1; return attr->as.string;
    case TN_ATTR_BYTES: *bytes = (size_t)attr->count; return attr->as.bytes;
    case TN_ATTR_INTS:
    case TN_ATTR_FLOATS: *bytes = (size_t)attr->count * sizeof(int64_t); return attr->as.bytes;
    default: *bytes = sizeof(int64_t); return &attr->as;
    }
}

static tn_attr encode_attributes(tn_scope *s, const tn_job *job) {
    const tn_op_def *def = &job->op->def;
    size_t room = attrs_bytes(job->attrs, job->attr_count) / sizeof(int64_t), bytes;
    int64_t *words = tn_scope_alloc(s, room + (HEAD + 1) * (size_t)job->attr_count, sizeof *words);
    int used = 0;
    for (int i = 0; words && i < job->attr_count; i++) {
        const tn_attr *attr = &job->attrs[i];
        if (attr->kind == TN_ATTR_GRAPH) continue;
        const void *payload = payload_of(attr, &bytes);
        words[used + NUMBER] = tn_attr_find(def->attrs, def->attr_count, attr->name) - def->attrs;
        words[used + COUNT] = attr->count;
        words[used + WORDS] = (int64_t)(bytes / sizeof *words + 1);
        if (bytes) memcpy(words + used + HEAD, payload, bytes);
        used += HEAD + (int)words[used + WORDS];
    }
    return tn_attr_ints("attributes", words, used);
}

/* Gives the number of attributes. Anyone may call the operator, so the words are checked. */
static int decode_attributes(const tn_job *job, const tn_op_def *def, tn_attr *attrs) {
    const tn_attr *list = tn_job_attr(job, "attributes");
    int count = 0;
    for (int64_t used = 0; used < list->count; count++) {
        const int64_t *entry = list->as.ints + used, left = list->count - used - HEAD;
        bool fits = count < def->attr_count && left > 0 && entry[WORDS] > 0 &&
                    entry[WORDS] <= left && entry[NUMBER] >= 0 && entry[NUMBER] < def->attr_count;
        tn_attr_kind kind = fits ? def->attrs[entry[NUMBER]].kind : TN_ATTR_GRAPH;
        size_t bytes = fits ? (size_t)entry[WORDS] * sizeof *entry : 0;
        if (kind == TN_ATTR_GRAPH || (kind == TN_ATTR_STRING && !memchr(entry + HEAD, 0, bytes)) ||
            (uint64_t)entry[COUNT] > (kind == TN_ATTR_BYTES ? bytes : bytes / sizeof *entry)) {
            tn_fail(job->scope, TN_ERROR_ARGUMENT, "the attributes are not those of %s", def->name);
            return 0;
        }
        attrs[count] = (tn_attr){def->attrs[entry[NUMBER]].name, kind, (int32_t)entry[COUNT], {0}};
        if (kind == TN_ATTR_INT || kind == TN_ATTR_FLOAT)
            attrs[count].as.integer = entry[HEAD];
        else
            attrs[count].as.bytes = entry + HEAD;
        used += HEAD + entry[WORDS];
    }
    return count;
}

/* An operator's graphs stay graphs, so that whoever holds the node keeps them alive. */
static const char *const graph_names[MOST_GRADIENT_GRAPHS] = {"first_graph", "second_graph"};

int gradient_call_attributes(const tn_job *job, const tn_op_def *def, tn_attr *attrs) {
    int count = decode_attributes(job, def, attrs);
    for (int i = 0, graphs = 0; i < def->attr_count && graphs < MOST_GRADIENT_GRAPHS; i++) {
        if (def->attrs[i].kind != TN_ATTR_GRAPH) continue;
        tn_graph *graph = tn_job_attr(job, graph_names[graphs++])->as.graph;
        if (graph) attrs[count++] = tn_attr_graph(def->attrs[i].name, graph);
    }
    return count;
}

tn_status gradient_deferred(tn_scope *s, const tn_job *job, const tn_derivation *d) {
    int inputs = job->input_count, total = inputs + job->output_count, count = 0;
    tn_tensor **operands = tn_scope_alloc(s, (size_t)total + (size_t)inputs, sizeof *operands);
    int64_t *wanted = tn_scope_alloc(s, (size_t)inputs, sizeof *wanted);
    if (!operands || !wanted) return s->status;
    for (int i = 0; i < total; i++) {
        operands[i] = i < inputs ? d->inputs[i] : d->output_gradients[i - inputs];
        if (i < inputs && d->needed[i]) wanted[count++] = i;
    }
    tn_attr attrs[4 + MOST_GRADIENT_GRAPHS] = {
        tn_attr_string("operator", job->op->def.name), encode_attributes(s, job),
        tn_attr_int("inputs", inputs), tn_attr_ints("wanted", wanted, count)};
    int graphs = 0;
    for (int i = 0; i < job->attr_count && graphs < MOST_GRADIENT_GRAPHS; i++)
        if (job->attrs[i].kind == TN_ATTR_GRAPH) {
            attrs[4 + graphs] = tn_attr_graph(graph_names[graphs], job->attrs[i].as.graph);
            graphs++;
        }
    tn_call(s, op_require(s, "gradient"), operands, total, attrs, 4 + graphs, operands + total,
            count);
    for (int i = 0; i < count; i++) d->input_gradients[wanted[i]] = operands[total + i];
    return s->status;
}
