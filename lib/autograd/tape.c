/* Taping calls. */
#include "lib/autograd/tape.h"

#include <string.h>

#include "lib/ops/gradient.h"

/* Without recursion: a chain may be a million nodes long. */
static void destroy(void *self) {
    for (tape_node *node = self, *next; node; node = next) {
        next = node->next_to_free;
        for (int i = 0; i < node->input_count + node->output_count; i++) {
            tape_node *source = node->operands[i].source;
            object_release(node->operands[i].kept);
            if (!source || atomic_fetch_sub(&source->object.references, 1) != 1) continue;
            source->next_to_free = next;
            next = source;
        }
        for (int i = 0; i < node->attr_count; i++)
            if (node->attrs[i].kind == TN_ATTR_GRAPH) object_release(node->attrs[i].as.graph);
        object_release(node->accumulated);
        tn_free(node);
    }
}

static tn_tensor *tape_as_copy(tn_scope *s, tn_tensor *copy, tn_tensor *source) {
    source = tape_current(s, source);
    return source ? tape_as_made(s, copy, "copy", &source, 1) : copy;
}

static const tape_interface the_tape = {
    .call = tape_call, .call_into = tape_call_into, .refresh = tape_refresh, .copy = tape_as_copy};

static tape_node *new_node(tn_scope *s, size_t operand_count, size_t extra_bytes) {
    tape_node *node =
        tn_alloc(s, 1, sizeof *node + operand_count * sizeof(tape_operand) + extra_bytes);
    if (!node) return NULL;
    object_init(&node->object, destroy);
    node->tape = &the_tape;
    return node;
}

tape_node *tape_new_leaf(tn_scope *s) { return new_node(s, 0, 0); }

tape_node *tape_new_spent(tn_scope *s, const tape_node *like) {
    tape_node *node = new_node(s, 1, 0);
    if (!node) return NULL;
    node->op = like->op;
    node->name = like->name;
    node->keeps_name = node->spent = true;
    node->output_count = 1;
    return node;
}

static bool words_match(word a, word b) {
    return a.length == b.length && memcmp(a.text, b.text, (size_t)a.length) == 0;
}

/* What may stand before the colon in `saves`: an input that needs a gradient, or a string
 * attribute with its value. */
static bool holds(const call *c, word condition) {
    word name, value;
    bool is_attribute = word_split(condition, '=', &name, &value);
    for (int i = 0; is_attribute && i < c->job.attr_count; i++)
        if (c->job.attrs[i].kind == TN_ATTR_STRING &&
            words_match(word_of(c->job.attrs[i].name), name))
            return words_match(word_of(c->job.attrs[i].as.string), value);
    for (int i = 0; !is_attribute && i < c->job.input_count; i++)
        if (c->inputs[i]->history && words_match(op_input_name(c->job.op, i), condition))
            return true;
    return false;
}

bool tape_reads(const call *c, int operand) {
    const char *saves = c->job.op->def.saves;
    if (!saves || !c->job.op->def.gradient) return false;
    int output = operand - c->job.input_count;
    char numbered[] = {
        'r', 'e', 's', 'u', 'l', 't', (char)('0' + (output >= 0 && output < 10 ? output : 0))};
    word name = output < 0 ? op_input_name(c->job.op, operand) : (word){numbered, 6};
    for (word entry; word_next(&saves, ' ', &entry);) {
        word condition, read = entry;
        bool is_conditional = word_split(entry, ':', &condition, &read);
        bool names_it =
            words_match(read, name) || (output >= 0 && words_match(read, (word){numbered, 7}));
        if (names_it && (!is_conditional || holds(c, condition))) return true;
    }
    return false;
}

static tn_tensor *find_description(const tape_node *node, int count, const tn_operand *like) {
    for (int i = 0; i < count && i < INLINE_OPERANDS; i++) {
        const tape_operand *other = &node->operands[i];
        const tn_operand *has = other->is_bare ? &other->kept->operand : NULL;
        if (has && has->dtype == like->dtype && tn_dims_equal(&has->shape, &like->shape) &&
            has->flags == (like->flags & (TN_OPERAND_SEQUENCE | TN_OPERAND_OPTIONAL)))
            return other->kept;
    }
    return NULL;
}

/* A description is larger than a node, so along a chain of like calls the nodes share one. */
static tn_tensor *describe_operand(const call *c, const tape_node *node, int index, tn_tensor *t) {
    const tape_node *before = c->job.input_count ? c->inputs[0]->history : NULL;
    tn_tensor *found = find_description(node, index, &t->operand);
    if (!found && before)
        found = find_description(before, before->input_count + before->output_count, &t->operand);
    return found ? found : tensor_describe(c->job.scope, t);
}

/* A recording holds no memory and writes nothing, so there every operand is at hand. A trace still
 * notes which are saved, to fail where the eager pass would. */
static void keep_operand(call *c, tape_node *node, int index) {
    tape_operand *kept = &node->operands[index];
    tn_scope *s = c->job.scope;
    bool is_input = index < c->job.input_count;
    tn_tensor *t = is_input ? c->inputs[index] : c->outputs[index - c->job.input_count];
    bool is_absent = t == &tensor_none;
    bool has_memory = s->recorder ? c->outputs[0]->shadow && !is_absent : t->storage != NULL;
    kept->saved = has_memory && tape_reads(c, index);
    bool aliased = kept->saved || s->recorder || (is_input && call_is_host_input(c, index));
    if (is_absent)
        kept->kept = t;
    else
        kept->kept =
            object_retain(aliased ? tensor_alias(s, t) : describe_operand(c, node, index, t));
    kept->is_bare = !aliased && kept->kept && !is_absent;
    kept->version = kept->saved ? tape_version_of(s, t) : 0;
    kept->device = tensor_device(t);
    if (!is_input) return;
    kept->source = object_retain(t->history);
    kept->source_output = t->history_output;
}

