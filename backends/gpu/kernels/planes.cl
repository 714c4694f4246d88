/* Finding a work-item's elements in pictures of either layout. */
#include "planes.h"
#include "width.cl"

typedef struct spot {
    int image, channel;
    uint32_t pixel;
} spot;

FUNCTION spot find_spot(ARGUMENT const gpu_items *items, uint32_t n) {
    spot p;
    if (items->channels_last) {
        p.channel = divmod(&n, items->packs) * WIDTH;
        p.pixel = divmod(&n, items->pixels);
    } else {
        p.pixel = divmod(&n, items->pixels);
        p.channel = divmod(&n, items->packs) * WIDTH;
    }
    p.image = n;
    return p;
}

/* The offset of the first pixel of its plane, and its own. */
FUNCTION int plane_offset(gpu_planes strides, spot p) {
    return p.image * strides.image + p.channel * strides.channel;
}

FUNCTION int offset_of(gpu_planes strides, spot p) {
    return plane_offset(strides, p) + p.pixel * strides.pixel;
}
