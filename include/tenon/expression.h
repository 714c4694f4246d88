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
typedef enum tn_function_kind {
    TN_FUNCTION_IDENTITY = 0, /* a */
    TN_FUNCTION_CAST,         /* a, converted to the result's dtype */
    TN_FUNCTION_QUANTIZE,     /* to integers, with the scale p and the zero point q */
    TN_FUNCTION_DEQUANTIZE,   /* (a - q) * p */
    TN_FUNCTION_AFFINE,       /* a * p + q */
    TN_FUNCTION_CLAMP,        /* a, within [p, q]; a bound may be infinite, but not NaN */
    TN_FUNCTION_BOUND,        /* a, within [b, c]; either may be TN_NO_OPERAND */
    TN_FUNCTION_RELU,         /* p and q are those of the equal clamp */
    TN_FUNCTION_LEAKY_RELU,   /* with the slope p */
    TN_FUNCTION_GELU_TANH,    /* gelu with approximate = 1 */
    TN_FUNCTION_SQUARE,       /* pow(a, 2) */
    TN_FUNCTION_CUBE,         /* pow(a, 3) */
    TN_FUNCTION_ABS,
    TN_FUNCTION_ADD,
    TN_FUNCTION_ATAN2,
    TN_FUNCTION_BITWISE_AND,
    TN_FUNCTION_BITWISE_LEFT_SHIFT,
    TN_FUNCTION_BITWISE_NOT,
    TN_FUNCTION_BITWISE_OR,
    TN_FUNCTION_BITWISE_RIGHT_SHIFT,
    TN_FUNCTION_BITWISE_XOR,
    TN_FUNCTION_CEIL,
    TN_FUNCTION_COS,
    TN_FUNCTION_DIV,
    TN_FUNCTION_EQ,
    TN_FUNCTION_ERF,
    TN_FUNCTION_EXP,
    TN_FUNCTION_EXPM1,
    TN_FUNCTION_FLOOR,
    TN_FUNCTION_FLOOR_DIVIDE,
    TN_FUNCTION_FMOD,
    TN_FUNCTION_GE,
    TN_FUNCTION_GELU,
    TN_FUNCTION_GT,
    TN_FUNCTION_HARDSIGMOID,
    TN_FUNCTION_HARDSWISH,
    TN_FUNCTION_ISINF,
    TN_FUNCTION_ISNAN,
    TN_FUNCTION_LE,
    TN_FUNCTION_LOG,
    TN_FUNCTION_LOG1P,
    TN_FUNCTION_LT,
    TN_FUNCTION_MAXIMUM,
    TN_FUNCTION_MINIMUM,
    TN_FUNCTION_MUL,
    TN_FUNCTION_NE,
    TN_FUNCTION_NEG,
    TN_FUNCTION_POW,
    TN_FUNCTION_RECIPROCAL,
    TN_FUNCTION_RELU_BACKWARD,
    TN_FUNCTION_REMAINDER,
    TN_FUNCTION_ROUND,
    TN_FUNCTION_RSQRT,
    TN_FUNCTION_SIGMOID,
    TN_FUNCTION_SIGN,
    TN_FUNCTION_SILU,
    TN_FUNCTION_SIN,
    TN_FUNCTION_SQRT,
    TN_FUNCTION_SUB,
    TN_FUNCTION_TANH,
    TN_FUNCTION_TRUNC,
    TN_FUNCTION_TRUNC_DIVIDE,
    TN_FUNCTION_WHERE
} tn_function_kind;

/* This struct and tn_instruction never grow, so lists of them are plain arrays. */
typedef struct tn_function {
    tn_function_kind kind;
    double p, q;
} tn_function;

/* The function of an elementwise job whose inputs are all operands of it. Gives their number, or 0
 * for any other operator. */
TN_API int tn_job_function(const tn_job *job, tn_function *function);

/* The same for a node that may be taken, except that constant bounds, exponents and scales become
 * parameters. The operands are then the node's first inputs, and the rest are constants. */
TN_API int tn_match_function(const tn_matcher *matcher, int node, tn_function *function);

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
    tn_function function;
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

static inline int tn_expression_apply(tn_expression *e, tn_dtype dtype, tn_function function, int a,
                                      int b, int c) {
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
