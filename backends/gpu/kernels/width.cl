/* For kernels in which a work-item takes WIDTH consecutive elements: one or, if PACKED is 1 and the
 * variant has one dtype, as many as fill an aligned access. */
#include "packs.cl"

#if defined(PACKED) && PACKED && defined(PACK)
#define WIDTH PACK
#elif !defined(WIDTH)
#define WIDTH 1
#endif
#define EACH_LANE UNROLL for (int lane = 0; lane < WIDTH; lane++)

FUNCTION void load_lanes(memory base, int dtype, int at, number to[WIDTH]) {
#if WIDTH > 1 && defined(DTYPE)
    load_numbers(base, at, WIDTH, to);
#else
    to[0] = load(base, dtype, at);
#endif
}

FUNCTION void store_lanes(memory base, int dtype, int at, const number from[WIDTH]) {
#if WIDTH > 1 && defined(DTYPE)
    store_numbers(base, at, WIDTH, from);
#else
    store(base, dtype, at, from[0]);
#endif
}
