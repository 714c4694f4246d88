/* Collectives. Tensors travel through host memory, by a transport that a plugin brings. */
#include "lib/ops/wrapper.h"

#include "core/registry/call.h"

static os_mutex turn = OS_MUTEX_INITIALIZER;

static tn_group *find_group(tn_scope *s, const char *name) {
    comma_list known = {""}, problems = {""};
    for (plugin *p = loader_plugins(); p; p = p->next)
        for (int i = 0; i < p->group_count; i++) {
            if (word_is(word_of(name), p->groups[i].table.name)) return &p->groups[i];
            comma_list_add(&known, "%s", p->groups[i].table.name);
        }
    loader_list_problems(&problems);
    tn_fail(s, TN_ERROR_PLUGIN, "there is no transport \"%s\"; the installed ones are: %s%s%s",
            name, comma_list_text(&known), *problems.text ? "; plugins that did not load: " : "",
            problems.text);
    return NULL;
}

/* Ends a turn, whether or not the transport remembered tn_fail. */
static tn_status end_turn(tn_scope *s, const tn_group *group, tn_status status) {
    os_mutex_unlock(&turn);
    if (status != TN_OK) tn_fail(s, status, "it failed with status %d", (int)status);
    return tn_fail_context(s, "%s", group->table.name);
}

const tn_group *tn_group_join(tn_scope *s, const char *transport) {
    tn_group *group =
        scope_needs(s, transport, "group_join", "the name") ? find_group(s, transport) : NULL;
    if (!group) return NULL;
    os_mutex_lock(&turn);
    int rank = 0, size = 0;
    tn_status status = group->size ? TN_OK : group->table.join(s, &rank, &size);
    if (!group->size && status == TN_OK) {
        group->rank = rank;
        group->size = size;
    }
    return end_turn(s, group, status) == TN_OK ? group : NULL;
}

int tn_group_rank(const tn_group *group) { return group ? group->rank : 0; }

int tn_group_size(const tn_group *group) { return group ? group->size : 1; }

static const tn_group *group_of(const tn_job *job) {
    return tn_group_join(job->scope, tn_job_string(job, "transport"));
}

/* A contiguous copy on the host, for the transport to write. */
static tn_tensor *stage(tn_scope *s, tn_tensor *x, tn_dtype dtype) {
    if (!tensor_check_real(s, x, NULL) || device_refuse_replay(s, "a collective") != TN_OK)
        return NULL;
    tn_tensor *staged = tn_empty_host(s, dtype, tn_shape(x));
    if (staged) tn_to_host(s, x, staged->operand.data, dtype_bytes(dtype, tn_numel(x)), dtype);
    return scope_ok(s) ? staged : NULL;
}

static tn_status unstage(tn_scope *s, tn_tensor *staged, tn_tensor *x, tn_tensor **outputs) {
    if (scope_ok(s))
        outputs[0] = tensor_move(s, tn_to(s, staged, tn_dtype_of(x), NULL), tensor_device(x));
    return s->status;
}

enum { MEAN }; /* the others follow as in tn_reduction */
static const char *const reductions[] = {"mean", "sum", "max", "min", NULL};

static tn_status reduce_types(tn_job *job) {
    if (rule_choice(job, "reduction", reductions) == MEAN &&
        !tn_dtype_in(job->dtype, TN_DTYPES_FLOAT))
        tn_fail(job->scope, TN_ERROR_DTYPE, "a mean needs floats, not %s",
                tn_dtype_name(job->dtype));
    return job->scope->status;
}

static tn_status all_reduce(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                            tn_tensor **outputs) {
    int reduction = rule_choice(job, "reduction", reductions);
    tn_dtype wide = job->dtype == TN_F64                       ? TN_F64
                    : tn_dtype_in(job->dtype, TN_DTYPES_FLOAT) ? TN_F32
                                                               : TN_I64;
    const tn_group *group = group_of(job);
    tn_tensor *staged = stage(s, inputs[0], wide);
    if (!staged) return s->status;
    os_mutex_lock(&turn);
    end_turn(s, group,
             group->table.all_reduce(s, staged->operand.data, tn_numel(staged), wide,
                                     reduction == MEAN ? TN_REDUCE_SUM : (tn_reduction)reduction));
    if (reduction == MEAN) tn_div_(s, staged, tn_int(s, group->size));
    return unstage(s, staged, inputs[0], outputs);
}

