/* cdist: a group takes a tile of the results, and its points' coordinates through local memory. A
 * work-item has several rows of one column. */
#include "signal_arguments.h"
#include "wide.cl"

#define STEP 16 /* coordinates at a time */
#define ROW_STEP (GROUP_SIZE / DISTANCE_TILE)
#define OWN_ROWS (DISTANCE_TILE / ROW_STEP)

RARE_FUNCTION number raised(number x, number power) { return pow(x, power); }

#define EACH_DIFFERENCE(formula)                                                                   \
    for (int c = 0; c < count; c++) {                                                              \
        UNROLL for (int i = 0; i < OWN_ROWS; i++) {                                                \
            const number difference = points[0][c][first_row + i] - points[1][c][column];          \
            totals[i] = (formula);                                                                 \
        }                                                                                          \
    }

KERNEL(distances, distances_arguments) {
    LOCAL_ARRAY number points[2][STEP][DISTANCE_TILE + 1];
    int64_t batch = GROUP_ID, firsts[2], at[2] = {0, 0};
    firsts[1] = wide_divmod(&a.walk, 0, a.walk.rank + 1, &batch) * DISTANCE_TILE;
    firsts[0] = wide_divmod(&a.walk, 1, a.walk.rank + 1, &batch) * DISTANCE_TILE;
    wide_locate(&a.walk, 2, a.walk.rank, batch, 2, at);
    const int column = LOCAL_ID % DISTANCE_TILE, first_row = LOCAL_ID / DISTANCE_TILE * OWN_ROWS;
    const number power = NUMBER_OF(a.power);
    number totals[OWN_ROWS];
    UNROLL for (int i = 0; i < OWN_ROWS; i++) totals[i] = 0;

    int64_t start = 0;
    do {
        const int count = clamp_to(a.coordinates - start, STEP), own = LOCAL_ID % STEP;
        UNROLL for (int set = 0; set < 2; set++) {
            UNROLL for (int i = 0; i < DISTANCE_TILE; i += GROUP_SIZE / STEP) {
                const int point = i + LOCAL_ID / STEP;
                const int64_t from = at[set] + (firsts[set] + point) * a.strides[set][0] +
                                     (start + own) * a.strides[set][1];
                const bool exists = own < count && firsts[set] + point < a.sizes[set];
                points[set][own][point] =
                    exists ? load_wide(set ? BUFFER(2) : BUFFER(1), a.dtype, from) : 0;
            }
        }
        BARRIER();
        if (a.norm == NORM_EUCLIDEAN) EACH_DIFFERENCE(totals[i] + difference * difference)
        if (a.norm == NORM_SUM) EACH_DIFFERENCE(totals[i] + fabs(difference))
        if (a.norm == NORM_NONZERO) EACH_DIFFERENCE(totals[i] + (difference != 0))
        if (a.norm == NORM_LARGEST)
            EACH_DIFFERENCE(combine(OP_MAXIMUM, 0, totals[i], fabs(difference)))
        if (a.norm == NORM_POWER) EACH_DIFFERENCE(totals[i] + raised(fabs(difference), power))
        BARRIER();
        start += STEP;
    } while (start < a.coordinates);
    UNROLL for (int i = 0; i < OWN_ROWS; i++) {
        const int64_t row = firsts[0] + first_row + i;
        if (row >= a.sizes[0] || firsts[1] + column >= a.sizes[1]) continue;
        const number distance = a.norm == NORM_EUCLIDEAN ? sqrt(totals[i])
                                : a.norm == NORM_POWER   ? raised(totals[i], 1 / power)
                                                         : totals[i];
        store_wide(BUFFER(0), a.dtype, (batch * a.sizes[0] + row) * a.sizes[1] + firsts[1] + column,
                   distance);
    }
}
