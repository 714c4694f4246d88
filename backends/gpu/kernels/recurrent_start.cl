/* Sets the state of a recurrent layer for its first step. See recurrent.h. */
#include "recurrent.h"

KERNEL(recurrent_start, recurrent_arguments) {
    int at = ITEM_ID, count = a.batch * a.width;
    GLOBAL float *scratch = AS(float, BUFFER(7));
    if (at < count) {
        scratch[a.first_at + at] = a.has[1] ? AS(float, BUFFER(1))[at] : 0;
        scratch[a.carried + at] = a.has[2] ? AS(float, BUFFER(2))[at] : 0;
    }
    if (at < a.batch) {
        int64_t length = a.has[3] ? load_integer(BUFFER(3), a.length_dtype, at) : a.steps;
        AS(int, scratch)
        [a.lengths + at] = length < 0         ? 0
                           : length < a.steps ? (int)length
                                              : a.steps;
    }
    if (at < a.words - a.counters) AS(int, scratch)[a.counters + at] = 0;
}
