/* Lowering an expression. A function that a dtype has no kernel for is computed in a wider one. */
#include "backends/simd/elementwise/program.h"

#include "backends/simd/elementwise/division.h"

const uint8_t function_maps[MAX_FUNCTIONS] = {
    [TN_ELEMENTWISE_ABS] = MAP_abs,
    [TN_ELEMENTWISE_ACOS] = MAP_acos,
    [TN_ELEMENTWISE_ACOSH] = MAP_acosh,
    [TN_ELEMENTWISE_ADD] = MAP_add,
    [TN_ELEMENTWISE_AFFINE] = MAP_affine,
    [TN_ELEMENTWISE_ASIN] = MAP_asin,
    [TN_ELEMENTWISE_ASINH] = MAP_asinh,
    [TN_ELEMENTWISE_ATAN] = MAP_atan,
    [TN_ELEMENTWISE_ATAN2] = MAP_atan2,
    [TN_ELEMENTWISE_ATANH] = MAP_atanh,
    [TN_ELEMENTWISE_BITWISE_AND] = MAP_bitwise_and,
    [TN_ELEMENTWISE_BITWISE_LEFT_SHIFT] = MAP_bitwise_left_shift,
    [TN_ELEMENTWISE_BITWISE_NOT] = MAP_bitwise_not,
    [TN_ELEMENTWISE_BITWISE_OR] = MAP_bitwise_or,
    [TN_ELEMENTWISE_BITWISE_RIGHT_SHIFT] = MAP_bitwise_right_shift,
    [TN_ELEMENTWISE_BITWISE_XOR] = MAP_bitwise_xor,
    [TN_ELEMENTWISE_CEIL] = MAP_ceil,
    [TN_ELEMENTWISE_CLAMP] = MAP_clamp,
    [TN_ELEMENTWISE_COS] = MAP_cos,
    [TN_ELEMENTWISE_COSH] = MAP_cosh,
    [TN_ELEMENTWISE_CUBE] = MAP_cube,
    [TN_ELEMENTWISE_DIV] = MAP_div,
    [TN_ELEMENTWISE_ELU] = MAP_elu,
    [TN_ELEMENTWISE_EQ] = MAP_eq,
    [TN_ELEMENTWISE_ERF] = MAP_erf,
    [TN_ELEMENTWISE_EXP] = MAP_exp,
    [TN_ELEMENTWISE_EXPM1] = MAP_expm1,
    [TN_ELEMENTWISE_FLOOR] = MAP_floor,
    [TN_ELEMENTWISE_FLOOR_DIVIDE] = MAP_floor_divide,
    [TN_ELEMENTWISE_FMOD] = MAP_fmod,
    [TN_ELEMENTWISE_GELU] = MAP_gelu,
    [TN_ELEMENTWISE_GELU_TANH] = MAP_gelu_tanh,
    [TN_ELEMENTWISE_HARDSIGMOID] = MAP_hardsigmoid,
    [TN_ELEMENTWISE_HARDSWISH] = MAP_hardswish,
    [TN_ELEMENTWISE_ISINF] = MAP_isinf,
    [TN_ELEMENTWISE_LE] = MAP_le,
    [TN_ELEMENTWISE_LEAKY_RELU] = MAP_leaky_relu,
    [TN_ELEMENTWISE_LOG] = MAP_log,
    [TN_ELEMENTWISE_LOG10] = MAP_log10,
    [TN_ELEMENTWISE_LOG1P] = MAP_log1p,
    [TN_ELEMENTWISE_LOG2] = MAP_log2,
    [TN_ELEMENTWISE_LT] = MAP_lt,
    [TN_ELEMENTWISE_MAXIMUM] = MAP_maximum,
    [TN_ELEMENTWISE_MINIMUM] = MAP_minimum,
    [TN_ELEMENTWISE_MISH] = MAP_mish,
    [TN_ELEMENTWISE_MUL] = MAP_mul,
    [TN_ELEMENTWISE_NE] = MAP_ne,
    [TN_ELEMENTWISE_NEG] = MAP_neg,
    [TN_ELEMENTWISE_POW] = MAP_pow,
    [TN_ELEMENTWISE_RECIPROCAL] = MAP_reciprocal,
    [TN_ELEMENTWISE_RELU] = MAP_clamp,
    [TN_ELEMENTWISE_RELU_BACKWARD] = MAP_relu_backward,
    [TN_ELEMENTWISE_REMAINDER] = MAP_remainder,
    [TN_ELEMENTWISE_ROUND] = MAP_round,
    [TN_ELEMENTWISE_RSQRT] = MAP_rsqrt,
    [TN_ELEMENTWISE_SIGMOID] = MAP_sigmoid,
    [TN_ELEMENTWISE_SIGN] = MAP_sign,
    [TN_ELEMENTWISE_SILU] = MAP_silu,
    [TN_ELEMENTWISE_SIN] = MAP_sin,
    [TN_ELEMENTWISE_SINH] = MAP_sinh,
    [TN_ELEMENTWISE_SOFTPLUS] = MAP_softplus,
    [TN_ELEMENTWISE_SQRT] = MAP_sqrt,
    [TN_ELEMENTWISE_SQUARE] = MAP_square,
    [TN_ELEMENTWISE_SUB] = MAP_sub,
    [TN_ELEMENTWISE_TAN] = MAP_tan,
    [TN_ELEMENTWISE_TANH] = MAP_tanh,
    [TN_ELEMENTWISE_TRUNC] = MAP_trunc,
    [FUNCTION_MATCHES] = MAP_matches,
    [FUNCTION_NAN_TO_ZERO] = MAP_nan_to_zero,
};

