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
    char attributes[26]; /* all that it may have */
} operator_function;

/* Those that eager kernels ask about, for their attributes, come first. */
static const operator_function functions[] = {
    {"gelu", TN_ELEMENTWISE_GELU, 1, "approximate"},
    {"leaky_relu", TN_ELEMENTWISE_LEAKY_RELU, 1, "negative_slope"},
    {"softplus", TN_ELEMENTWISE_SOFTPLUS, 1, "beta threshold"},
    {"elu", TN_ELEMENTWISE_ELU, 1, "alpha scale input_scale"},
    {"relu", TN_ELEMENTWISE_RELU, 1, ""},
    {"copy", TN_ELEMENTWISE_CAST, 1, "dtype"},
    {"clamp", TN_ELEMENTWISE_BOUND, 3, ""},
    {"where", TN_ELEMENTWISE_WHERE, 3, ""},
    {"abs", TN_ELEMENTWISE_ABS, 1, ""},
    {"acos", TN_ELEMENTWISE_ACOS, 1, ""},
    {"acosh", TN_ELEMENTWISE_ACOSH, 1, ""},
    {"asin", TN_ELEMENTWISE_ASIN, 1, ""},
    {"asinh", TN_ELEMENTWISE_ASINH, 1, ""},
    {"atan", TN_ELEMENTWISE_ATAN, 1, ""},
    {"atanh", TN_ELEMENTWISE_ATANH, 1, ""},
    {"bitwise_not", TN_ELEMENTWISE_BITWISE_NOT, 1, ""},
    {"ceil", TN_ELEMENTWISE_CEIL, 1, ""},
    {"cos", TN_ELEMENTWISE_COS, 1, ""},
    {"cosh", TN_ELEMENTWISE_COSH, 1, ""},
    {"erf", TN_ELEMENTWISE_ERF, 1, ""},
    {"exp", TN_ELEMENTWISE_EXP, 1, ""},
    {"expm1", TN_ELEMENTWISE_EXPM1, 1, ""},
    {"floor", TN_ELEMENTWISE_FLOOR, 1, ""},
    {"hardsigmoid", TN_ELEMENTWISE_HARDSIGMOID, 1, ""},
    {"hardswish", TN_ELEMENTWISE_HARDSWISH, 1, ""},
    {"isinf", TN_ELEMENTWISE_ISINF, 1, ""},
    {"isnan", TN_ELEMENTWISE_ISNAN, 1, ""},
    {"log", TN_ELEMENTWISE_LOG, 1, ""},
    {"log10", TN_ELEMENTWISE_LOG10, 1, ""},
    {"log1p", TN_ELEMENTWISE_LOG1P, 1, ""},
    {"log2", TN_ELEMENTWISE_LOG2, 1, ""},
    {"mish", TN_ELEMENTWISE_MISH, 1, ""},
    {"neg", TN_ELEMENTWISE_NEG, 1, ""},
    {"reciprocal", TN_ELEMENTWISE_RECIPROCAL, 1, ""},
    {"round", TN_ELEMENTWISE_ROUND, 1, ""},
    {"rsqrt", TN_ELEMENTWISE_RSQRT, 1, ""},
    {"sigmoid", TN_ELEMENTWISE_SIGMOID, 1, ""},
    {"sign", TN_ELEMENTWISE_SIGN, 1, ""},
    {"silu", TN_ELEMENTWISE_SILU, 1, ""},
    {"sin", TN_ELEMENTWISE_SIN, 1, ""},
    {"sinh", TN_ELEMENTWISE_SINH, 1, ""},
    {"sqrt", TN_ELEMENTWISE_SQRT, 1, ""},
    {"tan", TN_ELEMENTWISE_TAN, 1, ""},
    {"tanh", TN_ELEMENTWISE_TANH, 1, ""},
    {"trunc", TN_ELEMENTWISE_TRUNC, 1, ""},
    {"add", TN_ELEMENTWISE_ADD, 2, ""},
    {"atan2", TN_ELEMENTWISE_ATAN2, 2, ""},
    {"bitwise_and", TN_ELEMENTWISE_BITWISE_AND, 2, ""},
    {"bitwise_left_shift", TN_ELEMENTWISE_BITWISE_LEFT_SHIFT, 2, ""},
    {"bitwise_or", TN_ELEMENTWISE_BITWISE_OR, 2, ""},
    {"bitwise_right_shift", TN_ELEMENTWISE_BITWISE_RIGHT_SHIFT, 2, ""},
    {"bitwise_xor", TN_ELEMENTWISE_BITWISE_XOR, 2, ""},
    {"div", TN_ELEMENTWISE_DIV, 2, ""},
    {"eq", TN_ELEMENTWISE_EQ, 2, ""},
    {"floor_divide", TN_ELEMENTWISE_FLOOR_DIVIDE, 2, ""},
    {"fmod", TN_ELEMENTWISE_FMOD, 2, ""},
    {"ge", TN_ELEMENTWISE_GE, 2, ""},
    {"gt", TN_ELEMENTWISE_GT, 2, ""},
    {"le", TN_ELEMENTWISE_LE, 2, ""},
    {"lt", TN_ELEMENTWISE_LT, 2, ""},
    {"maximum", TN_ELEMENTWISE_MAXIMUM, 2, ""},
    {"minimum", TN_ELEMENTWISE_MINIMUM, 2, ""},
    {"mul", TN_ELEMENTWISE_MUL, 2, ""},
    {"ne", TN_ELEMENTWISE_NE, 2, ""},
    {"pow", TN_ELEMENTWISE_POW, 2, ""},
    {"relu_backward", TN_ELEMENTWISE_RELU_BACKWARD, 2, ""},
    {"remainder", TN_ELEMENTWISE_REMAINDER, 2, ""},
    {"sub", TN_ELEMENTWISE_SUB, 2, ""},
    {"trunc_divide", TN_ELEMENTWISE_TRUNC_DIVIDE, 2, ""},
};

