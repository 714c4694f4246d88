/* Compiling an expression into steps of the kernel `map`. Each step combines the accumulator with
 * one source; a result that is needed after the next instruction is saved in a register. */
#include <math.h>

#include "backends/gpu/map.h"

enum { SOURCE_ABSENT = -1 };

/* The functions that are one step. */
static const struct {
    bool exists;
    uint8_t op;
} single_steps[] = {
    [TN_ELEMENTWISE_ABS] = {true, OP_ABS},
    [TN_ELEMENTWISE_ADD] = {true, OP_ADD},
    [TN_ELEMENTWISE_ATAN2] = {true, OP_ATAN2},
    [TN_ELEMENTWISE_BITWISE_AND] = {true, OP_AND},
    [TN_ELEMENTWISE_BITWISE_LEFT_SHIFT] = {true, OP_SHIFT_LEFT},
    [TN_ELEMENTWISE_BITWISE_OR] = {true, OP_OR},
    [TN_ELEMENTWISE_BITWISE_RIGHT_SHIFT] = {true, OP_SHIFT_RIGHT},
    [TN_ELEMENTWISE_BITWISE_XOR] = {true, OP_XOR},
    [TN_ELEMENTWISE_CEIL] = {true, OP_CEIL},
    [TN_ELEMENTWISE_COS] = {true, OP_COS},
    [TN_ELEMENTWISE_DIV] = {true, OP_DIV},
    [TN_ELEMENTWISE_EQ] = {true, OP_EQ},
    [TN_ELEMENTWISE_ERF] = {true, OP_ERF},
    [TN_ELEMENTWISE_EXP] = {true, OP_EXP},
    [TN_ELEMENTWISE_EXPM1] = {true, OP_EXPM1},
    [TN_ELEMENTWISE_FLOOR] = {true, OP_FLOOR},
    [TN_ELEMENTWISE_FLOOR_DIVIDE] = {true, OP_FLOOR_DIVIDE},
    [TN_ELEMENTWISE_FMOD] = {true, OP_FMOD},
    [TN_ELEMENTWISE_GE] = {true, OP_GE},
    [TN_ELEMENTWISE_GELU] = {true, OP_GELU},
    [TN_ELEMENTWISE_GELU_TANH] = {true, OP_GELU_TANH},
    [TN_ELEMENTWISE_GT] = {true, OP_GT},
    [TN_ELEMENTWISE_HARDSIGMOID] = {true, OP_HARDSIGMOID},
    [TN_ELEMENTWISE_HARDSWISH] = {true, OP_HARDSWISH},
    [TN_ELEMENTWISE_ISINF] = {true, OP_ISINF},
    [TN_ELEMENTWISE_LE] = {true, OP_LE},
    [TN_ELEMENTWISE_LOG] = {true, OP_LOG},
    [TN_ELEMENTWISE_LOG1P] = {true, OP_LOG1P},
    [TN_ELEMENTWISE_LT] = {true, OP_LT},
    [TN_ELEMENTWISE_MAXIMUM] = {true, OP_MAXIMUM},
    [TN_ELEMENTWISE_MINIMUM] = {true, OP_MINIMUM},
    [TN_ELEMENTWISE_MUL] = {true, OP_MUL},
    [TN_ELEMENTWISE_NE] = {true, OP_NE},
    [TN_ELEMENTWISE_NEG] = {true, OP_NEG},
    [TN_ELEMENTWISE_POW] = {true, OP_POW},
    [TN_ELEMENTWISE_RECIPROCAL] = {true, OP_RECIPROCAL},
    [TN_ELEMENTWISE_RELU] = {true, OP_RELU},
    [TN_ELEMENTWISE_REMAINDER] = {true, OP_REMAINDER},
    [TN_ELEMENTWISE_ROUND] = {true, OP_ROUND},
    [TN_ELEMENTWISE_RSQRT] = {true, OP_RSQRT},
    [TN_ELEMENTWISE_SIGMOID] = {true, OP_SIGMOID},
    [TN_ELEMENTWISE_SIGN] = {true, OP_SIGN},
    [TN_ELEMENTWISE_SILU] = {true, OP_SILU},
    [TN_ELEMENTWISE_SIN] = {true, OP_SIN},
    [TN_ELEMENTWISE_SQRT] = {true, OP_SQRT},
    [TN_ELEMENTWISE_SUB] = {true, OP_SUB},
    [TN_ELEMENTWISE_TANH] = {true, OP_TANH},
    [TN_ELEMENTWISE_TRUNC] = {true, OP_TRUNC},
    [TN_ELEMENTWISE_TRUNC_DIVIDE] = {true, OP_TRUNC_DIVIDE},
};

typedef struct compiler {
    const tn_expression *expression;
    map_code *code;
    bool failed;
    int accumulator; /* the operand that each holds, or TN_NO_OPERAND */
    int saved[MAP_SAVED];
} compiler;

static void emit_step(compiler *c, int op, int source, bool swapped) {
    map_code *code = c->code;
    c->failed |= code->step_count == MAP_STEPS;
    if (c->failed) return;
    code->steps[code->step_count++] = (map_step){(uint8_t)op, (uint8_t)source, swapped, false};
}

static void emit_load(compiler *c, int source) {
    if (source != SOURCE_RESULT) emit_step(c, OP_LOAD, source, false);
}

static void emit_unary(compiler *c, int op, int source) {
    emit_load(c, source);
    emit_step(c, op, SOURCE_RESULT, false);
}

static void emit_binary(compiler *c, int op, int first, int second) {
    const bool swapped = second == SOURCE_RESULT && first != SOURCE_RESULT;
    if (!swapped) emit_load(c, first);
    emit_step(c, op, swapped ? first : second, swapped);
}

