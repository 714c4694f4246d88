/* Choosing tokens on the device that has the logits, so that only their numbers come back.
 *
 * The choice has the distribution of sample.c's, but not its random numbers. */
#include "lib/text/generate/generator.h"

enum { TEMPERATURE, TOP_P, MIN_P, PENALTY, NUMBERS };

static bool penalizes(const tn_request *r) {
    return r->repetition_penalty != 0 && r->repetition_penalty != 1;
}

/* Makes `fresh` what `kept` holds at `place`, instead of what was there. */
static void replace(tn_scope *s, tn_scope *kept, tn_tensor **place, tn_tensor *fresh) {
    if (!fresh || !tn_keep(kept, fresh)) {
        pass_error(s, kept);
        return;
    }
    tn_drop(kept, *place);
    *place = fresh;
}

static tn_tensor *last_of(tn_scope *s, tn_tensor *ids, int64_t count) {
    return count ? tn_slice(s, ids, 0, -count, INT64_MAX, 1) : ids;
}

static void start(tn_scope *s, tn_scope *kept, device_sampler *own) {
    const tn_request *r = own->request;
    const float numbers[NUMBERS] = {(float)r->temperature, (float)r->top_p, (float)r->min_p,
                                    (float)r->repetition_penalty};
    replace(s, kept, &own->numbers, tn_from_data(s, numbers, TN_F32, TN_DIMS(NUMBERS)));
    if (!penalizes(r)) return;
    tn_tensor *prompt = tn_from_data(s, r->prompt, TN_I32, TN_DIMS(r->prompt_length));
    replace(s, kept, &own->recent,
            last_of(s, tn_to(s, prompt, TN_I64, NULL), r->repetition_window));
}

static tn_tensor *number(tn_scope *s, const device_sampler *own, int which) {
    return tn_narrow(s, own->numbers, 0, which, 1);
}

/* A token that has come several times is given the same value each time. */
static tn_tensor *penalize(tn_scope *s, const device_sampler *own, tn_tensor *logits) {
    tn_tensor *seen = tn_gather(s, logits, 0, own->recent), *penalty = number(s, own, PENALTY);
    tn_tensor *raised = tn_mul(s, seen, penalty), *lowered = tn_div(s, seen, penalty);
    bool discourages = own->request->repetition_penalty > 1;
    return tn_scatter(s, logits, 0, own->recent,
                      discourages ? tn_minimum(s, raised, lowered)
                                  : tn_maximum(s, raised, lowered));
}

/* Of numbers p / e, where each e is exponential, one is the largest with a chance in proportion to
 * its p. The logarithm of a uniform number is -e. */
static tn_tensor *draw(tn_scope *s, device_sampler *own, tn_tensor *weights) {
    const int64_t count = tn_numel(weights), key[] = {(int64_t)own->request->seed, own->drawn};
    own->drawn += count;
    tn_tensor *uniform =
        tn_apply(s, "rand", (tn_tensor *[]){tn_ints(s, key, 2), tn_ints(s, &count, 1)}, 2, NULL, 0);
    return tn_argmin(s, tn_div(s, weights, tn_log(s, uniform)), 0, true);
}

static tn_tensor *choose_randomly(tn_scope *s, device_sampler *own, tn_tensor *logits) {
    const tn_request *r = own->request;
    const bool has_nucleus = r->top_p > 0 && r->top_p < 1;
    tn_tensor *ids = NULL;
    if (r->top_k && r->top_k < tn_numel(logits))
        logits = tn_topk(s, logits, r->top_k, 0, true, true, &ids);
    else if (has_nucleus)
        logits = tn_sort(s, logits, 0, true, &ids);
    tn_tensor *p = tn_softmax(s, tn_div(s, logits, number(s, own, TEMPERATURE)), 0), *weights = p;
    if (r->min_p > 0)
        weights = tn_mul(s, weights, tn_ge(s, p, tn_mul(s, tn_max(s, p), number(s, own, MIN_P))));
    if (has_nucleus) {
        tn_tensor *likelier = tn_sub(s, tn_cumsum(s, p, 0), p);
        weights = tn_mul(s, weights, tn_lt(s, likelier, number(s, own, TOP_P)));
    }
    tn_tensor *chosen = draw(s, own, weights);
    return ids ? tn_gather(s, ids, 0, chosen) : chosen;
}

static tn_tensor *choose(tn_scope *s, tn_scope *kept, device_sampler *own, tn_tensor *logits) {
    const tn_request *r = own->request;
    if (!own->numbers) start(s, kept, own);
    if (own->recent) logits = penalize(s, own, logits);
    tn_tensor *chosen =
        is_greedy(r) ? tn_argmax(s, logits, 0, true) : choose_randomly(s, own, logits);
    if (own->recent)
        replace(s, kept, &own->recent,
                last_of(s, tn_cat(s, (tn_tensor *[]){own->recent, chosen}, 2, 0),
                        r->repetition_window));
    return chosen;
}

tn_tensor *sample_on_device(tn_scope *s, tn_scope *kept, tn_tensor *logits,
                            device_sampler *const *samplers, int count, int64_t *ids) {
    bool are_plain = true;
    for (int i = 0; i < count; i++)
        are_plain &= is_greedy(samplers[i]->request) && !penalizes(samplers[i]->request);
    tn_tensor *rows[MOST_ROWS];
    for (int i = 0; i < count && !are_plain; i++)
        rows[i] = choose(s, kept, samplers[i], tn_select(s, logits, 0, i));
    tn_tensor *chosen = are_plain ? tn_argmax(s, logits, 1, false) : tn_cat(s, rows, count, 0);

    /* A row without a finite maximum gives a negative number. */
    tn_tensor *largest = tn_amax(s, logits, TN_DIMS(1), false),
              *nothing = tn_sub(s, largest, largest);
    chosen = tn_where(s, tn_isnan(s, nothing), tn_bitwise_not(s, chosen), chosen);
    if (tn_to_host(s, chosen, ids, (size_t)count * sizeof *ids, TN_I64) != TN_OK) return NULL;
    for (int i = 0; i < count; i++)
        if (ids[i] < 0) refuse_logits(s);
    return is_ok(s) ? chosen : NULL;
}