/* Until slots are shared out, step i writes slot FIRST_TEMPORARY_SLOT + i. */
typedef struct value {
    int slot;
    tn_dtype dtype;
} value;

static const value absent = {0, TN_DTYPE_DEFAULT};

static bool is_constant(value x) {
    return x.slot >= FIRST_CONSTANT_SLOT && x.slot < FIRST_TEMPORARY_SLOT;
}

static value constant_from(program *p, tn_dtype dtype, const void *from, tn_dtype from_dtype) {
    p->overflowed |= p->constant_count == MAX_CONSTANTS;
    if (p->overflowed) return (value){0, dtype};
    const int index = p->constant_count++;
    tn_convert(&p->constants[index], dtype, from, from_dtype, 1);
    p->shifts[FIRST_CONSTANT_SLOT + index] = (uint8_t)size_shift(dtype);
    return (value){FIRST_CONSTANT_SLOT + index, dtype};
}

static value constant(program *p, tn_dtype dtype, double number) {
    return constant_from(p, dtype, &number, TN_F64);
}

/* NaN unless it is a constant float. */
static double known_float(const program *p, value x) {
    double number = NAN;
    if (is_constant(x))
        tn_convert(&number, TN_F64, &p->constants[x.slot - FIRST_CONSTANT_SLOT], x.dtype, 1);
    return number;
}

static int widest_of(value a, tn_dtype result) {
    return (int)max(size_shift(a.dtype), size_shift(result));
}

static step *add_step(program *p, step_kind kind, tn_dtype result, value a, value b, value c) {
    p->overflowed |= p->step_count == MAX_STEPS;
    step *s = &p->steps[p->step_count - (p->step_count == MAX_STEPS)];
    p->step_count += !p->overflowed;
    *s = (step){
        .kind = (uint8_t)kind,
        .in = {(uint8_t)a.slot, (uint8_t)(b.dtype ? b : a).slot, (uint8_t)(c.dtype ? c : a).slot},
        .shift = (uint8_t)size_shift(result)};
    p->widest_shift = (int)max(p->widest_shift, widest_of(a, result));
    p->cost += 1 << widest_of(a, result);
    return s;
}

static value last_result(const program *p, tn_dtype dtype) {
    return (value){FIRST_TEMPORARY_SLOT + p->step_count - 1, dtype};
}

static value call(program *p, map_kernel *kernel, tn_dtype result, value a, value b, double first,
                  double second) {
    step *s = add_step(p, STEP_MAP, result, a, b, absent);
    s->kernel = kernel;
    s->p = first;
    s->q = second;
    p->overflowed |= !kernel;
    return last_result(p, result);
}

