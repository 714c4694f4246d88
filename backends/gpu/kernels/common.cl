/* What every kernel may use: the variant's numbers, elements in memory, walks and teams. */
#if VARIANT == VARIANT_F64
typedef double number;
#define REAL(literal) literal
#define NUMBER_OF(bits) BITS_DOUBLE(bits)
#elif VARIANT == VARIANT_INTEGER
typedef int64_t number;
#define NUMBER_OF(bits) ((int64_t)(bits))
#else
typedef float number;
#define REAL(literal) literal##f
#define NUMBER_OF(bits) BITS_FLOAT((uint32_t)(bits))
#endif

/* The variants with one dtype: it, the type that holds it in memory, and how many fill 16 bytes. */
#if VARIANT == VARIANT_F32
#define DTYPE TN_F32
#define PACK 4
typedef float element;
#elif VARIANT == VARIANT_F64
#define DTYPE TN_F64
#define PACK 2
typedef double element;
#elif VARIANT == VARIANT_F16 || VARIANT == VARIANT_BF16
#define DTYPE (VARIANT == VARIANT_F16 ? TN_F16 : TN_BF16)
#define PACK 8
typedef uint16_t element;
#endif

#define FLOAT_INFINITY BITS_FLOAT(0x7f800000u)
#define FLOAT_NAN BITS_FLOAT(0x7fc00000u)

typedef GLOBAL uint8_t *memory;
#define BUFFER(n) (buffer##n + offsets.bytes[n])
#define MORE_BUFFER(n) (more##n + more_offset##n)
#define AS(type, base) ((GLOBAL type *)(base))
#define ITEM_ID ((uint32_t)GROUP_ID * GROUP_SIZE + LOCAL_ID)

FUNCTION int min_int(int a, int b) { return a < b ? a : b; }

/* value / 2^shift, rounded to nearest even. */
FUNCTION uint32_t shift_rounded(uint32_t value, uint32_t shift) {
    return (value + (1u << (shift - 1)) - 1 + (value >> shift & 1)) >> shift;
}

/* Halves are converted by hand, unless the prelude has an instruction for it. */
#ifndef CONVERTS_F16
FUNCTION float f16_to_float(uint32_t bits) {
    uint32_t rest = bits & 0x7fff;
    uint32_t magnitude = rest < 0x400    ? FLOAT_BITS((float)rest * 5.9604644775390625e-8f)
                         : rest < 0x7c00 ? (rest << 13) + 0x38000000
                                         : (rest << 13) | 0x7f800000;
    return BITS_FLOAT((bits & 0x8000) << 16 | magnitude);
}

FUNCTION uint32_t f16_from_float(float value) {
    uint32_t rest = FLOAT_BITS(value) & 0x7fffffff;
    /* Adding a half leaves a small value's rounded multiple of 2^-24 in the lowest bits. */
    uint32_t magnitude = rest < 0x38800000    ? FLOAT_BITS(BITS_FLOAT(rest) + 0.5f) - 0x3f000000
                         : rest < 0x47800000  ? shift_rounded(rest - 0x38000000, 13)
                         : rest <= 0x7f800000 ? 0x7c00
                                              : 0x7e00;
    return (FLOAT_BITS(value) >> 16 & 0x8000) | magnitude;
}
#endif

#ifndef CONVERTS_PAIRS
FUNCTION uint32_t bf16_from_float(float value) {
    return value != value ? 0x7fc0 : shift_rounded(FLOAT_BITS(value), 16);
}

/* Two f16 or bf16 in one word. */
FUNCTION uint32_t pair_from_floats(int dtype, float low, float high) {
    if (dtype == TN_F16) return f16_from_float(high) << 16 | f16_from_float(low);
    return bf16_from_float(high) << 16 | bf16_from_float(low);
}
#endif

/* A float, rounded to f16, bf16 or f32. */
FUNCTION float rounded_float(int dtype, float value) {
    if (dtype == TN_F16) return f16_to_float(f16_from_float(value));
    return dtype == TN_BF16 ? BITS_FLOAT(bf16_from_float(value) << 16) : value;
}

