/* Sequences of tensors, and optionals. They only pass handles about, so they have no kernels. An
 * optional is its content, or TN_NONE when it is empty. */
#include "lib/ops/rules.h"

#include <inttypes.h>

#define ANY_DTYPE (TN_DTYPES_COMPUTE | TN_DTYPES_STORAGE)

static bool is_sequence(const tn_operand *operand) { return operand->flags & TN_OPERAND_SEQUENCE; }

static tn_status expect_sequence(const tn_job *job) {
    if (is_sequence(job->inputs[0])) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_ARGUMENT, "expected a sequence, not a tensor");
}

static tn_status expect_item(const tn_job *job, int input) {
    const tn_operand *item = job->inputs[input];
    if (is_sequence(item) || !tn_operand_present(item))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "input %d must be a tensor", input);
    if (item->dtype == job->dtype) return TN_OK;
    return tn_fail(job->scope, TN_ERROR_DTYPE, "a sequence of %s cannot hold %s",
                   tn_dtype_name(job->dtype), tn_dtype_name(item->dtype));
}

static tn_status give_sequence(tn_job *job) {
    job->outputs[0]->dtype = job->dtype;
    job->outputs[0]->flags |= TN_OPERAND_SEQUENCE;
    return tn_scope_status(job->scope);
}

static tn_status construct_types(tn_job *job) {
    if (job->input_count == 0 || tn_job_int(job, "dtype"))
        job->dtype = (tn_dtype)tn_job_int(job, "dtype");
    for (int i = 0; i < job->input_count; i++) expect_item(job, i);
    return give_sequence(job);
}

static tn_status insert_types(tn_job *job) {
    expect_sequence(job);
    expect_item(job, 1);
    return give_sequence(job);
}

static tn_status erase_types(tn_job *job) {
    expect_sequence(job);
    return give_sequence(job);
}

static tn_status split_types(tn_job *job) {
    expect_item(job, 0);
    return give_sequence(job);
}

static tn_status read_types(tn_job *job) { return expect_sequence(job); }

static tn_status length_types(tn_job *job) {
    job->outputs[0]->dtype = TN_I64;
    return expect_sequence(job);
}

static tn_status scalar_shape(tn_job *job) {
    job->outputs[0]->shape.rank = 0;
    return TN_OK;
}

static tn_status item_shape(tn_job *job) {
    int64_t rank = tn_job_int(job, "rank");
    if (rank < TN_UNKNOWN || rank > TN_MAX_RANK)
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "there is no rank %" PRId64, rank);
    job->outputs[0]->shape.rank = (int32_t)rank;
    for (int dim = 0; dim < rank; dim++) job->outputs[0]->shape.size[dim] = TN_UNKNOWN;
    return TN_OK;
}

/* The items, with room for one more. */
static tn_tensor **items_of(tn_scope *s, tn_tensor *sequence) {
    int64_t length = tn_sequence_length(sequence);
    tn_tensor **items = tn_scope_alloc(s, (size_t)length + 1, sizeof *items);
    for (int64_t i = 0; items && i < length; i++) items[i] = tn_sequence_item(s, sequence, i);
    return tn_scope_status(s) == TN_OK ? items : NULL;
}

/* A position in [0, last], which a negative one counts back from `length`. It is `last` if absent,
 * and -1 after a failure. */
static int64_t read_position(tn_scope *s, tn_tensor *input, int64_t length, int64_t last) {
    int64_t given = last;
    if (input != TN_NONE && tn_numel(input) != 1)
        tn_fail(s, TN_ERROR_SHAPE, "the position must be one number");
    if (input != TN_NONE && tn_to_host(s, input, &given, sizeof given, TN_I64) != TN_OK) return -1;
    int64_t position = given < 0 ? given + length : given;
    if (position >= 0 && position <= last) return position;
    tn_fail(s, TN_ERROR_INDEX, "position %" PRId64 " is out of range for a sequence of %" PRId64,
            given, length);
    return -1;
}

static tn_status construct(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    outputs[0] = tn_sequence(s, job->dtype, inputs, job->input_count);
    return tn_scope_status(s);
}

