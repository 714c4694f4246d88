/* Shadow memory: following storage, strides and seeds through a captured function's trace. */
#include "lib/graph/shadow.h"

#include <stdio.h>
#include <string.h>

#include "lib/autograd/tape.h"
#include "lib/graph/recorder.h"
#include "lib/ops/wrapper.h"

static tracer *tracer_of(const tn_scope *s) {
    return s->recorder ? recorder_outermost(s->recorder)->tracer : NULL;
}

static bool is_in_subgraph(const tn_scope *s) { return s->recorder->outer != NULL; }

bool record_is_tracing(const tn_scope *s) { return tracer_of(s) != NULL; }

void tracer_free(tracer *t) {
    for (size_t i = 0; i < t->shadows.count; i++) object_release(t->shadows.at[i].root);
    for (size_t i = 0; i < t->effects.count; i++) object_release(t->effects.at[i]);
    for (size_t i = 0; i < t->snapshots.count; i++) snapshot_release(&t->snapshots.at[i]);
    tn_free(t->shadows.at);
    tn_free(t->effects.at);
    tn_free(t->snapshots.at);
    address_index_free(&t->by_tensor);
    address_index_free(&t->by_storage);
}

void record_give_up(tn_scope *s, const char *reason) {
    tracer *t = tracer_of(s);
    if (t && !*t->reason) snprintf(t->reason, sizeof t->reason, "%s", reason);
}

tape_role tape_role_of(const tn_tensor *t) {
    if (t->history) return t->history->op ? ROLE_INNER : ROLE_LEAF;
    return t->base && t->base->history ? ROLE_INNER : ROLE_NONE;
}

bool changes_unseen(const tn_tensor *t) {
    if (storage_root(t->storage)->kind == STORAGE_BORROWED) return true;
    return !t->storage->read_only && atomic_load_explicit(&t->storage->lent, memory_order_relaxed);
}

static int32_t add_shadow(tn_scope *s, tracer *t, shadow fresh) {
    if (!LIST_ADD(s, t->shadows, fresh)) return 0;
    object_retain(fresh.root);
    return (int32_t)t->shadows.count;
}

/* Handles that are one view with one history share a shadow. NULL without memory. */
static tensor_snapshot *snapshot_of(tn_scope *s, tracer *t, tn_tensor *real) {
    int index = address_index_find(&t->by_tensor, real);
    if (index >= 0) return &t->snapshots.at[index];
    tensor_snapshot seen = {.tensor = real,
                            .version = tn_storage_version(real),
                            .displacements = real->displacements,
                            .role = tape_role_of(real),
                            .previous = address_index_find(&t->by_storage, real->storage)};
    for (int i = seen.previous; i >= 0 && !seen.shadow; i = t->snapshots.at[i].previous) {
        const tensor_snapshot *other = &t->snapshots.at[i];
        if (other->tensor->history == real->history && tensors_are_same_view(other->then, real))
            seen.shadow = other->shadow;
    }
    bool is_outside = real->storage->recording != s->recording;
    const storage *bytes = storage_root(real->storage);
    if (!is_outside && (bytes->kind == STORAGE_BORROWED || bytes->recording != s->recording))
        record_give_up(s, "it wraps memory that is not its own");
    if (!seen.shadow)
        seen.shadow = add_shadow(s, t,
                                 (shadow){.root = real,
                                          .feed = -1,
                                          .is_outside = is_outside,
                                          .sources = is_outside ? FROM_OUTSIDE : 0});
    uint64_t mark = tn_mark(s);
    seen.then = object_retain(tensor_alias(s, real));
    tn_drop_since(s, mark, NULL);
    if (!seen.shadow || !seen.then || !LIST_ADD(s, t->snapshots, seen)) {
        object_release(seen.then);
        return NULL;
    }
    object_retain(real);
    index = (int)t->snapshots.count - 1;
    bool is_indexed = address_index_set(s, &t->by_tensor, real, index) &&
                      address_index_set(s, &t->by_storage, real->storage, index);
    return is_indexed ? &t->snapshots.at[index] : NULL;
}

int32_t shadow_of(tn_scope *s, tn_tensor *t) {
    tracer *traced = tracer_of(s);
    if (!traced || !t) return 0;
    if (!t->storage) return t->recording == s->recording ? t->shadow : 0;
    const tensor_snapshot *seen = snapshot_of(s, traced, t);
    return seen ? seen->shadow : 0;
}

