/* Keys: unsigned numbers of the type `sort_key`, which order the elements of any dtype. The two
 * zeros share one, and so do all NaNs, above the rest. */
#include "order_arguments.h"

FUNCTION bool is_nan_bits(ARGUMENT const key_rule *rule, sort_key bits) {
    return rule->infinity && (bits & ((sort_key)rule->sign - 1)) > (sort_key)rule->infinity;
}

FUNCTION sort_key key_of(ARGUMENT const key_rule *rule, sort_key bits) {
    const sort_key sign = (sort_key)rule->sign;
    sort_key key = rule->infinity && bits & sign ? (0 - bits) & (sort_key)rule->ones : bits ^ sign;
    if (is_nan_bits(rule, bits)) key = (sort_key)rule->ones;
    return key ^ (sort_key)rule->flip;
}

FUNCTION bool is_nan_key(ARGUMENT const key_rule *rule, sort_key key) {
    return rule->infinity && (key ^ (sort_key)rule->flip) == (sort_key)rule->ones;
}

/* False where several elements have the key. */
FUNCTION bool bits_of_key(ARGUMENT const key_rule *rule, sort_key key, sort_key *bits) {
    const sort_key sign = (sort_key)rule->sign, rising = key ^ (sort_key)rule->flip;
    *bits = rule->infinity && rising < sign ? (0 - rising) & (sort_key)rule->ones : rising ^ sign;
    return !rule->infinity || (rising != sign && !is_nan_key(rule, key));
}

/* The rank of the lower median. Unless NaNs are left out, the first of them wins. */
FUNCTION uint32_t median_rank(int keeps, uint32_t length, uint32_t nans) {
    if (nans > 0 && keeps == KEEP_MEDIAN) return length - nans;
    return (nans == length ? length - 1 : length - nans - 1) / 2;
}
