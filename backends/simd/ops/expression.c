/* Running an expression over strided operands. */
#include "backends/simd/ops/expression.h"

enum {
    BLOCK = 512, /* all of an expression's values fit the first-level cache together */
    MAX_INSTRUCTIONS = 12,
    MAX_GROUP = 31
};

const uint8_t function_maps[MAX_FUNCTIONS] = {
    [TN_ELEMENTWISE_ABS] = MAP_abs,
    [TN_ELEMENTWISE_ADD] = MAP_add,
    [TN_ELEMENTWISE_AFFINE] = MAP_affine,
    [TN_ELEMENTWISE_CLAMP] = MAP_clamp,
    [TN_ELEMENTWISE_COS] = MAP_cos,
    [TN_ELEMENTWISE_CUBE] = MAP_cube,
    [TN_ELEMENTWISE_DIV] = MAP_div,
    [TN_ELEMENTWISE_ERF] = MAP_erf,
    [TN_ELEMENTWISE_EXP] = MAP_exp,
    [TN_ELEMENTWISE_GELU] = MAP_gelu,
    [TN_ELEMENTWISE_GELU_TANH] = MAP_gelu_tanh,
    [TN_ELEMENTWISE_HARDSIGMOID] = MAP_hardsigmoid,
    [TN_ELEMENTWISE_HARDSWISH] = MAP_hardswish,
    [TN_ELEMENTWISE_LEAKY_RELU] = MAP_leaky_relu,
    [TN_ELEMENTWISE_LOG] = MAP_log,
    [TN_ELEMENTWISE_MAXIMUM] = MAP_maximum,
    [TN_ELEMENTWISE_MINIMUM] = MAP_minimum,
    [TN_ELEMENTWISE_MUL] = MAP_mul,
    [TN_ELEMENTWISE_NEG] = MAP_neg,
    [TN_ELEMENTWISE_RECIPROCAL] = MAP_reciprocal,
    [TN_ELEMENTWISE_RELU] = MAP_clamp,
    [TN_ELEMENTWISE_RELU_BACKWARD] = MAP_relu_backward,
    [TN_ELEMENTWISE_RSQRT] = MAP_rsqrt,
    [TN_ELEMENTWISE_SIGMOID] = MAP_sigmoid,
    [TN_ELEMENTWISE_SILU] = MAP_silu,
    [TN_ELEMENTWISE_SIN] = MAP_sin,
    [TN_ELEMENTWISE_SQRT] = MAP_sqrt,
    [TN_ELEMENTWISE_SQUARE] = MAP_square,
    [TN_ELEMENTWISE_SUB] = MAP_sub,
    [TN_ELEMENTWISE_TANH] = MAP_tanh,
};

static bool can_run(const tn_expression *e, int index) {
    const tn_instruction *instruction = &e->instructions[index];
    const tn_dtype result = e->dtypes[TN_FIRST_RESULT + index];
    const int a = instruction->operands[0], b = instruction->operands[1];
    switch (instruction->function.kind) {
    case TN_ELEMENTWISE_QUANTIZE: return is_byte(result) && index == e->instruction_count - 1;
    case TN_ELEMENTWISE_DEQUANTIZE: return is_byte(e->dtypes[a]) && a < TN_FIRST_CONSTANT;
    default:
        return has_map(&instruction->function) && result == TN_F32 && e->dtypes[a] == TN_F32 &&
               (b == TN_NO_OPERAND || e->dtypes[b] == TN_F32);
    }
}

bool expression_is_supported(const tn_expression *e) {
    if (e->instruction_count > MAX_INSTRUCTIONS || e->constant_count > 0) return false;
    for (int i = 0; i < e->instruction_count; i++) {
        if (!can_run(e, i)) return false;
    }
    return true;
}

/* In the walk, operand 0 is the output, and input i is operand i + 1. */
typedef struct expression_work {
    const tn_expression *expression;
    void *out;
    const void *inputs[TN_EXPRESSION_INPUTS];

    /* An innermost dimension that is too short for vectors is taken out of the walk, whose elements
     * are then groups of this many. */
    int64_t group, group_strides[TN_WALK_OPERANDS];
} expression_work;

/* Of instruction `index`, which quantizes or dequantizes. */
static quant_params quant_params_at(const tn_expression *e, int index) {
    const tn_instruction *instruction = &e->instructions[index];
    const bool quantizes = instruction->function.kind == TN_ELEMENTWISE_QUANTIZE;
    const int bytes = quantizes ? TN_FIRST_RESULT + index : instruction->operands[0];
    return quant_params_of(&instruction->function, e->dtypes[bytes]);
}

static void dequantize_strided(float *out, const uint8_t *in, int64_t stride, int64_t count,
                               quant_params params) {
    uint8_t gathered[BLOCK];
    for (int64_t i = 0; stride != 1 && i < count; i++) gathered[i] = in[i * stride];
    simd.isa.dequantize(out, stride == 1 ? in : gathered, count, &params);
}

