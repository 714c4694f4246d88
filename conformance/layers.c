/* The families of generated graphs: layers with any window, rank and grouping, and what is made of
 * them. A layer takes the last activation, and gives false if it cannot. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "conformance/maker.h"

static bool is(const char *name, const char *other) { return strcmp(name, other) == 0; }

/* Both sides of the usual vector widths, where the bulk allows. */
static int64_t pick_channels(maker *m) {
    switch (m->bulk) {
    case BULK_SMALL:
        return PICK(m, int64_t, 1, 2, 3, 3, 4, 5, 6, 7, 8, 8, 12, 16, 17, 19, 24, 32, 33);
    case BULK_WIDE: return pick_between(m, 1, 6);
    case BULK_DEEP: return PICK(m, int64_t, 64, 67, 130, 257, 264, 300);
    case BULK_LARGE: return PICK(m, int64_t, 2, 3, 4, 5, 8, 9, 16, 17);
    default: return pick_between(m, 1, 3);
    }
}

static int64_t pick_extent(maker *m, int rank) {
    if (m->bulk == BULK_LONG) return pick_between(m, 1, 2);
    if (m->bulk == BULK_WIDE && rank < 5) return pick_between(m, 13, 40);
    return pick_between(m, 1, m->bulk == BULK_DEEP || rank > 4 ? 4 : rank > 3 ? 9 : 14);
}

/* The graph's first input. Half of the quantised graphs that `may_convert` start with floats. */
static void start(maker *m, tn_dims shape, bool may_convert) {
    if (m->codes && may_convert && chance(m, 50)) {
        set_activation(m, add_argument(m, "~[%s]", list_of(&shape).text), 1);
        return;
    }
    m->x = m->earlier[m->earlier_count++] = add_activation(m, shape);
}

/* Sometimes makes a second size open, as a batch is beside a length. */
static tn_dims with_second_size(maker *m, tn_dims shape, int64_t dim) {
    if (m->bulk == BULK_SMALL && shape.size[dim] != SWEPT && chance(m, 45))
        shape.size[dim] = SWAPPED;
    return shape;
}

/* [batch, channels, 1 to 3 sizes], of which one is N. */
static tn_dims pick_picture(maker *m) {
    tn_dims shape = {.rank = PICK(m, int, 3, 4, 4, 4, 4, 4, 4, 5)};
    shape.size[0] = m->bulk == BULK_SMALL ? PICK(m, int64_t, 1, 2, 2, 3) : 1;
    shape.size[1] = pick_channels(m);
    for (int d = 2; d < shape.rank; d++) shape.size[d] = pick_extent(m, shape.rank);
    const bool sweeps_batch =
        m->bulk >= BULK_LARGE ? chance(m, 25) : m->n <= 3 || m->bulk == BULK_DEEP;
    if (m->bulk != BULK_DEEP || m->n <= 3)
        shape.size[sweeps_batch ? 0
                                : pick_between(m, chance(m, 35) ? shape.rank - 1 : 2,
                                               shape.rank - 1)] = SWEPT;
    return with_second_size(m, shape, shape.rank > 3 ? pick_between(m, 2, shape.rank - 1) : 0);
}

/* Of any rank from `least`, with channels in the last dimension and N in another. */
static tn_dims pick_rows(maker *m, int least) {
    tn_dims shape = {.rank = PICK(m, int, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6)};
    if (shape.rank < least) shape.rank = least;
    if (m->bulk >= BULK_LARGE && shape.rank < 2) shape.rank = 2;
    for (int d = 0; d < shape.rank; d++)
        shape.size[d] = pick_between(m, 1, m->bulk != BULK_SMALL || shape.rank > 4 ? 2 : 4);
    shape.size[shape.rank - 1] = pick_channels(m) * (m->bulk == BULK_DEEP ? PICK(m, int, 1, 4) : 1);
    if (shape.rank > 1) shape.size[pick_between(m, 0, shape.rank - 2)] = SWEPT;
    return shape.rank > 2 ? with_second_size(m, shape, pick_between(m, 0, shape.rank - 2)) : shape;
}

