/* Translators of resizing, sampling, detection, Fourier transforms and random numbers. */
#include <math.h>
#include <string.h>

#include "plugins/onnx/export/export.h"

static bool pools_adaptively(const translation *t) {
    return attr_is(t, "mode", "area") || attr_is(t, "mode", "max");
}

static bool knows_result(const translation *t) {
    return tn_dims_product(&output_value(t, 0)->shape) != TN_UNKNOWN;
}

/* ONNX Runtime has only part of Resize, and truncates integers where we round them. */
static bool is_usual_resize(const translation *t) {
    tn_dtype dtype = input_value(t, 0)->dtype;
    tn_dims dims = dims_of(t, "dims");
    bool is_cubic = attr_is(t, "mode", "cubic"), spares_channels = true;
    if (attr_is(t, "mode", "nearest")) return tn_dtype_bits(dtype) <= 32;
    for (int i = 0; i < dims.rank; i++) spares_channels &= front_dim(t, dims.size[i]) >= 2;
    return (dtype == TN_F32 || dtype == TN_F16) && spares_channels &&
           (is_cubic ? rank_of(t, 0) == 4
                     : !int_of(t, "exclude_outside") || int_of(t, "antialias"));
}

static bool can_resize(const translation *t) {
    bool has_both = input_value(t, 1) && attr_of(t, "scales")->count;
    return knows_ranks(t) && !pools_adaptively(t) && !has_both &&
           !attr_is(t, "coordinates", "align_corners_fractional") && !int_of(t, "fixed_point") &&
           dims_of(t, "dims").rank && input_value(t, 0)->dtype != TN_BOOL &&
           (is_usual_resize(t) || !knows_sizes(t) || !knows_result(t));
}

static wire *floats_of(translation *t, const char *name) {
    const tn_attr *list = attr_of(t, name);
    if (!list->count) return NULL;
    tn_tensor *exact = tn_from_data(t->s, list->as.floats, TN_F64, TN_DIMS(list->count));
    return constant(t, tn_to(t->s, exact, TN_F32, NULL));
}

static void resize(translation *t) {
    const char *coordinates = attr_of(t, "coordinates")->as.string;
    const char *rounding = attr_of(t, "rounding")->as.string;
    if (attr_is(t, "coordinates", "pytorch_nearest")) coordinates = "asymmetric";
    if (attr_is(t, "coordinates", "pytorch_nearest_exact")) {
        coordinates = "half_pixel";
        rounding = "round_prefer_ceil";
    }
    wire *y = EMIT(t, "Resize", t->in[0], floats_of(t, "region"), floats_of(t, "scales"),
                   as_vector(t, 1));
    with_string(with_ints(y, "axes", dims_of(t, "dims")), "mode", attr_of(t, "mode")->as.string);
    with_string(with_string(y, "coordinate_transformation_mode", coordinates), "nearest_mode",
                rounding);
    with_float(y, "cubic_coeff_a", attr_of(t, "cubic_a")->as.real);
    with_float(y, "extrapolation_value", attr_of(t, "fill")->as.real);
    with_int(y, "exclude_outside", int_of(t, "exclude_outside"));
    t->out[0] = with_int(y, "antialias", int_of(t, "antialias"));
}

/* PyTorch rounds its ratio to f32, which Resize cannot be told to. Doubling needs no help. */
static bool picks_as_pytorch(const translation *t) {
    const tn_attr *scales = attr_of(t, "scales");
    tn_dims dims = dims_of(t, "dims");
    if (!attr_is(t, "mode", "nearest") || !attr_is(t, "rounding", "floor") || rank_of(t, 0) <= 0 ||
        !(attr_is(t, "coordinates", "pytorch_nearest") ||
          attr_is(t, "coordinates", "pytorch_nearest_exact")))
        return false;
    for (int i = 0; i < dims.rank; i++) {
        int dim = front_dim(t, dims.size[i]), exponent;
        double from = (double)input_value(t, 0)->shape.size[dim],
               to = (double)output_value(t, 0)->shape.size[dim];
        double growth = scales->count ? scales->as.floats[i] : from > 0 && to > 0 ? to / from : 0;
        if (frexp(growth, &exponent) != 0.5) return true;
    }
    return false;
}

static wire *nearest_places(translation *t, int entry, int dim) {
    const tn_attr *scales = attr_of(t, "scales");
    wire *from = EMIT(t, "Squeeze", shape_part(t, t->in[0], dim, dim + 1)),
         *one = scalar(t, 1, TN_I64);
    wire *to = t->in[1] ? EMIT(t, "Gather", as_vector(t, 1), scalar(t, entry, TN_I64))
                        : cast(t,
                               EMIT(t, "Mul", cast(t, from, TN_F64),
                                    scalar(t, scales->as.floats[entry], TN_F64)),
                               TN_I64);
    wire *ratio = scales->count ? scalar(t, 1 / scales->as.floats[entry], TN_F32)
                                : EMIT(t, "Div", cast(t, from, TN_F32), cast(t, to, TN_F32));
    wire *places = cast(t, EMIT(t, "Range", scalar(t, 0, TN_I64), to, one), TN_F32);
    if (attr_is(t, "coordinates", "pytorch_nearest_exact"))
        places = EMIT(t, "Add", places, scalar(t, 0.5, TN_F32));
    return EMIT(t, "Min", cast(t, EMIT(t, "Mul", places, ratio), TN_I64),
                EMIT(t, "Sub", from, one));
}

