/* Activations, as precise as a dtype needs them. */
FUNCTION bool is_half(int dtype) { return dtype == TN_F16 || dtype == TN_BF16; }

/* Halves pass through memory twice as fast as floats, which leaves no time for the exact functions.
 * These are a few roundings of a float from them, which is a thousandth of a half's. */
FUNCTION number sigmoid_in(int dtype, number x) {
    return is_half(dtype) ? QUICK_RECIPROCAL(1 + QUICK_EXP(-(float)x)) : sigmoid(x);
}

FUNCTION number hardsigmoid_in(int dtype, number x) {
    if (!is_half(dtype)) return hardsigmoid(x);
    return x < -3 ? 0 : x > 3 ? 1 : (x + 3) * REAL(0.16666666666666667);
}

/* The normal distribution's tail is 2 to the power of a polynomial: a minimax fit up to 6.2, within
 * 2e-5 of the tail's own size, which goes on falling beyond. */
FUNCTION number gelu_in(int dtype, number x) {
    if (!is_half(dtype)) return gelu(x);
    const float t = fabs((float)x);
    float power = -9.10849019e-4f + t * (5.89571937e-5f + t * -1.69775637e-6f);
    power = -0.45858717f + t * (-0.0538258776f + t * (8.43613315e-3f + t * power));
    const float tail = QUICK_EXP2(-1 + t * (-1.15120423f + t * power));
    return UNFUSED_PRODUCT(x, (number)(x < 0 ? tail : 1 - tail));
}

FUNCTION number gelu_tanh_in(int dtype, number x) {
    if (!is_half(dtype)) return gelu_tanh(x);
    number inner = x * (REAL(1.5957691216057308) + REAL(0.07135481627260025) * x * x);
    return UNFUSED_PRODUCT(x, sigmoid_in(dtype, inner));
}
