/* Depthwise convolution, with one input channel in each group. Neighbouring work-items take
 * neighbouring columns, and each uses a weight for several rows. */
#include "layer.cl"

#define EACH_ROW UNROLL for (int i = 0; i < DEPTHWISE_ITEMS; i++)

KERNEL(depthwise, depthwise_arguments) {
    ARGUMENT const gpu_window *w = &a.window;
    uint32_t n = ITEM_ID;
    if (n >= a.count) return;
    int column = divmod(&n, w->output[2]), first_row = divmod(&n, a.bands) * DEPTHWISE_ITEMS;
    int slice = divmod(&n, w->output[0]), plane = n, dtype = a.epilogue.dtype;
    int image = divide(n, a.filters) * w->input_plane, channel = divmod(&n, a.channels);
    int weights = channel * w->tap_count, rows = w->output[1].size;

    number acc[DEPTHWISE_ITEMS];
    EACH_ROW acc[i] = 0;
    for (uint32_t tz = 0; tz < w->taps[0].size; tz++) {
        uint32_t z = slice * w->stride[0] - w->begin[0] + tz * w->dilation[0];
        for (uint32_t ty = 0; ty < w->taps[1].size; ty++) {
            uint32_t y = first_row * w->stride[1] - w->begin[1] + ty * w->dilation[1];
            for (uint32_t tx = 0; tx < w->taps[2].size; tx++) {
                uint32_t x = column * w->stride[2] - w->begin[2] + tx * w->dilation[2];
                uint32_t at = image + (z * w->input[1] + y) * w->input[2] + x;
                uint32_t height =
                    z < (uint32_t)w->input[0] && x < (uint32_t)w->input[2] ? w->input[1] : 0;
                number weight = load(BUFFER(2), dtype, weights++);
                EACH_ROW {
                    uint32_t dy = (uint32_t)i * w->stride[1];
                    bool inside = y + dy < height;
                    acc[i] += weight * (inside ? load(BUFFER(1), dtype, at + dy * w->input[2]) : 0);
                }
            }
        }
    }
    layer_memory buffers = LAYER_MEMORY;
    int at = plane * w->output_plane + (slice * rows + first_row) * w->output[2].size + column;
    EACH_ROW {
        if (first_row + i < rows)
            finish_element(&a.epilogue, buffers, at + i * w->output[2].size, channel, acc[i]);
    }
}