static value cast(program *p, value x, tn_dtype dtype) {
    if (!x.dtype || x.dtype == dtype) return x;
    if (is_constant(x))
        return constant_from(p, dtype, &p->constants[x.slot - FIRST_CONSTANT_SLOT], x.dtype);
    tn_dtype reached;
    map_kernel *kernel = cast_step(x.dtype, dtype, &reached);
    x = kernel ? call(p, kernel, reached, x, absent, 0, 0) : (value){x.slot, reached};
    return cast(p, x, dtype);
}

/* The result of a half is left in f32 where it was computed so. */
static value map(program *p, map_kind kind, value a, value b, double first, double second) {
    if (!map_for(a.dtype, kind) && !is_real(a.dtype) && size_shift(a.dtype) < 2) {
        const bool is_unsigned = tn_dtype_in(a.dtype, TN_DTYPES_UNSIGNED);
        const tn_dtype wide = is_half(a.dtype) ? TN_F32 : is_unsigned ? TN_U32 : TN_I32;
        a = cast(p, a, wide);
    }
    b = cast(p, b, a.dtype);
    const bool is_costly = kind >= MAP_fmod || kind == MAP_pow;
    p->cost += (kind == MAP_pow ? 12 : is_costly ? 3 : 0) << size_shift(a.dtype);
    return call(p, map_for(a.dtype, kind), map_gives_bools(kind) ? TN_BOOL : a.dtype, a, b, first,
                second);
}

static value unary(program *p, map_kind kind, value a) { return map(p, kind, a, absent, 0, 0); }
static value binary(program *p, map_kind kind, value a, value b) {
    return map(p, kind, a, b, 0, 0);
}

/* A constant float goes into the parameters of `affine`, which rounds the same. */
static value arithmetic(program *p, map_kind kind, value a, value b) {
    const bool swaps = is_constant(a);
    const double number = is_real(a.dtype) ? known_float(p, swaps ? a : b) : NAN;
    if (isnan(number)) return binary(p, kind, a, b);
    const value x = swaps ? b : a;
    if (kind == MAP_mul) return map(p, MAP_affine, x, absent, number, -0.0);
    if (kind == MAP_add) return map(p, MAP_affine, x, absent, 1, number);
    return map(p, MAP_affine, x, absent, swaps ? -1 : 1, swaps ? number : -number);
}

static value power(program *p, value a, value b) {
    const double exponent = known_float(p, b), size = fabs(exponent);
    if (exponent == 2) return binary(p, MAP_mul, a, a);
    if (exponent == 3) return unary(p, MAP_cube, a);
    if (size != 0.5 && size != 1 && size != 2) return binary(p, MAP_pow, a, b);
    if (size == 0.5) a = unary(p, MAP_root, a);
    if (exponent < 0) a = unary(p, MAP_reciprocal, a);
    return size == 2 ? unary(p, MAP_square, a) : a;
}

static value bound(program *p, value a, value low, value high) {
    const double least = low.dtype ? known_float(p, low) : -INFINITY;
    const double most = high.dtype ? known_float(p, high) : INFINITY;
    if (is_floating(a.dtype) && !isnan(least) && !isnan(most))
        return map(p, MAP_clamp, a, absent, least, most);
    if (low.dtype) a = binary(p, MAP_maximum, a, low);
    return high.dtype ? binary(p, MAP_minimum, a, high) : a;
}

/* Floats that are twice as wide as the integers divide them exactly. */
static value divide_integers(program *p, map_kind kind, value a, value b) {
    const value nonzero = cast(p, b, TN_BOOL);
    add_step(p, STEP_CHECK_DIVISOR, TN_BOOL, nonzero, absent, absent);
    if (size_shift(a.dtype) == 3) {
        p->cost += 64;
        return call(p, divide_long, a.dtype, a, b, a.dtype, kind);
    }
    const tn_dtype wide = size_shift(a.dtype) == 2 ? TN_F64 : TN_F32;
    a = cast(p, a, wide);
    const value result = binary(p, kind, a, cast(p, b, wide));
    return wide == TN_F32 ? cast(p, result, TN_I32) : result;
}

