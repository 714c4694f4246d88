/* Resizing, sampling, batch norm in training and recurrent layers, with their gradients, give what
 * `reference` gives, at sizes that reach their kernels' packs and parts. See picture_main for the
 * arguments. */
#include "tests/opencl/pictures.h"

#define LIST(...)                                                                                  \
    (tn_tensor *[]){__VA_ARGS__}, (int)(sizeof((tn_tensor *[]){__VA_ARGS__}) / sizeof(tn_tensor *))

typedef struct resizing {
    const char *mode, *coordinates;
    int64_t height, width, antialias;
} resizing;

/* There and, by the gradient, back. */
static tn_tensor *resize(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *context) {
    const resizing *r = context;
    const int64_t dims[] = {2, 3};
    const tn_attr attrs[] = {tn_attr_ints("dims", dims, 2), tn_attr_string("mode", r->mode),
                             tn_attr_string("coordinates", r->coordinates),
                             tn_attr_int("antialias", r->antialias),
                             tn_attr_int("exclude_outside", r->antialias)};
    const tn_dims shape = tn_shape(x);
    tn_tensor *sizes = tn_ints(s, (int64_t[]){r->height, r->width}, 2);
    tn_tensor *y = tn_apply(s, "interpolate", LIST(x, sizes), attrs, 5);
    (void)maker;
    return tn_neg(
        s, tn_apply(s, "interpolate_backward", LIST(y, tn_ints(s, shape.size, 4), x), attrs, 5));
}

static tn_tensor *resample(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *unused) {
    tn_tensor *index = tn_from_data(maker, (int64_t[]){0, 4, 2, 2, 3, 1}, TN_I64, TN_DIMS(3, 2));
    const tn_attr dim = tn_attr_int("dim", 2);
    (void)unused;
    return tn_apply(s, "resample", LIST(x, index, sample(maker, 2, tn_dtype_of(x), TN_DIMS(3, 2))),
                    &dim, 1);
}

static tn_tensor *flattened(tn_scope *s, tn_tensor *x) { return tn_flatten(s, x, 0, -1); }

static tn_tensor *sample_grid(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *padding) {
    tn_tensor *grid = sample(maker, 2, tn_dtype_of(x), TN_DIMS(tn_size(x, 0), 5, 7, 2));
    grid = tn_add(maker, grid, tn_float(maker, 0x1p-6));
    tn_attr attrs[] = {tn_attr_string("padding_mode", padding), tn_attr_string("of", "grid")};
    tn_tensor *y = tn_apply(s, "grid_sample", LIST(x, grid), attrs, 1);
    tn_tensor *of_input = tn_apply(s, "grid_sample_backward", LIST(x, grid, y), attrs, 1);
    tn_tensor *of_grid = tn_apply(s, "grid_sample_backward", LIST(x, grid, y), attrs, 2);
    of_grid = tn_mul(s, of_grid, tn_float(s, 0x1p-6));
    return tn_cat(s, LIST(flattened(s, y), flattened(s, of_input), flattened(s, of_grid)), 0);
}

static tn_tensor *pool_boxes(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *mode) {
    static const float corners[] = {0, 0, 9, 8, 2.5F, 1.25F, 4, 7, -2, 3, 14, 5.5F};
    tn_tensor *boxes =
        tn_to(maker, tn_from_data(maker, corners, TN_F32, TN_DIMS(3, 4)), tn_dtype_of(x), NULL);
    tn_tensor *pictures = tn_from_data(maker, (int64_t[]){1, 0, 1}, TN_I64, TN_DIMS(3));
    const int64_t bins[] = {3, 2};
    const tn_attr attrs[] = {tn_attr_ints("size", bins, 2), tn_attr_string("mode", mode)};
    const bool pools = strcmp(mode, "pool") == 0;
    tn_tensor *y =
        tn_apply(s, pools ? "roi_pool" : "roi_align", LIST(x, boxes, pictures), attrs, 2 - pools);
    return tn_neg(s, tn_apply(s, "roi_backward", LIST(x, boxes, pictures, y), attrs, 2));
}

/* A block of a ResNet and its backward pass, as a plan fuses them. The mean is far from 0. */
static tn_tensor *normalize(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *unused) {
    const tn_dims channels = TN_DIMS(tn_size(x, 1));
    tn_tensor *weight = sample(maker, 2, TN_F32, channels), *norm[3] = {NULL}, *of[3] = {NULL};
    tn_tensor *far = tn_add(s, x, tn_int(s, 8)),
              *residual = sample(maker, 4, tn_dtype_of(x), tn_shape(x));
    tn_call(s, tn_op_find("batch_norm_training"),
            LIST(far, weight, sample(maker, 3, TN_F32, channels)), NULL, 0, norm, 3);
    tn_tensor *y = tn_relu(s, tn_add(s, norm[0], residual));
    tn_tensor *g = tn_apply(s, "relu_backward", LIST(tn_add(s, y, residual), x), NULL, 0);
    tn_call(s, tn_op_find("batch_norm_backward"), LIST(g, far, weight, norm[1], norm[2]), NULL, 0,
            of, 3);
    tn_tensor *sums = tn_mul(s, tn_cat(s, LIST(of[1], of[2]), 0), tn_float(s, 0x1p-9));
    sums = tn_to(s, tn_cat(s, LIST(sums, norm[1], norm[2]), 0), tn_dtype_of(x), NULL);
    (void)unused;
    return tn_cat(s, LIST(flattened(s, tn_add(s, of[0], g)), sums), 0);
}

