/* What reductions and scans share: terms, and the states that they fold into. */
#include "fold_arguments.h"

#if VARIANT == VARIANT_F32
#define BYTES 4
#elif VARIANT == VARIANT_MIXED
#define BYTES 2
#elif VARIANT == VARIANT_F64
#define BYTES 8
#endif
#include "chunks.cl"

#if VARIANT == VARIANT_INTEGER && KEEPS == KEEPS_EXTREME
typedef raw term;
#define LOWEST_TERM 0
#else
typedef number term;
#define LOWEST_TERM (-FLOAT_INFINITY)
#endif

/* Only a line of 2^32 elements or more needs the larger. */
#ifdef LONG_LINES
typedef uint64_t position;
#else
typedef uint32_t position;
#endif

typedef struct state {
    term value;
#if KEEPS == KEEPS_EXTREME
    position index;
#elif KEEPS == KEEPS_PAIR
    number second, count;
#endif
} state;

#if VARIANT == VARIANT_INTEGER
FUNCTION void terms_in(ARGUMENT const fold_rule *rule, uint32_t *words, term *to) {
    if (BYTES == 1 && rule->from == TN_BOOL) {
        UNROLL for (int i = 0; i < 4; i++) {
            words[i] = (words[i] | ((words[i] & 0x7f7f7f7f) + 0x7f7f7f7f)) >> 7 & 0x01010101;
        }
    }
    UNROLL for (int i = 0; i < CHUNK; i++) {
        const raw bits = element_in(words, i) ^ (raw)rule->flip;
        if (KEEPS == KEEPS_EXTREME)
            to[i] = bits;
        else if (BYTES < 4)
            to[i] = (int32_t)(bits - (raw)rule->flip);
        else
            to[i] = (term)(bits - rule->flip);
    }
}

FUNCTION number value_of(ARGUMENT const fold_rule *rule, state s) {
    return KEEPS == KEEPS_EXTREME ? (number)(s.value ^ rule->flip) : (number)s.value;
}
#else
#define EACH_TERM(formula) UNROLL for (int i = 0; i < CHUNK; i++) to[i] = (formula)

FUNCTION void terms_in(ARGUMENT const fold_rule *rule, uint32_t *words, term *to) {
#if VARIANT == VARIANT_F64
    EACH_TERM(BITS_DOUBLE(element_in(words, i)));
#else
    if (BYTES == 4)
        floats_from_words(TN_F32, CHUNK, words, to);
    else if (rule->from == TN_F16)
        floats_from_words(TN_F16, CHUNK, words, to);
    else
        floats_from_words(TN_BF16, CHUNK, words, to);
#endif
    if (KEEPS != KEEPS_PAIR && rule->term != TERM_PLAIN) {
        if (rule->term == TERM_ABSOLUTE) EACH_TERM(fabs(to[i]));
        if (rule->term == TERM_SQUARE) EACH_TERM(to[i] * to[i]);
        if (rule->term == TERM_NONZERO) EACH_TERM(to[i] != 0);
        if (rule->term == TERM_NAN_IS_ZERO) EACH_TERM(is_nan(to[i]) ? 0 : to[i]);
    }
    if (KEEPS == KEEPS_EXTREME && rule->flip) EACH_TERM(-to[i]);
}

FUNCTION number value_of(ARGUMENT const fold_rule *rule, state s) {
    return KEEPS == KEEPS_EXTREME && rule->flip ? -s.value : s.value;
}
#endif

/* Each kind has the state of no elements, that of one, and `merge`, which joins two in any order.
 * `append` joins a later term to a state; its `share` is 1 over the count with that term. */
#if KEEPS == KEEPS_TOTAL
FUNCTION state empty_state(int op) {
    state s = {(term)(op == FOLD_PRODUCT)};
    return s;
}

FUNCTION state append(int op, state s, term x, position index, term share) {
    s.value = op == FOLD_SUM ? plus(s.value, x) : times(s.value, x);
    return s;
}

FUNCTION state merge(int op, state s, state other) { return append(op, s, other.value, 0, 0); }