FUNCTION float load_float(memory base, int dtype, int at) {
    if (dtype == TN_F32) return AS(float, base)[at];
    if (dtype == TN_BOOL) return base[at] != 0;
    uint32_t bits = AS(uint16_t, base)[at];
    return dtype == TN_F16 ? f16_to_float(bits) : BITS_FLOAT(bits << 16);
}

FUNCTION void store_float(memory base, int dtype, int at, float value) {
    if (dtype == TN_F32)
        AS(float, base)[at] = value;
    else if (dtype == TN_BOOL)
        base[at] = value != 0;
    else if (dtype == TN_F16)
        AS(uint16_t, base)[at] = f16_from_float(value);
    else
        AS(uint16_t, base)[at] = bf16_from_float(value);
}

FUNCTION int64_t load_integer(memory base, int dtype, int at) {
    switch (dtype) {
    case TN_BOOL: return base[at] != 0;
    case TN_I8: return AS(int8_t, base)[at];
    case TN_U8: return base[at];
    case TN_I16: return AS(int16_t, base)[at];
    case TN_U16: return AS(uint16_t, base)[at];
    case TN_I32: return AS(int32_t, base)[at];
    case TN_U32: return AS(uint32_t, base)[at];
    default: return AS(int64_t, base)[at];
    }
}

FUNCTION void store_integer(memory base, int dtype, int at, int64_t value) {
    switch (dtype) {
    case TN_BOOL: base[at] = value != 0; break;
    case TN_I8:
    case TN_U8: base[at] = (uint8_t)value; break;
    case TN_I16:
    case TN_U16: AS(uint16_t, base)[at] = (uint16_t)value; break;
    case TN_I32:
    case TN_U32: AS(uint32_t, base)[at] = (uint32_t)value; break;
    default: AS(int64_t, base)[at] = value;
    }
}

FUNCTION number load(memory base, int dtype, int at) {
#if VARIANT == VARIANT_F32 || VARIANT == VARIANT_F16 || VARIANT == VARIANT_BF16
    return load_float(base, DTYPE, at);
#elif VARIANT == VARIANT_MIXED
    return load_float(base, dtype, at);
#elif VARIANT == VARIANT_F64
    return dtype == TN_BOOL ? base[at] != 0 : AS(double, base)[at];
#else
    return load_integer(base, dtype, at);
#endif
}

FUNCTION void store(memory base, int dtype, int at, number value) {
#if VARIANT == VARIANT_F32 || VARIANT == VARIANT_F16 || VARIANT == VARIANT_BF16
    store_float(base, DTYPE, at, value);
#elif VARIANT == VARIANT_MIXED
    store_float(base, dtype, at, value);
#elif VARIANT == VARIANT_F64
    if (dtype == TN_BOOL)
        base[at] = value != 0;
    else
        AS(double, base)[at] = value;
#else
    store_integer(base, dtype, at, value);
#endif
}

/* What storing a value and loading it again would give. A fusion keeps halves in floats, but must
 * overflow, underflow and cancel where the plain calls do. */
FUNCTION number as_stored(int dtype, number value) {
#if VARIANT == VARIANT_F16 || VARIANT == VARIANT_BF16
    return rounded_float(DTYPE, value);
#elif VARIANT == VARIANT_MIXED
    return rounded_float(dtype, value);
#else
    return value;
#endif
}

/* Integers wrap round. */
#if VARIANT == VARIANT_INTEGER
FUNCTION number plus(number x, number y) { return (number)((uint64_t)x + (uint64_t)y); }
FUNCTION number minus(number x, number y) { return (number)((uint64_t)x - (uint64_t)y); }
FUNCTION number times(number x, number y) { return (number)((uint64_t)x * (uint64_t)y); }
FUNCTION number multiply_add(number x, number y, number sum) { return plus(times(x, y), sum); }
FUNCTION bool is_nan(number x) { return false; }
FUNCTION bool less(int dtype, number x, number y) {
    return dtype == TN_U64 ? (uint64_t)x < (uint64_t)y : x < y;
}
#else
FUNCTION number plus(number x, number y) { return x + y; }
FUNCTION number minus(number x, number y) { return x - y; }
FUNCTION number times(number x, number y) { return x * y; }
FUNCTION number multiply_add(number x, number y, number sum) { return x * y + sum; }
FUNCTION bool is_nan(number x) { return x != x; }
FUNCTION bool less(int dtype, number x, number y) { return x < y; }
#endif

