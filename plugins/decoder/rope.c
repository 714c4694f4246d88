/* The frequencies of rotary embeddings, and the ways to stretch them over a longer context. */
#include "plugins/decoder/decoder.h"

#include <math.h>

#define TURN 6.283185307179586

static double ramp(double x, double low, double high) {
    return fmin(1, fmax(0, (x - low) / (high == low ? 0.001 : high - low)));
}

/* The pair that turns so often in the original context. */
static double pair_turning(const rope *r, int64_t pairs, double turns) {
    return (double)pairs * log(r->original_context / (TURN * turns)) / log(r->base);
}

/* How much of the scaling a pair gets, from 0 to 1. */
static double share_of(const rope *r, int64_t pairs, int64_t pair, double frequency) {
    switch (r->scaling) {
    case ROPE_PLAIN: return 0;
    case ROPE_LINEAR: return 1;
    case ROPE_LLAMA3: return 1 - ramp(r->original_context * frequency / TURN, r->slow, r->fast);
    default:
        return ramp((double)pair, fmax(0, floor(pair_turning(r, pairs, r->fast))),
                    fmin(2 * (double)pairs - 1, ceil(pair_turning(r, pairs, r->slow))));
    }
}

tn_tensor *rope_frequencies(tn_scope *s, rope *r, int64_t pairs) {
    if (r->magnitude == 0)
        r->magnitude = r->scaling == ROPE_YARN && r->factor > 1 ? 1 + 0.1 * log(r->factor) : 1;
    double *values = tn_scope_alloc(s, (size_t)pairs, sizeof *values);
    if (r->divisors && tn_numel(r->divisors) != pairs)
        tn_fail(s, TN_ERROR_FORMAT, "rope_freqs does not have one number for each rotated pair");
    if (r->divisors) tn_to_host(s, r->divisors, values, (size_t)pairs * sizeof *values, TN_F64);
    for (int64_t j = 0; j < pairs && tn_scope_status(s) == TN_OK; j++) {
        double frequency = pow(r->base, -(double)j / (double)pairs);
        double share = share_of(r, pairs, j, frequency);
        if (share > 0) frequency *= 1 - share + share / r->factor;
        values[j] = r->divisors ? frequency / values[j] : frequency;
        if (!(values[j] >= 0 && isfinite(values[j])))
            tn_fail(s, TN_ERROR_FORMAT, "the settings of RoPE give the frequency %g", values[j]);
    }
    return tn_to(s, tn_from_data(s, values, TN_F64, TN_DIMS(pairs)), TN_F32, NULL);
}
