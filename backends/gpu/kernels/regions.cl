/* roi_align, roi_pool, and their gradient. A work-item has WIDTH channels of one bin. */
#define WIDTH SHARED_CHANNELS
#include "sampling.h"

#include "atomic_sum.cl"
#include "planes.cl"

/* Beyond this, a box is no part of any picture, and its samples would take for ever. */
#define MAX_OVERHANG 65536

/* One box along one dimension of the picture. */
typedef struct extent {
    number start, bin;
    int pixels, samples;
} extent;

/* OpenCL's division may be a little off, and a bin's size is rounded up to whole samples. */
FUNCTION number quotient(number x, number y) {
    number q = x / y;
    return fma(fma(-q, y, x), 1 / y, q);
}

FUNCTION extent extent_of(ARGUMENT const region_arguments *a, int d, number low, number high) {
    bool pools = a->mode == REGION_POOL;
    number length = pools ? round(high) - round(low) + 1 : high - low;
    extent e;
    e.start = pools ? round(low) : a->is_aligned ? low - REAL(0.5) : low;
    e.bin = quotient(length < 1 && (pools || !a->is_aligned) ? 1 : length, a->bins[d].size);
    e.pixels = a->sizes[d];
    e.samples = a->samples > 0 ? a->samples : (int)ceil(e.bin);
    return e;
}

/* The first of the two pixels round a sample, or -1 off the picture, and the second's weight. */
FUNCTION int neighbour(extent e, int bin, int sample, number *weight) {
    number at = e.start + e.bin * (bin + (sample + REAL(0.5)) / e.samples);
    if (at < -1 || at > e.pixels) return -1;
    at = at < 0 ? 0 : at > e.pixels - 1 ? e.pixels - 1 : at;
    *weight = at - floor(at);
    return (int)at;
}

FUNCTION int edge(extent e, number rounded) {
    number at = e.start + rounded;
    return at < 0 ? 0 : at > e.pixels ? e.pixels : (int)at;
}

/* A bin's work: its memory, and for each channel the result so far or the gradient to spread. For a
 * maximum, also the largest term, its pixel and that pixel's weight. */
typedef struct bin_work {
    memory result, input, gradient;
    spot picture;
    int channels;
    number value[WIDTH], top[WIDTH], top_weight[WIDTH];
    int top_pixel[WIDTH];
} bin_work;

FUNCTION number read_pixel(ARGUMENT const region_arguments *a, memory base, gpu_planes strides,
                           spot picture, int lane, int pixel) {
    return load(base, a->dtype,
                plane_offset(strides, picture) + lane * strides.channel + pixel * strides.pixel);
}

/* A pixel that counts so much in the bin, in one channel. */
FUNCTION void count_pixel(ARGUMENT const region_arguments *a, bin_work *w, int lane, int pixel,
                          number weight) {
    if (lane >= w->channels || pixel < 0) return;
    if (a->pass != REGION_SPREADS) {
        bool gathers = a->pass == REGION_GATHERS;
        w->value[lane] +=
            weight * read_pixel(a, gathers ? w->gradient : w->input,
                                gathers ? a->gradient : a->input, w->picture, lane, pixel);
        return;
    }
    int at =
        plane_offset(a->result, w->picture) + lane * a->result.channel + pixel * a->result.pixel;
#if VARIANT == VARIANT_F64
    AS(number, w->result)[at] += weight * w->value[lane];
#else
    add_atomically(w->result, at, weight * w->value[lane]);
#endif
}

/* The same if it is to compete for the maximum. A sample off the picture is a 0 at pixel -1. */
FUNCTION void offer_pixel(ARGUMENT const region_arguments *a, bin_work *w, int pixel,
                          number weight) {
    EACH_LANE {
        bool exists = lane < w->channels && pixel >= 0;
        number term =
            exists ? weight * read_pixel(a, w->input, a->input, w->picture, lane, pixel) : 0;
        if (!(term > w->top[lane])) continue;
        w->top[lane] = term;
        w->top_pixel[lane] = pixel;
        w->top_weight[lane] = weight;
    }
}

