/* Attention against a paged cache of the variant's dtype, with a running maximum and sum. WIDTH
 * neighbouring keys, and as many features of a value, are read at once. */
#include "group_sums.cl"
#include "pages.cl"

#define EACH_HEAD UNROLL for (int h = 0; h < PAGED_HEADS; h++)
#define EACH_IN_PACK UNROLL for (int i = 0; i < WIDTH; i++)
#define KEY_LANES (PAGED_TILE / WIDTH)
#define KEY_SLICES (GROUP_SIZE / KEY_LANES)
#define RUN_FEATURES (WIDTH * GROUP_SIZE)
#define READS (HAS_WARPS ? 16 : 4) /* that a work-item has under way at once */

typedef ARGUMENT const paged_attention_arguments *problem;

typedef struct shared_memory {
    float query[PAGED_FEATURES][PAGED_HEADS];
    float parts[PAGED_HEADS][RUN_FEATURES]; /* of the scores, and at last of the results */
    float weights[PAGED_TILE][PAGED_HEADS];
    float factors[PAGED_HEADS], maxima[PAGED_HEADS], sums[PAGED_HEADS];
    float slots[GROUP_SIZE];
    int64_t key_places[PAGED_TILE], value_places[PAGED_TILE];
    int is_last;
} shared_memory;

typedef struct unit {
    int64_t number, row;
    int split, cache_head, first_head, heads, first_feature, features;
    int first_key, end_key, first_tile, tiles, splits; /* the last is of those that have work */
} unit;

FUNCTION unit find_unit(problem p, memory positions, memory faults) {
    unit u;
    const uint32_t splits = MERGES ? 1 : p->splits;
    uint32_t n = (uint32_t)GROUP_ID / splits;
    u.split = (int)((uint32_t)GROUP_ID % splits);
    u.number = n;
    u.first_feature = (int)(n % p->feature_runs) * RUN_FEATURES;
    u.features = min_int(p->value_features - u.first_feature, RUN_FEATURES);
    n /= p->feature_runs;
    const int own = (int)(n % p->head_runs) * PAGED_HEADS;
    n /= p->head_runs;
    u.cache_head = (int)(n % p->cache_heads);
    u.row = n / p->cache_heads;
    u.first_head = u.cache_head * p->shared_heads + own;
    u.heads = min_int(p->shared_heads - own, PAGED_HEADS);
    u.end_key = position_of(&p->table, positions, faults, u.row) + 1;
    u.first_key = p->window && u.end_key > p->window ? u.end_key - p->window : 0;
    u.first_tile = u.first_key / PAGED_TILE;
    u.tiles = (u.end_key + PAGED_TILE - 1) / PAGED_TILE - u.first_tile;
    u.splits = u.tiles ? min_int(u.tiles, p->splits) : 1;
    return u;
}

FUNCTION int64_t head_number(problem p, const unit *u, int h) {
    return u->row * p->cache_heads * p->shared_heads + u->first_head + h;
}

/* While all scores are minus infinity, each has the weight 0. */
FUNCTION float weight_of(float score, float maximum) {
    return exp(score - (maximum == -FLOAT_INFINITY ? 0 : maximum));
}

/* A key that the row does not see stands at the start of the cache, and its score is dropped. Its
 * place is still right if it shares a pack with one that is seen. */
FUNCTION void find_places(problem p, const unit *u, int key, memory pages, memory faults,
                          LOCAL shared_memory *m) {
    const bool is_needed = key + WIDTH > u->first_key && key < u->end_key;
    const int size = p->table.page_size, slot = is_needed ? key % size : 0;
    const int found = is_needed ? page_of(&p->table, pages, faults, u->row,
                                          key < u->first_key ? u->first_key : key)
                                : 0;
    const int64_t head = (int64_t)(found < 0 ? 0 : found) * p->cache_heads + u->cache_head;
    m->key_places[LOCAL_ID] = head * p->key_features * size + slot;
    m->value_places[LOCAL_ID] = (head * size + slot) * p->value_features + u->first_feature;
}

