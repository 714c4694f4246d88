/* The first kernel of batch norm in training: each channel's sums over a part of the positions.
 * Backwards, it first adds up the gradient and takes it through a ReLU, if the claim has those. */
#include "batch_norm.cl"

KERNEL(batch_sums, batch_arguments) {
    LOCAL_ARRAY number slots[SLOT_COUNT];
    share s = find_share(&a, GROUP_ID);
    bool has_work = s.first < s.end;

    /* Values are summed as distances from this: the mean, or forwards the first one. */
    number centre[WIDTH];
    EACH_LANE centre[lane] = 0;
    if (has_work && !a.is_backward) load_lanes(BUFFER(1), DTYPE, offset_at(&a, s, s.first), centre);
    EACH_CHANNEL {
        if (centre[c] - centre[c] != 0) centre[c] = 0;
        if (s.exists && a.is_backward) centre[c] = AS(number, BUFFER(6))[s.channel + c];
    }

    sums own;
    EACH_CHANNEL own.first[c] = own.second[c] = 0;
    for (int first = s.first; first < s.end; first += AT_ONCE * s.step) {
        number x[AT_ONCE][WIDTH], g[AT_ONCE][WIDTH], more[AT_ONCE][WIDTH], y[AT_ONCE][WIDTH];
        int at[AT_ONCE];
        EACH_POSITION {
            at[i] = offset_at(&a, s, first + i * s.step < s.end ? first + i * s.step : first);
            load_lanes(BUFFER(1), DTYPE, at[i], x[i]);
            EACH_LANE g[i][lane] = more[i][lane] = y[i][lane] = 0;
            if (a.is_backward) load_lanes(BUFFER(2), DTYPE, at[i], g[i]);
            if (a.has_addend) load_lanes(BUFFER(3), DTYPE, at[i], more[i]);
            if (a.has_mask) load_lanes(BUFFER(4), DTYPE, at[i], y[i]);
        }
        EACH_POSITION {
            if (first + i * s.step >= s.end) continue;
            EACH_LANE {
                number distance = x[i][lane] - centre[CHANNEL_OF(lane)];
                if (a.has_addend) g[i][lane] = as_stored(DTYPE, g[i][lane] + more[i][lane]);
                if (a.has_mask && y[i][lane] <= 0) g[i][lane] = 0;
                number term = a.is_backward ? g[i][lane] : distance;
                own.first[CHANNEL_OF(lane)] += term;
                own.second[CHANNEL_OF(lane)] += term * distance;
            }
            if (a.has_mask) store_lanes(BUFFER(0), DTYPE, at[i], g[i]);
        }
    }
    own.count = 0;
    if (has_work && !a.is_backward) {
        own.count = ((s.end - s.first - 1) / s.step + 1) * (WIDTH / CHANNELS);
        EACH_CHANNEL {
            number spread = own.second[c] - own.first[c] * (own.first[c] / own.count);
            own.second[c] = spread < 0 ? 0 : spread;
            own.first[c] += centre[c] * own.count;
        }
    }

    merge_group(slots, a.across, &own);
    if (!s.exists || s.row > 0) return;
    GLOBAL number *scratch = AS(number, BUFFER(5)) + s.channel;
    int size = a.parts * a.channels, at = s.part * a.channels;
    scratch[2 * size + at] = own.count;
    EACH_CHANNEL {
        scratch[at + c] = own.first[c];
        scratch[size + at + c] = own.second[c];
        if (s.part == 0) scratch[3 * size + c] = centre[c];
    }
}
