/* Building elementwise code: from functions to the kernels' steps. */
#include <math.h>

#include "backends/gpu/map.h"

/* The step of each function that is one, plus 1. */
#define STEP_OF(name, ...) [TN_ELEMENTWISE_##name] = 1 + MAP_##name,
static const uint8_t steps_of[] = {MAP_PLAIN_STEPS(STEP_OF) MAP_LONG_STEPS(STEP_OF)};
#undef STEP_OF

static bool is_real(tn_dtype dtype) { return tn_dtype_in(dtype, TN_DTYPES_FLOAT); }

/* Gives the next of `most` values from `first` on. Once the code has failed, that is always 0. */
static int add_value(map_code *code, uint8_t *count, int first, int most, tn_dtype dtype) {
    code->failed |= *count == most || !tn_dtype_in(dtype, TN_DTYPES_COMPUTE);
    if (code->failed) return 0;
    code->has_f64 |= dtype == TN_F64;
    code->listing.dtypes[first + *count] = (uint8_t)dtype;
    return first + (*count)++;
}

int map_input(map_code *code, tn_dtype dtype) {
    return add_value(code, &code->listing.input_count, 0, MAP_INPUTS, dtype);
}

static int add_constant(map_code *code, tn_dtype dtype, union map_constant constant) {
    const int value =
        add_value(code, &code->listing.constant_count, MAP_FIRST_CONSTANT, MAP_CONSTANTS, dtype);
    if (!code->failed) code->constants[value - MAP_FIRST_CONSTANT] = constant;
    return value;
}

int map_constant(map_code *code, tn_dtype dtype, double value) {
    return add_constant(code, dtype,
                        is_real(dtype) ? (union map_constant){.real = value}
                                       : (union map_constant){.whole = (int64_t)value});
}

int map_element(map_code *code, tn_dtype dtype, const void *element) {
    union map_constant constant;
    tn_convert(&constant, is_real(dtype) ? TN_F64 : number_dtype(dtype), element, dtype, 1);
    return add_constant(code, dtype, constant);
}

void map_encode_constants(const map_code *code, uint64_t *bits) {
    for (int i = 0; i < code->listing.constant_count; i++)
        bits[i] = is_real(map_dtype(code, MAP_FIRST_CONSTANT + i))
                      ? number_bits(code->has_f64 ? TN_F64 : TN_F32, code->constants[i].real)
                      : (uint64_t)code->constants[i].whole;
}

static int add_step(map_code *code, int op, tn_dtype dtype, int x, int y, int z) {
    map_listing *listing = &code->listing;
    const int value = add_value(code, &listing->step_count, MAP_FIRST_RESULT, MAP_STEPS, dtype);
    if (code->failed) return value;
    const tn_dtype from = op == MAP_WHERE ? TN_U64 : map_dtype(code, x);
    listing->steps[value - MAP_FIRST_RESULT] =
        (map_step){(uint8_t)op,
                   (uint8_t)from,
                   (uint8_t)(op == MAP_WHERE ? TN_U64 : dtype),
                   {(uint8_t)x, (uint8_t)(y < 0 ? x : y), (uint8_t)(z < 0 ? x : z)}};
    code->has_long_steps |= op >= MAP_TRUNC_DIVIDE;
    code->divides_integers |= op >= MAP_TRUNC_DIVIDE && op <= MAP_REMAINDER && !is_real(from);
    return value;
}

int map_cast(map_code *code, tn_dtype dtype, int value) {
    if (value == NO_VALUE || map_dtype(code, value) == dtype) return value;
    return add_step(code, MAP_CAST, dtype, value, NO_VALUE, NO_VALUE);
}

static int add_clamp(map_code *code, tn_dtype dtype, int x, int low, int high) {
    if (low != NO_VALUE) x = add_step(code, MAP_MAXIMUM, dtype, x, low, NO_VALUE);
    return high == NO_VALUE ? x : add_step(code, MAP_MINIMUM, dtype, x, high, NO_VALUE);
}