typedef struct recurrence {
    const char *kind;
    int64_t gates, reverse;
} recurrence;

/* `x` is [steps, batch, width]. A whole layer, with lengths; then steps forwards and backwards. */
static tn_tensor *recur(tn_scope *s, tn_scope *maker, tn_tensor *x, const void *context) {
    const recurrence *r = context;
    const int64_t batch = tn_size(x, 1), width = tn_size(x, 2);
    const tn_attr attrs[] = {tn_attr_string("kind", r->kind), tn_attr_int("reverse", r->reverse)};
    tn_tensor *weight = sample(maker, 2, TN_F32, TN_DIMS(r->gates * width, width));
    weight = tn_div(maker, weight, tn_int(maker, width));
    tn_tensor *bias = sample(maker, 3, TN_F32, TN_DIMS(r->gates * width));
    tn_tensor *state = sample(maker, 4, TN_F32, TN_DIMS(batch, width));
    tn_tensor *lengths =
        tn_arange(maker, (double)tn_size(x, 0), (double)(tn_size(x, 0) - batch), -1, TN_I64);
    tn_tensor *layer[3] = {NULL}, *all[3] = {NULL}, *of[3] = {NULL};
    tn_call(s, tn_op_find("recurrent"),
            LIST(x, weight, weight, bias, bias, state, state, TN_NONE, lengths), attrs, 2, layer,
            3);
    tn_call(s, tn_op_find("recurrent_steps"),
            LIST(tn_linear(s, layer[0], weight, TN_NONE), weight, layer[1], layer[2], bias), attrs,
            2, all, 3);
    tn_call(s, tn_op_find("recurrent_steps_backward"),
            LIST(all[2], weight, layer[1], layer[2], all[0], all[1], x, all[1]), attrs, 2, of, 3);
    return tn_cat(
        s,
        LIST(flattened(s, all[0]), flattened(s, of[0]), flattened(s, of[1]), flattened(s, of[2])),
        0);
}

static void check_all(const char *backend, tn_dtype dtype) {
    static const resizing resizings[] = {
        {"linear", "half_pixel", 22, 29, 0},  {"max", "half_pixel", 4, 2, 0},
        {"nearest", "asymmetric", 23, 24, 0}, {"cubic", "align_corners", 13, 15, 0},
        {"linear", "half_pixel", 4, 5, 1},    {"area", "half_pixel", 3, 5, 0}};
    const char *name = tn_dtype_name(dtype);
    picture_case c = {backend, resize, NULL, dtype,
                      is_small ? TN_DIMS(1, 3, 7, 6) : TN_DIMS(2, 16, 11, 12)};
    for (const resizing *r = c.context = resizings; r < resizings + (is_small ? 2 : 6);
         c.context = ++r)
        tap_ok(agrees_in_all_layouts(&c), "resizing to %d x %d by %s in %s", (int)r->height,
               (int)r->width, r->mode, name);
    static const char *const paddings[] = {"zeros", "reflection"}, *const modes[] = {"avg", "pool"};
    for (int i = 0; i < 2 - is_small; i++) {
        c = (picture_case){backend, sample_grid, paddings[i], dtype, TN_DIMS(2, 37, 6, 9)};
        tap_ok(agrees_in_all_layouts(&c), "sampling a grid with %s in %s", paddings[i], name);
        c = (picture_case){backend, pool_boxes, modes[i], dtype, TN_DIMS(2, 6, 8, 10)};
        tap_ok(agrees_in_all_layouts(&c), "boxes in mode %s in %s", modes[i], name);
        c = (picture_case){backend, normalize, NULL, dtype,
                           i ? TN_DIMS(3, 24, 20, 18) : TN_DIMS(6, 3, 13, 17)};
        tap_ok(agrees_in_all_layouts(&c), "batch norm of %s in %s", tn_dims_text(&c.shape).text,
               name);
    }
    c = (picture_case){backend, resample, NULL, dtype, TN_DIMS(2, 3, 5, 4)};
    tap_ok(agrees_in_all_layouts(&c), "resampling from tables in %s", name);
    if (dtype != TN_F32) return;

    /* More steps than the ring has counters; and a width beyond the weights that are read ahead. */
    static const recurrence cells[] = {{"lstm", 4, 1}, {"gru", 3, 0}};
    const tn_dims shapes[] = {TN_DIMS(70, 1, 5), TN_DIMS(3, 9, 37), TN_DIMS(2, 1, 515)};
    for (int i = 0; i < (is_small ? 1 : has_one_layout ? 2 : 5); i++) {
        c = (picture_case){backend, recur, &cells[i % 2], dtype,
                           is_small ? TN_DIMS(2, 1, 5) : shapes[has_one_layout ? 0 : i % 3]};
        tap_ok(picture_agrees(&c, PLANAR, true), "%s over %s", cells[i % 2].kind,
               tn_dims_text(&c.shape).text);
    }
}

int main(int count, char **words) { return picture_main(count, words, check_all); }