static unsigned sources_of(tn_scope *s, tn_tensor *t) {
    int32_t number = shadow_of(s, t);
    return number ? shadow_at(tracer_of(s), number)->sources : 0;
}

static bool has_layout(const tn_tensor *t) { return t->storage || t->has_layout; }

static void copy_layout(tn_tensor *to, const tn_tensor *from) {
    to->operand.flags |= from->operand.flags & TN_OPERAND_NUMBER;
    to->has_layout = has_layout(from) && tn_dims_equal(&to->operand.shape, &from->operand.shape);
    if (!to->has_layout) return;
    memcpy(to->operand.strides, from->operand.strides,
           (size_t)tn_ndim(to) * sizeof *to->operand.strides);
    to->offset = from->storage ? 0 : from->offset;
    tensor_note_contiguity(to);
}

void shadow_feed(tn_scope *s, tn_tensor *input, int feed, const tn_tensor *like) {
    if (!input) return;
    bool is_number = like && like->operand.flags & TN_OPERAND_NUMBER;
    input->shadow =
        add_shadow(s, tracer_of(s),
                   (shadow){.root = input, .feed = feed, .sources = is_number ? 0 : FROM_INPUT});
    if (like) copy_layout(input, like);
}

void shadow_pass_on(tn_scope *s, tn_tensor *stand_in, tn_tensor *handle) {
    if (stand_in->recording == s->recording && (stand_in->shadow = shadow_of(s, handle)))
        copy_layout(stand_in, handle);
}

bool shadow_wants_variable(tn_scope *s, tn_tensor *real, bool is_wanted) {
    tracer *t = tracer_of(s);
    tensor_snapshot *seen = t ? snapshot_of(s, t, real) : NULL;
    if (!seen || is_wanted) return is_wanted;
    if (shadow_at(t, seen->shadow)->is_outside &&
        (changes_unseen(real) || address_index_find(t->earlier->changing, real) >= 0))
        return true;
    seen->is_constant = true;
    /* A subgraph has its own constants, and a number is cast before it is recorded. */
    t->bakes_values |= shadow_at(t, seen->shadow)->is_outside &&
                       (is_in_subgraph(s) || real->operand.flags & TN_OPERAND_NUMBER);
    return false;
}

tn_tensor *shadow_earlier_copy(tn_scope *s, tn_tensor *real) {
    const tracer *t = tracer_of(s);
    int index = t ? address_index_find(&t->earlier->by_tensor, real) : -1;
    const tensor_snapshot *seen = index < 0 ? NULL : t->earlier->frozen.at[index];
    bool is_same = seen && seen->version == tn_storage_version(real) &&
                   tensors_are_same_view(seen->then, real) &&
                   seen->then->operand.flags == real->operand.flags;
    return is_same ? seen->frozen : real;
}

void shadow_note_copy(tn_scope *s, tn_tensor *real, tn_tensor *frozen) {
    tracer *t = tracer_of(s);
    int index = t ? address_index_find(&t->by_tensor, real) : -1;
    tensor_snapshot *seen = index < 0 ? NULL : &t->snapshots.at[index];
    if (seen && !seen->frozen && shadow_at(t, seen->shadow)->is_outside)
        seen->frozen = object_retain(frozen);
}

void shadow_bake(tn_scope *s, tn_tensor *t) {
    if (sources_of(s, t) & FROM_OUTSIDE) tracer_of(s)->bakes_values = true;
}

static void record_read(tn_scope *s, tn_tensor *t) {
    uint64_t mark = tn_mark(s);
    const tn_tensor *holder = t->storage ? recorder_holder(s, t, false) : NULL;
    if (holder && holder->latest)
        tn_fail(s, TN_ERROR_STATE,
                "the recording has written to the tensor, so it has no value until the graph runs");
    if (holder) record_give_up(s, "it reads the value of a tensor that changes");
    tn_drop_since(s, mark, NULL);
    shadow_bake(s, t);
    tracer *traced = tracer_of(s);
    if (traced && !*traced->reason && !t->storage)
        traced->reads_input = sources_of(s, t) & FROM_INPUT;
}

static void record_lend(tn_scope *s, tn_tensor *real) {
    const tracer *t = tracer_of(s);
    if (t && (real->storage->recording != s->recording ||
              address_index_find(&t->by_storage, real->storage) >= 0))
        record_give_up(s, "it takes a pointer to a tensor's elements");
}

