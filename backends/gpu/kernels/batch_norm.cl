/* What the two kernels of batch norm in training share. With LAST, a work-item's WIDTH elements are
 * of consecutive channels, and else of one. */
#include "width.cl"

#include "batch_norm.h"

#define CHANNELS (LAST ? WIDTH : 1)
#define EACH_CHANNEL UNROLL for (int c = 0; c < CHANNELS; c++)
#define CHANNEL_OF(lane) (LAST ? (lane) : 0)

/* A work-item's channels, and its positions: from `first` to `end`, `step` apart. */
typedef struct share {
    bool exists;
    int channel, part, row, first, end, step;
} share;

FUNCTION share find_share(ARGUMENT const batch_arguments *a, uint32_t group) {
    share s;
    s.channel = (divmod(&group, a->blocks) * a->across + LOCAL_ID % a->across) * CHANNELS;
    s.exists = s.channel < a->channels;
    s.part = group;
    s.row = LOCAL_ID / a->across;
    s.step = GROUP_SIZE / a->across;
    s.first = s.part * a->part_length + s.row;
    s.end = s.exists ? min_int((s.part + 1) * a->part_length, a->positions) : 0;
    return s;
}

FUNCTION int offset_at(ARGUMENT const batch_arguments *a, share s, uint32_t position) {
    int pixel = divmod(&position, a->plane);
    if (LAST) return position * a->channels + s.channel;
    return ((position * a->channels + s.channel) * a->plane.size + pixel) * WIDTH;
}

/* Forwards, `second` is the sum of the squared distances from the mean of `count` values, which
 * does not cancel as a sum of squares would. Backwards both are plain sums, and `count` is 0. */
typedef struct sums {
    number first[CHANNELS], second[CHANNELS], count;
} sums;

FUNCTION void merge(sums *to, const sums *other) {
    bool has_both = to->count > 0 && other->count > 0;
    number own = has_both ? 1 / to->count : 0, theirs = has_both ? 1 / other->count : 0;
    number weight = has_both ? 1 / (own + theirs) : 0;
    EACH_CHANNEL {
        number gap = other->first[c] * theirs - to->first[c] * own;
        to->second[c] += other->second[c] + (has_both ? gap * gap * weight : 0);
        to->first[c] += other->first[c];
    }
    to->count += other->count;
}

#define SLOT_COUNT ((2 * CHANNELS + 1) * GROUP_SIZE)

FUNCTION void put(LOCAL number *slot, const sums *own) {
    EACH_CHANNEL {
        slot[2 * c * GROUP_SIZE] = own->first[c];
        slot[(2 * c + 1) * GROUP_SIZE] = own->second[c];
    }
    slot[2 * CHANNELS * GROUP_SIZE] = own->count;
}

FUNCTION void get(LOCAL const number *slot, sums *own) {
    EACH_CHANNEL {
        own->first[c] = slot[2 * c * GROUP_SIZE];
        own->second[c] = slot[(2 * c + 1) * GROUP_SIZE];
    }
    own->count = slot[2 * CHANNELS * GROUP_SIZE];
}

/* Gives each work-item the total of those that have its channels. */
FUNCTION void merge_group(LOCAL number *slots, int across, sums *own) {
    put(slots + LOCAL_ID, own);
    BARRIER();
    for (int rest = GROUP_SIZE / 2; rest >= across; rest /= 2) {
        if (LOCAL_ID < rest) {
            sums other;
            get(slots + LOCAL_ID + rest, &other);
            merge(own, &other);
            put(slots + LOCAL_ID, own);
        }
        BARRIER();
    }
    get(slots + LOCAL_ID % across, own);
}

/* So many positions are read together, to keep memory busy. */
#define AT_ONCE (WIDTH == 8 ? 2 : 4)
#define EACH_POSITION UNROLL for (int i = 0; i < AT_ONCE; i++)
