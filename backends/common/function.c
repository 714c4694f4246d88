/* Which elementwise function a job or a node is. */
#include <math.h>
#include <string.h>
#include <tenon/expression.h>

#include "backends/common/match.h"

/* Arrays, not pointers, so that the table needs no relocations. */
typedef struct operator_function {
    char op[20];
    uint8_t kind;
    uint8_t operand_count;
    char attribute[15]; /* the only one that it may have */
} operator_function;

/* Those that eager kernels ask about, for their attributes, come first. */
static const operator_function functions[] = {
    {"gelu", TN_FUNCTION_GELU, 1, "approximate"},
    {"leaky_relu", TN_FUNCTION_LEAKY_RELU, 1, "negative_slope"},
    {"relu", TN_FUNCTION_RELU, 1, ""},
    {"copy", TN_FUNCTION_CAST, 1, "dtype"},
    {"clamp", TN_FUNCTION_BOUND, 3, ""},
    {"where", TN_FUNCTION_WHERE, 3, ""},
    {"abs", TN_FUNCTION_ABS, 1, ""},
    {"bitwise_not", TN_FUNCTION_BITWISE_NOT, 1, ""},
    {"ceil", TN_FUNCTION_CEIL, 1, ""},
    {"cos", TN_FUNCTION_COS, 1, ""},
    {"erf", TN_FUNCTION_ERF, 1, ""},
    {"exp", TN_FUNCTION_EXP, 1, ""},
    {"expm1", TN_FUNCTION_EXPM1, 1, ""},
    {"floor", TN_FUNCTION_FLOOR, 1, ""},
    {"hardsigmoid", TN_FUNCTION_HARDSIGMOID, 1, ""},
    {"hardswish", TN_FUNCTION_HARDSWISH, 1, ""},
    {"isinf", TN_FUNCTION_ISINF, 1, ""},
    {"isnan", TN_FUNCTION_ISNAN, 1, ""},
    {"log", TN_FUNCTION_LOG, 1, ""},
    {"log1p", TN_FUNCTION_LOG1P, 1, ""},
    {"neg", TN_FUNCTION_NEG, 1, ""},
    {"reciprocal", TN_FUNCTION_RECIPROCAL, 1, ""},
    {"round", TN_FUNCTION_ROUND, 1, ""},
    {"rsqrt", TN_FUNCTION_RSQRT, 1, ""},
    {"sigmoid", TN_FUNCTION_SIGMOID, 1, ""},
    {"sign", TN_FUNCTION_SIGN, 1, ""},
    {"silu", TN_FUNCTION_SILU, 1, ""},
    {"sin", TN_FUNCTION_SIN, 1, ""},
    {"sqrt", TN_FUNCTION_SQRT, 1, ""},
    {"tanh", TN_FUNCTION_TANH, 1, ""},
    {"trunc", TN_FUNCTION_TRUNC, 1, ""},
    {"add", TN_FUNCTION_ADD, 2, ""},
    {"atan2", TN_FUNCTION_ATAN2, 2, ""},
    {"bitwise_and", TN_FUNCTION_BITWISE_AND, 2, ""},
    {"bitwise_left_shift", TN_FUNCTION_BITWISE_LEFT_SHIFT, 2, ""},
    {"bitwise_or", TN_FUNCTION_BITWISE_OR, 2, ""},
    {"bitwise_right_shift", TN_FUNCTION_BITWISE_RIGHT_SHIFT, 2, ""},
    {"bitwise_xor", TN_FUNCTION_BITWISE_XOR, 2, ""},
    {"div", TN_FUNCTION_DIV, 2, ""},
    {"eq", TN_FUNCTION_EQ, 2, ""},
    {"floor_divide", TN_FUNCTION_FLOOR_DIVIDE, 2, ""},
    {"fmod", TN_FUNCTION_FMOD, 2, ""},
    {"ge", TN_FUNCTION_GE, 2, ""},
    {"gt", TN_FUNCTION_GT, 2, ""},
    {"le", TN_FUNCTION_LE, 2, ""},
    {"lt", TN_FUNCTION_LT, 2, ""},
    {"maximum", TN_FUNCTION_MAXIMUM, 2, ""},
    {"minimum", TN_FUNCTION_MINIMUM, 2, ""},
    {"mul", TN_FUNCTION_MUL, 2, ""},
    {"ne", TN_FUNCTION_NE, 2, ""},
    {"pow", TN_FUNCTION_POW, 2, ""},
    {"relu_backward", TN_FUNCTION_RELU_BACKWARD, 2, ""},
    {"remainder", TN_FUNCTION_REMAINDER, 2, ""},
    {"sub", TN_FUNCTION_SUB, 2, ""},
    {"trunc_divide", TN_FUNCTION_TRUNC_DIVIDE, 2, ""},
};