/* For OP_MAXIMUM and OP_MINIMUM, a NaN wins. */
FUNCTION number combine(int op, int dtype, number x, number y) {
    if (op == OP_ADD) return plus(x, y);
    if (op == OP_MUL) return times(x, y);
    return (op == OP_MAXIMUM ? less(dtype, x, y) : less(dtype, y, x)) || is_nan(y) ? y : x;
}

FUNCTION uint32_t divide(uint32_t n, gpu_divisor by) {
    return (uint32_t)((uint64_t)n * by.multiplier >> by.shift);
}

/* Divides `n` in place, and gives the remainder. Repeated, it turns an index into coordinates. */
FUNCTION int divmod(uint32_t *n, gpu_divisor by) {
    uint32_t whole = *n;
    *n = divide(whole, by);
    return whole - *n * by.size;
}

/* An operand's offset for element `n` of the dimensions from `first` up to `end`. */
FUNCTION int locate_in(ARGUMENT const gpu_walk *walk, int first, int end, int operand, uint32_t n) {
    int offset = 0;
    for (int d = first; d < end - 1; d++)
        offset += divmod(&n, walk->dims[d].extent) * walk->dims[d].strides[operand];
    return offset + (int)n * walk->dims[end - 1].strides[operand];
}

FUNCTION int locate(ARGUMENT const gpu_walk *walk, int operand, uint32_t n) {
    return locate_in(walk, 0, walk->rank, operand, n);
}

/* A work-item's place in its team. See gpu_team. */
typedef struct team_member {
    int size, lane; /* the team's size, and the work-item's index in it */
    int first;      /* the team's first slot in local memory */
    uint32_t line;  /* that the team works on */
} team_member;

FUNCTION team_member join_team(gpu_team team, uint32_t group) {
    int teams = GROUP_SIZE / team.size;
    int team_index = team.interleaved ? LOCAL_ID & (teams - 1) : LOCAL_ID / team.size;
    team_member m;
    m.size = team.size;
    m.lane = team.interleaved ? LOCAL_ID / teams : LOCAL_ID & (team.size - 1);
    m.first = team_index * team.size;
    m.line = group * teams + team_index;
    return m;
}

/* An all-reduce within each team, through slots[GROUP_SIZE]. The whole work-group must call it. */
FUNCTION number team_reduce(LOCAL number *slots, team_member m, int op, int dtype, number value) {
    LOCAL number *team_slots = slots + m.first;
    team_slots[m.lane] = value;
    BARRIER();
    if (m.lane < 8) {
        for (int i = m.lane + 8; i < m.size; i += 8)
            value = combine(op, dtype, value, team_slots[i]);
        team_slots[m.lane] = value;
    }
    BARRIER();
    value = team_slots[0];
    UNROLL for (int i = 1; i < 8; i++) {
        if (i < m.size) value = combine(op, dtype, value, team_slots[i]);
    }
    return value;
}

/* Whether a kernel that updates a variable is to leave it as it is; see tn_job. */
#define STOPPED_BY_FAULT (a.heeds_fault && AS(gpu_fault, BUFFER(7))->kind != FAULT_NONE)

/* Only the first to get here describes its fault. */
FUNCTION void report_fault(memory record, uint32_t kind, int64_t index, uint32_t size) {
    GLOBAL gpu_fault *fault = AS(gpu_fault, record);
    if (COMPARE_AND_SWAP(&fault->kind, (uint32_t)FAULT_NONE, kind) != FAULT_NONE) return;
    fault->index = index;
    fault->size = size;
}

#if VARIANT != VARIANT_INTEGER
FUNCTION number sigmoid(number x) { return 1 / (1 + exp(-x)); }
FUNCTION number hardsigmoid(number x) { return x < -3 ? 0 : x > 3 ? 1 : (x + 3) / 6; }
FUNCTION number gelu(number x) { return x * REAL(0.5) * (1 + erf(x * REAL(0.70710678118654752))); }
FUNCTION number gelu_tanh(number x) {
    return x * sigmoid(REAL(1.5957691216057308) * (x + REAL(0.044715) * x * x * x));
}
#endif
