/* Resizing, and sampling at points and in boxes. */
#include "plugins/pytorch/ops/ops.h"

enum { NEAREST, NEAREST_EXACT, LINEAR, CUBIC, ANTIALIASED = 4 };

/* Gives how many scales there are: none, or one for each spatial dimension. */
static int read_scales(aten_call *c, int rank, double *scales) {
    static const char *const names[] = {"scales_d", "scales_h", "scales_w"};
    const aten_value *list = arg(c, "scale_factors");
    int count = 0;
    for (int i = 0; i < rank; i++) {
        const aten_value *scale = list->kind == ATEN_LIST ? aten_item(list, i)
                                  : rank == 1             ? arg(c, "scales")
                                                          : arg(c, names[3 - rank + i]);
        if (scale->tensor) tn_fail(c->s, TN_ERROR_STATE, "the scales must be known");
        if (scale->real > 0) scales[count++] = scale->real;
    }
    if (count != 0 && count != rank)
        tn_fail(c->s, TN_ERROR_UNSUPPORTED, "'scales' for only some dimensions are not supported");
    return count;
}

static tn_tensor *upsample(aten_call *c) {
    static const char *const modes[] = {"nearest", "nearest", "linear", "cubic"};
    static const char *const coordinates[] = {"pytorch_nearest", "pytorch_nearest_exact",
                                              "half_pixel", "half_pixel"};
    tn_scope *s = c->s;
    int rank = tn_ndim(c->x) - 2, mode = c->op->variant & ~ANTIALIASED;
    bool antialias = c->op->variant & ANTIALIASED, align_corners = arg_flag(c, "align_corners");
    if (rank < 1 || rank > 3) {
        tn_fail(s, TN_ERROR_SHAPE, "expected 1 to 3 spatial dimensions, not %d", rank);
        return NULL;
    }
    double scales[3];
    int count = read_scales(c, rank, scales);
    bool has_size = has_arg(c, "output_size");
    if (antialias && align_corners) {
        const char *name = mode == CUBIC ? "bicubic" : "bilinear";
        return has_size ? tn_interpolate(s, c->x, arg_dims(c, "output_size"), name, true, true)
                        : tn_interpolate_by(s, c->x, scales, count, name, true, true);
    }
    tn_dims dims = dims_between(2, 2 + rank);
    return tn_apply(
        s, "interpolate", INPUTS(c->x, has_size ? arg_sizes(c, "output_size") : TN_NONE),
        ATTRS(dims_attr("dims", &dims), tn_attr_floats("scales", scales, count),
              tn_attr_string("mode", modes[mode]),
              tn_attr_string("coordinates", align_corners ? "align_corners" : coordinates[mode]),
              tn_attr_float("cubic_a", antialias ? -0.5 : -0.75),
              tn_attr_int("antialias", antialias), tn_attr_int("exclude_outside", antialias),
              tn_attr_int("fixed_point", mode >= LINEAR && tn_dtype_of(c->x) == TN_U8)));
}