/* Each slice of the group takes every so many features of all the keys. */
FUNCTION void score_keys(problem p, memory keys, LOCAL shared_memory *m) {
    const int key = LOCAL_ID % KEY_LANES * WIDTH, slice = LOCAL_ID / KEY_LANES;
    float sums[PAGED_HEADS][WIDTH] = {{0}};
    keys += m->key_places[key] * (int64_t)sizeof(element);
    for (int first = slice; first < p->key_features; first += READS * KEY_SLICES) {
        uint32_t words[READS][WIDTH];
        UNROLL for (int n = 0; n < READS; n++) {
            const int64_t c = min_int(first + n * KEY_SLICES, p->key_features - 1);
            load_words(keys + c * p->table.page_size * (int64_t)sizeof(element),
                       WIDTH * sizeof(element), words[n]);
        }
        UNROLL for (int n = 0; n < READS; n++) {
            const int c = first + n * KEY_SLICES;
            if (c < p->key_features)
                EACH_HEAD EACH_IN_PACK sums[h][i] +=
                    m->query[c][h] * float_in_words(DTYPE, words[n], i);
        }
    }
    EACH_HEAD EACH_IN_PACK m->parts[h][slice * PAGED_TILE + key + i] = sums[h][i];
}

/* Each 32 work-items have a head, and keep its maximum and their shares of its sum. The tile's keys
 * [first, end) are seen. */
FUNCTION void weigh_keys(problem p, int first, int end, float *maximum, float *sum,
                         LOCAL shared_memory *m) {
    const int h = LOCAL_ID / 32, lane = LOCAL_ID % 32;
    float scores[2];
    UNROLL for (int n = 0; n < 2; n++) {
        const int key = lane + 32 * n;
        float score = 0;
        UNROLL for (int slice = 0; slice < KEY_SLICES; slice++) score +=
            m->parts[h][slice * PAGED_TILE + key];
        scores[n] = key >= first && key < end ? score * BITS_FLOAT((uint32_t)p->scale_bits)
                                              : -FLOAT_INFINITY;
    }
    const float largest =
        fmax(*maximum, across_lanes(m->slots, 32, true, fmax(scores[0], scores[1])));
    const float factor = weight_of(*maximum, largest);
    *maximum = largest;
    *sum *= factor;
    UNROLL for (int n = 0; n < 2; n++) *sum += m->weights[lane + 32 * n][h] =
        weight_of(scores[n], largest);
    if (lane == 0) m->factors[h] = factor;
}

/* Each slice of the group takes every so many of the keys that are seen. */
FUNCTION void add_values(problem p, const unit *u, int first, int end, memory values,
                         float results[PAGED_HEADS][WIDTH], LOCAL shared_memory *m) {
    const int feature = (LOCAL_ID & ((1 << p->lanes_shift) - 1)) * WIDTH,
              slices = GROUP_SIZE >> p->lanes_shift;
    EACH_HEAD EACH_IN_PACK results[h][i] *= m->factors[h];
    if (feature >= u->features) return;
    for (first += LOCAL_ID >> p->lanes_shift; first < end; first += READS * slices) {
        uint32_t words[READS][WIDTH];
        UNROLL for (int n = 0; n < READS; n++) {
            const int64_t at = m->value_places[min_int(first + n * slices, end - 1)] + feature;
            load_words(values + at * (int64_t)sizeof(element), WIDTH * sizeof(element), words[n]);
        }
        UNROLL for (int n = 0; n < READS; n++) {
            const int key = first + n * slices;
            if (key < end)
                EACH_HEAD EACH_IN_PACK results[h][i] +=
                    m->weights[key][h] * float_in_words(DTYPE, words[n], i);
        }
    }
}

/* Leaves each head's maximum and sum, and each slice's share of its results, in local memory. */
FUNCTION void attend(problem p, const unit *u, memory query, memory keys, memory values,
                     memory pages, memory faults, LOCAL shared_memory *m) {
    /* A unit with fewer heads repeats its last. */
    const int own = LOCAL_ID / 32;
    const int64_t first_feature = head_number(p, u, min_int(own, u->heads - 1)) * p->key_features;
    UNROLL_BY_FOUR for (int c = LOCAL_ID % 32; c < p->key_features; c += 32) m->query[c][own] =
        float_at(query, p->dtype, first_feature + c);
    float maximum = -FLOAT_INFINITY, sum = 0, results[PAGED_HEADS][WIDTH] = {{0}};
    for (int tile = u->split; tile < u->tiles; tile += u->splits) {
        const int start = (u->first_tile + tile) * PAGED_TILE;
        const int first = u->first_key > start ? u->first_key - start : 0;
        const int end = min_int(u->end_key - start, PAGED_TILE);
        if (LOCAL_ID < PAGED_TILE) find_places(p, u, start + LOCAL_ID, pages, faults, m);
        BARRIER();
        score_keys(p, keys, m);
        BARRIER();
        weigh_keys(p, first, end, &maximum, &sum, m);
        BARRIER();
        add_values(p, u, first, end, values, results, m);
        BARRIER();
    }
    sum = across_lanes(m->slots, 32, false, sum);
    if (LOCAL_ID % 32 == 0) {
        m->maxima[LOCAL_ID / 32] = maximum;
        m->sums[LOCAL_ID / 32] = u->tiles ? sum : 1;
    }
    EACH_HEAD EACH_IN_PACK m->parts[h][LOCAL_ID * WIDTH + i] = results[h][i];
    BARRIER();
}