static value of_integers(program *p, tn_elementwise_kind kind, value a, value b) {
    const bool is_signed = tn_dtype_in(a.dtype, TN_DTYPES_SIGNED);
    switch (kind) {
    case TN_ELEMENTWISE_ISNAN:
    case TN_ELEMENTWISE_ISINF: return constant(p, TN_BOOL, 0);
    case TN_ELEMENTWISE_ABS: return is_signed ? unary(p, MAP_abs, a) : a;
    case TN_ELEMENTWISE_RELU: return is_signed ? bound(p, a, constant(p, a.dtype, 0), absent) : a;
    case TN_ELEMENTWISE_SIGN: {
        const value low = is_signed ? constant(p, a.dtype, -1) : absent;
        return bound(p, a, low, constant(p, a.dtype, 1));
    }
    case TN_ELEMENTWISE_POW: {
        const double exponent = known_float(p, b);
        if (exponent != 2 && exponent != 3) return binary(p, MAP_pow, a, b);
        return binary(p, MAP_mul, exponent == 2 ? a : binary(p, MAP_mul, a, a), a);
    }
    case TN_ELEMENTWISE_TRUNC_DIVIDE: return divide_integers(p, MAP_div, a, b);
    case TN_ELEMENTWISE_FLOOR_DIVIDE:
    case TN_ELEMENTWISE_FMOD:
    case TN_ELEMENTWISE_REMAINDER: return divide_integers(p, function_maps[kind], a, b);
    default: return binary(p, kind == FUNCTION_MATCHES ? MAP_eq : function_maps[kind], a, b);
    }
}

static value quantization(program *p, const tn_elementwise *f, tn_dtype result, value a) {
    const bool quantizes = f->kind == TN_ELEMENTWISE_QUANTIZE;
    const tn_dtype bytes = quantizes ? result : a.dtype;
    p->overflowed |= !is_byte(bytes) || (quantizes ? a.dtype : result) != TN_F32;
    add_step(p, quantizes ? STEP_QUANTIZE : STEP_DEQUANTIZE, result, a, absent, absent)
        ->quantization[0] = quant_params_of(f, bytes);
    return last_result(p, result);
}

/* The result may still need a cast to `dtype`. */
static value lower(program *p, const tn_elementwise *f, tn_dtype dtype, value a, value b, value c) {
    switch (f->kind) {
    case TN_ELEMENTWISE_IDENTITY:
    case TN_ELEMENTWISE_CAST: return a;
    case TN_ELEMENTWISE_QUANTIZE:
    case TN_ELEMENTWISE_DEQUANTIZE: return quantization(p, f, dtype, a);
    case TN_ELEMENTWISE_BOUND: return bound(p, a, b, c);
    case TN_ELEMENTWISE_GT: return binary(p, MAP_lt, b, a);
    case TN_ELEMENTWISE_GE: return binary(p, MAP_le, b, a);
    case TN_ELEMENTWISE_WHERE:
        add_step(p, STEP_SELECT, dtype, a, b, c);
        return last_result(p, dtype);
    default: break;
    }
    if (!is_floating(a.dtype)) return of_integers(p, f->kind, a, b);
    const map_kind kind = function_maps[f->kind];
    if (f->kind == TN_ELEMENTWISE_ISNAN) return binary(p, MAP_ne, a, a);
    if (f->kind == TN_ELEMENTWISE_SELU)
        return map(p, MAP_affine, map(p, MAP_elu, a, absent, f->p, 1), absent, f->q, -0.0);
    if (kind == MAP_add || kind == MAP_sub || kind == MAP_mul) return arithmetic(p, kind, a, b);
    if (kind == MAP_reciprocal && is_half(a.dtype))
        return binary(p, MAP_div, constant(p, a.dtype, 1), a);
    if (kind == MAP_pow) return power(p, a, b);
    p->overflowed |= kind == MAP_copy;
    return map(p, kind, a, b, f->p, f->q);
}

/* The residual sum of a quantized network has a micro-kernel of its own. */
static void fuse_quantized_add(program *p) {
    const step *s = p->steps;
    if (p->step_count != 4 || s[0].kind != STEP_DEQUANTIZE || s[1].kind != STEP_DEQUANTIZE ||
        s[2].kind != STEP_MAP || s[2].kernel != simd.isa.map[MAP_add] || s[3].kind != STEP_QUANTIZE)
        return;
    if (min(s[2].in[0], s[2].in[1]) != FIRST_TEMPORARY_SLOT || s[2].in[0] == s[2].in[1]) return;
    p->steps[0] =
        (step){.kind = STEP_QUANTIZED_ADD,
               .in = {s[0].in[0], s[1].in[0], s[0].in[0]},
               .quantization = {s[3].quantization[0], s[0].quantization[0], s[1].quantization[0]}};
    p->step_count = 1;
    p->result = FIRST_TEMPORARY_SLOT;
}

