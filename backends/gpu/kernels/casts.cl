/* Floats as integers, as tn_convert has them. */

/* NaN and what is out of range become the lowest i32 or i64, as on x86. */
FUNCTION int64_t truncated(number value, int dtype) {
    number two_to_63 = REAL(9223372036854775808.0);
    if (dtype == TN_BOOL) return value != 0;
    if (dtype == TN_U64 && value >= two_to_63) return value < 2 * two_to_63 ? (uint64_t)value : 0;
    if (dtype <= TN_I32) return fabs(value) < REAL(2147483648.0) ? (int32_t)value : -0x7fffffff - 1;
    return fabs(value) < two_to_63 ? (int64_t)value : (int64_t)((uint64_t)1 << 63);
}
