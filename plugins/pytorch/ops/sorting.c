/* Sorting, selecting by rank, and the other statistics. */
#include "plugins/pytorch/ops/ops.h"

/* Every sort is stable. The row's variant says whether it gives the indices alone. */
static tn_tensor *sort(aten_call *c) {
    tn_tensor *indices = NULL;
    tn_tensor *values =
        tn_sort(c->s, c->x, arg_axis(c, "dim"), arg_flag(c, "descending"), &indices);
    return c->op->variant ? indices : aten_results(c, INPUTS(values, indices));
}

static tn_tensor *topk(aten_call *c) {
    tn_tensor *results[2];
    tn_call(c->s, tn_op_find("topk"), INPUTS(c->x, arg_size(c, "k", 0)),
            ATTRS(tn_attr_int("dim", arg_axis(c, "dim")),
                  tn_attr_int("largest", arg_flag(c, "largest")),
                  tn_attr_int("sorted", arg_flag(c, "sorted"))),
            results, 2);
    return aten_results(c, results, 2);
}

static tn_tensor *unique(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *x = has_arg(c, "dim") ? c->x : tn_flatten(s, c->x, 0, -1), *parts[4];
    tn_call(s, tn_op_find("unique"), &x, 1, ATTRS(tn_attr_int("dim", arg_axis(c, "dim"))), parts,
            4);
    tn_tensor *inverse = has_arg(c, "dim") ? parts[2] : reshape_as(s, parts[2], c->x);
    c->promises = NULL; /* what was not asked for is empty in PyTorch */
    return aten_results(c, (tn_tensor *[]){parts[0], inverse, parts[3]}, c->op->variant);
}

enum { MEDIAN, NANMEDIAN, MODE, KTHVALUE, CUMMAX, CUMMIN };

static tn_tensor *with_indices(aten_call *c) {
    tn_scope *s = c->s;
    int dim = arg_axis(c, "dim");
    bool keepdim = arg_flag(c, "keepdim");
    tn_tensor *values, *indices = NULL;
    switch (c->op->variant) {
    case MEDIAN: values = tn_median_dim(s, c->x, dim, keepdim, &indices); break;
    case NANMEDIAN: values = tn_nanmedian_dim(s, c->x, dim, keepdim, &indices); break;
    case MODE: values = tn_mode(s, c->x, dim, keepdim, &indices); break;
    case KTHVALUE: values = tn_kthvalue(s, c->x, arg_int(c, "k"), dim, keepdim, &indices); break;
    case CUMMAX: values = tn_cummax(s, c->x, dim, &indices); break;
    default: values = tn_cummin(s, c->x, dim, &indices);
    }
    return aten_results(c, INPUTS(values, indices));
}

/* The row's variant says whether it skips NaN. */
static tn_tensor *quantile(aten_call *c) {
    return (c->op->variant ? tn_nanquantile
                           : tn_quantile)(c->s, c->x, arg_tensor(c, "q"), arg_dims(c, "dim"),
                                          arg_flag(c, "keepdim"), arg_text(c, "interpolation"));
}

static tn_tensor *searchsorted(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *sequence = arg_tensor(c, "sorted_sequence");
    if (has_arg(c, "sorter")) sequence = tn_gather(s, sequence, -1, arg_tensor(c, "sorter"));
    bool right = has_arg(c, "side") ? choice_among(s, "side", arg_text(c, "side"), "left right")
                                    : arg_flag(c, "right");
    return tn_searchsorted(s, sequence, arg_tensor(c, "self"), arg_flag(c, "out_int32"), right);
}

static tn_tensor *histc(aten_call *c) {
    return tn_histc(c->s, c->x, arg_int(c, "bins"), arg_real(c, "min"), arg_real(c, "max"));
}

static tn_tensor *bincount(aten_call *c) {
    c->promises = NULL; /* export says i64 also where there are weights */
    return tn_bincount(c->s, c->x, arg_tensor(c, "weights"), arg_int(c, "minlength"));
}

static tn_tensor *diff(aten_call *c) {
    return tn_diff(c->s, c->x, arg_int(c, "n"), arg_axis(c, "dim"), arg_tensor(c, "prepend"),
                   arg_tensor(c, "append"));
}

static tn_tensor *cov(aten_call *c) {
    return tn_cov(c->s, c->x, arg_int(c, "correction"), arg_tensor(c, "fweights"),
                  arg_tensor(c, "aweights"));
}

static tn_tensor *nms(aten_call *c) {
    return tn_nms(c->s, c->x, arg_tensor(c, "scores"), arg_real(c, "iou_threshold"));
}

#define ORDER " dim:i=-1 descending:b=0 stable:_"
#define QUANTILE "self q:x dim:i? keepdim:b=0 interpolation:s=linear"
#define UNIQUE " sorted:_ return_inverse:_ return_counts:_"

const aten_op aten_sorting_ops[] = {
    OP("sort", "self" ORDER, sort, ATEN_ANY_RANK),
    OP("argsort", "self" ORDER, sort, ATEN_ANY_RANK, .variant = true),
    OP("topk", "self k:i dim:i=-1 largest:b=1 sorted:b=1", topk, ATEN_ANY_RANK),
    OP("_unique", "self" UNIQUE, unique, .variant = 2),
    OP("_unique2", "self" UNIQUE, unique, .variant = 3),
    OP("unique_dim", "self dim:i" UNIQUE, unique, .variant = 3),
    OP("median", "self", aten_unary, .unary = tn_median),
    OP("nanmedian", "self", aten_unary, .unary = tn_nanmedian),
    OP("median", "self dim:i keepdim:b=0", with_indices, .variant = MEDIAN),
    OP("nanmedian", "self dim:i keepdim:b=0", with_indices, .variant = NANMEDIAN),
    OP("mode", "self dim:i=-1 keepdim:b=0", with_indices, .variant = MODE),
    OP("kthvalue", "self k:i dim:i=-1 keepdim:b=0", with_indices, .variant = KTHVALUE),
    OP("cummax", "self dim:i", with_indices, .variant = CUMMAX),
    OP("cummin", "self dim:i", with_indices, .variant = CUMMIN),
    OP("quantile", QUANTILE, quantile),
    OP("nanquantile", QUANTILE, quantile, .variant = true),
    OP("searchsorted", "sorted_sequence self:x out_int32:b=0 right:b=0 side:s? sorter?",
       searchsorted),
    OP("bucketize", "self:x sorted_sequence out_int32:b=0 right:b=0", searchsorted),
    OP("histc", "self bins:i=100 min:n=0 max:n=0", histc),
    OP("bincount", "self weights? minlength:i=0", bincount),
    OP("diff", "self n:i=1 dim:i=-1 prepend? append?", diff),
    OP("cov", "self correction:i=1 fweights? aweights?", cov),
    OP("corrcoef", "self", aten_unary, .unary = tn_corrcoef),
    OP("torchvision::nms", "dets scores iou_threshold:n", nms),
    END_OF_OPS};