/* Of any rank, with N anywhere. */
static tn_dims pick_any(maker *m, int least) {
    if (least == 0 && m->bulk == BULK_SMALL && chance(m, 3)) return TN_DIMS();
    tn_dims shape = pick_rows(m, least > 1 ? least : 1);
    const int64_t other = pick_between(m, 0, shape.rank - 1), last = shape.size[shape.rank - 1];
    shape.size[shape.rank - 1] = shape.size[other];
    shape.size[other] = shape.rank == 1 && chance(m, 70) ? SWEPT : last;
    return shape;
}

typedef struct window {
    tn_dims kernel, stride, dilation, pads;
} window;

/* As in atrous pyramids, patch embeddings and large-kernel networks. */
static void widen_window(maker *m, window *w, int d, bool pools) {
    int64_t *before = &w->pads.size[d], *after = &w->pads.size[w->kernel.rank + d];
    switch (pick_between(m, 0, pools ? 1 : 4)) {
    case 0:
        w->kernel.size[d] = pick_between(m, 8, 33);
        *before = *after = w->kernel.size[d] / 2;
        w->dilation.size[d] = 1;
        break;
    case 1:
        w->stride.size[d] = pick_between(m, 4, 17);
        w->kernel.size[d] = w->stride.size[d] > 13 ? 13 : w->stride.size[d];
        w->dilation.size[d] = 1;
        break;
    case 2: *(chance(m, 50) ? before : after) = pick_between(m, 4, 20); break;
    default:
        w->kernel.size[d] = pick_between(m, 2, 3);
        *before = *after = w->dilation.size[d] = PICK(m, int64_t, 4, 6, 9, 12, 12, 18, 24, 36);
    }
}

/* Half are what networks mostly have, since many backends take nothing else; of those, some differ
 * from it in one respect. The rest differ in each dimension and on each side. */
static window pick_window(maker *m, int rank, bool pools) {
    const bool is_usual = chance(m, 55), is_small = m->bulk == BULK_SMALL;
    const int64_t side = pools      ? pick_between(m, 2, 3)
                         : is_small ? PICK(m, int64_t, 1, 1, 3, 3, 3, 3, 5, 7)
                                    : PICK(m, int64_t, 1, 3);
    const int64_t stride = chance(m, pools ? 70 : 30) ? 2 : 1,
                  pad = chance(m, 70) ? (side - 1) / 2 : 0;
    const int odd = is_usual ? (int)pick_between(m, 0, 7) : -1;
    window w = {{.rank = rank}, {.rank = rank}, {.rank = rank}, {.rank = 2 * rank}};
    for (int d = 0; d < rank; d++) {
        const int64_t own = m->x.shape.size[2 + d];
        const int64_t size = own == SWEPT     ? m->n
                             : own == SWAPPED ? USUAL_M
                             : own < 0        ? m->n / 3 + 1
                                              : own;
        int64_t kernel =
            is_usual && odd != 0 ? side : pick_between(m, 1, is_small && rank < 3 ? 5 : 3);
        int64_t dilation = is_usual && odd != 1 ? 1 : PICK(m, int64_t, 1, 1, 2, 3);
        w.stride.size[d] = is_usual && odd != 2 ? stride : pick_between(m, 1, 3);
        int64_t padded = size;
        for (int at = d; at < 2 * rank; at += rank) {
            w.pads.size[at] = is_usual && odd > 0 && odd != 3 && odd != 4
                                  ? pad
                                  : pick_between(m, 0, pools ? kernel / 2 : 3);
            padded += w.pads.size[at];
        }
        if ((kernel - 1) * dilation >= padded) dilation = 1;
        if (kernel > padded) kernel = padded;
        w.kernel.size[d] = kernel;
        w.dilation.size[d] = dilation;
        if (m->bulk == BULK_WIDE && size > 12 && chance(m, 75)) widen_window(m, &w, d, pools);
    }
    return w;
}

/* The pads and attributes as a call takes them. Those at their default are sometimes left out. */
static void write_window(maker *m, const window *w, char *text, size_t capacity) {
    bool is_padded = chance(m, 50);
    for (int d = 0; d < w->pads.rank; d++) is_padded |= w->pads.size[d] != 0;
    const bool strides = tn_dims_product(&w->stride) > 1 || chance(m, 50);
    const bool dilates = tn_dims_product(&w->dilation) > 1 || chance(m, 25);
    snprintf(text, capacity, "%s%s%s %s%s %s%s", is_padded ? "{" : "-",
             is_padded ? list_of(&w->pads).text : "", is_padded ? "}" : "",
             strides ? "stride=" : "", strides ? list_of(&w->stride).text : "",
             dilates ? "dilation=" : "", dilates ? list_of(&w->dilation).text : "");
}