static tn_status insert(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                        tn_tensor **outputs) {
    int64_t length = tn_sequence_length(inputs[0]);
    int64_t position = read_position(s, inputs[2], length, length);
    tn_tensor **items = items_of(s, inputs[0]);
    if (!items) return tn_scope_status(s);
    for (int64_t i = length; i > position; i--) items[i] = items[i - 1];
    items[position] = inputs[1];
    outputs[0] = tn_sequence(s, job->dtype, items, length + 1);
    return tn_scope_status(s);
}

static tn_status erase(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                       tn_tensor **outputs) {
    int64_t length = tn_sequence_length(inputs[0]);
    int64_t position = read_position(s, inputs[1], length, length - 1);
    tn_tensor **items = items_of(s, inputs[0]);
    if (!items) return tn_scope_status(s);
    for (int64_t i = position; i < length; i++) items[i] = items[i + 1];
    outputs[0] = tn_sequence(s, job->dtype, items, length - 1);
    return tn_scope_status(s);
}

static tn_status item_at(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                         tn_tensor **outputs) {
    int64_t length = tn_sequence_length(inputs[0]), rank = tn_job_int(job, "rank");
    outputs[0] = tn_sequence_item(s, inputs[0], read_position(s, inputs[1], length, length - 1));
    if (outputs[0] && rank != TN_UNKNOWN && rank != tn_ndim(outputs[0]))
        tn_fail(s, TN_ERROR_SHAPE, "the item has %d dimensions, not %" PRId64, tn_ndim(outputs[0]),
                rank);
    return tn_scope_status(s);
}

static tn_status host_scalar(tn_scope *s, tn_dtype dtype, int64_t value, tn_tensor **outputs) {
    outputs[0] = tn_empty_host(s, dtype, TN_DIMS());
    if (outputs[0]) tn_convert(tn_data_ptr(outputs[0]), dtype, &value, TN_I64, 1);
    return tn_scope_status(s);
}

static tn_status length_of(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    return host_scalar(s, job->outputs[0]->dtype, tn_sequence_length(inputs[0]), outputs);
}

static int read_dim(tn_scope *s, const tn_job *job) {
    int64_t dim = tn_job_int(job, "dim");
    if (dim >= -TN_MAX_RANK && dim < TN_MAX_RANK) return (int)dim;
    return tn_wrap_dim(s, dim, TN_MAX_RANK);
}

static tn_status join(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                      tn_tensor **outputs) {
    int64_t length = tn_sequence_length(inputs[0]);
    if (length == 0 || length > INT32_MAX)
        return tn_fail(s, TN_ERROR_SHAPE, "cannot join a sequence of %" PRId64 " tensors", length);
    int dim = read_dim(s, job);
    tn_tensor **items = items_of(s, inputs[0]);
    if (!items) return tn_scope_status(s);
    outputs[0] = (tn_job_int(job, "stack") ? tn_stack : tn_cat)(s, items, (int)length, dim);
    return tn_scope_status(s);
}

static tn_list cut_up(tn_scope *s, const tn_job *job, tn_tensor *x, tn_tensor *sizes) {
    int dim = read_dim(s, job);
    if (sizes == TN_NONE)
        return tn_job_int(job, "keepdim") ? tn_split(s, x, 1, dim) : tn_unbind(s, x, dim);
    const int64_t *values = tn_data_ptr(sizes);
    if (tn_ndim(sizes) == 0) return tn_split(s, x, *values, dim);
    if (tn_numel(sizes) > INT32_MAX) tn_fail(s, TN_ERROR_SHAPE, "there are too many sizes");
    return tn_split_with_sizes(s, x, values, (int)tn_numel(sizes), dim);
}

static tn_status split(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                       tn_tensor **outputs) {
    tn_list pieces = cut_up(s, job, inputs[0], inputs[1]);
    outputs[0] = tn_sequence(s, job->dtype, pieces.items, pieces.count);
    return tn_scope_status(s);
}

/* An absent input has no dtype, but the operator must compute in one. */
static tn_status is_set_types(tn_job *job) {
    job->dtype = job->outputs[0]->dtype = TN_BOOL;
    return TN_OK;
}