#elif KEEPS == KEEPS_EXTREME
/* As if a line began with the lowest term: that only wins where all its terms are the lowest. */
FUNCTION state empty_state(int op) {
    state s = {LOWEST_TERM, 0};
    return s;
}

FUNCTION bool exceeds(term x, term y) { return !(x <= y) && y == y; }

FUNCTION state append(int op, state s, term x, position index, term share) {
    const bool wins = op == FOLD_FIRST_EXTREME ? exceeds(x, s.value) : !exceeds(s.value, x);
    s.value = wins ? x : s.value;
    s.index = wins ? index : s.index;
    return s;
}

FUNCTION state merge(int op, state s, state other) {
    const bool wins_tie = op == FOLD_FIRST_EXTREME ? other.index < s.index : other.index >= s.index;
    const bool wins = wins_tie ? !exceeds(s.value, other.value) : exceeds(other.value, s.value);
    s.value = wins ? other.value : s.value;
    s.index = wins ? other.index : s.index;
    return s;
}

#else
/* logsumexp keeps the largest term, and the sum of exp(term - that). */
FUNCTION state empty_state(int op) {
    state s = {0, 0, 0};
    if (op == FOLD_LOGSUMEXP || op == FOLD_RANGE) s.value = -FLOAT_INFINITY;
    if (op == FOLD_RANGE) s.second = FLOAT_INFINITY;
    return s;
}

/* Moments are merged as Chan, Golub and LeVeque do, and appended to as Welford does. */
FUNCTION state merge(int op, state s, state other) {
    const number gap = other.value - s.value, count = s.count + other.count;
    if (op == FOLD_MOMENTS) {
        if (s.count == 0) return other;
        if (other.count == 0) return s;
        const number shift = gap * (other.count / count);
        s.value += shift;
        s.second += other.second + gap * shift * s.count;
    } else if (op == FOLD_LOGSUMEXP) {
        const number scale = other.value == s.value ? 1 : exp(-fabs(gap));
        s.second = gap > 0 ? s.second * scale + other.second : s.second + other.second * scale;
        s.value = gap > 0 ? other.value : s.value;
    } else if (op == FOLD_RANGE) {
        s.value = combine(OP_MAXIMUM, 0, s.value, other.value);
        s.second = combine(OP_MINIMUM, 0, s.second, other.second);
    } else {
        s.value += other.value;
    }
    s.count = count;
    return s;
}

FUNCTION state append(int op, state s, term x, position index, term share) {
    if (op == FOLD_MOMENTS) {
        const number gap = x - s.value;
        s.value += gap * share;
        s.second += gap * (x - s.value);
        s.count += 1;
        return s;
    }
    const bool is_skipped = op == FOLD_MEAN_OF_NUMBERS && is_nan(x);
    state one = {is_skipped ? 0 : x, op == FOLD_RANGE ? x : 1, (number)!is_skipped};
    return merge(op, s, one);
}
#endif

/* Runs `statement` with `op` as a constant, so that no loop within it tests the operator. */
#define WITH_CONSTANT_OP(constant, statement)                                                      \
    {                                                                                              \
        const int op = constant;                                                                   \
        statement;                                                                                 \
    }
#define EITHER_OP(given, one, other, statement)                                                    \
    if ((given) == one)                                                                            \
        WITH_CONSTANT_OP(one, statement)                                                           \
    else                                                                                           \
        WITH_CONSTANT_OP(other, statement)
#if KEEPS == KEEPS_TOTAL
#define FOR_OP(given, statement) EITHER_OP(given, FOLD_SUM, FOLD_PRODUCT, statement)
#elif KEEPS == KEEPS_EXTREME
#define FOR_OP(given, statement) EITHER_OP(given, FOLD_FIRST_EXTREME, FOLD_LAST_EXTREME, statement)
#else
#define FOR_OP(given, statement)                                                                   \
    if ((given) <= FOLD_LOGSUMEXP) {                                                               \
        EITHER_OP(given, FOLD_MOMENTS, FOLD_LOGSUMEXP, statement)                                  \
    } else {                                                                                       \
        EITHER_OP(given, FOLD_MEAN_OF_NUMBERS, FOLD_RANGE, statement)                              \
    }
#endif
