/* Elementwise operators, alone or in chains. The steps are arguments, so that no chain needs
 * compiling; every work-item takes the same branches, and shares their cost among its elements. */
#define EACH(statement)                                                                            \
    UNROLL for (int i = 0; i < MAP_ITEMS; i++) { statement; }

#if VARIANT == VARIANT_INTEGER
FUNCTION bool is_negative(int dtype, number x) { return dtype != TN_U64 && x < 0; }

FUNCTION number power(int dtype, number x, number y) {
    if (is_negative(dtype, y) && x != 1 && x != -1) return 0;
    number result = 1;
    for (uint64_t bits = y; bits; bits >>= 1, x = times(x, x))
        if (bits & 1) result = times(result, x);
    return result;
}

/* The lowest integer over -1 would overflow. */
FUNCTION number division(int op, int dtype, number x, number y) {
    number quotient = dtype == TN_U64 ? (number)((uint64_t)x / (uint64_t)y)
                      : y == -1       ? minus(0, x)
                                      : x / y;
    number rest = minus(x, times(quotient, y));
    bool lower = rest != 0 && is_negative(dtype, x) != is_negative(dtype, y);
    if (op == OP_TRUNC_DIVIDE || op == OP_FMOD) return op == OP_FMOD ? rest : quotient;
    return op == OP_FLOOR_DIVIDE ? quotient - lower : lower ? rest + y : rest;
}

RARE_FUNCTION number rare(int op, int dtype, number x, number y, memory faults) {
    number fill = is_negative(dtype, x) ? -1 : 0;
    switch (op) {
    case OP_SIGN: return fill | (x != 0);
    case OP_POW: return power(dtype, x, y);
    case OP_SHIFT_LEFT: return (uint64_t)y < 64 ? (number)((uint64_t)x << y) : 0;
    case OP_SHIFT_RIGHT: return fill ^ ((uint64_t)y < 64 ? (number)((uint64_t)(x ^ fill) >> y) : 0);
    }
    if (y != 0) return division(op, dtype, x, y);
    report_fault(faults, FAULT_DIVISION, 0, 0);
    return 0;
}
#else
/* Some libraries' tanh stops just short of 1, and gradients multiply the gap by large inputs. */
#define TANH_IS_ONE (VARIANT == VARIANT_F64 ? REAL(19.1) : REAL(9.1))

FUNCTION number division(int op, number x, number y) {
    number rest = fmod(x, y);
    bool lower = rest != 0 && (rest < 0) != (y < 0);
    if (op != OP_FLOOR_DIVIDE) return op == OP_REMAINDER && lower ? rest + y : rest;
    number quotient = round((x - rest) / y) - lower;
    return y == 0 ? x / y : quotient == 0 ? copysign(REAL(0.0), x / y) : quotient;
}

RARE_FUNCTION number rare(int op, int dtype, number x, number y, memory faults) {
    switch (op) {
    case OP_SIGN: return (x > 0) - (x < 0);
    case OP_POW: return y == 2 ? x * x : pow(x, y);
    case OP_GELU: return gelu(x);
    case OP_GELU_TANH: return gelu_tanh(x);
    case OP_TANH: return fabs(x) > TANH_IS_ONE ? copysign(REAL(1.0), x) : tanh(x);
    case OP_ERF: return erf(x);
    case OP_LOG: return log(x);
    case OP_LOG1P: return log1p(x);
    case OP_EXPM1: return expm1(x);
    case OP_SIN: return sin(x);
    case OP_COS: return cos(x);
    case OP_ATAN2: return atan2(x, y);
    case OP_FLOOR: return floor(x);
    case OP_CEIL: return ceil(x);
    case OP_TRUNC: return trunc(x);
    case OP_ROUND: return rint(x);
    case OP_ISINF: return fabs(x) == FLOAT_INFINITY;
    default: return division(op, x, y);
    }
}
#endif

