/* Padding, and cutting by negative pads. */
#include "lib/ops/elementwise/formula.h"

#include <inttypes.h>
#include <string.h>

enum { CONSTANT, REFLECT, REPLICATE, CIRCULAR };
static const char *const modes[] = {"constant", "reflect", "replicate", "circular", NULL};

static int64_t cut_by(int64_t pad) { return pad < 0 ? -pad : 0; }

static tn_status pad_types(tn_job *job) {
    if (tn_operand_present(job->inputs[2])) tn_job_cast(job, 2, job->dtype);
    return rule_choice(job, "mode", modes) < 0 ? tn_scope_status(job->scope) : TN_OK;
}

static int64_t padded_size(const tn_job *job, int dim, int64_t before, int64_t after) {
    int64_t size = job->inputs[0]->shape.size[dim], padded;
    if (size == TN_UNKNOWN) return TN_UNKNOWN;
    int mode = rule_choice(job, "mode", modes);
    const char *problem = NULL;
    if (__builtin_add_overflow(size, before, &padded) ||
        __builtin_add_overflow(padded, after, &padded))
        problem = "the result is too large";
    else if (before < -size || after < -size || cut_by(before) > size - cut_by(after))
        problem = "that cuts more than there is";
    else if (mode != CONSTANT && padded > 0 &&
             (size == 0 || (mode == CIRCULAR && cut_by(before) + cut_by(after) == size)))
        problem = "there are no elements to pad with";
    if (!problem) return padded;
    tn_fail(job->scope, TN_ERROR_SHAPE,
            "cannot pad dimension %d of %s by %" PRId64 " and %" PRId64 ": %s", dim,
            tn_dims_text(&job->inputs[0]->shape).text, before, after, problem);
    return TN_UNKNOWN;
}

static tn_status pad_shapes(tn_job *job) {
    const tn_operand *pads = job->inputs[1], *value = job->inputs[2];
    int rank = job->inputs[0]->shape.rank;
    if (tn_operand_present(value) && rule_sizes_differ(tn_dims_product(&value->shape), 1))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "the value must be one element, not %s",
                       tn_dims_text(&value->shape).text);
    if (rule_sizes_differ(tn_dims_product(&pads->shape), 2 * rank))
        return tn_fail(job->scope, TN_ERROR_SHAPE, "%s needs %d pads, not %" PRId64,
                       tn_dims_text(&job->inputs[0]->shape).text, 2 * rank,
                       tn_dims_product(&pads->shape));

    /* Few pads may be partly known. More than a tn_dims holds are known all together or not. */
    tn_dims few = {0};
    uint32_t known = pads->data ? UINT32_MAX : 0;
    const int64_t *values = pads->data;
    if (2 * rank <= TN_MAX_RANK) {
        if (tn_job_host_ints(job, 1, &few, &known) != TN_OK) return tn_scope_status(job->scope);
        values = few.size;
    }
    job->outputs[0]->shape.rank = rank;
    for (int d = 0; d < rank; d++) {
        bool settled = (known >> d & 1) && (known >> (rank + d) & 1);
        job->outputs[0]->shape.size[d] =
            settled ? padded_size(job, d, values[d], values[rank + d]) : TN_UNKNOWN;
    }
    return tn_scope_status(job->scope);
}

static tn_tensor *pad_with_value(tn_scope *s, tn_tensor *x, int dim, int64_t before, int64_t after,
                                 tn_tensor *value) {
    tn_dims shape = tn_shape(x);
    tn_tensor *parts[3];
    int count = 0;
    x = tn_slice(s, x, dim, cut_by(before), shape.size[dim] - cut_by(after), 1);
    shape.size[dim] = before;
    if (before > 0) parts[count++] = tn_expand(s, value, shape);
    parts[count++] = x;
    shape.size[dim] = after;
    if (after > 0) parts[count++] = tn_expand(s, value, shape);
    return tn_cat(s, parts, count, dim);
}

static int64_t modulo(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }

static tn_tensor *pad_with_elements(tn_scope *s, tn_tensor *x, int dim, int64_t before,
                                    int64_t after, int mode) {
    int64_t size = tn_size(x, dim), padded = size + before + after;
    int64_t first = cut_by(before), kept = size - first - cut_by(after);
    int64_t *sources = x ? tn_scope_alloc(s, (size_t)padded + 1, sizeof *sources) : NULL;
    for (int64_t i = 0; sources && i < padded; i++) {
        int64_t from = i - before;
        if (mode == CIRCULAR) from = first + modulo(from - first, kept);
        if (mode == REFLECT && size > 1)
            from = size - 1 - imaxabs(modulo(from, 2 * size - 2) - size + 1);
        sources[i] = from < 0 ? 0 : from < size ? from : size - 1;
    }
    return tn_index_select(s, x, dim, tn_from_data(s, sources, TN_I64, TN_DIMS(padded)));
}