static void pick_nearest(translation *t) {
    tn_dims dims = dims_of(t, "dims");
    t->out[0] = t->in[0];
    for (int i = 0; i < dims.rank; i++) {
        int dim = front_dim(t, dims.size[i]);
        t->out[0] = with_int(EMIT(t, "Gather", t->out[0], nearest_places(t, i, dim)), "axis", dim);
    }
}

static bool knows_windows(const translation *t) {
    tn_dims dims = dims_of(t, "dims");
    bool known = pools_adaptively(t) && knows_ranks(t) && output_value(t, 0)->shape.rank >= 0 &&
                 tn_dtype_in(input_value(t, 0)->dtype, TN_DTYPES_FLOAT);
    for (int i = 0; known && i < dims.rank; i++) {
        int dim = front_dim(t, dims.size[i]);
        int64_t from = input_value(t, 0)->shape.size[dim], to = output_value(t, 0)->shape.size[dim];
        known = to == 1 || (from > 0 && to > 0 && from < INT32_MAX && to < INT32_MAX);
    }
    return known;
}

/* Gathers [windows, longest] along `dim`. A shorter window repeats its last element, at
 * no weight. */
static wire *pool_along(translation *t, wire *x, int dim, bool takes_max) {
    int64_t from = input_value(t, 0)->shape.size[dim], to = output_value(t, 0)->shape.size[dim];
    if (to == 1) return EMIT(t, takes_max ? "ReduceMax" : "ReduceMean", x, ints(t, TN_DIMS(dim)));
    int64_t longest = from % to ? from / to + 2 : from / to;
    tn_dims shape = TN_DIMS(to, longest);
    int64_t *places = tn_scope_alloc(t->s, (size_t)(to * longest), sizeof *places);
    double *weights = tn_scope_alloc(t->s, (size_t)(to * longest), sizeof *weights);
    for (int64_t i = 0; weights && i < to * longest; i++) {
        int64_t window = i / longest, start = window * from / to;
        int64_t end = ((window + 1) * from + to - 1) / to, place = start + i % longest;
        places[i] = place < end ? place : end - 1;
        weights[i] = place < end ? 1 / (double)(end - start) : 0;
    }
    x = with_int(EMIT(t, "Gather", x, constant(t, tn_from_data(t->s, places, TN_I64, shape))),
                 "axis", dim);
    while (shape.rank < rank_of(t, 0) + 1 - dim) shape.size[shape.rank++] = 1;
    if (!takes_max)
        x = EMIT(
            t, "Mul", x,
            constant(t, tn_to(t->s, tn_from_data(t->s, weights, TN_F64, shape), t->dtype, NULL)));
    return with_int(EMIT(t, takes_max ? "ReduceMax" : "ReduceSum", x, ints(t, TN_DIMS(dim + 1))),
                    "keepdims", 0);
}

static void adaptive_pool(translation *t) {
    tn_dims dims = dims_of(t, "dims");
    t->out[0] = t->in[0];
    for (int i = dims.rank; i-- > 0;)
        t->out[0] = pool_along(t, t->out[0], front_dim(t, dims.size[i]), attr_is(t, "mode", "max"));
}

static bool has_usual_grid(const translation *t) {
    return !int_of(t, "in_pixels") &&
           (rank_of(t, 0) == 4 || (rank_of(t, 0) == 5 && !attr_is(t, "mode", "bicubic")));
}

static void grid_sample(translation *t) {
    translate_directly(t);
    with_string(t->out[0], "mode",
                attr_is(t, "mode", "bilinear")  ? "linear"
                : attr_is(t, "mode", "bicubic") ? "cubic"
                                                : "nearest");
    with_string(t->out[0], "padding_mode", attr_of(t, "padding_mode")->as.string);
    with_int(t->out[0], "align_corners", int_of(t, "align_corners"));
}

static bool takes_f32(const translation *t) { return input_value(t, 0)->dtype == TN_F32; }

/* ONNX has boxes as (y, x) pairs, which makes no difference to their overlap. It would put
 * reversed corners in order, where we have a box that overlaps nothing. */
