/* A convolution or its transpose with too few filters in a group to fill a tile. A transposed one
 * multiplies nothing that is outside its source, where a made-up zero times an infinity would be a
 * NaN. So it can also mend what a GEMM has made of such weights. */
#include "slide.cl"

#define EACH_COLUMN UNROLL for (int i = 0; i < DIRECT_COLUMNS; i++)
#define EACH_FILTER UNROLL for (int f = 0; f < FILTERS; f++)

KERNEL(convolution_direct, direct_arguments) {
    ARGUMENT const convolution_arguments *c = &a.shared;
    uint32_t n = ITEM_ID;
    if (n >= a.count) return;
    int first_column = a.channels_last ? 0 : divmod(&n, a.columns);
    int first_row = divmod(&n, a.blocks) * FILTERS, group = divmod(&n, c->groups);
    if (a.channels_last) first_column = divmod(&n, a.columns);
    phase p = find_phase(c, n);
    int dtype = c->tiling.epilogue.dtype, channel = group * c->rows + first_row;

    point corners[DIRECT_COLUMNS];
    int results[DIRECT_COLUMNS]; /* negative for a column that does not exist */
    EACH_COLUMN {
        window_place own;
        int column = first_column + i * a.columns.size;
        corners[i] = find_window(c, &p, min_int(column, c->tiling.n - 1), &own);
        corners[i].offset += group * c->depth * c->source.channel;
        results[i] = own.image < 0 || column >= c->tiling.n
                         ? -1
                         : (int)(own.image * c->result.image + own.pixel * c->result.pixel) +
                               channel * c->result.channel;
    }
    /* Rows beyond the last repeat it. */
    int rows[FILTERS];
    EACH_FILTER rows[f] = min_int(f, c->rows - 1 - first_row);

    number acc[FILTERS][DIRECT_COLUMNS];
    bool computes = !a.repairs;
    EACH_FILTER EACH_COLUMN {
        bool reads = a.repairs && results[i] >= 0;
        acc[f][i] = reads ? load(BUFFER(0), dtype, results[i] + rows[f] * c->result.channel) : 0;
        computes |= is_nan(acc[f][i]);
    }
    EACH_FILTER EACH_COLUMN acc[f][i] = computes ? 0 : acc[f][i];

    uint32_t weights = group * c->other_group + first_row * c->other.image;
    int tap_count = computes ? p.tap_count[0] * p.tap_count[1] * p.tap_count[2] : 0;
    for (int number_of_tap = 0; number_of_tap < tap_count; number_of_tap++) {
        uint32_t weight;
        point tap = find_tap(c, &p, number_of_tap, c->other, &weight);
        bool inside[DIRECT_COLUMNS];
        EACH_COLUMN inside[i] = is_inside(c, corners[i], tap);
        weight += weights;
        for (int left = c->depth; left > 0; left--) {
            number values[DIRECT_COLUMNS];
            EACH_COLUMN values[i] =
                inside[i] ? load(BUFFER(1), dtype, corners[i].offset + tap.offset) : 0;
            EACH_FILTER {
                number factor = load(BUFFER(2), dtype, weight + rows[f] * c->other.image);
                EACH_COLUMN {
                    if (inside[i] || !c->is_transposed) acc[f][i] += factor * values[i];
                }
            }
            tap.offset += c->source.channel;
            weight += c->other.channel;
        }
    }

    layer_memory buffers = LAYER_MEMORY;
    EACH_FILTER EACH_COLUMN {
        if (results[i] >= 0 && rows[f] == f)
            finish_element(&c->tiling.epilogue, buffers, results[i] + f * c->result.channel,
                           channel + f, acc[f][i]);
    }
}