static tn_status decompose_pad(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                               tn_tensor **outputs) {
    const int64_t *pads = job->inputs[1]->data;
    int mode = rule_choice(job, "mode", modes), rank = tn_ndim(inputs[0]);
    tn_tensor *x = inputs[0], *value = TN_NONE;
    if (mode == CONSTANT)
        value = tn_operand_present(job->inputs[2])
                    ? beside(s, tn_reshape(s, inputs[2], TN_DIMS()), x)
                    : tn_scalar(s, 0, job->dtype);
    for (int d = 0; d < rank; d++) {
        int64_t before = pads[d], after = pads[rank + d];
        if (before == 0 && after == 0) continue;
        x = mode == CONSTANT ? pad_with_value(s, x, d, before, after, value)
                             : pad_with_elements(s, x, d, before, after, mode);
    }
    return compose_finish(s, job, x, outputs);
}

const tn_op_def *const pad_ops[] = {
    OPERATOR(.name = "pad",
             .summary = "The input with pads[d] elements before and pads[rank + d] after each "
                        "dimension d; negative pads cut. mode fills with value (\"constant\", by "
                        "default 0), a mirror image (\"reflect\"), the edge (\"replicate\") or the "
                        "other end of what is left after cutting (\"circular\").",
             .inputs = "input pads# value?", .flags = TN_OP_PREFER_DECOMPOSITION,
             ATTRIBUTES(STRING_ATTR("mode", "constant")), .types = pad_types, .shapes = pad_shapes,
             .decompose = decompose_pad,
             .cases =
                 "[N] {2,3}; [2,3,N] {0,1,1,0,2,1} (1); [4,5] {-1,2,1,-2} []; [2,3] {0,0,0,0}; "
                 "[0,2] {1,0,1,0} (1); [3,N] {2,1,1,7} mode=reflect; [4,5] {-1,2,3,-2} "
                 "mode=reflect; [2,N] {1,3,0,2} mode=replicate; [3,N] {4,1,1,2} mode=circular; "
                 "[5,2] {-1,0,2,0} mode=circular"),
    NULL,
};

static tn_tensor *name_after_mode(tn_scope *s, tn_tensor *y, const char *mode, int dims) {
    bool reflects = strcmp(mode, modes[REFLECT]) == 0;
    if (reflects || strcmp(mode, modes[REPLICATE]) == 0)
        return with_formatted_name(s, y, "%sPad%dDBackward0",
                                   reflects ? "Reflection" : "Replication", dims);
    return with_gradient_name(
        s, y, strcmp(mode, modes[CIRCULAR]) == 0 ? "CopySlices" : "ConstantPadNdBackward0");
}

tn_tensor *tn_pad(tn_scope *s, tn_tensor *x, tn_dims pads, const char *mode, double value) {
    if (!check_tensor(s, "pad", x) || !check_dims(s, "pad", &pads)) return NULL;
    int rank = tn_ndim(x);
    if (pads.rank % 2 != 0 || pads.rank > 2 * rank) {
        tn_fail(s, TN_ERROR_ARGUMENT, "pad: needs a pair for each of up to %d dimensions, not %s",
                rank, tn_dims_text(&pads).text);
        return NULL;
    }
    if (!mode) mode = modes[CONSTANT];
    if (value != 0 && strcmp(mode, modes[CONSTANT]) != 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "pad: mode \"%s\" takes no value", mode);
    int64_t each[2 * TN_MAX_RANK] = {0};
    for (int i = 0; i < pads.rank; i++) each[i % 2 * rank + rank - 1 - i / 2] = pads.size[i];
    uint64_t mark = tn_mark(s);
    tn_tensor *filling = beside(s, checked_scalar(s, "pad", value, tn_dtype_of(x)), x);
    tn_tensor *y = tn_apply(s, "pad", INPUTS(x, tn_ints(s, each, 2 * rank), filling),
                            ATTRS(tn_attr_string("mode", mode)));
    return tn_drop_since(s, mark, name_after_mode(s, y, mode, pads.rank / 2));
}
