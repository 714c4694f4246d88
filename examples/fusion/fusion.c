/* A backend for the host that has nothing but two fusions in f32: a convolution with its epilogue,
 * whose weights it packs, and chains of elementwise operators.
 *
 *     cc -shared -fPIC -O2 fusion.c -o fusion.so $(pkg-config --cflags --libs tenon) -lm
 *     tenon conform ./fusion.so
 *     tenon run model.onnx --plugin ./fusion.so --backend fusion --explain */
#include <math.h>
#include <string.h>
#include <tenon/epilogue.h>
#include <tenon/plugin.h>

static bool can_evaluate(const tn_elementwise *f) {
    return f->kind == TN_ELEMENTWISE_ADD || f->kind == TN_ELEMENTWISE_SUB ||
           f->kind == TN_ELEMENTWISE_MUL || f->kind == TN_ELEMENTWISE_RELU ||
           f->kind == TN_ELEMENTWISE_CLAMP || f->kind == TN_ELEMENTWISE_LEAKY_RELU ||
           f->kind == TN_ELEMENTWISE_TANH;
}

static float evaluate(const tn_elementwise *f, float a, float b) {
    switch (f->kind) {
    case TN_ELEMENTWISE_IDENTITY: return a;
    case TN_ELEMENTWISE_ADD: return a + b;
    case TN_ELEMENTWISE_SUB: return a - b;
    case TN_ELEMENTWISE_MUL: return a * b;
    case TN_ELEMENTWISE_LEAKY_RELU: return a > 0 ? a : a * (float)f->p;
    case TN_ELEMENTWISE_TANH: return tanhf(a);
    default: return isnan(a) ? a : fminf(fmaxf(a, (float)f->p), (float)f->q);
    }
}

/* A convolution over two dimensions. */

typedef struct layer {
    tn_epilogue epilogue;
    float *weights; /* [filter][row][column][channel of its group] */
} layer;

/* What `reshape` works out for some shapes. */
typedef struct window {
    int64_t stride[2], dilation[2], pad[2], groups;
} window;

static tn_status pack(tn_job *job) {
    layer *l = job->prepared;
    const tn_operand *weight = job->inputs[TN_LAYER_WEIGHT];
    const int64_t count = tn_dims_product(&weight->shape), depth = weight->shape.size[1];
    const int64_t area = weight->shape.size[2] * weight->shape.size[3];
    const float *from = weight->data;
    if (!(l->weights = tn_alloc(job->scope, (size_t)count, sizeof(float))))
        return tn_scope_status(job->scope);
    for (int64_t i = 0; i < count; i++)
        l->weights[i] =
            from[i / (area * depth) * area * depth + i % depth * area + i / depth % area];
    tn_job_consume(job, TN_LAYER_WEIGHT);
    return TN_OK;
}

/* The scratch holds one window of the input. */
static tn_status plan_window(tn_job *job) {
    const tn_operand *residual = job->inputs[TN_LAYER_RESIDUAL], *pads = job->inputs[TN_LAYER_PADS];
    const tn_dims *filters = &job->inputs[TN_LAYER_WEIGHT]->shape, *out = &job->outputs[0]->shape;
    const tn_dims stride = tn_job_dims(job, "stride"), dilation = tn_job_dims(job, "dilation");
    window *w = job->shaped = tn_alloc(job->scope, 1, sizeof *w);
    if (!w) return tn_scope_status(job->scope);
    w->groups = tn_job_int(job, "groups");
    bool fits = !tn_operand_present(residual) || tn_dims_equal(&residual->shape, out);
    const tn_dims *in = &job->inputs[TN_LAYER_INPUT]->shape;
    for (int d = 0; d < 2; d++) {
        const int64_t *both = tn_operand_present(pads) ? pads->data : (const int64_t[4]){0};
        w->stride[d] = stride.rank ? stride.size[d] : 1;
        w->dilation[d] = dilation.rank ? dilation.size[d] : 1;
        w->pad[d] = both[d];
        /* A residual whose sizes were unknown may turn out to broadcast the result. */
        const int64_t reach = in->size[2 + d] + both[d] + both[2 + d] - 1;
        fits &= out->size[2 + d] ==
                (reach - (filters->size[2 + d] - 1) * w->dilation[d]) / w->stride[d] + 1;
    }
    job->scratch_bytes = (size_t)(tn_dims_product(filters) / filters->size[0]) * sizeof(float);
    return fits && out->size[0] == in->size[0] ? TN_OK : TN_ERROR_UNSUPPORTED;
}

