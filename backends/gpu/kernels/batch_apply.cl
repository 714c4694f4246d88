/* The second kernel of batch norm in training. With d = x - mean, it gives
 *
 *     forwards    relu(d * gain + bias + residual)
 *     backwards   (g - mean(g) - d * mean(g * d) / (variance + eps)) * gain
 *
 * where gain = weight / sqrt(variance + eps). Groups go from the last part to the first, since the
 * cache still holds what batch_sums read last. */
#include "batch_norm.cl"

KERNEL(batch_apply, batch_arguments) {
    LOCAL_ARRAY number slots[SLOT_COUNT];
    share s = find_share(&a, GROUP_COUNT - 1 - GROUP_ID);
    GLOBAL const number *scratch = AS(number, BUFFER(5)) + s.channel;
    int size = a.parts * a.channels;

    sums total;
    EACH_CHANNEL total.first[c] = total.second[c] = 0;
    total.count = 0;
    for (int part = s.row; s.exists && part < a.parts; part += s.step) {
        sums other;
        EACH_CHANNEL {
            other.first[c] = scratch[part * a.channels + c];
            other.second[c] = scratch[size + part * a.channels + c];
        }
        other.count = scratch[2 * size + part * a.channels];
        merge(&total, &other);
    }
    merge_group(slots, a.across, &total);
    if (!s.exists) return;

    number mean[CHANNELS], gain[CHANNELS], shift[CHANNELS], slope[CHANNELS];
    EACH_CHANNEL {
        int channel = s.channel + c;
        number first = total.first[c] / a.count, second = total.second[c] / a.count;
        number variance = a.is_backward ? AS(number, BUFFER(3))[channel] : second;
        number inverse = 1 / sqrt(variance + NUMBER_OF(a.epsilon));
        mean[c] = a.is_backward ? scratch[3 * size + c] : first;
        gain[c] = a.has_weight ? inverse * AS(number, BUFFER(2))[channel] : inverse;
        shift[c] = a.is_backward ? first : a.has_bias ? AS(number, BUFFER(3))[channel] : 0;
        slope[c] = second * inverse * inverse;
        if (s.part > 0 || s.row > 0) continue;
        AS(number, BUFFER(6))[channel] = a.is_backward ? total.second[c] * inverse : first;
        AS(number, BUFFER(7))[channel] = a.is_backward ? total.first[c] : second;
    }

    for (int first = s.first; first < s.end; first += AT_ONCE * s.step) {
        number x[AT_ONCE][WIDTH], other[AT_ONCE][WIDTH];
        int at[AT_ONCE];
        EACH_POSITION {
            at[i] = offset_at(&a, s, first + i * s.step < s.end ? first + i * s.step : first);
            load_lanes(BUFFER(1), DTYPE, at[i], x[i]);
            EACH_LANE other[i][lane] = 0;
            if (a.is_backward || a.has_residual) load_lanes(BUFFER(4), DTYPE, at[i], other[i]);
        }
        EACH_POSITION {
            if (first + i * s.step >= s.end) continue;
            EACH_LANE {
                int c = CHANNEL_OF(lane);
                number distance = x[i][lane] - mean[c], addend = other[i][lane];
                if (a.is_backward) {
                    x[i][lane] = (addend - shift[c] - distance * slope[c]) * gain[c];
                    continue;
                }
                number y = distance * gain[c] + shift[c];
                if (a.has_residual) y = as_stored(DTYPE, y) + addend;
                x[i][lane] = a.has_relu && y < 0 ? 0 : y;
            }
            store_lanes(BUFFER(0), DTYPE, at[i], x[i]);
        }
    }
}