static void note_use(program *p, int slot) {
    if (slot < FIRST_CONSTANT_SLOT)
        p->inputs |= 1U << slot;
    else if (slot < FIRST_TEMPORARY_SLOT)
        p->filled |= 1U << (slot - FIRST_CONSTANT_SLOT);
}

/* From the last step back, gives each result the lowest slot that is free until its last reader. */
static void share_slots(program *p) {
    uint8_t slots[MAX_STEPS];
    memset(slots, 0, (size_t)p->step_count);
    uint32_t taken = 0;
    note_use(p, p->result);
    if (p->step_count == 0) return;
    p->result = slots[p->step_count - 1] = FIRST_TEMPORARY_SLOT;
    p->temporary_count = 1;
    for (int i = p->step_count - 1; i >= 0 && !p->overflowed; i--) {
        step *s = &p->steps[i];
        if (!slots[i]) slots[i] = (uint8_t)(FIRST_TEMPORARY_SLOT + __builtin_ctz(~taken));
        s->out = slots[i];
        const uint32_t own = 1U << (s->out - FIRST_TEMPORARY_SLOT);
        taken |= own;
        for (int k = 0; k < 3; k++) {
            note_use(p, s->in[k]);
            if (s->in[k] < FIRST_TEMPORARY_SLOT) continue;
            uint8_t *slot = &slots[s->in[k] - FIRST_TEMPORARY_SLOT];
            if (!*slot) *slot = (uint8_t)(FIRST_TEMPORARY_SLOT + __builtin_ctz(~taken));
            taken |= 1U << (*slot - FIRST_TEMPORARY_SLOT);
            s->in[k] = *slot;
        }
        p->temporary_count = (int)max(p->temporary_count, 32 - __builtin_clz(taken));
        p->overflowed |= p->temporary_count > MAX_TEMPORARIES;
        taken &= ~own;
    }
}

bool program_compile(program *p, const tn_expression *e, const tn_operand *const *inputs,
                     tn_dtype dtype) {
    memset(p, 0, offsetof(program, shifts));
    value operands[1 + TN_EXPRESSION_OPERANDS], *values = operands + 1;
    values[TN_NO_OPERAND] = absent;
    p->input_count = e->input_count;
    for (int i = 0; i < e->input_count; i++) {
        const tn_dtype own = e->dtypes[i];
        if (own > TN_F64) return false;
        p->shifts[i] = (uint8_t)size_shift(own);
        const bool is_single = inputs && has_one_value(inputs[i]);
        values[i] = is_single ? constant_from(p, own, inputs[i]->data, own) : (value){i, own};
    }
    for (int i = 0; i < e->constant_count; i++) {
        const int operand = TN_FIRST_CONSTANT + i;
        values[operand] = constant(p, e->dtypes[operand], e->constants[i]);
    }
    value result = values[0];
    for (int i = 0; i < e->instruction_count; i++) {
        const tn_instruction *next = &e->instructions[i];
        const tn_dtype own = e->dtypes[TN_FIRST_RESULT + i];
        if (own > TN_F64 || (int)next->function.kind >= MAX_FUNCTIONS) return false;
        result = lower(p, &next->function, own, values[next->operands[0]],
                       values[next->operands[1]], values[next->operands[2]]);
        values[TN_FIRST_RESULT + i] = result = cast(p, result, own);
    }
    result = cast(p, result, dtype);
    if (result.slot < FIRST_TEMPORARY_SLOT)
        p->step_count = 0;
    else
        p->step_count = result.slot - FIRST_TEMPORARY_SLOT + 1;
    p->result = result.slot;
    p->dtype = dtype;
    p->widest_shift = (int)max(p->widest_shift, size_shift(dtype));
    p->cost = (int)max(p->cost, 1 << p->widest_shift);
    fuse_quantized_add(p);
    share_slots(p);
    return !p->overflowed;
}