enum { WINDOW_TEXT = 3 * sizeof(list_text) + 32 };

static bool is_picture(const maker *m) {
    return m->x.shape.rank >= 3 && m->x.shape.rank <= 5 && m->x.shape.size[1] > 0;
}

static int64_t pick_groups(maker *m, int64_t channels) {
    if (chance(m, 55)) return 1;
    int64_t groups = chance(m, 55) ? channels : pick_between(m, 2, 4);
    while (channels % groups) groups--;
    return groups;
}

static bool add_convolution(maker *m, const char *name) {
    if (!is_picture(m)) return false;
    const bool is_transposed = is(name, "conv_transpose");
    const int64_t channels = m->x.shape.size[1], groups = pick_groups(m, channels);
    const int64_t each = groups == 1         ? (chance(m, 25) ? channels : pick_channels(m))
                         : groups < channels ? PICK(m, int64_t, 1, 2, 3, 4, channels / groups)
                                             : PICK(m, int64_t, 1, 1, 1, 1, 2, 3);
    const window w = pick_window(m, m->x.shape.rank - 2, false);
    tn_dims shape = {m->x.shape.rank, {groups * each, channels / groups}};
    if (is_transposed) shape = (tn_dims){shape.rank, {channels, each}};
    memcpy(shape.size + 2, w.kernel.size, (size_t)w.kernel.rank * sizeof *shape.size);

    const term x = as_real(m, m->x);
    term weight, bias = {.name = "-"}, y;
    add_weights(m, shape, is_transposed, channels / groups * tn_dims_product(&w.kernel), &weight,
                is_transposed && groups > 1 ? NULL : &bias);
    char text[WINDOW_TEXT];
    write_window(m, &w, text, sizeof text);
    tn_dims extra = w.stride;
    for (int d = 0; d < extra.rank; d++) extra.size[d] = pick_between(m, 0, extra.size[d] - 1);
    if (!add_call(m, &y, "%s %s %s %s %s groups=%lld %s%s", name, x.name, weight.name, bias.name,
                  text, (long long)groups, is_transposed ? "output_padding=" : "",
                  is_transposed ? list_of(&extra).text : ""))
        return false;
    set_activation(m, y, 1.25);
    return true;
}

static bool add_pooling(maker *m, const char *name) {
    if (!is_picture(m)) return false;
    window w = pick_window(m, m->x.shape.rank - 2, true);
    /* Else a window could miss the input altogether. */
    for (int d = 0; d < w.kernel.rank; d++) {
        const int64_t size = m->x.shape.size[2 + d] < 0 ? 1 : m->x.shape.size[2 + d];
        if (w.dilation.size[d] > size) w.pads.size[d] = w.pads.size[d + w.kernel.rank] = 0;
    }
    char text[WINDOW_TEXT];
    write_window(m, &w, text, sizeof text);
    const term x = as_real(m, m->x);
    term y;
    if (!add_call(m, &y, "%s %s %s kernel=%s ceil_mode=%d %s", name, x.name, text,
                  list_of(&w.kernel).text, chance(m, 25),
                  is(name, "avg_pool") && chance(m, 50) ? "count_include_pad=0" : ""))
        return false;
    set_activation(m, y, is(name, "avg_pool") ? 0.75 : 1.5);
    return true;
}

static bool add_product(maker *m, const char *name) {
    const int rank = m->x.shape.rank;
    const int64_t depth = rank ? m->x.shape.size[rank - 1] : -1, columns = pick_channels(m);
    if (depth < 1) return false;
    const term x = as_real(m, m->x);
    term weight, bias = {.name = ""}, y;
    if (is(name, "linear")) {
        add_weights(m, TN_DIMS(columns, depth), 0, depth, &weight, &bias);
    } else if (rank < 3 || chance(m, 60)) {
        add_weights(m, TN_DIMS(depth, columns), 1, depth, &weight, NULL);
    } else {
        tn_dims shape = m->x.shape;
        for (int d = 0; d < rank - 2; d++) shape.size[d] = chance(m, 30) ? 1 : shape.size[d];
        shape.size[rank - 2] = depth;
        shape.size[rank - 1] = columns;
        weight = as_real(m, add_activation(m, shape));
        if (depth > m->longest_sum) m->longest_sum = depth;
    }
    if (!add_call(m, &y, "%s %s %s %s", name, x.name, weight.name, bias.name)) return false;
    set_activation(m, y, weight.shape.rank > 2 ? 1.5 * sqrt((double)depth) : 1.25);
    return true;
}

