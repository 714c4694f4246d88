/* Copies pictures or weights into the layout that a convolution wants, with channels of zeros up to
 * a count that tensor cores take, and with a batch norm's factors. */
#include "planes.cl"

KERNEL(arrange, arrange_arguments) {
    if (ITEM_ID >= a.items.count) return;
    spot p = find_spot(&a.items, ITEM_ID);
    ARGUMENT const gpu_unfolding *u = &a.unfolding;
    uint32_t row = p.pixel;
    int first_column = divmod(&row, u->places) * u->stride - u->begin;
    int first_factor = plane_offset(a.factors, p);
    number values[WIDTH];
    EACH_LANE {
        uint32_t channel = p.channel + lane;
        uint32_t column = first_column + divmod(&channel, u->taps) * u->dilation;
        bool exists =
            p.image < a.images && channel < (uint32_t)a.channels && column < (uint32_t)u->width;
        int at = p.image * a.from.image + channel * a.from.channel +
                 (row * u->width + column) * a.from.pixel;
        float factor = exists && a.has_factors
                           ? AS(float, BUFFER(2))[first_factor + lane * a.factors.channel]
                           : 1;
        values[lane] = !exists                 ? 0
                       : a.from_dtype == DTYPE ? load(BUFFER(1), DTYPE, at) * factor
                                               : load_float(BUFFER(1), a.from_dtype, at);
    }
    store_lanes(BUFFER(0), DTYPE, offset_of(a.to, p), values);
}
