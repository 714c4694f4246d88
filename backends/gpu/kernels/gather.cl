/* gather and index_select. */
#include "index.cl"

KERNEL(gather, index_arguments) {
    uint32_t n = ITEM_ID;
    if (n >= a.count) return;
    int from = locate_indexed(&a, BUFFER(2), BUFFER(7), n);
    store(BUFFER(0), a.dtype, n, from < 0 ? 0 : load(BUFFER(1), a.dtype, from));
}