static bool is_differentiable(const tn_tensor *t) {
    return tn_dtype_in(t->operand.dtype, TN_DTYPES_FLOAT);
}

static bool add_node(call *c) {
    const tn_job *job = &c->job;
    int count = job->input_count + job->output_count, attr_count = job->attr_count;
    tape_node *node = new_node(job->scope, (size_t)count, attrs_bytes(job->attrs, attr_count));
    if (!node) return false;
    node->op = job->op;
    node->dtype = job->dtype;
    node->input_count = job->input_count;
    node->output_count = job->output_count;
    node->attr_count = attr_count;
    node->attrs = attrs_copy(node->operands + count, job->attrs, attr_count);
    for (int i = 0; i < attr_count; i++)
        if (node->attrs[i].kind == TN_ATTR_GRAPH) object_retain(node->attrs[i].as.graph);
    for (int i = 0; i < count; i++) keep_operand(c, node, i);
    for (int i = 0; i < job->output_count && job->scope->status == TN_OK; i++) {
        bool is_new = is_differentiable(c->outputs[i]);
        for (int j = 0; j < job->input_count; j++) is_new &= c->outputs[i] != c->inputs[j];
        if (is_new) tensor_set_history(c->outputs[i], node, i);
    }
    object_release(node);
    return job->scope->status == TN_OK;
}

static bool can_decompose(const call *c) {
    bool is_recorded = c->job.scope->recorder != NULL, is_empty = true;
    if (c->job.op->def.flags & TN_OP_EVALUATED) return !is_recorded;
    for (int i = 0; i < c->job.output_count; i++) is_empty &= tn_numel(c->outputs[i]) == 0;
    for (int i = 0; i < c->job.input_count; i++)
        if (!is_sized(c->inputs[i])) return false;
    return !is_empty && call_is_fully_known(c);
}

/* An operator without a gradient of its own has that of the calls that it is made of. Its outputs
 * are still new tensors, whatever views the last of those calls were. */
static bool tape_decomposition(call *c) {
    tn_scope *s = c->job.scope;
    const tn_op_def *def = &c->job.op->def;
    if (def->flags & TN_OP_EVALUATED) return call_decompose(c, def->decompose);
    if (!s->recorder) {
        c->device = call_find_device(c);
        if (!c->device) return false;
    }
    if (!call_decompose(c, def->decompose)) return false;
    for (int i = 0; i < c->job.output_count && scope_ok(s); i++) {
        tn_tensor *t = c->outputs[i];
        bool is_shared = s->recorder && t->base;
        for (int j = 0; j < c->job.input_count; j++) is_shared |= t == c->inputs[j];
        if (is_shared) t = tn_clone(s, t);
        if (!t) break;
        call_set_output(c, i, t);
        object_release(t->base);
        t->base = NULL;
        with_gradient_name(s, t, tape_name_of(c->job.op, NULL));
    }
    return s->status == TN_OK;
}

/* Performing replaces an input that had to be copied or moved, and the tape needs the original. */
static bool perform_untaped(call *c) {
    tn_scope *s = c->job.scope;
    int count = c->job.input_count;
    tn_tensor *few[INLINE_OPERANDS];
    tn_tensor **given =
        count <= INLINE_OPERANDS ? few : tn_scope_alloc(s, (size_t)count, sizeof *given);
    if (!given) return false;
    memcpy(given, c->inputs, (size_t)count * sizeof *given);
    bool was_untaped = s->activity.untaped;
    s->activity.untaped = true;
    bool performed = call_perform(c);
    s->activity.untaped = was_untaped;
    for (int i = 0; i < count; i++) call_set_input(c, i, given[i]);
    return performed;
}

bool tape_call(call *c) {
    const tn_op_def *def = &c->job.op->def;
    bool flows = false;
    for (int i = 0; i < c->job.output_count; i++) flows |= is_differentiable(c->outputs[i]);
    flows &= !(def->flags & TN_OP_STOPS_GRADIENT);

    if (flows && !def->gradient && def->decompose && can_decompose(c)) return tape_decomposition(c);
    return perform_untaped(c) && (!flows || add_node(c));
}

tn_tensor *tape_as_made(tn_scope *s, tn_tensor *result, const char *op, tn_tensor *const *inputs,
                        int count) {
    call c;
    if (!result || !scope_ok(s) || !call_begin(&c, s, op_require(s, op), inputs, count, NULL, 0, 1))
        return NULL;
    c.job.dtype = inputs[0]->operand.dtype;
    call_set_output(&c, 0, result);
    return !call_tape(&c) || add_node(&c) ? result : NULL;
}

tn_tensor *tape_current(tn_scope *s, tn_tensor *t) {
    if (t && s->recorder) return scope_recorder(s)->current(s, t);
    if (!t || !tensor_is_stale(t)) return t;
    return tape_refresh(s, t) ? t : NULL;
}