uint64_t record_version(tn_scope *s, tn_tensor *t) {
    int32_t number = shadow_of(s, t);
    return number ? shadow_at(tracer_of(s), number)->version : 0;
}

static void record_backward(tn_scope *s, bool frees_tape) {
    tracer *t = tracer_of(s);
    if (!t) return;
    t->differentiates = true;
    t->frees_tape = frees_tape;
}

static void record_new_memory(tn_scope *s, tn_tensor *t) {
    tracer *traced = tracer_of(s);
    if (!traced || !t || t->recording != s->recording) return;
    int32_t old = t->shadow;
    if (!old || shadow_at(traced, old)->root != t)
        t->shadow =
            add_shadow(s, traced, (shadow){.root = t, .feed = -1, .sources = sources_of(s, t)});
    t->offset = 0;
    if ((t->has_layout = is_sized(t))) tensor_set_dense_strides(t, NULL);
}

static int32_t group_of(tracer *t, int32_t number) {
    shadow *memory = shadow_at(t, number);
    if (!memory->group) memory->group = number;
    return memory->group;
}

static void record_share(tn_scope *s, tn_tensor *t) {
    int32_t number = shadow_of(s, t);
    if (number) group_of(tracer_of(s), number);
}

static void record_identify(tn_scope *s, tn_tensor *t) {
    int32_t number = shadow_of(s, t), group = number ? shadow_at(tracer_of(s), number)->group : 0;
    if (group && group != number)
        record_give_up(s, "it asks for the gradient of what may be another tensor");
}

void record_event(tn_scope *s, trace_event event, tn_tensor *t) {
    switch (event) {
    case TRACE_READ: record_read(s, t); break;
    case TRACE_SPECIALISE: shadow_bake(s, t); break;
    case TRACE_LEND: record_lend(s, t); break;
    case TRACE_NEW_MEMORY: record_new_memory(s, t); break;
    case TRACE_SHARE: record_share(s, t); break;
    case TRACE_IDENTIFY: record_identify(s, t); break;
    case TRACE_BACKWARD: record_backward(s, true); break;
    case TRACE_BACKWARD_RETAINED: record_backward(s, false); break;
    }
}

void shadow_write(tn_scope *s, tn_tensor *holder, tn_tensor *result) {
    unsigned sources = sources_of(s, result);
    int32_t number = shadow_of(s, holder);
    if (!number) return;
    tracer *t = tracer_of(s);
    shadow *memory = shadow_at(t, number);
    memory->version++;
    memory->sources |= sources;
    if (memory->group) record_give_up(s, "it writes to memory that another tensor may share");
    if (memory->root->storage && tn_requires_grad(holder) != tn_requires_grad(memory->root))
        record_give_up(s, "it gives a history to a tensor that is not symbolic");
    /* An eager call saves a copy of what it is about to overwrite, which no write reaches. */
    tape_node *node = result->history;
    for (int i = 0; node && i < node->input_count; i++) {
        tape_operand *operand = &node->operands[i];
        if (operand->saved && operand->kept->shadow == number) {
            operand->kept->shadow = 0;
            operand->version = 0;
        }
    }
}

static bool has_subgraph(const tn_job *job) {
    for (int i = 0; i < job->attr_count; i++)
        if (job->attrs[i].kind == TN_ATTR_GRAPH) return true;
    return false;
}

static bool is_draw(const call *c) { return c->job.op == tn_op_find("random_key"); }

bool shadow_draw(call *c) {
    tn_scope *s = c->job.scope;
    const tracer *t = tracer_of(s);
    if (!t || !(is_draw(c) || has_subgraph(&c->job))) return false;
    if (is_draw(c) && c->job.attr_count) record_give_up(s, "a node has a seed of its own");
    bool is_seeded = s->settings.generator != t->generator;
    if (!is_seeded && t->scope->settings.generator == t->generator) return false;
    tn_tensor *sizes = is_draw(c) ? tensor_known_value(c->inputs[0]) : NULL, *key;
    if (is_seeded && sizes && !is_in_subgraph(s) &&
        compute_ahead(s, c->job.op, &sizes, 1, NULL, 0, &key, 1)) {
        call_set_output(c, 0, key);
        return true;
    }
    record_give_up(s, "it seeds a generator, and what it then draws is not known ahead");
    return false;
}

