/* The rules of reductions and scans, and the programs that follow them. */
#include "backends/gpu/fold.h"

static uint64_t sign_bit(tn_dtype dtype) {
    return tn_dtype_in(dtype, TN_DTYPES_SIGNED) ? UINT64_C(1) << (tn_dtype_bits(dtype) - 1) : 0;
}

fold_rule fold_rule_of(int op, tn_dtype from, tn_dtype to) {
    return (fold_rule){.flip = tn_dtype_in(from, TN_DTYPES_FLOAT) ? 0 : sign_bit(from),
                       .divisor = number_bits(from, 1),
                       .op = op,
                       .from = from,
                       .to = to};
}

fold_rule extreme_rule(int op, tn_dtype dtype, bool smallest) {
    fold_rule rule = fold_rule_of(op, dtype, dtype);
    if (smallest) rule.flip ^= dtype == TN_BOOL ? 1 : UINT64_MAX >> (64 - tn_dtype_bits(dtype));
    return rule;
}

static int kept_by(const fold_rule *rule) {
    return rule->op <= FOLD_PRODUCT        ? KEEPS_TOTAL
           : rule->op <= FOLD_LAST_EXTREME ? KEEPS_EXTREME
                                           : KEEPS_PAIR;
}

static bool is_long(int64_t length) { return length >= UINT32_MAX; }

size_t state_bytes(const fold_rule *rule, int64_t length) {
    const size_t number = bytes_of(number_dtype((tn_dtype)rule->from));
    if (kept_by(rule) != KEEPS_EXTREME) return kept_by(rule) == KEEPS_PAIR ? 3 * number : number;
    return is_long(length) || bytes_of((tn_dtype)rule->from) == 8 ? 16 : 8;
}

gpu_work fold_work(const fold_rule *rule, gpu_program floats, gpu_program integers,
                   int64_t length) {
    const tn_dtype dtype = (tn_dtype)rule->from;
    const int keeps = kept_by(rule);
    const bool is_float = tn_dtype_in(dtype, TN_DTYPES_FLOAT);
    gpu_work work = {.program = is_float ? floats : integers,
                     .variant = variant_of(dtype),
                     .defines = {{"KEEPS", keeps}}};
    int count = 1;
    if (!is_float) work.defines[count++] = (gpu_define){"BYTES", (int)bytes_of(dtype)};
    if (keeps == KEEPS_EXTREME && is_long(length))
        work.defines[count] = (gpu_define){"LONG_LINES", 1};
    return work;
}
