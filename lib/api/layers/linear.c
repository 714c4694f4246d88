/* Linear layers and their kin: convolutions, embeddings, and dropout. */
#include <math.h>

#include "lib/api/layers/module.h"

/* PyTorch's kaiming_uniform_(a=sqrt(5)) comes to a bound of 1 / sqrt(fan_in), as the bias has. */
static void add_weight_and_bias(tn_scope *s, tn_module *m, const tn_dims *shape, int64_t outputs,
                                bool bias) {
    double fan_in = 1;
    for (int i = 1; i < shape->rank; i++) fan_in *= (double)shape->size[i];
    const double bound = fan_in > 0 ? 1 / sqrt(fan_in) : 0;
    module_add_uniform(s, m, "weight", shape, bound);
    if (bias) module_add_uniform(s, m, "bias", &(tn_dims){1, {outputs}}, bound);
}

static tn_tensor *linear(tn_scope *s, tn_module *m, tn_tensor *x) {
    return tn_linear(s, x, module_own(m, "weight"), module_own(m, "bias"));
}

tn_module *tn_linear_new(tn_scope *s, tn_module *parent, const char *name, int64_t in_features,
                         int64_t out_features, bool bias) {
    tn_module *m = module_begin(s, "linear", linear);
    if (!m) return NULL;
    expect_at_least(s, "in_features", in_features, 0);
    expect_at_least(s, "out_features", out_features, 0);
    add_weight_and_bias(s, m, &(tn_dims){2, {out_features, in_features}}, out_features, bias);
    return module_finish(s, m, parent, name);
}

static tn_tensor *convolution(tn_scope *s, tn_module *m, tn_tensor *x) {
    const int rank = m->conv.rank;
    return (rank == 1   ? tn_conv1d
            : rank == 2 ? tn_conv2d
                        : tn_conv3d)(s, x, module_own(m, "weight"), module_own(m, "bias"),
                                     m->conv.stride, m->conv.padding, m->conv.dilation,
                                     m->conv.groups);
}

static tn_tensor *transposed_convolution(tn_scope *s, tn_module *m, tn_tensor *x) {
    const int rank = m->conv.rank;
    return (rank == 1   ? tn_conv_transpose1d
            : rank == 2 ? tn_conv_transpose2d
                        : tn_conv_transpose3d)(
        s, x, module_own(m, "weight"), module_own(m, "bias"), m->conv.stride, m->conv.padding,
        m->conv.output_padding, m->conv.groups, m->conv.dilation);
}

/* A list of one value for each of `rank` dimensions, one for all, or none. */
static const tn_dims *checked_list(tn_scope *s, const char *what, const tn_dims *list, int rank,
                                   int64_t least) {
    if (list->rank != 0 && list->rank != 1 && list->rank != rank)
        tn_fail(s, TN_ERROR_ARGUMENT, "%s has %d values for %d dimensions", what, list->rank, rank);
    for (int i = 0; i < list->rank && scope_ok(s); i++)
        expect_at_least(s, what, list->size[i], least);
    return list;
}

typedef struct conv_arguments {
    const char *kind;
    int rank;
    int64_t in, out, groups;
    const tn_dims *kernel, *stride, *padding, *dilation;
    const tn_dims *output_padding; /* NULL unless it is transposed */
    bool bias;
} conv_arguments;