static void evaluate_run(const void *context, const int64_t *offsets, const int64_t *strides,
                         int64_t count) {
    const expression_work *work = context;
    const tn_expression *e = work->expression;
    _Alignas(64) float gathered[TN_EXPRESSION_INPUTS][BLOCK], results[MAX_INSTRUCTIONS][BLOCK];
    const float *values[TN_EXPRESSION_OPERANDS]; /* each operand's current block */
    const int64_t block_groups = work->group == 1 ? BLOCK : BLOCK / work->group;
    for (int64_t done = 0; done < count; done += block_groups) {
        const int64_t groups = min(block_groups, count - done), block = groups * work->group;
        const int64_t out_offset = offsets[0] + done * work->group;
        for (int i = 0; i < e->input_count; i++) {
            if (e->dtypes[i] != TN_F32) continue;
            const float *in =
                (const float *)work->inputs[i] + offsets[i + 1] + done * strides[i + 1];
            values[i] = gather_groups(gathered[i], in, strides[i + 1], groups, work->group,
                                      work->group_strides[i + 1], done == 0);
        }
        for (int i = 0; i < e->instruction_count; i++) {
            const tn_elementwise *f = &e->instructions[i].function;
            const int a = e->instructions[i].operands[0], b = e->instructions[i].operands[1];
            if (f->kind == TN_ELEMENTWISE_QUANTIZE) {
                const quant_params params = quant_params_at(e, i);
                simd.isa.quantize((uint8_t *)work->out + out_offset, values[a], block, &params);
                break;
            }
            const bool is_last = i + 1 == e->instruction_count;
            float *result = is_last ? (float *)work->out + out_offset : results[i];
            if (f->kind == TN_ELEMENTWISE_DEQUANTIZE) {
                const uint8_t *in = work->inputs[a];
                dequantize_strided(result, in + offsets[a + 1] + done * strides[a + 1],
                                   strides[a + 1], block, quant_params_at(e, i));
            } else {
                apply(f, result, values[a], values[b == TN_NO_OPERAND ? a : b], block);
            }
            values[TN_FIRST_RESULT + i] = result;
        }
    }
}

/* The residual sum of a quantized network, which has a micro-kernel of its own. */
static bool is_quantized_add(const tn_expression *e, const tn_walk *walk) {
    static const tn_elementwise_kind pattern[] = {TN_ELEMENTWISE_DEQUANTIZE,
                                                  TN_ELEMENTWISE_DEQUANTIZE, TN_ELEMENTWISE_ADD,
                                                  TN_ELEMENTWISE_QUANTIZE};
    if (e->instruction_count != 4) return false;
    for (int i = 0; i < 4; i++) {
        if (e->instructions[i].function.kind != pattern[i]) return false;
    }
    for (int i = 0; i < e->input_count; i++) {
        if (walk->stride[walk->rank - 1][i + 1] != 1) return false;
    }
    return true;
}

static void quantized_add_run(const void *context, const int64_t *offsets, const int64_t *strides,
                              int64_t count) {
    (void)strides;
    const expression_work *work = context;
    const tn_expression *e = work->expression;
    const int a = e->instructions[0].operands[0], b = e->instructions[1].operands[0];
    const quant_params params[3] = {quant_params_at(e, 3), quant_params_at(e, 0),
                                    quant_params_at(e, 1)};
    simd.isa.quantized_add((uint8_t *)work->out + offsets[0],
                           (const uint8_t *)work->inputs[a] + offsets[a + 1],
                           (const uint8_t *)work->inputs[b] + offsets[b + 1], count, params);
}

static void form_groups(expression_work *work, tn_walk *walk, bool has_bytes) {
    const int last = walk->rank - 1;
    const bool pays = !has_bytes && last > 0 && walk->size[last] <= MAX_GROUP &&
                      walk->stride[last - 1][0] == walk->size[last];
    work->group = pays ? walk->size[last] : 1;
    for (int i = 0; i < walk->operand_count; i++) {
        work->group_strides[i] = pays ? walk->stride[last][i] : 1;
    }
    if (pays) tn_walk_remove(walk, last);
}

void expression_run(const tn_job *job, const tn_expression *e, const tn_operand *out,
                    const tn_operand *const *inputs) {
    expression_work work = {.expression = e, .out = out->data};
    bool has_bytes = is_byte(out->dtype);
    for (int i = 0; i < e->input_count; i++) {
        work.inputs[i] = inputs[i]->data;
        has_bytes |= is_byte(inputs[i]->dtype);
    }
    tn_walk walk;
    tn_walk_broadcast(&walk, out, inputs, e->input_count);
    form_groups(&work, &walk, has_bytes);
    for_each_run(job, &walk, e->instruction_count * work.group,
                 is_quantized_add(e, &walk) ? quantized_add_run : evaluate_run, &work);
}
