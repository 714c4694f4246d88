/* Expressions: chains of elementwise operators, in the form that a backend runs or compiles.
 *
 * Nothing here allocates or fails. */
#ifndef TENON_EXPRESSION_H
#define TENON_EXPRESSION_H

#include <tenon/match.h>
#include <tenon/walk.h>

#if TN_TARGET_VERSION >= TN_MAKE_VERSION(1, 1)
TN_BEGIN_DECLS

/* Functions of the operands a, b and c, with the parameters p and q. One without a comment is the
 * operator of that name. Later releases add more, so a backend declines what it does not know. */
typedef enum tn_elementwise_kind {
    TN_ELEMENTWISE_IDENTITY = 0, /* a */
    TN_ELEMENTWISE_CAST,         /* a, converted to the result's dtype */
    TN_ELEMENTWISE_QUANTIZE,     /* to integers, with the scale p and the zero point q */
    TN_ELEMENTWISE_DEQUANTIZE,   /* (a - q) * p */
    TN_ELEMENTWISE_AFFINE,       /* a * p + q */
    TN_ELEMENTWISE_CLAMP,        /* a, within [p, q]; a bound may be infinite, but not NaN */
    TN_ELEMENTWISE_BOUND,        /* a, within [b, c]; either may be TN_NO_OPERAND */
    TN_ELEMENTWISE_RELU,         /* p and q are those of the equal clamp */
    TN_ELEMENTWISE_LEAKY_RELU,   /* with the slope p */
    TN_ELEMENTWISE_GELU_TANH,    /* gelu with approximate = 1 */
    TN_ELEMENTWISE_SQUARE,       /* pow(a, 2) */
    TN_ELEMENTWISE_CUBE,         /* pow(a, 3) */
    TN_ELEMENTWISE_ABS,
    TN_ELEMENTWISE_ADD,
    TN_ELEMENTWISE_ATAN2,
    TN_ELEMENTWISE_BITWISE_AND,
    TN_ELEMENTWISE_BITWISE_LEFT_SHIFT,
    TN_ELEMENTWISE_BITWISE_NOT,
    TN_ELEMENTWISE_BITWISE_OR,
    TN_ELEMENTWISE_BITWISE_RIGHT_SHIFT,
    TN_ELEMENTWISE_BITWISE_XOR,
    TN_ELEMENTWISE_CEIL,
    TN_ELEMENTWISE_COS,
    TN_ELEMENTWISE_DIV,
    TN_ELEMENTWISE_EQ,
    TN_ELEMENTWISE_ERF,
    TN_ELEMENTWISE_EXP,
    TN_ELEMENTWISE_EXPM1,
    TN_ELEMENTWISE_FLOOR,
    TN_ELEMENTWISE_FLOOR_DIVIDE,
    TN_ELEMENTWISE_FMOD,
    TN_ELEMENTWISE_GE,
    TN_ELEMENTWISE_GELU,
    TN_ELEMENTWISE_GT,
    TN_ELEMENTWISE_HARDSIGMOID,
    TN_ELEMENTWISE_HARDSWISH,
    TN_ELEMENTWISE_ISINF,
    TN_ELEMENTWISE_ISNAN,
    TN_ELEMENTWISE_LE,
    TN_ELEMENTWISE_LOG,
    TN_ELEMENTWISE_LOG1P,
    TN_ELEMENTWISE_LT,
    TN_ELEMENTWISE_MAXIMUM,
    TN_ELEMENTWISE_MINIMUM,
    TN_ELEMENTWISE_MUL,
    TN_ELEMENTWISE_NE,
    TN_ELEMENTWISE_NEG,
    TN_ELEMENTWISE_POW,
    TN_ELEMENTWISE_RECIPROCAL,
    TN_ELEMENTWISE_RELU_BACKWARD,
    TN_ELEMENTWISE_REMAINDER,
    TN_ELEMENTWISE_ROUND,
    TN_ELEMENTWISE_RSQRT,
    TN_ELEMENTWISE_SIGMOID,
    TN_ELEMENTWISE_SIGN,
    TN_ELEMENTWISE_SILU,
    TN_ELEMENTWISE_SIN,
    TN_ELEMENTWISE_SQRT,
    TN_ELEMENTWISE_SUB,
    TN_ELEMENTWISE_TANH,
    TN_ELEMENTWISE_TRUNC,
    TN_ELEMENTWISE_TRUNC_DIVIDE,
    TN_ELEMENTWISE_WHERE,
    TN_ELEMENTWISE_ELU,      /* with alpha p and input_scale q, and a scale of 1 */
    TN_ELEMENTWISE_SELU,     /* elu with alpha p and the scale q, and an input_scale of 1 */
    TN_ELEMENTWISE_SOFTPLUS, /* with beta p and the threshold q */
    TN_ELEMENTWISE_ACOS,
    TN_ELEMENTWISE_ACOSH,
    TN_ELEMENTWISE_ASIN,
    TN_ELEMENTWISE_ASINH,
    TN_ELEMENTWISE_ATAN,
    TN_ELEMENTWISE_ATANH,
    TN_ELEMENTWISE_COSH,
    TN_ELEMENTWISE_LOG10,
    TN_ELEMENTWISE_LOG2,
    TN_ELEMENTWISE_MISH,
    TN_ELEMENTWISE_SINH,
    TN_ELEMENTWISE_TAN
} tn_elementwise_kind;