static tn_status value_types(tn_job *job) {
    if (!tn_operand_present(job->inputs[0]))
        return tn_fail(job->scope, TN_ERROR_ARGUMENT, "the optional is empty");
    job->outputs[0]->flags |= job->inputs[0]->flags & TN_OPERAND_SEQUENCE;
    return TN_OK;
}

static tn_status optional_types(tn_job *job) {
    job->outputs[0]->flags |= TN_OPERAND_OPTIONAL;
    if (tn_operand_present(job->inputs[0])) return value_types(job);
    job->dtype = job->outputs[0]->dtype = (tn_dtype)tn_job_int(job, "dtype");
    return tn_job_int(job, "sequence") ? give_sequence(job) : TN_OK;
}

static tn_status content_shape(tn_job *job) {
    const tn_operand *content = job->inputs[0];
    if (tn_operand_present(content) && !is_sequence(content))
        job->outputs[0]->shape = content->shape;
    return TN_OK;
}

static tn_status pass_on(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                         tn_tensor **outputs) {
    (void)job;
    outputs[0] = inputs[0];
    return tn_scope_status(s);
}

static tn_status is_set(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                        tn_tensor **outputs) {
    return host_scalar(s, job->outputs[0]->dtype, inputs[0] != TN_NONE, outputs);
}

#define EVALUATED(...) OPERATOR(.flags = TN_OP_EVALUATED, .dtypes = ANY_DTYPE, __VA_ARGS__)

const tn_op_def *const sequence_ops[] = {
    EVALUATED(.name = "sequence",
              .summary = "A sequence of the tensors, which are of one dtype. `dtype` names it "
                         "where there are none.",
              .inputs = "tensors*", ATTRIBUTES(INT_ATTR("dtype", TN_DTYPE_DEFAULT)),
              .types = construct_types, .decompose = construct),
    EVALUATED(.name = "sequence_insert",
              .summary = "A sequence with the tensor before a position, or at the end.",
              .inputs = "sequence tensor position#?", .types = insert_types, .decompose = insert),
    EVALUATED(.name = "sequence_erase",
              .summary = "A sequence without the item at a position, or without the last.",
              .inputs = "sequence position#?", .types = erase_types, .decompose = erase),
    EVALUATED(.name = "sequence_at",
              .summary = "The item at a position, which may count from the end. `rank`, if given, "
                         "promises the item's.",
              .inputs = "sequence position#", ATTRIBUTES(INT_ATTR("rank", TN_UNKNOWN)),
              .types = read_types, .shapes = item_shape, .decompose = item_at),
    EVALUATED(.name = "sequence_length", .summary = "How many items a sequence has, as an i64.",
              .inputs = "sequence", .types = length_types, .shapes = scalar_shape,
              .decompose = length_of),
    EVALUATED(.name = "sequence_cat",
              .summary = "The items joined along dim, which with `stack` is a new one.",
              .inputs = "sequence", ATTRIBUTES(INT_ATTR("dim", 0), INT_ATTR("stack", 0)),
              .types = read_types, .decompose = join),
    EVALUATED(.name = "sequence_split",
              .summary = "A sequence of pieces along dim: of the sizes in a vector, of one size "
                         "given as a scalar, or of size 1, when keepdim=0 drops the dimension.",
              .inputs = "input sizes#?", ATTRIBUTES(INT_ATTR("dim", 0), INT_ATTR("keepdim", 1)),
              .types = split_types, .decompose = split),
    EVALUATED(.name = "optional",
              .summary = "An optional that holds the input; without one, an empty optional of "
                         "`dtype`, which with `sequence` is meant for a sequence.",
              .inputs = "input?",
              ATTRIBUTES(INT_ATTR("dtype", TN_DTYPE_DEFAULT), INT_ATTR("sequence", 0)),
              .types = optional_types, .shapes = content_shape, .decompose = pass_on),
    EVALUATED(.name = "optional_is_set", .summary = "Whether an optional holds something.",
              .inputs = "input?", .types = is_set_types, .shapes = scalar_shape,
              .decompose = is_set),
    EVALUATED(.name = "optional_value", .summary = "What an optional holds. Fails if it is empty.",
              .inputs = "input?", .types = value_types, .shapes = content_shape,
              .decompose = pass_on),
    NULL};