static const operator_function *function_named(const char *op) {
    for (size_t i = 0; op && i < sizeof functions / sizeof *functions; i++)
        if (functions[i].op[0] == op[0] && strcmp(functions[i].op, op) == 0) return &functions[i];
    return NULL;
}

/* A function has two parameters, which is enough for ELU, CELU and SELU. */
static bool read_elu(const tn_job *job, tn_elementwise *function) {
    const double scale = tn_job_float(job, "scale"), input_scale = tn_job_float(job, "input_scale");
    if (scale != 1) function->kind = TN_ELEMENTWISE_SELU;
    function->p = tn_job_float(job, "alpha");
    function->q = scale != 1 ? scale : input_scale;
    return scale == 1 || input_scale == 1;
}

int tn_job_elementwise(const tn_job *job, tn_elementwise *function) {
    const operator_function *entry = function_named(tn_op_name(job->op));
    if (!entry) return 0;
    for (int i = 0; i < job->attr_count; i++)
        if (!strstr(entry->attributes, job->attrs[i].name)) return 0;

    *function = (tn_elementwise){(tn_elementwise_kind)entry->kind, 0, 0};
    switch (function->kind) {
    case TN_ELEMENTWISE_RELU: function->q = INFINITY; break;
    case TN_ELEMENTWISE_LEAKY_RELU: function->p = tn_job_float(job, entry->attributes); break;
    case TN_ELEMENTWISE_SOFTPLUS:
        function->p = tn_job_float(job, "beta");
        function->q = tn_job_float(job, "threshold");
        break;
    case TN_ELEMENTWISE_ELU: return read_elu(job, function);
    case TN_ELEMENTWISE_GELU:
        if (tn_job_int(job, entry->attributes)) function->kind = TN_ELEMENTWISE_GELU_TANH;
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
static bool absorb_constants(const tn_graph *graph, const tn_node *node, tn_elementwise *function) {
    if (function->kind == TN_ELEMENTWISE_BOUND) {
        tn_elementwise clamp = {TN_ELEMENTWISE_CLAMP, -INFINITY, INFINITY};
        if (!read_parameter(graph, node, 1, &clamp.p) || !read_parameter(graph, node, 2, &clamp.q))
            return false;
        *function = clamp;
        return true;
    }
    double exponent = 0;
    if (function->kind != TN_ELEMENTWISE_POW || !read_parameter(graph, node, 1, &exponent))
        return false;
    if (exponent == 2) function->kind = TN_ELEMENTWISE_SQUARE;
    if (exponent == 3) function->kind = TN_ELEMENTWISE_CUBE;
    return function->kind != TN_ELEMENTWISE_POW;
}

/* quantize or dequantize between f32 and integers, with one constant zero point and one constant
 * scale that is positive and normal. */
static bool match_quantisation(const tn_graph *graph, const tn_node *node,
                               tn_elementwise *function) {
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
    *function =
        (tn_elementwise){quantises ? TN_ELEMENTWISE_QUANTIZE : TN_ELEMENTWISE_DEQUANTIZE, 0, 0};
    return tn_match_number(graph, node->inputs[1], TN_MAX_RANK, &function->p) &&
           isnormal((float)function->p) && function->p > 0 &&
           (zero_point < 0 || tn_match_number(graph, zero_point, TN_MAX_RANK, &function->q));
}

int tn_match_elementwise(const tn_matcher *matcher, int node, tn_elementwise *function) {
    const tn_graph *graph = matcher->graph;
    const tn_node *own = tn_graph_node(graph, node);
    if (!own || !takes_plain_tensors(graph, own)) return 0;
    const tn_job call = job_of_node(own);
    int operand_count = tn_job_elementwise(&call, function);
    if (operand_count == 0)
        operand_count = match_quantisation(graph, own, function);
    else if (absorb_constants(graph, own, function))
        operand_count = 1;
    return operand_count && tn_match_node(matcher, node, NULL) ? operand_count : 0;
}