/* Over the dimensions after the channels, or over any, counted from either end. */
static bool add_reduction(maker *m, const char *name) {
    const int rank = m->x.shape.rank;
    const bool is_spatial = rank > 2 && chance(m, 60), from_end = chance(m, 30);
    tn_dims dims = {0};
    for (int d = 0; d < rank; d++)
        if (is_spatial ? d >= 2 : chance(m, 40) || (d == rank - 1 && dims.rank == 0))
            dims.size[dims.rank++] = from_end ? d - rank : d;
    char text[sizeof(list_text)] = "";
    for (int d = 0; d < dims.rank; d++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%d", d ? "," : "",
                 (int)dims.size[d]);
    const term x = as_real(m, m->x);
    term y;
    if (!add_call(m, &y, "%s %s dims=%s keepdim=%d", name, x.name, text, chance(m, 50)))
        return false;
    set_activation(m, y, is(name, "mean") ? 0.6 : 3);
    return true;
}

static bool add_softmax(maker *m, const char *name) {
    const int rank = m->x.shape.rank;
    const term x = as_real(m, m->x);
    term y;
    if (!add_call(m, &y, "%s %s dim=%d", name, x.name,
                  chance(m, 50) ? -1 : (int)pick_between(m, -rank, rank - 1)))
        return false;
    set_activation(m, y, 0.2);
    return true;
}

static bool add_norm(maker *m, const char *name) {
    const int rank = m->x.shape.rank;
    const long long width = rank ? m->x.shape.size[rank - 1] : -1;
    if (width < 2) return false;
    const term x = as_real(m, m->x), none = {.name = "-"};
    const term weight = chance(m, 85) ? add_argument(m, "[%lld]", width) : none;
    const term bias = is(name, "rms_norm") ? (term){.name = ""}
                      : chance(m, 75)      ? add_argument(m, "[%lld]", width)
                                           : none;
    term y;
    if (!add_call(m, &y, "%s %s %s %s eps=%g", name, x.name, weight.name, bias.name,
                  PICK(m, double, 1e-5, 1e-3, 0.25)))
        return false;
    set_activation(m, y, 1.5);
    return true;
}

static bool add_concatenation(maker *m, const char *name) {
    tn_dims shape = m->x.shape;
    if (shape.rank == 0) return false;
    const int dim = shape.rank > 1 && chance(m, 50) ? 1 : (int)pick_between(m, 0, shape.rank - 1);
    const int count = (int)(m->bulk == BULK_WIDE ? pick_between(m, 9, 40) : pick_between(m, 2, 3));
    char parts[MAX_OPERANDS * sizeof m->x.name];
    term y;
    snprintf(parts, sizeof parts, "%s", as_real(m, m->x).name);
    for (int i = 1; i < count && has_room(m); i++) {
        shape.size[dim] = pick_between(m, 1, 5);
        const term part = as_real(m, add_activation(m, shape));
        snprintf(parts + strlen(parts), sizeof parts - strlen(parts), " %s", part.name);
    }
    if (!add_call(m, &y, "%s %s dim=%d", name, parts, chance(m, 70) ? dim : dim - shape.rank))
        return false;
    set_activation(m, y, 1);
    return true;
}

/* A layer, and in floats sometimes a call before it and usually some after. A quantised one stands
 * alone, so that it is held to one step. */
