/* The taps of a pooling window that lie inside the input. */
#include "planes.cl"

#include "window.h"

/* The mode is known when the kernel is compiled, or else read from its arguments. */
#ifndef MODE
#define MODE a.mode
#endif

/* Along one dimension: the window's first coordinate inside the input, the one where it stops, and
 * how many taps count towards a mean. */
typedef struct tap_range {
    int first, end, counted;
} tap_range;

/* How many taps of a window lie less than `distance` past its start. */
FUNCTION int taps_within(ARGUMENT const gpu_window *w, int d, int distance) {
    int taps = w->dilation[d] == 1 ? distance : (distance - 1) / w->dilation[d] + 1;
    return distance <= 0 ? 0 : min_int(taps, w->taps[d].size);
}

FUNCTION tap_range clip(ARGUMENT const pool_arguments *a, int d, int position) {
    ARGUMENT const gpu_window *w = &a->window;
    int start = position * w->stride[d] - w->begin[d];
    int before = taps_within(w, d, -start), inside = taps_within(w, d, w->input[d] - start);
    tap_range s;
    s.first = start + before * w->dilation[d];
    s.end = start + inside * w->dilation[d];
    s.counted =
        a->counts_padding ? taps_within(w, d, w->input[d] + w->end[d] - start) : inside - before;
    return s;
}

/* The three ranges of the window that gives a pixel of the result. */
#define FIND_RANGES(pixel)                                                                         \
    uint32_t rest = pixel;                                                                         \
    tap_range xs = clip(&a, 2, divmod(&rest, a.window.output[2]));                                 \
    tap_range ys = clip(&a, 1, divmod(&rest, a.window.output[1]));                                 \
    tap_range zs = clip(&a, 0, rest)

/* What a window's sum is divided by. */
FUNCTION number mean_divisor(tap_range zs, tap_range ys, tap_range xs) {
    number counted = (number)zs.counted * ys.counted * xs.counted;
    return counted > 0 ? counted : 1;
}