static const operator_function *function_named(const char *op) {
    for (size_t i = 0; op && i < sizeof functions / sizeof *functions; i++)
        if (functions[i].op[0] == op[0] && strcmp(functions[i].op, op) == 0) return &functions[i];
    return NULL;
}

int tn_job_function(const tn_job *job, tn_function *function) {
    const operator_function *entry = function_named(tn_op_name(job->op));
    if (!entry) return 0;
    for (int i = 0; i < job->attr_count; i++)
        if (strcmp(job->attrs[i].name, entry->attribute) != 0) return 0;

    *function = (tn_function){(tn_function_kind)entry->kind, 0, 0};
    switch (function->kind) {
    case TN_FUNCTION_RELU: function->q = INFINITY; break;
    case TN_FUNCTION_LEAKY_RELU: function->p = tn_job_float(job, entry->attribute); break;
    case TN_FUNCTION_GELU:
        if (tn_job_int(job, entry->attribute)) function->kind = TN_FUNCTION_GELU_TANH;
        break;
    default: break;
    }
    return entry->operand_count;
}

static bool is_plain_tensor(const tn_graph *graph, int index) {
    const tn_value *value = tn_graph_value(graph, index);
    return !value || (value->flags == 0 && value->shape.rank >= 0);
}

static bool takes_plain_tensors(const tn_graph *graph, const tn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!is_plain_tensor(graph, node->inputs[i])) return false;
    return node->output_count == 1 && is_plain_tensor(graph, node->outputs[0]);
}

/* Whether an input is absent, or a constant that can be a parameter. That must change neither the
 * rank nor the dtype of the first input, and must be a float, which a double holds exactly. */
static bool read_parameter(const tn_graph *graph, const tn_node *node, int input, double *number) {
    const tn_value *first = tn_graph_value(graph, node->inputs[0]);
    const tn_value *value = tn_graph_value(graph, tn_node_input(node, input));
    if (!tn_dtype_in(first->dtype, TN_DTYPES_FLOAT)) return false;
    if (!value) return true;
    return value->dtype == first->dtype &&
           tn_match_number(graph, value->index, first->shape.rank, number) && !isnan(*number);
}

/* Gives whether constant inputs have left the function with one operand. */
static bool absorb_constants(const tn_graph *graph, const tn_node *node, tn_function *function) {
    if (function->kind == TN_FUNCTION_BOUND) {
        tn_function clamp = {TN_FUNCTION_CLAMP, -INFINITY, INFINITY};
        if (!read_parameter(graph, node, 1, &clamp.p) || !read_parameter(graph, node, 2, &clamp.q))
            return false;
        *function = clamp;
        return true;
    }
    double exponent = 0;
    if (function->kind != TN_FUNCTION_POW || !read_parameter(graph, node, 1, &exponent))
        return false;
    if (exponent == 2) function->kind = TN_FUNCTION_SQUARE;
    if (exponent == 3) function->kind = TN_FUNCTION_CUBE;
    return function->kind != TN_FUNCTION_POW;
}

/* quantize or dequantize between f32 and integers, with one constant zero point and one constant
 * scale that is positive and normal. */
static bool match_quantisation(const tn_graph *graph, const tn_node *node, tn_function *function) {
    const bool quantises = strcmp(tn_op_name(node->op), "quantize") == 0;
    if (!quantises && strcmp(tn_op_name(node->op), "dequantize") != 0) return false;
    const tn_dtype from = tn_graph_value(graph, node->inputs[0])->dtype;
    const tn_dtype to = tn_graph_value(graph, node->outputs[0])->dtype;
    if ((quantises ? from : to) != TN_F32 ||
        tn_graph_value(graph, node->inputs[1])->dtype != TN_F32 ||
        !tn_dtype_in(quantises ? to : from, TN_DTYPES_INTEGER) ||
        !tn_node_has_only(node, "dim block_size dtype saturate"))
        return false;

    const int zero_point = tn_node_input(node, 2);
    *function = (tn_function){quantises ? TN_FUNCTION_QUANTIZE : TN_FUNCTION_DEQUANTIZE, 0, 0};
    return tn_match_number(graph, node->inputs[1], TN_MAX_RANK, &function->p) &&
           isnormal((float)function->p) && function->p > 0 &&
           (zero_point < 0 || tn_match_number(graph, zero_point, TN_MAX_RANK, &function->q));
}

int tn_match_function(const tn_matcher *matcher, int node, tn_function *function) {
    const tn_graph *graph = matcher->graph;
    const tn_node *own = tn_graph_node(graph, node);
    if (!own || !takes_plain_tensors(graph, own)) return 0;
    const tn_job call = job_of_node(own);
    int operand_count = tn_job_function(&call, function);
    if (operand_count == 0)
        operand_count = match_quantisation(graph, own, function);
    else if (absorb_constants(graph, own, function))
        operand_count = 1;
    return operand_count && tn_match_node(matcher, node, NULL) ? operand_count : 0;
}
