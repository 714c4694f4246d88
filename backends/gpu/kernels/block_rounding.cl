/* Rounding a block of an input to int8. One that is not finite gets the scale NaN. */
FUNCTION float larger_magnitude(float largest, float x) {
    return fmax(largest, x != x ? FLOAT_INFINITY : fabs(x));
}

FUNCTION float scale_for(float largest) {
    return largest < FLOAT_INFINITY ? largest / 127 : FLOAT_NAN;
}

FUNCTION float code_for(float x, float scale) {
    return scale == scale ? rint(x / fmax(scale, BITS_FLOAT(0x00800000u))) : 0;
}
