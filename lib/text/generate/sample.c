/* Choosing a token from logits. Nothing here sorts the vocabulary. */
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

bool is_greedy(const tn_request *r) { return r->temperature < LEAST_TEMPERATURE; }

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

enum { LANES = 16, BLOCK = 512 };

/* The tokens that may be drawn: those above `floor`, and those at it that come before `tie`. */
typedef struct pool {
    const float *probabilities;
    int64_t count;
    float floor;
    int64_t tie;
} pool;

/* In lanes, which compilers turn into vectors. */
static double sum_from(const float *values, int64_t count, float least) {
    float sums[LANES] = {0};
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int k = 0; k < LANES; k++) {
            float kept = values[i + k] >= least ? values[i + k] : 0;
            sums[k] += kept;
        }
    double sum = 0;
    for (; i < count; i++) sum += values[i] >= least ? values[i] : 0;
    for (int k = 0; k < LANES; k++) sum += sums[k];
    return sum;
}

/* Of at most `count` tokens from `start`. */
static double part_mass(const pool *p, int64_t start, int64_t count) {
    int64_t end = MIN(start + count, p->count), tie = MAX(start, MIN(p->tie, end));
    return sum_from(p->probabilities + start, tie - start, p->floor) +
           sum_from(p->probabilities + tie, end - tie, nextafterf(p->floor, 2));
}

static double pool_mass(const pool *p) {
    double mass = 0;
    for (int64_t start = 0; start < p->count; start += BLOCK) mass += part_mass(p, start, BLOCK);
    return mass;
}

/* Where the running sum passes `target`: first the block, and then ever smaller parts of it. Past
 * the end, which rounding allows, it is the last token. */
static int64_t draw(const pool *p, double target) {
    int64_t chosen = 0, end = p->count;
    for (int64_t width = BLOCK; width; end = chosen + width, width /= 8) {
        double mass = 0;
        for (int64_t start = chosen; start < end && target >= mass; start += width) {
            double next = part_mass(p, start, width);
            if (next == 0) continue;
            target -= mass;
            mass = next;
            chosen = start;
        }
    }
    return chosen;
}

/* A token is in the nucleus if the likelier ones have less than `top_p` between them. One that is
 * not rules out all from it on, so a few draws do what would otherwise take a sort. */
static int64_t draw_from_nucleus(pool p, double top_p, uint64_t *random) {
    for (double mass = p.floor > 0 ? pool_mass(&p) : 1;;) {
        p.tie = draw(&p, next_random(random) * mass);
        p.floor = p.probabilities[p.tie];
        if (top_p == 0 || top_p == 1 || (mass = pool_mass(&p)) < top_p) return p.tie;
    }
}

int32_t refuse_logits(tn_scope *s) {
    tn_fail(s, TN_ERROR_FORMAT,
            "the model gave logits that are NaN or infinite; its weights may be damaged");
    return 0;
}

static int32_t sample_randomly(tn_scope *s, tn_tensor *logits, const tn_request *r,
                               uint64_t *random) {
    tn_tensor *kept = NULL;
    if (r->top_k && r->top_k < tn_numel(logits))
        logits = tn_topk(s, logits, r->top_k, 0, true, true, &kept);
    const int64_t *ids = kept ? tn_data(s, kept, TN_I64) : NULL;
    tn_tensor *probabilities = tn_softmax(s, tn_div(s, logits, tn_float(s, r->temperature)), 0);
    pool all = {tn_data(s, probabilities, TN_F32), tn_numel(logits), 0, tn_numel(logits)};
    if (r->min_p > 0) tn_to_host(s, tn_max(s, probabilities), &all.floor, sizeof all.floor, TN_F32);
    if (!is_ok(s) || isnan(all.probabilities[0])) return refuse_logits(s);
    all.floor *= (float)r->min_p;
    int64_t chosen = draw_from_nucleus(all, r->top_p, random);
    return (int32_t)(ids ? ids[chosen] : chosen);
}

int32_t sample_token(tn_scope *s, tn_tensor *logits, const tn_request *r, const id_vector *history,
                     uint64_t *random) {
    float *values = tn_data(s, logits, TN_F32);
    if (!values) return 0;
    if (r->repetition_penalty != 0 && r->repetition_penalty != 1)
        penalize(s, values, (size_t)tn_numel(logits), r, history);
    if (!is_greedy(r)) return sample_randomly(s, logits, r, random);
    int32_t best = 0;
    tn_to_host(s, tn_argmax(s, logits, 0, false), &best, sizeof best, TN_I32);
    return is_ok(s) && isfinite(values[best]) ? best : refuse_logits(s);
}
