/* PyTorch's interpolate, in terms of the operator of that name. */
#include "lib/ops/gradient.h"

#include <string.h>

typedef struct resize_mode {
    const char *name; /* PyTorch's */
    const char *mode, *coordinates;
    int rank;         /* the spatial dimensions of a filter; 0 for the others, which take any */
    const char *stem; /* of its gradient function's name */
} resize_mode;

static const resize_mode *find_mode(tn_scope *s, const char *name) {
    static const resize_mode modes[] = {
        {"nearest", "nearest", "pytorch_nearest", 0, "UpsampleNearest"},
        {"nearest-exact", "nearest", "pytorch_nearest_exact", 0, "UpsampleNearestExact"},
        {"area", "area", "half_pixel", 0, "AdaptiveAvgPool"},
        {"linear", "linear", "half_pixel", 1, "UpsampleLinear"},
        {"bilinear", "linear", "half_pixel", 2, "UpsampleBilinear"},
        {"trilinear", "linear", "half_pixel", 3, "UpsampleTrilinear"},
        {"bicubic", "cubic", "half_pixel", 2, "UpsampleBicubic"}};
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        if (!name || strcmp(name, modes[i].name) == 0) return &modes[i];
    tn_fail(s, TN_ERROR_ARGUMENT,
            "interpolate: mode is \"%s\"; expected nearest, nearest-exact, area, linear, bilinear, "
            "trilinear or bicubic",
            name);
    return NULL;
}

/* Sizes, scales or both, with one value for each spatial dimension. */
typedef struct target {
    tn_dims sizes;
    double scales[3];
    int scale_count;
} target;

/* When PyTorch antialiases with aligned corners, it takes only their ratio from the corners, and
 * still measures from the centres of pixels. */
static void use_corner_ratio(tn_scope *s, tn_tensor *x, int rank, target *to) {
    for (int d = 0; d < rank; d++) {
        double in = (double)tn_size(x, 2 + d);
        if (in == TN_UNKNOWN)
            tn_fail(s, TN_ERROR_STATE,
                    "interpolate: antialias with align_corners needs known sizes");
        double scaled = in * to->scales[d];
        if (to->scale_count)
            to->sizes.size[d] = scaled > 0 && scaled < 0x1p62 ? (int64_t)scaled : 0;
        double out = (double)to->sizes.size[d];
        to->scales[d] = in == out ? 1 : in > 1 && out > 1 ? (out - 1) / (in - 1) : 1e30;
    }
    to->sizes.rank = to->scale_count = rank;
}

static int spatial_rank(tn_scope *s, tn_tensor *x, int count) {
    int rank =
        check_rank(s, "interpolate", x, 3, 5, "[N, C, ...] with 1 to 3 spatial dimensions") - 2;
    if (count != 1 && count != rank)
        tn_fail(s, TN_ERROR_ARGUMENT, "interpolate: %d sizes or scales for %d spatial dimensions",
                count, rank);
    return tn_scope_status(s) == TN_OK ? rank : -1;
}

static tn_tensor *resize(tn_scope *s, tn_tensor *x, int rank, target to, const char *name,
                         bool align_corners, bool antialias) {
    const resize_mode *mode = find_mode(s, name);
    if (!mode) return NULL;
    if (mode->rank && mode->rank != rank)
        tn_fail(s, TN_ERROR_SHAPE, "interpolate: %s is for %d spatial dimensions, not %d",
                mode->name, mode->rank, rank);
    if (!mode->rank && (align_corners || antialias))
        tn_fail(s, TN_ERROR_ARGUMENT, "interpolate: %s takes neither align_corners nor antialias",
                mode->name);
    if (align_corners && antialias) use_corner_ratio(s, x, rank, &to);
    const char *coordinates = align_corners && !antialias ? "align_corners" : mode->coordinates;
    tn_dims dims = dims_range(2, 2 + rank);

    uint64_t mark = tn_mark(s);
    tn_tensor *y = tn_apply(
        s, "interpolate", INPUTS(x, to.sizes.rank ? compose_ints(s, to.sizes) : TN_NONE),
        ATTRS(tn_attr_ints("dims", dims.size, rank),
              tn_attr_floats("scales", to.scales, to.scale_count),
              tn_attr_string("mode", mode->mode), tn_attr_string("coordinates", coordinates),
              tn_attr_float("cubic_a", antialias ? -0.5 : -0.75),
              tn_attr_int("antialias", antialias), tn_attr_int("exclude_outside", antialias),
              tn_attr_int("fixed_point", mode->rank && tn_dtype_of(x) == TN_U8)));
    for (int d = 2; y && d < 2 + rank; d++)
        if (tn_size(y, d) == 0)
            tn_fail(s, TN_ERROR_SHAPE, "interpolate: dimension %d would be empty", d);
    with_formatted_name(s, y, "%s%dD%sBackward0", mode->stem, rank, antialias ? "Aa" : "");
    return tn_drop_since(s, mark, y);
}

tn_tensor *tn_interpolate(tn_scope *s, tn_tensor *x, tn_dims size, const char *mode,
                          bool align_corners, bool antialias) {
    int rank = spatial_rank(s, x, size.rank);
    if (rank < 0) return NULL;
    target to = {.sizes = size.rank == 1 ? dims_filled(rank, size.size[0]) : size};
    return resize(s, x, rank, to, mode, align_corners, antialias);
}

tn_tensor *tn_interpolate_by(tn_scope *s, tn_tensor *x, const double *scale_factors, int count,
                             const char *mode, bool align_corners, bool antialias) {
    int rank = spatial_rank(s, x, scale_factors ? count : 0);
    if (rank < 0) return NULL;
    target to = {.scale_count = rank};
    for (int d = 0; d < rank; d++) to.scales[d] = scale_factors[count == 1 ? 0 : d];
    return resize(s, x, rank, to, mode, align_corners, antialias);
}