FUNCTION void align_bin(ARGUMENT const region_arguments *a, bin_work *w, extent ys, extent xs,
                        int row, int column) {
    number share = 1 / ((number)ys.samples * xs.samples), down = 0, right = 0;
    if (ys.samples < 1 || xs.samples < 1) offer_pixel(a, w, -1, 0);
    for (int i = 0; i < ys.samples; i++) {
        int y = neighbour(ys, row, i, &down);
        if (y < 0) offer_pixel(a, w, -1, 0);
        for (int j = 0; y >= 0 && j < xs.samples; j++) {
            int x = neighbour(xs, column, j, &right);
            if (x < 0) offer_pixel(a, w, -1, 0);
            UNROLL for (int corner = 0; corner < 4; corner++) {
                int pixel = min_int(y + corner / 2, ys.pixels - 1) * xs.pixels +
                            min_int(x + corner % 2, xs.pixels - 1);
                number weight = (corner / 2 ? down : 1 - down) * (corner % 2 ? right : 1 - right);
                if (x >= 0 && a->mode == REGION_MAX) offer_pixel(a, w, pixel, weight);
                if (x < 0 || a->mode == REGION_MAX) continue;
                EACH_LANE count_pixel(a, w, lane, pixel, weight * share);
            }
        }
    }
}

FUNCTION void pool_bin(ARGUMENT const region_arguments *a, bin_work *w, extent ys, extent xs,
                       int row, int column) {
    int top = edge(ys, floor(row * ys.bin)), bottom = edge(ys, ceil((row + 1) * ys.bin));
    int left = edge(xs, floor(column * xs.bin)), right = edge(xs, ceil((column + 1) * xs.bin));
    if (top >= bottom || left >= right) offer_pixel(a, w, -1, 0);
    for (int y = top; y < bottom; y++)
        for (int x = left; x < right; x++) offer_pixel(a, w, y * xs.pixels + x, 1);
}

/* A box's corners in pixels, and its picture. False, with a fault, if either is out of range. */
FUNCTION bool read_box(ARGUMENT const region_arguments *a, memory boxes, memory pictures,
                       memory fault, int box, number corners[4], int *image) {
    int64_t picture = load_integer(pictures, a->index_dtype, box);
    bool is_valid = picture >= 0 && picture < a->images;
    if (!is_valid) report_fault(fault, FAULT_INDEX, picture, a->images);
    *image = (int)picture;
    UNROLL for (int i = 0; i < 4; i++) {
        int size = a->sizes[1 - i % 2];
        corners[i] = fma(load(boxes, a->dtype, 4 * box + i), NUMBER_OF(a->scale), (number)0);
        if (fabs(corners[i]) <= (number)MAX_OVERHANG + size) continue;
        report_fault(fault, FAULT_INDEX, (int64_t)fmax(fmin(corners[i], REAL(1e18)), REAL(-1e18)),
                     size);
        is_valid = false;
    }
    return is_valid;
}

#undef RESIDENT_GROUPS
#define RESIDENT_GROUPS , 4
KERNEL(regions, region_arguments) {
    int bins = a.bins[0].size * a.bins[1].size;
    if (ITEM_ID >= a.items.count) return;
    spot p = find_spot(&a.items, ITEM_ID);
    for (int turn = 0; turn < (a.in_turn ? a.boxes * bins : 1); turn++) {
        if (a.in_turn) p.image = turn / bins;
        if (a.in_turn) p.pixel = turn % bins;
        bin_work w;
        w.result = BUFFER(0);
        w.input = BUFFER(1);
        w.gradient = BUFFER(4);
        w.picture = p;
        w.channels = a.channels - p.channel;
        EACH_LANE {
            bool spreads = a.pass == REGION_SPREADS && lane < w.channels;
            w.value[lane] = spreads ? read_pixel(&a, w.gradient, a.gradient, p, lane, p.pixel) : 0;
            w.top[lane] = -(number)FLOAT_INFINITY;
            w.top_weight[lane] = 0;
            w.top_pixel[lane] = -1;
        }
        number box[4];
        bool is_valid =
            read_box(&a, BUFFER(2), BUFFER(3), BUFFER(7), p.image, box, &w.picture.image);
        uint32_t row = p.pixel;
        int column = divmod(&row, a.bins[1]);
        if (is_valid) {
            extent ys = extent_of(&a, 0, box[1], box[3]), xs = extent_of(&a, 1, box[0], box[2]);
            if (a.mode == REGION_POOL)
                pool_bin(&a, &w, ys, xs, row, column);
            else
                align_bin(&a, &w, ys, xs, row, column);
        }
        EACH_LANE {
            if (is_valid && a.mode != REGION_AVERAGE && a.pass == REGION_SAMPLES)
                w.value[lane] = w.top[lane];
            else if (is_valid && a.mode != REGION_AVERAGE)
                count_pixel(&a, &w, lane, w.top_pixel[lane], w.top_weight[lane]);
            if (a.pass != REGION_SPREADS && lane < w.channels)
                store(w.result, a.dtype, offset_of(a.result, p) + lane * a.result.channel,
                      w.value[lane]);
        }
    }
}