static void nms(translation *t) {
    wire *low = with_int(EMIT(t, "Gather", t->in[0], ints(t, TN_DIMS(0, 1, 0, 1))), "axis", 2);
    t->in[0] = EMIT(t, "Max", t->in[0], low);
    wire *limit = t->in[4] ? as_vector(t, 4) : ints(t, TN_DIMS(INT32_MAX));
    t->out[0] =
        EMIT(t, "NonMaxSuppression", t->in[0], t->in[1], limit, as_vector(t, 2), as_vector(t, 3));
}

static void roi_align(translation *t) {
    translate_directly(t);
    wire *y = with_string(t->out[0], "mode", attr_of(t, "mode")->as.string);
    with_int(with_int(y, "output_height", dims_of(t, "size").size[0]), "output_width",
             dims_of(t, "size").size[1]);
    with_float(y, "spatial_scale", attr_of(t, "spatial_scale")->as.real);
    with_int(y, "sampling_ratio", int_of(t, "sampling_ratio"));
    with_string(y, "coordinate_transformation_mode",
                int_of(t, "aligned") ? "half_pixel" : "output_half_pixel");
}

static void roi_pool(translation *t) {
    wire *batch = EMIT(t, "Unsqueeze", cast(t, t->in[2], t->dtype), ints(t, TN_DIMS(1)));
    wire *y =
        EMIT(t, "MaxRoiPool", t->in[0], with_int(EMIT(t, "Concat", batch, t->in[1]), "axis", 1));
    with_ints(y, "pooled_shape", dims_of(t, "size"));
    t->out[0] = with_float(y, "spatial_scale", attr_of(t, "spatial_scale")->as.real);
}

/* ONNX wants a batch dimension before the signal's. */
static void fourier(translation *t) {
    t->out[0] = t->in[0];
    if (rank_of(t, 0) >= 2 && input_value(t, 0)->shape.size[rank_of(t, 0) - 2] == 0) return;
    wire *first = ints(t, TN_DIMS(0));
    wire *y = EMIT(t, "DFT", EMIT(t, "Unsqueeze", t->in[0], first));
    t->out[0] = EMIT(t, "Squeeze", with_int(y, "inverse", int_of(t, "inverse")), first);
}

/* The runtime draws from a generator of its own, so the key stands for nothing. */
static void random_key(translation *t) { t->out[0] = ints(t, TN_DIMS(0, 0)); }

static const tn_node *key_maker(const translation *t) {
    return tn_graph_node(t->graph, input_value(t, 0)->producer);
}

/* ONNX has nothing that draws the same numbers again for the same key. */
static bool draws_afresh(const translation *t) {
    return key_maker(t) && strcmp(tn_op_name(key_maker(t)->op), "random_key") == 0;
}

/* A float holds 24 bits, so a larger seed is folded into those. */
static double as_float_seed(int64_t seed) {
    enum { LARGEST = 1 << 24, PRIME_BELOW = LARGEST - 3 };
    return (double)(seed >= -LARGEST && seed <= LARGEST ? seed : seed % PRIME_BELOW);
}

static void draw(translation *t) {
    wire *drawn = EMIT(t, t->onnx_op, EMIT(t, "ConstantOfShape", as_vector(t, 1)));
    const tn_attr *seed = tn_attr_find(key_maker(t)->attrs, key_maker(t)->attr_count, "seed");
    if (seed) with_float(drawn, "seed", as_float_seed(seed->as.ints[0]));
    tn_dtype dtype = output_value(t, 0)->dtype;
    t->out[0] = dtype == TN_F32 ? drawn : cast(t, drawn, dtype);
}

/* Only the importer makes one, with a key of its own. */
static void dropout_mask(translation *t) {
    const tn_node *key = tn_graph_node(t->graph, input_value(t, 1)->producer);
    wire *kept = emit(t, "Dropout", WIRES(t->in[0], t->in[2], scalar(t, 1, TN_BOOL)), 2);
    const tn_attr *seed = key ? tn_attr_find(key->attrs, key->attr_count, "seed") : NULL;
    if (seed) with_int(kept, "seed", seed->as.ints[0]);
    t->out[0] = sibling(kept, 1);
}

const translator sampling_translators[] = {
    {"fft", fourier, NULL, true, NULL},
    {"grid_sample", grid_sample, "GridSample", true, has_usual_grid},
    {"interpolate", adaptive_pool, NULL, true, knows_windows},
    {"interpolate", pick_nearest, NULL, false, picks_as_pytorch},
    {"interpolate", resize, NULL, false, can_resize},
    {"nms", nms, NULL, false, takes_f32},
    {"onnx.DropoutMask", dropout_mask, NULL, false, NULL},
    {"rand", draw, "RandomUniformLike", false, draws_afresh},
    {"randn", draw, "RandomNormalLike", false, draws_afresh},
    {"random_key", random_key, NULL, false, NULL},
    {"roi_align", roi_align, "RoiAlign", true, NULL},
    {"roi_pool", roi_pool, NULL, true, NULL},
    {0},
};
