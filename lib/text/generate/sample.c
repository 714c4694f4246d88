/* Choosing a token from logits. What touches the whole vocabulary is left to the CPU's kernels. */
#include <math.h>

#include "lib/text/generate/generator.h"

/* Below this, dividing by the temperature could overflow, and the choice is as good as greedy. */
#define LEAST_TEMPERATURE 1e-6

static bool check_range(tn_scope *s, const char *name, double value, double most) {
    if (value >= 0 && value <= most && isfinite(value)) return true;
    return FAIL(s, TN_ERROR_ARGUMENT, "%s is %g; expected %s", name, value,
                most == 1 ? "a number from 0 to 1" : "a number that is not negative");
}

bool check_sampling(tn_scope *s, const tn_request *r) {
    return check_range(s, "the temperature", r->temperature, INFINITY) &&
           check_range(s, "top-k", (double)r->top_k, INFINITY) &&
           check_range(s, "top-p", r->top_p, 1) && check_range(s, "min-p", r->min_p, 1) &&
           check_range(s, "the repetition penalty", r->repetition_penalty, INFINITY) &&
           check_range(s, "the repetition window", (double)r->repetition_window, INFINITY);
}

/* SplitMix64, as a number in [0, 1). */
static double next_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

/* Once for each token, however often it has come. */
static void penalize(tn_scope *s, float *logits, size_t size, const tn_request *r,
                     const id_vector *history) {
    size_t window =
        r->repetition_window ? MIN((size_t)r->repetition_window, history->count) : history->count;
    float penalty = (float)r->repetition_penalty;
    uint8_t *seen = tn_scope_alloc(s, size / 8 + 1, 1);
    for (size_t i = history->count - window; seen && i < history->count; i++) {
        size_t id = (size_t)history->at[i];
        if (id >= size || seen[id / 8] >> id % 8 & 1) continue;
        seen[id / 8] |= 1 << id % 8;
        logits[id] = logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty;
    }
}

typedef struct candidates {
    const float *probabilities;
    const int64_t *ids; /* by falling probability; NULL for the whole vocabulary in its own order */
    int64_t count;
} candidates;

static candidates candidates_of(tn_scope *s, tn_tensor *probabilities, tn_tensor *ids) {
    candidates c = {tn_data(s, probabilities, TN_F32), ids ? tn_data(s, ids, TN_I64) : NULL,
                    tn_numel(probabilities)};
    return is_ok(s) ? c : (candidates){0};
}

/* Keeps the fewest that have `top_p` between them, or all that reach `floor`. False if those at
 * hand do not get that far. */
static bool cut_nucleus(candidates *c, double top_p, float floor) {
    double mass = 0;
    for (int64_t i = 0; i < c->count; i++) {
        mass += c->probabilities[i];
        if (mass < top_p && c->probabilities[i] >= floor) continue;
        c->count = i + 1;
        return true;
    }
    return false;
}

/* The nucleus is nearly always small, so ever more are sorted until it is among them. */
static candidates find_nucleus(tn_scope *s, tn_tensor *probabilities, double top_p, float floor) {
    int64_t size = tn_numel(probabilities);
    for (int64_t k = 64;; k *= 16) {
        tn_tensor *ids = NULL;
        tn_tensor *best = tn_topk(s, probabilities, MIN(k, size), 0, true, true, &ids);
        candidates c = candidates_of(s, best, ids);
        if (!c.count || cut_nucleus(&c, top_p, floor) || k >= size) return c;
    }
}

/* Of those that reach `floor`, whose sum is `mass`. */
static int64_t draw(const candidates *c, float floor, double mass, double uniform) {
    double left = uniform * mass;
    int64_t chosen = 0;
    for (int64_t i = 0; i < c->count && left >= 0; i++) {
        if (c->probabilities[i] < floor || c->probabilities[i] == 0) continue;
        left -= c->probabilities[i];
        chosen = i;
    }
    return c->ids ? c->ids[chosen] : chosen;
}

static int32_t refuse_logits(tn_scope *s) {
    tn_fail(s, TN_ERROR_FORMAT,
            "the model gave logits that are NaN or infinite; its weights may be damaged");
    return 0;
}

static int32_t sample_randomly(tn_scope *s, tn_tensor *logits, const tn_request *r,
                               double uniform) {
    tn_tensor *ids = NULL;
    if (r->top_k && r->top_k < tn_numel(logits))
        logits = tn_topk(s, logits, r->top_k, 0, true, true, &ids);
    tn_tensor *probabilities = tn_softmax(s, tn_div(s, logits, tn_float(s, r->temperature)), 0);
    candidates c = candidates_of(s, probabilities, ids);
    if (!c.count || isnan(c.probabilities[0])) return refuse_logits(s);

    float floor = 0;
    if (r->min_p > 0) tn_to_host(s, tn_max(s, probabilities), &floor, sizeof floor, TN_F32);
    floor *= (float)r->min_p;
    if (r->top_p > 0 && r->top_p < 1) {
        if (ids)
            cut_nucleus(&c, r->top_p, floor);
        else
            c = find_nucleus(s, probabilities, r->top_p, floor);
    }
    double mass = c.ids || floor > 0 ? 0 : 1;
    for (int64_t i = 0; (c.ids || floor > 0) && i < c.count; i++)
        if (c.probabilities[i] >= floor) mass += c.probabilities[i];
    return (int32_t)draw(&c, floor, mass, uniform);
}

int32_t sample_token(tn_scope *s, tn_tensor *logits, const tn_request *r, const id_vector *history,
                     uint64_t *random) {
    float *values = tn_data(s, logits, TN_F32);
    if (!values) return 0;
    if (r->repetition_penalty != 0 && r->repetition_penalty != 1)
        penalize(s, values, (size_t)tn_numel(logits), r, history);
    if (r->temperature >= LEAST_TEMPERATURE)
        return sample_randomly(s, logits, r, next_random(random));
    int32_t best = 0;
    tn_to_host(s, tn_argmax(s, logits, 0, false), &best, sizeof best, TN_I32);
    return is_ok(s) && isfinite(values[best]) ? best : refuse_logits(s);
}
