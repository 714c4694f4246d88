/* The epilogue by itself: after a split-K GEMM, whose partial sums it adds up, or after the
 * vendor's library. A work-item's elements lie in one plane or, if planes have one element, are of
 * consecutive channels. */
#include "layer.cl"

KERNEL(finish_layer, finish_arguments) {
    uint32_t at = ITEM_ID * WIDTH, planes = divide(at, a.plane);
    if (at >= a.count) return;
    layer_memory buffers = LAYER_MEMORY;
    number sums[WIDTH];
    EACH_LANE sums[lane] = 0;
    if (a.splits == FROM_OUTPUT) load_lanes(buffers.output, a.epilogue.dtype, at, sums);
    GLOBAL const number *partial = AS(number, buffers.partial) + at;
    for (int split = 0; split < a.splits; split++, partial += a.count) {
        EACH_LANE sums[lane] = plus(sums[lane], partial[lane]);
    }
    finish_lanes(&a.epilogue, buffers, at, divmod(&planes, a.channels), a.plane.size == 1, sums);
}