/* This struct and tn_instruction never grow, so lists of them are plain arrays. */
typedef struct tn_elementwise {
    tn_elementwise_kind kind;
    double p, q;
} tn_elementwise;

/* The function of an elementwise job whose inputs are all operands of it. Gives their number, or 0
 * for any other operator. */
TN_API int tn_job_elementwise(const tn_job *job, tn_elementwise *function);

/* The same for a node that may be taken, except that constant bounds, exponents and scales become
 * parameters. The operands are then the node's first inputs, and the rest are constants. */
TN_API int tn_match_elementwise(const tn_matcher *matcher, int node, tn_elementwise *function);

/* An operand is a number that stands for an input, a constant or an instruction's result. */
enum {
    TN_EXPRESSION_INPUTS = TN_WALK_OPERANDS - 1,
    TN_EXPRESSION_CONSTANTS = 16,
    TN_EXPRESSION_INSTRUCTIONS = 24,

    TN_NO_OPERAND = -1,
    TN_FIRST_INPUT = 0,
    TN_FIRST_CONSTANT = TN_FIRST_INPUT + TN_EXPRESSION_INPUTS,
    TN_FIRST_RESULT = TN_FIRST_CONSTANT + TN_EXPRESSION_CONSTANTS,
    TN_EXPRESSION_OPERANDS = TN_FIRST_RESULT + TN_EXPRESSION_INSTRUCTIONS
};

typedef struct tn_instruction {
    tn_elementwise function;
    int32_t operands[3]; /* a, b and c, or TN_NO_OPERAND */
} tn_instruction;

/* Instructions in order, of which the last gives the output. Inputs broadcast to the output. Each
 * result is rounded to its dtype, as if it had been stored. */
typedef struct tn_expression {
    size_t size;
    int32_t input_count;
    int32_t constant_count;
    int32_t instruction_count;
    bool overflowed;                         /* something did not fit, so it must not be run */
    tn_dtype dtypes[TN_EXPRESSION_OPERANDS]; /* of each operand */
    double constants[TN_EXPRESSION_CONSTANTS];
    tn_instruction instructions[TN_EXPRESSION_INSTRUCTIONS];
} tn_expression;

/* Makes an empty expression. The three functions after it each add an operand and give its number,
 * or else set `overflowed` and give TN_NO_OPERAND. */
static inline void tn_expression_init(tn_expression *e) {
    e->size = sizeof *e;
    e->input_count = e->constant_count = e->instruction_count = 0;
    e->overflowed = false;
}

static inline int tn_expression_input(tn_expression *e, tn_dtype dtype) {
    e->overflowed |= e->input_count == TN_EXPRESSION_INPUTS;
    if (e->overflowed) return TN_NO_OPERAND;
    e->dtypes[TN_FIRST_INPUT + e->input_count] = dtype;
    return TN_FIRST_INPUT + e->input_count++;
}

static inline int tn_expression_constant(tn_expression *e, tn_dtype dtype, double value) {
    e->overflowed |= e->constant_count == TN_EXPRESSION_CONSTANTS;
    if (e->overflowed) return TN_NO_OPERAND;
    e->dtypes[TN_FIRST_CONSTANT + e->constant_count] = dtype;
    e->constants[e->constant_count] = value;
    return TN_FIRST_CONSTANT + e->constant_count++;
}

static inline int tn_expression_apply(tn_expression *e, tn_dtype dtype, tn_elementwise function,
                                      int a, int b, int c) {
    e->overflowed |= e->instruction_count == TN_EXPRESSION_INSTRUCTIONS;
    if (e->overflowed) return TN_NO_OPERAND;
    const tn_instruction instruction = {function, {a, b, c}};
    e->dtypes[TN_FIRST_RESULT + e->instruction_count] = dtype;
    e->instructions[e->instruction_count] = instruction;
    return TN_FIRST_RESULT + e->instruction_count++;
}

/* What a backend can run as a chain. */
typedef struct tn_chain_rules {
    size_t size;
    /* Whether it can run this: its functions, its dtypes and its length. */
    bool (*accepts)(const tn_expression *expression);
    /* A float or bool constant of one element becomes one of the expression's, not an input. */
    bool embeds_constants;
} tn_chain_rules;

/* Gathers the chain that ends at node `last`, one instruction a node: it, and the elementwise nodes
 * before it whose results have its shape and are used nowhere else, as far as the rules accept.
 * The fusion's inputs are the expression's. The caller sets the `size` of both. Gives false if even
 * `last` alone is not accepted. Go through a graph from its last node to its first. */
TN_API bool tn_match_chain(const tn_matcher *matcher, int last, const tn_chain_rules *rules,
                           tn_fusion *fusion, tn_expression *expression);

TN_END_DECLS
#endif

#endif
