/* Copies pictures or weights into the layout that a convolution wants, with channels of zeros up to
 * a count that tensor cores take, and with a batch norm's factors. */
#include "planes.cl"

KERNEL(arrange, arrange_arguments) {
    if (ITEM_ID >= a.items.count) return;
    spot p = find_spot(&a.items, ITEM_ID);
    int from = offset_of(a.from, p), first_factor = plane_offset(a.factors, p);
    number values[WIDTH];
    EACH_LANE {
        bool exists = p.image < a.images && p.channel + lane < a.channels;
        int at = from + lane * a.from.channel;
        float factor = exists && a.has_factors
                           ? AS(float, BUFFER(2))[first_factor + lane * a.factors.channel]
                           : 1;
        values[lane] = !exists                 ? 0
                       : a.from_dtype == DTYPE ? load(BUFFER(1), DTYPE, at) * factor
                                               : load_float(BUFFER(1), a.from_dtype, at);
    }
    store_lanes(BUFFER(0), DTYPE, offset_of(a.to, p), values);
}
