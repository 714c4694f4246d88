/* The epilogue by itself: after a split-K GEMM, whose partial sums it adds up, or after the
 * vendor's GEMM. */
#include "layer.cl"

KERNEL(finish_layer, finish_arguments) {
    uint32_t at = ITEM_ID, planes = divide(at, a.plane);
    if (at >= a.count) return;
    layer_memory buffers = LAYER_MEMORY;
    number sum = a.splits == FROM_OUTPUT ? load(buffers.output, a.epilogue.dtype, at) : 0;
    for (int split = 0; split < a.splits; split++)
        sum = plus(sum, AS(number, buffers.partial)[split * a.count + at]);
    finish_element(&a.epilogue, buffers, at, divmod(&planes, a.channels), sum);
}