/* `high` must not be the accumulator, which the lower bound overwrites. */
static void emit_clamp(compiler *c, int source, int low, int high) {
    if (low == SOURCE_ABSENT)
        emit_load(c, source);
    else
        emit_binary(c, OP_MAXIMUM, source, low);
    if (high != SOURCE_ABSENT) emit_step(c, OP_MINIMUM, high, false);
}

static int constant_source(compiler *c, double value) {
    map_code *code = c->code;
    const uint64_t bits = number_bits(code->dtype, value);
    int index = 0;
    while (index < code->constant_count && code->constants[index] != bits) index++;
    c->failed |= index == MAP_CONSTANTS;
    if (index == code->constant_count && !c->failed) code->constants[code->constant_count++] = bits;
    return SOURCE_CONSTANT + index;
}

static int source_of(compiler *c, int operand) {
    if (operand == TN_NO_OPERAND) return SOURCE_ABSENT;
    if (operand < TN_FIRST_CONSTANT) return SOURCE_INPUT + operand - TN_FIRST_INPUT;
    if (operand < TN_FIRST_RESULT)
        return constant_source(c, c->expression->constants[operand - TN_FIRST_CONSTANT]);
    for (int i = 0; operand != c->accumulator && i < MAP_SAVED; i++)
        if (c->saved[i] == operand) return SOURCE_SAVED + i;
    return SOURCE_RESULT;
}

static void emit_instruction(compiler *c, const tn_instruction *instruction) {
    const tn_elementwise *f = &instruction->function;
    const int first = source_of(c, instruction->operands[0]);
    const int second = source_of(c, instruction->operands[1]);
    const int third = source_of(c, instruction->operands[2]);
    switch (f->kind) {
    case TN_ELEMENTWISE_BOUND: emit_clamp(c, first, second, third); return;
    case TN_ELEMENTWISE_CLAMP: {
        const int low = f->p == -INFINITY ? SOURCE_ABSENT : constant_source(c, f->p);
        const int high = f->q == INFINITY ? SOURCE_ABSENT : constant_source(c, f->q);
        emit_clamp(c, first, low, high);
        return;
    }
    case TN_ELEMENTWISE_WHERE:
        emit_step(c, OP_TEST, first, false);
        emit_binary(c, OP_CHOOSE, second, third);
        return;
    case TN_ELEMENTWISE_BITWISE_NOT:
        emit_binary(c, OP_XOR, first, constant_source(c, c->code->dtype == TN_BOOL ? 1 : -1));
        return;
    case TN_ELEMENTWISE_ISNAN: emit_unary(c, OP_NE, first); return;
    case TN_ELEMENTWISE_LEAKY_RELU:
        emit_binary(c, OP_LEAKY_RELU, first, constant_source(c, f->p));
        return;
    case TN_ELEMENTWISE_SQUARE: emit_binary(c, OP_POW, first, constant_source(c, 2)); return;
    case TN_ELEMENTWISE_CUBE: emit_binary(c, OP_POW, first, constant_source(c, 3)); return;
    default: break;
    }
    if (f->kind >= sizeof single_steps / sizeof *single_steps || !single_steps[f->kind].exists)
        c->failed = true;
    else if (second == SOURCE_ABSENT)
        emit_unary(c, single_steps[f->kind].op, first);
    else
        emit_binary(c, single_steps[f->kind].op, first, second);
}

/* Whether an instruction from `first` on reads the operand. */
static bool is_live(const tn_expression *e, int operand, int first) {
    for (int i = first; operand != TN_NO_OPERAND && i < e->instruction_count; i++)
        for (int j = 0; j < 3; j++)
            if (e->instructions[i].operands[j] == operand) return true;
    return false;
}

/* Before instruction `index`, saves the accumulator if it would be lost too soon. */
static void save_accumulator(compiler *c, int index) {
    const tn_instruction *next = &c->expression->instructions[index];
    const bool is_upper_bound =
        next->function.kind == TN_ELEMENTWISE_BOUND && next->operands[2] == c->accumulator;
    if (!is_upper_bound && !is_live(c->expression, c->accumulator, index + 1)) return;
    int slot = 0;
    while (slot < MAP_SAVED && is_live(c->expression, c->saved[slot], index)) slot++;
    c->failed |= slot == MAP_SAVED;
    if (c->failed) return;
    c->saved[slot] = c->accumulator;
    emit_step(c, OP_SAVE, SOURCE_SAVED + slot, false);
    if (is_upper_bound) c->accumulator = TN_NO_OPERAND;
}

bool map_compile(map_code *code, const tn_expression *e, tn_dtype dtype) {
    *code = (map_code){.dtype = dtype};
    compiler c = {.expression = e, .code = code, .failed = e->input_count > MAP_INPUTS};
    c.accumulator = TN_NO_OPERAND;
    for (int i = 0; i < MAP_SAVED; i++) c.saved[i] = TN_NO_OPERAND;
    for (int i = 0; i < e->instruction_count && !c.failed; i++) {
        if (i > 0) save_accumulator(&c, i);
        emit_instruction(&c, &e->instructions[i]);
        c.accumulator = TN_FIRST_RESULT + i;

        /* Halves are computed as floats. The last result is rounded as it is stored. */
        const tn_dtype result = e->dtypes[c.accumulator];
        if ((result == TN_F16 || result == TN_BF16) && i + 1 < e->instruction_count && !c.failed)
            code->steps[code->step_count - 1].rounds = true;
    }
    return !c.failed;
}
