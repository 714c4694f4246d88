/* The mask of a Dropout that has a seed. ONNX's reference defines its numbers: they are those of
 * NumPy's RandomState, which is Matsumoto and Nishimura's Mersenne Twister MT19937. */
#include "plugins/onnx/import.h"

enum { WORDS = 624, MIDDLE = 397 };

typedef struct twister {
    uint32_t state[WORDS];
    int next;
} twister;

/* Skipping to a position would take time in proportion to it. So any but 0, which is a later run's,
 * picks a sequence of its own. */
static void start(twister *t, uint32_t seed, uint64_t position) {
    t->state[0] = seed;
    for (uint32_t i = 1; i < WORDS; i++, position >>= 32)
        t->state[i] =
            1812433253U * (t->state[i - 1] ^ t->state[i - 1] >> 30) + i + (uint32_t)position;
    t->next = 0;
}

static uint32_t next_word(twister *t) {
    uint32_t *state = t->state;
    int i = t->next;
    t->next = (i + 1) % WORDS;
    uint32_t y = (state[i] & 0x80000000U) | (state[t->next] & 0x7fffffffU);
    y = state[i] = state[(i + MIDDLE) % WORDS] ^ y >> 1 ^ (y & 1) * 0x9908b0dfU;
    y ^= y >> 11;
    y ^= y << 7 & 0x9d2c5680U;
    y ^= y << 15 & 0xefc60000U;
    return y ^ y >> 18;
}

/* In [0, 1), from 27 bits of one word and 26 of the next. */
static double next_uniform(twister *t) {
    double high = next_word(t) >> 5, low = next_word(t) >> 6;
    return (high * 0x1p26 + low) * 0x1p-53;
}

enum { X, KEY, RATIO };

static tn_status describe(tn_job *job) {
    job->outputs[0]->dtype = TN_BOOL;
    job->outputs[0]->shape = job->inputs[X]->shape;
    return TN_OK;
}

static tn_status draw_mask(tn_scope *s, const tn_job *job, tn_tensor *const *inputs,
                           tn_tensor **outputs) {
    (void)job;
    int64_t key[2] = {0};
    tn_to_host(s, inputs[KEY], key, sizeof key, TN_I64);
    double ratio = tn_item_as_double(s, inputs[RATIO]);
    tn_tensor *mask = tn_empty_host(s, TN_BOOL, tn_shape(inputs[X]));
    if (!mask) return tn_scope_status(s);
    bool *keeps = tn_data_ptr(mask);
    twister t;
    start(&t, (uint32_t)key[0], (uint64_t)key[1]);
    for (int64_t i = 0, count = tn_numel(mask); i < count; i++)
        keeps[i] = next_uniform(&t) >= ratio;
    outputs[0] = tn_to(s, mask, TN_BOOL, tn_device_of(inputs[X]));
    return tn_scope_status(s);
}

const tn_op_def onnx_dropout_mask_op = {
    .size = sizeof(tn_op_def),
    .name = "onnx.DropoutMask",
    .summary = "Bools of x's shape, each false with the probability `ratio`, drawn by MT19937 from "
               "the key of random_key. Only a Dropout with a seed calls it.",
    .inputs = "x key ratio",
    .flags = TN_OP_EVALUATED | TN_OP_MIXED_DTYPES | TN_OP_STOPS_GRADIENT,
    .dtypes = TN_DTYPES_COMPUTE,
    .types = describe,
    .decompose = draw_mask,
};
