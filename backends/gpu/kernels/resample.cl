/* Weighted sums of slices. A work-item computes one element. */
#include "sampling.h"

KERNEL(resample, resample_arguments) {
    uint32_t outer = ITEM_ID;
    if (outer >= a.count) return;
    int inner = divmod(&outer, a.inner), first = divmod(&outer, a.outputs) * a.taps;
    number sum = 0;
    for (int k = first; k < first + a.taps; k++) {
        int64_t index = load_integer(BUFFER(2), a.index_dtype, k);
        if ((uint64_t)index >= (uint64_t)a.in) {
            report_fault(BUFFER(7), FAULT_INDEX, index, a.in);
            continue;
        }
        int at = (outer * a.in + (int)index) * a.inner.size + inner;
        sum += load(BUFFER(3), a.dtype, k) * load(BUFFER(1), a.dtype, at);
    }
    store(BUFFER(0), a.dtype, ITEM_ID, sum);
}