/* The functions whose parameters become constants. */
static int apply_parameters(map_code *code, tn_dtype dtype, tn_elementwise f, int x) {
    const bool clamps = f.kind == TN_ELEMENTWISE_CLAMP;
    const int p = clamps && f.p == -INFINITY ? NO_VALUE : map_constant(code, dtype, f.p);
    if (f.kind == TN_ELEMENTWISE_LEAKY_RELU)
        return add_step(code, MAP_LEAKY_RELU, dtype, x, p, NO_VALUE);
    const int q = clamps && f.q == INFINITY ? NO_VALUE : map_constant(code, dtype, f.q);
    if (clamps) return add_clamp(code, dtype, x, p, q);
    if (f.kind != TN_ELEMENTWISE_SELU) return add_step(code, steps_of[f.kind] - 1, dtype, x, p, q);
    const int elu =
        add_step(code, MAP_ELU, number_dtype(dtype), x, p, map_constant(code, dtype, 1));
    return add_step(code, MAP_MUL, dtype, elu, q, NO_VALUE);
}

int map_apply(map_code *code, tn_dtype dtype, tn_elementwise f, int x, int y, int z) {
    switch (f.kind) {
    case TN_ELEMENTWISE_IDENTITY:
    case TN_ELEMENTWISE_CAST: return map_cast(code, dtype, x);
    case TN_ELEMENTWISE_BOUND: return add_clamp(code, dtype, x, y, z);
    case TN_ELEMENTWISE_AFFINE:
    case TN_ELEMENTWISE_CLAMP:
    case TN_ELEMENTWISE_ELU:
    case TN_ELEMENTWISE_LEAKY_RELU:
    case TN_ELEMENTWISE_SELU:
    case TN_ELEMENTWISE_SOFTPLUS: return apply_parameters(code, dtype, f, x);
    default: break;
    }
    code->failed |= f.kind >= sizeof steps_of || !steps_of[f.kind];
    return code->failed ? 0 : add_step(code, steps_of[f.kind] - 1, dtype, x, y, z);
}

int map_binary(map_code *code, tn_elementwise_kind kind, int x, int y) {
    return map_apply(code, map_dtype(code, x), (tn_elementwise){.kind = kind}, x, y, NO_VALUE);
}

int map_fma(map_code *code, int x, int y, int z) {
    return add_step(code, MAP_AFFINE, map_dtype(code, x), x, y, z);
}

void map_output(map_code *code, int value) {
    code->failed |= code->listing.output_count == MAP_OUTPUTS;
    if (!code->failed) code->listing.results[code->listing.output_count++] = (uint8_t)value;
}

map_code map_copy_code(tn_dtype to, tn_dtype from) {
    map_code code = {0};
    map_output(&code, map_cast(&code, to, map_input(&code, from)));
    return code;
}

tn_status gpu_map(const tn_job *job, const tn_expression *e, const tn_operand *output,
                  const tn_operand *const *inputs) {
    map_code code = {0};
    int numbers[1 + TN_EXPRESSION_OPERANDS] = {NO_VALUE}, *values = numbers - TN_NO_OPERAND;
    int result = 0;
    for (int i = TN_FIRST_INPUT; i < TN_FIRST_INPUT + e->input_count; i++)
        values[i] = map_input(&code, e->dtypes[i]);
    for (int i = 0; i < e->constant_count; i++)
        values[TN_FIRST_CONSTANT + i] =
            map_constant(&code, e->dtypes[TN_FIRST_CONSTANT + i], e->constants[i]);
    for (int i = 0; i < e->instruction_count; i++) {
        const int32_t *operands = e->instructions[i].operands;
        result = map_apply(&code, e->dtypes[TN_FIRST_RESULT + i], e->instructions[i].function,
                           values[operands[0]], values[operands[1]], values[operands[2]]);
        values[TN_FIRST_RESULT + i] = result;
    }
    map_output(&code, map_cast(&code, output->dtype, result));
    code.failed |= e->overflowed;
    return map_run(job, &code, &output, inputs);
}