static void make_layer(maker *m, tn_dims shape, bool (*add)(maker *, const char *),
                       const char *name) {
    const bool has_weights = add == add_convolution || add == add_product;
    const int form = m->codes && has_weights ? (int)pick_between(m, 0, 19) : -1;
    /* Rounding to 16 bits on the way could not cancel such sums to one step. */
    if (form > 2 && m->backend->precision_bits == 24 && chance(m, m->bulk == BULK_DEEP ? 50 : 8))
        m->spread = SPREAD_LOPSIDED;
    else if (m->codes && chance(m, 12))
        m->spread = SPREAD_COARSE;
    /* Some models quantise only their weights, and some layers give floats. */
    if (form == 0 || form == 1)
        m->x = add_argument(m, "~[%s]", list_of(&shape).text);
    else
        start(m, shape, false);
    m->ends_in_floats = form == 0 || form == 2;
    if (!m->codes && chance(m, 12)) (chance(m, 50) ? add_function : add_binary)(m);
    if (!add(m, name) || m->codes) return;
    const bool is_usual = has_weights && chance(m, 55);
    if (is_usual) add_usual_epilogue(m, add == add_convolution ? 1 : m->x.shape.rank - 1);
    add_epilogue(m, is_usual ? chance(m, 30) : 3);
}

static void make_convolution(maker *m, const char *name) {
    make_layer(m, pick_picture(m), add_convolution, name);
}

static void make_pooling(maker *m, const char *name) {
    make_layer(m, pick_picture(m), add_pooling, name);
}

static void make_product(maker *m, const char *name) {
    make_layer(m, pick_rows(m, 1), add_product, name);
}

static void make_reduction(maker *m, const char *name) {
    make_layer(m, chance(m, 60) ? pick_picture(m) : pick_any(m, 1), add_reduction, name);
}

static void make_softmax(maker *m, const char *name) {
    make_layer(m, pick_any(m, 1), add_softmax, name);
}

static void make_norm(maker *m, const char *name) {
    make_layer(m, pick_rows(m, 1), add_norm, name);
}

static void make_concatenation(maker *m, const char *name) {
    make_layer(m, pick_any(m, 1), add_concatenation, name);
}

static void make_elementwise(maker *m, const char *name) {
    (void)name;
    if (m->codes && chance(m, 12)) m->spread = SPREAD_COARSE;
    start(m, chance(m, 30) ? pick_picture(m) : pick_any(m, 0), false);
    (m->codes && chance(m, 10) ? add_rearrangement : chance(m, 65) ? add_binary : add_function)(m);
    if (m->codes) return;
    (chance(m, 35) ? add_binary : add_function)(m);
    add_epilogue(m, m->bulk == BULK_WIDE && chance(m, 30) ? 24 : chance(m, 25) ? 7 : 2);
}

/* Many layers that keep their shape, and so may share weights. Early results are added at the end,
 * as in a U-Net, so they stay alive across all the rest. */
static void make_tower(maker *m) {
    const bool has_pictures = chance(m, 60);
    const int64_t channels = pick_between(m, 3, 9), side = PICK(m, int64_t, 1, 3);
    start(m, has_pictures ? TN_DIMS(1, channels, 3, SWEPT) : TN_DIMS(SWEPT, channels), true);
    const tn_dims filters =
        has_pictures ? TN_DIMS(channels, channels, side, side) : TN_DIMS(channels, channels);
    for (int left = (int)pick_between(m, 8, 14); left > 0 && has_room(m); left--) {
        const term x = as_real(m, m->x);
        term weight, bias, y;
        add_weights(m, filters, 0, tn_dims_product(&filters) / channels, &weight, &bias);
        if (add_call(m, &y, "%s %s %s %s %s", has_pictures ? "convolution" : "linear", x.name,
                     weight.name, bias.name, has_pictures && side == 3 ? "{1,1,1,1}" : ""))
            set_activation(m, y, 1.25);
    }
    for (int early = (int)pick_between(m, 1, 3); early > 0 && has_room(m); early--) {
        const term pair[] = {as_real(m, m->x), as_real(m, m->earlier[early])};
        term y;
        if (add_call(m, &y, "add %s %s", pair[0].name, pair[1].name)) set_activation(m, y, 1.5);
    }
}