static tn_status broadcast(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    const tn_group *group = group_of(job);
    int64_t root = tn_job_int(job, "root");
    if (group && (root < 0 || root >= group->size))
        tn_fail(s, TN_ERROR_INDEX, "the root %lld is not one of the %d ranks", (long long)root,
                group->size);
    tn_tensor *staged = stage(s, inputs[0], job->dtype);
    if (!staged) return s->status;
    os_mutex_lock(&turn);
    end_turn(s, group,
             group->table.broadcast(s, staged->operand.data,
                                    dtype_bytes(job->dtype, tn_numel(staged)), (int)root));
    return unstage(s, staged, inputs[0], outputs);
}

static tn_status gather_shapes(tn_job *job) {
    const tn_group *group = group_of(job);
    if (group && job->inputs[0]->shape.rank == TN_MAX_RANK)
        return tn_fail(job->scope, TN_ERROR_SHAPE, "the result would have over %d dimensions",
                       TN_MAX_RANK);
    if (group && job->inputs[0]->shape.rank >= 0)
        job->outputs[0]->shape = dims_joined(TN_DIMS(group->size), job->inputs[0]->shape);
    return job->scope->status;
}

static tn_status all_gather(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                            tn_tensor **outputs) {
    const tn_group *group = group_of(job);
    tn_tensor *staged = stage(s, inputs[0], job->dtype);
    tn_tensor *all = tn_empty_host(s, job->dtype, job->outputs[0]->shape);
    if (!all) return s->status;
    os_mutex_lock(&turn);
    end_turn(s, group,
             group->table.all_gather(s, staged->operand.data, all->operand.data,
                                     dtype_bytes(job->dtype, tn_numel(staged))));
    return unstage(s, all, inputs[0], outputs);
}

#define COLLECTIVE .inputs = "input", .flags = TN_OP_EVALUATED | TN_OP_IMPURE | TN_OP_STOPS_GRADIENT
#define TRANSPORT STRING_ATTR("transport", "")

const tn_op_def *const collective_ops[] = {
    OPERATOR(.name = "all_reduce", COLLECTIVE,
             ATTRIBUTES(TRANSPORT, STRING_ATTR("reduction", "sum")),
             .summary = "The elementwise sum, mean, max or min of every rank's input.",
             .dtypes = TN_DTYPES_COMPUTE & ~TN_DTYPE_BIT(TN_U64), .types = reduce_types,
             .shapes = rule_same_shape, .decompose = all_reduce),
    OPERATOR(.name = "broadcast", COLLECTIVE, ATTRIBUTES(TRANSPORT, INT_ATTR("root", 0)),
             .summary = "The input of the rank root.", .shapes = rule_same_shape,
             .decompose = broadcast),
    OPERATOR(.name = "all_gather", COLLECTIVE, ATTRIBUTES(TRANSPORT),
             .summary = "Every rank's input, stacked along a new dimension 0.",
             .shapes = gather_shapes, .decompose = all_gather),
    NULL};

static tn_tensor *together(tn_scope *s, const char *op, const tn_group *group, tn_tensor *x,
                           const tn_attr *other) {
    if (!scope_needs(s, group, op, "the group")) return NULL;
    tn_attr attrs[2] = {tn_attr_string("transport", group->table.name)};
    if (other) attrs[1] = *other;
    return tn_apply(s, op, &x, 1, attrs, other ? 2 : 1);
}

tn_tensor *tn_all_reduce(tn_scope *s, const tn_group *group, tn_tensor *x, const char *reduction) {
    tn_attr attr = tn_attr_string("reduction", reduction ? reduction : "sum");
    return together(s, "all_reduce", group, x, &attr);
}

tn_tensor *tn_broadcast(tn_scope *s, const tn_group *group, tn_tensor *x, int root) {
    tn_attr attr = tn_attr_int("root", root);
    return together(s, "broadcast", group, x, &attr);
}

tn_tensor *tn_all_gather(tn_scope *s, const tn_group *group, tn_tensor *x) {
    return together(s, "all_gather", group, x, NULL);
}