static void gather(const tn_job *job, int64_t image, int64_t group, int64_t row, int64_t column,
                   float *to) {
    const window *w = job->shaped;
    const tn_operand *x = job->inputs[TN_LAYER_INPUT];
    const int64_t *in = x->shape.size, *filter = job->inputs[TN_LAYER_WEIGHT]->shape.size;
    for (int64_t tap = 0; tap < filter[2] * filter[3]; tap++) {
        const int64_t top = row * w->stride[0] + tap / filter[3] * w->dilation[0] - w->pad[0];
        const int64_t left = column * w->stride[1] + tap % filter[3] * w->dilation[1] - w->pad[1];
        const bool is_inside = top >= 0 && top < in[2] && left >= 0 && left < in[3];
        for (int64_t k = 0; k < filter[1]; k++, to++) {
            const int64_t plane = image * in[1] + group * filter[1] + k;
            *to = is_inside ? ((const float *)x->data)[(plane * in[2] + top) * in[3] + left] : 0;
        }
    }
}

static float finish(const tn_job *job, float sum, int64_t channel, int64_t at) {
    const tn_epilogue *e = &((const layer *)job->prepared)->epilogue;
    const float *bias = job->inputs[TN_LAYER_BIAS]->data;
    const float *residual = job->inputs[TN_LAYER_RESIDUAL]->data;
    if (bias) sum += bias[channel];
    if (e->scale) sum *= e->scale[channel];
    if (e->shift) sum += e->shift[channel];
    if (e->residual == TN_RESIDUAL_FIRST) sum += residual[at];
    sum = evaluate(&e->activation, sum, 0);
    return e->residual == TN_RESIDUAL_LAST ? sum + residual[at] : sum;
}

static tn_status convolve(tn_job *job) {
    const layer *l = job->prepared;
    const int64_t *out = job->outputs[0]->shape.size, pixels = out[2] * out[3];
    const int64_t groups = ((const window *)job->shaped)->groups, each = out[1] / groups;
    const int64_t depth = (int64_t)(job->scratch_bytes / sizeof(float));
    float *patch = job->scratch->data, *y = job->outputs[0]->data;
    for (int64_t i = 0; i < out[0] * groups * pixels; i++) {
        const int64_t pixel = i % pixels, group = i / pixels % groups, image = i / pixels / groups;
        gather(job, image, group, pixel / out[3], pixel % out[3], patch);
        for (int64_t channel = group * each; channel < (group + 1) * each; channel++) {
            const int64_t at = (image * out[1] + channel) * pixels + pixel;
            float sum = 0;
            for (int64_t k = 0; k < depth; k++) sum += patch[k] * l->weights[channel * depth + k];
            y[at] = finish(job, sum, channel, at);
        }
    }
    return TN_OK;
}

static void release_layer(void *prepared) {
    layer *l = prepared;
    tn_free(l->epilogue.scale);
    tn_free(l->epilogue.shift);
    tn_free(l->weights);
    tn_free(l);
}

static const tn_kernel convolution = {
    .size = sizeof(tn_kernel),
    .op = "fused_convolution",
    .run = convolve,
    .prepare = pack,
    .reshape = plan_window,
    .release_prepared = release_layer,
    .release_shaped = tn_free,
};

static void claim_convolution(tn_scope *s, const tn_matcher *matcher, int index) {
    const tn_node *node = tn_match_node(matcher, index, "convolution");
    if (!node) return;
    const tn_value *weight = tn_graph_value(matcher->graph, node->inputs[1]);
    if (weight->dtype != TN_F32 || weight->shape.rank != 4 || tn_numel(weight->constant) == 0 ||
        !tn_node_has_only(node, "stride dilation groups")) {
        tn_offer_decline(matcher->offer, index, "it is not 2-D in f32, with constant weights");
        return;
    }
    const tn_epilogue_rules rules = {sizeof rules, .channel_dim = 1, .takes_affine = true,
                                     .takes_residual = true, .accepts = can_evaluate};
    tn_fusion fusion = {.size = sizeof fusion};
    layer *l = tn_alloc(s, 1, sizeof *l);
    if (!l) return;
    l->epilogue.size = sizeof l->epilogue;
    tn_fusion_start(&fusion, matcher->graph, index);
    tn_match_epilogue(s, matcher, &rules, &fusion, &l->epilogue);
    tn_fusion_claim(&fusion, matcher->offer, &convolution, node, l);
}