/* Several layers, with branches that join again, as the partitions of real models are. */
static void make_network(maker *m, const char *name) {
    (void)name;
    if (m->bulk == BULK_WIDE) {
        make_tower(m);
        return;
    }
    const bool has_pictures = chance(m, 75);
    start(m, has_pictures ? pick_picture(m) : pick_rows(m, 1), true);
    for (int left = (int)pick_between(m, 2, 5); left > 0 && has_room(m); left--) {
        const int64_t kind = pick_between(m, 0, 9);
        term y;
        if (kind < 3 && m->recipe->step_count > 1) {
            add_binary(m);
        } else if (kind == 9 && m->recipe->step_count > 1) {
            (chance(m, 60) ? add_rearrangement : add_function)(m);
        } else if (!has_pictures || m->x.shape.rank < 3) {
            add_product(m, chance(m, 80) ? "linear" : "matmul");
        } else if (kind == 3) {
            add_pooling(m, chance(m, 70) ? "max_pool" : "avg_pool");
        } else if (kind == 4 && left < 4) {
            add_reduction(m, "mean");
            if (m->x.shape.rank > 2 && has_room(m) &&
                add_call(m, &y, "flatten %s start_dim=1", as_real(m, m->x).name))
                set_activation(m, y, 0.6);
        } else {
            add_convolution(m, "convolution");
        }
        if (!m->codes && m->x.shape.rank > 1 && has_room(m) && chance(m, 50))
            add_usual_epilogue(m, has_pictures ? 1 : m->x.shape.rank - 1);
        else if (!m->codes)
            add_epilogue(m, 2);
    }
    if (chance(m, 50)) as_real(m, m->x);
}

/* As exporters spell it, with a mask of any broadcast and a softmax that may be along another
 * dimension. */
static void make_attention(maker *m, const char *name) {
    (void)name;
    const long long batch = pick_between(m, 1, 2), heads = pick_between(m, 1, 3);
    const long long width = PICK(m, int64_t, 3, 8, 16, 20, 64),
                    keys = PICK(m, int64_t, 1, 5, 16, 19, 70);
    const tn_dims lead = chance(m, 75) ? TN_DIMS(batch, heads) : TN_DIMS(heads);
    const list_text front = list_of(&lead);
    const term query = add_argument(m, "~[%s,N,%lld]", front.text, width);
    term y;
    m->longest_sum = width + keys;
    add_call(m, &y, "transpose ~[%s,%lld,%lld] dim0=-2 dim1=-1", front.text, keys, width);
    add_call(m, &y, "matmul %s %s", query.name, y.name);
    if (chance(m, 50))
        add_call(m, &y, "mul %s (%.6g)", y.name, pick_real(m, 0.5, 1) / sqrt((double)width));
    else
        add_call(m, &y, "div %s (%.6g)", y.name, sqrt((double)width));
    if (chance(m, 60))
        add_call(m, &y, "add %s ~[%s,%s,%lld]", y.name, chance(m, 50) ? front.text : "1",
                 chance(m, 50) ? "N" : "1", keys);
    add_call(m, &y, "softmax %s dim=%d", y.name, chance(m, 90) ? -1 : -2);
    if (!add_call(m, &y, "matmul %s ~[%s,%lld,%lld]", y.name, front.text, keys,
                  chance(m, 80) ? width : 7))
        return;
    set_activation(m, y, 1);
    add_epilogue(m, 1);
}

void make_from_cases(maker *m, const char *name) {
    const tn_op *op = tn_op_find(name);
    const char *cases[64];
    int count = 0;
    for (const recipe *r = cases_of(m->scope, op); r && count < 64; r = r->next)
        cases[count++] = r->text;
    term y;
    if (!count || !add_case(m, &y, op, cases[pick_between(m, 0, count - 1)]) ||
        m->recipe->steps[0].output_count > 1 ||
        !tn_dtype_in(tn_dtype_of(m->sketches[0].steps[0]), TN_DTYPES_FLOAT))
        return;
    m->longest_sum = 64; /* which it may well have */
    set_activation(m, y, 1);
    add_epilogue(m, 3);
}

const family families[] = {
    {"convolution", make_convolution, 12, true}, {"conv_transpose", make_convolution, 2, true},
    {"linear", make_product, 5, true},           {"matmul", make_product, 5, true},
    {"max_pool", make_pooling, 3, true},         {"avg_pool", make_pooling, 3, true},
    {"mean", make_reduction, 2, true},           {"sum", make_reduction, 1, false},
    {"amax", make_reduction, 1, false},          {"softmax", make_softmax, 2, true},
    {"log_softmax", make_softmax, 1, false},     {"layer_norm", make_norm, 2, true},
    {"rms_norm", make_norm, 1, false},           {"cat", make_concatenation, 1, true},
    {"elementwise", make_elementwise, 12, true}, {"attention", make_attention, 2, false},
    {"network", make_network, 6, true},          {NULL, NULL, 0, false},
};