static tn_module *conv_new(tn_scope *s, tn_module *parent, const char *name,
                           const conv_arguments *a) {
    const bool is_transposed = a->output_padding != NULL;
    tn_module *m = module_begin(s, a->kind, is_transposed ? transposed_convolution : convolution);
    if (!m) return NULL;
    m->conv.rank = a->rank;
    m->conv.groups = a->groups;
    m->conv.stride = *checked_list(s, "stride", a->stride, a->rank, 1);
    m->conv.padding = *checked_list(s, "padding", a->padding, a->rank, 0);
    m->conv.dilation = *checked_list(s, "dilation", a->dilation, a->rank, 1);
    if (is_transposed)
        m->conv.output_padding = *checked_list(s, "output_padding", a->output_padding, a->rank, 0);
    expect_divisible(s, "in_channels", a->in, "groups", a->groups);
    expect_divisible(s, "out_channels", a->out, "groups", a->groups);
    if (checked_list(s, "kernel_size", a->kernel, a->rank, 1)->rank == 0)
        tn_fail(s, TN_ERROR_ARGUMENT, "kernel_size has no default");
    if (scope_ok(s)) {
        tn_dims shape = {2 + a->rank, {0}};
        shape.size[0] = is_transposed ? a->in : a->out;
        shape.size[1] = (is_transposed ? a->out : a->in) / a->groups;
        for (int i = 0; i < a->rank; i++) shape.size[2 + i] = a->kernel->size[i % a->kernel->rank];
        add_weight_and_bias(s, m, &shape, a->out, a->bias);
    }
    return module_finish(s, m, parent, name);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a `*` here declares a pointer */
#define CONSTRUCTORS(rank)                                                                         \
    tn_module *tn_conv##rank##d_new(tn_scope *s, tn_module *parent, const char *name, int64_t in,  \
                                    int64_t out, tn_dims kernel, tn_dims stride, tn_dims padding,  \
                                    tn_dims dilation, int64_t groups, bool bias) {                 \
        return conv_new(s, parent, name,                                                           \
                        &(conv_arguments){"conv" #rank "d", rank, in, out, groups, &kernel,        \
                                          &stride, &padding, &dilation, NULL, bias});              \
    }                                                                                              \
    tn_module *tn_conv_transpose##rank##d_new(                                                     \
        tn_scope *s, tn_module *parent, const char *name, int64_t in, int64_t out, tn_dims kernel, \
        tn_dims stride, tn_dims padding, tn_dims output_padding, int64_t groups, bool bias,        \
        tn_dims dilation) {                                                                        \
        return conv_new(s, parent, name,                                                           \
                        &(conv_arguments){"conv_transpose" #rank "d", rank, in, out, groups,       \
                                          &kernel, &stride, &padding, &dilation, &output_padding,  \
                                          bias});                                                  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
CONSTRUCTORS(1)
CONSTRUCTORS(2)
CONSTRUCTORS(3)

static tn_tensor *embedding(tn_scope *s, tn_module *m, tn_tensor *indices) {
    tn_tensor *weight = module_own(m, "weight"), *rows = tn_embedding(s, indices, weight);
    if (m->padding_idx == TN_NO_PADDING_IDX || !tn_requires_grad(rows)) return rows;
    tn_tensor *is_padding = tn_eq(s, tn_to(s, indices, TN_I64, NULL), tn_int(s, m->padding_idx));
    return tn_where(s, beside(s, tn_unsqueeze(s, is_padding, -1), rows), tn_detach(s, rows), rows);
}

tn_module *tn_embedding_new(tn_scope *s, tn_module *parent, const char *name,
                            int64_t num_embeddings, int64_t embedding_dim, int64_t padding_idx) {
    tn_module *m = module_begin(s, "embedding", embedding);
    if (!m) return NULL;
    expect_at_least(s, "num_embeddings", num_embeddings, 0);
    expect_at_least(s, "embedding_dim", embedding_dim, 0);
    const uint64_t mark = tn_mark(s);
    tn_tensor *weight = tn_randn(s, TN_F32, TN_DIMS(num_embeddings, embedding_dim));
    m->padding_idx = padding_idx;
    if (weight && padding_idx != TN_NO_PADDING_IDX) {
        tn_zero_(s, tn_select(s, weight, 0, padding_idx));
        tn_fail_context(s, "padding_idx");
        if (padding_idx < 0) m->padding_idx += num_embeddings;
    }
    module_add(s, m, "weight", tn_drop_since(s, mark, weight));
    return module_finish(s, m, parent, name);
}

static tn_tensor *dropout(tn_scope *s, tn_module *m, tn_tensor *x) {
    return tn_dropout(s, x, m->drop_probability, tn_module_is_training(s, m));
}

tn_module *tn_dropout_new(tn_scope *s, tn_module *parent, const char *name, double p) {
    tn_module *m = module_begin(s, "dropout", dropout);
    if (!m) return NULL;
    expect_probability(s, "p", p);
    m->drop_probability = p;
    return module_finish(s, m, parent, name);
}