/* A chain, on a machine with a register for each of the expression's operands. */

static float execute(const tn_expression *e, float *registers) {
    for (int i = 0; i < e->instruction_count; i++) {
        const tn_instruction *next = &e->instructions[i];
        const float a = registers[next->operands[0]];
        const float b = next->operands[1] == TN_NO_OPERAND ? 0 : registers[next->operands[1]];
        registers[TN_FIRST_RESULT + i] = evaluate(&next->function, a, b);
    }
    return registers[TN_FIRST_RESULT + e->instruction_count - 1];
}

/* A claim's inputs arrive in their own shapes, so broadcasting them is the kernel's work. */
static tn_status run_chain(tn_job *job) {
    const tn_expression *e = job->prepared;
    float registers[TN_EXPRESSION_OPERANDS] = {0};
    for (int i = 0; i < e->constant_count; i++)
        registers[TN_FIRST_CONSTANT + i] = (float)e->constants[i];

    tn_walk walk;
    tn_cursor at;
    tn_walk_broadcast(&walk, job->outputs[0], job->inputs, job->input_count);
    tn_walk_seek(&walk, &at, 0);
    for (int64_t n = 0; n < walk.total; n++, tn_walk_next(&walk, &at)) {
        for (int i = 0; i < job->input_count; i++)
            registers[TN_FIRST_INPUT + i] = ((const float *)job->inputs[i]->data)[at.offset[i + 1]];
        ((float *)job->outputs[0]->data)[at.offset[0]] = execute(e, registers);
    }
    return TN_OK;
}

static const tn_kernel chain = {
    .size = sizeof(tn_kernel),
    .op = "chain",
    .flags = TN_KERNEL_STRIDED,
    .run = run_chain,
    .release_prepared = tn_free,
};

/* All that the matcher needs to know of the machine. These functions keep their operands' dtype. */
static bool can_execute(const tn_expression *e) {
    for (int i = 0; i < e->instruction_count; i++)
        if (!can_evaluate(&e->instructions[i].function) || e->dtypes[TN_FIRST_RESULT + i] != TN_F32)
            return false;
    return true;
}

static void claim_chain(tn_scope *s, const tn_matcher *matcher, int last) {
    const tn_chain_rules rules = {sizeof rules, .accepts = can_execute, .embeds_constants = true};
    tn_fusion fusion = {.size = sizeof fusion};
    tn_expression e = {.size = sizeof e};
    if (!tn_match_chain(matcher, last, &rules, &fusion, &e)) return;
    tn_expression *kept = tn_alloc(s, 1, sizeof *kept);
    if (kept) tn_fusion_claim(&fusion, matcher->offer, &chain, NULL, memcpy(kept, &e, sizeof e));
}

/* Layers first, so that they get their epilogues. A chain is matched from its end. */
static tn_status claim(tn_scope *s, tn_offer *offer) {
    const tn_matcher matcher = tn_matcher_of(offer);
    const int count = tn_graph_node_count(matcher.graph);
    for (int i = 0; i < count; i++) claim_convolution(s, &matcher, i);
    for (int i = count - 1; i >= 0; i--) claim_chain(s, &matcher, i);
    return tn_scope_status(s);
}

/* With priority 0 it runs only when it is named. */
static const tn_backend backend = {.size = sizeof(tn_backend), .name = "fusion", .claim = claim};

static const tn_plugin plugin = {
    TN_PLUGIN_HEAD,
    .name = "fusion",
    .version = "1.0",
    .backends = (const tn_backend *const[]){&backend, NULL},
};

const tn_plugin *tn_plugin_entry(void) { return &plugin; }