static tn_tensor *grid_sampler(aten_call *c) {
    static const char *const modes[] = {"bilinear", "nearest", "bicubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    uint64_t mode = (uint64_t)arg_int(c, "interpolation_mode");
    uint64_t padding = (uint64_t)arg_int(c, "padding_mode");
    return tn_grid_sample(c->s, c->x, arg_tensor(c, "grid"), mode < 3 ? modes[mode] : "",
                          padding < 3 ? paddings[padding] : "", arg_flag(c, "align_corners"));
}

/* theta [N, rank, rank + 1] times each point's (x, y, z, 1). */
static tn_tensor *affine_grid(aten_call *c) {
    tn_scope *s = c->s;
    const aten_value *sizes = arg(c, "size");
    int rank = sizes->count - 2;
    if (rank != 2 && rank != 3) {
        tn_fail(s, TN_ERROR_ARGUMENT, "'size' needs 4 or 5 values");
        return NULL;
    }
    tn_tensor *one = tn_int(s, 1), *theta = c->x;
    for (int i = 0; i < rank; i++) theta = tn_unsqueeze(s, theta, 1);
    tn_tensor *grid = tn_select(s, theta, -1, rank);
    for (int i = 0; i < rank; i++) {
        tn_tensor *size = aten_scalar(s, sizes->items[2 + i], TN_I64), *last = tn_sub(s, size, one);
        tn_tensor *twice = tn_sub(s, tn_mul(s, count_to(s, size), tn_int(s, 2)), last);
        tn_tensor *places = tn_div(s, cast_to(s, twice, tn_dtype_of(theta)),
                                   arg_flag(c, "align_corners") ? tn_maximum(s, last, one) : size);
        grid =
            tn_add(s, grid,
                   tn_mul(s, tn_select(s, theta, -1, rank - 1 - i), along(s, places, i, rank + 1)));
    }
    return grid;
}

/* A region is (batch, x1, y1, x2, y2). The row's variant says whether it is the aligned kind. */
static tn_tensor *roi(aten_call *c) {
    tn_scope *s = c->s;
    tn_tensor *regions = arg_tensor(c, "rois");
    tn_dims size = TN_DIMS(arg_int(c, "pooled_height"), arg_int(c, "pooled_width"));
    int64_t ratio = arg_int(c, "sampling_ratio");
    tn_attr attrs[] = {dims_attr("size", &size),
                       tn_attr_float("spatial_scale", arg_real(c, "spatial_scale")),
                       tn_attr_int("sampling_ratio", ratio < 0 ? 0 : ratio),
                       tn_attr_int("aligned", arg_flag(c, "aligned"))};
    tn_tensor *y = tn_apply(s, c->op->variant ? "roi_align" : "roi_pool",
                            INPUTS(c->x, tn_slice(s, regions, 1, 1, 5, 1),
                                   cast_to(s, tn_select(s, regions, 1, 0), TN_I64)),
                            attrs, c->op->variant ? 4 : 2);
    /* The places of the largest serve only PyTorch's own gradient. */
    return c->op->variant ? y : aten_results(c, INPUTS(y, TN_NONE));
}

#define SCALES " scales_h:n? scales_w:n?"
#define UPSAMPLE(names, corners, scales, how)                                                      \
    OP(names, "self output_size:l" corners scales, upsample, .variant = (how)),                    \
        OP(names, "input output_size:l?" corners " scale_factors:l?", upsample, .variant = (how))
#define CORNERS " align_corners:b"
#define REGIONS "input rois spatial_scale:n pooled_height:i pooled_width:i"

const aten_op aten_resampling_ops[] = {
    UPSAMPLE("upsample_nearest1d", "", " scales:n?", NEAREST),
    UPSAMPLE("upsample_nearest2d", "", SCALES, NEAREST),
    UPSAMPLE("upsample_nearest3d", "", " scales_d:n?" SCALES, NEAREST),
    UPSAMPLE("_upsample_nearest_exact1d", "", " scales:n?", NEAREST_EXACT),
    UPSAMPLE("_upsample_nearest_exact2d", "", SCALES, NEAREST_EXACT),
    UPSAMPLE("_upsample_nearest_exact3d", "", " scales_d:n?" SCALES, NEAREST_EXACT),
    UPSAMPLE("upsample_linear1d", CORNERS, " scales:n?", LINEAR),
    UPSAMPLE("upsample_bilinear2d", CORNERS, SCALES, LINEAR),
    UPSAMPLE("upsample_trilinear3d", CORNERS, " scales_d:n?" SCALES, LINEAR),
    UPSAMPLE("upsample_bicubic2d", CORNERS, SCALES, CUBIC),
    UPSAMPLE("_upsample_bilinear2d_aa", CORNERS, SCALES, LINEAR | ANTIALIASED),
    UPSAMPLE("_upsample_bicubic2d_aa", CORNERS, SCALES, CUBIC | ANTIALIASED),
    OP("grid_sampler grid_sampler_2d grid_sampler_3d",
       "input grid interpolation_mode:i padding_mode:i align_corners:b", grid_sampler),
    OP("affine_grid_generator", "theta size:l align_corners:b", affine_grid),
    OP("torchvision::roi_align", REGIONS " sampling_ratio:i aligned:b", roi, .variant = true),
    OP("torchvision::roi_pool", REGIONS, roi),
    END_OF_OPS};