FUNCTION void apply(int op, int dtype, number *x, const number *y, memory faults) {
    switch (op) {
    case OP_LOAD: EACH(x[i] = y[i]) break;
    case OP_ADD: EACH(x[i] = plus(x[i], y[i])) break;
    case OP_SUB: EACH(x[i] = minus(x[i], y[i])) break;
    case OP_MUL: EACH(x[i] = times(x[i], y[i])) break;
    case OP_MAXIMUM: EACH(x[i] = combine(OP_MAXIMUM, dtype, x[i], y[i])) break;
    case OP_MINIMUM: EACH(x[i] = combine(OP_MINIMUM, dtype, x[i], y[i])) break;
    case OP_RELU: EACH(x[i] = less(dtype, x[i], 0) ? 0 : x[i]) break;
    case OP_EQ: EACH(x[i] = x[i] == y[i]) break;
    case OP_NE: EACH(x[i] = x[i] != y[i]) break;
    case OP_LT: EACH(x[i] = less(dtype, x[i], y[i])) break;
    case OP_GT: EACH(x[i] = less(dtype, y[i], x[i])) break;
    case OP_LE: EACH(x[i] = less(dtype, x[i], y[i]) || x[i] == y[i]) break;
    case OP_GE: EACH(x[i] = less(dtype, y[i], x[i]) || x[i] == y[i]) break;
#if VARIANT == VARIANT_INTEGER
    case OP_NEG: EACH(x[i] = minus(0, x[i])) break;
    case OP_ABS: EACH(x[i] = is_negative(dtype, x[i]) ? minus(0, x[i]) : x[i]) break;
    case OP_AND: EACH(x[i] &= y[i]) break;
    case OP_OR: EACH(x[i] |= y[i]) break;
    case OP_XOR: EACH(x[i] ^= y[i]) break;
#else
    case OP_NEG: EACH(x[i] = -x[i]) break;
    case OP_ABS: EACH(x[i] = fabs(x[i])) break;
    case OP_DIV: EACH(x[i] = x[i] / y[i]) break;
    case OP_RECIPROCAL: EACH(x[i] = 1 / x[i]) break;
    case OP_SQRT: EACH(x[i] = sqrt(x[i])) break;
    case OP_RSQRT: EACH(x[i] = 1 / sqrt(x[i])) break;
    case OP_EXP: EACH(x[i] = exp(x[i])) break;
    case OP_SIGMOID:
    case OP_SILU: EACH(x[i] = (op == OP_SILU ? x[i] : 1) * sigmoid(x[i])) break;
    case OP_HARDSIGMOID:
    case OP_HARDSWISH: EACH(x[i] = (op == OP_HARDSWISH ? x[i] : 1) * hardsigmoid(x[i])) break;
    case OP_LEAKY_RELU: EACH(x[i] = x[i] > 0 ? x[i] : x[i] * y[i]) break;
#endif
    default: EACH(x[i] = rare(op, dtype, x[i], y[i], faults))
    }
}

/* Where an operand has the work-item's elements. */
FUNCTION void locate_all(ARGUMENT const map_arguments *a, int operand, const uint32_t *elements,
                         int *at) {
    EACH(at[i] = elements[i])
    if (a->dense >> operand & 1) return;
    uint32_t rest[MAP_ITEMS];
    EACH(rest[i] = elements[i]; at[i] = 0)
    for (int d = 0; d < a->walk.rank; d++)
        EACH(at[i] += divmod(&rest[i], a->walk.dims[d].extent) * a->walk.dims[d].strides[operand])
}

KERNEL(map, map_arguments) {
    uint32_t first = (uint32_t)GROUP_ID * GROUP_SIZE * MAP_ITEMS + LOCAL_ID, elements[MAP_ITEMS];
    if (first >= a.count || STOPPED_BY_FAULT) return;
    /* Past the end, a work-item repeats its first element. */
    EACH(elements[i] = first + i * GROUP_SIZE < a.count ? first + i * GROUP_SIZE : first)

    number x[MAP_ITEMS], y[MAP_ITEMS], saved[MAP_SAVED][MAP_ITEMS];
    int at[MAP_ITEMS], holds[MAP_ITEMS];
    EACH(x[i] = saved[0][i] = saved[1][i] = saved[2][i] = holds[i] = 0)
    for (uint32_t n = 0; n < a.step_count; n++) {
        int op = a.steps[n].op, source = a.steps[n].source;
        if (source == SOURCE_RESULT) {
            EACH(y[i] = x[i])
        } else if (source >= SOURCE_CONSTANT) {
            EACH(y[i] = NUMBER_OF(a.constants[source - SOURCE_CONSTANT]))
        } else if (source >= SOURCE_SAVED) {
            /* An index that is not constant would move the array out of registers. */
            UNROLL for (int slot = 0; slot < MAP_SAVED; slot++) {
                if (source != SOURCE_SAVED + slot) continue;
                EACH(y[i] = saved[slot][i] = op == OP_SAVE ? x[i] : saved[slot][i])
            }
        } else {
            memory input = source == 1   ? BUFFER(1)
                           : source == 2 ? BUFFER(2)
                           : source == 3 ? BUFFER(3)
                           : source == 4 ? BUFFER(4)
                           : source == 5 ? BUFFER(5)
                                         : BUFFER(6);
            locate_all(&a, source, elements, at);
            EACH(y[i] = load(input, a.dtypes[source], at[i]))
        }
        if (a.steps[n].swapped) EACH(number was = x[i]; x[i] = y[i]; y[i] = was)
        if (op == OP_TEST)
            EACH(holds[i] = y[i] != 0)
        else if (op == OP_CHOOSE)
            EACH(x[i] = holds[i] ? x[i] : y[i])
        else if (op != OP_SAVE)
            apply(op, a.dtypes[MAP_INPUTS + 1], x, y, BUFFER(7));
        if (VARIANT == VARIANT_MIXED && a.steps[n].rounds)
            EACH(x[i] = as_stored(a.dtypes[MAP_INPUTS + 1], x[i]))
    }
    locate_all(&a, 0, elements, at);
    EACH(store(BUFFER(0), a.dtypes[0], at[i], x[i]))
}