/* Whether its strides fall from each dimension to the next, those that do not move aside. */
static bool is_row_major(const tn_tensor *t) {
    int64_t inner = 0;
    int moving = 0;
    for (int i = tn_ndim(t); i-- > 0;) {
        int64_t stride = t->operand.strides[i];
        if (t->operand.shape.size[i] == 1 || (has_layout(t) && stride == 0)) continue;
        if (has_layout(t) ? stride <= inner : ++moving > 1) return false;
        inner = stride;
    }
    return true;
}

static bool gives_contiguous(const call *c) {
    const tn_op_def *def = &c->job.op->def;
    if (!(def->flags & (TN_OP_ELEMENTWISE | TN_OP_KEEPS_ORDER))) return true;
    for (int i = 0; i < c->job.input_count; i++)
        if (!is_row_major(c->inputs[i])) return false;
    return true;
}

/* An elementwise result follows its operands' order in memory, if all of theirs are known. */
static void follow_operands(const call *c, tn_tensor *output) {
    int32_t order[TN_MAX_RANK];
    for (int i = 0; i < c->job.input_count; i++)
        if (c->inputs[i] != &tensor_none && !has_layout(c->inputs[i])) return;
    if (!(c->job.op->def.flags & TN_OP_ELEMENTWISE)) return;
    record_new_memory(c->job.scope, output);
    if (output->has_layout && elementwise_order(c, order)) tensor_set_dense_strides(output, order);
}

/* Whether the operator hands on its operands' memory in ways that are not followed here. */
static bool may_hand_on(const call *c) {
    bool has_sequence = tn_is_sequence(c->job.output_count ? c->outputs[0] : NULL);
    for (int i = 0; i < c->job.input_count; i++) has_sequence |= tn_is_sequence(c->inputs[i]);
    return has_sequence || c->job.op == tn_op_find("transfer");
}

static void join_group(tracer *t, tn_tensor *output, int32_t source) {
    if (source && output->shadow) shadow_at(t, output->shadow)->group = group_of(t, source);
    output->has_layout = false;
    output->operand.flags &= ~(uint32_t)TN_OPERAND_CONTIGUOUS;
}

static void shadow_view(call *c, tracer *t) {
    tn_scope *s = c->job.scope;
    const tn_op_def *def = &c->job.op->def;
    tn_tensor *parent = c->inputs[0], *view = c->outputs[0];
    bool is_known = has_layout(parent) && is_sized(view) && call_is_fully_known(c);
    int64_t offset = 0;
    int32_t source = shadow_of(s, parent);
    view->shadow = source;
    if (is_known && def->view(&c->job, &offset)) {
        view->has_layout = true;
        view->offset = (parent->storage ? 0 : parent->offset) + offset;
        tensor_note_contiguity(view);
    } else if (def->flags & TN_OP_MAY_COPY) {
        record_new_memory(s, view);
        if (!is_known) join_group(t, view, source);
    } else if (is_known) {
        record_give_up(s, "it takes a view that the strides do not allow");
    }
}

void shadow_call(call *c) {
    tn_scope *s = c->job.scope;
    tracer *t = s->recorder->tracer;
    if (!t) return;
    bool hands_on = may_hand_on(c);
    unsigned sources = 0;
    for (int i = 0; i < c->job.input_count; i++) {
        int32_t number = shadow_of(s, c->inputs[i]);
        if (!number) continue;
        if (c->job.op != tn_op_find("shape") || !is_sized(c->inputs[i]))
            sources |= shadow_at(t, number)->sources;
        if (hands_on) group_of(t, number);
        if (call_is_host_input(c, i)) shadow_bake(s, c->inputs[i]);
    }
    if (c->job.op->def.view) {
        shadow_view(c, t);
        return;
    }
    for (int i = 0; i < c->job.output_count; i++) {
        tn_tensor *output = c->outputs[i];
        output->shadow = add_shadow(s, t, (shadow){.root = output, .feed = -1, .sources = sources});
        if (hands_on)
            join_group(t, output, c->job.input_count ? shadow_of(s, c->inputs[0]) : 0);
        else if (gives_contiguous(c))
            record_new_memory(s, output);
        else
            follow_operands(c, output);
    }
    if ((is_draw(c) || c->job.op == tn_op_find("require")) &&
        LIST_ADD(s, t->effects, c->outputs[0]))
        object_retain(c->outputs[0]);
}
