/* What the two kernels of the product with blocks share.
 *
 * AS_CODES says how the input is prepared. A kernel is compiled for matrices of LAYOUT and of
 * OTHER_LAYOUT, or with ANY_LAYOUT for all that have codes. */
#include "block_planes.cl"

#define FLOAT_WEIGHTS (LOW_BITS(LAYOUT) > 8)

/* Calls a function whose first parameter is the layout, which is a constant if it can be. */
#if LAYOUT == ANY_LAYOUT
#define WITH_LAYOUT(planes, function, ...) function((planes)->layout, __VA_ARGS__)
#else
#define WITH_LAYOUT(planes, function, ...)                                                         \
    do {                                                                                           \
        if (LAYOUT == OTHER_LAYOUT || (planes)->layout == LAYOUT)                                  \
            function(LAYOUT, __VA_ARGS__);                                                         \
        else                                                                                       \
            function(OTHER_LAYOUT, __VA_ARGS__);                                                   \
    } while (0)
#endif

/* A group's matrix, and its place there. Groups that read the same weights are neighbours. */
typedef struct block_work {
    ARGUMENT const block_part *part;
    int row_run, token_run;
    memory output, addend;
} block_work;

#define FIND_WORK(work, runs)                                                                      \
    do {                                                                                           \
        const int group = (int)((uint32_t)GROUP_ID / (uint32_t)(runs));                            \
        const int own = (group >= a.parts[1].first_group) + (group >= a.parts[2].first_group);     \
        (work).part = &a.parts[own];                                                               \
        (work).row_run = group - (work).part->first_group;                                         \
        (work).token_run = (int)GROUP_ID - group * (runs);                                         \
        (work).output = own == 0 ? BUFFER(0) : own == 1 ? BUFFER(1) : BUFFER(2);                   \
        (work).addend = own == 0 ? BUFFER(5) : own == 1 ? BUFFER(6) : BUFFER(7);                   \
    } while (0)

/* Plane `plane` of a block of the prepared input. */
FUNCTION void read_input(memory input, int blocks, int64_t token, int plane, int at, uint32_t *to) {
    const int planes = AS_CODES ? CODE_PLANES : FLOAT_PLANES;
    load_words(place_in(input + token * planes * blocks * 16, plane * blocks + at, 16), 16, to);
}

#if FLOAT_WEIGHTS
FUNCTION void read_floats(memory base, planes_of p, uint32_t at, uint32_t *words) {
    UNROLL for (int plane = 0; plane < LOW_BITS(LAYOUT) / 4; plane++) {
        stream_words(place_in(low_plane(base, p, plane), at, 16), words + 4 * plane);
    }
}
#endif

FUNCTION void write_result(const block_work *work, int dtype, int64_t token, int row, float sum) {
    const int stride = work->part->addend_stride, bytes = dtype_bytes(dtype);
    if (stride >= 0) sum += load_float(work->addend + token * stride * bytes, dtype, row);
    store_float(work->output + token * work->part->planes.rows * bytes, dtype, row, sum);
}