FUNCTION void write_result(problem p, const unit *u, memory output, int h, int feature,
                           float result) {
    set_float_at(output, p->dtype,
                 head_number(p, u, h) * p->value_features + u->first_feature + feature, result);
}

/* One split's results go to the output if it is the only one, and else among the partial ones. */
FUNCTION void write_split(problem p, const unit *u, memory output, GLOBAL float *partials,
                          LOCAL shared_memory *m) {
    GLOBAL float *own = partials + u->split * PARTIAL_FLOATS(WIDTH);
    for (int item = LOCAL_ID; item < u->heads * u->features; item += GROUP_SIZE) {
        const int h = item / u->features, feature = item - h * u->features;
        float result = 0;
        for (int at = feature; at < RUN_FEATURES; at += WIDTH << p->lanes_shift)
            result += m->parts[h][at];
        if (u->splits > 1)
            own[2 * PAGED_HEADS + h * RUN_FEATURES + feature] = result;
        else
            write_result(p, u, output, h, feature, result / m->sums[h]);
    }
    if (u->splits == 1 || LOCAL_ID >= PAGED_HEADS) return;
    own[LOCAL_ID] = m->maxima[LOCAL_ID];
    own[PAGED_HEADS + LOCAL_ID] = m->sums[LOCAL_ID];
}

/* In the order of the splits, so the result does not depend on which group gets to do it. The reads
 * are volatile since other groups of this launch may have made the writes. */
FUNCTION void merge_splits(problem p, const unit *u, memory output, volatile GLOBAL float *partials,
                           LOCAL shared_memory *m) {
    const int own = LOCAL_ID / 32, split = LOCAL_ID % 32;
    const float maximum =
        split < u->splits ? partials[split * PARTIAL_FLOATS(WIDTH) + own] : -FLOAT_INFINITY;
    const float sum =
        split < u->splits ? partials[split * PARTIAL_FLOATS(WIDTH) + PAGED_HEADS + own] : 0;
    const float weight = weight_of(maximum, across_lanes(m->slots, 32, true, maximum));
    m->weights[split][own] = weight / across_lanes(m->slots, 32, false, weight * sum);
    BARRIER();
    for (int item = LOCAL_ID; item < u->heads * u->features; item += GROUP_SIZE) {
        const int h = item / u->features, feature = item - h * u->features;
        volatile GLOBAL float *results = partials + 2 * PAGED_HEADS + h * RUN_FEATURES + feature;
        float result = 0;
        for (int first = 0; first < u->splits; first += 2 * READS) {
            float parts[2 * READS];
            UNROLL for (int n = 0; n < 2 * READS; n++) {
                parts[n] = first + n < u->splits ? results[(first + n) * PARTIAL_FLOATS(WIDTH)] : 0;
            }
            UNROLL for (int n = 0; n < 2 * READS; n++) result +=
                m->weights[first + n][h] * parts[n];
        }
        write_result(p, u, output, h, feature, result);
    }
}

KERNEL(paged_attention, paged_attention_arguments) {
    LOCAL_ARRAY shared_memory m;
    LET_NEXT_START();
    AWAIT_EARLIER();
    const unit u = find_unit(&a, BUFFER(5), BUFFER(7));
    GLOBAL float *partials =
        AS(float, BUFFER(6) + a.partials_at) + u.number * a.splits * PARTIAL_FLOATS(WIDTH);
    if (u.split >= u.splits) return;
    if (!MERGES) {
        attend(&a, &u, BUFFER(1), BUFFER(2), BUFFER(3), BUFFER(4), BUFFER(7), &m);
        write_split(&a, &u, BUFFER(0), partials, &m);
    }
    bool merges = MERGES;
#if HAS_WARPS
    /* The group that finishes last merges them all. */
    if (a.has_counters && u.splits > 1) {
        __threadfence();
        BARRIER();
        if (LOCAL_ID == 0)
            m.is_last = (int)atomicAdd(AS(uint32_t, BUFFER(6)) + u.number, 1u) == u.splits - 1;
        BARRIER();
        __threadfence();
        merges = m.is_last;
    }
#endif
    if (merges && u.splits > 1) merge_splits(&a, &u, BUFFER(0), partials, &m);
}
